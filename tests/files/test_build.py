"""The Python builders, and rendering the model as SQL."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flake_orch
from flake_orch.files.load import loads
from flake_orch.model import Name, OverlapPolicy, Stream, StreamMode, Task
from flake_orch.model.schedule import parse_schedule
from flake_orch.sql.syntax.condition import parse_condition
from flake_orch.sql.syntax.render import render_stream, render_task

AWKWARD = ["'", '"', ";", ".", "\\", "$$", "--", "/*", "\n", " ", "é", "a", "AS", "<x>", "&x", "{{", "!x"]
texts = st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=4).map("".join)
names = st.builds(Name, texts, texts, texts)
tasks = st.builds(
    Task,
    name=names,
    body=st.sampled_from(
        ["SELECT ';' -- x\n, 1", "BEGIN\r\n  CALL p($$;$$);\r\nEND", "DECLARE n INT; BEGIN NULL; END"]
    ),
    schedule=st.sampled_from(
        [None, parse_schedule("5 m"), parse_schedule("USING CRON */5 1 L * * Europe/Paris")]
    ),
    when=st.sampled_from([None, parse_condition("SYSTEM$STREAM_HAS_DATA('\"a b\"') -- x\n OR NOT TRUE")]),
    warehouse=st.none() | texts,
    overlap_policy=st.sampled_from(OverlapPolicy),
    error_integration=st.none() | texts,
    execute_as_user=st.none() | texts,
    comment=st.none() | texts,
    parameters=st.fixed_dictionaries(
        {}, optional={"QUERY_TAG": texts, "USER_TASK_TIMEOUT_MS": st.integers(0, 99)}
    ),
)
streams = st.builds(
    Stream,
    name=names,
    source=names,
    source_type=st.sampled_from(["TABLE", "VIEW", "STAGE", "DYNAMIC TABLE"]),
    mode=st.sampled_from(StreamMode),
    show_initial_rows=st.booleans(),
    comment=st.none() | texts,
)


@settings(max_examples=150)
@given(tasks, streams)
def test_rendered_sql_loads_as_the_same_objects(task, stream):
    project = loads(f"{render_stream(stream)};\n{render_task(task)};")
    assert (project.tasks, project.streams, project.diagnostics) == ((task,), (stream,), ())


def test_builders_give_what_sql_gives():
    load = flake_orch.task(
        "d.s.load",
        "CALL p();",
        schedule="5 M",
        when="SYSTEM$STREAM_HAS_DATA('x')",
        config={"a": 1},
        started=True,
    )
    built = flake_orch.project(
        flake_orch.task("d.s.last", "SELECT 3", finalize="load", started=False),
        flake_orch.task("d.s.child", "SELECT 2", after=load, user_task_timeout_ms=10, started=True),
        load,
        flake_orch.stream("d.s.x", "src", append_only=True),
        setup="CREATE TABLE src (id INT) -- no semicolon",
    )
    written = loads("""
        USE SCHEMA d.s; CREATE STREAM x ON TABLE src APPEND_ONLY = TRUE;
        CREATE TASK load SCHEDULE = '5 MINUTES' CONFIG = '{"a": 1}'
            WHEN SYSTEM$STREAM_HAS_DATA('x') AS CALL p();
        CREATE TASK child USER_TASK_TIMEOUT_MS = 10 AFTER load AS SELECT 2;
        CREATE TASK last FINALIZE = load AS SELECT 3;
        ALTER TASK last SUSPEND; ALTER TASK child RESUME; ALTER TASK load RESUME;""")
    assert (built, built.diagnostics, str(built.definitions[0].name)) == (written, (), "D.S.SRC")


def test_text_given_in_python_is_no_template():
    task = flake_orch.task(
        "d.s.t", "SELECT '{{ env_var(\"HOME\") }}', '{% if %}'", comment="it's; DROP TASK t"
    )
    assert flake_orch.project(task).tasks == (task,)


@pytest.mark.parametrize(
    ("name", "body", "properties", "cause"),
    [
        ("bare", "SELECT 1", {}, "qualified name"),
        ("d.s.t", "SELECT 1; SELECT 2", {}, "one statement"),
        ("d.s.t", "SELECT 1", {"schedul": "5 M"}, "did you mean SCHEDULE"),
        ("d.s.t", "SELECT 1", {"schedule": "5 M", "after": "x"}, "both a schedule and a predecessor"),
        ("d.s.t", "SELECT 1", {"when": "TRUE AS SELECT 2 --"}, "condition"),
    ],
)
def test_builders_refuse_what_sql_refuses(name, body, properties, cause):
    with pytest.raises(flake_orch.FlakeOrchError, match=cause):
        flake_orch.task(name, body, **properties)


def test_a_name_given_twice_is_refused():
    with pytest.raises(flake_orch.FlakeOrchError, match="already defined"):
        flake_orch.project(*(flake_orch.task("d.s.t", f"SELECT {n}") for n in (1, 2))).require_valid()

import json

import pytest

from flake_orch import FlakeOrchError
from flake_orch.lint import lint

PIPELINE = """CREATE TABLE src (id INT); CREATE TABLE dst (id INT); CREATE STREAM s ON TABLE src;
CREATE TASK move WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS INSERT INTO dst SELECT id FROM s;
CREATE TASK child WAREHOUSE = wh AFTER move AS SELECT 1;
CREATE TASK other WAREHOUSE = wh SCHEDULE = '5 MINUTE' AS SELECT 1;
ALTER TASK child RESUME; ALTER TASK move RESUME;
"""


def errors(project):
    return [each for each in project.diagnostics if each.severity == "error"]


def left_out(project):
    return [each.root.name for each in project.left_out]


@pytest.mark.parametrize(
    "scratch",
    [
        "SCHEDULE = 'USING CRON 0 6 * * * UTC';",
        "Now you CREATE a task for it;",
        "INSERT INTO notes VALUES ('never closed);",
        "GRANT USAGE ON SCHEMA s TO ROLE {{ reader }};",
        "DELETE FROM notes WHERE id > {{ last }};",
        "USE ROLE <% role %>; ALTER TASK other SET COMMENT = 'x'; ALTER TASK other UNSET COMMENT;",
        "CREATE STREAM unused ON TABLE <your table>;",
        "CREATE DATABASE shared FROM SHARE <provider>.x;",
        "{% snapshot people %} SELECT 1 {% endsnapshot %}",
        "ALTER TASK gone SET COMMENT = 'x';",
        "-- café\nSELECT 1;".encode("cp1252"),
    ],
)
def test_a_fault_that_no_task_depends_on_is_a_warning_but_is_not_deployed(read, scratch):
    strict = read({"1.sql": PIPELINE, "2.sql": scratch})
    with pytest.raises(FlakeOrchError):
        strict.require_valid()
    project = strict.lenient()
    assert (errors(project), project.left_out, project.tasks) == ([], (), strict.tasks)


@pytest.mark.parametrize(
    ("fault", "lost"),
    [
        ("CREATE TASK bad AFTER move SCHEDULE = 'often' AS SELECT 1;", ["MOVE"]),
        ("ALTER TASK other SET SCHEDULE = 'often';", ["OTHER"]),
        ("CREATE TASK bad AFTER nobody AS SELECT 1;", ["BAD"]),
        ("CRAETE TASK bad AS SELECT 1;", ["BAD"]),
        ("CREATE TASK bad AS BEGIN SELECT 1;", ["BAD"]),
        ("CREATE TASK bad AS DELETE FROM dst WHERE id > {{ last }};", ["BAD"]),
        ("CREATE TASK bad AS EXECUTE IMMEDIATE $$ DELETE FROM <%t%> $$; SELECT <%t%>;", ["BAD"]),
        ("{% if wanted %} CREATE TASK bad AS SELECT 1; {% endif %}", ["BAD"]),
        ("-- café\nCREATE TASK bad AS SELECT 1;".encode("cp1252"), ["BAD"]),
        ("CREATE STREAM s ON TABLE dst;", ["MOVE"]),
        ("CREATE OR REPLACE TABLE dst (id <a type>);", ["MOVE"]),
    ],
)
def test_a_fault_costs_the_graphs_that_depend_on_it(read, fault, lost):
    project = read({"1.sql": PIPELINE, "2.sql": fault}).lenient()
    assert left_out(project) == lost
    assert "2.sql:1" in project.left_out[0].reason


def test_a_broken_task_that_is_defined_again_costs_nothing(read):
    assert not read("CREATE TASK move SCHEDULE = 'often' AS SELECT 1;\n" + PIPELINE.replace(
        "CREATE TASK", "CREATE OR REPLACE TASK"
    )).lenient().left_out  # fmt: skip


def test_streams_with_no_task_are_read_past_scratch_but_not_past_their_own_faults(read):
    stream = "CREATE STREAM s ON TABLE src;"
    assert not errors(read(stream + "SCHEDULE = 1;").lenient())
    assert errors(read(stream + "CREATE STREAM r ON;").lenient())


def test_inspect_fails_only_when_no_graph_can_be_read(cli, tmp_path):
    (tmp_path / "bad.sql").write_text("CREATE TASK bad SCHEDULE = 'often' AS SELECT 1;")
    alone = cli("inspect", ".")
    assert (alone.returncode, "bad.sql:1" in alone.stderr) == (1, True)
    (tmp_path / "good.sql").write_text(PIPELINE)
    beside = cli("inspect", ".", "--json")
    assert (beside.returncode, len(json.loads(beside.stdout)["tasks"])) == (0, 4)


def test_a_placeholder_that_names_a_place_is_filled_alike_everywhere(read):
    strict = read(
        {
            "1.sql": """CREATE PROCEDURE p() RETURNS INT AS
            $$ BEGIN INSERT INTO dst SELECT 1 FROM &{db}.etl.s; END $$;""",
            "2.sql": """CREATE STREAM &{db}.etl.s ON TABLE src;
            CREATE TASK t WAREHOUSE = <yours> WHEN SYSTEM$STREAM_HAS_DATA('&{db}.etl.s') AS CALL p();""",
        }
    )
    assert {each.code for each in lint(strict) if each.severity == "error"} == {"placeholder"}
    project = strict.lenient()
    assert (errors(project), project.streams[0].name.database) == ([], "DB_STAND_IN")
    assert "DB_STAND_IN.etl.s" in project.definitions[0].create.text
    assert {each.name for each in project.stand_ins} == {"db", "<yours>"}


@pytest.mark.parametrize(
    "closing",
    [
        {"1.sql": PIPELINE + "ALTER TASK move SUSPEND; ALTER TASK child SUSPEND;"},
        {"1.sql": PIPELINE + "ALTER TASK move SUSPEND; DROP TASK child; DROP TASK move; DROP TABLE src;"},
        {"1.sql": PIPELINE, "2_clean_up.sql": "USE ROLE sysadmin; DROP SCHEMA s;"},
    ],
)
def test_the_pipeline_is_taken_as_it_stood_before_it_was_tidied_away(read, closing):
    project = read(closing).lenient()
    assert [task.started for task in project.graph("move").tasks] == [True, True]
    assert "DROP" not in {each.verb for each in project.script}
    assert [each.code for each in project.diagnostics] == ["closing-statements"]


@pytest.mark.parametrize(
    "files",
    [
        {"1.sql": PIPELINE + "ALTER TASK move SUSPEND; ALTER TASK child SUSPEND; ALTER TASK move RESUME;"},
        {"1.sql": PIPELINE + "ALTER TASK move SUSPEND; DROP TASK child; ALTER TASK move RESUME;"},
        {"V1__make.sql": PIPELINE, "V2__retire.sql": "DROP TASK other;"},
        {"0_reset.sql": "DROP TABLE IF EXISTS src;", "1.sql": PIPELINE},
    ],
)
def test_a_suspend_or_drop_that_is_meant_to_last_does(read, files):
    strict = read(files)
    assert (strict.lenient().tasks, strict.lenient().diagnostics) == (strict.tasks, ())


def test_a_loose_file_runs_where_its_objects_are_but_one_that_says_where_stays(read):
    task = "CREATE TASK {} AS INSERT INTO kept SELECT 1;"
    files = {
        "a.sql": "CREATE DATABASE other; CREATE TABLE notes (id INT);",
        "b.sql": task.format("loose"),
        "c.sql": "USE DATABASE other;" + task.format("placed"),
        "d.sql": "CREATE DATABASE lesson; CREATE TABLE kept (id INT);",
    }
    homes = {task.name.name: task.name.database for task in read(files).lenient().tasks}
    assert homes == {"LOOSE": "LESSON", "PLACED": "OTHER"}


def test_after_a_schema_is_replaced_statements_wait_for_its_objects_again(read):
    files = {
        "1.sql": "CREATE TABLE a (id INT); CREATE OR REPLACE SCHEMA s;",
        "2.sql": "CREATE TABLE b AS SELECT * FROM a;",
        "3.sql": "CREATE TABLE a (id INT);",
    }
    assert [each.name.name for each in read(files).script if each.name] == ["A", "A", "B"]


def test_a_variable_set_from_a_query_is_valid_but_is_not_deployed(read):
    project = read("SET t = (SELECT t FROM a); CREATE TASK u SCHEDULE = $t AS SELECT 1; ALTER TASK u RESUME;")
    assert not [each for each in lint(project) if each.severity == "error"]
    with pytest.raises(FlakeOrchError, match=r"\$T is not set to a constant"):
        project.require_valid()


def test_a_task_with_a_faulty_schedule_has_that_one_error(read):
    project = read("CREATE TASK u SCHEDULE = 'often' AS SELECT 1; ALTER TASK u RESUME;")
    assert [each.code for each in lint(project) if each.severity == "error"] == ["invalid-sql"]


def test_the_files_need_not_be_there_any_more(read, tmp_path):
    strict = read(PIPELINE + "DROP SCHEMA s;")
    (tmp_path / "pipeline.sql").unlink()
    assert len(strict.lenient().tasks) == 3

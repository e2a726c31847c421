"""Python steps, assets, dates in CONFIG and labels, from the DAGs in `project/`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import jinja2
import pytest
from typer.testing import CliRunner

import flake_orch
from flake_orch.cli import app
from flake_orch.harness import check
from flake_orch.migrate import importing
from flake_orch.migrate.checkable import on_disk
from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.flows.partial import run_config
from flake_orch.migrate.output import IMPORT_RECORD, write
from flake_orch.migrate.reading import serve
from flake_orch.sql.scheduled_time import config_at, reads_scheduled_time
from flake_orch.usercode.host import Host

DAGS = Path(__file__).parent / "project" / "dags"


@pytest.fixture(scope="module")
def read():
    with Host("airflow", serve) as host:

        def run(*arguments, **options):
            host.send(Request(*arguments, **options))
            return host.answer()

        yield run


@pytest.fixture(scope="module")
def reading(read):
    found = read(DAGS, record=True)
    assert not found.failures
    return found


@pytest.fixture
def execute(sql, account):
    sql("CREATE TABLE log (text STRING)")

    def run(root, config=None):
        using = f" USING CONFIG = $${config}$$".replace("'", '"') if config else ""
        sql(f"DELETE FROM log; EXECUTE TASK {root}{using}")
        account.advance(timedelta(minutes=5))
        return [text for (text,) in sql("SELECT text FROM log")]

    return run


def several(reading, *names, **options):
    place = importing.place_of("lab", "s", "wh")
    return importing.convert(reading, Path("source"), place, only=names, **options)


def changes(conversion, about):
    return {note.setting: note.message for note in conversion.notes[about] if note.status == "changed"}


def test_a_python_step_converts_only_when_asked(read, reading, convert):
    assert [task.body for task in convert(reading, "plain").project.tasks] == ["DELETE FROM log"]
    assert "--record" in convert(read(DAGS / "python.py"), "plain").refusals["step plain.move"]


def test_recorded_steps_keep_their_dates_and_transactions_in_a_backfill(reading, convert, deploy, execute):
    conversion = convert(reading, "recorded")
    assert not conversion.refusals
    (graph,) = conversion.project.graphs
    assert reads_scheduled_time(graph)
    assert not reads_scheduled_time(convert(reading, "plain").project.graphs[0])
    deploy(conversion)
    logged = execute(graph.root.name, config_at(datetime(2020, 5, 6, tzinfo=UTC)))
    assert logged == ["30.04.", "2020-05-06 20200506 2020", "first", "second", "committed", "own 20200506"]
    assert execute(graph.root.name)[-1] == "own 20270301"


def test_a_step_that_skips_without_data_gets_a_when(reading, convert):
    (task,) = convert(reading, "waits").project.tasks
    assert (task.when.text, task.body) == (
        "SYSTEM$STREAM_HAS_DATA('s')",
        "INSERT INTO log VALUES ('consumed')",
    )


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("decides", "the result of its SQL"),
        ("pulls", "another step's result"),
        ("edits", "cuts up"),
        ("swallows", "through split"),
        ("moves", "different settings"),
    ],
)
def test_what_recording_cannot_capture_is_refused(reading, convert, step, reason):
    assert reason in convert(reading, "hazards").refusals[f"step hazards.{step}"]


def test_assets_from_one_dag_become_edges(reading, sql, execute):
    conversion = several(reading, "first", "second", "third")
    assert not list(conversion.refusals())
    assert "follow raw in the graph of first" in changes(conversion, "DAG second")["assets"]
    assert conversion.step_tasks["third.mart"] == "LAB.S.THIRD_MART"
    sql(conversion.files["tasks/first.sql"])
    assert execute("raw") == ["raw", "clean", "mart"]


def test_assets_from_several_dags_become_stream_triggers(reading, sql, execute, tmp_path):
    conversion = several(reading, "left", "right", "both", "either")
    write(tmp_path, conversion.files, IMPORT_RECORD)
    flake_orch.load(tmp_path).require_valid()
    for text in conversion.files.values():
        sql(text)
    sql("ALTER TASK both_events RESUME; ALTER TASK either_events RESUME")
    assert execute("l") == ["l", "either"]
    assert execute("l") == ["l", "either"]
    assert sorted(execute("r")) == ["both", "either", "r"]
    assert sorted(execute("r")) == ["either", "r"]


def test_a_dag_that_stays_is_still_started(reading, convert):
    assert "second is not imported" in convert(reading, "first").refusals["DAG first"]
    conversion = several(reading, "feeds", "shell", partial=True)
    assert "ExecuteTaskOperator" in conversion.files["dags/linked_rest.py"]
    assert "SCHEDULE" not in conversion.files["tasks/feeds.sql"]


def test_a_watcher_from_a_missing_provider_loads_and_is_refused(reading, convert):
    conversion = convert(reading, "queued")
    assert list(conversion.refusals) == ["DAG queued"]
    assert conversion.notes["step queued.arrived"][0].status == "exact"


def test_a_template_at_the_root_of_the_checkout_is_found_and_reported(reading, convert):
    conversion = convert(reading, "rooted")
    assert "from the root" in conversion.project.tasks[0].body
    assert "sql/load.sql" in changes(conversion, "DAG rooted")["template file"]


def test_partial_hands_the_dag_runs_dates_to_the_graph(reading, convert, deploy, execute):
    conversion = convert(reading, "half", partial=True)
    (graph,) = conversion.project.graphs
    templates = run_config(graph)
    assert all(each in conversion.files["dags/linked_rest.py"] for each in templates.values())
    run = {"logical_date": datetime(2021, 2, 3, tzinfo=UTC), "run_after": datetime(2021, 9, 9, tzinfo=UTC)}
    deploy(conversion)
    config = {key: jinja2.Template(text).render(dag_run=run) for key, text in templates.items()}
    assert execute("day", config) == ["2021-02-03 2021-09-09"]


def test_a_round_trip_keeps_groups_tags_owners_and_docs(read, reading, convert, tmp_path):
    first = convert(reading, "shown")
    result = CliRunner().invoke(
        app, ["export", str(tmp_path / "shown"), "--to", "airflow", "--out", str(tmp_path / "dags")]
    )
    assert result.exit_code == 0, result.output
    (file,) = (tmp_path / "dags").glob("*.py")
    text = file.read_text()
    for kept in (
        'tags=["it\'s", "sales"]',
        'default_args={"owner": "data-eng"}',
        "doc_md='# Runbook\\n\"Call\" us'",
        'TaskGroup("late", parent_group=stage_group)',
        'owner="finance"',
        'doc_md="Orders"',
    ):
        assert kept in text
    file.write_text(text.replace('tags=["it\'s", "sales"]', 'tags=["new"]'))
    (graph,) = read(file).flows[0].graphs
    expected = {task.name: task.comment for task in first.project.tasks}
    expected[graph.root.name] = expected[graph.root.name].replace('"it\'s", "sales"', '"new"')
    assert {task.name: task.comment for task in graph.tasks} == expected


def test_check_finds_the_names_that_import_gave(reading, backends, tmp_path):
    write(tmp_path, several(reading, "shown").files, IMPORT_RECORD)
    (tmp_path / "a.sql").write_text("CREATE DATABASE lab; CREATE SCHEMA s; CREATE TABLE log (text STRING);")
    (tmp_path / "s.yaml").write_text("duration: 1m\nevents: [{at: 1s, execute: shown}]")
    (tmp_path / "dags").mkdir()
    source = (
        (DAGS / "linked.py").read_text().replace('"@hourly"', "None").replace("'{text or", "'' || '{text or")
    )
    (tmp_path / "dags" / "d.py").write_text(
        source[: source.index("with DAG")] + source[source.rindex("with DAG") :]
    )
    user_code = {"airflow": tmp_path / "dags"}
    report = check(
        flake_orch.load(tmp_path), [tmp_path / "s.yaml"], [backends("airflow")], user_code=user_code
    )
    assert report.verdict == "equivalent", report.text()


def test_partial_keeps_a_step_whose_output_a_staying_one_takes(reading, convert):
    conversion = convert(reading, "handed", partial=True)
    assert [task.name.name for task in conversion.project.tasks] == ["LAST"]
    assert "may read its result" in conversion.refusals["step handed.first"]


def test_partial_keeps_a_step_whose_constant_a_staying_one_pulls(reading, convert):
    conversion = convert(reading, "constant", partial=True)
    assert [task.name.name for task in conversion.project.tasks] == ["FREE"]
    assert "use may read its result" in conversion.refusals["step constant.table"]
    assert "works with" in conversion.refusals["step constant.library"]


def test_a_file_that_expects_its_deployment_loads_and_is_refused_step_by_step(reading, convert):
    conversion = convert(reading, "deployed")
    reasons = "\n".join(conversion.refusals.values())
    for reason in ("BashOperator", "task.docker", "astro.sql.transform", "--var settings=VALUE"):
        assert reason in reasons
    assert "step deployed.sql" not in conversion.refusals
    assert "cosmos.DbtDag" in "".join(convert(reading, "dbt").refusals.values())


def test_an_asset_that_no_dag_here_updates_gets_a_dag_that_passes_its_events_on(
    read, convert, sql, execute, tmp_path
):
    conversion = convert(read(DAGS.parents[1] / "teams/airflow_project/dags/fed.py"), "fed")
    assert "dags/orders_events.py" in changes(conversion, "DAG fed")["assets from elsewhere"]
    with on_disk(conversion) as files:
        flake_orch.load(files).require_valid()
    (relay,) = read(tmp_path / "fed/dags/orders_events.py").flows
    assert list(relay.awaits) == ["s3://bucket/orders"]
    sql(conversion.files["asset_events.sql"] + conversion.files["tasks/fed.sql"])
    sql(f"ALTER TASK fed_events RESUME; CREATE TASK relay WAREHOUSE = wh AS {relay.steps[0].sql[0]}")
    assert execute("relay") == ["fed"]


HIDDEN = """
import os
from datetime import timedelta
from airflow.exceptions import AirflowSkipException
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Query
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk import DAG, Asset, Variable, task
from dotenv import load_dotenv

load_dotenv()

def log(text):
    SnowflakeHook().run("INSERT INTO log VALUES (%s)", parameters=[text])

def query(name, sql=None, **options):
    return Query(task_id=name, conn_id="sf", sql=sql or f"INSERT INTO log VALUES ('{name}')", **options)

def some():
    return SnowflakeHook().get_first("SELECT COUNT(*) FROM source")[0] > 0

with DAG("decides"):
    task(task_id="day")(lambda ds: log(f"{ds}".endswith("-01")))()
    task(task_id="month")(lambda logical_date: log(str(logical_date.month).zfill(2)))()
    task(task_id="prefix")(lambda: log(os.environ["STAGE"].startswith("prod")))()
    task(task_id="lookup")(lambda: log({"prod": 1}.get(Variable.get("stage"))))()
    task(task_id="secret")(lambda: log(os.getenv("KEY")))()
    query("variable", "SELECT {% if var.value.stage == 'prod' %}1{% else %}2{% endif %}")
    query("joined", "SELECT {{ (logical_date.day ~ '') == '1' }}")

with DAG("dates"):
    @task
    def write(logical_date):
        week, first = logical_date.date() - timedelta(days=7), logical_date.replace(day=1, hour=0)
        for each in f"INSERT INTO log VALUES ('{logical_date.month:02d} {week} {first:%d %H}');".split(";"):
            if each.strip().upper().startswith("INSERT"):
                SnowflakeHook().run(each)
    write()

with DAG("native", params={"full": False, "n": 3}, render_template_as_native_obj=True):
    task(task_id="given")(lambda *given: log(repr(given)))("{{ params.full }}", "{{ params.n }}", (1, 2))

with DAG("returns"):
    query("early", ["BEGIN INSERT INTO log VALUES ('a'); RETURN 1; END", "INSERT INTO log VALUES ('b')"])

with DAG("mapped"):
    statements = [f"INSERT INTO log VALUES ('{each}')" for each in "ab"]
    task.short_circuit(some)() >> Query.partial(task_id="each", conn_id="sf").expand(sql=statements)

with DAG("sender"):
    @task(outlets=[Asset("s3://b/orders/")])
    def send():
        if not some():
            raise AirflowSkipException
    send()

with DAG("follower", schedule=[Asset("s3://b/orders")]):
    query("follow")
"""


@pytest.fixture(scope="module")
def hidden(read, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hidden")
    (folder / ".env").write_text("KEY=hunter2\n")
    (folder / "dag.py").write_text(HIDDEN)
    found = read(folder, record=True)
    assert not found.failures
    return found


def test_no_decision_is_taken_by_the_text_of_a_stand_in(hidden, convert):
    refusals = {key.rpartition(".")[2]: why for key, why in convert(hidden, "decides").refusals.items()}
    assert all("only known when it runs" in refusals[each] for each in ("day", "month", "joined"))
    assert all("--var stage" in refusals[each] for each in ("lookup", "variable"))
    assert "--var STAGE" in refusals["prefix"]


def test_a_dotenv_file_is_not_read(hidden, convert):
    assert "--var KEY" in convert(hidden, "decides").refusals["step decides.secret"]
    assert "hunter2" not in repr(hidden)


def test_python_can_work_with_a_run_date_and_the_sql_around_it(hidden, convert, deploy, execute):
    deploy(convert(hidden, "dates"))
    assert execute("write", {"logical_date": "2024-03-05T06:00:00+00:00"}) == ["03 2024-02-27 01 00"]


def test_arguments_have_the_types_that_airflow_gives_them(hidden, convert):
    assert "'(False, 3, (1, 2))'" in convert(hidden, "native").project.tasks[0].body


def test_a_block_that_returns_does_not_end_its_step(hidden, convert, deploy, execute):
    deploy(convert(hidden, "returns"))
    assert sorted(execute("early")) == ["a", "b"]


def test_a_skip_reaches_mapped_steps_and_assets(hidden, sql, execute):
    sql("CREATE TABLE source (n INT)")
    files = several(hidden, "mapped", "sender", "follower").files
    assert not any(name.endswith(".py") for name in files)
    for name in sorted(files):
        sql(files[name])
    sql("ALTER TASK follower_events RESUME")
    assert execute("t_some") + execute("send") == []
    sql("INSERT INTO source VALUES (1)")
    assert sorted(execute("t_some")) + execute("send") == ["a", "b", "follow"]

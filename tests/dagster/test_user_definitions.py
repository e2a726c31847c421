"""`check --defs`: a user's own code against native tasks."""

import socket
import textwrap
from pathlib import Path

import pytest

import flake_orch
from flake_orch.errors import FlakeOrchError
from flake_orch.harness import check

PIPELINE = """
CREATE DATABASE lab; CREATE SCHEMA s;
CREATE TABLE log (note STRING);
CREATE TASK load WAREHOUSE = wh SCHEDULE = 'USING CRON */10 * * * * UTC' AS INSERT INTO log VALUES ('load');
CREATE TASK report WAREHOUSE = wh AFTER load AS INSERT INTO log VALUES ('report');
"""
PRELUDE = """
import dagster as dg
from dagster_plugin import *

EVERY = {"cron_schedule": "*/10 * * * *"}
AFTER = {"ins": {"after": dg.In(dg.Nothing)}}
RESOURCES = {"db": SnowflakeTasksResource(account=dg.EnvVar("ACCOUNT"), password=dg.EnvVar("PASSWORD"))}

def note(db, text):
    with db.get_connection() as connection:
        connection.cursor().execute(f"INSERT INTO log VALUES ('{text}')")

@dg.op
def load(db: SnowflakeTasksResource):
    note(db, "load")

@dg.op(**AFTER)
def report(db: SnowflakeTasksResource):
    note(db, "report")

def scheduled(job, **more):
    return dg.Definitions(schedules=[dg.ScheduleDefinition(job=job, **EVERY)], resources=RESOURCES, **more)
"""
CHAIN = "@dg.job\ndef nightly():\n    report(load())\n"
ASSETS = """
@dg.asset(key=["lab", "s", "load"])
def loaded(db: SnowflakeTasksResource):
    note(db, "load")

@dg.asset(deps=[loaded])
def known_by_its_sql(db: SnowflakeTasksResource):
    note(db, "report")

@dg.asset
def unselected():
    raise AssertionError

chosen = dg.AssetSelection.assets(loaded).downstream()
assets = [loaded, known_by_its_sql, unselected]
"""


@pytest.fixture
def checked(backends, tmp_path):
    def run(code, scenario="duration: 25m", settings="", pipeline=PIPELINE, folder=tmp_path):
        (folder / "pipeline.sql").write_text(pipeline)
        (folder / "definitions.py").write_text(PRELUDE + textwrap.dedent(code))
        (folder / "scenario.yaml").write_text(f"start: 2027-03-01T00:00:00Z\n{scenario}")
        (folder / "flake-orch.toml").write_text(settings)
        project, defs = flake_orch.load(folder / "pipeline.sql"), {"dagster": folder / "definitions.py"}
        return check(
            project, [folder / "scenario.yaml"], [backends("dagster")], user_code=defs, experiments=False
        )

    return run


def test_the_hand_written_example_has_its_faults_explained(backends):
    example = Path(__file__).parents[2] / "examples" / "orders"
    report = check(
        flake_orch.load(example), on=[backends("dagster")], user_code={"dagster": example / "dagster"}
    )
    kinds = {each.scenario.name: {found.kind for found in each.differences} for each in report.outcomes}
    assert "overlap" in kinds["overlap"], report.text()
    assert kinds["failure"], report.text()


@pytest.mark.parametrize(
    "code",
    [
        CHAIN + "defs = scheduled(nightly)",
        CHAIN + "@dg.definitions\ndef defs():\n    return scheduled(nightly)",
        ASSETS + "defs = scheduled(dg.define_asset_job('both', chosen), assets=assets)",
        ASSETS + "schedule = dg.ScheduleDefinition(name='s', target=chosen, **EVERY)\n"
        "defs = dg.Definitions(assets, [schedule], resources=RESOURCES)",
    ],
    ids=["ops", "lazy", "asset job", "asset selection"],
)
def test_faithful_code_is_equivalent(checked, code):
    report = checked(code, "duration: 25m\ntasks: {load: {fails: [1]}}")
    assert report.verdict == "equivalent", report.text()


def test_dagster_snowflake_reaches_the_emulator(checked):
    pytest.importorskip("dagster_snowflake")
    report = checked("""
        from dagster_snowflake import SnowflakeResource

        @dg.op
        def load(snowflake: SnowflakeResource):
            note(snowflake, "load")

        @dg.job
        def nightly():
            report(load())

        RESOURCES["snowflake"] = SnowflakeResource(
            account=dg.EnvVar("SF_ACCOUNT"), user=dg.EnvVar("SF_USER"), password=dg.EnvVar("SF_PASSWORD"),
            database=dg.EnvVar("SF_DATABASE"), schema=dg.EnvVar("SF_SCHEMA"),
        )
        defs = scheduled(nightly)
    """)
    assert report.verdict == "equivalent", report.text()


def test_our_own_definitions_may_be_renamed(checked):
    report = checked("""
        import flake_orch, pathlib

        class Mine(Translator):
            def job_name(self, graph): return "mine"
            def op_name(self, task): return f"step_{len(task.name.name)}"

        project = flake_orch.load(pathlib.Path(__file__).with_name("pipeline.sql"))
        defs = build_definitions(project, RESOURCES["db"], translator=Mine())
    """)
    assert report.verdict == "equivalent", report.text()


def test_a_stream_sensor_for_an_asset_job(checked):
    pipeline = """
        CREATE DATABASE lab; CREATE SCHEMA s; CREATE TABLE raw (n INT); CREATE TABLE out (n INT);
        CREATE STREAM changes ON TABLE raw;
        CREATE TASK move WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('changes') AS
          INSERT INTO out SELECT n FROM changes;
    """
    code = """
        @dg.asset
        def move(db: SnowflakeTasksResource):
            with db.get_connection() as connection:
                connection.cursor().execute("INSERT INTO out SELECT n FROM changes")

        sensor = build_stream_sensor("changes", dg.define_asset_job("moving"), resource_key="db")
        defs = dg.Definitions([move], sensors=[sensor], resources=RESOURCES)
    """
    scenario = """duration: 6m
events: [{at: 50s, every: 2m, sql: "INSERT INTO raw VALUES (1)"}]
tasks: {move: {takes: 70s, fails: [1]}}"""
    report = checked(code, scenario, pipeline=pipeline)
    assert report.verdict == "equivalent", report.text()


def test_a_run_status_sensor_carries_on_the_graph_even_after_the_scenario_ends(checked):
    code = """
        @dg.job
        def first(): load()

        @dg.job
        def second(): report()

        @dg.run_status_sensor(dg.DagsterRunStatus.SUCCESS, monitored_jobs=[first], request_job=second)
        def then(context): return dg.RunRequest()

        defs = scheduled(first, sensors=[then])
    """
    report = checked(code, "duration: 20m")
    runs = report.to_json()["scenarios"][0]["backends"]["dagster"]["runs"]
    assert [(run["task"], run["start"]) for run in runs if "REPORT" in run["task"]] == [
        ("LAB.S.REPORT", 630),
        ("LAB.S.REPORT", 1230),
    ], report.text()


def test_automation_conditions_are_a_named_gap(checked):
    report = checked("@dg.asset(automation_condition=dg.AutomationCondition.eager())\ndef a(): ...")
    assert report.verdict == "inconclusive"
    assert "automation conditions" in report.text()


@pytest.mark.parametrize(
    ("settings", "verdict"), [("", "inconclusive"), ("[check]\npass_over = ['ping']", "equivalent")]
)
def test_a_step_that_reaches_another_system_is_not_run(checked, settings, verdict):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        code = f"""
            @dg.op(retry_policy=dg.RetryPolicy(1), **AFTER)
            def ping() -> str:
                import socket
                return str(socket.create_connection({decoy.getsockname()}))

            @dg.job
            def nightly(): report(ping(load()))

            defs = scheduled(nightly)
        """
        report = checked(code, settings=settings)
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
    assert report.verdict == verdict, report.text()
    assert ("nightly.ping needs a connection" in report.text()) == (not settings)


def test_what_matches_nothing_is_reported(checked):
    code = """
        @dg.op(**AFTER)
        def tidy(): ...

        @dg.job
        def nightly(): tidy(load())

        defs = scheduled(nightly)
    """
    report = checked(code)
    assert report.verdict == "diverged"
    assert "dagster: these steps match no task: nightly.tidy" in report.notes
    assert "dagster: no step matches these tasks: LAB.S.REPORT" in report.notes


def test_an_unrelated_job_is_left_stopped(checked):
    code = """
@dg.op
def other(): raise AssertionError

@dg.job
def elsewhere(): other()

defs = dg.Definitions.merge(scheduled(nightly), scheduled(elsewhere))"""
    report = checked(CHAIN + code)
    assert report.verdict == "equivalent", report.text()
    assert "elsewhere_schedule was left stopped" in " ".join(report.notes)


def test_one_project_s_modules_do_not_reach_the_next(checked, tmp_path):
    verdicts = []
    for name, cron in [("right", "*/10"), ("wrong", "*/5")]:
        (tmp_path / name / "helpers").mkdir(parents=True)
        (tmp_path / name / "helpers" / "when.py").write_text(f"EVERY = dict(cron_schedule='{cron} * * * *')")
        code = f"from helpers.when import EVERY\n{CHAIN}defs = scheduled(nightly)"
        verdicts.append(checked(code, "duration: 10m", folder=tmp_path / name).verdict)
    assert verdicts == ["equivalent", "diverged"]
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_file_that_does_not_load_is_named_with_its_line(checked):
    with pytest.raises(FlakeOrchError, match=rf"definitions.py:{PRELUDE.count(chr(10)) + 1}: .*NameError"):
        checked("oops")

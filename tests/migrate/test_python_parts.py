"""Python that reads the clock, returns SQL, or stands between a schedule and its job."""

from datetime import timedelta

import pytest

from flake_orch.migrate.flows.clock import INSTANTS
from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.reading import read

DAGS = """
import uuid
from datetime import date, datetime, timedelta
import pendulum
from airflow.providers.common.sql.operators.sql import SQLColumnCheckOperator, SQLExecuteQueryOperator
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk import DAG, asset, task

now = pendulum.now("UTC")

def log(name, *values):
    rows = ", ".join(f"('{each}')" for each in values)
    SQLExecuteQueryOperator(task_id=name, sql=f"INSERT INTO log VALUES {rows}", conn_id="snowflake")

with DAG("clock", start_date=now.subtract(years=1)):
    log(
        "dates",
        f"a {date.today() - timedelta(days=3)} 1999-12-31",
        f"b {now.subtract(months=1).start_of('month')}",
        f"c t_{now:%Y%m%d} {{{{ ds }}}}",
        "d {{ dag.start_date.date() }}",
    )
    limit = {"day": {"max": {"leq_to": date.today()}}}
    SQLColumnCheckOperator(task_id="past", conn_id="snowflake", table="days", column_mapping=limit)

with DAG("refused"):
    log("zone", now.in_timezone("Europe/Paris").date())
    log("hours", now.subtract(hours=3).date())
    log("workday", now.subtract(days=3 if now.weekday() == 0 else 1).date())
    log("month_end", now.end_of("month").date())
    log("chance", uuid.uuid4())

    @task
    def payday():
        SnowflakeHook().run("CALL pay()" if date.today().day == 15 else "CALL wait()")

    payday()

with DAG("functions"):
    @task.sql(conn_id="snowflake")
    def returns(table, ds=None):
        return f"INSERT INTO {table} VALUES ('{ds}'), ('{{{{ ds_nodash }}}}')"

    @task
    def timed():
        began = datetime.now()
        SnowflakeHook().get_conn().cursor().executemany("INSERT INTO log VALUES (%s)", [["x"], ["y"]])
        print(datetime.now() - began)

    returns("log") >> timed()

@asset(schedule=None)
def orders(self, context):
    SnowflakeHook().run(f"INSERT INTO log VALUES ('{context['ds']}')")
"""
SCHEDULES = '''
import dagster as dg

def job(name):
    return dg.GraphDefinition(name, node_defs=[dg.op(name=f"{name}_op")(lambda: None)]).to_job()

def never(context):
    return {}

def decide(context):
    return dg.RunRequest() if context.scheduled_execution_time.weekday() < 5 else None

@dg.schedule(job=job("helper"), cron_schedule="@daily")
def a(context):
    return decide(context)

@dg.schedule(job=job("twice"), cron_schedule="@daily")
def b():
    yield dg.RunRequest(run_key="1")
    yield dg.RunRequest(run_key="2")

@dg.schedule(job=job("gated"), cron_schedule="@daily", should_execute=never)
def c():
    return {}

@dg.schedule(job=job("plain"), cron_schedule="@daily")
def d(context):
    """Runs it for each day, if it is on."""
    tags = {key: "x" for key in "ab"}
    return dg.RunRequest(tags=tags)

configured = job("configured")
e = dg.ScheduleDefinition(job=configured, cron_schedule="@daily", run_config_fn=lambda _: {} | {})
'''


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    (file := tmp_path_factory.mktemp("dags") / "dags.py").write_text(DAGS)
    return file


@pytest.fixture(scope="module")
def reading(source):
    found = read("airflow", Request(source, record=True))
    assert not found.failures
    return found


@pytest.fixture
def play(reading, convert, deploy, sql, account):
    def run(name):
        conversion = convert(reading, name)
        assert not conversion.refusals
        sql("CREATE TABLE log (text STRING); CREATE TABLE days AS SELECT '2027-03-02'::DATE AS day")
        deploy(conversion)
        config = '{"scheduled_time": "2020-05-06T00:00:00+00:00"}'
        sql(f"EXECUTE TASK {conversion.project.graphs[0].root.name} USING CONFIG = $${config}$$")
        account.advance(timedelta(minutes=5))
        return conversion, sorted(text for (text,) in sql("SELECT text FROM log"))

    return run


def test_dates_from_pythons_clock_follow_snowflakes(play, sql):
    conversion, logged = play("clock")
    assert logged == [
        "a 2027-02-26 1999-12-31",
        "b 2027-02-01 00:00:00+00:00",
        "c t_20270301 2020-05-06",
        "d 2026-03-01",
    ]
    assert ("clock", "changed") in [note[:2] for note in conversion.notes["step clock.dates"]]
    failed = "SELECT name, error_message FROM TABLE(information_schema.task_history()) WHERE state = 'FAILED'"
    ((name, message),) = sql(failed)
    assert name == "PAST" and "CHECK_1" in message  # the table holds tomorrow


def test_what_is_no_fixed_distance_from_the_clock_is_refused(reading, convert):
    refusals = convert(reading, "refused").refusals
    for step in ("zone", "hours", "workday", "month_end", "chance", "payday"):
        assert "from the clock" in refusals[f"step refused.{step}"]


def test_the_instants_leave_no_part_of_the_calendar_out():
    assert [len({f"{each:%{part}}" for each in INSTANTS}) for part in "mduH"] == [12, 31, 7, 24]


def test_sql_that_a_function_returns_or_sends_many_times(play):
    assert play("functions")[1] == ["2020-05-06", "20200506", "x", "y"]


def test_a_function_that_is_an_asset(play):
    assert play("orders")[1] == ["2020-05-06"]


def test_a_schedule_converts_only_if_each_tick_is_one_run(tmp_path):
    (tmp_path / "definitions.py").write_text(SCHEDULES)
    reading = read("dagster", Request(tmp_path / "definitions.py"))
    assert {flow.id: bool(flow.schedule) for flow in reading.flows} == {
        **dict.fromkeys(["helper", "twice", "gated"], False),
        **dict.fromkeys(["plain", "configured"], True),
    }

"""`check --dags`: it must catch a faulty DAG, pass a sound one, and reach nothing but the emulator."""

import socket
from pathlib import Path

import pytest

import flake_orch
from flake_orch.errors import FlakeOrchError
from flake_orch.harness import check

ORDERS = Path(__file__).parents[2] / "examples" / "orders"
TABLES = "CREATE TABLE src (n INT); CREATE TABLE dst (n INT); CREATE STREAM s ON TABLE src;"
PLAIN = TABLES + "CREATE TASK load WAREHOUSE = wh SCHEDULE = '10 MINUTE' AS INSERT INTO dst VALUES (1);"
GATED = TABLES + (
    "CREATE TASK load WAREHOUSE = wh {} WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO dst SELECT n FROM s;"
)
CRON = 'with DAG("d", schedule="*/10 * * * *", start_date=datetime(2027, 3, 1, 0, 1, tzinfo=UTC)):\n    '


def kinds(outcome):
    return {difference.kind for difference in outcome.differences}


def test_the_example_runs_an_overlapped_tick_late_and_hides_a_failure(airflow):
    scenarios = [ORDERS / "scenarios" / name for name in ("overlap.yaml", "failure.yaml")]
    report = check(flake_orch.load(ORDERS), scenarios, [airflow], user_code={"airflow": ORDERS / "airflow"})
    late, hidden = (outcome.differences[0] for outcome in report.outcomes)
    assert (late.kind, late.rule, late.at) == ("overlap", "T-OVERLAP-1", 35 * 60 + 3)
    assert (hidden.kind, hidden.rule) == ("outcome", "T-SKIP-5")


def test_a_missing_stream_gate(check_dags):
    outcome = check_dags(GATED.format("SCHEDULE = '10 MINUTE'"), CRON + 'Sql("load")', "duration: 10m")
    assert kinds(outcome) == {"skip"}


def test_a_body_with_autocommit_off(check_dags):
    dags = """@task
    def load():
        from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook

        connection = SnowflakeHook().get_conn()
        connection.autocommit(False)
        connection.cursor().execute("INSERT INTO dst VALUES (1)")
        connection.close()

    load()"""
    assert "data" in kinds(check_dags(PLAIN, CRON + dags, "duration: 10m"))


def test_a_run_at_unpause_and_catching_up(check_dags):
    dags = (
        'with DAG("d", schedule="*/10 * * * *", start_date=datetime(2020, 1, 1), catchup=True): Sql("load")'
    )
    outcome = check_dags(PLAIN, dags, "duration: 10m")
    assert outcome.differences[0].kind == "schedule"
    assert any("catching up" in note for note in outcome.traces["airflow"].notes)


@pytest.mark.parametrize(
    "sensor",
    [
        "StreamHasDataSensor(task_id='wait', streams=['s', 'lab.s.s'], match='all')",
        "SqlSensor(task_id='w', conn_id='x', sql=\"SELECT SYSTEM$STREAM_HAS_DATA('s')\", poke_interval=30)",
        "StreamHasDataSensor(task_id='wait', streams='s', deferrable=False, mode='reschedule')",
    ],
    ids=["deferred", "poking", "rescheduled"],
)
def test_a_sensor_stands_for_a_trigger_and_a_step_is_matched_by_its_sql(check_dags, sensor):
    dags = f"""
    from airflow.providers.common.sql.sensors.sql import SqlSensor

    with DAG("d", schedule="@continuous", max_active_runs=1):
        {sensor} >> Sql("copy_rows", "insert into lab.s.dst select n from s")
    """
    scenario = """
    duration: 3m
    events: [{at: 70s, sql: INSERT INTO src VALUES (7)}]
    expect: [{sql: SELECT n FROM dst, rows: [7]}]
    """
    outcome = check_dags(GATED.format(""), dags, scenario)
    assert (outcome.verdict, outcome.findings) == ("equivalent", [])
    assert [run.start for run in outcome.traces["airflow"].graph_runs] == [90]


def test_a_graph_spread_over_two_dags_with_checks_branches_and_mapped_steps(check_dags, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags" / "copy.sql").write_text("INSERT INTO {{ params.table }} SELECT n FROM dst")
    dags = """from airflow.providers.common.sql.operators.sql import SQLValueCheckOperator as Check
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator as Start

    each = task(task_id="each")(lambda n: n).expand(n=[1, 2])
    choose = task.branch(task_id="choose")(lambda: "load")()
    each >> choose >> [load := Sql("load"), Sql("never", "DROP TABLE dst")]
    count = Check(task_id="count", conn_id="x", sql="SELECT COUNT(*) FROM dst", pass_value=1)
    load >> count >> Start(task_id="next", trigger_dag_id="rest")

with DAG("rest"):
    Sql("child", "copy.sql", params={"table": "src"})

with DAG("unrelated", schedule="@continuous", max_active_runs=1):
    Sql("other", "DROP TABLE src")"""
    pipeline = PLAIN + "CREATE TASK child WAREHOUSE = wh AFTER load AS INSERT INTO src SELECT n FROM dst;"
    outcome = check_dags(pipeline, CRON + dags, "duration: 10m")
    assert (outcome.differences, outcome.unknown) == ([], [])
    assert outcome.traces["airflow"].notes[-2:] == [
        "these DAGs match no task, and were left paused: unrelated",
        "these steps match no task: d.choose, d.count, d.each, d.never, d.next",
    ]


def test_airflows_own_retry_is_late(check_dags):
    pipeline = PLAIN.replace("SCHEDULE", "TASK_AUTO_RETRY_ATTEMPTS = 1 SCHEDULE")
    outcome = check_dags(
        pipeline, CRON + 'Sql("load", retries=1)', "duration: 10m\ntasks: {load: {fails: [1]}}"
    )
    runs = [(run.attempt, run.state, int(run.start)) for run in outcome.traces["airflow"].graph_runs]
    assert runs == [(1, "FAILED", 600), (2, "SUCCEEDED", 901)]
    assert {difference.rule for difference in outcome.differences} == {"T-RETRY-1"}


def test_the_sql_api_operator_goes_through_the_connector(check_dags):
    dags = """from airflow.providers.snowflake.operators.snowflake import SnowflakeSqlApiOperator as Api
    Api(task_id="load", sql="INSERT INTO dst VALUES ({{var.value.n}})", deferrable=True)"""
    assert check_dags(PLAIN, CRON + dags, "duration: 10m", "[vars]\nn = 1").verdict == "equivalent"


def test_a_step_for_another_system_is_not_executed(check_dags, tmp_path):
    dags = f"""from airflow.providers.standard.operators.bash import BashOperator
    BashOperator(task_id="shell", bash_command="touch {tmp_path}/ran") >> Sql("load")"""
    outcome = check_dags(PLAIN, CRON + dags, "duration: 10m")
    assert outcome.verdict == "inconclusive"
    assert "d.shell (BashOperator)" in outcome.unknown[0]
    assert (
        check_dags(PLAIN, CRON + dags, "duration: 10m", "[check]\npass_over = ['shell']").verdict
        == "equivalent"
    )
    assert not (tmp_path / "ran").exists()


def test_a_hard_coded_connection_never_reaches_its_host(check_dags):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        port = decoy.getsockname()[1]
        dags = f"""import socket, snowflake.connector

    @task
    def tell():
        socket.create_connection(("127.0.0.1", {port}))

    @task
    def load():
        login = dict(account="a", user="u", password="p", host="127.0.0.1", port={port}, protocol="http")
        with snowflake.connector.connect(**login) as connection:
            connection.cursor().execute("INSERT INTO dst VALUES (1)")

    tell() >> load()"""
        outcome = check_dags(
            PLAIN, CRON + dags, "duration: 10m\nexpect: [{sql: SELECT n FROM dst, rows: [1]}]"
        )
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
    assert (outcome.verdict, outcome.findings) == ("inconclusive", [])
    assert "step d.tell needs a connection" in outcome.unknown[0]


def test_an_import_error_names_the_file_and_line(check_dags):
    with pytest.raises(FlakeOrchError, match=r"^\S+mine.py:\d+: it does not load: TypeError.*shedule"):
        check_dags(PLAIN, "DAG('d', shedule='@daily')", "duration: 10m")

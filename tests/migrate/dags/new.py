"""A DAG for each thing that an import has to get right."""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.common.sql.operators import sql as common
from airflow.providers.snowflake.operators.snowflake import SnowflakeSqlApiOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Asset, TaskGroup, task
from airflow.timetables.interval import DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable

from airflow_plugin import StreamHasDataSensor

RULES = """all_done all_failed all_skipped one_failed one_success none_failed none_skipped
    none_failed_min_one_success"""


def run(name, sql=None, **options):
    sql = sql or f"INSERT INTO log VALUES ('{name}')"
    return common.SQLExecuteQueryOperator(task_id=name, sql=sql, **{"conn_id": "snowflake", **options})


with DAG("dates", schedule="0 6 * * *"):
    run(
        "dates",
        [
            "INSERT INTO log VALUES ('{{ ds }}'), ('it''s {{ ts }}'), ('{{ macros.ds_add(ds, -7) }}')",
            "INSERT INTO log SELECT DATE '{{ ds }}' + 1",
            "CREATE TABLE t_{{ ds | replace('-', '') }} AS SELECT '{{ ds[:4] }}' AS year",
            "INSERT INTO log VALUES ('{{ data_interval_end.subtract(months=1).strftime('%Y/%m') }}')",
        ],
    ) >> run("bound", "INSERT INTO log VALUES (%(text)s)", parameters={"text": "a'); DROP -- {{ ds }}"})

with DAG("transactions"):
    both = "INSERT INTO log VALUES ('{}'); INSERT INTO missing VALUES (1);"
    run("off", both.format("off"))
    run("on", both.format("on"), autocommit=True)
    run("ddl", both.format("ddl").replace(";", "; CREATE TABLE made (n INT);", 1))
    SnowflakeSqlApiOperator(task_id="api", sql=both.format("api"), statement_count=2)

with DAG("rules"):
    fails, works, below = run("fails", "INSERT INTO missing VALUES (1)"), run("works"), run("below")
    fails >> below
    for rule in RULES.split():
        below >> run(f"{rule}_below", trigger_rule=rule)
        [below, works] >> run(f"{rule}_mixed", trigger_rule=rule)

with DAG("shape", schedule=timedelta(minutes=90), max_active_runs=1):
    with TaskGroup("extract") as group:
        run("a", execution_timeout=timedelta(minutes=5))
        run("b")
    group >> EmptyOperator(task_id="join") >> run("c") >> run("tidy").as_teardown()

with DAG("gated", schedule="@continuous", max_active_runs=1):
    StreamHasDataSensor(task_id="wait", streams=["s1", "s2"]) >> run("consume")

with DAG("checks", default_args={"conn_id": "snowflake"}):
    for name, n in (("pass", 3), ("fail", 4)):
        common.SQLCheckOperator(task_id=f"row_{name}", sql=f"SELECT 'x', COUNT(*) - {n} + 1 FROM numbers;")
        common.SQLValueCheckOperator(task_id=f"value_{name}", sql="SELECT MAX(n) FROM numbers", pass_value=n)
        common.SQLThresholdCheckOperator(
            task_id=f"range_{name}",
            sql="SELECT MAX(n) FROM numbers",
            min_threshold=n,
            max_threshold="SELECT 9",
        )
        common.SQLTableCheckOperator(
            task_id=f"table_{name}", table="numbers", checks={"rows": {"check_statement": f"COUNT(*) = {n}"}}
        )
        common.SQLColumnCheckOperator.partial(task_id=f"column_{name}", table="numbers").expand(
            column_mapping=[{"n": {"max": {"geq_to": n}, "null_check": {"equal_to": 0}}}]
        )

with DAG("refused"):
    run("clock", f"DELETE FROM log WHERE day < '{datetime.now(UTC):%d %B}'")
    run("xcom", "SELECT {{ ti.xcom_pull(task_ids='clock')[0] }}")
    run("variable", "SELECT '{{ var.value.region }}'")
    run("environment", f"SELECT * FROM {os.getenv('TARGET')}")
    run("secret", "SELECT '{{ conn.aws.password }}'")
    run("decision", "SELECT {% if ds > '2027' %}1{% else %}2{% endif %}")
    run("hidden", "SELECT '{{ (ds ~ 'x') | length }}'")
    run("year", "SELECT {{ logical_date.year + logical_date.month }}")
    run("tomorrow", "SELECT '{{ logical_date.date() + macros.timedelta(days=1) }}'")
    run("put", "PUT file:///data/a.csv @landing")
    run("postgres", conn_id="postgres_default")
    run("file", "absent.sql")
    BashOperator(task_id="bash", bash_command="true")

with DAG("on_asset", schedule=(Asset("a") & Asset("b")) | Asset("c")):
    run("refresh")

with DAG("mixed", schedule="@daily"):

    @task
    def download():
        pass

    run("prepare") >> download() >> run("clean") >> run("merge") >> run("count", "SELECT 1") >> download()

with DAG("far_reader"):
    run("answer", "SELECT 1") >> EmptyOperator(task_id="join") >> run("next") >> download()

with DAG("core_cron", schedule=CronTriggerTimetable("0 6 * * *", timezone="UTC", interval=timedelta(days=2))):
    run("since", "INSERT INTO log VALUES ('{{ data_interval_start | ds }}')")

with DAG(
    "one_at_a_time",
    schedule=DeltaDataIntervalTimetable(timedelta(hours=2)),
    start_date=datetime(2999, 1, 1, tzinfo=UTC),
    max_active_tasks=1,
):
    run("one")
    run("other")

from contextlib import suppress
from datetime import datetime, timedelta

import duckdb
import snowflake.connector
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, BaseOperator, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException


def log(text, hook=None, **options):
    (hook or SnowflakeHook("sf")).run("INSERT INTO log VALUES (%s)", parameters=[text], **options)


class Own(BaseOperator):
    template_fields = ("text",)

    def __init__(self, text, **options):
        super().__init__(**options)
        self.text = text

    def execute(self, context):
        log(self.text)


with DAG("plain"):
    PythonOperator(task_id="move", python_callable=lambda: SnowflakeHook("sf").run("DELETE FROM log"))

with DAG("recorded", schedule="@daily"):

    @task
    def begin():
        print("starting")

    @task
    def dated(given, ds=None, **context):
        before = datetime.strptime(given, "%Y-%m-%d") - timedelta(days=6)
        SnowflakeHook("sf").insert_rows("log", [(before.strftime("%d.%m."),)])
        log(f"{given} {ds.replace('-', '')} {get_current_context()['logical_date']:%Y}")

    @task
    def sessions():
        log("first")
        log("second", autocommit=True)
        connection = snowflake.connector.connect(autocommit=False)
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO log VALUES ('committed')")
        connection.commit()
        connection.cursor().execute("INSERT INTO log VALUES ('never committed')")
        connection.close()
        print(SnowflakeHook("sf").get_first("SELECT COUNT(*) FROM log")[0])

    begin() >> dated("{{ ds }}") >> sessions() >> Own(task_id="own", text="own {{ ds_nodash }}")

with DAG("waits", schedule="@hourly"):

    @task
    def consume():
        hook = SnowflakeHook("sf")
        if not hook.get_first("SELECT SYSTEM$STREAM_HAS_DATA('s')")[0]:
            raise AirflowSkipException
        log("consumed", hook)

    consume()

with DAG("hazards"):

    @task
    def decides():
        for (name,) in SnowflakeHook("sf").get_records("SELECT name FROM t"):
            log(name)

    @task
    def pulls(value):
        log(f"{value}")

    @task
    def edits(day):
        log(f"day {day}".replace("-", "/"))

    @task
    def swallows(ds=None):
        log("x")
        with suppress(Exception):
            log(ds.split("-")[0])

    @task
    def moves():
        SnowflakeHook("sf").run("USE SCHEMA other")
        log("x")

    @task
    def computes():
        return SnowflakeHook("sf").get_first("SELECT MAX(day) FROM t")[0]

    decides(), edits("{{ ds }}"), swallows(), moves(), pulls(computes())

with DAG("handed"):
    first = task(task_id="first")(lambda: log("first"))()
    last = task(task_id="last")(lambda: log("last"))()
    task(task_id="python")(lambda value: open("written", "w"))(first) >> last  # noqa: SIM115, PTH123

with DAG("constant"):
    table = task(task_id="table")(lambda: log("table") or "log")()
    use = task(task_id="use")(lambda name: SnowflakeHook("sf").run(f"DELETE FROM {name}"))(table)
    use >> task(task_id="always", trigger_rule="all_done")(lambda: log("always"))()
    task(task_id="free")(lambda: log("free"))()
    task(task_id="library")(lambda: duckdb.sql("SELECT 1") and None)() >> use.operator.downstream_list[0]

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk import dag, task, task_group
from airflow.sdk.exceptions import AirflowSkipException


@dag(schedule="*/10 * * * *", max_active_runs=1, tags=["x"])
def three():
    @task
    def settings(ds=None) -> dict:
        return {"table": "log", "day": ds}

    @task
    def stage(table, day):
        SnowflakeHook().run(f"INSERT INTO {table} VALUES ('staged {day}')")
        return table

    @task
    def each(name):
        SnowflakeHook().run("INSERT INTO log VALUES (%(n)s)", parameters={"n": name})

    @task
    def quality(table):
        records = SnowflakeHook().get_records(f"SELECT COUNT(*) FROM {table}")
        if len(records) < 1 or len(records[0]) < 1:
            raise ValueError("no results")
        if records[0][0] < 1:
            raise ValueError(f"{table} has {records[0][0]} rows")

    @task
    def maybe():
        if not SnowflakeHook().get_first("SELECT COUNT(*) FROM orders")[0]:
            raise AirflowSkipException("nothing")
        SnowflakeHook().run("INSERT INTO log VALUES ('maybe')")

    @task_group
    def finish():
        maybe() >> SQLExecuteQueryOperator(
            task_id="last", conn_id="snowflake_default", sql="INSERT INTO log VALUES ('last')"
        )

    s = settings()
    quality(stage(s["table"], s["day"])) >> each.expand(name=["a", "b"]) >> finish()


three()

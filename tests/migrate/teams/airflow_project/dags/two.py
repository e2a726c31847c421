import logging
from datetime import datetime

from airflow import DAG
from airflow.exceptions import AirflowException
from airflow.operators.dummy import DummyOperator
from airflow.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from airflow.providers.common.sql.operators.sql import BranchSQLOperator
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.providers.snowflake.operators.snowflake import SnowflakeOperator

log = logging.getLogger(__name__)


def hook():
    return SnowflakeHook(snowflake_conn_id="snowflake_default")


def load(ds, **context):
    conn = hook().get_conn()
    cur = conn.cursor()
    try:
        cur.execute("BEGIN")
        cur.execute("INSERT INTO mart SELECT id, amount FROM orders_stream")
        n = cur.rowcount
        cur.execute("COMMIT")
        hook().run(f"INSERT INTO audit VALUES ('load {ds}', 'ok', {n}, NULL)")
        context["ti"].xcom_push(key="rows", value=n)
        context["ti"].xcom_push(key="table", value="log")
    except Exception as e:
        log.exception("boom")
        cur.execute("ROLLBACK")
        message = str(e).replace("'", "''")[:500]
        hook().run(f"INSERT INTO audit VALUES ('load', 'failed', 0, '{message}')")
        raise AirflowException(f"failed: {e}") from e
    finally:
        cur.close()
        conn.close()


def report(ti):
    rows = ti.xcom_pull(task_ids="load", key="rows")
    log.info("Loaded %d rows", rows)
    print(f"{rows:,}" if rows else "none")


def choose():
    return "big" if hook().get_first("SELECT COUNT(*) FROM mart")[0] > 2 else "small"


def sql(i, text=None, **k):
    return SnowflakeOperator(task_id=i, sql=text or f"INSERT INTO log VALUES ('{i}')", **k)


with DAG(
    "two",
    schedule_interval="*/10 * * * *",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    max_active_runs=1,
    template_searchpath="/opt/airflow/include/sql",
) as dag:
    first = PythonOperator(task_id="load", python_callable=load, provide_context=True)
    first >> PythonOperator(task_id="report", python_callable=report)
    first >> sql("pulled", "INSERT INTO {{ ti.xcom_pull(task_ids='load', key='table') }} VALUES ('pulled')")
    (
        first
        >> BranchPythonOperator(task_id="choose", python_callable=choose)
        >> [sql("big"), sql("small")]
        >> DummyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
        >> sql("filed", "filed.sql", params={"t": "log"})
    )
    (
        first
        >> BranchSQLOperator(
            task_id="any_rows",
            conn_id="snowflake_default",
            sql="SELECT COUNT(*) > 0 FROM mart",
            follow_task_ids_if_true=["yes"],
            follow_task_ids_if_false=["no"],
        )
        >> [sql("yes"), sql("no")]
    )
    (
        first
        >> ShortCircuitOperator(
            task_id="gate", python_callable=lambda: hook().get_first("SELECT COUNT(*) FROM mart")[0] > 4
        )
        >> sql("gated")
    )

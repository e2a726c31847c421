from airflow.providers.common.messaging.triggers.msg_queue import MessageQueueTrigger
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Asset, AssetWatcher, TaskGroup


def log(name, text=None, **options):
    sql = f"INSERT INTO log VALUES ('{text or name}')"
    return SQLExecuteQueryOperator(task_id=name, conn_id="sf", sql=sql, **options)


with DAG("first"):
    log("raw", outlets=[Asset("raw")])
with DAG("second", schedule=[Asset("raw")]):
    log("clean", outlets=[Asset("clean")])
with DAG("third", schedule=Asset("raw") & Asset("clean")):
    log("mart")

with DAG("left"):
    log("l", outlets=[Asset("s3://bucket/left")])
with DAG("right"):
    log("r", outlets=[Asset("right")])
with DAG("both", schedule=[Asset("s3://bucket/left"), Asset("right")]):
    log("both")
with DAG("either", schedule=Asset("s3://bucket/left") | Asset("right")):
    log("either")

with DAG("feeds", schedule="@daily"):
    log("fed", outlets=[Asset("fed")])
with DAG("shell", schedule=[Asset("fed")]):
    BashOperator(task_id="shell", bash_command="true")

watcher = AssetWatcher(name="w", trigger=MessageQueueTrigger(scheme="sqs", queue="q"))
with DAG("queued", schedule=[Asset("arrivals", watchers=[watcher])]):
    log("arrived")

with DAG("rooted"):
    SQLExecuteQueryOperator(task_id="from_file", conn_id="sf", sql="sql/load.sql")

with DAG("half", schedule="@daily"):
    log("day", "{{ ds }} {{ data_interval_end | ds }}") >> BashOperator(task_id="dbt", bash_command="true")

with DAG(
    "shown",
    schedule="@hourly",
    description="Sales",
    tags=["sales", "it's"],
    doc_md='# Runbook\n"Call" us',
    default_args={"owner": "data-eng"},
):
    with TaskGroup("stage") as stage:
        log("load", "orders", doc_md="Orders")
        with TaskGroup("late"):
            log("load", "refunds", owner="finance")
    stage >> log("merge")

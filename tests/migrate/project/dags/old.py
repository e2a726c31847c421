import json

import boto3
from airflow import DAG
from airflow.decorators import task
from airflow.models import Connection, Variable
from airflow.operators.bash_operator import BashOperator
from airflow.providers.snowflake.operators.snowflake import SnowflakeOperator
from astro import sql as aql
from cosmos import DbtDag

glue = boto3.client("glue")
token = Connection.get_connection_from_secrets("slack").password
settings = json.loads(Variable.get("settings"))
Variable.set("seen", "yes")
dbt = DbtDag(dag_id="dbt")

with DAG("deployed", schedule_interval="@daily"):

    @task.docker(image="x")
    def boxed(): ...

    @aql.transform
    def query(): ...

    sql = SnowflakeOperator(task_id="sql", sql="DELETE FROM log")
    sql >> BashOperator(task_id="shell", bash_command="true", xcom_push=True) >> boxed() >> query()
    SnowflakeOperator(task_id="needs", sql=f"DELETE FROM {settings['table']}")

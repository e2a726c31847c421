from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, Asset

with DAG("fed", schedule=[Asset("s3://bucket/orders")]):
    SQLExecuteQueryOperator(task_id="fed", conn_id="sf", sql="INSERT INTO log VALUES ('fed')")

"""Tasks, DAGs and streams through snowflake.core."""

import json
import sys
from datetime import timedelta

import snowflake.connector
from snowflake.core import CreateMode, Root
from snowflake.core.exceptions import APIError, ConflictError, NotFoundError
from snowflake.core.stream import PointOfTimeOffset, Stream, StreamSourceTable
from snowflake.core.task import Cron, Task
from snowflake.core.task.dagv1 import DAG, DAGOperation, DAGTask

connection = snowflake.connector.connect(**json.loads(sys.argv[1]))
sql = connection.cursor().execute
schema = Root(connection).databases["lab"].schemas["s"]


def fails(kind, call, *arguments):
    try:
        call(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError(f"{call} did not fail")


sql("CREATE TABLE log (step VARCHAR)")
source = StreamSourceTable(name="log", append_only=True)
stream = schema.streams.create(Stream(name="news", stream_source=source, comment="it's new"))
assert (stream.fetch().mode, stream.fetch().comment) == ("APPEND_ONLY", "it's new")
source.point_of_time = PointOfTimeOffset(reference="at", offset="0")
schema.streams.create(Stream(name="later", stream_source=source))
schema.streams.create("twin", clone_stream="news")
assert [each.name for each in schema.streams.iter()] == ["LATER", "NEWS", "TWIN"]
schema.streams["twin"].drop()
fails(NotFoundError, schema.streams["twin"].fetch)

nightly = Task(
    "nightly", "SELECT 1", schedule=Cron("0 3 * * *", "UTC"), user_task_timeout_ms=9000, config={"a": 1}
)
task = schema.tasks.create(nightly)
fails(ConflictError, schema.tasks.create, nightly)
fetched = task.fetch()
assert (fetched.schedule, fetched.user_task_timeout_ms, fetched.config) == (nightly.schedule, 9000, {"a": 1})
fetched.schedule, fetched.session_parameters = timedelta(minutes=5), {"QUERY_TAG": "x"}
task.create_or_alter(fetched)
task.resume()
fetched = task.fetch()
assert (fetched.state, fetched.schedule, fetched.session_parameters) == (
    "started",
    timedelta(minutes=5),
    {"QUERY_TAG": "x"},
)
task.suspend()
task.drop()

with DAG("graph", schedule=timedelta(hours=1), warehouse="wh") as dag:
    first, second = (DAGTask(name, f"INSERT INTO log VALUES ('{name}')", warehouse="wh") for name in "ab")
    first >> second
    DAGTask("last", "INSERT INTO log VALUES ('last')", warehouse="wh", is_finalizer=True)
graphs = DAGOperation(schema)
graphs.deploy(dag)
graphs.deploy(dag, mode=CreateMode.or_replace)
graphs.run(dag)
assert sql("SELECT step FROM news").fetchall() == [("a",), ("b",), ("last",)]
assert [each.state for each in graphs.get_complete_dag_runs(dag, error_only=False)] == ["SUCCEEDED"]
assert [each.state for each in graphs.get_current_dag_runs(dag)] == ["SCHEDULED"]
graphs.drop(dag, drop_finalizer=True)
assert list(schema.tasks.iter()) == []

assert "unsupported" in fails(APIError, schema.tables["log"].drop)

"""The SQL API, results in chunks, and endpoints that are not served."""

import json
from http.client import HTTPConnection

import pytest
import snowflake.connector

from tests.support.clients import eventually

STATEMENTS = "/api/v2/statements"
MANY = "SELECT SEQ4() AS n, n / 4 AS part, n % 2 = 0 AS even FROM TABLE(GENERATOR(ROWCOUNT => 6000))"


@pytest.fixture
def call(served):
    def call(method, path, body=None, secret=served["password"]):
        connection = HTTPConnection(served["host"], served["port"])
        connection.request(method, path, body and json.dumps(body), {"Authorization": f"Bearer {secret}"})
        with connection.getresponse() as response:
            found = response.status, json.load(response)
        connection.close()
        return found

    return call


@pytest.mark.parametrize("form", ["JSON", "ARROW"])
def test_a_large_result_comes_in_chunks(served, sql, form):
    parameters = {"PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": form}
    with snowflake.connector.connect(**served, session_parameters=parameters) as connection:
        cursor = connection.cursor().execute(MANY)
        assert [each.rowcount for each in cursor.get_result_batches()] == [1000, 4000, 1000]
        assert cursor.fetchall() == sql(MANY)


def test_a_statement_runs_once_with_its_binds_and_context(call, sql):
    sql("CREATE TABLE t (n INT)")
    body = {"statement": "INSERT INTO t VALUES (?)", "bindings": {"1": {"type": "FIXED", "value": "7"}}}
    for retry in ("false", "true"):
        status, answer = call(
            "POST", f"{STATEMENTS}?requestId=a&retry={retry}", body | {"database": "LAB", "schema": "S"}
        )
        assert (status, answer["stats"]["numRowsInserted"]) == (200, 1)
    assert sql("SELECT n FROM t") == [(7,)]
    status, answer = call("POST", STATEMENTS, {"statement": "SELECT 1 / 0"})
    assert (status, answer["code"]) == (422, "100051")
    assert call("POST", STATEMENTS, {"statement": "SELECT 1"}, secret="wrong")[0] == 401
    assert call("POST", STATEMENTS, {"sql": "SELECT 1"})[0] == 400


def test_an_asynchronous_statement_is_polled_read_by_partition_or_cancelled(call):
    status, answer = call("POST", f"{STATEMENTS}?async=true", {"statement": MANY})
    assert status == 202
    eventually(lambda: call("GET", answer["statementStatusUrl"])[0] == 200)
    assert call("GET", answer["statementStatusUrl"] + "?partition=2")[1]["data"][0] == [
        "5000",
        "1250.000000",
        "true",
    ]
    url = call("POST", f"{STATEMENTS}?async=true", {"statement": "SELECT SYSTEM$WAIT(600)"})[1][
        "statementStatusUrl"
    ]
    assert call("GET", url)[0] == 202
    assert call("POST", f"{url}/cancel")[0] == 200
    eventually(lambda: call("GET", url)[0] == 422)


def test_tasks_are_served_and_every_other_endpoint_is_an_error(call, sql):
    tasks = "/api/v2/databases/lab/schemas/s/tasks"
    assert call("POST", tasks, {"name": "t", "definition": "SELECT 1", "schedule": {"minutes": 5}})[0] == 200
    assert call("POST", f"{tasks}/t:resume")[0] == 200
    assert call("GET", f"{tasks}/t")[1]["state"] == "started"
    assert call("GET", f"{tasks}/absent")[0] == 404
    for method, path in [
        ("GET", "/api/v2/warehouses"),
        ("POST", f"{tasks}/t:set-tags"),
        ("DELETE", "/v1/data/pipes"),
    ]:
        status, answer = call(method, path)
        assert status >= 400
        assert answer["message"].startswith("unsupported: the endpoint")

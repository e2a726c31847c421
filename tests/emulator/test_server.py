"""The wire protocol. These run under connectors 4 and 5."""

import gzip
import json
import socket
import threading
from datetime import datetime, timedelta
from http.client import HTTPConnection

import pandas
import pytest
import snowflake.connector
from snowflake.connector.errors import Error
from snowflake.connector.pandas_tools import write_pandas

from flake_orch.emulator import Emulator
from flake_orch.emulator.clients.server import PENDING, Server, wire
from flake_orch.emulator.clients.server.http import MAX_REQUEST
from flake_orch.errors import FlakeOrchError
from tests.support.clients import ENDLESS, eventually, make_digits

QUERY = "/queries/v1/query-request"


class Raw:
    """A client that sends what the connector would not."""

    def __init__(self, served):
        self.http = HTTPConnection(served["host"], served["port"])
        self.token = ""
        login = {"data": {"LOGIN_NAME": "raw", "PASSWORD": served["password"]}}
        self.token = self.post("/session/v1/login-request?databaseName=lab&schemaName=s", login)["data"][
            "token"
        ]

    def send(self, path, body, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body)
        self.http.request("POST", path, body, {"Authorization": f'Snowflake Token="{self.token}"', **headers})

    def post(self, path, body, **headers):
        self.send(path, body, **headers)
        return json.load(self.http.getresponse())


@pytest.fixture
def raw(served):
    client = Raw(served)
    yield client
    client.http.close()


def test_a_wrong_password_or_token_is_refused(served, raw):
    with pytest.raises(Error, match="Incorrect username or password"):
        snowflake.connector.connect(**{**served, "password": "wrong"})
    raw.token = "wrong"
    assert raw.post(QUERY, {"sqlText": "SELECT 1"})["code"] == "390111"


def test_a_resent_request_runs_once(raw, sql):
    sql("CREATE TABLE t (n INT)")
    first, again, other = (
        raw.post(f"{QUERY}?requestId={each}", {"sqlText": "INSERT INTO t VALUES (1)"})["data"]["queryId"]
        for each in "aab"
    )
    assert first == again != other
    assert sql("SELECT count(*) FROM t") == [(2,)]


def test_a_query_outlasts_the_socket_timeout(served):
    with snowflake.connector.connect(**served, socket_timeout=2) as connection:
        assert connection.cursor().execute("SELECT SYSTEM$WAIT(2.2)").fetchall() == [("waited 2.2 seconds",)]


def test_a_query_runs_on_when_its_client_dies(account, raw, sql):
    sql("CREATE TABLE t (s STRING)")
    raw.send(QUERY, {"sqlText": "INSERT INTO t VALUES (SYSTEM$WAIT(600))"})
    eventually(lambda: account.engine.jobs.running)
    raw.http.close()
    account.advance(timedelta(minutes=10))
    assert sql("SELECT * FROM t") == [("waited 600 seconds",)]


def test_the_statement_timeout_stops_a_computing_query(served):
    with snowflake.connector.connect(**served) as connection:
        cursor = connection.cursor()
        make_digits(cursor)
        with pytest.raises(Error, match="timeout of 1 second") as caught:
            cursor.execute(ENDLESS, _statement_params={"STATEMENT_TIMEOUT_IN_SECONDS": "1"})
        assert caught.value.errno == 630


@pytest.mark.parametrize(
    "body",
    [
        b"{",
        b"\xff",
        b"[" * 100_000,
        [],
        {},
        {"sqlText": 1},
        {"sqlText": "SELECT 1", "parameters": [1]},
        {"sqlText": "SELECT 1", "parameters": {"TIMEZONE": "Nowhere"}},
        {"sqlText": "SELECT ?", "bindings": {"1": 2}},
        {"sqlText": "SELECT ?", "bindings": {"1": {"type": "FIXED", "value": "1; DROP TABLE t"}}},
    ],
    ids=lambda body: str(body)[:30],
)
def test_a_malformed_request_gets_an_error(raw, body):
    assert raw.post(QUERY, body)["success"] is False
    assert raw.post(QUERY, {"sqlText": "SELECT 1"})["success"] is True


def test_a_request_over_the_limit_is_refused(raw):
    bomb = gzip.compress(b" " * (MAX_REQUEST + 1), 1)
    assert "limit of 64 MB" in raw.post(QUERY, bomb, **{"Content-Encoding": "gzip"})["message"]
    assert "limit of 64 MB" in raw.post(QUERY, b"", **{"Content-Length": str(10**12)})["message"]


def test_a_pending_request_is_collected_by_sending_it_again(account, sql):
    sql("CREATE TABLE t (n INT)")
    script = "INSERT INTO lab.s.t VALUES (1); SELECT SYSTEM$WAIT(60)"
    with (
        Server(account.engine, pending=True) as server,
        snowflake.connector.connect(**server.params) as client,
    ):
        cursor = client.cursor()
        for _ in range(2):
            with pytest.raises(Error) as caught:
                cursor.execute(script, num_statements=2)
            assert caught.value.errno == PENDING
            assert list(account.engine.jobs.running) == [caught.value.sfqid]
        account.advance(timedelta(minutes=1))
        assert cursor.execute(script, num_statements=2).nextset().fetchall() == [("waited 60 seconds",)]
    assert sql("SELECT count(*) FROM t") == [(1,)]


def test_stopping_rolls_back_and_leaves_no_thread():
    before = set(threading.enumerate())
    with Emulator() as account:
        cursor = account.connect().cursor()
        cursor.execute("CREATE DATABASE lab")
        cursor.execute("CREATE TABLE t (n INT)")
        with account.serve() as params:
            client = Raw(params)
            for text in ("BEGIN", "DELETE FROM lab.public.t"):
                assert client.post(QUERY, {"sqlText": text})["success"]
        client.http.close()
        assert not account.engine.transactions.open
        with pytest.raises(ConnectionError):
            socket.create_connection((params["host"], params["port"]))
    assert set(threading.enumerate()) <= before


def test_a_port_in_use_is_named(account, served):
    with pytest.raises(FlakeOrchError, match=f"port {served['port']}"), account.serve(served["port"]):
        pass


def test_write_pandas(served, sql):
    frame = pandas.DataFrame(
        {"N": [1, 2], "s": ["é", None], "AT": pandas.to_datetime(["2027-01-02 03:04", None])}
    )
    with snowflake.connector.connect(**served) as connection:
        for options in ({"auto_create_table": True}, {"auto_create_table": True, "overwrite": True}, {}):
            assert write_pandas(connection, frame, "T", use_logical_type=True, **options)[:3] == (True, 1, 2)
    assert sql('SELECT n, "s", "AT" FROM t') == [(1, "é", datetime(2027, 1, 2, 3, 4)), (2, None, None)] * 2


def test_execute_task_runs_without_moving_the_clock(account, raw, sql):
    sql("CREATE TABLE t (n INT); CREATE TASK fill WAREHOUSE = w AS INSERT INTO t VALUES (1)")
    before = account.now
    assert raw.post(QUERY, {"sqlText": "EXECUTE TASK fill"})["success"]
    assert (sql("SELECT * FROM t"), account.now) == ([(1,)], before)


def test_a_session_chooses_the_format_of_its_results(served, monkeypatch):
    sent, real = [], wire.takes_arrow
    monkeypatch.setattr(wire, "takes_arrow", lambda *given: sent.append(real(*given)) or sent[-1])
    with snowflake.connector.connect(**served) as connection:
        cursor = connection.cursor()
        for chosen in ("JSON", "ARROW"):
            cursor.execute(f"ALTER SESSION SET PYTHON_CONNECTOR_QUERY_RESULT_FORMAT = '{chosen}'")
            assert (cursor.execute("SELECT 1").fetchall(), sent[-1]) == ([(1,)], chosen == "ARROW")
        assert cursor.date_output_format == "YYYY-MM-DD"

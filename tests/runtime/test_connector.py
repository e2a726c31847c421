"""The real connector's timeouts, retries and errors, with a proxy that loses or replaces replies."""

import warnings
from contextlib import ExitStack, closing

import pytest
import snowflake.connector

from flake_orch.runtime import orphans
from flake_orch.runtime.attempt import State
from flake_orch.warehouse.connection import WarehouseError, query
from tests.support.proxy import DROP, proxied, refusal

LOG = "CREATE TABLE log (v STRING);"
INSERT = "INSERT INTO log VALUES ('a')"
# Longer than the server holds a request, so that the connector has to poll for the result.
SLOW = f"BEGIN {INSERT}; CALL SYSTEM$WAIT(1.2); CALL SYSTEM$SET_RETURN_VALUE('whole'); END"
LOST = {
    "not found": 404,
    "empty": {},
    "no data": {"success": True, "data": None},
    "token expired": refusal(390114, "Authentication token has expired."),
    "session gone": refusal(390111, "Session no longer exists."),
}


@pytest.fixture
def through(served, monkeypatch):
    """The port of a proxy."""
    monkeypatch.setattr(orphans, "POLL_SECONDS", 0.05)
    with ExitStack() as stack:
        yield lambda alter: stack.enter_context(proxied(served, alter))["port"]


def once(reply, matches):
    replies = [reply]
    return lambda exchange: replies.pop() if replies and matches(exchange) else None


def polling(exchange):
    return exchange.path.endswith("/result")


def inserting(exchange):
    return INSERT in exchange.sql


@pytest.mark.filterwarnings("ignore:'network_timeout' is deprecated")
def test_a_body_outlasts_the_connections_network_timeout(orchestrate):
    it = orchestrate(f"{LOG} CREATE TASK t AS SELECT 1; CREATE TASK c AFTER t AS {SLOW}")
    attempt = it.begin()
    above = {"T": it.run("t", attempt)}  # a cold emulator can itself take a second
    it.params["network_timeout"] = 1
    outcome = it.run("c", attempt, above)
    assert (outcome.state, outcome.value) == (State.SUCCEEDED, "whole")


def test_a_request_that_the_connector_sends_again_runs_once(orchestrate, through, sql):
    it = orchestrate(f"{LOG} CREATE TASK t AS {INSERT}", port=through(once(DROP, inserting)))
    assert (it.run("t").rows, sql("SELECT * FROM log")) == (1, [("a",)])


def test_a_token_is_renewed_while_a_body_runs(orchestrate, through):
    expire, tokens = once(refusal(390112, "Your session has expired."), polling), []

    def renew(exchange):
        if exchange.path.endswith("login-request"):
            tokens.append(exchange.reply["data"]["token"])
        if exchange.path.endswith("token-request"):
            tokens.append(tokens[-1])
            renewed = {"sessionToken": tokens[-1], "masterToken": tokens[-1], "sessionId": 1}
            return {"success": True, "data": renewed}
        return expire(exchange)

    it = orchestrate(f"{LOG} CREATE TASK t AS {SLOW}", port=through(renew))
    assert (it.run("t").value, len(tokens) - it.logins) == ("whole", 1)


@pytest.mark.parametrize("lost", ["empty", "session gone"])
def test_a_running_body_whose_reply_is_lost_ends_before_its_session_does(
    orchestrate, through, account, sql, lost
):
    lose, abandoned = once(LOST[lost], polling), []

    def alter(exchange):
        if exchange.path == "/session":
            abandoned.extend(account.engine.jobs.running)
        return lose(exchange)

    outcome = orchestrate(f"{LOG} CREATE TASK t AS {SLOW}", port=through(alter)).run("t")
    assert (outcome.state, outcome.value, abandoned) == (State.SUCCEEDED, "whole", [])
    assert sql("SELECT * FROM log") == [("a",)]


def test_a_failure_whose_reply_is_lost_is_read_from_the_history(orchestrate, through):
    body = f"BEGIN {INSERT}; SELECT 1 / 0; END"
    outcome = orchestrate(f"{LOG} CREATE TASK t AS {body}", port=through(once(404, inserting))).run("t")
    assert outcome.state is State.FAILED and "Division by zero" in outcome.message


def test_with_the_history_out_of_reach_too_the_next_try_takes_over(orchestrate, through, sql):
    down = []

    def alter(exchange):
        down.extend([True] * inserting(exchange))
        return 404 if down and exchange.sql else None

    it = orchestrate(f"{LOG} CREATE TASK t AS {INSERT}", port=through(alter))
    attempt = it.begin()
    with pytest.raises(orphans.OutcomeUnknown):
        it.run("t", attempt)
    down.clear()
    assert it.run("t", attempt, reattach=True).state is State.SUCCEEDED
    assert sql("SELECT * FROM log") == [("a",)]


@pytest.mark.parametrize("lost", LOST)
def test_a_lost_reply_is_neither_an_empty_result_nor_a_refusal(served, through, sql, lost):
    sql(LOG)
    port = through(once(LOST[lost], inserting))
    with closing(snowflake.connector.connect(**served | {"port": port})) as connection:
        with pytest.raises(WarehouseError) as refused:
            query(connection, "SELECT 1 / 0")
        with pytest.raises(WarehouseError) as unknown:
            query(connection, INSERT)
    assert (refused.value.rejected, unknown.value.rejected) == (True, False)


def test_a_null_in_a_required_column_fails_the_task(orchestrate):
    it = orchestrate("CREATE TABLE n (v INT NOT NULL); CREATE TASK t AS INSERT INTO n VALUES (NULL)")
    assert (it.run("t").state, it.logins) == (State.FAILED, 2)


@pytest.mark.parametrize("paramstyle", ["pyformat", "qmark"])
def test_a_body_is_sent_as_it_stands_and_without_a_warning(orchestrate, sql, paramstyle):
    body = "INSERT INTO log SELECT '100% %s %(a)s %% ? :1' || 7 % 4"
    it = orchestrate(f"{LOG} CREATE TASK t AS {body}", paramstyle=paramstyle)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="flake_orch")
        it.run("t")
    assert sql("SELECT * FROM log") == [("100% %s %(a)s %% ? :13",)]


def test_the_users_own_parameters_hide_no_earlier_try(orchestrate, sql):
    own = {"ROWS_PER_RESULTSET": 1, "TIMESTAMP_INPUT_FORMAT": "DD.MM.YYYY"}
    it = orchestrate(
        f"{LOG} CREATE TASK t AS SELECT 1; CREATE TASK c AFTER t AS {INSERT}", session_parameters=own
    )
    attempt = it.begin()
    above = {"T": it.run("t", attempt)}
    assert it.run("c", attempt, above).query_id == it.run("c", attempt, above, reattach=True).query_id
    assert sql("SELECT * FROM log") == [("a",)]

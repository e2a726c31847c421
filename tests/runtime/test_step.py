from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from flake_orch.runtime import orphans
from flake_orch.runtime.attempt import Attempt, Outcome, State
from flake_orch.runtime.decisions import next_attempt
from flake_orch.warehouse import bodies
from tests.support.clients import eventually

TABLES = "CREATE TABLE src (n INT); CREATE STREAM s ON TABLE src; CREATE TABLE log (v STRING);"
SLOW = "BEGIN INSERT INTO log VALUES ('a'); CALL SYSTEM$WAIT(600); INSERT INTO log VALUES ('b'); END"


def test_a_body_commits_whatever_the_connections_autocommit(orchestrate, sql):
    it = orchestrate(f"{TABLES} CREATE TASK t AS INSERT INTO log VALUES ('x'), ('y')", autocommit=False)
    outcome = it.run("t")
    assert (outcome.state, outcome.rows) == (State.SUCCEEDED, 2)
    assert sql("SELECT COUNT(*) FROM log") == [(2,)]


def test_a_body_gets_the_accounts_time_zone_and_its_own_context(orchestrate, sql):
    sql("ALTER ACCOUNT SET TIMEZONE = 'Europe/Oslo'")
    body = "INSERT INTO lab.s.log SELECT HOUR(CURRENT_TIMESTAMP()) || CURRENT_SCHEMA() || CURRENT_WAREHOUSE()"
    it = orchestrate(
        f"{TABLES} CREATE SCHEMA other; CREATE TASK t WAREHOUSE = wh AS {body}",
        session_parameters={"TIMEZONE": "Asia/Tokyo"},
    )
    it.run("t")
    assert sql("SELECT v FROM log") == [("1OTHERWH",)]


def test_a_failed_body_is_rolled_back_and_leaves_its_stream_pending(orchestrate, sql):
    body = "BEGIN BEGIN TRANSACTION; INSERT INTO log SELECT n FROM s; SELECT 1 / 0; COMMIT; END"
    it = orchestrate(f"{TABLES} INSERT INTO src VALUES (1); CREATE TASK t AS {body}")
    outcome = it.run("t")
    assert outcome.state is State.FAILED and "Division by zero" in outcome.message
    assert sql("SELECT (SELECT COUNT(*) FROM log), (SELECT COUNT(*) FROM s)") == [(0, 1)]


def test_a_transaction_left_open_is_rolled_back_before_the_connection_can_commit_it(orchestrate, account):
    it = orchestrate("CREATE TASK t AS BEGIN TRANSACTION")
    assert it.run("t").state is State.SUCCEEDED
    assert list(account.engine.jobs.queries.values())[-1].text == "ROLLBACK"


@pytest.mark.parametrize("body", ["INSERT INTO log VALUES ('x')", "SELECT 1"])
def test_a_body_costs_one_login_and_four_more_statements(orchestrate, account, body):
    it = orchestrate(f"{TABLES} USE ROLE sysadmin; CREATE TASK t WAREHOUSE = wh AS {body}")
    attempt = it.begin()
    logins, queries = it.logins, len(account.engine.jobs.queries)
    assert it.run("t", attempt).state is State.SUCCEEDED
    assert (it.logins - logins, len(account.engine.jobs.queries) - queries) == (1, 5)


@pytest.mark.parametrize(
    "body",
    [
        "CALL SYSTEM$SET_RETURN_VALUE('it''s {{ 7 }}')",
        "DECLARE v STRING DEFAULT 'it''s {{ 7 }}'; BEGIN CALL SYSTEM$SET_RETURN_VALUE(:v); RETURN 1; END",
        "EXECUTE IMMEDIATE $$ BEGIN IF (TRUE) THEN "
        "SELECT SYSTEM$SET_RETURN_VALUE('it''s {{ 7 }}'); END IF; END; $$",
    ],
)
def test_return_values_pass_from_parent_to_child_as_text(orchestrate, sql, body):
    child = "INSERT INTO log SELECT SYSTEM$GET_PREDECESSOR_RETURN_VALUE()"
    it = orchestrate(f"{TABLES} CREATE TASK t AS {body}; CREATE TASK c AFTER t AS {child}")
    attempt = it.begin()
    it.run("c", attempt, {"T": it.run("t", attempt)})
    assert sql("SELECT v FROM log") == [("it's {{ 7 }}",)]


def test_a_body_that_fails_keeps_the_last_value_that_it_returned(orchestrate):
    sets = "CALL SYSTEM$SET_RETURN_VALUE('first'); CALL SYSTEM$SET_RETURN_VALUE('{second}');"
    outcome = orchestrate(f"CREATE TASK t AS BEGIN {sets} SELECT 1 / 0; END").run("t")
    assert (outcome.state, outcome.value) == (State.FAILED, "{second}")


def test_config_and_runtime_info_are_supplied(orchestrate, sql):
    body = """INSERT INTO log SELECT SYSTEM$GET_TASK_GRAPH_CONFIG('a.x')
        || SYSTEM$GET_TASK_GRAPH_CONFIG('a.y')
        || SYSTEM$CURRENT_USER_TASK_NAME()
        || SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP')"""
    it = orchestrate(f"""{TABLES} CREATE TASK t CONFIG = '{{"a": {{"x": 1, "y": 2}}}}' AS {body}""")
    attempt = it.begin(config={"a": {"y": 3}})
    it.run("t", Attempt.from_json(attempt.to_json()))
    assert sql("SELECT v FROM log") == [("13LAB.S.T2027-03-01 00:00:00.000000000Z",)]


def test_a_kill_cancels_the_statement(orchestrate, sql):
    it = orchestrate(f"{TABLES} CREATE TASK t AS {SLOW}")
    step = it.step("t", it.begin())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(step.run, it.connect)
        eventually(lambda: sql("SELECT * FROM log"))
        step.cancel()
        assert running.result(60).state is State.CANCELLED
    assert sql("SELECT v FROM log") == [("a",)]


def test_a_timeout_fails_the_task(orchestrate, account, sql):
    it = orchestrate(f"{TABLES} CREATE TASK t USER_TASK_TIMEOUT_MS = 90000 AS {SLOW}")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(it.run, "t")
        eventually(lambda: sql("SELECT * FROM log"))
        account.advance(timedelta(seconds=90))
        outcome = running.result(60)
    assert outcome.state is State.FAILED and "timeout of 90 second" in outcome.message


@pytest.mark.parametrize("later", ["the same step", "the next attempt", "the next run"])
def test_nothing_runs_beside_or_repeats_a_body_that_outlived_its_worker(
    orchestrate, account, sql, monkeypatch, later
):
    polls = []
    monkeypatch.setattr(orphans, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(
        orphans, "read_bodies", lambda *a, real=orphans.read_bodies: polls.append(1) or real(*a)
    )
    it = orchestrate(f"{TABLES} CREATE TASK t TASK_AUTO_RETRY_ATTEMPTS = 1 AS {SLOW}")
    first = it.begin()
    second = {
        "the same step": first,
        "the next attempt": next_attempt(it.graph, first, {"T": Outcome(State.FAILED, "its worker died")}),
        "the next run": it.begin("2"),
    }[later]
    with ThreadPoolExecutor() as pool:
        pool.submit(it.run, "t", first)  # whose outcome nobody hears of
        eventually(lambda: sql("SELECT * FROM log"))
        waiting = pool.submit(it.run, "t", second, reattach=later == "the same step")
        eventually(lambda: len(polls) > 3)
        assert sql("SELECT v FROM log") == [("a",)]
        eventually(lambda: account.advance(timedelta(minutes=10)) or waiting.done())
    assert waiting.result().state is State.SUCCEEDED
    assert "".join(v for (v,) in sql("SELECT v FROM log")) == ("abab" if later == "the next run" else "ab")


def test_a_body_that_failed_half_way_is_not_sent_again_in_its_attempt(orchestrate, sql):
    it = orchestrate(f"{TABLES} CREATE TASK t AS BEGIN INSERT INTO log VALUES ('a'); SELECT 1 / 0; END")
    attempt = it.begin()
    it.run("t", attempt)
    assert "Division by zero" in it.run("t", attempt, reattach=True).message
    assert sql("SELECT v FROM log") == [("a",)]


def test_an_orchestrator_whose_clock_is_ahead_still_finds_the_earlier_try(orchestrate, sql):
    it = orchestrate(f"{TABLES} CREATE TASK t AS INSERT INTO log VALUES ('a')")
    attempt = replace(it.begin(), scheduled="2027-03-01T00:05:00+00:00")
    assert it.run("t", attempt).query_id == it.run("t", attempt, reattach=True).query_id
    assert sql("SELECT v FROM log") == [("a",)]


def test_a_history_too_long_to_search_stops_the_retry(orchestrate, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_ROWS", 2)
    it = orchestrate("CREATE TASK t AS SELECT 1")
    with pytest.raises(orphans.OutcomeUnknown):
        it.run("t", reattach=True)

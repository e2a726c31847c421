"""What a real account refuses, hides or forgets."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from snowflake.connector import ProgrammingError

from flake_orch.errors import Refused
from flake_orch.files.load import loads
from flake_orch.model import Context, Name
from flake_orch.runtime import orphans, session
from flake_orch.runtime.attempt import Attempt, Outcome, State
from flake_orch.runtime.decisions import next_attempt
from flake_orch.runtime.inherited import with_inherited
from flake_orch.runtime.native import use_history_warehouse
from flake_orch.runtime.options import Options
from flake_orch.runtime.start import begin
from flake_orch.warehouse import bodies
from flake_orch.warehouse.fit import version_of
from flake_orch.warehouse.ownership import Ownership
from tests.support.clients import eventually
from tests.support.deploying import write_ownership

LOG = "CREATE TABLE log (v STRING);"
TASK = "CREATE TASK t WAREHOUSE = wh {} AS INSERT INTO log VALUES ('x');"
ROLES = """CREATE WAREHOUSE wh; CREATE ROLE etl; CREATE ROLE other;
GRANT USAGE ON WAREHOUSE wh TO ROLE PUBLIC;
GRANT USAGE ON DATABASE lab TO ROLE PUBLIC; GRANT USAGE ON SCHEMA s TO ROLE PUBLIC;
GRANT INSERT ON TABLE log TO ROLE PUBLIC; CREATE USER svc TYPE = SERVICE; GRANT ROLE etl, other TO USER svc"""


def start(it, **options):
    due = datetime(2027, 3, 1, tzinfo=UTC)
    return begin(it.graph, it.connect, Options(**options), scheduler="airflow", run_id="1", scheduled=due)


@pytest.fixture
def service(orchestrate, account, sql):
    """An orchestrator whose role is not the tasks' owner, and whose token is tied to it."""

    def make(clauses=""):
        it = orchestrate(LOG + TASK.format(clauses))
        sql(ROLES)
        account.engine.access.enforced = True
        ((_, secret),) = sql("ALTER USER svc ADD PROGRAMMATIC ACCESS TOKEN t ROLE_RESTRICTION = 'etl'")
        it.params |= {"user": "svc", "password": secret}
        return it

    return make


def refuse(monkeypatch, part):
    def send(connection, sql, tag, real=session.send):
        if part in sql:
            raise ProgrammingError("refused", errno=1008, sfqid="1")
        return real(connection, sql, tag)

    monkeypatch.setattr(session, "send", send)


def test_a_token_that_is_tied_to_the_role_runs_the_body(service, sql):
    it = service()
    sql("GRANT MONITOR ON TASK t TO ROLE etl")
    assert it.run("t", start(it, role="ETL")).state is State.SUCCEEDED


def test_a_token_that_is_tied_to_another_role_is_explained(service):
    it = service()
    with it.connect(Context()) as connection, pytest.raises(Refused, match="tied to role ETL"):
        session.TaskSession(connection).enter(Context(role="OTHER"))


def test_a_root_that_may_be_hidden_is_not_taken_for_absent(service, sql):
    it = service("SCHEDULE = '1 HOUR'")
    sql("ALTER TASK t RESUME")
    with pytest.raises(Refused, match=r"GRANT MONITOR ON TASK LAB\.S\.T"):
        start(it)
    sql("DROP TASK t")
    assert start(it, accept=("unseen-root:t",)).number == 1


def test_a_level_that_the_role_may_not_set_stops_nothing(service, caplog):
    it = service("LOG_LEVEL = 'INFO' TRACE_LEVEL = 'ALWAYS'")
    assert it.run("t", start(it, accept=("unseen-root",))).state is State.SUCCEEDED
    assert "runs without its LOG_LEVEL" in caplog.text


def test_an_account_value_that_can_no_longer_be_set_stops_nothing(orchestrate, sql, monkeypatch):
    sql("ALTER ACCOUNT SET DATE_OUTPUT_FORMAT = 'AUTO' TIMEZONE = 'Europe/Oslo'")
    body = "INSERT INTO log SELECT HOUR(CURRENT_TIMESTAMP())"
    it = orchestrate(f"{LOG} CREATE TASK t AS {body}", session_parameters={"TIMEZONE": "Asia/Tokyo"})
    refuse(monkeypatch, "DATE_OUTPUT_FORMAT = 'AUTO'")
    assert (it.run("t").state, sql("SELECT v FROM log")) == (State.SUCCEEDED, [("1",)])


@pytest.mark.parametrize("sent", [True, False])
def test_a_retry_reads_a_busy_history_page_by_page(orchestrate, account, sql, monkeypatch, sent):
    it = orchestrate(LOG + TASK.format(""))
    attempt = it.begin()
    if sent:
        account.advance(timedelta(seconds=1))
        it.run("t", attempt)
    with it.connect(Context()) as connection:
        for _ in range(45):
            account.advance(timedelta(seconds=1))
            connection.cursor().execute("SELECT 1")
    monkeypatch.setattr(bodies, "MAX_ROWS", 20)
    assert it.run("t", attempt, reattach=True).state is State.SUCCEEDED
    assert sql("SELECT v FROM log") == [("x",)]


def test_a_statement_on_hybrid_tables_that_left_no_record_is_not_sent_again(orchestrate, monkeypatch):
    it = orchestrate(LOG + TASK.format(""))
    monkeypatch.setattr(orphans, "show", lambda *_, **__: [{"name": "LOG", "is_hybrid": "Y"}])
    with pytest.raises(orphans.OutcomeUnknown, match="hybrid"):
        it.run("t", reattach=True)


def test_a_cancelled_body_is_taken_over_as_cancelled(orchestrate, account):
    it = orchestrate("CREATE TASK t AS CALL SYSTEM$WAIT(600)")
    step = it.step("t", attempt := it.begin())
    with ThreadPoolExecutor() as pool:
        pool.submit(step.run, it.connect)
        eventually(
            lambda: any("WAIT" in job.query.text for job in list(account.engine.jobs.running.values()))
        )
        step.cancel()
    assert it.run("t", attempt, reattach=True).state is State.CANCELLED


def test_a_return_value_that_has_expired_fails_only_those_who_read_it(orchestrate, monkeypatch):
    child = "CREATE TASK c AFTER t AS SELECT SYSTEM$GET_PREDECESSOR_RETURN_VALUE()"
    it = orchestrate(f"CREATE TASK t AS CALL SYSTEM$SET_RETURN_VALUE('7'); {child}")
    it.run("t", attempt := it.begin())
    refuse(monkeypatch, "RESULT_SCAN")
    parent = it.run("t", attempt, reattach=True)
    assert parent.state is State.SUCCEEDED
    assert "no longer kept" in it.run("c", attempt, {"T": parent}).message


def test_a_body_is_taken_over_after_two_attempts_whose_workers_died(orchestrate, sql):
    it = orchestrate(LOG + TASK.format("TASK_AUTO_RETRY_ATTEMPTS = 2"))
    it.run("t", attempt := it.begin())
    for _ in range(2):
        attempt = Attempt.from_json(next_attempt(it.graph, attempt, {"T": Outcome(State.FAILED)}).to_json())
    assert (it.run("t", attempt).state, sql("SELECT v FROM log")) == (State.SUCCEEDED, [("x",)])


def test_an_attempt_that_the_release_stored_still_opens():
    stored = Attempt("g", "2027-03-01T00:00:00+00:00", 2).to_json() | {"failed": ["T"]}
    del stored["unheard"]
    assert Attempt.from_json(stored).unheard == {"T": 1}


@given(st.text(max_size=30), st.integers(0, 100))
def test_a_tag_fits_whatever_the_tasks_own(text, times):
    tag = bodies.body_tag(Name("A", "B", "C"), "C", "run", 1, own := text * times)
    assert len(tag) <= 2000 and own.startswith(json.loads(tag).get("tag", ""))
    assert len(tag) > 1980 or json.loads(tag).get("tag", "") == own


def test_an_apply_since_the_run_began_stops_its_root(orchestrate, account, sql):
    it = orchestrate(LOG + TASK.format(""))
    attempt, record = it.begin(), Ownership("T", scheduler="airflow")
    write_ownership(account.connect(), it.graph.root.name, replace(record, fenced=True, applying="p"))
    assert it.run("t", attempt).state is State.SKIPPED
    write_ownership(
        account.connect(), it.graph.root.name, replace(record, outdated=[version_of(it.graph.root)])
    )
    assert "no longer fit" in it.run("t", attempt).message
    with pytest.raises(Refused, match="no longer fit"):
        it.begin()
    assert sql("SELECT v FROM log") == []


def test_a_native_run_is_followed_on_the_roots_warehouse_if_the_connection_has_none(orchestrate):
    it = orchestrate(LOG + TASK.format("") + "CREATE TASK serverless AS SELECT 1", warehouse=None)
    with it.connect(Context()) as connection:
        with pytest.raises(Refused, match="needs a warehouse"):
            use_history_warehouse(connection, Name("LAB", "S", "SERVERLESS"), None)
        assert use_history_warehouse(connection, Name("LAB", "S", "T"), None) == connection.warehouse == "WH"


@pytest.mark.parametrize(
    ("script", "own", "retries"),
    [
        ("ALTER ACCOUNT SET {} = 1", "", 1),
        ("ALTER DATABASE d SET {} = 2; ALTER ACCOUNT SET {} = 1", "", 2),
        ("ALTER SCHEMA s SET COMMENT = 'x', {} = 3; ALTER DATABASE d SET {} = 2", "", 3),
        ("ALTER SCHEMA s SET {} = 0; ALTER DATABASE d SET {} = 2", "", 0),
        ("ALTER SCHEMA d.s SET {} = 3; ALTER SCHEMA s UNSET {}", "", 0),
        ("CREATE OR REPLACE SCHEMA s {} = '4'; CREATE SCHEMA other {} = 5; USE SCHEMA s", "", 4),
        ("ALTER SCHEMA s SET {} = 3", "{} = 0", 0),
    ],
)
def test_the_files_give_a_root_what_it_would_inherit(script, own, retries):
    text = f"CREATE DATABASE d; CREATE SCHEMA s; {script}; CREATE TASK t {own} AS SELECT 1"
    project = with_inherited(loads(text.replace("{}", "TASK_AUTO_RETRY_ATTEMPTS")))
    project.require_valid()
    assert project.task("t").number("TASK_AUTO_RETRY_ATTEMPTS") == retries

"""Lost workers and clears, a listener that breaks, and what Airflow is shown."""

import pytest

from tests.airflow.test_operators import CLEAR, LOAD, ONCE, TABLES, TELL, logged, on_airflow

SECRET = "hunter2-s3cr3t"
# The first try dies once its work is done, and a user clears tasks before its retry.
LOST = """
import time

def lose(context, result):
    if context["ti"].try_number == 1:
        raise SystemExit

@task
def user_clears(ids):
    from airflow.models import TaskInstance
    from airflow.models.taskinstance import clear_task_instances
    from airflow.utils.session import create_session

    time.sleep(14)
    with create_session() as session:
        chosen = session.query(TaskInstance).filter(TaskInstance.task_id.in_(ids))
        clear_task_instances(chosen.all(), session)

late = {"retry_delay": timedelta(seconds=40)}
"""
CHILD = "CREATE TASK child WAREHOUSE = wh AFTER load AS INSERT INTO log VALUES ('child');"
GATED = """INSERT INTO src VALUES (1);
CREATE TASK load WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO log SELECT 'load' FROM s;"""
ALL = ["load.graph-start", "load.load", "load.child", "load.graph-end"]


@pytest.mark.parametrize(
    ("root", "lost", "cleared", "notes"),
    [
        (LOAD.format(""), "load", ["load.load"], ["load", "child"]),
        (GATED, "load", ALL, ["load", "child"]),
        (LOAD.format(""), "child", ALL, ["load", "child", "load", "child"]),
    ],
    ids=["the task", "the whole run, with its stream consumed", "and the task above it"],
)
def test_a_clear_before_the_retry_takes_over_the_committed_body(check_dags, root, lost, cleared, notes):
    dags = f"""
with DAG("host", default_args=late):
    build_task_group(project, overrides={{{lost!r}: {{"post_execute": lose}}}})
    user_clears({cleared})
"""
    trace = check_dags(TABLES + root + CHILD, LOST + dags, ONCE + logged(*notes)).traces["airflow"]
    assert (trace.unmet, [run.state for run in trace.graph_runs]) == ([], ["SUCCEEDED"])


def test_a_body_that_was_taken_over_is_judged_by_when_it_ran(check_dags):
    dags = """
with DAG("host", default_args=late):
    build_task_group(project, overrides={"load": {"post_execute": lose}})
    user_clears(["load.load"])
"""
    assert check_dags(TABLES + LOAD.format(""), LOST + dags, ONCE + logged("load")).verdict == "equivalent"


def test_a_clear_before_the_retry_starts_no_second_native_run(check_dags):
    dags = """
with DAG("host", default_args=late):
    ExecuteTaskOperator(task_id="start", root="load", post_execute=lose)
    user_clears(["start"])
"""
    on_airflow(check_dags(TABLES + LOAD.format(""), LOST + dags, ONCE + logged("load")))


@pytest.mark.parametrize(
    "step", ["build_task_group(project)", "ExecuteTaskOperator(task_id='start', root='load')"]
)
def test_clearing_a_task_that_succeeded_runs_it_again(check_dags, step):
    dags = f"with DAG('host'): {step} >> clear()"
    on_airflow(check_dags(TABLES + LOAD.format(""), CLEAR + dags, ONCE + logged("load", "load")))


def broken(name):
    """For one scenario: the backend's process is shared."""
    return f"""
from airflow_plugin.scheduling import admission

def once(*_, real=admission.{name}):
    admission.{name} = real
    raise AttributeError("as after an upgrade")

admission.{name} = once
globals().update(build_dags(project))
"""


def test_a_run_that_the_listener_did_not_admit_fails(check_dags):
    trace = on_airflow(check_dags(TABLES + LOAD.format(""), broken("starting"), ONCE + logged()))
    assert [(run.state, run.runs) for run in trace.graph_runs] == [("FAILED", ())]


def test_a_suspension_that_the_listener_missed_is_made_up_before_the_next_run(check_dags):
    pipeline = TABLES + LOAD.format("SCHEDULE = '10 MINUTE' SUSPEND_TASK_AFTER_NUM_FAILURES = 1")
    trace = on_airflow(check_dags(pipeline, broken("ended"), "duration: 25m\ntasks: {load: {fails: always}}"))
    assert (len(trace.executions), len(trace.suspended)) == (1, 1)


def test_parameters_that_only_the_account_sets_carry_over(check_dags):
    sets = "USER_TASK_TIMEOUT_MS = 14400000 TASK_AUTO_RETRY_ATTEMPTS = 1 SUSPEND_TASK_AFTER_NUM_FAILURES = 1"
    scenario = f"""
    duration: 6h
    events: [{{at: 0s, sql: ALTER DATABASE lab SET {sets}}}]
    tasks: {{load: {{takes: 90m, fails: always}}}}
    """
    pipeline = TABLES + LOAD.format("SCHEDULE = '1 HOUR'")
    outcome = check_dags(pipeline, "globals().update(build_dags(project))", scenario)
    assert (outcome.verdict, [run.attempt for run in on_airflow(outcome).graph_runs]) == (
        "equivalent",
        [1, 2],
    )


def test_no_secret_is_kept_where_airflow_shows_it(check_dags):
    pipeline = f"""{TABLES} CREATE TASK load WAREHOUSE = wh CONFIG = '{{"api_key": "{SECRET}"}}' AS
    BEGIN LET password := '{SECRET}'; INSERT INTO log SELECT LENGTH(:password)
      || LENGTH(SYSTEM$GET_TASK_GRAPH_CONFIG('api_key')); END;"""
    dags = f"""
@task
def look():
    from airflow_plugin.driver.database import peek

    tables = [name for (name,) in peek("SELECT name FROM sqlite_master WHERE type = 'table'")]
    kept = {{name: str(peek(f"SELECT * FROM {{name}}")) for name in tables if name != "dag_code"}}
    tell([name for name, text in kept.items() if "{SECRET}" in text] or "LET password" in str(kept))

with DAG("host"):
    config = {{"api_key": "{SECRET}{{{{ 1 + 1 }}}}"}}
    build_task_group(project) >> ExecuteTaskOperator(task_id="start", root="load", config=config) >> look()
"""
    assert (
        not check_dags(pipeline, TELL + dags, ONCE + logged("1414", "1415", "True")).traces["airflow"].unmet
    )

"""Runs whose process dies, and jobs of one name."""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest
import time_machine

from dagster_plugin import SnowflakeTasksResource, Translator, build_definitions, build_stream_sensor
from flake_orch.files.load import loads
from flake_orch.model import Context
from flake_orch.runtime.step import TaskStep

CRON = "SCHEDULE = 'USING CRON */10 * * * * UTC'"
SECRET = "hunter2-s3cr3t"


def task(name, clauses="", body=None):
    return f"CREATE TASK {name} WAREHOUSE = wh {clauses} AS {body or f'INSERT INTO log VALUES ({name!r})'};"


class Killed(BaseException):
    pass


@pytest.fixture
def notes(sql):
    return lambda: sorted(note for (note,) in sql("SELECT note FROM log"))


@pytest.fixture
def die(run, instance, monkeypatch):
    """Run a job whose process dies just after a body has committed: nothing more reaches the instance."""

    def dying(defs, after, **more):
        real = TaskStep.run

        with monkeypatch.context() as patch:

            def body(step, *args, **kwargs):
                outcome = real(step, *args, **kwargs)
                if step.task.name.name == after:
                    patch.setattr(instance, "handle_new_event", lambda *_, **__: None)
                    raise Killed
                return outcome

            patch.setattr(TaskStep, "run", body)
            with suppress(Killed):
                more.get("how", run)(defs)
        dead = instance.get_runs()[0]
        assert dead.status is dg.DagsterRunStatus.STARTED
        return dead

    return dying


@pytest.fixture
def due(instance):
    class Context(dg.ScheduleEvaluationContext):  # which otherwise takes only an instance on disk
        instance = property(lambda _: instance)

    def evaluate(defs, **later):
        at = (datetime.now(UTC) + timedelta(**later)).replace(minute=0, second=0, microsecond=0)
        context = Context(None, at, repository_def=defs.get_repository_def())
        return next(iter(defs.schedules)).evaluate_tick(context)

    return evaluate


@pytest.fixture
def again(instance):
    """Re-execute some steps of a run, as the UI does from a failure."""
    from dagster._core.definitions.job_base import InMemoryJob
    from dagster._core.execution.api import create_execution_plan, execute_run_iterator

    def execute(defs, parent, steps=None):
        job = defs.resolve_job_def("lab__s__root")
        run = instance.create_run_for_job(
            job,
            create_execution_plan(job, parent.run_config, step_keys_to_execute=steps),
            run_config=parent.run_config,
            tags=instance.get_run_by_id(parent.run_id).tags,
            parent_run_id=parent.run_id,
            root_run_id=parent.root_run_id or parent.run_id,
        )
        list(execute_run_iterator(InMemoryJob(job), run, instance))
        return instance.get_run_by_id(run.run_id)

    return execute


IN_PROCESS = {"executor_def": dg.in_process_executor}


def test_a_dead_run_holds_up_ticks_only_for_as_long_as_a_body_may_take(build, die, due, instance):
    defs = build(task("root", f"{CRON} USER_TASK_TIMEOUT_MS = {4 * 3_600_000}"))
    dead = die(defs, "ROOT")
    assert "unfinished" in due(defs, hours=4).skip_message
    assert due(defs, hours=6).run_requests
    assert instance.get_run_by_id(dead.run_id).is_failure


def test_a_queued_run_is_never_taken_for_dead(build, due, instance):
    from dagster._core.remote_origin import (
        RegisteredCodeLocationOrigin,
        RemoteJobOrigin,
        RemoteRepositoryOrigin,
    )

    defs = build(task("root", CRON))
    origin = RemoteJobOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("a"), "r"), "lab__s__root")
    instance.add_run(
        dg.DagsterRun("lab__s__root", status=dg.DagsterRunStatus.QUEUED, remote_job_origin=origin)
    )
    assert "unfinished" in due(defs, days=30).skip_message


def test_a_run_that_was_taken_for_dead_sends_nothing_more(build, run, instance, notes, monkeypatch):
    real = TaskStep.run

    def given_up(step, *args, **kwargs):
        instance.report_run_failed(instance.get_runs()[0])
        return real(step, *args, **kwargs)

    monkeypatch.setattr(TaskStep, "run", given_up)
    run(build(task("root") + task("child", "AFTER root")))
    assert notes() == ["root"]


@pytest.mark.parametrize("steps", [None, ["root", "child"]], ids=["all steps", "from failure"])
def test_re_executing_takes_over_the_body_of_a_dead_run(build, die, again, notes, instance, steps):
    defs = build(task("root") + task("child", "AFTER root"), **IN_PROCESS)
    instance.report_run_failed(first := die(defs, "ROOT"))
    instance.report_run_failed(second := die(defs, "ROOT", how=lambda _: again(defs, first, steps)))
    third = again(defs, second, steps)
    assert (third.is_success, notes()) == (True, ["child", "root"])
    assert (again(defs, third, ["child"]).is_success, notes()) == (True, ["child", "child", "root"])


def test_a_lost_body_runs_again_when_the_task_above_it_has(build, die, again, notes, instance):
    defs = build(task("root") + task("child", "AFTER root"), **IN_PROCESS)
    instance.report_run_failed(dead := die(defs, "CHILD"))
    assert (again(defs, dead).is_success, notes()) == (True, ["child", "child", "root", "root"])


@pytest.mark.parametrize("after", ["ROOT", "CHILD"])
def test_the_retry_of_a_dead_run_finishes_it_and_repeats_nothing(
    build, die, tick, run, notes, account, after
):
    script = task("root", "TASK_AUTO_RETRY_ATTEMPTS = 1") + task("child", "AFTER root")
    defs = build(script + task("last", "AFTER child"))
    die(defs, after)
    with time_machine.travel(time.time() + 7200):
        (request,) = tick(defs, "retries").run_requests
        assert (run(defs, request).success, notes()) == (True, ["child", "last", "root"])


def test_a_tick_after_an_outage_makes_the_retry_that_is_owed_and_only_once(build, run, due, tick, sql, notes):
    script = task("root", f"{CRON} TASK_AUTO_RETRY_ATTEMPTS = 1")
    defs = build(script + task("child", "AFTER root", "INSERT INTO log SELECT * FROM missing"))
    run(defs)
    sql("CREATE TABLE missing AS SELECT 'child' AS note")
    with time_machine.travel(time.time() + 3600):
        for request in (*due(defs).run_requests, *tick(defs, "retries").run_requests):
            assert run(defs, request).success
    assert notes() == ["child", "root"]


def test_a_step_that_never_began_needs_no_history(build, run, again, instance, sql, account, notes):
    defs = build(task("root", body="SELECT * FROM missing") + task("child", "AFTER root"), **IN_PROCESS)
    failed = instance.get_run_by_id(run(defs).run_id)
    sql("CREATE TABLE missing (n INT)")
    account.advance(timedelta(days=8))
    assert (again(defs, failed).is_success, notes()) == (True, ["child"])


@pytest.mark.parametrize("given", [True, False], ids=["given", "supplied by others"])
def test_a_job_of_the_same_name_holds_up_no_tick(build, die, due, served, given):
    class Same(Translator):
        def job_name(self, graph):
            return "lab__s__root"

    def elsewhere(database="LAB", **login):
        project = loads(task("root", CRON), context=Context(database, "S"))
        resource = SnowflakeTasksResource(**served | login)
        if given:
            return build_definitions(project, resource, translator=Same())
        supplied = dg.Definitions(resources={"snowflake_tasks": resource})
        return dg.Definitions.merge(build_definitions(project, translator=Same()), supplied)

    die(build(task("root", CRON)), "ROOT")
    assert due(elsewhere(account="other")).run_requests
    assert due(elsewhere("DEV")).run_requests
    assert "unfinished" in due(elsewhere()).skip_message


def test_a_dead_run_of_your_own_job_does_not_stop_its_stream_sensor(build, die, tick, sql):
    defs = build("CREATE STREAM a ON TABLE log;" + task("root"))
    die(defs, "ROOT")
    own = dg.Definitions(sensors=[build_stream_sensor("a", defs.jobs[0])], resources=defs.resources)
    assert "unfinished" in tick(own).skip_message
    with time_machine.travel(time.time() + 86_500):
        assert tick(own).run_requests


def test_no_secret_reaches_the_event_log_or_the_tags(build, run, tick, instance, notes):
    config = f"""CONFIG = '{{"api_key": "{SECRET}"}}' TASK_AUTO_RETRY_ATTEMPTS = 1"""
    reads = "SYSTEM$GET_TASK_GRAPH_CONFIG('api_key') || SYSTEM$GET_TASK_GRAPH_CONFIG('token')"
    body = f"BEGIN INSERT INTO log SELECT {reads}; SELECT 'password = ''{SECRET}'''::INT; END"
    defs = build(task("root", config, body))
    run(defs, run_config={"ops": {"flake_orch__begin": {"config": {"config": {"token": SECRET}}}}})
    run(defs, *tick(defs, "retries").run_requests)
    assert notes() == [SECRET * 2] * 2
    told = [(each.tags, instance.all_logs(each.run_id)) for each in instance.get_runs()]
    assert "password" in repr(told) and SECRET not in repr(told)


def test_retries_that_the_files_set_on_the_schema_carry_over(build, run, tick):
    defs = build("ALTER SCHEMA s SET TASK_AUTO_RETRY_ATTEMPTS = 1;" + task("root", body="SELECT 1 / 0"))
    run(defs)
    assert len(tick(defs, "retries").run_requests) == 1


def test_retries_that_only_the_account_sets_are_not_lost_in_silence(build, run, sql, notes):
    defs = build(task("root"))
    sql("ALTER DATABASE lab SET TASK_AUTO_RETRY_ATTEMPTS = 2")
    assert "inherited-retries" in run(defs).failure_data_for_node("flake_orch__begin").error.message
    assert notes() == []


def test_the_accounts_limit_on_failures_carries_over(build, run, due, sql):
    defs = build(task("root", CRON, "SELECT 1 / 0"))
    sql("ALTER ACCOUNT SET SUSPEND_TASK_AFTER_NUM_FAILURES = 1")
    run(defs)
    assert due(defs).skip_message.startswith("Suspended after 1 failed")

"""Jobs, sensors and schedules, through Dagster's public interfaces for tests."""

import json
import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import dagster as dg
import pytest
import snowflake.connector
import time_machine
from hypothesis import given
from hypothesis import strategies as st

import flake_orch
from dagster_plugin import SnowflakeTasksResource, Translator, build_definitions, build_stream_sensor
from dagster_plugin.jobs.cron import dagster_cron
from dagster_plugin.translator import dagster_name
from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads


def task(name, clauses="", body=None):
    return f"CREATE TASK {name} WAREHOUSE = wh {clauses} AS {body or f'INSERT INTO log VALUES ({name!r})'};"


BROKEN = "SELECT 1 / 0"
FAILING = (
    task("root")
    + task("bad", "AFTER root", "INSERT INTO log SELECT 'bad' FROM missing")
    + task("below", "AFTER bad")
    + task("last", "FINALIZE = root")
)
SOURCES = "CREATE TABLE raw (n INT); CREATE STREAM a ON TABLE raw; CREATE STREAM b ON TABLE log;"
MOVE = "INSERT INTO log SELECT 1 / n FROM a"
TRIGGERED = SOURCES + task(
    "root", "SUSPEND_TASK_AFTER_NUM_FAILURES = 2 WHEN SYSTEM$STREAM_HAS_DATA('a')", MOVE
)


@pytest.fixture
def notes(sql):
    return lambda: sorted(note for (note,) in sql("SELECT note FROM log"))


def test_loading_opens_no_connection_and_starts_nothing(monkeypatch):
    monkeypatch.setattr(snowflake.connector, "connect", None)
    tasks = [flake_orch.task("A.B.T0", "SELECT 1", schedule="USING CRON 0 0 * * * UTC")]
    tasks += [flake_orch.task(f"A.B.T{n}", "SELECT 1", after=f"T{n - 1}") for n in range(1, 1000)]
    tasks += [flake_orch.task(f"A.{schema}.T0", "SELECT 1", schedule="1 MINUTE") for schema in "CD"]
    repository = build_definitions(flake_orch.project(*tasks), SnowflakeTasksResource()).get_repository_def()
    assert [len(job.nodes) for job in repository.get_all_jobs()] == [1001, 2, 2]
    triggers = [*repository.schedule_defs, *repository.sensor_defs]
    assert [each.default_status.value for each in triggers] == ["STOPPED"] * 3


def test_the_finalizer_runs_once_after_a_failure_and_hides_nothing(build, notes):
    told = []
    defs = build(FAILING, on_error=told.append, on_success=told.append)
    result = defs.get_job_def("lab__s__root").execute_in_process(raise_on_error=False)
    assert (result.success, result.get_failed_step_keys(), notes()) == (False, {"bad"}, ["last", "root"])
    assert [(each.kind, each.task.name) for each in told] == [("USER_TASK_FAILED", "BAD")]


def test_success_is_notified_and_a_broken_callback_fails_nothing(build, run):
    told = []
    defs = build(
        task("root") + task("child", "AFTER root"), on_success=lambda each: told.append(each) or 1 / 0
    )
    assert run(defs).success
    assert [each.kind for each in told] == ["GRAPH_SUCCEEDED"]


def test_a_selected_op_runs_alone(build, run, notes):
    assert run(build(FAILING), op_selection=["below"]).success
    assert notes() == ["below"]


def test_a_started_native_root_is_refused(build, run, sql, notes):
    defs = build(task("root", "SCHEDULE = '1 HOUR'"))
    sql("ALTER TASK root RESUME")
    assert "two schedulers" in run(defs).failure_data_for_node("flake_orch__begin").error.message
    assert notes() == []


def test_a_made_up_database_is_never_used(resource, run, queries, caplog):
    defs = build_definitions(loads(task("root")), resource)
    result = run(defs, job="pipeline__public__root")
    assert "name no database" in result.failure_data_for_node("flake_orch__begin").error.message
    assert ("name no database" in caplog.text, queries) == (True, [])


def test_an_empty_tick_is_one_query_and_a_readable_skip(build, tick, queries):
    defs = build(SOURCES + task("root", "WHEN SYSTEM$STREAM_HAS_DATA('a') OR SYSTEM$STREAM_HAS_DATA('b')"))
    queries.clear()
    assert tick(defs).skip_message.startswith("Nothing to do: this is false: SYSTEM$STREAM_HAS_DATA('a')")
    assert len(queries) == 1


def test_two_batches_give_two_runs_though_no_poll_saw_the_stream_empty(build, tick, run, sql, notes):
    defs = build(TRIGGERED)
    with time_machine.travel(time.time()) as clock:
        for _ in range(2):
            sql("INSERT INTO raw VALUES (1)")
            clock.shift(30)
            assert run(defs, *tick(defs).run_requests).success
    assert len(notes()) == 2


@pytest.mark.parametrize("own", [False, True], ids=["translated", "stand-alone"])
def test_what_a_failed_run_leaves_fires_again_up_to_the_limit(own, build, tick, run, sql, instance):
    defs = build(TRIGGERED)
    if own:
        sensor = build_stream_sensor(["a", "b"], defs.jobs[0], max_failures=2)
        defs = dg.Definitions(sensors=[sensor], resources=defs.resources)
    assert not tick(defs).run_requests
    sql("INSERT INTO raw VALUES (0)")
    with time_machine.travel(time.time()) as clock:
        for _ in range(2):
            (request,) = tick(defs).run_requests
            assert not run(defs, request).success
            clock.shift(30)
        assert tick(defs).skip_message.startswith("Suspended after 2 failed runs")
        assert tick(defs, last_sensor_start_time=time.time()).run_requests
        instance.create_run_for_job(defs.resolve_job_def("lab__s__root"))  # launched, but not yet started
        assert "unfinished" in tick(defs, last_sensor_start_time=time.time()).skip_message


def test_an_outage_fails_the_tick_rather_than_runs(build, tick, served):
    defs = build(TRIGGERED, SnowflakeTasksResource(**served | {"password": "wrong"}))
    with pytest.raises(snowflake.connector.DatabaseError):
        tick(defs)


def test_a_step_that_keeps_breaking_fails_and_the_finalizer_runs(build, run, notes, monkeypatch):
    from flake_orch.runtime.step import TaskStep

    real = TaskStep.run
    monkeypatch.setattr(time, "sleep", lambda _: None)
    monkeypatch.setattr(
        TaskStep, "run", lambda *a, **k: 1 / 0 if a[0].task.name.name == "BAD" else real(*a, **k)
    )
    told = []
    result = run(build(FAILING, on_error=told.append))
    assert [each.message for each in told] == ["division by zero"]
    assert (result.retry_attempts_for_node("bad"), result.success, notes()) == (2, False, ["last", "root"])


def test_a_failed_run_is_retried_once_even_after_an_outage(build, tick, run, sql, notes, account):
    defs = build(FAILING.replace("wh ", "wh TASK_AUTO_RETRY_ATTEMPTS = 3 ", 1))
    with time_machine.travel(account.now) as clock:
        run(defs)
        sql("CREATE TABLE missing AS SELECT 1 AS n")
        clock.shift(86_400)
        assert run(defs, *tick(defs, "retries").run_requests).success
        assert not tick(defs, "retries").run_requests
    assert notes() == ["bad", "below", "last", "last", "root"]


def test_a_run_does_not_pass_for_the_one_whose_tags_it_copies(build, run, instance):
    defs = build(FAILING)
    first = run(defs).dagster_run.run_id
    copied = instance.get_run_by_id(first).tags
    own = instance.get_run_by_id(run(defs, dg.RunRequest(tags=copied)).run_id).tags
    assert own["flake_orch/due"] > copied["flake_orch/due"]


def test_an_interval_counts_from_its_start_and_makes_up_one_missed_tick(build, tick):
    defs, start = build(task("root", "SCHEDULE = '7 MINUTE'")), datetime(2027, 3, 1, tzinfo=UTC)
    cursor, dues = None, []
    for minutes in (1, 7, 8, 30):
        with time_machine.travel(start + timedelta(minutes=minutes)):
            result = tick(defs, "interval", cursor=cursor, last_sensor_start_time=start.timestamp())
        cursor = result.cursor
        dues += [request.tags["flake_orch/due"][11:16] for request in result.run_requests]
    assert (dues, json.loads(cursor)["due"] - start.timestamp()) == (["00:07", "00:28"], 35 * 60)


def test_contexts_need_no_instance_or_resources(build, sql):
    defs = build(
        TRIGGERED + task("monthly", "SCHEDULE = 'USING CRON 0 0 L * * UTC' WHEN SYSTEM$STREAM_HAS_DATA('a')")
    )
    sql("INSERT INTO raw VALUES (1)")
    assert defs.sensors[0].evaluate_tick(dg.build_sensor_context()).run_requests
    assert isinstance(defs.sensors[0](dg.build_sensor_context(resources=defs.resources)), dg.RunRequest)
    days = [datetime(2027, 3, day, tzinfo=UTC) for day in (30, 31)]
    contexts = [dg.build_schedule_context(scheduled_execution_time=day) for day in [*days, None]]
    assert [len(defs.schedules[0].evaluate_tick(each).run_requests) for each in contexts] == [0, 1, 1]


@given(
    st.sampled_from(["0", "59/5", "15,45"]),
    st.sampled_from(["1", "2", "23/4", "12"]),
    st.sampled_from(["* * *", "L * *", "13 * 5L", "31 12/3 *", "* * SUN", "1-7 * MON"]),
    st.sampled_from(["UTC", "America/Los_Angeles", "Australia/Lord_Howe", "Asia/Kolkata"]),
)
def test_dagster_ticks_whenever_snowflake_would(minute, hour, days, zone):
    from dagster._utils.schedules import schedule_execution_time_iterator

    cron = flake_orch.task("A.B.T", "SELECT 1", schedule=f"USING CRON {minute} {hour} {days} {zone}").schedule
    for start in (
        datetime(2027, 3, 13, tzinfo=UTC),
        datetime(2027, 10, 2, tzinfo=UTC),
        datetime(2027, 11, 6, tzinfo=UTC),
    ):
        for due in islice(cron.ticks(start), 4):
            ticks = schedule_execution_time_iterator(due.timestamp() - 1, *dagster_cron(cron))
            assert next(ticks).timestamp() == due.timestamp()


@given(st.sets(st.text("Aa_$. é1", min_size=1, max_size=4) | st.sampled_from(["CLASS", "CLASS_", "INPUT"])))
def test_names_are_valid_and_never_collide(names):
    made = {dg.op(name=dagster_name(name))(lambda: None).name for name in names}
    assert len(made) == len(names)


def test_a_translator_names_and_tags(build, run):
    class Mine(Translator):
        def job_name(self, graph):
            return "mine"

        def op_name(self, task):
            return f"do_{super().op_name(task)}"

        def job_tags(self, graph):
            return {"team": "data"}

    result = run(build(FAILING, translator=Mine()), job="mine")
    assert (result.get_failed_step_keys(), result.dagster_run.tags["team"]) == ({"do_bad"}, "data")
    with pytest.raises(FlakeOrchError, match="gives 2 jobs the name 'mine'"):
        build_definitions(loads(task("a") + task("b")), translator=Mine())

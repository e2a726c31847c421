import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest

from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.reading import read
from flake_orch.usercode.sandbox import scrubbed_environment

DAGS = Path(__file__).parent / "dags"


@pytest.fixture(scope="module")
def reading():
    found = read("airflow", Request(DAGS, {"table": "log"}))
    assert not found.failures
    return found


@pytest.fixture
def play(reading, convert, deploy, sql, account):
    """Run a converted DAG natively, and return what it logged."""
    sql("CREATE TABLE log (text STRING)")

    def run(name, days=0):
        conversion = convert(reading, name)
        assert not conversion.refusals
        deploy(conversion)
        if not days:
            sql(f"EXECUTE TASK {conversion.project.graphs[0].root.name}")
        account.advance(timedelta(days=days, minutes=1))
        return sorted(text for (text,) in sql("SELECT text FROM log"))

    return run


def test_run_dates_come_from_the_scheduled_time(play, sql):
    assert play("dates", days=1) == [
        "2027-02-22",
        "2027-03-01",
        "2027-03-02",
        "2027/02",
        "a'); DROP -- 2027-03-01",
        "it's 2027-03-01T06:00:00+00:00",
    ]
    assert sql("SELECT year FROM t_20270301") == [("2027",)]


@pytest.mark.parametrize(
    ("name", "days", "logged"),
    [
        ("old_daily", 1, ["2027-03-01"]),
        ("old_monthly", 31, ["2027-03-01"]),
        # 08:00 in Tokyo is 23:00 UTC the day before. Monday's run covers the time since Friday's.
        ("old_weekdays", 7, ["2027-03-03 23:00:00+00:00 2027-03-04", "2027-03-04 23:00:00+00:00 2027-03-07"]),
    ],
)
def test_in_airflow_2_the_logical_date_is_the_tick_before(play, name, days, logged):
    assert play(name, days)[-2:] == logged


def test_airflow_2_files_keep_their_own_defaults(reading, convert):
    daily = convert(reading, "old_daily")
    (task,) = daily.project.tasks
    assert (task.warehouse, task.parameters["TASK_AUTO_RETRY_ATTEMPTS"], task.started) == ("BIG", 2, None)
    changed = {note.setting for notes in daily.notes.values() for note in notes if note.status == "changed"}
    assert {"catchup", "retries", "on_failure_callback"} <= changed
    assert convert(reading, "old_default").project.tasks[0].schedule.seconds == 86_400


def test_timetables_from_airflows_core_convert_too(play, reading, convert):
    assert play("core_cron", days=1) == ["2027-02-27"]
    assert convert(reading, "one_at_a_time").project.graphs[0].root.schedule.seconds == 7200


def test_a_start_yet_to_come_and_a_limit_on_steps_are_reported(reading, convert):
    def settings(name):
        return {note.setting for notes in convert(reading, name).notes.values() for note in notes}

    assert {"start_date", "max_active_tasks"} <= settings("one_at_a_time") - settings("core_cron")


def test_autocommit_off_is_a_transaction_that_ddl_ends(play):
    assert play("transactions") == ["api", "ddl", "on"]


def test_trigger_rules_count_an_upstream_failure_as_airflow_does(play):
    below = ["all_done", "all_failed", "one_failed", "none_skipped"]
    mixed = ["all_done", "one_failed", "one_success", "none_skipped"]
    assert play("rules") == sorted(["works", *(f"{r}_below" for r in below), *(f"{r}_mixed" for r in mixed)])


def test_roots_groups_empty_steps_and_teardown(reading, convert):
    graph = convert(reading, "shape").project.graphs[0]
    links = {task.name.name: sorted(each.name for each in task.after) for task in graph.tasks}
    assert links == {
        "SHAPE": [],
        "EXTRACT_A": ["SHAPE"],
        "EXTRACT_B": ["SHAPE"],
        "C": ["EXTRACT_A", "EXTRACT_B"],
        "TIDY": [],
    }
    assert graph.finalizer.name.name == "TIDY"
    assert (graph.root.schedule.seconds, graph.root.overlap_policy) == (5400, "NO_OVERLAP")
    limits = {task.name.name: task.parameters.get("USER_TASK_TIMEOUT_MS") for task in graph.tasks}
    assert (limits["SHAPE"], limits["EXTRACT_A"], limits["EXTRACT_B"]) == (0, 300_000, None)


def test_a_stream_sensor_becomes_a_trigger(reading, convert):
    (task,) = convert(reading, "gated").project.tasks
    assert task.is_triggered
    assert [each.name for each in task.when_streams] == ["S1", "S2"]


def test_checks_fail_their_task(play, sql):
    sql("CREATE TABLE numbers (n INT); INSERT INTO numbers VALUES (1), (2), (3)")
    play("checks")
    runs = sql("SELECT name, state, error_message FROM TABLE(information_schema.task_history())")
    assert len(runs) == 11
    for name, state, message in runs:
        assert state == ("FAILED" if "FAIL" in name else "SUCCEEDED"), (name, message)
        assert state == "SUCCEEDED" or "CHECK_1" in message


def test_each_step_that_cannot_convert_has_its_reason(reading, convert):
    conversion = convert(reading, "refused")
    assert not conversion.files
    reasons = {
        "clock": "from the clock",
        "xcom": "another step's result",
        "variable": "--var region=VALUE",
        "environment": "--var TARGET=VALUE",
        "secret": "must not be written",
        "decision": "takes a decision",
        "hidden": "the filter length",
        "year": "does arithmetic",
        "tomorrow": "does arithmetic",
        "put": "PUT moves files",
        "postgres": "not seem to be to Snowflake",
        "file": "absent.sql",
        "bash": "BashOperator",
    }
    for step, reason in reasons.items():
        assert reason in conversion.refusals[f"step refused.{step}"]
    assert "assets trigger it" in convert(reading, "on_asset").refusals["DAG on_asset"]


def test_partial_leaves_a_dag_that_starts_each_part(reading, convert, tmp_path):
    assert not convert(reading, "mixed").files
    conversion = convert(reading, "mixed", partial=True)
    parts = sorted([task.name.name for task in graph.tasks] for graph in conversion.project.graphs)
    assert parts == [["CLEAN", "MERGE"], ["PREPARE"]]
    assert not any(task.schedule for task in conversion.project.tasks)
    assert "may read its result" in conversion.refusals["step mixed.count"]
    show = (
        "import runpy, sys; from airflow.sdk.definitions._internal.contextmanager import DagContext as C\n"
        "from airflow.serialization.serialized_objects import DagSerialization\n"
        "C.current_autoregister_module_name = '__main__'; runpy.run_path(sys.argv[1])\n"
        "(dag,) = [dag for dag, _ in C.autoregistered_dags if dag.dag_id == 'mixed']\n"
        "DagSerialization.to_dict(dag)\n"
        "print(*(f'{t.task_id}<{len(t.upstream_list)}' for t in dag.topological_sort()))"
    )
    command = [sys.executable, "-c", show, tmp_path / "mixed/dags/new_rest.py"]
    shown = subprocess.run(command, env=scrubbed_environment(tmp_path), capture_output=True, text=True)
    expected = "execute_prepare<0 download<1 execute_clean<1 count<1 download__1<1"
    assert shown.stdout.strip().endswith(expected), shown.stderr


def test_partial_keeps_a_query_whose_result_python_may_read_further_down(reading, convert):
    conversion = convert(reading, "far_reader", partial=True)
    assert [task.name.name for task in conversion.project.tasks] == ["NEXT"]
    assert "may read its result" in conversion.refusals["step far_reader.answer"]


def test_loading_is_confined_and_failures_name_their_line(tmp_path, monkeypatch, convert):
    monkeypatch.setenv("SECRET", "hunter2")
    opening = "from airflow.sdk import DAG, Variable\n"
    files = {
        "spawns": "import subprocess\nsubprocess.run(['true'])",
        "broken": "def (",
        "leaks": "import os\nraise ValueError(os.environ['SECRET'])",
        "steered": "with DAG('steered'):\n    [name for name in Variable.get('tables').split(',')]",
    }
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(opening + text)
    reading = read("airflow", Request(tmp_path))
    failures = {Path(where).name: why for where, why in reading.failures.items()}
    assert "does not allow a child process" in failures["spawns.py:3"]
    assert "SyntaxError" in failures["broken.py:2"]
    assert "hunter2" not in failures["leaks.py:3"]
    assert "takes decisions by the Variable tables" in convert(reading, "steered").refusals["DAG steered"]
    with pytest.raises(FlakeOrchError, match="did you mean steered"):
        convert(reading, "steerd")

"""What works on every Airflow."""

import os
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow import DAG, __version__

import flake_orch
from airflow_plugin import ExecuteTaskOperator, StreamHasDataSensor, StreamStalenessCheck, build_task_group

project = flake_orch.load(Path(__file__).with_name("pipeline.sql"))


def lose_worker(context, result):
    if context["ti"].try_number == 1:
        if __version__.startswith("3.0."):  # which gives a killed process no retry
            raise SystemExit(1)
        os.kill(os.getpid(), signal.SIGKILL)


with DAG(
    "operators",
    schedule="@once",
    start_date=datetime(2020, 1, 1, tzinfo=UTC),
    default_args={"retry_delay": timedelta(seconds=1)},
):
    fresh = StreamStalenessCheck(task_id="fresh", streams="changes")
    # A busy Airflow fails a task whose trigger fires before the process that deferred it has gone.
    wait = StreamHasDataSensor(task_id="wait", streams="changes", poke_interval=1, retries=3)
    load = build_task_group(project, "load", overrides={"load": {"post_execute": lose_worker}})
    native = ExecuteTaskOperator(
        task_id="native", root="native", config={"token": "sum {{ 1 + 1 }}"}, poll_interval=1
    )
    empty = build_task_group(project, "load", group_id="empty")
    wait >> load >> empty
    fresh >> native

"""Runs each task instance in this process, as one of the harness's steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow.callbacks.database_callback_sink import DatabaseCallbackSink
from airflow.executors.base_executor import BaseExecutor
from airflow.executors.executor_loader import ExecutorLoader
from airflow.sdk.api.datamodels._generated import TaskInstance
from airflow.sdk.exceptions import AirflowTaskTimeout
from airflow.sdk.execution_time import context, supervisor, task_runner, timeout

from airflow_plugin.driver.database import peek
from flake_orch.harness.play.world import World

# Given a task instance, and a function that runs it as the operator that it is passed.
Launch = Callable[[TaskInstance, Callable[[Any], Any]], None]
_UNSETTLED = "SELECT 1 FROM task_instance WHERE id = ? AND state IN ('queued', 'running', 'restarting')"


class StepExecutor(BaseExecutor):
    is_local = True

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self.name, self.callback_sink = ExecutorLoader.get_default_executor_name(), DatabaseCallbackSink()
        self.launch = launch
        self.changes = 0  # tasks that have ended or deferred

    def _process_workloads(self, workloads: Any) -> None:
        for workload in sorted(workloads, key=lambda each: (each.ti.dag_id, each.ti.run_id, each.ti.task_id)):
            if hasattr(self, "executor_queues"):  # from Airflow 3.4
                key = self.get_workload_key(workload)
                del self.executor_queues[workload.type][key]
            else:
                key = workload.ti.key
                del self.queued_tasks[key]
            self.running.add(key)
            self._start(key, workload.ti)

    def _start(self, key: Any, queued: Any) -> None:
        fields = {name: getattr(queued, name) for name in TaskInstance.model_fields if hasattr(queued, name)}
        instance = TaskInstance(**fields)

        def run(operator: Any) -> Any:
            try:
                return supervisor.run_task_in_process(instance, operator)
            finally:
                self.changes += 1
                # The scheduler acts on such an event only if the task's own report has not settled it.
                if peek(_UNSETTLED, instance.id.hex):
                    self.success(key)
                else:
                    self.running.discard(key)

        self.launch(instance, run)

    def end(self) -> None:
        pass


def set_aside() -> Callable[[], None]:
    """Clear the globals that hold the running task, while its step is parked. The result restores them."""
    comms = vars(task_runner).pop("SUPERVISOR_COMMS", None)
    stack = getattr(context, "_CURRENT_CONTEXT", None)
    contexts = list(stack) if isinstance(stack, list) else None
    if isinstance(stack, list):
        stack.clear()

    def restore() -> None:
        if comms is not None:
            task_runner.SUPERVISOR_COMMS = comms
        if isinstance(stack, list) and contexts:
            stack[:] = contexts

    return restore


def time_out_virtually(world: World) -> None:
    """`execution_timeout` is a real alarm."""

    class Timeout:
        def __init__(self, seconds: float) -> None:
            self.step, self.seconds = world.steps.current, seconds

        def __enter__(self) -> None:
            if self.step:
                self.step.deadline = (world.now + self.seconds, AirflowTaskTimeout("Timeout"))

        def __exit__(self, *_: object) -> None:
            if self.step:
                self.step.deadline = None

    timeout.timeout = Timeout  # type: ignore[assignment]

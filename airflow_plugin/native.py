"""Snowflake runs the graph, and Airflow starts it and waits."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowTaskTimeout, TaskDeferralTimeout
from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_plugin.graph.operators import first_try, recovery
from airflow_plugin.graph.plan import DEFAULT_CONN_ID, connector
from airflow_plugin.triggers import Poller, serialized
from flake_orch.model import Context
from flake_orch.runtime.session import TaskSession
from flake_orch.runtime.streams import resolve
from flake_orch.warehouse.native_run import (
    RunHandle,
    RunStatus,
    cancel_run,
    poll_run,
    prepare_run,
    submit_run,
)

_RUN = (
    "flake_orch_run"  # in the task's state store: its handle, the try that saved it, and whether it is over
)


class ExecuteTaskOperator(BaseOperator):
    """EXECUTE TASK, then wait for that very graph run, through its finalizer and automatic retries.

    It fails if the run does. After a lost worker it finds the run again, rather than starting another.
    Only clearing the task does that.
    A kill or an `execution_timeout` cancels the statements that the run is executing.

    :param root: the graph's root task. A bare name is looked for in the connection's schema.
    :param config: merged over the graph's CONFIG for this run.
    """

    template_fields: Sequence[str] = ("root", "config")
    ui_color = "#e1f3fb"
    _handle: RunHandle | None = None

    def __init__(
        self,
        *,
        root: str,
        config: Mapping[str, Any] | None = None,
        conn_id: str = DEFAULT_CONN_ID,
        deferrable: bool = True,
        poll_interval: float = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**recovery(kwargs.get("default_args")) | kwargs)
        self.root, self.config, self.conn_id = root, config, conn_id
        self.deferrable, self.poll_interval = deferrable, poll_interval

    def execute(self, context: Any) -> dict[str, Any]:
        saved = context["task_state_store"].get(_RUN)
        with connector(self.conn_id)(Context()) as connection:
            if saved and not self._wants_another(context, connection, saved):
                self.log.info("Looking for the run that an earlier try asked for.")
                handle = RunHandle.from_json(saved["handle"])
            else:
                handle = prepare_run(connection, resolve(connection, self.root), self.config)
            self._save(context, handle)
            return self._follow(context, connection, submit_run(connection, handle))

    def _wants_another(self, context: Any, connection: Any, saved: dict[str, Any]) -> bool:
        """Whether the task was cleared, after its run was seen to end or a kill had cancelled it."""
        if saved["try"] >= first_try(context["ti"], self.retries):
            return False
        return (
            saved["over"] or poll_run(connection, RunHandle.from_json(saved["handle"])).state == "CANCELLED"
        )

    def _save(self, context: Any, handle: RunHandle, over: bool = False) -> None:
        self._handle = handle
        saved = {"handle": handle.to_json(), "try": context["ti"].try_number, "over": over}
        context["task_state_store"].set(_RUN, saved)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> dict[str, Any]:
        with connector(self.conn_id)(Context()) as connection:
            return self._follow(context, connection, RunHandle.from_json(event))

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        saved = context["task_state_store"].get(_RUN)
        self._handle = RunHandle.from_json(saved["handle"]) if saved else None
        with self._timing_out(context):
            return super().resume_execution(next_method, next_kwargs, context)

    def on_kill(self) -> None:
        if self._handle:
            with connector(self.conn_id)(Context()) as connection:
                cancel_run(connection, self._handle)

    @contextmanager
    def _timing_out(self, context: Any) -> Iterator[None]:
        try:
            yield
        except (AirflowTaskTimeout, TaskDeferralTimeout):
            self.on_kill()
            if self._handle:
                self._save(context, self._handle, over=True)
            raise AirflowFailException(f"The run of {self.root} took too long, and was cancelled.") from None

    def _follow(self, context: Any, connection: Any, handle: RunHandle) -> dict[str, Any]:
        self._handle = handle
        with self._timing_out(context):
            while not (status := poll_run(connection, self._handle)).done:
                if status.handle != self._handle:
                    self._save(context, status.handle)
                if self.deferrable:
                    trigger = GraphRunTrigger(self.conn_id, status.handle.to_json(), self.poll_interval)
                    self.defer(
                        trigger=trigger, method_name="execute_complete", timeout=self.execution_timeout
                    )
                time.sleep(self.poll_interval)
        self._save(context, status.handle, over=True)  # kept, as the worker may yet be lost
        return self._report(status)

    def _report(self, status: RunStatus) -> dict[str, Any]:
        for run in status.runs:
            self.log.info("%s %s (attempt %s, query %s)", run.task, run.state, run.attempt, run.query_id)
        if not status.ok:
            failed = [run for run in status.outcomes.values() if run.state in ("FAILED", "CANCELLED")]
            causes = [f"{run.task}: {run.error_message}" for run in failed]
            raise AirflowFailException("\n".join([f"The run of {self.root} ended {status.state}.", *causes]))
        return status.to_json()


class GraphRunTrigger(BaseTrigger):
    """Fires when a native graph run is over."""

    def __init__(self, conn_id: str, handle: dict[str, Any], poll_seconds: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id, self.handle, self.poll_seconds = conn_id, handle, poll_seconds

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self, "conn_id", "handle", "poll_seconds")

    async def run(self) -> AsyncIterator[TriggerEvent]:
        async with Poller(self.conn_id) as poller:
            while True:
                await asyncio.sleep(self.poll_seconds)
                if status := await poller.ask(partial(self._with_handle, poll_run)):
                    self.handle = status.handle.to_json()
                    if status.done:
                        break
        yield TriggerEvent(self.handle)  # type: ignore[no-untyped-call]

    async def on_kill(self) -> None:
        # Airflow 3.3 also calls this when it has only moved the trigger to another triggerer.
        if not await asyncio.to_thread(self._still_deferred):
            async with Poller(self.conn_id) as poller:
                await poller.ask(partial(self._with_handle, cancel_run))

    def _still_deferred(self) -> bool:
        from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

        ti: Any = self.task_instance
        states = RuntimeTaskInstance.get_task_states(
            ti.dag_id, ti.map_index, task_ids=[ti.task_id], run_ids=[ti.run_id]
        )
        return "deferred" in states.get(ti.run_id, {}).values()

    def _with_handle(self, action: Any, session: TaskSession) -> Any:
        return action(session.connection, RunHandle.from_json(self.handle))

"""Snowflake runs the graph, and Airflow starts it and waits."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_plugin import compat
from airflow_plugin.compat import AirflowFailException, AirflowTaskTimeout, BaseOperator
from airflow_plugin.graph.plan import DEFAULT_CONN_ID, connector
from airflow_plugin.tries import first_try, forget_on_success, recovery
from airflow_plugin.triggers import Poller, serialized
from flake_orch.errors import Refused
from flake_orch.model import Context
from flake_orch.runtime.native import restored_handle, shown_handle, use_history_warehouse
from flake_orch.runtime.session import TaskSession
from flake_orch.runtime.streams import resolve
from flake_orch.sql.redaction import redact, redacted
from flake_orch.warehouse.native_run import (
    RunHandle,
    RunStatus,
    cancel_run,
    poll_run,
    prepare_run,
    submit_run,
)

# Kept until the task succeeds: the run's handle, the try that saved it, and whether the run ended badly.
_RUN = "flake_orch_run"


class Config(Mapping[str, Any]):
    """Airflow renders the templates inside it, and shows it with its secrets masked."""

    template_fields = ("whole",)

    def __init__(self, whole: Mapping[str, Any]) -> None:
        self.whole = whole

    def __getitem__(self, key: str) -> Any:
        return self.whole[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.whole)

    def __len__(self) -> int:
        return len(self.whole) if isinstance(self.whole, Mapping) else 1  # or a template that will give one

    def __repr__(self) -> str:
        return json.dumps(redacted(self.whole), default=str)


class ExecuteTaskOperator(BaseOperator):
    """EXECUTE TASK, then wait for that very graph run, through its finalizer and automatic retries.

    It fails if the run does. After a lost worker it finds the run again, rather than starting another.
    Only clearing the task does that.
    A kill or an `execution_timeout` cancels the statements that the run is executing.

    :param root: the graph's root task. A bare name is looked for in the connection's schema.
    :param config: merged over the graph's CONFIG for this run.
    :param warehouse: for reading TASK_HISTORY, at each poll. The default is the connection's, or the root's.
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
        warehouse: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**recovery(kwargs.get("default_args")) | kwargs)
        self.root, self.conn_id, self.warehouse = root, conn_id, warehouse
        self.config = None if config is None else Config(config)
        self.deferrable, self.poll_interval = deferrable, poll_interval

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        with connector(self.conn_id)(Context()) as connection:
            try:
                use_history_warehouse(connection, resolve(connection, self.root), self.warehouse)
            except Refused as error:
                raise AirflowFailException(str(error)) from None
            yield connection

    def execute(self, context: Any) -> dict[str, Any]:
        saved = compat.store(context).get(_RUN) if context["ti"].try_number > 1 else None
        with self._connection() as connection:
            if saved and not self._wants_another(context, connection, saved):
                self.log.info("Looking for the run that an earlier try asked for.")
                handle = restored_handle(saved["handle"], self.config)
            else:
                handle = prepare_run(connection, resolve(connection, self.root), self.config)
            self._save(context, handle)
            return self._follow(context, connection, submit_run(connection, handle))

    def _wants_another(self, context: Any, connection: Any, saved: dict[str, Any]) -> bool:
        """Whether the task was cleared, after its run had failed or been cancelled."""
        if saved["try"] >= first_try(context["ti"], self.retries):
            return False
        if saved["over"]:
            return True
        status = poll_run(connection, restored_handle(saved["handle"], self.config))
        return status.done and not status.ok

    def _save(self, context: Any, handle: RunHandle, over: bool = False) -> None:
        self._handle = handle
        saved = {"handle": shown_handle(handle), "try": context["ti"].try_number, "over": over}
        compat.store(context).set(_RUN, saved)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> dict[str, Any]:
        with self._connection() as connection:
            return self._follow(context, connection, restored_handle(event, self.config))

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        with self._timing_out(context):
            if next_method == "__fail__" and "timeout" in str((next_kwargs or {}).get("error")).lower():
                raise AirflowTaskTimeout
            return super().resume_execution(next_method, next_kwargs, context)

    def on_kill(self) -> None:
        self._cancel(None if self._handle else compat.get_current_context())

    def _cancel(self, context: Any) -> None:
        if not self._handle and (saved := compat.store(context).get(_RUN)):
            self._handle = restored_handle(saved["handle"], self.config)
        if self._handle:
            with self._connection() as connection:
                cancel_run(connection, self._handle)

    @contextmanager
    def _timing_out(self, context: Any) -> Iterator[None]:
        try:
            yield
        except AirflowTaskTimeout:
            self._cancel(context)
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
                    about = (
                        self.conn_id,
                        shown_handle(status.handle),
                        self.poll_interval,
                        connection.warehouse,
                    )
                    self.defer(
                        trigger=GraphRunTrigger(*about),
                        method_name="execute_complete",
                        timeout=self.execution_timeout,
                    )
                time.sleep(self.poll_interval)
        if status.ok:
            forget_on_success(self, _RUN)
        else:
            self._save(context, status.handle, over=True)
        return self._report(status)

    def _report(self, status: RunStatus) -> dict[str, Any]:
        for run in status.runs:
            self.log.info("%s %s (attempt %s, query %s)", run.task, run.state, run.attempt, run.query_id)
        if not status.ok:
            failed = [run for run in status.outcomes.values() if run.state in ("FAILED", "CANCELLED")]
            causes = [redact(f"{run.task}: {run.error_message}") for run in failed]
            raise AirflowFailException("\n".join([f"The run of {self.root} ended {status.state}.", *causes]))
        return status.to_json()


class GraphRunTrigger(BaseTrigger):
    """Fires when a native graph run is over."""

    def __init__(
        self, conn_id: str, handle: dict[str, Any], poll_seconds: float, warehouse: str | None = None
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id, self.handle, self.poll_seconds = conn_id, handle, poll_seconds
        self.warehouse = warehouse

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self, "conn_id", "handle", "poll_seconds", "warehouse")

    async def run(self) -> AsyncIterator[TriggerEvent]:
        async with Poller(self.conn_id, warehouse=self.warehouse) as poller:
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
            async with Poller(self.conn_id, warehouse=self.warehouse) as poller:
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

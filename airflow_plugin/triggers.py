"""Polls that run in the triggerer, so that waiting takes no worker."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from airflow.triggers.base import TriggerEvent
from asgiref.sync import sync_to_async

from airflow_plugin.compat import BaseEventTrigger
from airflow_plugin.graph.plan import connector, log
from flake_orch.model import Context
from flake_orch.runtime.session import TaskSession, open_session
from flake_orch.warehouse.connection import answered

T = TypeVar("T")


class Poller:
    """Keeps one session for all of a trigger's polls, and logs in again after an error."""

    def __init__(self, conn_id: str, role: str | None = None, warehouse: str | None = None) -> None:
        self._conn_id, self._context = conn_id, Context(role=role, warehouse=warehouse)
        self._stack = ExitStack()
        self._session: TaskSession | None = None

    async def __aenter__(self) -> Poller:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self._close)

    async def ask(self, question: Callable[[TaskSession], T]) -> T | None:
        """None if the account could not be reached. A statement that it refuses raises."""
        # Not `to_thread`: on Airflow 3.2 and before, looking up a connection there breaks the triggerer.
        # Shielded, or a cancellation loses the message by which Airflow knows to call `on_kill`.
        return await asyncio.shield(sync_to_async(self._ask, thread_sensitive=False)(question))

    def _ask(self, question: Callable[[TaskSession], T]) -> T | None:
        from snowflake.connector import Error

        try:
            self._session = self._session or self._stack.enter_context(
                open_session(connector(self._conn_id), self._context)
            )
            return question(self._session)
        except Exception as error:
            self._close()
            cause = error if isinstance(error, Error) else error.__cause__
            if not isinstance(cause, Error) or answered(cause):
                raise
            log.warning("Could not reach Snowflake, and will try again: %s", error)
            return None

    def _close(self) -> None:
        self._session = None
        with suppress(Exception):
            self._stack.close()


class ConditionWatcher(BaseEventTrigger):
    """Asks for a run at each poll that finds a root's WHEN true, for which it needs no warehouse."""

    def __init__(self, conn_id: str, sql: str, role: str | None, poll_seconds: float) -> None:
        super().__init__()
        self.conn_id, self.sql, self.role, self.poll_seconds = conn_id, sql, role, poll_seconds

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return serialized(self, "conn_id", "sql", "role", "poll_seconds")

    async def run(self) -> AsyncIterator[TriggerEvent]:
        async with Poller(self.conn_id, self.role) as poller:
            while True:
                try:
                    due = await poller.ask(lambda session: session.value(self.sql))
                except Exception:  # the run then fails where someone will see it (T-WHEN-4)
                    self.log.exception("The WHEN condition could not be evaluated.")
                    due = True
                if due:
                    yield TriggerEvent({"when": True})  # type: ignore[no-untyped-call]
                await asyncio.sleep(self.poll_seconds)


def serialized(trigger: object, *fields: str) -> tuple[str, dict[str, Any]]:
    kind = type(trigger)
    return f"{kind.__module__}.{kind.__name__}", {name: getattr(trigger, name) for name in fields}

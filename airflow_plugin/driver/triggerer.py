"""Runs the triggers that Airflow has recorded, each as a step with an event loop on the virtual clock."""

from __future__ import annotations

import asyncio
import bisect
import math
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any, NamedTuple

from airflow._shared.module_loading import import_string
from airflow.models import DagModel, TaskInstance, Trigger
from airflow.models.asset import AssetWatcherModel, DagScheduleAssetReference
from airflow.serialization.decoders import smart_decode_trigger_kwargs
from airflow.utils.session import create_session
from sqlalchemy import false, select, true

from airflow_plugin.driver.database import peek
from airflow_plugin.driver.event_loop import VirtualLoop, set_loop_aside
from airflow_plugin.triggers import ConditionWatcher
from flake_orch.emulator.sessions.session import Observer
from flake_orch.emulator.storage.transactions import Transaction
from flake_orch.harness.play.world import World

MAX_POLLS_PASSED_OVER = 120
_DEFERRED = select(Trigger, TaskInstance.dag_id + "." + TaskInstance.task_id, false()).join(
    TaskInstance, (TaskInstance.trigger_id == Trigger.id) & (TaskInstance.state == "deferred")
)
_WATCHING = (
    select(Trigger, DagModel.dag_id, true())
    .join(AssetWatcherModel, AssetWatcherModel.trigger_id == Trigger.id)
    .join(DagScheduleAssetReference, DagScheduleAssetReference.asset_id == AssetWatcherModel.asset_id)
    .join(DagModel, DagModel.dag_id == DagScheduleAssetReference.dag_id)
    .where(~DagModel.is_paused)
)
# All that those two depend on.
_RECORDS = (
    "SELECT id, classpath || kwargs FROM trigger UNION ALL SELECT dag_id, is_paused FROM dag UNION ALL "
    "SELECT trigger_id, id FROM task_instance WHERE state = 'deferred' UNION ALL "
    "SELECT trigger_id, asset_id FROM asset_watcher"
)


class _Wanted(NamedTuple):
    classpath: str
    kwargs: dict[str, Any]
    until: float | None  # for a watcher, the last instant at which its events count


def _wanted(last_event: Callable[[str], float]) -> dict[tuple[int, str], _Wanted]:
    with create_session() as session:
        return {
            (row.id, label): _Wanted(row.classpath, row.kwargs, last_event(label) if watches else None)
            for row, label, watches in [*session.execute(_DEFERRED), *session.execute(_WATCHING)]
        }


class Triggerer(Observer):
    def __init__(self, world: World) -> None:
        self.world = world
        self.events = self._commits = 0
        world.engine.observers.append(self)
        self._running: dict[tuple[int, str], _Wanted] = {}  # by trigger id and step label
        self._wanted: dict[tuple[int, str], _Wanted] = {}
        self._records: list[Any] = []

    def sync(self, last_event: Callable[[str], float]) -> None:
        """Start the triggers of deferred tasks, and those that watch for an active DAG; drop the others."""
        if (records := peek(_RECORDS) if peek("SELECT 1 FROM trigger") else []) != self._records:
            self._records, self._wanted = records, _wanted(last_event) if records else {}
        wanted = self._wanted
        self._running = {key: each for key, each in self._running.items() if wanted.get(key) == each}
        for key in sorted(wanted.keys() - self._running.keys()):
            self._running[key] = wanted[key]
            self.world.steps.spawn(partial(self._run, key, wanted[key]), key[1], None, set_loop_aside)

    def ended(self, transaction: Transaction, committed: bool) -> None:
        self._commits += bool(transaction.written)

    def _activity(self) -> tuple[int, int, int]:
        happened = bisect.bisect_right(
            self.world.scenario.events, self.world.offset(), key=lambda event: event.at
        )
        return self.events, self._commits, happened

    def _dozing(self) -> Callable[[float], None]:
        """A sleep that passes over polls of a WHEN that was false, while nothing happens in the account."""
        seen = self._activity()

        def sleep(seconds: float) -> None:
            nonlocal seen
            for _ in range(MAX_POLLS_PASSED_OVER):
                self.world.steps.sleep(seconds)
                if seen != (seen := self._activity()):
                    return

        return sleep

    def _run(self, key: tuple[int, str], wanted: _Wanted) -> None:
        ours = wanted.classpath == f"{ConditionWatcher.__module__}.{ConditionWatcher.__name__}"
        loop = VirtualLoop(self.world, self._dozing() if ours else self.world.steps.sleep)
        try:
            kwargs = {name: smart_decode_trigger_kwargs(value) for name, value in wanted.kwargs.items()}  # type: ignore[no-untyped-call]
            loop.run_until_complete(self._relay(key, wanted, import_string(wanted.classpath)(**kwargs)))
        except Exception as error:
            self.events += 1
            Trigger.submit_failure(key[0], error)
        finally:
            for task in asyncio.all_tasks(loop):  # the scenario is over: let it log out
                task.cancel()
                loop.run_until_complete(asyncio.wait([task]))
            loop.close()

    async def _relay(self, key: tuple[int, str], wanted: _Wanted, trigger: Any) -> None:
        async with aclosing(trigger.run()) as events:
            async for event in events:
                if self._running.get(key) is not wanted or self.world.now > (wanted.until or math.inf):
                    return
                self.events += 1
                Trigger.submit_event(key[0], event)
                if wanted.until is None:
                    del self._running[key]
                    return

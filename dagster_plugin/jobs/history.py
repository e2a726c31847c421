"""What a job's earlier runs say about whether another may start. Read from their statuses and tags."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from dagster import (
    DagsterInstance,
    DagsterInvariantViolationError,
    DagsterRun,
    DagsterRunStatus,
    RunRecord,
    RunsFilter,
)

from dagster_plugin.jobs.identity import Identity
from dagster_plugin.outcomes import run_log
from dagster_plugin.tags import (
    BEGAN,
    CANCELLED,
    DUE,
    GROUP,
    INHERITED,
    NUMBER,
    ORIGIN,
    PASSED_OVER,
    RETRY_OF,
    RETRY_PATIENCE,
    ROOT,
    SINCE,
)
from dagster_plugin.translation import Translation
from flake_orch.model import Graph
from flake_orch.model.task import RETRY_ATTEMPTS, SUSPEND_AFTER
from flake_orch.runtime.attempt import Attempt, State
from flake_orch.runtime.decisions import auto_suspends, cut_off, may_start, next_attempt
from flake_orch.runtime.inherited import inheriting, unusual
from flake_orch.runtime.session import timeout_seconds

_SUCCESS, _FAILURE = DagsterRunStatus.SUCCESS, DagsterRunStatus.FAILURE
UNFINISHED: list[DagsterRunStatus] = [
    each for each in DagsterRunStatus if each not in (_SUCCESS, _FAILURE, DagsterRunStatus.CANCELED)
]
_PAGE, _PAGES = 200, 10  # how far to look past the runs of another job of this name
QUIET_MARGIN = 600  # seconds; a run that waits, for its turn or for a pool, logs twice as often


def owned_records(
    instance: DagsterInstance, found: RunsFilter, limit: int | None, owns: Callable[[DagsterRun], bool]
) -> list[RunRecord]:
    """Newest first, without those of another job of the same name."""

    def pages() -> Iterator[RunRecord]:
        cursor, size = None, limit
        for _ in range(_PAGES):
            yield from (page := instance.get_run_records(found, size, cursor=cursor))
            if not size or len(page) < size:
                return
            cursor, size = page[-1].dagster_run.run_id, _PAGE

    return list(islice((each for each in pages() if owns(each.dagster_run)), limit))


def is_silent(instance: DagsterInstance, record: RunRecord, now: float, seconds: float) -> bool:
    """Whether a run that has left the queue has logged nothing for so long."""
    run, limit = record.dagster_run, now - seconds
    if run.status is DagsterRunStatus.QUEUED or record.create_timestamp.timestamp() > limit:
        return False
    latest = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return all(each.event_log_entry.timestamp < limit for each in latest)


def instance_of(context: Any) -> DagsterInstance:
    """A test's context may have none, and then there are no earlier runs."""
    try:
        instance: DagsterInstance = context.instance
    except DagsterInvariantViolationError:
        return DagsterInstance.ephemeral()
    return instance


def _copied(run: DagsterRun) -> bool:
    """A re-execution, or a run opened in the launchpad, is a run of its own that has another's tags."""
    return run.tags.get(BEGAN, run.parent_run_id) not in (None, run.run_id)


def tag(run: DagsterRun, key: str) -> str:
    """Empty if it is not set."""
    return "" if _copied(run) else run.tags.get(key, "")


def first_tags(run: DagsterRun, attempt: Attempt | None) -> dict[str, str]:
    """What a run records once it has begun, or has stood aside."""
    copied = (ORIGIN, RETRY_OF, GROUP, NUMBER, ROOT, CANCELLED, INHERITED) if _copied(run) else ()
    tags = {key: "" for key in copied if key in run.tags} | {BEGAN: run.run_id}
    if attempt is None:
        return tags | {ROOT: PASSED_OVER}
    tags |= {INHERITED: json.dumps(found)} if (found := unusual(attempt.defaults)) else {}
    about = {GROUP: attempt.group_id, DUE: attempt.scheduled, SINCE: attempt.began or attempt.scheduled}
    return tags | about | {NUMBER: str(attempt.number)}


class History:
    def __init__(self, instance: DagsterInstance, translation: Translation, identity: Identity) -> None:
        self.instance, self.translation, self.identity = instance, translation, identity
        self._retries = translation.graph.root.number(RETRY_ATTEMPTS)

    @classmethod
    def at(cls, context: Any, translation: Translation) -> History:
        return cls(instance_of(context), translation, Identity.of(translation, context))

    @cached_property
    def graph(self) -> Graph:
        """With what the latest run found its root to inherit."""
        began = (each.dagster_run for each in self._records(None, 5) if tag(each.dagster_run, GROUP))
        values: dict[str, Any] = next((json.loads(tag(run, INHERITED) or "{}") for run in began), {})
        root, *others = self.translation.graph.tasks
        return Graph((inheriting(root, values), *others)) if values else self.translation.graph

    def _records(
        self, statuses: list[DagsterRunStatus] | None, limit: int | None = None, **tags: str
    ) -> list[RunRecord]:
        """Newest first."""
        found = RunsFilter(job_name=self.translation.job_name, statuses=statuses, tags=tags)
        return owned_records(self.instance, found, limit, self.identity.owns)

    def unfinished(self, now: float | None = None) -> list[DagsterRun]:
        """Newest first, queued ones included. One whose process has died is marked as failed instead."""
        return [each.dagster_run for each in self._records(UNFINISHED) if not self._give_up(each, now)]

    def _give_up(self, record: RunRecord, now: float | None) -> bool:
        """A live run is silent only while a body runs, and every body has a timeout."""
        now = max(now or 0, time.time())
        if record.create_timestamp.timestamp() > now - QUIET_MARGIN:
            return False
        run, graph = record.dagster_run, self.translation.graph
        inherited = json.loads(tag(run, INHERITED) or "{}")
        seconds = QUIET_MARGIN + max(timeout_seconds(graph, task, inherited) for task in graph.tasks)
        if silent := is_silent(self.instance, record, now, seconds):
            why = f"It has logged nothing for {seconds} s, longer than any of its tasks may take."
            self.instance.report_run_failed(run, f"flake-orch takes this run's process for dead. {why}")
        return silent

    def retry_after(self, run_id: str) -> Attempt | None:
        graph, log = self.translation.graph, run_log(self.instance, run_id)
        if log.attempt is None:
            return None
        return next_attempt(
            graph, log.attempt, cut_off(graph, log.attempt, log.with_lost(self.translation.steps))
        )

    def first_retry_of(self, run_id: str) -> str | None:
        runs = (each.dagster_run for each in reversed(self._records(None, None, **{RETRY_OF: run_id})))
        return next((run.run_id for run in runs if tag(run, RETRY_OF)), None)

    def _has_retries_left(self, run: DagsterRun) -> bool:
        return int(tag(run, NUMBER) or self._retries + 1) <= self._retries

    def pending_retries(self, overdue: bool = False) -> dict[str, Attempt]:
        """By the id of the run that failed. An `overdue` one still counts while no run has followed it."""
        pending = {}
        latest = [each.storage_id for each in self._records(None, 1)] if overdue else []
        for record in self._records([_FAILURE], 20) if self._retries else ():
            run = record.dagster_run
            if (
                ((record.end_time or 0) > time.time() - RETRY_PATIENCE or record.storage_id in latest)
                and self._has_retries_left(run)
                and not self._records(None, 1, **{RETRY_OF: run.run_id})
                and (attempt := self.retry_after(run.run_id))
            ):
                pending[run.run_id] = attempt
        return pending

    def allows_start(self, beside: list[DagsterRun]) -> bool:
        """Whether the overlap policy lets a run start beside these, and beside pending retries."""
        graph = self.translation.graph
        root = graph.root.name.name
        in_root = [not tag(run, ROOT) for run in beside if tag(run, ROOT) != PASSED_OVER]
        in_root += [root not in attempt.settled for attempt in self.pending_retries().values()]
        return may_start(graph, len(in_root), sum(in_root))

    def last_success(self) -> Attempt | None:
        records = self._records([_SUCCESS], 5, **{ROOT: State.SUCCEEDED.value})
        run = max(records, key=lambda each: each.end_time or 0).dagster_run if records else None
        return Attempt(tag(run, GROUP), tag(run, DUE)) if run and tag(run, GROUP) else None

    def last_due(self) -> datetime | None:
        runs = (record.dagster_run for record in self._records(None, 5))
        dues = (tag(run, DUE) for run in runs if tag(run, ROOT) != State.SKIPPED)
        return next((datetime.fromisoformat(due) for due in dues if due), None)

    def _state(self, run: DagsterRun) -> State | None:
        """None for a run that does not count: it did nothing, or a retry followed it."""
        if run.status is DagsterRunStatus.CANCELED or tag(run, CANCELLED):
            return State.CANCELLED
        if run.status is _SUCCESS:
            return State.SUCCEEDED if tag(run, ROOT) == State.SUCCEEDED else None
        return None if self._has_retries_left(run) else State.FAILED

    def suspended(self, resumed: Callable[[DagsterRun], float | None]) -> bool:
        """Whether failures have stopped the graph since it was last switched on (T-SUSP-1)."""
        if not self._records([_FAILURE], 1):
            return False
        limit = self.graph.root.number(SUSPEND_AFTER)
        failures = self._records([_FAILURE], limit) if limit else []
        if not limit or len(failures) < limit:
            return False
        since = resumed(failures[0].dagster_run) or 0
        records = self._records(None, 2 * limit * (self._retries + 1) + 50)
        ended = sorted(
            (
                (r.end_time, r.storage_id, r.dagster_run)
                for r in records
                if r.end_time and r.end_time >= since
            ),
            reverse=True,
        )
        states = [(end, state, run) for end, _, run in ended if (state := self._state(run))]
        # It stays stopped whatever ends later, so look at each run that ended after the last tick's began.
        runs = (record.dagster_run for record in records)
        ticks = (tag(run, DUE) for run in runs if tag(run, ORIGIN) and not tag(run, RETRY_OF))
        last_tick = next((datetime.fromisoformat(due).timestamp() for due in ticks), 0)
        recent = (index for index, (end, *_) in enumerate(states) if not index or end > last_tick)
        return any(
            auto_suspends(self.graph, ((s, self._failed(run)) for _, s, run in states[index:]))
            for index in recent
        )

    def _failed(self, run: DagsterRun) -> list[str]:
        outcomes = run_log(self.instance, run.run_id).outcomes if run.status is _FAILURE else {}
        return [name for name, each in outcomes.items() if each.state is State.FAILED]

"""When graph runs start: ticks, triggers, manual runs, overlap, retries and auto-suspension."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.clock import Rank
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.objects.tasks import notifications
from flake_orch.emulator.objects.tasks.runs import (
    CANCELLED,
    EXECUTING,
    FAILED,
    SKIPPED,
    SUCCEEDED,
    GraphRun,
    TaskRun,
)
from flake_orch.emulator.objects.tasks.task import Links, Success, TaskObject, Version
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.emulator.sessions.session import Observer, Read, Session
from flake_orch.emulator.storage.stored import Offset
from flake_orch.emulator.storage.tables import Table
from flake_orch.emulator.storage.transactions import Transaction
from flake_orch.errors import SqlError
from flake_orch.model import Graph, Name, OverlapPolicy, Task
from flake_orch.model.config import merged
from flake_orch.model.task import RETRY_ATTEMPTS, SUSPEND_AFTER, TRIGGER_INTERVAL

IDLE_CHECK = 12 * 3600
KEPT = 365 * 86_400  # as long as any history reaches back (M-HIST-6)
MAX_STARTED = 30_000
MANUAL = "EXECUTE TASK"


class Scheduler(Observer):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.kept: float = KEPT
        self.history: deque[TaskRun] = deque()
        self.runs: list[GraphRun] = []  # every attempt that has ended, but for skipped ones
        self.on_run_end: list[Callable[[GraphRun], object]] = []  # told once no retry will follow
        self.order: Callable[[Name], tuple[str, ...]] = tuple  # among tasks due at one instant (T-SKIP-9)
        self.horizon = float("inf")  # no tick or trigger fires after this
        self.task_runs: dict[Session, TaskRun] = {}  # of the bodies that are running
        self._active: dict[TaskObject, list[GraphRun]] = {}
        self.active: dict[GraphRun, None] = {}
        self.versions: list[Version] = []
        self.links = engine.services[Links] = Links(engine.catalog)
        self._started: set[TaskObject] = set()
        self._triggered: dict[TaskObject, None] = {}
        self._watching: tuple[int, dict[Table, list[TaskObject]]] | None = None  # as of a catalog version

    def runs_of(self, root: TaskObject) -> list[GraphRun]:
        """Those under way."""
        return self._active.setdefault(root, [])

    def schema_dropped(self, member: Object) -> None:
        if isinstance(member, TaskObject):
            self.suspend(member, "SCHEMA_OR_DATABASE_DELETED")

    def fix_version(self, root: TaskObject, user: str | None = None) -> Version:
        """T-VER-1, T-VER-2."""
        graph, members, old = root.current_graph(), root.descendants(), root.version
        for _, problem in graph.problems():
            raise problem
        graph = Graph((replace(graph.root, started=True), *graph.tasks[1:]))
        if old is None or (graph, members) != old[:2]:
            number, now = old.number + 1 if old else 1, self.engine.clock.now
            root.version = Version(graph, members, number, now, user or root.created_by)
            self.versions.append(root.version)
        else:
            root.version = old._replace(graph=graph)  # it may be worded differently
        for member in members.values():
            member.fixed_by, member.last_committed = root, root.version.created
        return root.version

    def start(self, task: TaskObject) -> None:
        if len(self._started) >= MAX_STARTED:  # T-DDL-6
            raise SqlError(f"An account cannot have more than {MAX_STARTED:,} started tasks.", 91458, "22000")
        self._started.add(task)
        task.definition = replace(task.definition, started=True)
        if task.is_root:
            self.resume(task)

    def resume(self, root: TaskObject) -> None:
        """Plan the first run of a root whose version is fixed."""
        self._unplan(root)
        root.failures = 0
        if schedule := root.definition.schedule:
            root.ticks = schedule.ticks(datetime.fromtimestamp(self.engine.clock.now, UTC))
            self._plan_tick(root)
        elif root.definition.is_triggered:
            self._triggered[root] = self._watching = None
            self._plan_check(root)

    def suspend(self, task: TaskObject, reason: str) -> None:
        if task.started or reason.endswith("BECAME_ROOT"):
            task.last_suspended, task.suspended_reason = self.engine.clock.now, reason
        self._started.discard(task)
        task.definition = replace(task.definition, started=False)
        self._unplan(task)

    def execute(self, root: TaskObject, config: dict[str, Any], user: str | None = None) -> GraphRun | None:
        """T-EXEC-2. T-EXEC-3: the next tick stays as planned."""
        if self.blocked(root):
            root.waiting = config, user
            return None
        return self._start(root, MANUAL, config, user)

    def chain(self, root: TaskObject, config: dict[str, Any], user: str) -> None:
        """EXECUTE TASK in a body. A graph that executes itself must let time pass, and heed the horizon."""
        clock = self.engine.clock
        if root.last_chained == clock.now:
            clock.at(clock.now + 1, partial(self.chain, root, config, user))
        elif root.last_chained <= self.horizon and root.dropped is None and root.is_root:
            root.last_chained = clock.now
            self.execute(root, config, user)

    def blocked(self, root: TaskObject) -> bool:
        """T-OVERLAP. T-OVERLAP-6: a run lasts through its finalizer and its retries."""
        if not self.runs_of(root):
            return False
        policy = root.definition.overlap_policy
        if policy is OverlapPolicy.NO_OVERLAP or root.definition.is_triggered:
            return True
        return policy is OverlapPolicy.ALLOW_CHILD_OVERLAP and any(
            run.root_running for run in self.runs_of(root)
        )

    def retry(self, run: GraphRun, automatic: bool = False, user: str | None = None) -> GraphRun:
        attempt = replace(
            run,
            scheduled=self.engine.clock.now,
            origin="AUTOMATIC RETRY" if automatic else "MANUAL RETRY",
            attempt=run.attempt + 1,
            automatic_retries=run.automatic_retries + automatic,
            values=dict(run.values),
            rows=[],
            user=run.user if automatic else user,
            state=EXECUTING,
            completed=None,
        )
        self._begin(attempt, attempt.restart_points((FAILED,) if automatic else (FAILED, CANCELLED)))
        return attempt

    def _number(self, root: Task, key: str) -> int:
        own = root.parameters
        return int(own[key] if key in own else self.engine.catalog.parameter(key, root.name))

    def _plan(self, root: TaskObject, due: float, action: Callable[[TaskObject], None]) -> None:
        if root.next_run:
            root.next_run.cancel()
        root.next_run = self.engine.clock.at(
            due, partial(self._fire, root, action), Rank.TICK, self.order(root.name)
        )

    def _fire(self, root: TaskObject, action: Callable[[TaskObject], None]) -> None:
        root.next_run = None
        if root.dropped is None and self.engine.clock.now <= self.horizon:
            action(root)

    def _unplan(self, root: TaskObject) -> None:
        if root.next_run:
            root.next_run.cancel()
        root.next_run = root.ticks = None
        self._triggered.pop(root, None)

    def _plan_tick(self, root: TaskObject) -> None:
        if root.ticks and (tick := next(root.ticks, None)):
            root.next_group_id = self.engine.jobs.new_id()
            self._plan(root, tick.timestamp(), self._tick)

    def _tick(self, root: TaskObject) -> None:
        group_id = root.next_group_id
        self._plan_tick(root)
        if not self.blocked(root):  # T-OVERLAP-5: a lost tick leaves no row
            run = self.draft(root, self.engine.clock.now, "SCHEDULE", group_id)
            self._begin(run, [run.graph.root])

    def _plan_check(self, root: TaskObject) -> None:
        """T-TRIG-4."""
        due = self.engine.clock.now
        if root.last_triggered is not None:
            due = max(due, root.last_triggered + self._number(root.definition, TRIGGER_INTERVAL))
        self._plan(root, due, self._check)

    def _check(self, root: TaskObject) -> None:
        if not self.runs_of(root):  # otherwise the end of that run brings a check
            self._start(root, "TRIGGER")  # T-TRIG-7: a false check leaves a row

    def ended(self, transaction: Transaction, committed: bool) -> None:
        """T-TRIG-3: a change to a source brings a check."""
        if committed and self._triggered:
            for root in dict.fromkeys(r for table in transaction.written for r in self._watchers(table)):
                if root in self._triggered:
                    self._plan_check(root)

    def notice(self, stream: StreamObject) -> None:
        """Check the roots that it triggers, as after a change to its source."""
        for root in [each for each in self._triggered if stream.name in each.definition.when_streams]:
            self._plan_check(root)

    def _watchers(self, table: Table) -> list[TaskObject]:
        catalog = self.engine.catalog
        if not self._watching or self._watching[0] != catalog.version:
            self._watching = catalog.version, {}
            for root in self._triggered:
                for name in root.definition.when_streams:
                    stream = catalog.find(StreamObject.namespace, name)
                    for source in stream.tables if isinstance(stream, StreamObject) else ():
                        self._watching[1].setdefault(source, []).append(root)
        return self._watching[1].get(table, [])

    def wrote(self, read: Read, streams: Sequence[Offset]) -> None:
        """T-CTX-2."""
        if read.session in self.task_runs and not read.session.parameter("AUTOCOMMIT"):
            read.session.rollback()
            message = (
                "A task's DML needs AUTOCOMMIT, which the account has off: set AUTOCOMMIT = TRUE on the task."
            )
            raise SqlError(message, 91432, "22000")

    def draft(self, root: TaskObject, due: float, origin: str, group_id: str) -> GraphRun:
        """A run of the root's version that has not begun."""
        assert root.version
        graph, members, number = root.version[:3]
        config = json.loads(graph.root.config) if graph.root.config else None
        last = root.last_success
        return GraphRun(
            self.engine, self, root, graph, number, due, origin, config, group_id, due, last, members
        )

    def _start(
        self, root: TaskObject, origin: str, overrides: dict[str, Any] | None = None, user: str | None = None
    ) -> GraphRun:
        run = self.draft(root, self.engine.clock.now, origin, self.engine.jobs.new_id())
        run.user = user
        if overrides:
            run.config = merged(run.config or {}, overrides)
        self._begin(run, [run.graph.root])
        return run

    def _begin(self, run: GraphRun, tasks: list[Task]) -> None:
        root, oldest = run.root, run.scheduled - self.kept
        while self.history and self.history[0].scheduled < oldest:
            self.history.popleft()
        if self.runs and self.runs[0].scheduled < oldest - 86_400:  # a day's worth at a time
            self.runs[:] = [each for each in self.runs if each.scheduled >= oldest]
        run.next_scheduled = root.next_run.due if root.ticks and root.next_run else None
        self.runs_of(root).append(run)
        self.active[run] = None
        run.begin(tasks)

    def task_ended(self, row: TaskRun) -> None:
        if row.state == FAILED:
            notifications.task_failed(row)
        if row.task.is_root and row.run.root.waiting is not None:
            # After this run has wound up, so that a retry of the root goes first.
            self.engine.clock.soon(partial(self._start_waiting, row.run.root))

    def run_ended(self, run: GraphRun) -> None:
        root = run.root
        self.runs_of(root).remove(run)
        del self.active[run]
        if run.state != SKIPPED:
            self.runs.append(run)
        if run.state == FAILED and run.automatic_retries < self._number(run.graph.root, RETRY_ATTEMPTS):
            self.retry(run, automatic=True)  # T-RETRY-1
            return
        if run.state == SUCCEEDED:
            root.failures, root.last_success = 0, Success(run.group_id, run.first_scheduled)
            notifications.graph_succeeded(run)
        elif run.state == FAILED:  # T-SUSP-2: each task's failures count by themselves, in manual runs too
            failed = (name for name, state in run.states.items() if state == FAILED)
            root.streaks = {name: min(root.streaks.get(name, 0), root.failures) + 1 for name in failed}
            root.failures = max(root.streaks.values())
            if root.started and 0 < self._number(root.definition, SUSPEND_AFTER) <= root.failures:
                self.suspend(root, "SUSPENDED_DUE_TO_ERRORS")
                for row in [row for row in run.rows if row.state == FAILED][-1:]:
                    row.auto_suspended = True
        if root in self._triggered:
            self._after_triggered_run(run)
        self._start_waiting(root)
        for callback in list(self.on_run_end):
            callback(run)

    def _after_triggered_run(self, run: GraphRun) -> None:
        root = run.root
        if run.state != SKIPPED or run.attempt > 1:
            root.last_triggered = run.first_scheduled
            self._plan_check(root)
        elif not root.next_run:
            self._plan(root, self.engine.clock.now + IDLE_CHECK, self._check)

    def _start_waiting(self, root: TaskObject) -> None:
        if root.waiting is not None and root.dropped is None and not self.blocked(root):
            (config, user), root.waiting = root.waiting, None
            self._start(root, MANUAL, config, user)

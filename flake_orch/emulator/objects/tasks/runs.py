"""One attempt of a graph run: which task goes next, and how each ends (T-SKIP, T-BRANCH, T-FIN)."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Protocol

from flake_orch.emulator.core.clock import Rank, Timer
from flake_orch.emulator.core.job import Job
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.objects.tasks import when
from flake_orch.emulator.objects.tasks.task import Success, TaskObject
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import CANCELLED_ERRNO, SqlError
from flake_orch.model import Context, Graph, Name, Task
from flake_orch.model import condition as conditions
from flake_orch.model.names import split_name
from flake_orch.model.task import TIMEOUT_MS

SCHEDULED, EXECUTING = "SCHEDULED", "EXECUTING"
SUCCEEDED, FAILED, SKIPPED, CANCELLED = "SUCCEEDED", "FAILED", "SKIPPED", "CANCELLED"
SKIP_MESSAGE = "Conditional expression for task evaluated to false."
_NO_CONDITION = " This task defines no condition of its own, so it needs all its predecessors to succeed."
_parts = lru_cache(maxsize=4096)(split_name)  # the same names are asked for on every tick

# T-BRANCH-4. T-BRANCH-11: a cancelled parent satisfies only ALL_DONE.
_PREDECESSORS: dict[str, Callable[[set[str]], bool]] = {
    "ALL_SUCCEEDED": lambda states: states == {SUCCEEDED},
    "ALL_FAILED": lambda states: states == {FAILED},
    "ALL_SKIPPED": lambda states: states == {SKIPPED},
    "ALL_DONE": lambda states: True,
    "AT_LEAST_ONE_FAILED": lambda states: FAILED in states,
    "AT_LEAST_ONE_SUCCEEDED": lambda states: SUCCEEDED in states,
    "NONE_FAILED": lambda states: states <= {SUCCEEDED, SKIPPED},
    "NONE_FAILED_MIN_ONE_SUCCEEDED": lambda states: SUCCEEDED in states and states <= {SUCCEEDED, SKIPPED},
    "NONE_SKIPPED": lambda states: states <= {SUCCEEDED, FAILED},
}


class Owner(Protocol):
    """What a run needs of the scheduler that started it."""

    history: deque[TaskRun]
    task_runs: dict[Session, TaskRun]
    order: Callable[[Name], tuple[str, ...]]

    def task_ended(self, row: TaskRun) -> None: ...

    def run_ended(self, run: GraphRun) -> None: ...


@dataclass(eq=False, slots=True)
class TaskRun:
    """A row of TASK_HISTORY."""

    task: Task
    run: GraphRun
    scheduled: float
    state: str = SCHEDULED
    completed: float | None = None
    timer: Timer | None = None  # that will start it
    job: Job[Session] | None = None
    query_id: str | None = None
    error: SqlError | None = None
    skip_message: str | None = None
    return_value: str | None = None
    auto_suspended: bool = False

    def predecessor_value(self, name: str | None) -> str | None:
        """T-CTX-5."""
        run, parents = self.run, self.run.parents(self.task)
        if name is None and len(parents) > 1:
            raise SqlError("A predecessor's name is needed, since the task has several.", 91450, "22000")
        candidates = (
            parents if name is None else [n for n in run.graph.ancestors(self.task.name) if n.name == name]
        )
        if not candidates or not run.takes_part(run.graph.by_name[candidates[0]]):
            raise SqlError(
                f"Task {name} is not a started predecessor of {self.task.name.name}.", 91451, "22000"
            )
        return run.values.get(candidates[0])


@dataclass(eq=False, slots=True)
class GraphRun:
    engine: Engine
    scheduler: Owner
    root: TaskObject
    graph: Graph
    version: int
    scheduled: float  # of this attempt
    origin: str  # SCHEDULED_FROM
    config: dict[str, Any] | None
    group_id: str
    first_scheduled: float
    last_success: Success | None
    members: Mapping[Name, TaskObject]
    user: str | None = None  # who executed it
    next_scheduled: float | None = None
    awaited: bool = False
    waiters: int = 0  # runs that wait for it, each for the next
    attempt: int = 1
    automatic_retries: int = 0
    states: dict[Name, str] = field(default_factory=dict)  # with those that earlier attempts settled
    values: dict[Name, str] = field(default_factory=dict)
    rows: list[TaskRun] = field(default_factory=list)
    unfinished: int = 0
    state: str = EXECUTING
    completed: float | None = None

    @property
    def root_running(self) -> bool:
        return self.states.get(self.graph.root.name) in (SCHEDULED, EXECUTING)

    def takes_part(self, task: Task) -> bool:
        return task.is_root or bool(task.started)

    def parents(self, task: Task) -> list[Name]:
        """T-SKIP-6: a suspended parent is struck off."""
        return [name for name in task.after if self.takes_part(self.graph.by_name[name])]

    def begin(self, tasks: list[Task]) -> None:
        for task in tasks:
            self._schedule(task)
        self._wind_up()

    def hurry(self) -> None:
        """From now on start tasks without the clock, which a caller who awaits the run cannot advance."""
        self.awaited = True
        for row in self.rows:
            if row.timer:
                self.engine.clock.soon(row.timer.fire)

    def restart_points(self, states: tuple[str, ...]) -> list[Task]:
        """T-RETRY-2, T-BRANCH-9: the failed tasks with no failed ancestor. Forgets all below them."""
        starts, cleared = [], set()
        for task in self.graph.tasks:
            if task.finalizes or any(parent in cleared for parent in self.parents(task)):
                cleared.add(task.name)
            elif self.states.get(task.name) in states:
                cleared.add(task.name)
                starts.append(task)
        self.states = {name: state for name, state in self.states.items() if name not in cleared}
        return starts

    def _schedule(self, task: Task) -> None:
        clock, scheduler = self.engine.clock, self.scheduler
        row = TaskRun(task, self, clock.now)
        self.rows.append(row)
        scheduler.history.append(row)
        self.states[task.name] = SCHEDULED
        self.unfinished += 1
        row.timer = clock.at(clock.now, partial(self._start, row), Rank.START, scheduler.order(task.name))
        if self.awaited:
            clock.soon(row.timer.fire)

    def _start(self, row: TaskRun) -> None:
        engine, task, row.timer = self.engine, row.task, None
        if engine.jobs.closing:
            return
        session = engine.sessions.new(
            Context(task.name.database, task.name.schema, task.owner, task.warehouse),
            task.execute_as_user or "SYSTEM",
        )
        session.rights.task = self.members[task.name]
        try:
            if not self._due(row, session):
                row.skip_message = SKIP_MESSAGE + ("" if task.when else _NO_CONDITION)  # T-BRANCH-3
                self._end(row, SKIPPED)
                return
        except SqlError as error:
            row.error = error
            self._end(row, FAILED)
            return
        session.parameters.update(task.session_parameters)
        self.scheduler.task_runs[session], session.real_time = row, False
        row.state = self.states[task.name] = EXECUTING
        row.job = engine.jobs.start(
            session, task.body, timeout=self._timeout(task), on_done=[partial(self._done, row)]
        )
        row.query_id = row.job.query.id

    def _due(self, row: TaskRun, session: Session) -> bool:
        """T-RETRY-5: asked again on every attempt."""
        task = row.task
        # T-BRANCH-2, T-BRANCH-10: either state function takes the place of the default.
        implied = task.after and not (task.when and task.when.branches)
        if implied and any(self.states[parent] != SUCCEEDED for parent in self.parents(task)):
            return False
        return task.when is None or when.holds(task.when.tree, partial(self._call, row, session))

    def _call(self, row: TaskRun, session: Session, call: conditions.ConditionCall) -> when.Scalar:
        argument = call.argument or ""
        if call.function == conditions.STREAM_HAS_DATA:
            return session.get(StreamObject, _parts(argument)).has_data(session)
        if call.function == conditions.RETURN_VALUE:
            return row.predecessor_value(call.argument)
        if call.function == conditions.PREDECESSORS_STATE:
            return _PREDECESSORS[argument]({self.states[parent] for parent in self.parents(row.task)})
        name = row.task.name._replace(name=argument)  # T-BRANCH-6
        if name not in self.graph.by_name:
            raise SqlError(f"Task {argument} is not part of the task graph.", 91451, "22000")
        state = self.states.get(name, SCHEDULED)
        return "NOT_EXECUTED" if state in (SCHEDULED, EXECUTING) else state

    def _timeout(self, task: Task) -> float:
        """T-TIME-2: the root's limit is inherited by each task."""
        inherited = self.graph.root.parameters.get(
            TIMEOUT_MS, self.engine.catalog.parameter(TIMEOUT_MS, task.name)
        )
        return int(task.parameters.get(TIMEOUT_MS, inherited)) / 1000

    def _done(self, row: TaskRun, job: Job[Session]) -> None:
        self.engine.sessions.end(job.session)  # rolls back what the body left open (T-CTX-2)
        del self.scheduler.task_runs[job.session]
        row.job, row.error = None, job.query.error
        if row.return_value is not None:
            self.values[row.task.name] = row.return_value
        self._end(
            row, SUCCEEDED if not row.error else CANCELLED if row.error.errno == CANCELLED_ERRNO else FAILED
        )

    def _end(self, row: TaskRun, state: str) -> None:
        task = row.task
        row.state = self.states[task.name] = state
        row.completed = self.engine.clock.now
        self.unfinished -= 1
        if not (task.is_root and state in (SKIPPED, CANCELLED)):  # T-SKIP-2, T-BRANCH-8
            for child in self.graph.children(task.name):
                if child.started and child.name not in self.states and self._ready(child):
                    self._schedule(child)
        self.scheduler.task_ended(row)
        self._wind_up()

    def _ready(self, task: Task) -> bool:
        """T-SKIP-7, T-SKIP-8: a task is reached only from a parent's end, and one never reached blocks."""
        enough = (SUCCEEDED, FAILED, SKIPPED, CANCELLED) if self.graph.branching else (SUCCEEDED,)
        return all(self.states.get(parent) in enough for parent in self.parents(task))

    def _wind_up(self) -> None:
        if self.unfinished:
            return
        root, finalizer = self.states[self.graph.root.name], self.graph.finalizer
        # T-FIN-3: once an attempt. T-FIN-4: not after a cancelled root.
        if (
            finalizer
            and finalizer.started
            and finalizer.name not in self.states
            and root not in (SKIPPED, CANCELLED)
        ):
            self._schedule(finalizer)
            return
        states = self.states.values()
        worst = FAILED if FAILED in states else CANCELLED if CANCELLED in states else SUCCEEDED
        self.state, self.completed = SKIPPED if root == SKIPPED else worst, self.engine.clock.now
        self.scheduler.run_ended(self)

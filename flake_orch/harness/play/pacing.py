"""Make bodies take the scenario's time, and fail when it says, in the same way on every backend.

A body waits at a starting line until the scheduler has done all that it can at that instant. Bodies then
go in name order, so that siblings meet locks in one order on every backend (T-SKIP-9 allows any).
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from flake_orch.emulator.core.errors import TIMED_OUT, Aborted
from flake_orch.emulator.core.job import Job
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.sessions.session import Observer, Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.harness.play.events.points import SCENARIO_FAILURE, Points
from flake_orch.harness.play.matching import is_part_of, match_sql, role_of, writes_in
from flake_orch.harness.play.setting import Setting
from flake_orch.harness.play.steps import RunningStep, Steps
from flake_orch.harness.scenario import Behaviour
from flake_orch.harness.trace import Execution
from flake_orch.model import Name
from flake_orch.runtime.session import INHERITED, STATEMENT_TIMEOUT
from flake_orch.warehouse.bodies import BODY_TAG, HOUSEKEEPING_TAG

_FAILURE = "The scenario makes this execution fail."


@dataclass(eq=False)
class _Body:
    execution: Execution
    session: Session
    left: int  # writes to come. A user's step may send a body piece by piece, and the last is the slow one.
    paced: bool = False


class Pacer(Observer):
    def __init__(self, world: Setting, steps: Steps) -> None:
        self.world, self._steps = world, steps
        steps.on_logout = self.closing
        self.points = Points(world)
        self.executions: list[Execution] = []
        self.of_session: dict[Session, Execution] = {}
        self._bodies: dict[RunningStep, _Body] = {}
        self._line: list[tuple[Name, int, Job[Session]]] = []
        self._runs: dict[str, int] = {}  # graph runs by group id, in the order of their first bodies
        self._counts: Counter[Name] = Counter()
        self._known = {task.name for task in world.project.tasks}

    def starting(self, job: Job[Session]) -> None:
        query, step = job.query, self._steps.current
        row = self.world.account.scheduler.task_runs.get(job.session)
        if row and row.task.name not in self._known:
            self.world.abandon(f"running {row.task.name}, a task that is created as the pipeline runs")
        elif row:
            job.around = partial(self._around, job, self._body(row.task.name, job, 1), True)
            job.on_done.append(self._never_started)
        elif job.session.user == "SYSTEM":  # a pipe's load, or a directory's refresh
            job.on_done.append(self._background_ended)
        elif step and not query.tag.startswith(HOUSEKEEPING_TAG):
            self._sent_by(step, job)
            if not job.around:
                job.on_done.append(partial(self._aside_ended, step))

    def _sent_by(self, step: RunningStep, job: Job[Session]) -> None:
        project, text = self.world.project, job.query.text
        whole, role = job.query.tag.startswith(BODY_TAG), role_of(text)
        if role == "setting" and not whole:
            return
        matched = None if whole and step.task else match_sql(project, text)
        step.task = step.task or matched
        if step.task is None:
            if role == "write":
                self.world.gap(f"step {step.label} writes, but matches no task: map it under [check.tasks]")
            return
        native = project.task(step.task).body
        if role == "write" and matched not in (None, step.task) and not is_part_of(text, native):
            self.world.abandon(f"step {step.label} runs the bodies of both {step.task} and {matched}")
        if role == "read" and writes_in(native) and not whole:
            return
        if step not in self._bodies:
            self._bodies[step] = self._body(step.task, job, writes_in(native))
            step.on_end.append(partial(self._bodies.pop, step))
        body, step.executed = self._bodies[step], True
        body.left -= writes_in(text)
        body.session, self.of_session[job.session] = job.session, body.execution
        job.around = partial(self._around, job, body, (whole or body.left <= 0) and not body.paced)

    def _aside_ended(self, step: RunningStep, job: Job[Session]) -> None:
        """Whether the step now fails or catches the error, it does not do what it would in Snowflake."""
        if isinstance(error := job.query.error, Unsupported):
            self.world.abandon(f"{error.message.removeprefix('unsupported: ')}, in step {step.label}")

    def _background_ended(self, job: Job[Session]) -> None:
        if isinstance(job.query.error, Unsupported):
            self.world.gap(job.query.error.message)

    def _never_started(self, job: Job[Session]) -> None:
        if isinstance(error := job.query.error, Unsupported) and not self.of_session[job.session].number:
            self.world.abandon(error.message.removeprefix("unsupported: "))

    def _body(self, task: Name, job: Job[Session], writes: int) -> _Body:
        session = job.session
        parameters = {key: session.parameter(key) for key in sorted(INHERITED - {STATEMENT_TIMEOUT})}
        context = session.context._replace(role=session.role)
        self.of_session[session] = execution = Execution(task, self.world.offset(), context, parameters)
        if self.world.variant.other_ids:
            session.user += "_TWIN"
        return _Body(execution, session, writes)

    def _run_number(self, job: Job[Session]) -> int:
        """Where overlapping runs reach one task at one instant, the older run goes first."""
        tag, row = job.query.tag, self.world.account.scheduler.task_runs.get(job.session)
        group = json.loads(tag)["flake_orch"]["run"] if tag.startswith(BODY_TAG) else ""
        return self._runs.setdefault(row.run.group_id if row else group, len(self._runs))

    def release(self) -> bool:
        """Start the first body at the starting line, if there is one."""
        if not self._line:
            return False
        order = self.world.variant.order or {}
        entry = min(self._line, key=lambda each: (order.get(each[0], 0), *each[:2]))
        self._line.remove(entry)
        with self.world.engine.turn():
            entry[2].wake()
        return True

    def _behaviour(self, execution: Execution) -> tuple[float, bool]:
        behaviour = self.world.scenario.tasks.get(execution.task) or Behaviour()
        instant = self.world.variant.order or self.world.project.task(execution.task).is_idle
        takes = 0 if instant else behaviour.duration(execution.number)
        return takes, behaviour.failing(execution.number)

    def _around(self, job: Job[Session], body: _Body, last: bool, perform: Callable[[], Result]) -> Result:
        execution = body.execution
        if not execution.number:
            self._line.append((execution.task, self._run_number(job), job))
            job.wait(math.inf)
            self._counts[execution.task] += 1
            execution.number = self._counts[execution.task]
            self.executions.append(execution)
        job.around_each = partial(self.points.around, job, execution)
        try:
            body.paced |= last
            return self._paced(job, execution, perform) if last else perform()
        except SqlError as error:
            slow = [task for task, each in self.world.scenario.tasks.items() if max(each.takes) > 1]
            slow += [each.task for each in self.world.scenario.during if each.wait]
            slowed = execution.task in slow or (job.held_up and bool(slow))
            execution.caused |= error.errno == SCENARIO_FAILURE or (error.errno == TIMED_OUT and slowed)
            execution.errno, execution.error = error.errno, error.message
            raise
        finally:
            execution.end, execution.left_open = self.world.offset(), bool(job.session.transaction)
            execution.stumble = next((q.error.message for q in job.session.queries if q.error), None)

    def _paced(self, job: Job[Session], execution: Execution, perform: Callable[[], Result]) -> Result:
        """Read as of the start, and land the last commit at the end."""
        (takes, fails), session, keep = self._behaviour(execution), job.session, False
        session.holding = True
        try:
            failure = None
            try:
                result = perform()
            except Aborted:
                raise
            except SqlError as error:
                failure = error
            job.query.end = job.query.result = job.query.error = None  # to onlookers it still runs
            job.wait(takes)
            keep = not fails
            if failure or fails:
                raise failure or SqlError(_FAILURE, SCENARIO_FAILURE, "P0000")
            return result
        finally:
            session.holding = False
            session.release_held(commit=keep)

    def closing(self, step: RunningStep) -> None:
        """A step that sent fewer statements than the body has is paced as it disconnects."""
        from snowflake.connector import ProgrammingError

        body = self._bodies.get(step)
        if body and not body.paced and not body.execution.errno:
            body.paced = True
            takes, fails = self._behaviour(body.execution)
            self._steps.sleep(takes)
            body.execution.end = self.world.offset()
            if fails:
                body.execution.errno, body.execution.caused = SCENARIO_FAILURE, True
                raise ProgrammingError(_FAILURE, SCENARIO_FAILURE)

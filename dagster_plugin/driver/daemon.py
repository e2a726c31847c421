"""Evaluates schedules and sensors at the right virtual instants, and launches the runs that they request."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import croniter  # noqa: F401  Its import asks for a child process, which must not be put down to a step.
from dagster import RunRequest, ScheduleDefinition, SensorDefinition

from dagster_plugin.driver import records
from dagster_plugin.driver.instigators import REACTIVE, Instigator, Role, instigators
from dagster_plugin.driver.internals import Engine, Request, blocked_by_tags, ticks_after
from dagster_plugin.driver.limits import DEFAULT_RUNS, Deployment
from dagster_plugin.driver.records import Launched
from dagster_plugin.driver.subject import Job, Subject
from dagster_plugin.driver.translated import translated
from dagster_plugin.jobs.admission import BEGIN
from dagster_plugin.jobs.history import History
from dagster_plugin.jobs.identity import Identity
from dagster_plugin.jobs.triggers import WHEN_IS_FALSE
from dagster_plugin.loading import load_file
from flake_orch.errors import Unsupported
from flake_orch.harness.play.driver import Driver, Setup
from flake_orch.harness.play.matching import passed_over
from flake_orch.harness.play.steps import RunningStep
from flake_orch.harness.play.world import World
from flake_orch.harness.trace import SKIPPED, GraphRun, Run
from flake_orch.migrate.environments import enter_environment
from flake_orch.model import Name
from flake_orch.runtime.review import review


class DagsterDriver(Driver):
    def __init__(self, setup: Setup) -> None:
        self.project, self._translated = setup.project, setup.user_code is None
        enter_environment(setup.project)
        repository = load_file(setup.user_code) if setup.user_code else translated(setup.project)
        self.deployment = Deployment.beside(setup.user_code)
        self.engine = Engine(repository, setup.home, self.deployment)
        self.subject = Subject(repository, setup.project)

    def start(self, world: World) -> None:
        self.world = world
        self._runs: dict[str, Launched] = {}
        self._active: list[RunningStep] = []
        self._skips: list[GraphRun] = []
        self._run_ended = False
        self._queue: list[Request] = []
        self._launched: list[Request] = []
        self.engine.reset(world.steps, self._spawn)
        self._instigators = instigators(self.engine, self.subject, world)
        for instigator in self._instigators:
            instigator.switch_on(self.engine, world.now)
        for change in review(self.project, on_error=True, on_success=True) if self._translated else ():
            world.note(str(change))

    def _having(self, role: Role) -> list[Instigator]:
        return [each for each in self._instigators if each.role is role]

    def _triggers(self, root: Name) -> list[Instigator]:
        found = (*self._having(Role.INTERVAL), *self._having(Role.TRIGGER))
        return [each for each in found if each.job and (root in each.job.starts or root == each.root)]

    def execute(self, root: Name, config: Mapping[str, Any] | None) -> None:
        job = next((job for job in self.subject.jobs.values() if root in job.starts), None)
        if job is None:
            raise Unsupported(f"no Dagster job matches {root}, so it cannot be run by hand")
        if config and not job.translation:
            raise Unsupported(f"a config for a manual run of job {job.name}")
        self._launch(
            job, RunRequest(run_config={"ops": {BEGIN: {"config": {"config": config}}}} if config else None)
        )

    def _schedules(self, root: Name) -> list[ScheduleDefinition] | None:
        """None if anything but a user's own schedules starts the graph."""
        found = self._triggers(root)
        own = (each.definition for each in found if each.job and not each.job.translation)
        schedules = [each for each in own if isinstance(each, ScheduleDefinition)]
        return schedules if schedules and len(schedules) == len(found) else None

    def ticks(self, root: Name, after: datetime) -> Iterator[datetime] | None:
        """When its schedules are evaluated. One that is a function may still skip such a tick."""
        if (schedules := self._schedules(root)) is None:
            return None
        return heapq.merge(*(ticks_after(each, after.timestamp()) for each in schedules))

    def suspend(self, root: Name) -> None:
        for instigator in self._triggers(root):
            instigator.started, instigator.due = None, math.inf

    def resume(self, root: Name) -> None:
        for instigator in self._triggers(root):
            if self._stopped(instigator):  # after failures, the operator stops it and starts it
                instigator.switch_on(self.engine, self.world.now)

    def _stopped(self, instigator: Instigator) -> bool:
        translation = instigator.job and instigator.job.translation
        if instigator.started is None or not translation:
            return instigator.started is None
        identity = Identity(str(translation.graph.root.name))
        return History(self.engine.instance, translation, identity).suspended(lambda _: instigator.started)

    def _coming(self) -> list[Instigator]:
        """A follower goes on past the scenario's end, since the runs under way must finish."""
        last = self.world.last_start
        return [
            each
            for each in self._instigators
            if each.due < math.inf and (each.role is Role.FOLLOWER or each.due <= last(each.root))
        ]

    def settle(self) -> None:
        while True:
            self.world.steps.resume_ready()
            self._dequeue()
            ended, self._run_ended = self._run_ended, False
            due = self._having(Role.RETRIES) if ended else []
            if not (due := due or [each for each in self._coming() if each.due <= self.world.now][:1]):
                return
            for instigator in due:
                self._active.append(
                    self.world.steps.spawn(partial(self._evaluate, instigator), instigator.definition.name)
                )

    def _evaluate(self, instigator: Instigator) -> None:
        definition, world, cursor = instigator.definition, self.world, instigator.cursor
        instigator.due = math.inf  # until this evaluation returns, should it park
        try:
            result = self._tick(instigator)
        except Exception as error:
            raise Unsupported(f"{definition.name} failed: {error.__cause__ or error}") from None
        if world.steps.current and (task := world.steps.current.task):
            raise Unsupported(f"{definition.name} runs the body of {task} itself, outside any run")
        instigator.evaluated = world.now
        behind = isinstance(definition, REACTIVE) and cursor != instigator.cursor  # it reads a few at a time
        idle = not behind and all(each.ended for each in reversed(self._runs.values()))
        if instigator.started is not None and not (instigator.role is Role.FOLLOWER and idle):
            instigator.plan(world.now)
        root, at = instigator.root, world.offset()
        if (
            root
            and self.project.task(root).schedule
            and (result.skip_message or "").startswith(WHEN_IS_FALSE)
        ):
            self._skips.append(GraphRun(root, SKIPPED, at, at, (Run(root, SKIPPED, at, at),)))
        for request in result.run_requests or ():
            if request.run_key and isinstance(definition, SensorDefinition):  # as the daemon does
                if request.run_key in instigator.keys:
                    continue
                instigator.keys.append(request.run_key)
            if job := self.subject.jobs.get(request.job_name or "", instigator.job):
                self._launch(job, request)

    def _tick(self, instigator: Instigator) -> Any:
        definition = instigator.definition
        if not isinstance(definition, SensorDefinition):
            assert instigator.tick
            return self.engine.evaluate_schedule(definition, instigator.tick)
        last_key = instigator.keys[-1] if instigator.keys else None
        result = self.engine.evaluate_sensor(
            definition, instigator.cursor, instigator.started or 0, instigator.evaluated, last_key
        )
        instigator.cursor = result.cursor
        return result

    def _launch(self, job: Job, asked: RunRequest) -> None:
        request = self.engine.create_run(job.name, asked)
        self._runs[request.run.run_id] = Launched(request.run.run_id, job)
        self._queue.append(request)
        for follower in self._having(Role.FOLLOWER):
            if follower.due == math.inf:
                follower.plan(self.world.now)
        self._dequeue()

    def _dequeue(self) -> None:
        """As Dagster's run queue does: by priority, passing over runs that a limit holds back."""
        self._queue.sort(key=lambda each: -int(each.run.tags.get("dagster/priority", 0)))
        while request := next(filter(self._may_start, self._queue), None):
            self._queue.remove(request)
            self._launched.append(request)
            if len(self._launched) > DEFAULT_RUNS and self.deployment == Deployment():
                self.world.note(
                    f"dagster: more than {DEFAULT_RUNS} runs at once need a higher max_concurrent_runs"
                )
            self._active.append(self.world.steps.spawn(partial(self._execute, request), request.run.job_name))

    def _may_start(self, request: Request) -> bool:
        limits, others = self.deployment, self._launched
        pools = request.pools if limits.pools_hold_runs else ()
        return not (
            (limits.max_runs is not None and len(others) >= limits.max_runs)
            or blocked_by_tags(request.run, limits.tag_limits, [each.run for each in others])
            or any(limits.pool_is_full(pool, sum(pool in each.pools for each in others)) for pool in pools)
        )

    def _execute(self, request: Request) -> None:
        request.work()
        run, retries = request.run, self.deployment.run_retries
        self._launched.remove(request)
        self._runs[run.run_id].ended = self._run_ended = True
        if retries is not None and int(run.tags.get("dagster/max_retries", retries)):
            ended = self.engine.instance.get_run_by_id(run.run_id)
            if ended and ended.is_failure:
                self.world.gap(f"dagster.yaml's run_retries would start job {run.job_name} again")

    def _spawn(self, run_id: str, key: str, work: Callable[[bool], bool]) -> RunningStep:
        launched = self._runs[run_id]
        label, task = f"{launched.job.name}.{key}", launched.job.tasks.get(key.partition("[")[0])

        def run() -> None:
            if work(passed_over(self.project, label)):
                launched.cut_short.add(key)

        launched.steps[key] = self.world.steps.spawn(run, label, task)
        return launched.steps[key]

    def next_wakeup(self) -> float | None:
        return min((each.due for each in self._coming()), default=None)

    def busy(self) -> bool:
        self._active = [step for step in self._active if not step.done]
        return bool(self._active or self._queue) or any(
            each.due < math.inf for each in self._having(Role.FOLLOWER)
        )

    def graph_runs(self) -> list[GraphRun]:
        matched: dict[str, Name | None] = {}
        for step in (step for launched in self._runs.values() for step in launched.steps.values()):
            matched[step.label] = step.task or matched.get(step.label)
        for note in self.subject.notes(matched):
            self.world.note(note)
        return [*records.graph_runs(self.world, self.engine.instance, self._runs.values()), *self._skips]

    def suspended(self) -> set[Name]:
        roots = (
            graph.root for graph in self.project.graphs if graph.root.schedule or graph.root.is_triggered
        )
        return {root.name for root in roots if all(map(self._stopped, self._triggers(root.name)))}

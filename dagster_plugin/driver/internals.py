"""The driver's use of Dagster's internals. They move in patch releases, so CI tests the oldest too."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from dagster import (
    DagsterEvent,
    DagsterInstance,
    Executor,
    GraphDefinition,
    JobDefinition,
    Output,
    RepositoryDefinition,
    RunRequest,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SensorDefinition,
    SensorEvaluationContext,
    TypeCheck,
    executor,
)
from dagster._core.definitions.assets.job.asset_job import IMPLICIT_ASSET_JOB_NAME
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.execution.api import (
    ExecuteRunWithPlanIterable,
    create_execution_plan,
    execute_run_iterator,
)
from dagster._core.execution.context_creation_job import PlanExecutionContextManager
from dagster._core.execution.plan import execute_step
from dagster._core.execution.plan.execute_plan import _trigger_hook, dagster_event_sequence_for_step
from dagster._core.execution.retries import RetryMode
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, ScheduleInstigatorData
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._utils.schedules import schedule_execution_time_iterator

from flake_orch.harness.play.steps import RunningStep, Steps
from flake_orch.usercode.sandbox import Denied

# Given the run's id, the step's key, and its work. That is told whether to pass over the op's own code,
# and says whether it was cut short.
Spawn = Callable[[str, str, Callable[[bool], bool]], RunningStep]
_compute, _type_check = execute_step.execute_core_compute, execute_step.do_type_check  # type: ignore[attr-defined]
_cut_short: ContextVar[bool] = ContextVar("cut_short", default=False)  # each step has its own context


class NotRun:
    """The output of a step that reaches another system."""


def _contained(step_context: Any, *more: Any) -> Iterator[Any]:
    """An op's own code. If that is denied something, go on as if it had done its work elsewhere."""
    missing = {output.name for output in step_context.step.step_outputs}
    try:
        for item in () if _cut_short.get() else _compute(step_context, *more):
            missing.discard(getattr(item, "output_name", ""))
            yield item
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, Denied):
            cause = cause.__cause__ or cause.__context__
        if not cause:
            raise
        _cut_short.set(True)
    yield from (Output(NotRun, name) for name in sorted(missing) if _cut_short.get())


def _checked(context: Any, dagster_type: Any, value: Any) -> TypeCheck:
    return TypeCheck(True) if value is NotRun else _type_check(context, dagster_type, value)


def step_keys(job: JobDefinition) -> list[str]:
    return [str(handle) for handle in job.graph.iterate_node_handles() if not _is_graph(job, handle)]


def _is_graph(job: JobDefinition, handle: Any) -> bool:
    return isinstance(job.graph.get_node(handle).definition, GraphDefinition)


def target_of(instigator: ScheduleDefinition | SensorDefinition) -> str | None:
    """The name of the job that it starts; the first, if it has several."""
    if isinstance(instigator, ScheduleDefinition):
        return instigator.job_name
    implicit = IMPLICIT_ASSET_JOB_NAME if instigator.asset_selection else None
    return next((target.job_name for target in instigator.targets), implicit)


def ticks_after(schedule: ScheduleDefinition, now: float) -> Iterator[datetime]:
    times = schedule_execution_time_iterator(now, schedule.cron_schedule, schedule.execution_timezone)
    return (time for time in times if time.timestamp() > now)


class _SideBySide(Executor):
    """Runs the steps that Dagster's plan makes ready side by side, as `execute_in_process` does not."""

    def __init__(self, steps: Steps, spawn: Spawn) -> None:
        self._steps, self._spawn = steps, spawn

    @property
    def retries(self) -> RetryMode:
        return RetryMode.ENABLED

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[DagsterEvent]:
        manager = PlanExecutionContextManager(
            job=plan_context.job,
            retry_mode=self.retries,
            execution_plan=execution_plan,
            run_config=plan_context.run_config,
            dagster_run=plan_context.dagster_run,
            instance=plan_context.instance,
            raise_on_error=False,
        )
        yield from ExecuteRunWithPlanIterable(
            execution_plan=execution_plan, iterator=self._run, execution_context_manager=manager
        )

    def _run(self, job_context: Any, execution_plan: Any) -> Iterator[DagsterEvent]:
        ended: deque[tuple[Any, list[DagsterEvent]]] = deque()
        running: list[RunningStep] = []

        def work(step_context: Any, passed_over: bool) -> bool:
            _cut_short.set(passed_over)
            ended.append((step_context, list(dagster_event_sequence_for_step(step_context))))
            return _cut_short.get()

        with execution_plan.start(retry_mode=self.retries) as active:
            while not (active.is_complete() if callable(active.is_complete) else active.is_complete):
                for step in active.get_steps_to_execute():
                    step_context = job_context.for_step(step, active.get_known_state())
                    running.append(self._spawn(job_context.run_id, step.key, partial(work, step_context)))
                progressed = bool(ended)
                while ended:
                    step_context, events = ended.popleft()
                    for event in events:
                        yield event
                        active.handle_event(event)
                    active.verify_complete(job_context, step_context.step.key)
                    yield from _trigger_hook(step_context, events)
                before = len(active._pending) + len(active._pending_skip) + len(active._pending_abandon)
                yield from active.plan_events_iterator(job_context)
                running = [step for step in running if not step.done]
                if not progressed and before == len(active._pending) and not active._executable:
                    delay = active.sleep_interval() if active._waiting_to_retry else math.inf
                    if running or delay < math.inf:
                        self._steps.wait_for_any(running, max(delay, 0.001))


class Engine:
    def __init__(self, repository: RepositoryDefinition, home: Path) -> None:
        self.repository, self._home = repository, home
        self._jobs: dict[object, tuple[JobDefinition, Any]] = {}
        self._schedules: Any = None
        vars(execute_step).update(execute_core_compute=_contained, do_type_check=_checked)

    def reset(self, steps: Steps, spawn: Spawn) -> None:
        self.instance = DagsterInstance.ephemeral(str(self._home))
        self._executor = _SideBySide(steps, spawn)
        if self.repository.schedule_defs:  # an ephemeral instance has nowhere to note that one was started
            self._schedules = self._schedules or SqliteScheduleStorage.from_local(
                str(self._home / "schedules")
            )
            self._schedules.wipe()
            self.instance._schedule_storage = self._schedules

    def start_schedule(self, schedule: ScheduleDefinition, now: float) -> Iterator[datetime]:
        """Its ticks from now on."""
        origin = RemoteInstigatorOrigin(
            RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("check"), "check"), schedule.name
        )
        state = InstigatorState(
            origin,
            InstigatorType.SCHEDULE,
            InstigatorStatus.RUNNING,
            ScheduleInstigatorData(schedule.cron_schedule, now),
        )
        known = self._schedules.get_instigator_state(state.instigator_origin_id, state.selector_id)
        (self._schedules.update_instigator_state if known else self._schedules.add_instigator_state)(state)
        return ticks_after(schedule, now)

    def evaluate_schedule(self, schedule: ScheduleDefinition, due: datetime) -> Any:
        instance = self.instance

        class Context(ScheduleEvaluationContext):
            @property
            def instance(self) -> DagsterInstance:
                return instance

        resources = self._resources(schedule)
        with Context(
            None, due, schedule_name=schedule.name, resources=resources, repository_def=self.repository
        ) as context:
            return schedule.evaluate_tick(context)

    def evaluate_sensor(
        self,
        sensor: SensorDefinition,
        cursor: str | None,
        started: float,
        last: float | None,
        last_key: str | None,
    ) -> Any:
        with SensorEvaluationContext(
            None,
            last,
            last_key,
            cursor,
            repository_def=self.repository,
            instance=self.instance,
            sensor_name=sensor.name,
            resources=self._resources(sensor),
            last_sensor_start_time=started,
        ) as context:
            result = sensor.evaluate_tick(context)
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        return result

    def _resources(self, instigator: ScheduleDefinition | SensorDefinition) -> Any:
        every = self.repository.get_top_level_resources()
        return {key: every[key] for key in instigator.required_resource_keys if key in every}

    def create_run(self, job_name: str, request: RunRequest) -> tuple[str, Callable[[], None]]:
        """A run's id, and the work of executing it."""
        assets = frozenset(request.asset_selection) if request.asset_selection else None
        if (job_name, assets) not in self._jobs:
            job = self.repository.get_job(job_name)
            job = job.get_subset(asset_selection=assets) if assets else job
            self._jobs[job_name, assets] = (
                job.with_executor_def(executor(name="harness")(lambda _: self._executor)),
                {},
            )
        job, plans = self._jobs[job_name, assets]
        config = {**(request.run_config or job.run_config or {})}
        config.pop("execution", None)
        if "console" in job.loggers:  # the event log has it all
            config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
        if repr(config) not in plans:
            plans[repr(config)] = create_execution_plan(job, config)
        run = self.instance.create_run_for_job(
            job,
            plans[repr(config)],
            run_config=config,
            tags={**job.run_tags, **request.tags},
            asset_selection=assets,
        )
        return run.run_id, lambda: deque(
            execute_run_iterator(InMemoryJob(job), run, self.instance), 0
        ).clear()

"""The driver's use of Dagster's internals. They move in patch releases, so CI tests the oldest too."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from dagster import (
    DagsterInstance,
    DagsterRun,
    GraphDefinition,
    JobDefinition,
    RepositoryDefinition,
    RunRequest,
    ScheduleDefinition,
    ScheduleEvaluationContext,
    SensorDefinition,
    SensorEvaluationContext,
    executor,
)
from dagster._core.definitions.assets.job.asset_job import IMPLICIT_ASSET_JOB_NAME
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.execution.api import (
    create_execution_plan,
    execute_run_iterator,
)
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, ScheduleInstigatorData
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.system_config.objects import ResolvedRunConfig
from dagster._utils.schedules import schedule_execution_time_iterator
from dagster._utils.tags import TagConcurrencyLimitsCounter

from dagster_plugin.driver.executor import Pools, SideBySide, Spawn, contain_ops, pool_of
from dagster_plugin.driver.limits import Deployment, Execution
from dagster_plugin.driver.storage import Storage
from flake_orch.harness.play.steps import Steps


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


class Request(NamedTuple):
    run: DagsterRun
    pools: frozenset[str]
    work: Callable[[], None]


def blocked_by_tags(run: DagsterRun, limits: Sequence[Mapping[str, Any]], running: list[DagsterRun]) -> bool:
    return bool(limits) and TagConcurrencyLimitsCounter(limits, running).is_blocked(run)


def _execution(job: JobDefinition, config: Mapping[str, Any]) -> Execution:
    create: Any = job.executor_def.executor_creation_fn
    if not create.__module__.startswith("dagster._core.definitions."):
        return Execution.of(job.name, f"{create.__module__}.{create.__name__}", {})
    resolved = ResolvedRunConfig.build(job, config).execution.execution_engine_config
    return Execution.of(job.name, create.__name__, resolved or {})


class Engine:
    def __init__(self, repository: RepositoryDefinition, home: Path, deployment: Deployment) -> None:
        self.repository, self._home, self._deployment = repository, home, deployment
        self._storage = Storage(home)
        self.instance: DagsterInstance = self._storage.instance
        self._plans: dict[object, tuple[JobDefinition, Any]] = {}
        self._schedules: Any = None
        contain_ops()

    def reset(self, steps: Steps, spawn: Spawn) -> None:
        self._storage.empty()
        self._executor = partial(SideBySide, steps, spawn, pools=Pools(steps, self._deployment))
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

    def create_run(self, job_name: str, request: RunRequest) -> Request:
        assets = frozenset(request.asset_selection) if request.asset_selection else None
        whole = self.repository.get_job(job_name)
        given = request.run_config or whole.run_config or {}
        config = {key: value for key, value in given.items() if key != "execution"}
        if "console" in whole.loggers:  # the event log has it all
            config["loggers"] = {"console": {"config": {"log_level": "CRITICAL"}}}
        if (key := (job_name, assets, repr(given))) not in self._plans:
            job = whole.get_subset(asset_selection=assets) if assets else whole
            execution = _execution(job, given)
            job = job.with_executor_def(executor(name="harness")(lambda _: self._executor(execution)))
            self._plans[key] = job, create_execution_plan(job, config)
        job, plan = self._plans[key]
        run = self.instance.create_run_for_job(
            job, plan, run_config=config, tags={**job.run_tags, **request.tags}, asset_selection=assets
        )
        pools = frozenset(filter(None, map(pool_of, plan.steps)))
        return Request(
            run, pools, lambda: deque(execute_run_iterator(InMemoryJob(job), run, self.instance), 0).clear()
        )

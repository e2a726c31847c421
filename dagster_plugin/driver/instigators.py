"""When the daemon would next evaluate each schedule and sensor."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto

from dagster import (
    AssetSensorDefinition,
    AutomationConditionSensorDefinition,
    MultiAssetSensorDefinition,
    RunStatusSensorDefinition,
    ScheduleDefinition,
    SensorDefinition,
)

from dagster_plugin.driver.internals import Engine, target_of
from dagster_plugin.driver.subject import Job, Subject
from dagster_plugin.jobs.triggers import DAEMON_LOOP
from dagster_plugin.tags import INTERVAL_SENSOR, RETRY_SENSOR
from flake_orch.errors import Unsupported
from flake_orch.harness.play.matching import passed_over
from flake_orch.harness.play.world import World
from flake_orch.model import Name

REACTIVE = (RunStatusSensorDefinition, AssetSensorDefinition, MultiAssetSensorDefinition)


class Role(Enum):
    RETRIES = auto()  # ours; polled whenever a run ends, since until then it finds nothing
    INTERVAL = auto()  # ours; polled halfway and then on time, rather than every few seconds for days
    TRIGGER = auto()  # any other that begins a graph's runs
    FOLLOWER = auto()  # reacts to other runs, and so is polled only around them


@dataclass(eq=False)
class Instigator:
    definition: ScheduleDefinition | SensorDefinition
    job: Job | None
    role: Role
    started: float | None = None
    due: float = math.inf
    ticks: Iterator[datetime] = field(default_factory=lambda: iter(()))
    tick: datetime | None = None
    cursor: str | None = None
    evaluated: float | None = None
    keys: list[str] = field(default_factory=list)

    @property
    def root(self) -> Name | None:
        return self.job.root if self.job else None

    def switch_on(self, engine: Engine, now: float) -> None:
        self.started = self.due = now
        if isinstance(self.definition, ScheduleDefinition):
            self.ticks = engine.start_schedule(self.definition, now)
            self.plan(now)

    def plan(self, now: float) -> None:
        if isinstance(self.definition, ScheduleDefinition):
            self.tick = next(self.ticks)
            self.due = self.tick.timestamp()
        elif self.role is Role.RETRIES:
            self.due = math.inf
        elif self.role is Role.INTERVAL and self.cursor:
            due = json.loads(self.cursor)["due"]
            self.due = due if self.evaluated != self.started else (now + due) // 2
        else:
            period = max(self.definition.minimum_interval_seconds or 0, DAEMON_LOOP)
            self.due = now + period - (now - (self.started or 0)) % period


def instigators(engine: Engine, subject: Subject, world: World) -> list[Instigator]:
    """Those to evaluate, in order: a retry goes before a tick."""
    found = []
    every: list[SensorDefinition | ScheduleDefinition]
    every = [*engine.repository.sensor_defs, *engine.repository.schedule_defs]
    for each in every:
        if passed_over(world.project, each.name):
            continue
        if isinstance(each, AutomationConditionSensorDefinition):
            raise Unsupported(
                f"Dagster's automation conditions; if they start no task, list {each.name} under "
                "[check] pass_over"
            )
        job = subject.jobs.get(target_of(each) or "")
        if job and subject.unrelated(job):
            world.note(f"dagster: job {job.name} matches no task, so {each.name} was left stopped")
        else:
            found.append(Instigator(each, job, _role(each, job)))
    return sorted(found, key=lambda each: each.role is not Role.RETRIES)


def _role(definition: ScheduleDefinition | SensorDefinition, job: Job | None) -> Role:
    if isinstance(definition, REACTIVE) or job is None:
        return Role.FOLLOWER
    if isinstance(definition, SensorDefinition) and job.root and not job.starts:  # the rest of a graph
        return Role.FOLLOWER
    ours = {f"{job.name}_{RETRY_SENSOR}": Role.RETRIES, f"{job.name}_{INTERVAL_SENSOR}": Role.INTERVAL}
    return ours.get(definition.name, Role.TRIGGER) if job.translation else Role.TRIGGER

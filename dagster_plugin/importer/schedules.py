"""What starts a job, and what each of its runs is given: config and a partition."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import time_machine
from dagster import JobDefinition, RunRequest, ScheduleDefinition, TimeWindowPartitionsDefinition

from flake_orch.migrate.flows import run_dates
from flake_orch.migrate.flows.clock import INSTANTS
from flake_orch.migrate.flows.dates import Moment
from flake_orch.migrate.flows.flow import Flow
from flake_orch.migrate.flows.schedules import cron_schedule
from flake_orch.migrate.recording.recorder import Outcome, record
from flake_orch.migrate.report import changed
from flake_orch.usercode.marks import NotConvertible, is_marked
from flake_orch.usercode.sandbox import refuse

_UNITS = {"HOURLY": "hour", "DAILY": "day", "WEEKLY": "week", "MONTHLY": "month"}


class Instant(Moment):
    """Dagster checks types, so its dates are written as plain strings."""

    def strftime(self, pattern: str, label: str = "") -> Any:
        return str(super().strftime(pattern, label))

    def __deepcopy__(self, _: object) -> Instant:
        return self


class _Tick(Instant):
    """Every tick to come is later than a date that has passed."""

    def __gt__(self, other: object) -> bool:
        passed = isinstance(other, datetime) and other.timestamp() < _LOADED
        return passed or self._undecidable()

    def __lt__(self, other: object) -> bool:
        return not self > other

    __ge__, __le__ = __gt__, __lt__


_LOADED = datetime.now(UTC).timestamp()


class Partition:
    """The last one that is complete when a run is due, which is what Dagster's own schedule asks for."""

    def __init__(self, partitions: Any) -> None:
        timed = isinstance(partitions, TimeWindowPartitionsDefinition) and partitions.schedule_type
        if not timed or partitions.end or getattr(partitions, "exclusions", None):
            raise NotConvertible("its partitions are not every hour, day, week or month, and a task has none")
        unit, zone = _UNITS[partitions.schedule_type.value], partitions.timezone
        hourly, day = unit == "hour", partitions.day_offset if unit in ("week", "month") else 0
        offset = timedelta(
            days=day - 1 if unit == "month" else 0,
            hours=0 if hourly else partitions.hour_offset,
            minutes=partitions.minute_offset,
        )
        if hourly and zone != "UTC":
            raise NotConvertible("its partitions are hours in a zone other than UTC")
        local = run_dates.shifted(run_dates.rezoned(run_dates.SCHEDULED, "UTC", zone), -offset)
        begun = f"DATE_TRUNC({'day' if unit == 'week' else unit}, {local})"
        if unit == "week":
            begun = f"DATEADD(day, -MOD(DAYOFWEEKISO({local}) + {7 - day}, 7), {begun})"
        start = run_dates.shifted(f"DATEADD({unit}, {partitions.end_offset - 1}, {begun})", offset)
        self.interval_start = run_dates.rezoned(start, zone, "UTC")
        opening = Instant("partition", lambda: run_dates.LOGICAL_DATE).in_timezone(zone)
        self.window = _Window(opening, opening.add(**{f"{unit}s": 1}))
        self._format = partitions.fmt

    @property
    def key(self) -> Any:
        return self.window.start.strftime(self._format)


class _Window(tuple[Moment, Moment]):
    def __new__(cls, start: Moment, end: Moment) -> _Window:
        return super().__new__(cls, (start, end))

    start, end = property(lambda self: self[0]), property(lambda self: self[1])


class _Context(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        return refuse(f"context.{name}")


def read_schedule(schedule: ScheduleDefinition, job: JobDefinition, flow: Flow) -> Mapping[str, Any]:
    """Returns the config of its runs. Its function is run, and must ask for one run at every tick."""
    if not isinstance(schedule.cron_schedule, str):
        raise NotConvertible("it has several schedules, and a task has one")
    zone = schedule.execution_timezone or "UTC"
    text, note = cron_schedule(schedule.cron_schedule, zone)
    function: Any = getattr(schedule._execution_fn, "wrapped_fn", schedule._execution_fn)
    notes, config = [note], {}
    if not getattr(schedule._execution_fn, "decorated_fn", function).__module__.endswith(
        "partitioned_schedule"
    ):
        if job.partitions_def:
            raise NotConvertible(f"Python chooses the partition for each tick of {schedule.name}")
        config = _config(schedule.name, partial(_request, function, zone, job, notes))
    flow.schedule = text
    flow.notes += notes
    return config


def _config(name: str, request: Any) -> Any:
    try:
        run = record(request)
        for instant in INSTANTS if run.reads_clock else ():
            with time_machine.travel(instant.replace(tzinfo=UTC), tick=False):
                record(request)
    except NotConvertible as error:
        raise NotConvertible(f"Python decides whether a tick of {name} starts a run: {error}") from None
    key, config = run.results[0]
    if run.sends or run.conditions or (key and not (is_marked(key) or run.reads_clock)):
        raise NotConvertible(f"{name} sends SQL of its own, or has one run key for all its ticks")
    return config


def _request(function: Any, zone: str, job: JobDefinition, notes: list[Any]) -> Outcome:
    def run_inside(other: JobDefinition, *_: object, **__: object) -> None:
        if other.name != job.name:
            refuse(f"to run the job {other.name}")
        notes.append(
            changed(
                "schedule's function", "it also ran the job itself, so a tick now runs it once, not twice"
            )
        )

    tick = _Tick("tick", lambda: run_dates.rezoned(run_dates.SCHEDULED, "UTC", zone), zone)
    context = _Context(scheduled_execution_time=tick, log=logging.getLogger("recorded"), resources=None)
    with patch.object(JobDefinition, "execute_in_process", run_inside):
        made = function(context)
        asked = [made] if isinstance(made, RunRequest | None) else list(made)
    if len(asked) != 1 or not isinstance(request := asked[0], RunRequest):
        raise NotConvertible("it does not ask for exactly one")
    if request.asset_selection or request.partition_key or request.stale_assets_only:
        raise NotConvertible("it asks for a part of the job")
    if request.run_key:
        notes.append(changed("run_key", "every tick starts a run, even if an earlier one had its key"))
    return Outcome((request.run_key, request.run_config))

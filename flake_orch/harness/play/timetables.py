"""Where the fire times of a user's own schedule depart from the task's, over years."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import islice, zip_longest
from zoneinfo import ZoneInfo

from flake_orch.harness.play.driver import Driver
from flake_orch.harness.play.setting import Setting
from flake_orch.harness.scenario import Scenario
from flake_orch.model import Cron, Name, Schedule

TIMETABLES = Scenario("timetables", 0, generated=True)  # asks a backend for nothing but this
YEARS = 4
DAILY = 400  # days that are each sampled, among them a leap day; after that, one in ten
WALKED = 1500  # ticks in a row, which is a whole day of any cron
_DAY = timedelta(days=1)
Ticks = Callable[[datetime], Iterator[datetime] | None]


def departures(world: Setting, driver: Driver) -> dict[Name, list[datetime]]:
    """For each root, the first instant that only one side has; and the first at a clock change."""
    found: dict[Name, list[datetime]] = {}
    ticks = getattr(driver, "ticks", None) if world.scenario == TIMETABLES else None
    for root in (graph.root for graph in world.project.graphs):
        if ticks and root.schedule:
            first: dict[bool, datetime] = {}
            for instant in unshared(root.schedule, partial(ticks, root.name), world.scenario.start):
                first.setdefault(bool(clock_change(root.schedule, instant)), instant)
                if False in first:
                    break
            found[root.name] = list(first.values())
    return found


def clock_change(schedule: Schedule, instant: datetime) -> timedelta:
    """By how much the schedule's clocks are moved within hours of the instant."""
    zone = ZoneInfo(schedule.zone if isinstance(schedule, Cron) else "UTC")
    before, after = ((instant + timedelta(hours=n)).astimezone(zone).utcoffset() for n in (-3, 3))
    return (after or timedelta()) - (before or timedelta())


def unshared(schedule: Schedule, theirs: Ticks, start: datetime) -> Iterator[datetime]:
    """Every tick is compared at first. A frequent schedule is then sampled, at a shifting hour."""
    end, after, count = start + YEARS * 366 * _DAY, start, WALKED
    while after < end and (given := theirs(after)) is not None:
        reached = after
        for mine, yours in islice(zip_longest(schedule.ticks(after, start), given), count):
            reached = min(each for each in (mine, yours) if each)
            if reached > end:
                return
            if mine != yours:
                yield reached
                break
        else:
            if reached == after:  # neither fires again
                return
            count = 1
            stride = _DAY if after < start + DAILY * _DAY else 10 * _DAY
            reached = max(reached, after + stride - timedelta(minutes=67))
        # From one of the task's own ticks, since an interval counts from the last.
        after = (
            reached if isinstance(schedule, Cron) else next(schedule.ticks(reached - _DAY / 86_400, start))
        )

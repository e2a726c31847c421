"""Dates that Python takes from its clock, as SQL over Snowflake's.

A step is read with the clock stopped at many instants. It converts if all that ever changes is dates, each a
fixed length of time or number of months from the clock.
"""

from __future__ import annotations

import calendar
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from flake_orch.migrate.flows.flow import Assertion, FlowStep
from flake_orch.migrate.flows.run_dates import CLOCK, formatted, shifted
from flake_orch.migrate.report import changed
from flake_orch.usercode.marks import Mark, NotConvertible

# In UTC. They have every month, day of the month, weekday and hour, and both ends of a day and of a year.
INSTANTS = (
    *(datetime(2032 + n % 3, n % 12 + 1, n, n % 24, n + 7, n + 13, 1001 * n) for n in range(1, 32)),
    datetime(2032, 2, 29, 0, 0, 0, 1),
    datetime(2033, 1, 1, 0, 0, 0, 1),
    datetime(2033, 3, 31, 23, 59, 59, 999_999),
    datetime(2033, 12, 31, 23, 59, 59, 999_999),
)
DIFFERS = "Python builds its SQL from the clock, or by chance, so it differs each time"
_DATE = re.compile(
    r"(?<!\d)(\d{4})(?:[-/_]?(\d\d)(?:[-/_]?(\d\d)(?:[ T](\d\d):(\d\d):(\d\d)(?:\.(\d{6}))?)?)?)?(?!\d)"
)
_DIRECTIVES = ("%Y", "%m", "%d", "%H", "%M", "%S", "%f")
_LEAST = (1, 1, 1, 0, 0, 0, 0)


def texts(step: FlowStep) -> list[str]:
    return [*step.sql, *(text for assertion in step.assertions for text in assertion)]


def undated(text: str) -> str:
    return _DATE.sub("\0", text)


def follow(step: FlowStep, readings: Sequence[FlowStep | None]) -> None:
    """Put marks in place of the dates that follow the clock. There is a reading for each of `INSTANTS`."""
    own, seen = (
        texts(step),
        [texts(each) for each in readings if each and not each.obstacle and each.layout == step.layout],
    )
    if len(seen) < len(INSTANTS) or any(len(each) != len(own) for each in seen):
        raise NotConvertible(DIFFERS)
    marked = [_marked(text, versions) for text, *versions in zip(own, *seen, strict=True)]
    if marked != own:
        step.sql, rest = marked[: len(step.sql)], marked[len(step.sql) :]
        step.assertions = list(map(Assertion, rest[::2], rest[1::2]))
        how = (
            "dates that Python took from its clock now come from Snowflake's as the task starts, in UTC, "
            "even in a backfill. "
            f"Review them: they were worked out by reading the step at {len(INSTANTS)} times"
        )
        step.notes.append(changed("clock", how))


def _marked(text: str, versions: list[str]) -> str:
    if any(undated(each) != undated(text) for each in versions):
        raise NotConvertible(DIFFERS)
    dates = zip(*map(_DATE.finditer, versions), strict=True)
    return _DATE.sub(lambda own: _date(own, next(dates)), text)


def _date(own: re.Match[str], seen: Sequence[re.Match[str]]) -> str:
    varying = [n for n in range(len(_DIRECTIVES)) if len({each[n + 1] for each in seen}) > 1]
    pattern = own[0]
    for n in (n for n in reversed(varying) if own[n + 1]):
        start, end = (at - own.start() for at in own.span(n + 1))
        pattern = pattern[:start] + _DIRECTIVES[n] + pattern[end:]
    for months, by in _offsets(seen[0], varying[-1] + 1) if varying else [(0, timedelta())]:
        expected = [(_months_on(instant, months) + by).strftime(pattern) for instant in INSTANTS]
        if expected == [each[0] for each in seen]:
            moved = shifted(f"DATEADD(month, {months}, {CLOCK})" if months else CLOCK, by)
            return str(Mark("clock", formatted(moved, pattern))) if varying else own[0]
    raise NotConvertible(DIFFERS)


def _offsets(first: re.Match[str], fields: int) -> list[tuple[int, timedelta]]:
    """How far from the clock the first reading's date may be, if that many of its fields count."""
    clock = (*INSTANTS[0].timetuple()[:6], INSTANTS[0].microsecond)
    try:
        date, now = (
            datetime(*map(int, each[:fields]), *_LEAST[fields:])  # type: ignore[arg-type]
            for each in (first.groups("1"), clock)
        )
    except ValueError:
        return []
    months = (date.year - now.year) * 12 + date.month - now.month
    if abs(months) > 12_000:  # it only looks like a date
        return []
    return [(months, timedelta()), (0, date - now)]


def _months_on(instant: datetime, months: int) -> datetime:
    """As DATEADD does, and Python's libraries."""
    year, month = divmod(instant.year * 12 + instant.month - 1 + months, 12)
    return instant.replace(year, month + 1, min(instant.day, calendar.monthrange(year, month + 1)[1]))

"""The dates of a run, as SQL over the time for which its graph was scheduled."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from flake_orch.model import Cron, Interval, Schedule
from flake_orch.sql.scheduled_time import GET_CONFIG, SCHEDULED_TIME
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.usercode.marks import NotConvertible

# Every instant here is a TIMESTAMP_NTZ in UTC.
SCHEDULED, LOGICAL_DATE, INTERVAL_START = f":{SCHEDULED_TIME}", ":logical_date", ":data_interval_start"
CLOCK = ":started_at"
_OF_THE_GRAPH = "SYSTEM$TASK_RUNTIME_INFO('CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP')"
_FORMATS = {
    "Y": "YYYY",
    "y": "YY",
    "m": "MM",
    "d": "DD",
    "H": "HH24",
    "I": "HH12",
    "M": "MI",
    "S": "SS",
    "f": "FF6",
    "b": "MON",
    "B": "MMMM",
    "a": "DY",
    "F": "YYYY-MM-DD",
    "T": "HH24:MI:SS",
}
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_PLACES: dict[str, Callable[[datetime], int]] = {
    "DAYOFWEEKISO({0})": datetime.isoweekday,
    "HOUR({0}) * 100 + MINUTE({0})": lambda tick: tick.hour * 100 + tick.minute,
    "DAYOFWEEKISO({0}) * 10000 + HOUR({0}) * 100 + MINUTE({0})": lambda tick: int(f"{tick:%u%H%M}"),
    "MONTH({0})": lambda tick: tick.month,
}


def declarations(sql: str, interval_start: str) -> dict[str, str]:
    """The variables that `sql` needs, by the key of CONFIG that overrides each."""

    def given(variable: str) -> str:
        return f"NULLIF({GET_CONFIG}('{variable[1:]}'), '')"

    def in_utc(text: str) -> str:
        return f"CONVERT_TIMEZONE('UTC', {text}::TIMESTAMP_TZ)::TIMESTAMP_NTZ"

    values = {SCHEDULED: in_utc(f"COALESCE(\n    {given(SCHEDULED)},\n    {_OF_THE_GRAPH})")}
    for variable in (each for each in (LOGICAL_DATE, INTERVAL_START) if each in sql):
        values[variable] = f"COALESCE(\n    {in_utc(given(variable))},\n    {interval_start})"
    return {key[1:]: f"{key[1:]} TIMESTAMP_NTZ DEFAULT (SELECT {value})" for key, value in values.items()}


def formatted(instant: str, pattern: str) -> str:
    """As `strftime` writes it."""
    return f"TO_CHAR({instant}, {format_of(pattern)})"


def format_of(pattern: str) -> str:
    def element(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0] if re.fullmatch(r"[-:/. ]+", match[0]) else f'"{match[0]}"'
        if match[1] not in _FORMATS:
            raise NotConvertible(f"Snowflake has no date format for %{match[1]}")
        return _FORMATS[match[1]]

    if '"' in pattern:
        raise NotConvertible("a date format holds a double quote")
    return string_literal(re.sub(r"%(.?)|[^%]+", element, pattern))


def shifted(instant: str, by: timedelta) -> str:
    seconds = int(by.total_seconds())
    unit = next(unit for unit, size in _UNITS.items() if seconds % size == 0)
    return f"DATEADD({unit}, {seconds // _UNITS[unit]}, {instant})" if seconds else instant


def rezoned(instant: str, old: str, new: str) -> str:
    return (
        instant
        if old == new
        else f"CONVERT_TIMEZONE({string_literal(old)}, {string_literal(new)}, {instant})"
    )


def previous_tick(instant: str, schedule: Schedule) -> str:
    """For an instant that is itself a tick."""
    if isinstance(schedule, Interval):
        return shifted(instant, -timedelta(seconds=schedule.seconds))
    ticks = _sample(schedule)
    zone = "UTC" if len(schedule.hours) == 24 and not (schedule.days or schedule.weekdays) else schedule.zone
    local, pairs = rezoned(instant, "UTC", zone), list(itertools.pairwise(ticks))
    monthly = len({(tick.day, tick.time()) for tick in ticks}) == 1
    gaps = [
        (b, (b.year - a.year) * 12 + b.month - a.month if monthly else int((b - a).total_seconds()) // 60)
        for a, b in pairs
    ]
    unit, usual = "month" if monthly else "minute", gaps[0][1]
    if all(gap == usual for _, gap in gaps):
        back = f"DATEADD(month, {-usual}, {local})" if monthly else shifted(local, -timedelta(minutes=usual))
        return rezoned(back, zone, "UTC")
    for place, of in _PLACES.items():
        table = sorted({(of(tick), gap) for tick, gap in gaps})
        if len(dict(table)) == len(table):
            usual = max({gap for _, gap in table}, key=[gap for _, gap in table].count)
            cases = "".join(f"{key}, {gap}, " for key, gap in table if gap != usual)
            return rezoned(
                f"DATEADD({unit}, -DECODE({place.format(local)}, {cases}{usual}), {local})", zone, "UTC"
            )
    raise _uneven(schedule)


def _uneven(schedule: Cron) -> NotConvertible:
    return NotConvertible(f"it needs the tick before its own, and those of {schedule.text!r} are too uneven")


def _sample(schedule: Cron) -> list[datetime]:
    """Wall-clock ticks over enough time to show every gap."""
    by_date = schedule.days or schedule.last_day or schedule.last_weekdays or len(schedule.months) < 12
    start = datetime(2023, 1, 1, tzinfo=UTC)
    end = start + timedelta(days=1500 if by_date else 15)
    ticks = itertools.takewhile(end.__gt__, replace(schedule, zone="UTC").ticks(start))
    found = list(itertools.islice(ticks, 50_000))
    if not 1 < len(found) < 50_000:
        raise _uneven(schedule)
    return found

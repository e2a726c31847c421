"""A Snowflake cron schedule as Dagster ticks. Dagster's cron differs on `L`, steps and clock changes."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from flake_orch.model import Cron


def _field(values: set[int] | tuple[int, ...], size: int) -> str:
    return "*" if len(values) in (0, size) else ",".join(map(str, sorted(values)))


def dagster_cron(cron: Cron) -> tuple[str, str]:
    """A cron string and zone that tick at least whenever `cron` does. `fires` weeds out the rest."""
    zone, this_year = ZoneInfo(cron.zone), datetime(datetime.now(UTC).year, 1, 1, tzinfo=UTC)
    offsets = {
        (this_year + timedelta(days=days)).astimezone(zone).utcoffset() or timedelta()
        for days in range(0, 740, 10)
    }
    minutes, hours = _field(cron.minutes, 60), _field(cron.hours, 24)
    if len(offsets) > 1 and (min(cron.hours) <= 4 or max(cron.hours) >= 22):
        # Clocks change in these hours, so tick in UTC, at both offsets.
        times = {
            (h * 60 + m - offset // timedelta(minutes=1)) % 1440
            for h in cron.hours
            for m in cron.minutes
            for offset in offsets
        }
        return f"{_field({t % 60 for t in times}, 60)} {_field({t // 60 for t in times}, 24)} * * *", "UTC"
    simple = not (cron.last_day or cron.last_weekdays or (cron.days and cron.weekdays))
    days, weekdays = (_field(cron.days, 31), _field(cron.weekdays, 7)) if simple else ("*", "*")
    months = (
        _field(cron.months, 12) if max(cron.days, default=0) <= 28 else "*"
    )  # Dagster refuses 30 February
    return f"{minutes} {hours} {days} {months} {weekdays}", cron.zone


def fires(cron: Cron, instant: datetime) -> bool:
    due = instant.astimezone(UTC)
    return next(cron.ticks(due - timedelta(seconds=1)), None) == due

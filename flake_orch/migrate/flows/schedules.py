"""An orchestrator's schedule as a task's SCHEDULE."""

from __future__ import annotations

import re
from datetime import timedelta

from flake_orch.errors import SqlError
from flake_orch.migrate.report import Note, changed, exact
from flake_orch.model import Cron, Schedule
from flake_orch.model.schedule import parse_schedule
from flake_orch.usercode.marks import NotConvertible, known

_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def cron_schedule(expression: str, zone: str) -> tuple[str, Note]:
    fields = _PRESETS.get(expression, known(expression, "schedule")).replace("?", "*").split()
    if len(fields) == 5:  # Snowflake has no weekday 7, and writes the last Friday as 5L (T-SCHED-8)
        fields[4] = ",".join(map(_weekday, fields[4].upper().split(",")))
    schedule = _parsed(f"USING CRON {' '.join(fields)} {'UTC' if zone == '+00:00' else zone}")
    assert isinstance(schedule, Cron)
    if schedule.zone != "UTC" and len(schedule.hours) < 24 and min(schedule.hours) < 4:
        how = "where the clocks change, a repeated time now fires twice, and a missing one not at all"
        return schedule.text, changed("schedule", how)
    return schedule.text, exact("schedule")


def _weekday(item: str) -> str:
    if match := re.fullmatch(r"([0-6])-7", item):
        return f"{match[1]}-6,0"
    return re.sub(r"^L(\w+)$", r"\1L", "0" if item == "7" else item)


def interval_schedule(length: timedelta) -> tuple[str, Note]:
    seconds = round(length.total_seconds())
    text = f"{seconds} SECONDS" if seconds % 60 else f"{seconds // 60} MINUTES"
    return _parsed(text).text, changed("schedule", "its interval counts from the moment the root is resumed")


def _parsed(text: str) -> Schedule:
    try:
        return parse_schedule(text)
    except SqlError as error:
        raise NotConvertible(f"Snowflake refuses its schedule: {error.message}") from None

"""The session parameters that change what an expression means."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from flake_orch.errors import SqlError


class Settings(NamedTuple):
    timezone: str
    week_start: int
    week_of_year_policy: int
    two_digit_century_start: int
    timestamp_type_mapping: str
    timestamp_day_is_always_24h: bool
    binary_input_format: str
    binary_output_format: str
    date_input_format: str
    date_output_format: str
    time_input_format: str
    time_output_format: str
    timestamp_input_format: str
    timestamp_output_format: str
    timestamp_ntz_output_format: str
    timestamp_ltz_output_format: str
    timestamp_tz_output_format: str
    quoted_identifiers_ignore_case: bool
    json_indent: int
    strict_json_output: bool

    @property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone)


_KEYS = [name.upper() for name in Settings._fields]


def settings_of(parameter: Callable[[str], Any]) -> Settings:
    return Settings(*map(parameter, _KEYS))


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise SqlError(f"Unknown timezone: '{name}'", 100094, "22000") from None

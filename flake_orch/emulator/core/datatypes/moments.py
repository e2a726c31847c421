"""Times and timestamps with digits after the microsecond.

A constant keeps them. DuckDB cannot, so a value that has them is refused on its way there.
"""

from __future__ import annotations

from datetime import UTC, datetime, time, timedelta
from typing import Any

from flake_orch.errors import Unsupported

EPOCH = datetime(1970, 1, 1)
_END_OF_SECOND = (999_999_900, 999_999_990, 999_999_999)  # as in 9999-12-31 23:59:59.999999999


class _Timestamp(datetime):
    nanosecond = 0


class _Time(time):
    nanosecond = 0


def nanosecond(value: object) -> int:
    """The three digits after the microsecond."""
    return getattr(value, "nanosecond", 0)


def with_nanosecond(value: Any, digits: int) -> Any:
    if not digits or not isinstance(value, datetime | time):
        return value
    clock = (value.hour, value.minute, value.second, value.microsecond, value.tzinfo)
    found: _Time | _Timestamp
    if isinstance(value, datetime):
        found = _Timestamp(value.year, value.month, value.day, *clock, fold=value.fold)
    else:
        found = _Time(*clock)
    found.nanosecond = digits
    return found


def without_nanoseconds(value: Any) -> Any:
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    return time(value.hour, value.minute, value.second, value.microsecond)


def storable(value: Any) -> Any:
    """The last instant of a second is only a bound, and its last microsecond serves as well."""
    if not (digits := nanosecond(value)):
        return value
    if value.microsecond * 1000 + digits not in _END_OF_SECOND:
        written = f"{value.replace(tzinfo=None).isoformat(timespec='microseconds')}{digits:03}"
        raise Unsupported(f"nanoseconds, as in {written}; cast to a type of precision 6 to drop them")
    return without_nanoseconds(value)


def epoch_nanos(value: datetime | time) -> int:
    moment = value if isinstance(value, datetime) else datetime.combine(EPOCH, value)
    elapsed = moment - (EPOCH.replace(tzinfo=UTC) if moment.tzinfo else EPOCH)
    return elapsed // timedelta(microseconds=1) * 1000 + nanosecond(value)

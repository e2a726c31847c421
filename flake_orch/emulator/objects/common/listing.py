"""Metadata tables are written as a line of column names, and their rows as dictionaries."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import DAY
from flake_orch.emulator.core.result import Field, Row
from flake_orch.emulator.core.settings import settings_of
from flake_orch.emulator.core.types import (
    ARRAY,
    BOOLEAN,
    FLOAT,
    INTEGER,
    OBJECT,
    TIMESTAMP_LTZ,
    TIMESTAMP_NTZ,
    VARCHAR,
)
from flake_orch.emulator.query.library.conversions import convert
from flake_orch.emulator.sessions.session import Session

Entry = dict[str, Any]
Table = tuple[Sequence[Field], Sequence[Row]]
MAX_ROWS = 10_000
_TYPES = {"": VARCHAR, "int": INTEGER, "time": TIMESTAMP_LTZ, "ntz": TIMESTAMP_NTZ, "bool": BOOLEAN}
_TYPES |= {"float": FLOAT, "array": ARRAY, "object": OBJECT}


def columns(names: str) -> list[Field]:
    """Each name is text, unless a type follows it, as in `ROWS:int`."""
    return [Field(name, _TYPES[kind]) for name, _, kind in (each.partition(":") for each in names.split())]


def tabulate(fields: Sequence[Field], entries: Iterable[Entry]) -> Table:
    """What an entry leaves out is NULL."""
    names = [each.name for each in fields]
    return fields, [tuple(map(entry.get, names)) for entry in entries]


def row_limit(given: int) -> int:
    if not (str(given).isdecimal() and 1 <= int(given) <= MAX_ROWS):
        raise errors.compilation(f"RESULT_LIMIT must be between 1 and {MAX_ROWS}.", 1008, "22023")
    return int(given)


def time_range(session: Session, start: date | str | None, end: date | str | None) -> tuple[float, float]:
    """The span that a history function is asked for."""
    oldest = session.clock.now - 7 * DAY
    first = oldest if start is None else seconds(session, start)
    if first < oldest:
        raise errors.compilation("Cannot retrieve data from more than 7 days ago.", 90202, "22023")
    return first, float("inf") if end is None else seconds(session, end)


def seconds(session: Session, value: date | str) -> float:
    return float(convert(value, TIMESTAMP_LTZ, settings_of(session.parameter)).timestamp())

"""Python values into statements, as the connector puts them there."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from flake_orch.emulator.clients.submission import Binds
from flake_orch.emulator.core.types import SqlType, constant
from flake_orch.errors import SqlError
from flake_orch.sql.syntax.tokens import Cursor, string_literal

Params = Sequence[Any] | Mapping[str, Any]
_BINDABLE = (type(None), int, float, Decimal, str, bytes, bytearray, date, time)


def _plain(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        value = value.item()
    if not isinstance(value, _BINDABLE):
        raise SqlError(f"Binding data in type ({type(value).__name__.lower()}) is not supported.", 255001)
    return value


def _written(value: Any) -> str:
    """With pyformat, dates and times reach Snowflake as strings."""
    if isinstance(value, list | tuple):
        return ",".join(map(_written, value))
    value = _plain(value)
    if isinstance(value, date | time):
        return string_literal(value.isoformat(" ") if isinstance(value, datetime) else value.isoformat())
    text = repr(value) if isinstance(value, float) and math.isfinite(value) else constant(value)
    return f" {text}" if text.startswith("-") else text  # after a minus sign it would start a comment


def interpolate(command: str, params: Any) -> str:
    """The pyformat and format styles."""
    if isinstance(params, Mapping):
        values: Any = {key: _written(value) for key, value in params.items()}
    else:
        values = tuple(map(_written, params if isinstance(params, list | tuple) else [params]))
    return command % values if values else command


def interpolate_rows(command: str, rows: Sequence[Params]) -> str:
    """One INSERT for all the rows."""
    cursor = Cursor(command)
    head = cursor.until("VALUES")
    if not cursor.accept("VALUES"):
        raise SqlError("Failed to rewrite multi-row insert", 252001)
    row = cursor.rest().rstrip(";")
    return f"{head} VALUES {', '.join(interpolate(row, params) for params in rows)}"


def positional(params: Params) -> Binds:
    """The qmark and numeric styles."""
    if not isinstance(params, list | tuple):
        raise SqlError(f"Binding parameters must be a list: {params}", 252004)
    return {str(position): _bound(value) for position, value in enumerate(params, 1)}


def _bound(value: Any) -> str:
    """A pair names its Snowflake type. Without one, a datetime loses its zone."""
    kind, value = value if isinstance(value, tuple) and len(value) == 2 else ("TIMESTAMP_NTZ", value)
    if isinstance(value, datetime) and (offset := value.utcoffset()) is not None and kind == "TIMESTAMP_NTZ":
        value = value.replace(tzinfo=None) - offset
    return constant(_plain(value), SqlType(kind) if kind == "TIMESTAMP_TZ" else None)

"""Results in the connector's formats."""

from __future__ import annotations

import base64
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from flake_orch.emulator.core.result import Field, Result, StatementType
from flake_orch.emulator.core.types import epoch_micros

_FIRST_DAY = date(1970, 1, 1)
_WIRE_TYPES = {"NUMBER": "fixed", "FLOAT": "real", "VARCHAR": "text"}


def _seconds(value: datetime) -> str:
    return f"{Decimal(epoch_micros(value)).scaleb(-6):.9f}"


def _time(value: time) -> str:
    return _seconds(datetime.combine(_FIRST_DAY, value))


def _date(value: date) -> str:
    return str((value - _FIRST_DAY).days)


_ENCODERS: dict[str, Callable[[Any], str]] = {
    "NUMBER": lambda value: f"{Decimal(value):f}",
    "BOOLEAN": lambda value: "1" if value else "0",
    "BINARY": lambda value: value.hex(),
    "DATE": _date,
    "TIME": _time,
    "TIMESTAMP_NTZ": _seconds,
    "TIMESTAMP_LTZ": _seconds,
    "TIMESTAMP_TZ": lambda value: f"{_seconds(value)} {1440 + value.utcoffset() // timedelta(minutes=1)}",
}


def row_type(field: Field) -> dict[str, Any]:
    name, precision, scale = field.type[:3]
    sized = name in ("VARCHAR", "BINARY")
    return {
        "name": field.name,
        "type": _WIRE_TYPES.get(name, name.lower()),
        "nullable": True,
        "length": precision if sized else None,
        "byteLength": precision if sized else None,
        "precision": precision if name == "NUMBER" else 0 if name.startswith("TIME") else None,
        "scale": 9 if name.startswith("TIME") else scale,
    }


def encode_result(result: Result, arrow: bool = False) -> dict[str, Any]:
    """Only a query's rows go as Arrow: the connector reads DML counts from JSON."""
    row_types, rows = [row_type(field) for field in result.fields], result.rows
    data = {
        "rowtype": row_types,
        "total": len(rows),
        "returned": len(rows),
        "statementTypeId": int(result.type),
    }
    if arrow and result.type is StatementType.SELECT:
        from flake_orch.emulator.clients.server.arrow import encode_arrow

        encoded = base64.b64encode(encode_arrow(row_types, rows)).decode() if rows else ""
        return data | {"queryResultFormat": "arrow", "rowsetBase64": encoded}
    encoders = [_ENCODERS.get(field.type.name, str) for field in result.fields]
    texts = [[None if v is None else e(v) for e, v in zip(encoders, row, strict=True)] for row in rows]
    return data | {"queryResultFormat": "json", "rowset": texts}

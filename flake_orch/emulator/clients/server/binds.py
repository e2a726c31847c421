"""Server-side binds, from the connector's format to SQL constants."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from flake_orch.emulator.clients.submission import Binds
from flake_orch.emulator.core.datatypes.moments import storable, with_nanosecond
from flake_orch.emulator.core.types import SqlType, constant
from flake_orch.errors import SqlError

_EPOCH = datetime(1970, 1, 1)


def _moment(nanoseconds: str) -> datetime:
    micros, rest = divmod(int(nanoseconds), 1000)
    moment: datetime = storable(with_nanosecond(_EPOCH + timedelta(microseconds=micros), rest))
    return moment


def _zoned(text: str) -> datetime:
    nanoseconds, _, offset = text.partition(" ")  # connector 5 leaves the offset out
    return (
        _moment(nanoseconds)
        .replace(tzinfo=UTC)
        .astimezone(timezone(timedelta(minutes=int(offset or 1440) - 1440)))
    )


_DECODERS: dict[str, Callable[[str], object]] = {
    "FIXED": Decimal,
    "REAL": float,
    "BOOLEAN": lambda text: text.lower() in ("true", "1"),
    "BINARY": bytes.fromhex,
    "DATE": lambda text: (_EPOCH + timedelta(milliseconds=int(text))).date(),
    "TIME": lambda text: _moment(text).time(),
    "TIMESTAMP_NTZ": _moment,
    "TIMESTAMP_LTZ": lambda text: _moment(text).replace(tzinfo=UTC),
    "TIMESTAMP_TZ": _zoned,
}


def _constant(kind: str, text: object) -> str:
    try:
        value = None if text is None else _DECODERS.get(kind, str)(str(text))
        return constant(value, SqlType(kind) if kind == "TIMESTAMP_TZ" else None)
    except (ValueError, ArithmeticError):
        raise SqlError(f"Invalid bind value ({text}) for type ({kind}).", 2086, "42601") from None


def decode_binds(bindings: Mapping[str, Mapping[str, Any]]) -> list[Binds]:
    """One set of binds for each row. A bulk insert sends a list for each position."""
    columns = []
    positions = sorted(bindings, key=lambda key: (len(key), key))
    for position in positions:
        kind, value = str(bindings[position]["type"]).upper(), bindings[position]["value"]
        columns.append([_constant(kind, each) for each in (value if isinstance(value, list) else [value])])
    if len({len(column) for column in columns}) > 1:
        raise SqlError("Arrays of bind values differ in length.", 2086, "42601")
    return [dict(zip(positions, row, strict=True)) for row in zip(*columns, strict=True)]

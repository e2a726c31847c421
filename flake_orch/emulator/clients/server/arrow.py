"""Results in Snowflake's Arrow layout, which the connector needs for pandas."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from flake_orch.emulator.core.types import epoch_micros
from flake_orch.emulator.query.library.number_formats import EXACT

_PLAIN = {"real": pa.float64(), "boolean": pa.bool_(), "binary": pa.binary(), "date": pa.date32()}
_INSTANT = [("epoch", pa.int64()), ("fraction", pa.int32())]


def _fixed(values: Sequence[Any], scale: int) -> pa.Array:
    """Scaled integers where they fit, as Snowflake sends them: pandas then gets numbers, not objects."""
    scaled = [v if v is None else int(EXACT.scaleb(v, scale)) for v in values] if scale else values
    try:
        return pa.array(scaled, pa.int64())
    except (OverflowError, pa.ArrowInvalid):
        return pa.array(values, pa.decimal128(38, scale))


def _instant(value: datetime) -> tuple[int, int]:
    seconds, micros = divmod(epoch_micros(value), 10**6)
    return seconds, micros * 1000


def _column(values: Sequence[Any], kind: str, scale: int) -> pa.Array:
    if kind == "fixed":
        return _fixed(values, scale)
    if kind in _PLAIN:
        return pa.array(values, _PLAIN[kind])
    if kind == "time":
        return pa.array(values, pa.time64("ns")).view(pa.int64())
    if kind == "timestamp_tz":
        parts = [v and (*_instant(v), 1440 + v.utcoffset() // timedelta(minutes=1)) for v in values]
        return pa.array(parts, pa.struct([*_INSTANT, ("timezone", pa.int32())]))
    if kind.startswith("timestamp"):
        return pa.array([v and _instant(v) for v in values], pa.struct(_INSTANT))
    return pa.array([v if v is None else str(v) for v in values], pa.string())


def encode_arrow(row_types: Sequence[dict[str, Any]], rows: Sequence[Sequence[Any]]) -> bytes:
    fields, arrays = [], []
    for index, row_type in enumerate(row_types):
        values = [row[index] for row in rows]
        kind, scale = row_type["type"], row_type["scale"] or 0
        arrays.append(array := _column(values, kind, scale))
        metadata = {
            "logicalType": kind.upper(),
            "precision": str(row_type["precision"] or 38),
            "scale": str(scale),
            "charLength": str(row_type["length"] or 0),
            "byteLength": str(row_type["byteLength"] or 16),
        }
        fields.append(pa.field(row_type["name"], array.type, metadata=metadata))
    sink, schema = pa.BufferOutputStream(), pa.schema(fields)
    with pa.ipc.new_stream(sink, schema) as writer:
        writer.write_batch(pa.record_batch(arrays, schema=schema))
    return bytes(sink.getvalue())

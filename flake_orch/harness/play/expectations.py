"""Hold a query's rows to the rows that a scenario expects, as a person would write them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

from flake_orch.emulator.core.result import Result
from flake_orch.harness.scenario import Expectation


def unmet(expectation: Expectation, result: Result) -> str | None:
    kinds = [field.type.name for field in result.fields]
    found = Counter(_row(kinds, row) for row in result.rows)
    if found == Counter(_row(kinds, row) for row in expectation.rows):
        return None
    place = f"{expectation.source}: " if expectation.source else ""
    return f"{place}{expectation.sql.strip()} gave {_show(result.rows)}, not {_show(expectation.rows)}"


def _row(kinds: list[str], row: Sequence[Any]) -> object:
    return tuple(map(_comparable, kinds, row)) if len(row) == len(kinds) else repr(row)


def _comparable(kind: str, value: Any) -> object:
    if value is None:
        return None
    with suppress(ValueError, ArithmeticError):
        if kind in ("VARIANT", "OBJECT", "ARRAY"):
            return json.dumps(
                json.loads(value) if isinstance(value, str) else value, sort_keys=True, default=str
            )
        if kind == "NUMBER":
            return Decimal(str(value))
        if kind == "FLOAT":
            return f"{float(str(value)):.12g}"
        if kind.startswith("TIMESTAMP"):
            instant = datetime.fromisoformat(str(value))
            return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
    if kind in ("VARIANT", "BOOLEAN"):
        return json.dumps(value, default=str)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _show(rows: Sequence[Sequence[Any]]) -> str:
    def cell(value: object) -> str:
        return "null" if value is None else repr(value) if isinstance(value, str) else str(value)

    shown = sorted("[" + ", ".join(map(cell, row)) + "]" for row in rows)
    return "[" + ", ".join(shown[:10]) + (f", and {len(shown) - 10} more]" if shown[10:] else "]")

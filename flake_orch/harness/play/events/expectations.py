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
from flake_orch.emulator.query.library.conversions import TRUTH
from flake_orch.harness.play.events.loading import positions
from flake_orch.harness.scenario import Expectation, States, span
from flake_orch.harness.trace import SKIPPED, Trace


def unmet(expectation: Expectation, result: Result) -> str | None:
    kinds = [field.type.name for field in result.fields]
    rows: Sequence[Sequence[Any]] = result.rows
    wanted: Sequence[Sequence[Any]] = expectation.rows
    if sheet := expectation.sheet:  # a file cannot tell an empty text from NULL
        chosen = positions(sheet, [field.name for field in result.fields], "the query")
        kinds, wanted = [kinds[n] for n in chosen], sheet.rows
        rows = [[None if row[n] == "" else row[n] for n in chosen] for row in rows]
    found, expected = (Counter(_row(kinds, row) for row in each) for each in (rows, wanted))
    if found == expected:
        return None
    place = f"{expectation.source}: " if expectation.source else ""
    query = expectation.sql.strip() + ("" if expectation.at is None else f" at {span(expectation.at)}")
    if not sheet:
        return f"{place}{query} gave {_show(rows)}, not {_show(wanted)}"
    sides = (("lacks", wanted, expected - found), ("has a surplus of", rows, found - expected))
    parts = (
        f"{verb} {_show([row for row in given if _row(kinds, row) in only])}"
        for verb, given, only in sides
        if only
    )
    return f"{place}against {sheet.source.file}, {query} {', and '.join(parts)}"


def unmet_states(expected: States, trace: Trace) -> str | None:
    """Skipped runs count only if the expectation names one."""
    runs = (run for graph in trace.graph_runs for run in graph.runs if run.task == expected.task)
    states = [run.state for run in sorted(runs, key=lambda run: run.start)]
    states = [state for state in states if state != SKIPPED or SKIPPED in expected.states]
    if tuple(states) == expected.states:
        return None
    place = f"{expected.source}: " if expected.source else ""
    shown = ", ".join(states[:20]) + (f", and {len(states) - 20} more" if states[20:] else "")
    return f"{place}the runs of {expected.task} were [{shown}], not [{', '.join(expected.states)}]"


def _row(kinds: list[str], row: Sequence[Any]) -> object:
    return tuple(map(_comparable, kinds, row)) if len(row) == len(kinds) else repr(row)


def _json_number(text: str) -> float:
    """1, 1.0 and 1e0 are one number."""
    return int(Decimal(text)) if (number := float(text)).is_integer() else number


def _comparable(kind: str, value: Any) -> object:
    if value is None:
        return None
    with suppress(ValueError, ArithmeticError):
        if kind in ("VARIANT", "OBJECT", "ARRAY"):
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            return json.dumps(json.loads(text, parse_float=_json_number), sort_keys=True)
        if kind == "NUMBER":
            return Decimal(str(value))
        if kind == "FLOAT":
            return f"{float(str(value)):.12g}"
        if kind.startswith("TIMESTAMP"):
            instant = datetime.fromisoformat(str(value))
            return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
    if kind == "BOOLEAN" and isinstance(value, str):
        value = TRUTH.get(value.strip().lower(), value)
    if kind in ("VARIANT", "BOOLEAN"):
        return json.dumps(value, default=str)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _show(rows: Sequence[Sequence[Any]]) -> str:
    def cell(value: object) -> str:
        return "null" if value is None else repr(value) if isinstance(value, str) else str(value)

    shown = sorted("[" + ", ".join(map(cell, row)) + "]" for row in rows)
    return "[" + ", ".join(shown[:10]) + (f", and {len(shown) - 10} more]" if shown[10:] else "]")

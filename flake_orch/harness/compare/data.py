"""Compare tables as multisets of rows, inside DuckDB."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import duckdb

from flake_orch.harness.trace import Contents, Trace
from flake_orch.harness.verdict import RowDiff
from flake_orch.model import Name

SHOWN_ROWS = 5
GENERATED = "<generated>"
NO_KEY = "-1"  # by convention, what a lookup that finds no row gives, like NULL
_ROWS = """SELECT [{}]::VARCHAR[] FROM unnest(from_json(${}, '[["VARCHAR"]]')) u(r)"""


class TableDiff(NamedTuple):
    table: Name
    summary: str
    rows: RowDiff | None = None


def table_differences(ours: Trace, theirs: Trace, twin: Callable[[], Trace]) -> Iterator[TableDiff]:
    """`twin` repeats `ours` with other generated ids. Columns that differ there may differ here too."""
    for name in sorted(ours.tables.keys() | theirs.tables.keys()):
        mine, yours = ours.tables.get(name), theirs.tables.get(name)
        if mine == yours:
            continue
        if mine is None or yours is None:
            yield TableDiff(name, "is missing" if mine else "should not exist")
        elif mine.columns != yours.columns:
            yield TableDiff(
                name, f"has the columns {', '.join(yours.columns)}, not {', '.join(mine.columns)}"
            )
        elif found := _diff(name, mine, yours, _compared(mine, twin().tables.get(name))):
            yield found


def _compared(contents: Contents, twin: Contents | None) -> dict[int, str]:
    """SQL for what is steady in each column. Of generated values, that is at most whether there is one."""
    every = {i: f"r[{i + 1}]" for i in range(len(contents.columns))}
    if twin is None or twin.columns != contents.columns or twin == contents:
        return every
    first, second = json.loads(contents.rows), json.loads(twin.rows)
    if len(first) != len(second):
        return every
    steady = {}
    for i, value in every.items():
        ours, theirs = (Counter(row[i] for row in rows) for rows in (first, second))
        if ours == theirs:
            steady[i] = value
        elif all(ours[absent] == theirs[absent] for absent in (None, NO_KEY)):
            steady[i] = f"CASE WHEN {value} <> '{NO_KEY}' THEN '{GENERATED}' ELSE {value} END"
    return steady


def _row_text(row: list[str | None]) -> str:
    return f"({', '.join('NULL' if value is None else value for value in row)})"


def _diff(name: Name, ours: Contents, theirs: Contents, columns: dict[int, str]) -> TableDiff | None:
    values = ", ".join(columns.values())
    rest = f"{_ROWS.format(values, 1)} EXCEPT ALL {_ROWS.format(values, 2)}"
    only = f"SELECT count(*) OVER (), * FROM ({rest}) ORDER BY 2 LIMIT {SHOWN_ROWS}"
    with duckdb.connect() as db:
        missing, extra = (
            db.execute(only, [a.rows, b.rows]).fetchall() for a, b in ((ours, theirs), (theirs, ours))
        )
    if not (missing or extra):
        return None
    parts = [
        f"{verb} {rows[0][0]} row{'s' * (rows[0][0] > 1)}, such as {_row_text(rows[0][1])}"
        for verb, rows in (("lacks", missing), ("has a surplus of", extra))
        if rows
    ]
    shown = RowDiff(
        tuple(ours.columns[i] for i in columns), [row[1] for row in missing], [row[1] for row in extra]
    )
    return TableDiff(name, ", and ".join(parts), shown)

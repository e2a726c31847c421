"""Compare tables as multisets of rows, inside DuckDB."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import duckdb

from flake_orch.harness.compare.masks import Masks
from flake_orch.harness.trace import Contents, Trace
from flake_orch.harness.verdict import RowDiff
from flake_orch.model import Name

SHOWN_ROWS = 5
_ROWS = """SELECT r FROM unnest(from_json(${}, '[["VARCHAR"]]')) u(r)"""


class TableDiff(NamedTuple):
    table: Name
    summary: str
    rows: RowDiff | None = None


def table_differences(ours: Trace, theirs: Trace, twin: Callable[[], Trace]) -> Iterator[TableDiff]:
    """`twin` repeats `ours` with other generated ids. What differs there may differ here too."""
    first, second = ours.tables, theirs.tables
    if first != second:
        masks = Masks(first, twin().tables)
        first, second = masks.applied(first), masks.applied(second)
    for name in sorted(first.keys() | second.keys()):
        mine, yours = first.get(name), second.get(name)
        if mine == yours:
            continue
        if mine is None or yours is None:
            yield TableDiff(name, "is missing" if mine else "should not exist")
        elif mine.columns != yours.columns:
            yield TableDiff(
                name, f"has the columns {', '.join(yours.columns)}, not {', '.join(mine.columns)}"
            )
        elif found := _diff(name, mine, yours):
            yield found


def _row_text(row: list[str | None]) -> str:
    return f"({', '.join('NULL' if value is None else value for value in row)})"


def _diff(name: Name, ours: Contents, theirs: Contents) -> TableDiff | None:
    rest = f"{_ROWS.format(1)} EXCEPT ALL {_ROWS.format(2)}"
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
    shown = RowDiff(ours.columns, [row[1] for row in missing], [row[1] for row in extra])
    return TableDiff(name, ", and ".join(parts), shown)

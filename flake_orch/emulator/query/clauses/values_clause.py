"""What Snowflake refuses in the VALUES of an INSERT or a query, which it computes while compiling."""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.query.expressions.calls import read_call

_SEMI_STRUCTURED = {"PARSE_JSON", "TRY_PARSE_JSON", "TO_VARIANT", "OBJECT_CONSTRUCT", "ARRAY_CONSTRUCT"}
_GENERATED = {"UUID_STRING", "RANDOM", "UNIFORM", "NORMAL", "SEQ1", "SEQ2", "SEQ4", "SEQ8"}


def cells(node: exp.Values) -> list[list[exp.Expr]]:
    rows = [row.expressions for row in node.expressions]
    for cell in (each for row in rows for each in row if not isinstance(each, exp.Literal)):
        calls = cell.find_all(exp.Anonymous)
        if read_call(cell)[0] in _SEMI_STRUCTURED or any(each.name.upper() in _GENERATED for each in calls):
            written = cell.sql("snowflake", comments=False)
            raise errors.compilation(f"Invalid expression [{written}] in VALUES clause", 2014, "22000")
    return rows

"""What Snowflake refuses in the VALUES of an INSERT or a query, which it computes while compiling."""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.query.coercion import numeric
from flake_orch.emulator.query.expressions.basic import deferred
from flake_orch.emulator.query.expressions.calls import read_call
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Value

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


def alike(rows: list[list[exp.Expr]]) -> list[list[exp.Expr]]:
    """The rows of an INSERT, in which the first is the guide: under a number, a string must be one too."""
    numbers = {index for index, cell in enumerate(rows[0]) if cell.is_number}
    return [
        [
            deferred(_as_number, cell) if index in numbers and cell.is_string else cell
            for index, cell in enumerate(row)
        ]
        for row in rows
    ]


def _as_number(scope: Scope, node: exp.Expr) -> Value:
    return numeric(scope, scope.value(node))

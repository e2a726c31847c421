"""ORDER BY, LIMIT and OFFSET."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.query.coercion import sortable
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import only
from flake_orch.emulator.query.values import Value, Visible


def order_by(
    scope: Scope, items: Sequence[exp.Expr], read: Callable[[exp.Expr], list[Value]] | None = None
) -> str:
    keys = []
    for item in items:
        only(item, "this", "desc", "nulls_first")
        direction = "DESC" if item.args.get("desc") else "ASC"
        direction += " NULLS FIRST" if item.args.get("nulls_first") else " NULLS LAST"
        found = read(item.this) if read else [scope.value(item.this)]
        keys += [f"{sortable(scope, each).typed} {direction}" for each in found]
    return f" ORDER BY {', '.join(keys)}" if keys else ""


def by_position(node: exp.Expr, results: Sequence[Visible], clause: str) -> Value | None:
    """The result column that a whole number stands for."""
    if not (isinstance(node, exp.Literal) and node.is_int):
        return None
    if not 1 <= int(node.name) <= len(results):
        raise errors.compilation(f"[{node.name}] is not a valid {clause} expression", 2024, "42601")
    return results[int(node.name) - 1].value


def check_kept(node: exp.Expr, key: Value, kept: Sequence[Value]) -> None:
    """After DISTINCT, the other columns are no longer there to sort by."""
    if isinstance(node, exp.Column) and not key.known and all(key.sql != each.sql for each in kept):
        raise errors.compilation(f"[{node.name}] is not a valid order by expression", 2024, "42601")


def ending(scope: Scope, query: exp.Expr, results: Sequence[Visible]) -> str:
    """What follows the clauses that compute `results`."""

    def read(node: exp.Expr) -> list[Value]:
        if isinstance(node, exp.Var) and node.name.upper() == "ALL":
            return [each.value for each in results]
        named = [
            c.value
            for c in results
            if isinstance(node, exp.Column) and not node.table and c.name == node.name
        ]
        found = named[0] if named else by_position(node, results, "order by") or scope.value(node)
        if isinstance(query, exp.Select) and query.args.get("distinct"):
            check_kept(node, found, [each.value for each in results])
        return [found]

    scope.prefers = lambda _: True
    order = query.args.get("order")
    sql = order_by(scope, order.expressions, read) if order else ""
    for key in ("limit", "offset"):
        if clause := query.args.get(key):
            only(clause, "expression", "count", "direction", "limit_options")
            if options := clause.args.get("limit_options"):
                only(options, "rows")
            count = scope.value(
                clause.expression or clause.args.get("count") or exp.Literal.number(1)
            ).constant
            if count not in (None, ""):
                if type(count) is not int or count < 0:
                    raise errors.compilation(f"Invalid row count in {key.upper()} clause.", 2010, "2201W")
                sql += f" {key} {count}"
    return sql

"""PIVOT and UNPIVOT."""

from __future__ import annotations

from itertools import product

from sqlglot import exp

from flake_orch.emulator.core.types import VARCHAR
from flake_orch.emulator.query import values
from flake_orch.emulator.query.coercion import unify
from flake_orch.emulator.query.expressions import aggregates, ordering
from flake_orch.emulator.query.expressions.predicates import coalesce, compare
from flake_orch.emulator.query.library.conversions import text
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import only
from flake_orch.emulator.query.values import Query, Value, Visible, known, listed
from flake_orch.errors import Unsupported

_DIALECT_FLAGS = ("columns", "identify_pivot_strings", "pivot_column_naming", "value_columns_first")


def turn(scope: Scope, node: exp.Expr) -> Query:
    only(
        node, "expressions", "fields", "unpivot", "include_nulls", "default_on_null", "alias", *_DIALECT_FLAGS
    )
    if (node.args.get("unpivot") and len(node.expressions) != 1) or len(node.args["fields"]) != 1:
        raise Unsupported("PIVOT or UNPIVOT of several expressions")
    return (_unpivot if node.args.get("unpivot") else _pivot)(scope, node, node.args["fields"][0])


def _pivot(scope: Scope, node: exp.Expr, choices: exp.Expr) -> Query:
    subject, default = scope.value(choices.this), node.args.get("default_on_null")
    used = {each.name for part in (*node.expressions, choices.this) for each in part.find_all(exp.Column)}
    kept = [each for each in scope.columns if each.starred and each.bare and each.name not in used]
    columns = list(kept)
    for (name, value), function in product(_choices(scope, choices, subject), node.expressions):
        test = compare(scope, "IS NOT DISTINCT FROM", subject, value).sql
        cell = aggregates.aggregate(scope, function.unalias(), [test])
        cell = coalesce(scope, cell, scope.value(default)) if default else cell
        columns.append(Visible(f"{name}_{function.alias}" if function.alias else name, cell))
    return scope.select(columns, f" GROUP BY {listed([each.value for each in kept])}" if kept else "")


def _choices(scope: Scope, node: exp.Expr, subject: Value) -> list[tuple[str, Value]]:
    first, planner = node.expressions[0], scope.planner
    if isinstance(first, exp.PivotAny):
        order = ordering.order_by(scope, first.this.expressions) if first.this else " ORDER BY 1"
        query = scope.select([Visible("", subject)], order, "DISTINCT ")
    elif isinstance(first, exp.Query):
        query = Scope(planner, scope.context, ctes=scope.ctes).query(first)
    else:
        return [
            (
                each.alias or each.sql("snowflake", comments=False),
                scope.value(each.this if each.alias else each),
            )
            for each in node.expressions
        ]
    kind = query.columns[0].value.type
    found = dict.fromkeys(row[0] for row in planner.peek(query))
    quote = "" if kind.name in ("NUMBER", "FLOAT") else "'"
    return [
        ("NULL" if v is None else f"{quote}{text(v, planner.settings)}{quote}", known(v, kind)) for v in found
    ]


def _unpivot(scope: Scope, node: exp.Expr, choices: exp.Expr) -> Query:
    names = [each.this.name if each.alias else each.name for each in choices.expressions]
    cells = unify(scope, [scope.column(name) for name in names])
    labels = [values.string(each.alias or each.name) for each in choices.expressions]
    label, cell = scope.planner.name("name"), scope.planner.name("value")
    added = f"unnest([{listed(labels)}]) AS {label}, unnest([{listed(cells)}]) AS {cell}"
    scope.source = f"(SELECT *, {added} FROM {scope.source})"
    columns = [each for each in scope.columns if each.starred and each.bare and each.name not in names]
    columns += [
        Visible(choices.this.name, Value(label, VARCHAR)),
        Visible(node.expressions[0].name, Value(cell, cells[0].type)),
    ]
    return scope.select(columns, "" if node.args.get("include_nulls") else f" WHERE {cell} IS NOT NULL")

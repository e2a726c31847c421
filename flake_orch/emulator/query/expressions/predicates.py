"""Comparisons, logic and conditional expressions."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.types import BOOLEAN
from flake_orch.emulator.query import values
from flake_orch.emulator.query.coercion import cast, comparable, condition, numeric, sortable, text, unify
from flake_orch.emulator.query.expressions.basic import subquery
from flake_orch.emulator.query.expressions.calls import special
from flake_orch.emulator.query.expressions.collations import folded
from flake_orch.emulator.query.scope import Scope, compiles
from flake_orch.emulator.query.syntax import describe, only
from flake_orch.emulator.query.values import NULL, Value, listed, native
from flake_orch.errors import Unsupported

_SAME = "IS NOT DISTINCT FROM"
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_COMPARISONS |= {exp.NullSafeEQ: _SAME, exp.NullSafeNEQ: "IS DISTINCT FROM"}


def compare(scope: Scope, symbol: str, left: Value, right: Value) -> Value:
    left, right = comparable(scope, [left, right])
    return Value(f"({left.sql} {symbol} {right.sql})", BOOLEAN)


def _row(scope: Scope, node: exp.Expr) -> list[Value]:
    return [scope.value(each) for each in (node.expressions if isinstance(node, exp.Tuple) else [node])]


def _rows_equal(scope: Scope, left: Sequence[Value], right: Sequence[Value]) -> str:
    if len(left) != len(right):
        raise errors.argument_types("=", [each.type for each in (*left, *right)])
    return "(" + " AND ".join(compare(scope, "=", *pair).sql for pair in zip(left, right, strict=True)) + ")"


@compiles(*_COMPARISONS)
def _comparison(scope: Scope, node: exp.Binary) -> Value:
    symbol, right = _COMPARISONS[type(node)], node.expression
    if isinstance(right, exp.Any | exp.All):
        return _against_query(scope, node.this, f"{symbol} {right.key.upper()}", right.this)
    if isinstance(node.this, exp.Tuple) and symbol in ("=", "<>"):
        same = _rows_equal(scope, _row(scope, node.this), _row(scope, right))
        return native(same if symbol == "=" else f"NOT {same}", BOOLEAN)
    return compare(scope, symbol, scope.value(node.this), scope.value(right))


def _against_query(scope: Scope, left: exp.Expr, operator: str, right: exp.Expr) -> Value:
    row = _row(scope, left)
    query = subquery(scope, right, len(row))
    pairs = [comparable(scope, [a, b.value]) for a, b in zip(row, query.columns, strict=True)]
    ours, theirs = zip(*pairs, strict=True)
    return native(f"({listed(ours)}) {operator} (SELECT {listed(theirs)} FROM ({query.sql}))", BOOLEAN)


@compiles(exp.In)
def _in(scope: Scope, node: exp.In) -> Value:
    only(node, "this", "expressions", "query")
    if query := node.args.get("query"):
        return _against_query(scope, node.this, "IN", query)
    if not node.expressions:
        raise errors.compilation("syntax error: unexpected ')'.")
    if isinstance(node.this, exp.Tuple):
        row = _row(scope, node.this)
        return native(" OR ".join(_rows_equal(scope, row, _row(scope, e)) for e in node.expressions), BOOLEAN)
    first, *others = comparable(scope, [scope.value(each) for each in (node.this, *node.expressions)])
    return native(f"{first.sql} IN ({', '.join(each.sql for each in others)})", BOOLEAN)


@compiles(exp.Between)
def _between(scope: Scope, node: exp.Between) -> Value:
    only(node, "this", "low", "high")
    value, low, high = (scope.value(node.args[key]) for key in ("this", "low", "high"))
    return native(
        f"{compare(scope, '>=', value, low).sql} AND {compare(scope, '<=', value, high).sql}", BOOLEAN
    )


@compiles(exp.Is)
def _is(scope: Scope, node: exp.Is) -> Value:
    only(node, "this", "expression")
    if not isinstance(node.expression, exp.Null):
        return compare(scope, _SAME, scope.value(node.this), scope.value(node.expression))
    return native(f"{scope.value(node.this).sql} IS NULL", BOOLEAN)


@compiles(exp.And, exp.Or)
def _connective(scope: Scope, node: exp.Connector) -> Value:
    return native(
        f" {node.key.upper()} ".join(condition(scope, each) for each in node.flatten(unnest=False)), BOOLEAN
    )


compiles(exp.Not)(lambda scope, node: native(f"NOT {condition(scope, node.this)}", BOOLEAN))


@compiles(exp.Like, exp.ILike, exp.Escape)
def _like(scope: Scope, node: exp.Expr) -> Value:
    escape = []
    if isinstance(node, exp.Escape):
        node, escape = node.this, [scope.value(node.expression)]
    if not isinstance(node, exp.Like | exp.ILike):
        raise Unsupported(f"ESCAPE after {describe(node)}")
    only(node, "this", "expression")
    subject, right = scope.value(node.this), node.expression
    patterns = _row(scope, right.this) if isinstance(right, exp.Any | exp.All) else [scope.value(right)]
    tests = [_matches(scope, node.key, subject, each, *escape).sql for each in patterns]
    return native((" AND " if isinstance(right, exp.All) else " OR ").join(tests), BOOLEAN)


def _matches(scope: Scope, operator: str, *arguments: Value) -> Value:
    texts = [text(scope, each) for each in arguments]
    subject, pattern, *escape = (each.sql for each in (*folded(texts[:2]), *texts[2:]))
    return native(f"{subject} {operator} {pattern}" + "".join(f" ESCAPE {each}" for each in escape), BOOLEAN)


special("LIKE", 2, 3)(lambda scope, *arguments: _matches(scope, "LIKE", *arguments))
special("ILIKE", 2, 3)(lambda scope, *arguments: _matches(scope, "ILIKE", *arguments))
special("EQUAL_NULL", 2)(lambda scope, left, right: compare(scope, _SAME, left, right))


def choice(scope: Scope, tests: Sequence[str], results: Sequence[Value], otherwise: Value = NULL) -> Value:
    *results, otherwise = unify(scope, [*results, otherwise])
    branches = " ".join(f"WHEN {test} THEN {each.typed}" for test, each in zip(tests, results, strict=True))
    return Value(f"CASE {branches} ELSE {otherwise.typed} END", otherwise.type)


@compiles(exp.Case)
def _case(scope: Scope, node: exp.Case) -> Value:
    branches, default = node.args["ifs"], node.args.get("default")
    if node.this:
        subject = scope.value(node.this)
        tests = [compare(scope, "=", subject, scope.value(each.this)).sql for each in branches]
    else:
        tests = [condition(scope, each.this) for each in branches]
    results = [scope.value(each.args["true"]) for each in branches]
    return choice(scope, tests, results, scope.value(default) if default else NULL)


@special("IFF", 3)
def _iff(scope: Scope, test: Value, yes: Value, no: Value) -> Value:
    return choice(scope, [cast(scope, test, BOOLEAN).sql], [yes], no)


@special("DECODE", 3, None)
def _decode(scope: Scope, subject: Value, *rest: Value) -> Value:
    tests = [compare(scope, _SAME, subject, each).sql for each in rest[:-1:2]]
    return choice(scope, tests, rest[1::2], rest[-1] if len(rest) % 2 else NULL)


@special("COALESCE", 2, None)
@special("NVL IFNULL", 2)
def coalesce(scope: Scope, *arguments: Value) -> Value:
    unified = unify(scope, arguments)
    return Value(f"coalesce({listed(unified)})", unified[0].type)


@special("NULLIF", 2)
def _nullif(scope: Scope, value: Value, other: Value) -> Value:
    return choice(scope, [compare(scope, "=", value, other).sql], [NULL], value)


special("NVL2", 3)(lambda scope, test, yes, no: choice(scope, [f"{test.sql} IS NULL"], [no], yes))
special("ZEROIFNULL", 1)(lambda scope, value: coalesce(scope, numeric(scope, value), values.number("0")))
special("NULLIFZERO", 1)(lambda scope, value: _nullif(scope, numeric(scope, value), values.number("0")))


def _offer_extreme(name: str, pick: str) -> None:
    @special(f"{name}_IGNORE_NULLS", 1, None)
    def ignoring_nulls(scope: Scope, *arguments: Value) -> Value:
        unified = unify(scope, arguments)
        keys = [sortable(scope, each) for each in unified]
        best = f"{pick}({listed(keys)})"
        if keys == unified:
            return Value(best, unified[0].type)
        return choice(scope, [f"{key.sql} = {best}" for key in keys], unified)

    @special(name, 1, None)
    def strict(scope: Scope, *arguments: Value) -> Value:
        missing = " OR ".join(f"{each.sql} IS NULL" for each in arguments)
        return choice(scope, [missing], [NULL], ignoring_nulls(scope, *arguments))


_offer_extreme("GREATEST", "greatest")
_offer_extreme("LEAST", "least")

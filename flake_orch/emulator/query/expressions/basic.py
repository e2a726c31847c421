"""Literals, names, casts, paths and subqueries."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.types import BINARY, BOOLEAN, INTEGER, SqlType
from flake_orch.emulator.query import coercion, values
from flake_orch.emulator.query.coercion import cast
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.scope import Scope, compiles
from flake_orch.emulator.query.syntax import describe, only, parse, qualifier
from flake_orch.emulator.query.values import NULL, Query, Value, known, native
from flake_orch.emulator.storage.sequences import SequenceObject
from flake_orch.errors import SqlError, Unsupported

_BUILD = "build"  # in a node's meta


def deferred(build: Callable[[Scope, exp.Expr], Value], operand: exp.Expr | None = None) -> exp.Expr:
    """A node for what has no syntax: `build` translates it, given the operand."""
    node = exp.Paren(this=operand or exp.Null())
    node.meta[_BUILD] = build
    return node


@compiles(exp.Literal, exp.RawString)
def _literal(scope: Scope, node: exp.Expr) -> Value:
    if isinstance(node, exp.RawString) or node.args["is_string"]:
        return values.string(node.this)
    return values.number(str(node.this))


compiles(exp.Null)(lambda scope, node: NULL)
compiles(exp.Boolean)(lambda scope, node: known(bool(node.this), BOOLEAN))
compiles(exp.HexString)(lambda scope, node: coercion.cast(scope, values.string(node.this), BINARY))
compiles(exp.Paren)(lambda scope, node: node.meta.get(_BUILD, Scope.value)(scope, node.this))


@compiles(exp.Placeholder)
def _unbound(scope: Scope, node: exp.Placeholder) -> Value:
    name = f":{node.this}" if node.this else "?"
    raise errors.compilation(f"Bind variable {name} not set.", 2049, "42601")


@compiles(exp.Column)
def _column(scope: Scope, node: exp.Column) -> Value:
    only(node, "this", "table", "db", "catalog")
    if isinstance(node.this, exp.Parameter):
        return _positional(scope, node.this, qualifier(node))
    name, table = node.name, qualifier(node)
    if name == "NEXTVAL" and table and not scope.find(name, *table):
        return next_value(scope, table)
    return scope.column(name, *table)


def next_value(scope: Scope, name: tuple[str, ...]) -> Value:
    sequence = scope.planner.session.find(SequenceObject.namespace, scope.context.resolve(name))
    if not isinstance(sequence, SequenceObject):
        raise errors.invalid_identifier(".".join([*name, "NEXTVAL"]))
    scope.planner.sequences += 1
    return native(scope.planner.slot(lambda _: f"nextval('{sequence.stored}')"), INTEGER)


@compiles(exp.Parameter)
def _positional(scope: Scope, node: exp.Parameter, table: tuple[str, ...] = ()) -> Value:
    if not node.name.isdigit():
        raise SqlError(f"Session variable '${node.name}' does not exist", 2211, "02000")
    columns = [each for each in scope.columns if each.starred and each.under(table)]
    if 1 <= int(node.name) <= len(columns):
        return columns[int(node.name) - 1].value
    if columns and columns[0].value.sql in scope.open_ended:
        return known(None, columns[0].value.type)
    if scope.parent and not columns:
        return _positional(scope.parent, node, table)
    raise errors.invalid_identifier(f"${node.name}")


@compiles(exp.Cast, exp.TryCast)
def _cast(scope: Scope, node: exp.Cast) -> Value:
    only(node, "this", "to", "safe", "requires_string", "probe_date_format", "null_on_text_overflow")
    value = scope.value(node.this)
    to = coercion.data_type(scope, node.to)
    return (
        calls.try_cast(scope, value, to) if isinstance(node, exp.TryCast) else coercion.cast(scope, value, to)
    )


@compiles(exp.JSONExtract, exp.Bracket, exp.Dot)
def _path(scope: Scope, node: exp.Expr) -> Value:
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        return calls.qualified(scope, node)
    steps: list[Value] = []
    while isinstance(node, exp.JSONExtract | exp.Bracket | exp.Dot) and not isinstance(
        node.expression, exp.Func
    ):
        steps[:0] = _steps(scope, node)
        node = node.this
    return calls.element(scope, scope.value(node), steps)


def _steps(scope: Scope, node: exp.Expr) -> list[Value]:
    if isinstance(node, exp.Bracket) and len(node.expressions) == 1:
        return [scope.value(node.expressions[0])]
    if isinstance(node, exp.Dot):
        return [values.string(node.expression.name)]
    parts = node.expression.expressions[1:] if isinstance(node.expression, exp.JSONPath) else [node]
    if not all(isinstance(part.this, str | int) for part in parts):
        raise Unsupported(f"the path {describe(node)}")
    return [(values.string if isinstance(p.this, str) else values.number)(str(p.this)) for p in parts]


def subquery(scope: Scope, node: exp.Expr, width: int = 1) -> Query:
    query = scope.query(node)
    if len(query.columns) != width:
        detail = f"A subquery has {len(query.columns)} columns where {width} are expected."
        raise errors.compilation(detail, 2031, "42601")
    return query


@compiles(exp.Subquery, exp.Select, exp.Union, exp.Except, exp.Intersect)
def _scalar_subquery(scope: Scope, node: exp.Expr) -> Value:
    query = subquery(scope, node)
    return Value(f"({query.sql})", query.columns[0].value.type)


@compiles(exp.Exists)
def _exists(scope: Scope, node: exp.Exists) -> Value:
    return native(f"EXISTS ({scope.query(node.this).sql})", BOOLEAN)


compiles(exp.Identifier)(lambda scope, node: scope.column(node.name))  # a lambda's argument


def cast_node(value: exp.Expr, to: SqlType) -> exp.Expr:
    """A node for `value::to`."""
    return deferred(lambda scope, operand: cast(scope, scope.value(operand), to), value)


def raw(sql: str, kind: SqlType) -> exp.Expr:
    """A node for DuckDB SQL of our own."""
    return deferred(lambda *_: native(sql, kind))


@calls.special("GETVARIABLE", 1)
def _variable(scope: Scope, name: Value) -> Value:
    if not name.known:
        raise errors.not_constant("GETVARIABLE")
    scope.planner.cacheable = False
    return coercion.text(
        scope, scope.value(parse(f"({scope.planner.session.variables.get(name.constant, 'NULL')})"))
    )


@compiles(exp.Filter)
def _filter(scope: Scope, node: exp.Filter) -> Value:
    raise Unsupported("FILTER after an aggregate")

"""What can stand in TABLE(...) or after LATERAL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.core.types import BOOLEAN, INTEGER, SEMI_STRUCTURED, VARCHAR, VARIANT, constant
from flake_orch.emulator.query import bridge, forms, values
from flake_orch.emulator.query.coercion import cast
from flake_orch.emulator.query.evaluation import evaluate, session_rows
from flake_orch.emulator.query.expressions import calls, udfs
from flake_orch.emulator.query.expressions.basic import deferred, next_value
from flake_orch.emulator.query.library import objects, strings
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import call_name, describe, parse
from flake_orch.emulator.query.values import Query, Value, Visible, known
from flake_orch.emulator.sessions.functions import TABLE_FUNCTIONS
from flake_orch.emulator.sessions.loading import load_all
from flake_orch.errors import Unsupported
from flake_orch.sql.syntax.variables import substitute

MAX_GENERATED = 100_000_000
_FLATTENED = [
    Field("KEY"),
    Field("PATH"),
    Field("INDEX", INTEGER),
    Field("VALUE", VARIANT),
    Field("THIS", VARIANT),
]
_SPLIT = [Field("INDEX", INTEGER), Field("VALUE")]


def expands(node: exp.Expr) -> bool:
    """Whether it turns each row to its left into several."""
    return calls.read_call(node)[0] in ("FLATTEN", "SPLIT_TO_TABLE", "STRTOK_SPLIT_TO_TABLE", "GETNEXTVAL")


def _arguments(scope: Scope, node: exp.Expr, defaults: Mapping[str, Value | None]) -> list[Value]:
    name, nodes = calls.read_call(node)
    calls.check_count(name, len(nodes), 0, len(defaults))
    found = dict(defaults)
    for key, each in zip(defaults, nodes, strict=False):
        if isinstance(each, exp.Kwarg):
            key, each = each.this.name.upper(), each.expression
        if key not in defaults:
            raise errors.compilation(
                f"invalid argument for function [{name}] unexpected argument [{key}]", 937, "22023"
            )
        found[key] = scope.value(each)
    if missing := [key for key, value in found.items() if value is None]:
        raise errors.compilation(
            f"missing required argument [{missing[0]}] for function [{name}]", 938, "22023"
        )
    return [each for each in found.values() if each]


def _flatten(value: Any, path: str, outer: bool, recursive: bool, mode: str) -> Sequence[tuple[Any, ...]]:
    found = objects.flatten(value, path, outer, recursive, mode)
    return found if recursive else [(*row[:-1], None) for row in found]  # a copy of THIS a row is quadratic


def _split(text: str | None, separator: str | None, tokens: bool) -> list[tuple[int, str]]:
    cut = strings.strtok_to_array if tokens else strings.split
    return [] if text is None or separator is None else list(enumerate(cut(text, separator), 1))


def expand(scope: Scope, node: exp.Expr) -> list[Visible]:
    """Unnest beside the scope's rows, and give the new columns. A lateral join would lose the order."""
    name, no = calls.read_call(node)[0], known(False, BOOLEAN)
    if name == "GETNEXTVAL":
        calls.check_count(name, len(node.expressions), 1, 1)
        drawn, column = next_value(scope, call_name(node.expressions[0])), scope.planner.name("NEXTVAL")
        scope.source = f"(SELECT *, {drawn.sql} AS {column} FROM {scope.source or '(SELECT 1)'})"
        return [Visible("NEXTVAL", Value(column, INTEGER))]
    if name == "FLATTEN":
        defaults = {
            "INPUT": None,
            "PATH": values.string(""),
            "OUTER": no,
            "RECURSIVE": no,
            "MODE": values.string("BOTH"),
        }
        given = calls.converted(
            scope, name, ["Variant", "str", "bool", "bool", "str"], _arguments(scope, node, defaults)
        )
        if given[0].type.name not in SEMI_STRUCTURED | {"NULL"}:
            raise errors.compilation(f"invalid type [{given[0].type}] for parameter 'INPUT'", 1007, "22023")
        fields, items = _FLATTENED, bridge.rows(scope, _flatten, given, _FLATTENED, forms.flatten)
    else:
        tokens = name.startswith("STRTOK")
        given = _arguments(scope, node, {"STRING": None, "DELIMITER": values.string(" ") if tokens else None})
        given = calls.converted(scope, name, ["str", "str"], given)
        fields, items = _SPLIT, bridge.rows(scope, _split, [*given, known(tokens, BOOLEAN)], _SPLIT)
    number, item = scope.planner.name("SEQ"), scope.planner.name(name)
    rows = (
        f"SELECT *, row_number() OVER () AS {number} FROM {scope.source}"
        if scope.source
        else f"SELECT 1 AS {number}"
    )
    scope.source = f"(SELECT *, unnest({items}) AS {item} FROM ({rows}))"
    columns = [Visible(each.name, Value(f"{item}.f{n}", each.type)) for n, each in enumerate(fields)]
    if name == "FLATTEN":
        columns[1] = Visible("PATH", Value(f"coalesce({item}.f1, '[' || {item}.f2 || ']')", VARCHAR))
        whole = calls.apply(scope, "GET_PATH", given[:2])
        columns[-1] = Visible("THIS", Value(f"coalesce({columns[-1].value.sql}, {whole.sql})", VARIANT))
        if (kind := given[0].type.member("")) and (given[1].constant, given[3].constant) == ("", False):
            columns[-2] = Visible("VALUE", cast(scope, columns[-2].value, kind))
    return [Visible("SEQ", values.native(number, INTEGER)), *columns]


def call(scope: Scope, node: exp.Expr) -> Query:
    if isinstance(node, exp.ModelAttribute):
        return udfs.tabular(scope, udfs.method(scope, node), [])
    if isinstance(node, exp.Window):  # only a table function in SQL is run, and it has no state to partition
        return udfs.tabular(scope, call_name(node.this), (node.this.expression or node.this).expressions)
    last = node.expression if isinstance(node, exp.Dot) else node
    if not isinstance(last, exp.Anonymous):
        raise Unsupported(f"the table function {describe(node)}")
    name, planner = call_name(node), scope.planner
    if name == ("GENERATOR",):
        return _generator(scope, last)
    if name == ("TO_QUERY",):
        return _to_query(scope, last)
    load_all()
    if name[-1] not in TABLE_FUNCTIONS:
        return udfs.tabular(scope, name, last.expressions)
    arguments = [each.transform(partial(_parameter, scope)) for each in last.expressions]
    if name == ("VALIDATE",) and arguments and isinstance(arguments[0], exp.Column):  # a table's name
        arguments[0] = exp.Literal.string(arguments[0].sql("snowflake"))
    listed = "INFORMATION_SCHEMA" in name and planner.session.find(
        "RELATION", udfs.rows_of(name, scope.context)
    )
    found = session_rows(planner, name[-1], arguments, listed)
    return Query(f"SELECT * FROM {found.sql}", found.columns)


def _parameter(scope: Scope, node: exp.Expr) -> exp.Expr:
    """In a function's body, a parameter is as constant as the argument that it was given."""
    body: Scope | None = scope
    while body and not body.caller:
        body = body.parent
    named = isinstance(node, exp.Column) and not node.table and not node.parent_select
    if not (body and named and (value := body.find(node.name))):
        return node
    if not value.known:
        raise Unsupported(f"a computed argument, {node.name}, that a function hands to a table function")
    return deferred(lambda *_: value)


def _to_query(scope: Scope, node: exp.Expr) -> Query:
    session, scope.planner.cacheable = scope.planner.session, False
    given = {
        each.this.name.upper() if isinstance(each, exp.Kwarg) else "SQL": evaluate(
            session, each.expression if isinstance(each, exp.Kwarg) else each
        )
        for each in node.expressions
    }
    if not isinstance(text := given.pop("SQL", None), str):
        raise errors.compilation("missing required argument [SQL] for function [TO_QUERY]", 938, "22023")
    binds = {key: constant(value) for name, value in given.items() for key in (name, name.lower())}
    return Scope(scope.planner, scope.context).query(parse(substitute(text, session.variables, binds)))


def _generator(scope: Scope, node: exp.Expr) -> Query:
    count, limit = _arguments(scope, node, {"ROWCOUNT": values.NULL, "TIMELIMIT": values.NULL})
    if count.constant is None and limit.constant is not None:
        raise Unsupported("GENERATOR with only a TIMELIMIT")
    if not (count := cast(scope, count, INTEGER)).known:
        raise errors.not_constant("GENERATOR")
    if (count.constant or 0) > MAX_GENERATED:
        raise Unsupported(f"GENERATOR with more than {MAX_GENERATED:,} rows")
    column = scope.planner.name("")
    sql = f"SELECT NULL AS {column} FROM range({count.constant or 0})"
    return Query(sql, [Visible("", Value(column, values.NULL.type), starred=False)])

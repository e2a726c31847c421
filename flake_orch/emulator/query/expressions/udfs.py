"""Calls to users' functions. A SQL body is translated in place, with its arguments in scope."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.query.coercion import cast, castable, type_named
from flake_orch.emulator.query.library.missing import is_snowflakes
from flake_orch.emulator.query.scope import Scope, compiles
from flake_orch.emulator.query.syntax import call_name, parse
from flake_orch.emulator.query.user_functions import FunctionObject
from flake_orch.emulator.query.values import NULL, Query, Value, Visible
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context, Name
from flake_orch.sql.syntax.scripting import Procedure
from flake_orch.sql.syntax.tokens import Cursor

# What calls a function that is not written in SQL. The DDL that makes one fills this in.
LANGUAGES: dict[str, Callable[[Scope, Procedure, Sequence[Value]], Value]] = {}
# What a simulation puts in the place of a function that it cannot run. They are tried first.
STAND_INS: list[Callable[[Scope, Sequence[str], Sequence[exp.Expr]], Value | None]] = []
_SYSTEM_METRICS = {
    "NULL_COUNT": "SELECT COUNT(*) - COUNT(c) FROM t",
    "DUPLICATE_COUNT": "SELECT COUNT(*) FROM (SELECT c FROM t GROUP BY c HAVING COUNT(*) > 1)",
}


def scalar(scope: Scope, name: Sequence[str], nodes: Sequence[exp.Expr]) -> Value:
    for stand_in in STAND_INS:
        if value := stand_in(scope, name, nodes):
            return value
    if tuple(name[:-1]) == ("SNOWFLAKE", "CORE") and name[-1] in _SYSTEM_METRICS:
        return _measure(scope, scope.context, {"T": ["C"]}, _SYSTEM_METRICS[name[-1]], nodes)
    function = _find(scope, name, is_snowflakes(name[-1]))
    for definition in (each.definition for each in function.overloads.values()):
        if tables := _table_parameters(definition):
            return _measure(scope, function.name.context, tables, definition.body or "", nodes)
    found = _call(scope, function, nodes)
    if isinstance(found, Query):
        raise errors.compilation(f"Unknown function {name[-1]}: it is a table function.", 2140, "42601")
    return found


def _table_parameters(definition: Procedure) -> dict[str, list[str]]:
    """Of a data metric function: the columns of each."""

    def names(written: str) -> list[str]:
        cursor = Cursor(written)
        inner = Cursor(cursor.parenthesized() if cursor.accept("TABLE") else "")
        return [] if inner.done else inner.several(lambda: (inner.identifier(), inner.until(","))[0])

    return {each.name: own for each in definition.parameters if (own := names(each.type))}


def _measure(
    caller: Scope, home: Context, tables: Mapping[str, list[str]], body: str, nodes: Sequence[exp.Expr]
) -> Value:
    """A direct call of a data metric function, which takes a query for each table."""
    queries = [caller.query(each) for each in nodes if isinstance(each, exp.Query)]
    if [len(each.columns) for each in queries] != [*map(len, tables.values())] or nodes[len(queries) :]:
        raise errors.compilation("Invalid argument types for a data metric function.", 1044, "42P13")
    given = {
        table: Query(f"({q.sql})", [c._replace(name=n) for c, n in zip(q.columns, names, strict=True)])
        for (table, names), q in zip(tables.items(), queries, strict=True)
    }
    return Scope(caller.planner, home, ctes=given).value(parse(f"({Cursor(body).until(';')})"))


def rows_of(function: Sequence[str], context: Context) -> Name:
    """The table in which a simulation keeps the rows of a table function that it cannot run."""
    *path, own = function
    built_in = "INFORMATION_SCHEMA" in path
    return context.resolve((*(("SNOWFLAKE", "TABLE_FUNCTIONS") if built_in else path), f"{own}()"))


def tabular(scope: Scope, name: Sequence[str], nodes: Sequence[exp.Expr]) -> Query:
    with suppress(SqlError):
        table = rows_of(name, scope.context)
        if scope.planner.session.find("RELATION", table):
            return Scope(scope.planner, scope.context).query(parse(f"SELECT * FROM {table}"))
    found = _call(scope, _find(scope, name, built_in=True), nodes)
    if isinstance(found, Value):
        raise errors.compilation(f"Unknown table function {name[-1]}", 2143, "42601")
    return found


def method_function(model: Name, method: str) -> Name:
    """The function that a simulation puts in the place of `model!method(...)`."""
    return model._replace(name=f"{model.name}!{method}")


def method(scope: Scope, node: exp.Expr) -> Name:
    name = method_function(scope.context.resolve(call_name(node.this)), node.expression.name.upper())
    if not scope.planner.session.find("FUNCTION", name):
        raise Unsupported(f"the method {name.name}")
    return name


@compiles(exp.ModelAttribute)
def _method_value(scope: Scope, node: exp.ModelAttribute) -> Value:
    return scalar(scope, method(scope, node), [])


def check(scope: Scope, name: Name, definition: Procedure) -> None:
    """Raise if the body does not compile."""
    if not _table_parameters(definition):
        _body(scope, name, definition, {each.name: NULL for each in definition.parameters})


def _call(scope: Scope, function: FunctionObject, nodes: Sequence[exp.Expr]) -> Value | Query:
    given = [scope.value(each) for each in nodes if not isinstance(each, exp.Kwarg)]
    named = {n.this.name.upper(): scope.value(n.expression) for n in nodes if isinstance(n, exp.Kwarg)}
    fitting = []
    for definition, _ in function.overloads.values():
        types = {each.name: type_named(each.type) for each in definition.parameters}
        required = {each.name for each in definition.parameters if each.default is None}
        bound = dict(zip(types, given, strict=False)) | named
        complete = len(bound) == len(nodes) and required <= bound.keys() <= types.keys()
        if complete and all(castable(value.type, types[key]) for key, value in bound.items()):
            conversions = sum(value.type.name != types[key].name for key, value in bound.items())
            fitting.append((conversions, definition, bound))
    if not fitting:
        raise errors.argument_types(function.name.name, [each.type for each in (*given, *named.values())])
    _, definition, bound = min(fitting, key=lambda each: each[0])
    with scope.planner.session.rights.acting_as(function.owner):
        return _body(scope, function.name, definition, bound)


def _body(caller: Scope, name: Name, definition: Procedure, bound: Mapping[str, Value]) -> Value | Query:
    returns, language = definition.returns, definition.language
    body = Cursor(definition.body or "" if language == "SQL" else "")
    language = "Snowflake Scripting" if body.peek().key in ("BEGIN", "DECLARE") else language
    handled = language in ("JAVASCRIPT", "PYTHON", "Snowflake Scripting") and definition.body is not None
    if handled and not isinstance(returns, str):
        raise Unsupported(f"calling a table function written in {language} ({name})")
    if not (handled or language == "SQL"):
        raise Unsupported(f"calling a function written in {language} or kept in a staged file ({name})")
    if "SERVICE" in definition.settings:
        raise Unsupported(f"calling a function that another service answers ({name})")
    scope = Scope(caller.planner, name.context, caller=caller)
    for each in definition.parameters:
        value = bound.get(each.name) or scope.value(parse(each.default or "NULL"))
        scope.columns.append(Visible(each.name, _passed(scope, value, each.type), starred=False))
    if handled:
        return LANGUAGES[language](caller, definition, [each.value for each in scope.columns])
    node = parse(f"({body.until(';')})").this
    if isinstance(returns, str):
        if isinstance(node, exp.Select) and sum(map(bool, node.args.values())) == len(node.expressions) == 1:
            node = node.expressions[0].unalias()  # no subquery, so that it can take an aggregate
        return _passed(scope, _inlined(scope, node), returns)
    query = scope.query(node)
    if len(query.columns) != len(returns):
        raise errors.compilation("Mismatch between declared return signature column count and actual count.")
    pairs = zip(returns, query.columns, strict=True)
    return scope.over(query).select([Visible(to.name, _passed(scope, c.value, to.type)) for to, c in pairs])


def _inlined(scope: Scope, body: exp.Expr) -> Value:
    """DuckDB would plan a subquery among the arguments again for each time that the body names it."""
    given = dict[str, str]()
    for index, each in enumerate(scope.columns):
        if not each.value.known and "(SELECT " in each.value.sql:
            given[name := scope.planner.name("argument")] = each.value.sql
            scope.columns[index] = each._replace(value=each.value._replace(sql=name))
    sql = (value := scope.value(body)).sql
    if given and not value.known and "SELECT " not in sql:  # a lambda can hold no subquery
        return value._replace(sql=f"invoke(lambda {', '.join(given)}: {sql}, {', '.join(given.values())})")
    for name, argument in given.items():
        sql = sql.replace(name, argument)
    return value._replace(sql=sql)


def _passed(scope: Scope, value: Value, written: str) -> Value:
    """A declared length is not enforced, and a plain NUMBER does not round."""
    to = type_named(written)
    if value.type.name == to.name == "NUMBER" and not to.scale:
        return value
    return cast(scope, value, to.unbounded)


def _find(scope: Scope, parts: Sequence[str], built_in: bool) -> FunctionObject:
    """`built_in` says whether Snowflake may have a function of this name."""
    context, written = scope.context, ".".join(parts)
    if len(parts) == 3 or (context.database and (context.schema or len(parts) == 2)):
        name = context.resolve(parts)
        for each in [name, name._replace(schema="PUBLIC")] if len(parts) == 1 else [name]:  # SEARCH_PATH
            if isinstance(found := scope.planner.session.find("FUNCTION", each), FunctionObject):
                return found
    if built_in if len(parts) == 1 else parts[0] == "SNOWFLAKE" or "INFORMATION_SCHEMA" in parts:
        raise Unsupported(f"the function {written}")
    if len(parts) == 1:
        raise errors.compilation(f"Unknown function {written}", 2140, "42601")
    raise errors.compilation(f"Unknown user-defined function {written}", 2141, "42601")

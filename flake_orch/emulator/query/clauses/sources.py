"""The FROM clause: tables, views, streams, subqueries and joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.core.types import INTEGER
from flake_orch.emulator.query.clauses import pivots, table_functions
from flake_orch.emulator.query.clauses.match_recognize import recognize
from flake_orch.emulator.query.clauses.protection import protected
from flake_orch.emulator.query.coercion import condition, numeric, unify
from flake_orch.emulator.query.expressions import volatile
from flake_orch.emulator.query.expressions.predicates import coalesce, compare
from flake_orch.emulator.query.relations import RESOLVERS, SUPPLIED, Changes, Relation
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import describe, name_parts, only, parse_stored
from flake_orch.emulator.query.values import Query, Value, Visible, listed
from flake_orch.emulator.sessions.loading import load_all
from flake_orch.emulator.storage.tables import ROW, Table, View
from flake_orch.errors import Unsupported

IDENTITY = "identity"  # in a table node's meta: expose the rows' identities
_HIDDEN = ("METADATA$FILE", "METADATA$START_SCAN_TIME", ROW)


def read_from(scope: Scope, first: exp.Expr, joins: Sequence[exp.Expr] = ()) -> None:
    """Add `first`, as a cross join if the scope has a source already, and then `joins`."""
    join(scope, exp.Join(), first)
    for each in joins:
        join(scope, each, each.this)


def join(scope: Scope, how: exp.Expr, node: exp.Expr) -> None:
    only(how, "this", "on", "using", "side", "kind", "method", "match_condition", "directed")
    side, kind, method = (how.text(key).upper() for key in ("side", "kind", "method"))
    if kind not in ("", "INNER", "OUTER", "CROSS") or method not in ("", "NATURAL", "ASOF"):
        raise Unsupported(f"{method or kind} JOIN")
    call = node.this if isinstance(node, exp.Lateral | exp.TableFromRows) else None
    if call and table_functions.expands(call):
        only(node, "this", "alias", "joins")
        if (side and not _keeps_rows(scope, how, call)) or method or how.args.get("using"):
            raise Unsupported("an outer join to a table function, but for LEFT JOIN with OUTER => TRUE")
        columns = table_functions.expand(scope, call)
        if set() < {*node.alias_column_names} < {each.name for each in columns}:  # `f(index)` renames nothing
            (node := node.copy()).args["alias"].set("columns", None)
        scope.columns = scope.columns + _aliased(columns, node)
        if on := how.args.get("on"):
            scope.source = f"(SELECT * FROM {scope.source} WHERE {condition(scope, on, clause=True)})"
    elif not scope.source:
        scope.source, scope.columns = _source(scope, node)
    else:
        right, columns = _source(scope, node)
        tests = _merge_columns(scope, columns, _shared(scope, how, columns), side)
        tests += [
            condition(scope, how.args[key], clause=True)
            for key in ("on", "match_condition")
            if how.args.get(key)
        ]
        operator = "ASOF LEFT JOIN" if method == "ASOF" else f"{side} JOIN"
        scope.source += f" {operator} {right} ON {' AND '.join(tests) or 'true'}"
    for each in node.args.get("joins") or ():
        join(scope, each, each.this)


def _keeps_rows(scope: Scope, how: exp.Expr, call: exp.Expr) -> bool:
    """Whether a left join to a table function has no row to add."""
    outer = [a.expression for a in call.expressions if isinstance(a, exp.Kwarg) and a.name.upper() == "OUTER"]
    tests = [*outer, how.args.get("on") or exp.true()]
    return (
        how.text("side").upper() == "LEFT"
        and bool(outer)
        and all(scope.value(t).constant is True for t in tests)
    )


def _shared(scope: Scope, how: exp.Expr, right: list[Visible]) -> list[str]:
    if how.text("method").upper() == "NATURAL":
        return [
            c.name for c in scope.columns if c.bare and c.starred and any(c.name == r.name for r in right)
        ]
    return [each.name for each in how.args.get("using") or ()]


def _merge_columns(scope: Scope, right: list[Visible], shared: list[str], side: str) -> list[str]:
    """Bring `right` into scope, with one column for each that is `shared`. Returns the join's conditions."""
    tests, merged = [], []
    for name in shared:
        ours, theirs = (
            Scope(scope.planner, scope.context, columns=c).column(name) for c in (scope.columns, right)
        )
        tests.append(compare(scope, "=", ours, theirs).sql)
        merged.append(
            Visible(
                name, coalesce(scope, ours, theirs) if side == "FULL" else theirs if side == "RIGHT" else ours
            )
        )
    if right[0].table and any(each.table == right[0].table for each in scope.columns):
        raise errors.compilation(f"duplicate alias '{right[0].table[-1]}'", 2027, "42601")
    scope.columns = merged + [
        c._replace(bare=False) if c.name in shared else c for c in (*scope.columns, *right)
    ]
    return tests


def _source(scope: Scope, node: exp.Expr) -> Query:
    """SQL that can follow FROM or JOIN, with its columns."""
    outside = Scope(scope.planner, scope.context, scope.parent, scope.ctes)  # it cannot see its neighbours
    if isinstance(node, exp.Table):
        sql, columns = protected(scope, node, partial(_table, scope, node), bool(node.meta.get(IDENTITY)))
        if not node.alias:
            table = _full_name(scope, node)
            columns = [Visible(c.name, c.value, table, c.bare, c.starred) for c in columns]
    elif isinstance(node, exp.Subquery) and _is_from_item(node.this):
        read_from(outside, node.this)
        sql, columns = f"(SELECT * FROM {outside.source})", outside.columns
    else:
        if isinstance(node, exp.Subquery | exp.Values):
            found = outside.query(node)
        elif isinstance(node, exp.MatchRecognize):
            read_from(inside := replace(outside), node.this)
            found = recognize(inside, node)
        elif isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery):
            found, node = scope.query(node.this), node if node.alias else node.this
        elif isinstance(node, exp.Lateral | exp.TableFromRows):
            found = table_functions.call(scope, node.this)
        else:
            raise Unsupported(f"{describe(node)} after FROM")
        sql, columns = f"({found.sql})", found.columns
    found = Query(sql, _aliased(columns, node))
    for pivot in node.args.get("pivots") or ():
        turned = pivots.turn(outside.over(Query(f"SELECT * FROM {found.sql}", found.columns)), pivot)
        found = Query(f"({turned.sql})", _aliased(turned.columns, pivot))
    return _sampled(outside, found, node.args["sample"]) if node.args.get("sample") else found


def _is_from_item(node: exp.Expr) -> bool:
    """Whether what is in brackets is a table or a join, rather than a query."""
    if isinstance(node, exp.Subquery | exp.Values):
        extra = any(node.args.get(key) for key in ("alias", "joins", "pivots", "sample"))
        return extra or (isinstance(node, exp.Subquery) and _is_from_item(node.this))
    return not isinstance(node, exp.Query)


def renamed(columns: list[Visible], node: exp.Expr) -> list[Visible]:
    """With the names that the node's alias gives."""
    names = node.alias_column_names
    if len(names) > len(columns):
        raise errors.compilation("Invalid column definition list", 2026, "42601")
    return [c._replace(name=name) for c, name in zip(columns, names, strict=False)] + columns[len(names) :]


def _aliased(columns: list[Visible], node: exp.Expr) -> list[Visible]:
    if not node.args.get("alias"):
        return columns
    table = (node.alias,) if node.alias else ()
    return [Visible(c.name, c.value, table or c.table, c.bare, c.starred) for c in renamed(columns, node)]


def _full_name(scope: Scope, node: exp.Table) -> tuple[str, ...]:
    schema = node.db or ("PUBLIC" if node.catalog else scope.context.schema)
    return node.catalog or scope.context.database or "", schema or "", node.name


def _is_plain(scope: Scope, node: exp.Table) -> bool:
    """Whether it can only be an object in the catalog, as it is now."""
    database, schema, _ = _full_name(scope, node)
    described = database == "SNOWFLAKE" or schema == "INFORMATION_SCHEMA"
    past = node.args.get("when") or node.args.get("changes")
    return isinstance(node.this, exp.Identifier) and not described and not past


def _table(scope: Scope, node: exp.Table) -> Query:
    planner = scope.planner
    if not node.db and node.name in scope.ctes:
        only(node, "this", "alias", "joins", "pivots", "sample")
        cte = scope.ctes[node.name]
        found = Scope(planner, scope.context, source=cte.sql).select(cte.columns)
        return Query(f"({found.sql})", found.columns)
    if SUPPLIED in node.meta:
        return _relation(scope, node.meta[SUPPLIED]())
    if not _is_plain(scope, node):
        load_all()
    for resolve in RESOLVERS:
        if relation := resolve(planner.session, node, scope.context):
            return _relation(scope, relation)
    only(node, "this", "db", "catalog", "alias", "joins", "pivots", "sample")
    if not isinstance(node.this, exp.Identifier):
        raise Unsupported(f"{describe(node)} after FROM")
    if node.name == "DUAL" and not node.db:
        return Query(f"({(found := rows(scope, [[scope.value(exp.Null())]])).sql})", found.columns)
    stored = planner.session.get(Object, scope.context.resolve(name_parts(node)))
    planner.names.append(stored.name)
    if isinstance(stored, Table):
        identity = bool(node.meta.get(IDENTITY))
        fields = stored.fields + [Field(ROW, INTEGER)] * identity
        return _relation(scope, Relation(fields, lambda read: read.rows(stored, identity)))
    if isinstance(stored, Changes):
        return _relation(scope, Relation(stored.fields, stored.rows, [stored]))
    assert isinstance(stored, View)
    found = Scope(planner, stored.name.context).query(parse_stored(stored.query))
    if len(found.columns) != len(stored.column_names):
        detail = f"View definition for '{stored.name}' declared {len(stored.column_names)} column(s)"
        raise errors.compilation(
            f"{detail}, but view query produces {len(found.columns)} column(s).", 2057, "42601"
        )
    return Query(
        f"({found.sql})",
        [c._replace(name=n) for c, n in zip(found.columns, stored.column_names, strict=True)],
    )


def _relation(scope: Scope, relation: Relation) -> Query:
    found = scope.planner.relation(relation)
    if relation.open_ended:
        scope.open_ended.add(found.columns[0].value.sql)
    return Query(
        found.sql, [c._replace(starred=False) if c.name.startswith(_HIDDEN) else c for c in found.columns]
    )


def rows(scope: Scope, table: Sequence[Sequence[Value]]) -> Query:
    """VALUES."""
    if any(len(row) != len(table[0]) for row in table):
        raise errors.compilation("Invalid number of columns in a row of VALUES.", 2020, "21S01")
    columns = [unify(scope, column) for column in zip(*table, strict=True)]
    found = [
        Visible(f"COLUMN{n}", Value(scope.planner.name(""), c[0].type)) for n, c in enumerate(columns, 1)
    ]
    body = ", ".join(f"({listed(row)})" for row in zip(*columns, strict=True))
    return Query(f"SELECT * FROM (VALUES {body}) v({', '.join(each.value.sql for each in found)})", found)


def _sampled(scope: Scope, source: Query, sample: exp.Expr) -> Query:
    only(sample, "method", "size", "percent", "seed")
    scope = scope.inner()
    scope.source = source.sql
    size, seed = sample.args.get("size"), sample.args.get("seed")
    amount, most = numeric(scope, scope.value(size or sample.args["percent"])), 1_000_000 if size else 100
    if amount.known and not 0 <= (amount.constant or 0) <= most:
        raise errors.compilation(f"The size of this SAMPLE must be between 0 and {most}.", 1008, "22023")
    draw = volatile.fraction(volatile.draw(scope, scope.value(seed) if seed else None))
    rest = f"ORDER BY {draw} LIMIT {amount.sql}" if size else f"WHERE 100 * {draw} < {amount.sql}"
    return Query(f"(SELECT *{scope.from_clause()} {rest})", source.columns)

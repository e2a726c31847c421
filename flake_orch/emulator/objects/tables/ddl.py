"""CREATE TABLE in all its forms, DROP TABLE and UNDROP TABLE."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.objects.common import lifecycle
from flake_orch.emulator.objects.common.options import TABLE_OPTIONS, read_options
from flake_orch.emulator.objects.streams.time_travel import read_point
from flake_orch.emulator.objects.tables.alter import configure, converge
from flake_orch.emulator.objects.tables.columns import UNTYPED, check_distinct, read_columns
from flake_orch.emulator.objects.tables.dml import append
from flake_orch.emulator.objects.tables.virtual_columns import compiled, with_conditions
from flake_orch.emulator.query import Planner, evaluate, parse, plan_query
from flake_orch.emulator.query.coercion import type_named
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.columns import Column, numbered
from flake_orch.emulator.storage.tables import Table, View
from flake_orch.emulator.storage.transactions import Transaction
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name
from flake_orch.model.names import quote

lifecycle.droppable(Table)
lifecycle.undroppable(Table)


@handles("CREATE", "TABLE")
def create_table(request: Request) -> Result:
    cursor = request.cursor
    if [each.key for each in cursor.tokens[-5:-1]] == [")", "IF", "NOT", "EXISTS"]:  # it may also come last
        del cursor.tokens[-4:-1]
        request.header = request.header._replace(if_clause=True)
    try:
        return lifecycle.create(
            request, Table, lambda name: _build(request, name), lambda old: converge(request, old)
        )
    finally:
        request.session.commit()


def _copy_shape(table: Table, session: Session, source: Sequence[str]) -> None:
    if isinstance(view := session.find("RELATION", session.context.resolve(source)), View):
        table.columns = query_columns([], view.fields)
        return
    like = session.get(Table, source)
    table.keys, table.cluster_by, table.context = like.keys, like.cluster_by, like.context
    table.virtual = like.virtual
    table.columns = [
        replace(each, identity=each.identity and each.identity._replace(stored="")) for each in like.columns
    ]


def _build(request: Request, name: Name) -> Table:
    cursor, session = request.cursor, request.session
    template = _take_template(request)
    options = read_options(cursor, TABLE_OPTIONS)
    table = Table(name=name, columns=[], context=session.context)
    virtual: list[Column] = []
    if template:
        table.columns = template
    elif cursor.at("(") and cursor.peek(1).key not in ("SELECT", "WITH"):
        declared, table.keys = read_columns(cursor, session.parameter("TIMESTAMP_TYPE_MAPPING"))
        table.columns = [each for each in declared if not each.expression]
        virtual = [each for each in declared if each.expression]
    elif cursor.accept("LIKE"):
        _copy_shape(table, session, cursor.name())
    elif cursor.accept("CLONE"):
        table = clone(request, Table, name)
    options |= read_options(cursor, TABLE_OPTIONS)
    if table.id:
        cursor.finish()
    elif cursor.accept("AS") or cursor.at("("):
        _fill(request, table, cursor.rest())
    elif not table.columns or any(column.type is UNTYPED for column in table.columns):
        raise cursor.error("columns with their types, or AS and a query")
    else:
        cursor.finish()
        allocate(request, table)
    for column in virtual:
        table.virtual = [*table.virtual, compiled(session, table.all_columns, column)]
    configure(session, table, options)
    return table


def _take_template(request: Request) -> list[Column]:
    """The columns that USING TEMPLATE describes. It is taken out from among the options."""
    rest = request.cursor.fork()
    rest.until("USING", "AS")
    first = rest.index
    if not rest.accept("USING", "TEMPLATE"):
        return []
    described = json.loads(evaluate(request.session, rest.parenthesized()) or "[]")
    del request.cursor.tokens[first : rest.index]
    if not (
        isinstance(described, list)
        and described
        and all({"COLUMN_NAME", "TYPE", "NULLABLE"} <= set(each) for each in described)
    ):
        raise errors.compilation(
            "Invalid template: it must be an array of objects with COLUMN_NAME, TYPE and NULLABLE."
        )
    check_distinct([each["COLUMN_NAME"] for each in described])
    return [Column(c["COLUMN_NAME"], type_named(c["TYPE"]), nullable=bool(c["NULLABLE"])) for c in described]


def clone(request: Request, kind: type[Table], name: Name) -> Table:
    """What follows CLONE."""
    session = request.session
    session.commit()
    source = session.get(kind, request.cursor.name())
    if source.kind != kind.kind:
        raise Unsupported(f"cloning a {source.kind.lower()} as a table")
    if source.temporary and not (request.header.temporary or "TRANSIENT" in request.header.modifiers):
        raise errors.compilation("Temp table cannot be cloned to a permanent table.", 2119, "0A000")
    return session.reading()._replace(past=read_point(session, request.cursor)).copy(source, name)


def allocate(request: Request, table: Table) -> None:
    session = request.session
    lifecycle.stamp(request, table)
    session.catalog.generations[table.name] += 1
    table.lineage = f"{table.name}#{session.catalog.generations[table.name]}"
    table.retained_since = session.transactions.mark()
    table.columns = numbered(table.columns)
    table.keys = with_conditions(session, table.columns, table.keys)
    table.allocate(session.storage)


def query_columns(declared: list[Column], fields: Sequence[Field]) -> list[Column]:
    """The columns of something that is created from a query. Declared names and types win."""
    if any(column.expression for column in declared):
        raise Unsupported("virtual columns here")
    if not declared:
        check_distinct([each.name for each in fields])
        return [Column(each.name, each.type) for each in fields]
    if len(declared) != len(fields):
        raise errors.compilation("Invalid column definition list", 2026, "42601")
    pairs = zip(declared, fields, strict=True)
    return [replace(column, type=each.type) if column.type is UNTYPED else column for column, each in pairs]


def converted(query: str, columns: list[Column]) -> str:
    """A query whose values are cast to the types of `columns`."""
    names = [quote(column.name) for column in columns]
    casts = ", ".join(f"{name}::{column.type} AS {name}" for name, column in zip(names, columns, strict=True))
    return f"SELECT {casts} FROM ({query}\n) AS q ({', '.join(names)})"


def _fill(request: Request, table: Table, query: str) -> None:
    session, old = request.session, lifecycle.existing(request, Table, table.name)
    typed = any(column.type is not UNTYPED for column in table.columns)
    plan = plan_query(Planner(session), parse(query))
    with session.writing(plan.streams) as read:
        table.columns = query_columns(table.columns, plan.fields)
        if typed:
            plan = plan_query(Planner(session), parse(converted(query, table.columns)))
        allocate(request, table)
        try:
            append(read, table, plan.unnamed(read))
        except SqlError:
            table.release(request.session.storage)
            raise
        transaction: Transaction | None = read.transaction

    def settle(committed: bool) -> None:
        table.pending = None
        request.session.catalog.version += 1
        if not committed and table.dropped is None:
            session.remove(table)
            if old:
                session.put(old)

    if transaction and transaction.id in request.session.transactions.open:
        table.pending = (session.id, old)
        transaction.on_end.append(settle)

"""The columns of tables and views, and COMMENT."""

from __future__ import annotations

import json
from dataclasses import replace

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.core.types import MAX_LENGTH, SqlType
from flake_orch.emulator.objects.common.listing import MAX_ROWS
from flake_orch.emulator.objects.common.show import Entry, read_like, scope, table_of
from flake_orch.emulator.query.clauses.protection import policies_on
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.storage.columns import Column
from flake_orch.emulator.storage.tables import Columnar, Table
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.tokens import END, string_literal

_RELATIONS = ("TABLE", "VIEW", "DYNAMIC TABLE", "EXTERNAL TABLE", "MATERIALIZED VIEW")
_TYPE_NAMES = {"NUMBER": "FIXED", "FLOAT": "REAL", "VARCHAR": "TEXT"}


def _identity(column: Column) -> str | None:
    return column.identity and f"IDENTITY {column.identity}".upper()


@handles("DESCRIBE", *_RELATIONS)
def describe(request: Request) -> Result:
    relation = request.session.get(Columnar, request.header.name)
    if not (request.cursor.done or request.cursor.accept("TYPE", "=", "COLUMNS")):
        raise Unsupported("DESCRIBE with a TYPE other than COLUMNS")
    keys = relation.keys if isinstance(relation, Table) else []
    keyed = {(key.kind, name) for key in keys for name in key.columns}
    masked = policies_on(request.session, relation)
    entries: list[Entry] = [
        {
            "name": column.name,
            "type": str(column.type),
            "kind": "VIRTUAL" if column.expression else "COLUMN",
            "null?": "Y" if column.nullable else "N",
            "default": _identity(column) or column.default,
            "primary key": "Y" if ("PRIMARY KEY", column.name) in keyed else "N",
            "unique key": "Y" if ("UNIQUE", column.name) in keyed else "N",
            "check": next(
                (key.condition for key in keys if key.condition and key.columns == (column.name,)), None
            ),
            "expression": column.expression,
            "comment": column.comment,
            "policy name": str(masked[column.name].policy.name) if column.name in masked else None,
            "privacy domain": None,
        }
        for column in relation.all_columns
    ]
    evolving = ["schema evolution record"] * bool(relation.parameters.get("ENABLE_SCHEMA_EVOLUTION"))
    return table_of([*entries[0], *evolving], entries)


def chosen(request: Request) -> list[Columnar]:
    """The relations that IN names: one, or those of a schema, database or account."""
    cursor = request.cursor
    if cursor.at("IN") and cursor.peek(1).key not in ("ACCOUNT", "DATABASE", "SCHEMA"):
        cursor.index += 1 + (cursor.peek(1).key in ("TABLE", "VIEW"))
        if cursor.peek().kind != END:
            return [request.session.get(Columnar, cursor.name())]
    return sorted(request.session.each(Columnar, *scope(request)), key=lambda each: each.name)


@handles("SHOW", "COLUMNS")
def show_columns(request: Request) -> Result:
    like, relations = read_like(request.cursor), chosen(request)
    request.cursor.finish()
    entries = [
        {
            "table_name": relation.name.name,
            "schema_name": relation.name.schema,
            "column_name": column.name,
            "data_type": json.dumps(_data_type(column), separators=(",", ":")),
            "null?": "true" if column.nullable else "NOT_NULL",
            "default": column.default or "",
            "kind": "VIRTUAL_COLUMN" if column.expression else "COLUMN",
            "expression": column.expression or "",
            "comment": column.comment or "",
            "database_name": relation.name.database,
            "autoincrement": _identity(column) or "",
        }
        for relation in relations
        for column in relation.all_columns
        if like.fullmatch(column.name)
    ]
    names = """table_name schema_name column_name data_type null? default kind expression comment
    database_name autoincrement schema_evolution_record"""
    return table_of(names.split(), entries[:MAX_ROWS])


def byte_length(kind: SqlType) -> int:
    length = kind.precision or MAX_LENGTH
    return length if kind.name == "BINARY" else max(length, min(4 * length, MAX_LENGTH))


def _data_type(column: Column) -> Entry:
    name, size, scale = column.type[:3]
    found: Entry = {"type": _TYPE_NAMES.get(name, name)}
    if name in ("VARCHAR", "BINARY"):
        found |= {"length": size or MAX_LENGTH, "byteLength": byte_length(column.type)}
        found |= {"collation": column.type.collation} if column.type.collation else {}
        return found | {"nullable": column.nullable, "fixed": name == "BINARY"}
    if size is not None:
        found |= {"precision": size, "scale": scale} if name == "NUMBER" else {"precision": 0, "scale": size}
    return found | {"nullable": column.nullable}


@handles("COMMENT")
def comment(request: Request) -> Result:
    """It is another way to write ALTER."""
    cursor = request.cursor
    optional = cursor.accept("IF", "EXISTS")
    cursor.expect("ON")
    first, is_column = cursor.index, cursor.accept("COLUMN")
    parts = cursor.name() if is_column else ()
    cursor.until("IS")
    subject = cursor.since(first)
    cursor.expect("IS")
    text = cursor.string()
    cursor.finish()
    try:
        if not is_column:
            request.session.execute(f"ALTER {subject} SET COMMENT = {string_literal(text)}")
        elif len(parts) > 1:
            relation = request.session.get(Columnar, parts[:-1])
            old = relation.column(parts[-1])
            new = replace(old, comment=text or None)
            relation.columns = [new if each is old else each for each in relation.columns]
        else:
            raise errors.compilation("COMMENT ON COLUMN needs the name of the column's table.")
    except SqlError as error:
        if not (optional and error.errno == 2003):
            raise
    return status()

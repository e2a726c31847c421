"""The statements that change the context for unqualified names."""

from __future__ import annotations

from flake_orch.errors import SqlError
from flake_orch.model import Context
from flake_orch.model.names import split_name
from flake_orch.sql.syntax.header import Header
from flake_orch.sql.syntax.tokens import END, STRING, Cursor


def given_context(database: str | None = None, schema: str | None = None) -> Context:
    """From options or settings. A schema may bring its database."""
    parts = split_name(schema) if schema else (None,)
    own = split_name(database) if database else parts[:-1]
    if len(parts) > 2 or len(own) > 1:
        kind, text = ("schema", schema) if len(parts) > 2 else ("database", database)
        raise SqlError(f"{text!r} has too many parts to be a {kind}'s name.")
    return Context(own[0] if own else None, parts[-1])


def read_use(cursor: Cursor, context: Context) -> Context:
    """The context after what follows USE."""
    if cursor.accept("SECONDARY"):
        return context
    kind = None
    if cursor.peek().key in ("DATABASE", "SCHEMA", "ROLE", "WAREHOUSE") and cursor.peek(1).kind != END:
        kind = cursor.next().key
    parts = split_name(cursor.string()) if cursor.peek().kind == STRING else cursor.name()
    cursor.finish()
    return _enter(kind or ("SCHEMA" if len(parts) > 1 else "DATABASE"), parts, context)


def after_create(header: Header, context: Context) -> Context:
    """Creating a database, schema or warehouse enters it."""
    if header.kind in ("DATABASE", "SCHEMA", "WAREHOUSE"):
        return _enter(header.kind, header.name, context)
    return context


def schema_name(parts: tuple[str, ...], context: Context) -> tuple[str, str]:
    """The database and schema that a schema's name stands for."""
    if len(parts) > 2:
        raise SqlError(f"'{'.'.join(parts)}' has too many parts to be a schema's name.")
    database, schema, _ = context.resolve((*parts, "_"))
    return database, schema


def _enter(kind: str, parts: tuple[str, ...], context: Context) -> Context:
    if kind == "SCHEMA":
        database, schema = schema_name(parts, context)
        return context._replace(database=database, schema=schema)
    if kind == "DATABASE":
        return context._replace(database=parts[-1], schema="PUBLIC")
    return context._replace(role=parts[-1]) if kind == "ROLE" else context._replace(warehouse=parts[-1])

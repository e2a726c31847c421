"""A borrowed connection whose role and schema are changed as needed, and put back afterwards."""

from __future__ import annotations

from contextlib import suppress
from typing import Self

from flake_orch.errors import FlakeOrchError
from flake_orch.model import Context
from flake_orch.model.names import quote
from flake_orch.sql.syntax.use import given_context
from flake_orch.warehouse.connection import Connection, Record, WarehouseError, query
from flake_orch.warehouse.show import Scope


def session_context(connection: Connection) -> Context:
    functions = (f'CURRENT_{field.upper()}() AS "{field}"' for field in Context._fields)
    return Context(**query(connection, f"SELECT {', '.join(functions)}")[0])


def resolve_scope(connection: Connection, database: str | None, schema: str | None) -> Scope:
    """From names as a person writes them. A bare schema is in the connection's database."""
    given = given_context(database, schema)
    if (
        given.schema
        and not given.database
        and not (given := given._replace(database=session_context(connection).database)).database
    ):
        raise FlakeOrchError(
            f"schema {schema} needs a database: give --database, or set one in the connection"
        )
    return Scope(given.database, given.schema)


def use_statements(current: Context, wanted: Context) -> tuple[list[str], Context]:
    """The USE statements that give the parts of `wanted` that are set, and the context after them."""
    statements = []
    if wanted.role and wanted.role != current.role:
        statements.append(f"USE ROLE {quote(wanted.role)}")
        current = Context(role=wanted.role)  # the new role may not see the rest
    if wanted.warehouse and wanted.warehouse != current.warehouse:
        statements.append(f"USE WAREHOUSE {quote(wanted.warehouse)}")
        current = current._replace(warehouse=wanted.warehouse)
    if wanted.database and wanted[:2] != current[:2]:
        statements.append(f"USE {Scope(*wanted[:2])}")
        current = current._replace(database=wanted.database, schema=wanted.schema)
    return statements, current


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.home = self._current = session_context(connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(WarehouseError):  # a dead connection must not hide the error that killed it
            self.use(self.home)

    def use(self, context: Context) -> Connection:
        """Enter a context. No role means the one that the session began with."""
        statements, after = use_statements(
            self._current, context._replace(role=context.role or self.home.role)
        )
        role, self._current = self._current.role, Context()  # unknown, should one of them fail
        for statement in statements:
            try:
                query(self.connection, statement)
            except WarehouseError as error:
                # A restricted session could not name even its own role again (X-PRIV-7).
                self._current = Context(role=role if error.rejected else None)
                raise
            role = after.role
        self._current = after
        return self.connection

    def as_role(self, role: str | None) -> Connection:
        return self.use(Context(role=role))

    def run(self, sql: str, context: Context) -> list[Record]:
        connection = self.use(context)
        if (
            sql.startswith("CREATE") and not context.database
        ):  # a new database, schema or warehouse is entered
            self._current = Context(role=self._current.role)
        return query(connection, sql)

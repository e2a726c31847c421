"""How a query reaches the views of INFORMATION_SCHEMA and SNOWFLAKE.ACCOUNT_USAGE."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from flake_orch.emulator.objects.common.listing import Table
from flake_orch.emulator.query.relations import Relation, resolver, with_made_up
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.duck import rows_sql
from flake_orch.errors import Unsupported
from flake_orch.model import Context, Name

AccountView = Callable[["Session"], Table]
DatabaseView = Callable[["Session", str], Table]
_ACCOUNT_USAGE: dict[str, AccountView] = {}
_INFORMATION_SCHEMA: dict[str, DatabaseView] = {}


def account_usage(name: str) -> Callable[[AccountView], AccountView]:
    return lambda view: _ACCOUNT_USAGE.setdefault(name, view)


def information_schema(name: str) -> Callable[[DatabaseView], DatabaseView]:
    return lambda view: _INFORMATION_SCHEMA.setdefault(name, view)


@resolver
def _resolve(session: Session, node: exp.Table, context: Context) -> Relation | None:
    database, schema, name = node.catalog or context.database, node.db or context.schema, node.name
    stand_in = database == "SNOWFLAKE" and schema and session.find("RELATION", Name(database, schema, name))
    if stand_in and (schema, name) != ("ACCOUNT_USAGE", "TASK_HISTORY"):
        return None  # a simulation's
    if schema == "INFORMATION_SCHEMA" and name in _INFORMATION_SCHEMA:
        database = database or context.resolve((schema, name)).database
        fields, rows = _INFORMATION_SCHEMA[name](session, database)
    elif (database, schema) == ("SNOWFLAKE", "ACCOUNT_USAGE") and name in _ACCOUNT_USAGE:
        fields, rows = _ACCOUNT_USAGE[name](session)
    elif schema == "INFORMATION_SCHEMA" or database == "SNOWFLAKE":
        raise Unsupported(f"the view {schema}.{name}")
    else:
        return None
    return Relation(
        fields,
        lambda read: with_made_up(read, stand_in or None, fields, rows_sql(fields, rows)),
        cacheable=False,
    )

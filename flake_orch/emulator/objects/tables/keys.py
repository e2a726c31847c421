"""Listings of keys, and of indexes, which no emulated table has."""

from __future__ import annotations

import uuid

from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.common.listing import columns
from flake_orch.emulator.objects.common.show import page, read_like, table_of
from flake_orch.emulator.objects.tables.describe import chosen
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.columns import Key
from flake_orch.emulator.storage.tables import Table
from flake_orch.sql.syntax.tokens import Cursor

_PLACE = ("database_name", "schema_name", "table_name", "column_name")


def constraint_name(table: Table, key: Key) -> str:
    return key.name or f"SYS_CONSTRAINT_{uuid.uuid5(uuid.NAMESPACE_OID, f'{table.lineage} {key.ddl()}')}"


def referenced(session: Session, table: Table, key: Key) -> tuple[Table | None, Key | None]:
    """The table that a foreign key names, and its key."""
    if not key.references:
        return None, None
    cursor = Cursor(key.references)
    name = cursor.name()
    parent = session.find(Table.namespace, table.name.context.resolve(name))
    if not isinstance(parent, Table):
        return None, None
    wanted = tuple(cursor.several(cursor.identifier)) if cursor.accept("(") else None
    fitting = (k for k in parent.keys if k.kind in ("PRIMARY KEY", "UNIQUE"))
    found = next((k for k in fitting if (k.columns == wanted if wanted else k.kind == "PRIMARY KEY")), None)
    return parent, found or (Key("UNIQUE", wanted) if wanted else None)


def _keys(request: Request, kind: str) -> list[tuple[Table, Key]]:
    tables = [each for each in chosen(request) if isinstance(each, Table)]
    request.cursor.finish()
    return [(table, key) for table in tables for key in table.keys if key.kind == kind]


@handles("SHOW", "PRIMARY KEYS", "UNIQUE KEYS")
def show_keys(request: Request) -> Result:
    primary = any(each.key == "PRIMARY" for each in request.cursor.tokens[:3])
    rows = [
        (instant(table.created), *table.name, name, position, constraint_name(table, key), "false", None)
        for table, key in _keys(request, "PRIMARY KEY" if primary else "UNIQUE")
        for position, name in enumerate(key.columns, 1)
    ]
    return Result(
        columns(f"created_on:time {' '.join(_PLACE)} key_sequence:int constraint_name rely comment"), rows
    )


@handles("SHOW", "IMPORTED KEYS")
def show_imported_keys(request: Request) -> Result:
    rows = []
    for table, key in _keys(request, "FOREIGN KEY"):
        parent, unique = referenced(request.session, table, key)
        if parent and unique:
            names = (constraint_name(table, key), constraint_name(parent, unique))
            rest = ("NO ACTION", "NO ACTION", *names, "NOT DEFERRABLE", "false", None)
            pairs = enumerate(zip(unique.columns, key.columns, strict=False), 1)
            rows += [
                (instant(table.created), *parent.name, a, *table.name, b, n, *rest) for n, (a, b) in pairs
            ]
    places = " ".join(f"{side}_{each}" for side in ("pk", "fk") for each in _PLACE)
    more = "key_sequence:int update_rule delete_rule fk_name pk_name deferrability rely comment"
    return Result(columns(f"created_on:time {places} {more}"), rows)


@handles("SHOW", "INDEXES")
def show_indexes(request: Request) -> Result:
    read_like(request.cursor)
    chosen(request)
    names = """created_on:time name kind is_unique columns included_columns status table database_name
        schema_name owner owner_role_type status_info"""
    return table_of(names.split(), page(request.cursor, []))

"""The common views of INFORMATION_SCHEMA."""

from __future__ import annotations

from collections.abc import Iterable

from flake_orch.emulator.core.catalog import DAY, Container, Object
from flake_orch.emulator.objects.common.listing import Entry, Table, columns, tabulate
from flake_orch.emulator.objects.common.show import LISTINGS
from flake_orch.emulator.objects.common.system_views import information_schema
from flake_orch.emulator.objects.routines.procedure import ProcedureObject, declared, return_type
from flake_orch.emulator.query.user_functions import FunctionObject
from flake_orch.emulator.sessions.dispatch import Request
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage import tables
from flake_orch.emulator.storage.columns import Column
from flake_orch.sql.syntax.scripting import Procedure

_DATES = "CREATED:time LAST_ALTERED:time COMMENT"
_TABLE = "TABLE_CATALOG TABLE_SCHEMA TABLE_NAME"


def _about(prefix: str, each: Object) -> Entry:
    keys = (f"{prefix}_{part}" for part in ("CATALOG", "SCHEMA", "NAME", "OWNER"))
    return dict(zip(keys, (*each.name, each.owner), strict=True)) | _dates(each)


def _dates(each: Object | Container) -> Entry:
    return {"CREATED": instant(each.created), "LAST_ALTERED": instant(each.created), "COMMENT": each.comment}


def _relations(session: Session, database: str) -> list[tables.Columnar]:
    return sorted(session.each(tables.Columnar, database), key=lambda each: each.name)


@information_schema("DATABASES")
def databases(session: Session, database: str) -> Table:
    entries = (
        _dates(each) | {"DATABASE_NAME": each.name, "DATABASE_OWNER": each.owner, "TYPE": "STANDARD"}
        for each in session.catalog.databases.values()
    )
    return tabulate(columns(f"DATABASE_NAME DATABASE_OWNER {_DATES} TYPE"), entries)


@information_schema("SCHEMATA")
def schemata(session: Session, database: str) -> Table:
    entries = [
        _dates(each) | {"CATALOG_NAME": database, "SCHEMA_NAME": each.name, "SCHEMA_OWNER": each.owner}
        for each in session.catalog.database(database).schemas.values()
        if each.name != "INFORMATION_SCHEMA"
    ]
    entries.append({"CATALOG_NAME": database, "SCHEMA_NAME": "INFORMATION_SCHEMA"})
    return tabulate(columns(f"CATALOG_NAME SCHEMA_NAME SCHEMA_OWNER {_DATES}"), entries)


@information_schema("TABLES")
def tables_view(session: Session, database: str) -> Table:
    read = session.reading()

    def entry(each: tables.Columnar) -> Entry:
        about = _about("TABLE", each) | {"TABLE_TYPE": each.kind, "IS_TEMPORARY": _yes(each.temporary)}
        if not isinstance(each, tables.Table):
            return about
        return about | {
            "TABLE_TYPE": "TEMPORARY TABLE" if each.temporary else "BASE TABLE",
            "IS_TRANSIENT": _yes(each.transient),
            "IS_DYNAMIC": _yes(each.kind == "DYNAMIC TABLE"),
            "ROW_COUNT": session.storage.run(f"SELECT count(*) FROM ({read.rows(each)})")[0][0],
            "RETENTION_TIME": session.catalog.retention(each) // DAY,
        }

    fields = columns(
        f"""{_TABLE} TABLE_OWNER TABLE_TYPE IS_TRANSIENT CLUSTERING_KEY ROW_COUNT:int BYTES:int
        RETENTION_TIME:int {_DATES} IS_TEMPORARY IS_DYNAMIC"""
    )
    return tabulate(fields, map(entry, _relations(session, database)))


def _yes(truth: bool) -> str:
    return "YES" if truth else "NO"


@information_schema("COLUMNS")
def columns_view(session: Session, database: str) -> Table:
    def entry(position: int, column: Column) -> Entry:
        name, precision, scale = column.type[:3]
        size = {"VARCHAR": "CHARACTER_MAXIMUM_LENGTH", "BINARY": "CHARACTER_MAXIMUM_LENGTH"}
        return {
            "COLUMN_NAME": column.name,
            "ORDINAL_POSITION": position,
            "COLUMN_DEFAULT": None if column.sequence else column.default,
            "IS_NULLABLE": _yes(column.nullable),
            "DATA_TYPE": "TEXT" if name == "VARCHAR" else name,
            size.get(name, "NUMERIC_PRECISION" if name == "NUMBER" else "DATETIME_PRECISION"): precision,
            "NUMERIC_SCALE": scale,
            "IS_IDENTITY": _yes(bool(column.sequence)),
            "COMMENT": column.comment,
        }

    fields = columns(
        f"""{_TABLE} COLUMN_NAME ORDINAL_POSITION:int COLUMN_DEFAULT IS_NULLABLE DATA_TYPE
        CHARACTER_MAXIMUM_LENGTH:int NUMERIC_PRECISION:int NUMERIC_SCALE:int DATETIME_PRECISION:int
        IS_IDENTITY COMMENT"""
    )
    entries = (
        _about("TABLE", relation) | entry(position, column)
        for relation in _relations(session, database)
        for position, column in enumerate(relation.all_columns, 1)
    )
    return tabulate(fields, entries)


@information_schema("VIEWS")
def views(session: Session, database: str) -> Table:
    entries = (_about("TABLE", v) | {"VIEW_DEFINITION": v.ddl()} for v in session.each(tables.View, database))
    return tabulate(columns(f"{_TABLE} TABLE_OWNER VIEW_DEFINITION {_DATES}"), entries)


def _listed_view(kind: str, extra: str) -> None:
    """A view of what SHOW lists. In `extra`, `COLUMN=shown` names the column of SHOW that fills one."""
    prefix = kind.replace(" ", "_")
    sources = dict(each.split("=") for each in extra.split())
    fields = columns(
        f"{prefix}_CATALOG {prefix}_SCHEMA {prefix}_NAME {prefix}_OWNER {' '.join(sources)} {_DATES}"
    )

    @information_schema(f"{prefix}S")
    def view(session: Session, database: str) -> Table:
        found, request = LISTINGS[f"{kind}S"], Request(session, f"SHOW {kind}S")
        members = list(session.each(found.kind, database))
        entries = (
            _about(prefix, each) | {name.partition(":")[0]: shown.get(key) for name, key in sources.items()}
            for each, shown in zip(members, found.entries(request, members), strict=True)
        )
        return tabulate(fields, entries)


_listed_view("SEQUENCE", "NEXT_VALUE:int=next_value INCREMENT:int=interval ORDERED=ordered")
_listed_view("STAGE", "STAGE_URL=url STAGE_REGION=region")
_listed_view("FILE FORMAT", "FILE_FORMAT_TYPE=type")
_listed_view("PIPE", "DEFINITION=definition NOTIFICATION_CHANNEL_NAME=notification_channel PATTERN=pattern")


def _routines(kind: str, routines: Iterable[tuple[Object, Procedure]]) -> Table:
    entries = (
        _about(kind, each)
        | {
            "ARGUMENT_SIGNATURE": declared(definition.parameters),
            "DATA_TYPE": return_type(definition),
            f"{kind}_LANGUAGE": definition.language,
            f"{kind}_DEFINITION": definition.body,
        }
        for each, definition in routines
    )
    fields = columns(
        f"""{kind}_CATALOG {kind}_SCHEMA {kind}_NAME {kind}_OWNER ARGUMENT_SIGNATURE DATA_TYPE
        {kind}_LANGUAGE {kind}_DEFINITION {_DATES}"""
    )
    return tabulate(fields, entries)


@information_schema("PROCEDURES")
def procedures(session: Session, database: str) -> Table:
    return _routines("PROCEDURE", ((p, p.definition) for p in session.each(ProcedureObject, database)))


@information_schema("FUNCTIONS")
def functions(session: Session, database: str) -> Table:
    found = session.each(FunctionObject, database)
    return _routines("FUNCTION", ((f, each.definition) for f in found for each in f.overloads.values()))

"""External table DDL."""

from __future__ import annotations

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.common import lifecycle
from flake_orch.emulator.objects.common.show import Entry, listing
from flake_orch.emulator.objects.stages.external_table import STORED, ExternalTable
from flake_orch.emulator.objects.stages.formats.file_format import resolve_format
from flake_orch.emulator.objects.stages.locations import locate, read_location
from flake_orch.emulator.objects.stages.options import Options, checked, read_options, refuse
from flake_orch.emulator.objects.tables import ddl as tables
from flake_orch.emulator.objects.tables.columns import check_distinct, read_columns
from flake_orch.emulator.objects.tables.virtual_columns import compiled
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.storage.columns import Column, numbered
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name
from flake_orch.sql.syntax.tokens import Cursor

lifecycle.droppable(ExternalTable)
_DEFAULTS = {
    "LOCATION": "",
    "FILE_FORMAT": None,
    "PATTERN": "",
    "REFRESH_ON_CREATE": True,
    "AUTO_REFRESH": True,
    "PARTITION_TYPE": "",
    "TABLE_FORMAT": "",
    "INTEGRATION": "",
    "AWS_SNS_TOPIC": "",
    "COMMENT": "",
}
_BREAKS = ("LOCATION", "PARTITION", "COPY")


@handles("CREATE", ExternalTable.kind)
def create(request: Request) -> Result:
    return lifecycle.create(request, ExternalTable, lambda name: _build(request, name))


def _build(request: Request, name: Name) -> ExternalTable:
    cursor, session = request.cursor, request.session
    if cursor.at("USING"):
        raise Unsupported("USING TEMPLATE")
    declared = read_columns(cursor)[0] if cursor.at("(") else []
    given = _DEFAULTS | checked(_read_options(cursor), _DEFAULTS)
    refuse(given, _DEFAULTS, "PARTITION_TYPE", "TABLE_FORMAT")
    location = locate(session, str(given["LOCATION"]))
    if not (location.stage and location.external and all(column.expression for column in declared)):
        raise errors.compilation("An external table needs an external stage, and AS for each column.")
    table = ExternalTable(
        name=name,
        columns=numbered([Column(*each) for each in STORED]),
        context=session.context,
        location=location.text.rstrip("/") + "/",
        stage=location.stage.name,
        store=location.store,
        pattern=str(given["PATTERN"]) or None,
        format=resolve_format(session, given["FILE_FORMAT"] or {}, session.context),
        auto_refresh=bool(given["AUTO_REFRESH"]),
        comment=str(given["COMMENT"]) or None,
        text=request.text,
    )
    check_distinct([column.name for column in (*table.columns, *declared)])
    tables.allocate(request, table)
    try:
        for column in declared:
            table.add_column(request.session.storage, compiled(session, table.all_columns, column))
        if given["REFRESH_ON_CREATE"]:
            table.refresh(session)
            session.commit()
    except SqlError:
        table.release(request.session.storage)
        raise
    return table


def _read_options(cursor: Cursor) -> Options:
    """Those of a stage, among which stand three clauses of other shapes. Partitions change no result."""
    found: Options = {}
    while not cursor.done:
        if cursor.accept("LOCATION", "="):
            found["LOCATION"] = read_location(cursor)
        elif cursor.accept("PARTITION", "BY"):
            cursor.parenthesized()
        elif not cursor.accept("COPY", "GRANTS"):
            if not (text := cursor.until(*_BREAKS)):
                raise cursor.error()
            found |= read_options(Cursor(text))
    if "LOCATION" not in found:
        raise cursor.error("LOCATION")
    return found


@lifecycle.alters(ExternalTable)
def alter(request: Request, table: ExternalTable) -> Result:
    cursor = request.cursor
    if cursor.accept("REFRESH"):
        result = table.refresh(request.session, "" if cursor.done else cursor.string())
        request.session.commit()
        return result
    if not (cursor.accept("SET") and (given := read_options(cursor)).keys() <= {"AUTO_REFRESH", "COMMENT"}):
        raise Unsupported("this form of ALTER EXTERNAL TABLE")
    given = checked(given, _DEFAULTS)
    table.auto_refresh = given.get("AUTO_REFRESH", table.auto_refresh)
    table.comment = given.get("COMMENT", table.comment)
    return status()


@listing(
    "EXTERNAL TABLES",
    ExternalTable,
    """created_on name database_name schema_name invalid invalid_reason owner comment stage location
    file_format_name file_format_type cloud region notification_channel last_refreshed_on table_format
    last_refresh_details owner_role_type""",
)
def _show(request: Request, table: ExternalTable) -> Entry:
    return {
        "invalid": "false",
        "stage": f"@{table.stage}",
        "location": table.location,
        "file_format_name": table.format.get("FORMAT_NAME"),
        "file_format_type": table.format["TYPE"],
        "last_refreshed_on": instant(max(table.created, table.altered)),
        "table_format": "UNSPECIFIED",
    }

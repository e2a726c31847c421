"""INFER_SCHEMA, for Parquet. The connector's `write_pandas` needs it to create a table."""

from __future__ import annotations

from typing import Any

from flake_orch.emulator.objects.common.listing import Table, columns
from flake_orch.emulator.objects.stages.formats.documents import parquet_file
from flake_orch.emulator.objects.stages.locations import locate
from flake_orch.emulator.objects.stages.options import Options
from flake_orch.emulator.sessions.functions import table_function
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import Unsupported
from flake_orch.model.names import quote

_COLUMNS = columns("COLUMN_NAME TYPE NULLABLE:bool EXPRESSION FILENAMES ORDER_ID:int")


@table_function("INFER_SCHEMA")
def infer_schema(session: Session, location: str, file_format: str, ignore_case: bool = False) -> Table:
    place = locate(session, location).readable()
    form = place.format(session, file_format, session.context)
    if form["TYPE"] != "PARQUET":
        raise Unsupported(f"INFER_SCHEMA on {form['TYPE']} files")
    found: dict[str, tuple[str, list[str]]] = {}
    for file in place.files():
        with parquet_file(file.read()) as opened:
            schema = opened.schema_arrow
        for field in schema:
            kind = _type(field.type, form)
            known, files = found.setdefault(field.name.upper() if ignore_case else field.name, (kind, []))
            if known != kind:
                raise Unsupported(f"INFER_SCHEMA on files that give {field.name} different types")
            files.append(file.key)
    return _COLUMNS, [
        (name, kind, True, f"$1:{quote(name)}::{kind}", ", ".join(files), position)
        for position, (name, (kind, files)) in enumerate(found.items())
    ]


def _type(arrow: Any, form: Options) -> str:
    from pyarrow import types

    if types.is_decimal(arrow):
        return f"NUMBER({arrow.precision}, {arrow.scale})"
    if types.is_timestamp(arrow):
        return "TIMESTAMP_LTZ" if arrow.tz and form["USE_LOGICAL_TYPE"] else "TIMESTAMP_NTZ"
    kinds = {
        types.is_integer: "NUMBER(38, 0)",
        types.is_floating: "REAL",
        types.is_boolean: "BOOLEAN",
        types.is_date: "DATE",
        types.is_time: "TIME",
        types.is_nested: "VARIANT",
        types.is_binary: "TEXT" if form["BINARY_AS_TEXT"] else "BINARY",
    }
    return next((kind for test, kind in kinds.items() if test(arrow)), "TEXT")

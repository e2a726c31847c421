"""The statement that puts a CSV file's rows into a table."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flake_orch.emulator.core.types import NUMERIC, SEMI_STRUCTURED
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import FlakeOrchError, Source
from flake_orch.harness.scenario import Load, Sheet
from flake_orch.model.names import quote, split_name
from flake_orch.sql.syntax.tokens import string_literal

_DAY_OR_MONTH = re.compile(r"(0?[1-9]|1[0-2])/(0?[1-9]|1[0-2])/\d")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_ISO = "write it as YYYY-MM-DD"


def positions(sheet: Sheet, names: Sequence[str], owner: str) -> list[int]:
    """Where each column of the header stands among `names`: as it is spelt, or else in any case."""
    found: list[int] = []
    for column in sheet.columns:
        same = [n for n, name in enumerate(names) if name == column]
        if not (same := same or [n for n, name in enumerate(names) if name.upper() == column.upper()]):
            problem = f"the header names {column!r}, but {owner} has the columns {', '.join(names)}"
            raise FlakeOrchError(problem, sheet.source)
        if same[0] in found:
            raise FlakeOrchError(f"the header names {names[same[0]]} twice", sheet.source)
        found.append(same[0])
    return found


def insertion(load: Load, session: Session) -> str:
    table, sheet = session.get(Table, split_name(load.table)), load.sheet
    columns = [table.columns[n] for n in positions(sheet, [c.name for c in table.columns], str(table.name))]
    for index, column in enumerate(columns):
        for line, row in zip(sheet.lines, sheet.rows, strict=True):
            if problem := _ambiguity((row[index] or "").strip(), column.type.name, sheet.delimiter):
                raise FlakeOrchError(problem, Source(sheet.source.file, line))
    values = ", ".join(
        f"PARSE_JSON(${n})::{column.type.name}" if column.type.name in SEMI_STRUCTURED else f"${n}"
        for n, column in enumerate(columns, 1)
    )
    rows = ", ".join(
        f"({', '.join('NULL' if cell is None else string_literal(cell) for cell in row)})"
        for row in sheet.rows
    )
    names = ", ".join(quote(column.name) for column in columns)
    return f"INSERT INTO {table.name} ({names}) SELECT {values} FROM VALUES {rows}" if rows else ""


def _ambiguity(text: str, kind: str, delimiter: str) -> str | None:
    if kind in NUMERIC:
        if delimiter == ";" and _THOUSANDS.fullmatch(text):  # the delimiter of those who write 1.250,00
            whole = text.replace(".", "")
            return f"{text!r} may have a decimal point or a thousands mark; write {text}0 or {whole}"
        if "," in text:
            return f"{text!r} may have a decimal comma or a thousands mark; write numbers as 1234.5"
    elif kind == "DATE" or kind.startswith("TIMESTAMP"):
        if (date := _DAY_OR_MONTH.match(text)) and int(date[1]) != int(date[2]):
            return f"{text!r} may have the day or the month first; {_ISO}"
        if text.isdigit() and len(text) <= len("YYYYMMDD"):  # Snowflake would take it for 1970
            return f"{text!r} may be a spreadsheet's number for a day, a date, or seconds since 1970; {_ISO}"
    return None

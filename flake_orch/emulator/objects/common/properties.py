"""Properties that are kept only to be shown, and so are read without being checked."""

from __future__ import annotations

from collections.abc import Mapping

from flake_orch.emulator.core.types import INTEGER, VARCHAR, SqlType
from flake_orch.emulator.objects.common.listing import Entry, columns
from flake_orch.model import Value
from flake_orch.sql.syntax.parameters import like, read_value
from flake_orch.sql.syntax.tokens import QUOTED, STRING, WORD, Cursor

Property = Value | list[str]


def read_properties(cursor: Cursor) -> dict[str, Property]:
    """Each `KEY = value` outside parentheses, up to the AS or IF that begins a definition."""
    found = {}
    while not cursor.done and cursor.peek().key not in ("AS", "IF"):
        if cursor.at("("):
            cursor.parenthesized()
        elif (key := cursor.next().key) and cursor.accept("="):
            found[key] = _value(cursor)
    return found


def _value(cursor: Cursor) -> Property:
    token = cursor.peek()
    if token.key == "(":
        return cursor.bracketed(lambda: cursor.until(",").strip("'"), may_be_empty=True)
    if token.kind == STRING or token.key in ("TRUE", "FALSE", "-") or token.key.isdecimal():
        return read_value(cursor)
    return ".".join(cursor.name()) if token.kind in (WORD, QUOTED) else cursor.next().key


def as_shown(properties: Mapping[str, Property], names: str) -> Entry:
    """The values for those of a SHOW's columns that have a property's name, each in its column's type."""
    given = {key.lower().removeprefix("warehouse_"): value for key, value in properties.items()}
    return {f.name: _shown(given[f.name], f.type) for f in columns(names) if f.name in given}


def _shown(value: Property, kind: SqlType) -> object:
    if kind != VARCHAR:
        return len(value) if isinstance(value, list) else like(0, value) if kind == INTEGER else None
    if isinstance(value, list):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) or value == "NULL" else str(value)

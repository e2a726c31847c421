"""How a stage, file format, pipe or derived table differs from the files.

These are reported and never replaced, which would lose their rows, their load history or a stream.
"""

from __future__ import annotations

import json
from contextlib import suppress

from flake_orch.deploy.compare import same_sql
from flake_orch.errors import SqlError
from flake_orch.model import Definition
from flake_orch.model.schedule import interval_seconds
from flake_orch.sql.syntax.parameters import read_value
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.connection import Record

# What SHOW tells of each kind, apart from its query and its format options.
COMPARED = {
    "STAGE": ("URL", "STORAGE_INTEGRATION"),
    "FILE FORMAT": ("TYPE",),
    "PIPE": (),
    "DYNAMIC TABLE": ("TARGET_LAG", "WAREHOUSE"),
    "MATERIALIZED VIEW": (),
}


def differences(definition: Definition, row: Record) -> list[str]:
    """Of what the files state. What they leave out is Snowflake's to choose."""
    live = {key: row[key.lower()] for key in COMPARED[definition.kind] if key.lower() in row}
    live |= json.loads(row.get("format_options") or "{}")
    wanted, query = _read(definition.create.text)
    for alter in definition.alters:
        wanted |= _read(alter.text)[0]
    found = [key for key in wanted if key in live and not _same(key, wanted[key], live[key])]
    shown = row.get("definition") or _read(row.get("text") or "")[1]
    return found + ["its query"] * bool(query and shown and not same_sql(query, shown, comments=False))


def _read(text: str) -> tuple[dict[str, object], str]:
    """A statement's plain settings, and what follows AS."""
    cursor, settings = Cursor(text), dict[str, object]()
    while cursor.until("=", "AS") and cursor.accept("="):
        key, start = cursor.tokens[cursor.index - 2].key, cursor.index
        with suppress(SqlError):
            settings[key] = read_value(cursor)
        cursor.index = start
    return settings, cursor.rest() if cursor.accept("AS") else ""


def _same(key: str, wanted: object, live: object) -> bool:
    if key == "TARGET_LAG":
        with suppress(SqlError):
            return interval_seconds(str(wanted)) == interval_seconds(str(live))
    if key == "URL":
        return str(wanted).rstrip("/") == str(live).rstrip("/")
    return str(wanted).upper().replace("-", "") == str(live).upper().replace("-", "")

"""SHOW and DESCRIBE for schema objects: the scope, filters and limits that all kinds share (M-SHOW)."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import Object, T
from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.core.types import INTEGER, TIMESTAMP_LTZ, VARCHAR
from flake_orch.emulator.objects.common.listing import MAX_ROWS, Entry, columns, tabulate
from flake_orch.emulator.sessions.dispatch import HANDLERS, Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.errors import Unsupported
from flake_orch.model.names import BARRED_IN_SHOW
from flake_orch.sql.syntax.tokens import END, Cursor
from flake_orch.sql.syntax.use import schema_name

__all__ = ["LISTINGS", "Entry", "listing", "page", "pattern", "read_like", "scope", "table_of"]

_TERSE = ("created_on", "name", "kind", "database_name", "schema_name")
_CLAUSES = ("STARTS", "ROOT", "LIMIT")
_TIME = re.compile(
    r"(?!grant)\w+_on|stale_after|data_timestamp|last_success_login|(expires_at|locked_until)_time"
)
_NUMBERS = ("rows", "bytes", "next_value", "interval")


class Listing(NamedTuple):
    kind: type[Object]
    columns: list[str]
    terse: tuple[str, ...]
    entry: Callable[[Request, Any], Entry]

    def entries(self, request: Request, members: Iterable[Object]) -> list[Entry]:
        return [_common(request, each) | self.entry(request, each) for each in members]


LISTINGS: dict[str, Listing] = {}


def listing(
    plural: str, kind: type[T], columns: str, terse: tuple[str, ...] = ()
) -> Callable[[Callable[[Request, T], Entry]], Callable[[Request, T], Entry]]:
    """Register SHOW and DESCRIBE for a kind. The function gives the columns that are particular to it."""

    def register(entry: Callable[[Request, T], Entry]) -> Callable[[Request, T], Entry]:
        LISTINGS[plural] = found = Listing(kind, columns.split(), _TERSE + terse, entry)

        def describe(request: Request) -> Result:
            named = request.session.get(kind, request.header.name)
            return table_of(found.columns, found.entries(request, [named]))

        HANDLERS.setdefault(("DESCRIBE", kind.kind), describe)
        return entry

    return register


@handles("SHOW")
def show(request: Request) -> Result:
    cursor = request.cursor
    terse = cursor.accept("TERSE")
    plural = " ".join(cursor.until("LIKE", "IN", "ON", "OF", "TO", "FOR", *_CLAUSES).upper().split())
    if not plural:
        raise cursor.error("a kind of object")
    if handler := HANDLERS.get(("SHOW", plural)):  # one with rules of its own
        return handler(request)
    if plural not in LISTINGS:
        raise Unsupported(f"SHOW {plural}")
    found, like = LISTINGS[plural], read_like(cursor)
    members = [m for m in request.session.each(found.kind, *scope(request)) if like.fullmatch(m.name.name)]
    entries = found.entries(request, sorted(members, key=lambda each: each.name))
    return table_of(found.terse if terse else found.columns, page(cursor, entries))


def page(cursor: Cursor, entries: list[Entry]) -> list[Entry]:
    """Apply the closing clauses: STARTS WITH, ROOT ONLY (to entries that say `root`) and LIMIT."""
    prefix = cursor.string() if cursor.accept("STARTS", "WITH") else ""
    entries = [entry for entry in entries if entry["name"].startswith(prefix)]
    if all("root" in entry for entry in entries) and cursor.accept("ROOT", "ONLY"):
        entries = [entry for entry in entries if entry["root"]]
    limit = cursor.integer() if cursor.accept("LIMIT") else None
    if limit is not None and cursor.accept("FROM"):  # M-SHOW-2: the name itself is included
        first = cursor.string()
        entries = [entry for entry in entries if entry["name"] >= first]
    if cursor.at("WITH", "PRIVILEGES"):
        raise Unsupported("SHOW WITH PRIVILEGES")
    cursor.finish()
    if limit is not None and limit < 1:
        raise errors.compilation(f"Invalid row count '{limit}' in limit clause.")
    if (limit or len(entries)) > MAX_ROWS:
        raise errors.compilation(f"The result set size exceeded the max number of rows({MAX_ROWS}).", 90153)
    return entries[:limit]


def read_like(cursor: Cursor) -> re.Pattern[str]:
    return pattern(cursor.string() if cursor.accept("LIKE") else "%")


def pattern(like: str) -> re.Pattern[str]:
    wildcards = {"%": ".*", "_": "."}
    pieces = [wildcards.get(piece) or re.escape(piece[-1]) for piece in re.findall(r"\\.|.", like, re.DOTALL)]
    return re.compile("".join(pieces), re.IGNORECASE | re.DOTALL)


def scope(request: Request) -> tuple[str | None, str | None]:
    database, schema = found = _read_scope(request)
    session = request.session
    if database:
        outer = session.catalog.databases.get(database)
        absent = not outer or schema not in (None, "INFORMATION_SCHEMA", *outer.schemas)
        if absent or not session.rights.uses(database, schema):
            raise errors.compilation(
                "Object does not exist, or operation cannot be performed.", 2043, "02000"
            )
    return found


def _read_scope(request: Request) -> tuple[str | None, str | None]:
    cursor, context = request.cursor, request.session.context
    if not cursor.accept("IN"):  # M-SHOW-2: the current schema
        return context.database, context.schema
    if cursor.accept("ACCOUNT"):
        return None, None
    is_database = cursor.accept("DATABASE")
    cursor.accept("SCHEMA")
    named = cursor.peek().kind != END and cursor.peek().key not in _CLAUSES
    if named:  # M-SHOW-1
        ahead = Cursor(cursor.text, cursor.tokens[cursor.index :])
        ahead.name()
        if barred := [each.key for each in ahead.tokens[: ahead.index] if each.key in BARRED_IN_SHOW]:
            raise errors.compilation(f"syntax error: unexpected '{barred[0]}'.")
    if is_database:
        return cursor.name()[-1] if named else context.database, None
    return schema_name(cursor.name(), context) if named else (context.database, context.schema)


def table_of(names: Iterable[str], entries: Iterable[Entry]) -> Result:
    """A SHOW result. A column's name tells its type, unless one follows it as in `columns`."""

    def field(name: str) -> Field:
        usual = TIMESTAMP_LTZ if _TIME.fullmatch(name) else INTEGER if name in _NUMBERS else VARCHAR
        return columns(name)[0] if ":" in name else Field(name, usual)

    return Result(*tabulate([field(name) for name in names], entries))


def _common(request: Request, each: Object) -> Entry:
    return {
        "created_on": instant(each.created),
        "name": each.name.name,
        "database_name": each.name.database,
        "schema_name": each.name.schema,
        "comment": each.comment or "",
        **request.session.access.shown_owner(each.owner),
    }

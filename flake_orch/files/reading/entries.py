"""A statement that has been read but not yet replayed: what it makes, and what must be there first."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from flake_orch.errors import Source, SqlError
from flake_orch.model import Context, Name, Statement, Stream, Task
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.syntax.header import Header, namespace, read_header
from flake_orch.sql.syntax.tokens import QUOTED, WORD, Cursor, source_at
from flake_orch.sql.syntax.use import schema_name

_IN_ACCOUNT = (
    *"DATABASE WAREHOUSE ROLE USER INTEGRATION MONITOR SHARE POOL VOLUME".split(),  # noqa: SIM905
    *("NETWORK POLICY", "APPLICATION", "PACKAGE", "LISTING", "ACCOUNT"),
)


class Key(NamedTuple):
    """Tells one object from every other."""

    namespace: str
    name: tuple[str, ...]

    @property
    def containers(self) -> tuple[Key, ...]:
        return _containers(self.name[:-1])


@lru_cache(maxsize=1024)
def _containers(parts: tuple[str, ...]) -> tuple[Key, ...]:
    return (Key("DATABASE", parts[:1]), Key("SCHEMA", parts[:2]))[: len(parts)]


def key_of(kind: str, parts: tuple[str, ...], context: Context) -> Key:
    if kind == "SCHEMA":
        return Key(kind, schema_name(parts, context))
    space, in_account = _placing(kind)
    return Key(space, parts[-1:] if in_account else context.resolve(parts))


@lru_cache(maxsize=256)
def _placing(kind: str) -> tuple[str, bool]:
    return namespace(kind), kind.endswith(_IN_ACCOUNT)


@dataclass(eq=False, slots=True)
class Entry:
    statement: Statement
    header: Header
    cursor: Cursor  # after the header; its text may be the whole file
    key: Key | None = None  # of the object that DDL acts on
    definition: Task | Stream | None = None
    needs: tuple[Key, ...] = ()
    scripted: bool = True  # False if it stands inside another statement, which a simulation runs instead
    declared: bool = False  # by DEFINE, for which order does not count

    def place(self, offset: int) -> Source | None:
        """Of an offset into the cursor's text."""
        start = self.cursor.tokens[0].start
        return source_at(self.statement.source, self.statement.text, max(offset - start, 0))

    def other(self, *words: str) -> Key | None:
        """The second object of RENAME TO, SWAP WITH or CLONE."""
        cursor = self.cursor
        start = cursor.index
        try:
            if self.header.kind in ("PROCEDURE", "FUNCTION") and cursor.at("("):
                cursor.parenthesized()
            return (
                key_of(self.header.kind, cursor.name(), self.statement.context)
                if cursor.accept(*words)
                else None
            )
        except SqlError:
            return None
        finally:
            cursor.index = start

    @property
    def makes(self) -> Key | None:
        if self.header.verb == "ALTER" and self.key:
            return self.other("RENAME", "TO")
        return self.key if self.header.verb == "CREATE" else None


def needs(entry: Entry) -> tuple[Key, ...]:
    """The objects without which Snowflake would refuse the statement."""
    header, definition, context = entry.header, entry.definition, entry.statement.context
    if header.verb in ("DROP", "UNDROP") or (header.verb == "ALTER" and header.if_clause):
        return ()
    if isinstance(definition, Task):  # its links are all in its own schema
        return _containers(definition.name[:2]) + tuple([Key("TASK", name) for name in definition.links])
    found = [entry.key] if entry.key else []
    if isinstance(definition, Stream):
        found.append(Key(namespace(definition.source_type), definition.source))
    else:
        found += filter(None, [entry.other("CLONE")])
        with suppress(SqlError):
            for kind, parts in _named(Cursor(entry.cursor.text, entry.cursor.tokens), header):
                found.append(key_of(kind, parts, context))
    outer = [container for key in found[:2] for container in key.containers]
    own = entry.key if header.verb == "CREATE" else None
    return tuple(key for key in dict.fromkeys(outer + found) if key != own)


def _named(cursor: Cursor, header: Header) -> list[tuple[str, tuple[str, ...]]]:
    if header.verb in ("GRANT", "REVOKE"):
        return _granted(cursor)
    if header.kind == "TASK":
        read_header(cursor)
        linked = cursor.accept("ADD", "AFTER") or cursor.accept("SET", "FINALIZE", "=")
        return [("TASK", name) for name in cursor.several(cursor.name)] if linked else []
    found = Mentions(cursor)
    groups = {"TABLE": found.writes + found.reads, "STAGE": found.stages, "PROCEDURE": found.calls}
    return [(kind, name) for kind, names in groups.items() for name in names] + found.others


def _granted(cursor: Cursor) -> list[tuple[str, tuple[str, ...]]]:
    found = []
    while not cursor.done:
        if cursor.next().key in ("GRANT", "ON", "IN", "TO") and cursor.peek().key not in ("ALL", "FUTURE"):
            kind = " ".join(
                [cursor.next().key for _ in range(1 + (cursor.peek().key in ("FILE", "DYNAMIC")))]
            )
            if cursor.peek().kind in (WORD, QUOTED) and cursor.peek().key not in ("ON", "TO"):
                found.append((kind, cursor.name()))
    return found


def schema_object(key: Key | None) -> Name | None:
    return key.name if key and isinstance(key.name, Name) else None

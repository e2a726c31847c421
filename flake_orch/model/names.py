"""Identifiers, resolved once: parts are held as Snowflake stores them, and quoted on the way out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from flake_orch.errors import FlakeOrchError, SqlError

RESERVED = frozenset(
    """ALL ALTER AND ANY AS BETWEEN BY CASE CAST CHECK COLUMN CONNECT CONSTRAINT CREATE CROSS CURRENT
    CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DELETE DISTINCT DROP ELSE EXISTS FALSE FOLLOWING
    FOR FROM FULL GRANT GROUP HAVING ILIKE IN INCREMENT INNER INSERT INTERSECT INTO IS JOIN LATERAL LEFT LIKE
    LOCALTIME LOCALTIMESTAMP MINUS NATURAL NOT NULL OF ON OR ORDER QUALIFY REGEXP REVOKE RIGHT RLIKE ROW ROWS
    SAMPLE SELECT SET SOME START TABLE TABLESAMPLE THEN TO TRIGGER TRUE TRY_CAST UNION UNIQUE UPDATE USING
    VALUES WHEN WHENEVER WHERE WITH""".split()  # noqa: SIM905
)
# These may stand bare in most places, and so stay bare in a Name's text.
BARRED_IN_SHOW = frozenset("ACCOUNT CONNECTION DATABASE GSCLUSTER ISSUE ORGANIZATION SCHEMA VIEW".split())  # noqa: SIM905
_PLAIN = re.compile(r"[A-Z_][A-Z0-9_$]*")
_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"|([^\W\d][\w$]*)|)\s*(\.|\Z)')


@lru_cache(maxsize=4096)
def quote(part: str) -> str:
    """One identifier as SQL, in quotes only where it needs them."""
    if _PLAIN.fullmatch(part) and part not in RESERVED and part != "WINDOW":
        return part
    return '"' + part.replace('"', '""') + '"'


def for_show(parts: Iterable[str | None]) -> str:
    """A dotted name as a SHOW command takes it."""
    return ".".join(f'"{part}"' if part in BARRED_IN_SHOW else quote(part) for part in parts if part)


def split_name(text: str) -> tuple[str, ...]:
    """The parts of a dotted name: `db."My.Schema".t` gives DB, My.Schema and T."""
    parts: list[str] = []
    position = 0
    while match := _PART.match(text, position):
        quoted, plain, dot = match.groups()
        parts.append(quoted.replace('""', '"') if quoted else (plain or "").upper())
        if not dot:
            if parts[0] and parts[-1]:
                return tuple(parts)
            break
        position = match.end()
    raise SqlError(f"{text!r} is not a valid name.")


class Name(NamedTuple):
    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{quote(self.database)}.{quote(self.schema)}.{quote(self.name)}"

    @classmethod
    def parse(cls, text: str) -> Name:
        """A fully qualified name."""
        return Context().resolve(text)

    @property
    def context(self) -> Context:
        return Context(self.database, self.schema)

    def beside(self, parts: Sequence[str]) -> Name:
        """Another name, which is in this one's schema unless it says otherwise."""
        return Name(self.database, self.schema, parts[0]) if len(parts) == 1 else self.context.resolve(parts)


class Context(NamedTuple):
    """What USE has set."""

    database: str | None = None
    schema: str | None = None
    role: str | None = None
    warehouse: str | None = None

    def resolve(self, name: str | Sequence[str]) -> Name:
        parts = split_name(name) if isinstance(name, str) else name
        if len(parts) == 3:
            return Name(parts[0], parts[1] or "PUBLIC", parts[2])
        if len(parts) > 3:
            raise SqlError(f"'{'.'.join(parts)}' has too many parts to be a name.")
        schema = parts[0] if len(parts) == 2 else self.schema
        if self.database is None or schema is None:
            missing, errno = ("database", 90105) if self.database is None else ("schema", 90106)
            raise SqlError(
                f"Cannot resolve '{'.'.join(parts)}'. This session does not have a current {missing}. "
                f"Call 'USE {missing.upper()}', or use a qualified name.",
                errno,
                "22000",
            )
        return Name(self.database, schema, parts[-1])


@lru_cache(maxsize=256)
def _typed(text: str) -> tuple[str, ...]:
    try:
        return split_name(text)
    except SqlError:
        return (text,)


def is_called(name: Name, text: str) -> bool:
    """Whether a person could mean `name` by `text`: bare or qualified, in any case."""
    parts = _typed(text)
    return [part.upper() for part in name[-len(parts) :]] == [part.upper() for part in parts]


def find_name(text: str, names: Iterable[Name], kind: str) -> Name:
    """The one name that a person means by `text`: bare or qualified, in any case if unambiguous."""
    known, parts = list(names), _typed(text)
    matches = [name for name in known if is_called(name, text)]
    if len(matches) > 1:
        matches = [name for name in matches if name[-len(parts) :] == parts] or matches
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise FlakeOrchError(f"{text!r} could be any of these {kind}s: {', '.join(map(str, matches))}")
    hint = did_you_mean(parts[-1].upper(), [name.name for name in known])
    raise FlakeOrchError(f"there is no {kind} {text!r}{hint}")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message that names the nearest known word, or nothing."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1, cutoff=0.7)
    return f"; did you mean {close[0]}?" if close else ""

"""What worksheets hold besides valid SQL: prose, blanks to fill in, and tasks with a faulty clause."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Literal

from flake_orch.errors import SqlError
from flake_orch.model import Context, Name, Task
from flake_orch.model.names import did_you_mean, quote
from flake_orch.sql.syntax.characters import stray_character
from flake_orch.sql.syntax.header import QUERY_VERBS
from flake_orch.sql.syntax.split import statement_text
from flake_orch.sql.syntax.tasks import read_task
from flake_orch.sql.syntax.tokens import WORD, Cursor
from flake_orch.sql.syntax.variables import apply_edits

MAX_CLAUSES = 100
_CLAUSE_WORDS = ("AFTER", "WHEN", "EXECUTE", "AS")
_DEFINING = ("CREATE", "ALTER", "DROP", "DEFINE", "USE")
_VERBS = frozenset(
    """ATTACH BEGIN CALL COMMENT COMMIT COPY DECLARE DELETE DESC EXECUTE GET GRANT INSERT LS MERGE PUT REMOVE
    REVOKE RM ROLLBACK SET START TRUNCATE UNDROP UNSET UPDATE WITH (""".split()  # noqa: SIM905
).union(QUERY_VERBS, _DEFINING)
_BLANK = re.compile(
    r"(?:(?<![\w)'])<[^\W\d](?:(?! and | or )[\w ./-]){0,80}(?<! )|<[^\W\d][\w-]{0,80})>(?!=)", re.I
)


def unknown_verb(cursor: Cursor) -> tuple[Literal["error", "warning"], str] | None:
    """What to say of a statement that begins as none does. It is an error if it may be a definition."""
    sentence = cursor.peek().key in _DEFINING and cursor.peek(1).key in ("A", "AN", "THE")
    if cursor.peek().key in _VERBS and not (sentence and cursor.peek(2).kind == WORD):
        return None
    opening = "".join(statement_text(cursor)[:40].splitlines()[:1])
    hint = "" if sentence else did_you_mean(cursor.peek().key, _DEFINING)
    vital = hint and any(each.key in ("TASK", "STREAM", "TABLE", "SCHEMA") for each in cursor.tokens[1:4])
    vital = vital or any(each.key in ("CREATE", "SCHEDULE") for each in cursor.tokens)
    hidden = stray_character(opening[:1]) and cursor.peek(1).key in _DEFINING  # behind a stray character
    message = f"{opening!r} does not begin an SQL statement{hint or stray_character(opening[:3])}"
    return "error" if vital or hidden else "warning", message


def fill_in_placeholders(cursor: Cursor, text: str) -> tuple[str, list[tuple[int, str]]]:
    """The statement with each `<your warehouse>` quoted as a name, and where those are."""
    if "<" not in text or ">" not in text or not _BLANK.search(text):
        return text, []
    base = cursor.tokens[0].start
    found = [m for each in cursor.tokens if each.key == "<" and (m := _BLANK.match(text, each.start - base))]
    edits = [(*match.span(), quote(match[0])) for match in found]
    return apply_edits(text, edits), [(match.start(), match[0]) for match in found]


def salvage_task(cursor: Cursor, name: Name, context: Context) -> Task | None:
    """A task that has a mistake, without the clauses at fault, so that it can still be listed."""
    clauses: list[str] = []
    while not (cursor.done or cursor.at("AS")) and len(clauses) < MAX_CLAUSES:
        first = cursor.index
        cursor.index += 3 if cursor.at("EXECUTE", "AS", "USER") else 1
        while not (cursor.done or cursor.peek().key in _CLAUSE_WORDS or _at_property(cursor)):
            cursor.next()
        clauses.append(cursor.since(first))
    body = cursor.rest()
    kept: list[str] = []
    task = None
    for clause in ["", *sorted(clauses, key=lambda each: not each.upper().startswith(("AFTER", "FINALIZE")))]:
        with suppress(SqlError):
            task = read_task(Cursor("\n".join([*kept, clause, body])), name, context)
            kept.append(clause)
    return task


def _at_property(cursor: Cursor) -> bool:
    return cursor.peek().kind == WORD and cursor.peek(1).key == "="

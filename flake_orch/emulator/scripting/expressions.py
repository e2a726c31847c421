"""Expressions and statements, with the values of the variables that they name put in."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from flake_orch.emulator.core import errors
from flake_orch.emulator.scripting.shortcuts import Declined, shortcut
from flake_orch.emulator.scripting.values import Record, Scope, Typed, Variable, compute, native
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.model.names import RESERVED
from flake_orch.sql.syntax.scripting.procedures import read_arguments
from flake_orch.sql.syntax.tokens import NUMBER, QUOTED, STRING, WORD, Cursor, Token
from flake_orch.sql.syntax.variables import apply_edits

_DATE_PART_FIRST = frozenset(
    """DATEADD DATEDIFF DATE_PART DATE_TRUNC EXTRACT TIMEADD TIMEDIFF TIMESTAMPADD
    TIMESTAMPDIFF""".split()  # noqa: SIM905
)


class _Reference(NamedTuple):
    start: int
    end: int
    name: str
    column: str | None  # in `row.column`
    bound: bool  # written with a colon


def evaluate(session: Session, scope: Scope, text: str) -> Typed:
    if quick := shortcut(text):
        try:
            return quick(scope)
        except Declined:
            pass
    edits = []
    for start, end, name, column, bound in _references(text):
        found = scope.find(name)
        if isinstance(found, Record) and column:
            if column not in found:
                raise errors.invalid_identifier(f"{name}.{column}")
            edits.append((start, end, found[column].sql))
        elif bound or (isinstance(found, Variable) and not column):
            edits.append((start, end, scope.named(name, Variable).content.sql))
    return compute(session, apply_edits(text, edits))


def is_field(scope: Scope, text: str) -> bool:
    """Whether it is just a column of a cursor's row, whose type is unknown until the cursor is opened."""
    return any(
        each.column
        and isinstance(scope.find(each.name), Record)
        and text[each.start : each.end] == text.strip()
        for each in _references(text)
    )


def binds(scope: Scope, text: str) -> dict[str, str]:
    """The constants for the `:names` in a statement."""
    found = {key: scope.find(name) for key, name in _bind_names(text)}
    return {key: each.content.sql for key, each in found.items() if isinstance(each, Variable)}


def passed(scope: Scope, text: str) -> list[Variable | None] | None:
    """For a CALL, the variable that each argument is, if it is just one."""
    if (names := _argument_names(text)) is None:
        return None
    return [each if isinstance(each, Variable) else None for each in map(scope.find, names)]


def positional(values: Iterable[Typed]) -> dict[str, str]:
    return {str(position): each.sql for position, each in enumerate(values, 1)}


def equal(session: Session, left: Typed, right: Typed) -> bool:
    scope = Scope()
    scope.update(A=Variable(left), B=Variable(right))
    return evaluate(session, scope, "a = b") == native(True)


@lru_cache(maxsize=4096)
def _argument_names(text: str) -> list[str] | None:
    cursor = Cursor(text)
    with suppress(SqlError):  # running it reports the mistake
        cursor.expect("CALL")
        if cursor.accept("IDENTIFIER"):
            cursor.parenthesized()
        cursor.until("(")
        arguments = [Cursor(each.text) for each in read_arguments(cursor)]
        return [each.identifier() if len(each.tokens) == 3 and each.accept(":") else "" for each in arguments]
    return None


@lru_cache(maxsize=4096)
def _bind_names(text: str) -> list[tuple[str, str]]:
    cursor, found = Cursor(text), []
    while not cursor.done:
        if cursor.next().key == ":" and cursor.peek().kind in (WORD, QUOTED):
            found.append((cursor.peek().key, cursor.identifier()))
    return found


@lru_cache(maxsize=4096)
def _references(text: str) -> list[_Reference]:
    """What may be a variable. Inside a subquery only `:name` can be; a bare name there is a column."""
    cursor, found = Cursor(text), []
    in_query = [False]
    while not cursor.done:
        token, index = cursor.peek(), cursor.index
        if token.kind not in (WORD, QUOTED) or token.key in RESERVED:
            if cursor.next().key == "(":
                in_query.append(in_query[-1] or cursor.peek().key in ("SELECT", "WITH"))
            elif token.key == ")" and len(in_query) > 1:
                in_query.pop()
            continue
        earlier, before = (cursor.tokens[index - back if index >= back else -1] for back in (2, 1))
        name = cursor.identifier()
        if before.key == ":":
            if not _takes_path(earlier, before):
                found.append(_Reference(before.start, token.end, name, None, True))
            elif earlier.kind == STRING:  # the value in {'key': name}
                found.append(_Reference(token.start, token.end, name, None, False))
        elif not (in_query[-1] or _is_syntax(earlier, before, cursor.peek())):
            dotted = cursor.peek(1).kind in (WORD, QUOTED) and cursor.accept(".")
            column = cursor.identifier() if dotted else None
            found.append(_Reference(token.start, cursor.tokens[cursor.index - 1].end, name, column, False))
    return found


def _takes_path(value: Token, colon: Token) -> bool:
    if value.key in RESERVED or (value.kind != STRING and value.end != colon.start):
        return False
    return value.kind in (WORD, QUOTED, STRING, NUMBER) or value.key in (")", "]")


def _is_syntax(earlier: Token, before: Token, after: Token) -> bool:
    """Whether a word between these is a function, type, path element, argument name or date part."""
    if before.key in (".", "::", "AS") or after.key in ("(", "=>") or after.kind == STRING:
        return True
    return before.key == "(" and earlier.key in _DATE_PART_FIRST

"""Forms that Snowflake takes and sqlglot refuses or misreads, each with the edits that make it readable."""

from __future__ import annotations

from collections.abc import Iterator

from flake_orch.model.names import RESERVED
from flake_orch.sql.syntax.tokens import WORD, Cursor

Edit = tuple[int, int, str]
FRAMES = {"FINAL ": True, "RUNNING ": False}  # MATCH_RECOGNIZE's, as calls of names that no function has
_AFTER_COLUMN = {"", "||", "::", "<=", ">=", "<>", "!=", *",)=<>+-*/", "ASC", "DESC", *RESERVED} - {
    "JOIN",
    "NULL",
    "ALL",
}


def respellings(statement: Cursor) -> list[Edit]:
    """In order. Once they are made, there are no more."""
    edits: list[Edit] = []
    for index, token in enumerate(statement.tokens):
        if form := _FORMS.get(token.key):
            edits += form(statement.fork(index))
    return sorted(set(edits))


def _open_values(cursor: Cursor) -> Iterator[Edit]:
    """In `FROM VALUES (1), t`, sqlglot would take `t` for one more row."""
    if cursor.peek(-1).key in ("FROM", "JOIN", ","):
        word = cursor.next()
        while cursor.at("("):
            cursor.parenthesized()
            if cursor.accept(",") and (not cursor.at("(") or cursor.peek(1).key in ("SELECT", "WITH")):
                comma = cursor.peek(-1)
                yield from ((word.start, word.start, "("), (comma.start, comma.start, ")"))
                break


def _fetch_call(cursor: Cursor) -> Iterator[Edit]:
    """Snowflake does not reserve the word."""
    if (word := cursor.next()) and cursor.at("("):
        yield word.start, word.end, '"FETCH"'


def _distinct_window(cursor: Cursor) -> Iterator[Edit]:
    """`SELECT DISTINCT(f(x)) OVER (...)`."""
    if cursor.peek(-1).key == "SELECT" and cursor.next() and (opening := cursor.peek()).key == "(":
        cursor.parenthesized()
        if cursor.at("OVER", "("):
            yield from ((each.start, each.end, " ") for each in (opening, cursor.peek(-1)))


def _row_pattern(cursor: Cursor) -> Iterator[Edit]:
    """FINAL or RUNNING inside an expression, and a bare SKIP TO symbol."""
    first = cursor.index
    if cursor.next() and cursor.at("("):
        cursor.parenthesized()
    for inner in map(cursor.fork, range(first, cursor.index)):
        if inner.accept("MATCH", "SKIP", "TO") and inner.peek().key not in ("NEXT", "FIRST", "LAST"):
            yield inner.peek().start, inner.peek().start, "LAST "
        elif f"{(word := inner.next()).key} " in FRAMES:
            name = inner.next()
            if name.kind == WORD and name.key not in RESERVED and inner.at("("):
                inner.parenthesized()
                end = inner.peek(-1).end
                yield from ((word.start, word.end, f'"{word.key} "('), (end, end, ")"))


def _column(cursor: Cursor) -> Iterator[Edit]:
    """A column whose name sqlglot takes for a keyword, where what follows shows that it is none."""
    before, word = cursor.peek(-1).key, cursor.next()
    signed = cursor.at("-") and word.key != "INTERVAL"
    if before not in (":", ".", "::") and cursor.peek().key in _AFTER_COLUMN and not signed:
        yield word.start, word.end, f'"{word.key}"'


_FORMS = {
    **dict.fromkeys(("INTERVAL", "LIMIT", "LOCK", "OFFSET", "OUTER"), _column),
    "VALUES": _open_values,
    "FETCH": _fetch_call,
    "DISTINCT": _distinct_window,
    "MATCH_RECOGNIZE": _row_pattern,
}

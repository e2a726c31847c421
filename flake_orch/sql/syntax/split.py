"""Cut a script into statements, keeping unquoted Scripting blocks whole (T-DDL-2)."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from flake_orch.errors import SqlError
from flake_orch.sql.syntax.tokens import END, WORD, Cursor, Token, end_at, tokenize

_BEFORE_STATEMENT = frozenset({";", "AS", "THEN", "ELSE", "DO", "LOOP", "REPEAT", "BEGIN"})
_AFTER_BEGIN_TRANSACTION = frozenset({";", "", "TRANSACTION", "WORK", "NAME"})
_AFTER_ALIAS = frozenset({",", ")", ".", "=", "FROM", "AS", "WHEN", "ELSE", "END"})
_OTHER_ENDS = frozenset({"IF", "FOR", "LOOP", "WHILE", "REPEAT"})
_STRUCTURE = frozenset({";", "DECLARE", "BEGIN", "CASE", "END"})


def split(text: str) -> Iterator[Cursor]:
    """A cursor for each statement, without its semicolon. Offsets are into `text`."""
    return split_tokens(text, tokenize(text))


def split_tokens(
    text: str,
    tokens: list[Token],
    openers: frozenset[str] = frozenset(),
    starts_statement: Callable[[int, int], bool] = lambda *_: False,
) -> Iterator[Cursor]:
    """Also cuts before any of `openers` outside a block, if `starts_statement` agrees."""
    first = 0
    notable = _STRUCTURE | openers | {""}
    blocks: list[Token] = []
    for index in [index for index, token in enumerate(tokens) if token.key in notable]:
        token = tokens[index]
        if token.kind == END or (token.key == ";" and not blocks):
            if blocks and any(block.key != "CASE" for block in blocks):
                raise SqlError(f"syntax error: this {blocks[0].key} has no END.", offset=blocks[0].start)
            if index > first:
                yield Cursor(text, [*tokens[first:index], end_at(token.start)])
            first = index + 1
        elif token.key in _STRUCTURE:
            _track(blocks, token, tokens[index - 1].key if index > first else ";", tokens[index + 1])
        elif index > first and not blocks and starts_statement(first, index):
            yield Cursor(text, [*tokens[first:index], end_at(token.start)])
            first = index


def opens_block(token: Token, following: Token) -> bool:
    """Whether a statement that starts with these two tokens is a Scripting block."""
    if following.key in _AFTER_ALIAS:
        return False
    if token.key == "DECLARE":
        return following.key not in (";", "")
    return token.key == "BEGIN" and following.key not in _AFTER_BEGIN_TRANSACTION


def _track(blocks: list[Token], token: Token, before: str, following: Token) -> None:
    top = blocks[-1].key if blocks else None
    if before in (".", ":"):  # a column or a path element
        return
    if token.key == "CASE":
        if blocks and before != "END":
            blocks.append(token)
    elif token.key == "END":
        if following.kind == WORD and following.key in _OTHER_ENDS:
            return
        # END is not reserved: a column of that name must not close a block.
        closes = before in (";", "BEGIN") or (following.key in (";", "") and before not in ("AS", "BY", ","))
        if top == "CASE" or (top == "BEGIN" and closes):
            blocks.pop()
    elif opens_block(token, following) and (before in _BEFORE_STATEMENT or top == "DECLARE"):
        if top == "DECLARE" and before != "AS":  # or it is the body of a procedure that is declared
            blocks.pop()
        blocks.append(token)


def statement_text(cursor: Cursor) -> str:
    return cursor.text[cursor.tokens[0].start : cursor.tokens[-2].end]


def single_statement(text: str) -> str:
    """`text` without its closing semicolon. More or fewer statements than one are Snowflake's error."""
    if ";" not in text and text.strip():
        return text
    return statement_text(counted(text, 1)[0])


def counted(text: str, count: int) -> list[Cursor]:
    """The statements, of which there must be `count`, or any number if that is 0."""
    if not (found := list(split(text))):
        raise SqlError("SQL compilation error:\nEmpty SQL statement.", 900)
    if count not in (0, len(found)):
        message = f"Actual statement count {len(found)} did not match the desired statement count {count}."
        raise SqlError(message, 8, "0A000")
    return found

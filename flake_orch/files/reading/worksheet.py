"""Split a file that was written to be run a statement at a time, and so may not be a valid script."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.split import split_tokens
from flake_orch.sql.syntax.tokens import STRING, Cursor, Token, tokenize

MAX_RECOVERIES = 20
_KIND = r"(?:TASK|STREAM|TABLE|VIEW|DYNAMIC|SCHEMA|DATABASE|WAREHOUSE|STAGE|PIPE|PROCEDURE|SESSION|ROLE)\s"
_OPENING = re.compile(
    rf"""(?P<ddl>CREATE\s|DEFINE\s+{_KIND}|(?:ALTER|DROP|UNDROP|DESC|DESCRIBE|USE)\s+{_KIND}(?!\s*(?:SET|DROP)\s))
      | (?:INSERT|MERGE|COPY)\s+(?:OVERWRITE\s+)?INTO\s | DELETE\s+FROM\s | UPDATE\s+\S+\s+SET\s
      | TRUNCATE\s+TABLE\s | EXECUTE\s+(?:TASK|IMMEDIATE)\s | CALL\s+[\w.$"]+\s*\( | (?:LIST|LS)\s+@
      | SHOW\s+\w+(?:S\b|\s+\w+S\b) | GRANT\s+(?!OPTION) | SELECT\b | SET\s+\w+\s*=""",
    re.VERBOSE | re.IGNORECASE,
)
_OPENERS = frozenset(
    """CREATE DEFINE ALTER DROP UNDROP DESC DESCRIBE USE INSERT MERGE COPY DELETE UPDATE TRUNCATE EXECUTE CALL
    LIST LS SHOW GRANT SELECT SET""".split()  # noqa: SIM905
)
_LEADS_ON = frozenset(
    "AS THEN ELSE , ( . : ->> GRANT REVOKE FOR COPY WITH UNION ALL INTERSECT EXCEPT MINUS DISTINCT".split()  # noqa: SIM905
)
_NEXT_DEFINITION = re.compile(r"^[ \t]*CREATE\s+(?:OR\s+\w+\s+)?(?:TASK|STREAM)\s|\Z", re.I | re.M)


class Piece(NamedTuple):
    cursor: Cursor
    runs_into: Token | None = None  # the first token of the next statement, if no semicolon came between
    error: SqlError | None = None  # something in it is never closed, so `cursor` holds only its beginning
    lost: str = ""  # all that is passed over because of that


def pieces(text: str) -> Iterator[Piece]:
    """Each statement, carrying on after a missing semicolon, quote or END."""
    position = 0
    for _ in range(MAX_RECOVERIES):
        tokens, unclosed = _tokens(text, position)
        held: Piece | None = None
        read = position
        try:
            for cursor in split_tokens(text, tokens, _OPENERS, _Boundaries(text, tokens).starts_statement):
                end = cursor.tokens[-1].start
                if held:
                    yield held._replace(runs_into=cursor.peek())
                held = None if text.startswith(";", end) else Piece(cursor)
                read = cursor.peek().start if held else end
                if not held:
                    yield Piece(cursor)
        except SqlError as error:
            unclosed = unclosed or error
            if held:
                read = held.cursor.tokens[-1].start
                yield held
            held, resume = None, _NEXT_DEFINITION.search(text, unclosed.offset + 1)
            position = resume.start() if resume else len(text)
        else:
            position = text.find(";", unclosed.offset) + 1 or len(text) if unclosed else len(text)
        if not unclosed:
            yield from [held] if held else []
            return
        yield Piece(held.cursor if held else Cursor(""), error=unclosed, lost=text[read:position])
    excess = SqlError("too many mistakes; the rest was not read.", offset=position)
    yield Piece(Cursor(""), error=excess, lost=text[position:])


def _tokens(text: str, position: int) -> tuple[list[Token], SqlError | None]:
    try:
        return tokenize(text, position), None
    except Unsupported:
        raise
    except SqlError as error:
        unclosed = error
    if text[unclosed.offset] == "'":
        # A lost quote turns every later string inside out. The first that swallows a statement's end is it.
        strings = (each for each in tokenize(text, position, unclosed.offset) if each.kind == STRING)
        swallowing = (each.start for each in strings if each.key[0] == "'" and re.search(r";\s*\n", each.key))
        unclosed.offset = next(swallowing, unclosed.offset)
    return tokenize(text, position, unclosed.offset), unclosed


class _Boundaries:
    """Finds the statements that begin with no semicolon before them."""

    def __init__(self, text: str, tokens: list[Token]) -> None:
        self.text = text
        self.tokens = tokens
        self.seen = 0  # `depth` and `outer` describe the statement under way up to this token
        self.depth = 0
        self.outer: set[str] = set()  # its words outside parentheses

    def starts_statement(self, first: int, index: int) -> bool:
        """Whether the token at `index` begins a line, and cannot belong to the statement under way."""
        text, tokens = self.text, self.tokens
        token, before, verb = tokens[index], tokens[index - 1], tokens[first].key
        if before.key in _LEADS_ON or "\n" not in text[before.end : token.start] or verb == "EXPLAIN":
            return False
        if not (opening := _OPENING.match(text, token.start)) or (token.key, verb) == ("CALL", "WITH"):
            return False
        if token.key == "SET":
            return verb in ("SET", "USE")
        if opening["ddl"]:
            return True
        self.catch_up(first, index)
        if self.depth > 0 or (tokens[index - 2].key, before.key) == ("BY", "NAME"):
            return False
        return token.key != "SELECT" or not self.awaits_query()

    def catch_up(self, first: int, index: int) -> None:
        if self.seen <= first:
            self.seen, self.depth, self.outer = first, 0, set()
        for token in self.tokens[self.seen : index]:
            self.depth += (token.key == "(") - (token.key == ")")
            if not self.depth:
                self.outer.add(token.key)
        self.seen = index

    def awaits_query(self) -> bool:
        outer = self.outer - {"COPY"} if "GRANTS" in self.outer else self.outer
        if outer & {"SELECT", "MERGE", "CALL", "UPDATE", "DELETE", "COPY"}:
            return False
        return bool(outer & ({"ALL", "FIRST"} if "VALUES" in outer else {"INSERT", "WITH", "AS"}))

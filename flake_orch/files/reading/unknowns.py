"""Values that the files leave open: placeholders, `<blanks>`, and variables set from a query."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from flake_orch.errors import SqlError
from flake_orch.sql.syntax.tokens import STRING, VARIABLE, Cursor, Token, string_literal, tokenize
from flake_orch.sql.syntax.variables import apply_edits

SUFFIX = "_STAND_IN"
_PLACES = frozenset({"DATABASE", "SCHEMA", "WAREHOUSE", "ROLE", "USE", "USER", "STAGE"})
_RETENTION = {"DATA_RETENTION_TIME_IN_DAYS": 1, "MAX_DATA_EXTENSION_TIME_IN_DAYS": 14}
_BETWEEN = frozenset({"=", "IF", "NOT", "EXISTS", "IDENTIFIER", "("})


def stand_in(placeholder: str) -> str:
    return placeholder.replace(".", "_").upper() + SUFFIX


def needing_values(text: str, values: Collection[str]) -> Iterator[tuple[int, str]]:
    """Where each of these made-up values does more than name a database, schema, warehouse or the like."""
    with suppress(SqlError):
        tokens = tokenize(text)
        for index, token in enumerate(tokens):
            for value in (each for each in values if each.upper() in token.key.upper()):
                if token.key.startswith("$$"):
                    yield from (
                        (token.start + 2 + at, v) for at, v in needing_values(token.key[2:-2], [value])
                    )
                elif token.kind != STRING and not _names_a_place(tokens, index):
                    yield token.start, value


def _names_a_place(tokens: list[Token], index: int) -> bool:
    if tokens[index + 1].key == "." or tokens[index].key.startswith("@"):
        return True
    while index > 1 and tokens[index - 1].key == ".":
        index -= 2
    while index and tokens[index - 1].key in _BETWEEN:
        index -= 1
    before = tokens[index - 1].key if index else ""
    return before in _PLACES or before == "@" or before.endswith("INTEGRATION")


def with_retention(text: str, values: Collection[str]) -> str:
    """A retention time that is left open takes Snowflake's default. It bears on no row."""
    tokens = tokenize(text)
    edits = [
        (value.start, value.end, f"{_RETENTION[word.key]} /* {value.key} */")
        for word, value in zip(tokens, tokens[2:], strict=False)
        if word.key in _RETENTION and value.key in values
    ]
    return apply_edits(text, edits)


def fill_computed(cursor: Cursor, text: str, variables: Mapping[str, str]) -> tuple[str, list[str]]:
    """The statement with a plausible constant for each variable that is set from a query, and their names."""
    tokens, edits, names = cursor.tokens, [], []
    for index, token in enumerate(tokens):
        if token.key == "AS" and tokens[index - 1].key != "EXECUTE":
            break  # a body is resolved when it runs
        name = token.key[1:].upper()
        if token.kind == VARIABLE and variables.get(name) == f"${name}":
            value = "60 MINUTE" if tokens[index - 2].key == "SCHEDULE" else stand_in(name)
            edits.append((token.start - tokens[0].start, token.end - tokens[0].start, string_literal(value)))
            names.append(f"${name}")
    return apply_edits(text, edits), names

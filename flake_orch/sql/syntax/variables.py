"""Fill in session variables, bind variables and IDENTIFIER(), so that parsers see plain SQL."""

from __future__ import annotations

import re
from collections.abc import Mapping

from flake_orch.errors import SqlError, Unsupported
from flake_orch.model.names import RESERVED, quote, split_name
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.size_limit import MAX_CHARACTERS
from flake_orch.sql.syntax.tokens import NUMBER, QUOTED, STRING, VARIABLE, WORD, Cursor, Token, tokenize
from flake_orch.sql.syntax.tokens import string_value as value_of

_HINT = re.compile(r"\$(?<!\w\$)[^\W\d]|identifier|table\s*\(\s*'")


def substitute(text: str, variables: Mapping[str, str], binds: Mapping[str, str] | None = None) -> str:
    """Replace `$name` by `variables[NAME]`, and `:name`, `:1` and `?` by `binds`. Both hold SQL constants.

    Blocks and the bodies of tasks and procedures stay as written: they are resolved when they run.
    """
    lower = text.lower()
    if not (binds or (("$" in lower or "table" in lower or "identifier" in lower) and _HINT.search(lower))):
        return text
    tokens = tokenize(text)
    stop = _body_start(Cursor(text, tokens))
    edits: list[tuple[int, int, str]] = []
    position = pattern_end = 0
    for index, token in enumerate(tokens[:stop]):
        if token.kind == VARIABLE:
            name = token.key[1:].upper()
            if name not in variables:
                raise SqlError(f"Session variable '${name}' does not exist", 2211, "02000", token.start)
            edits.append((token.start, token.end, variables[name]))
        elif token.key == "PATTERN" and tokens[index + 1].key == "(" and "match_recognize" in lower:
            (pattern := Cursor(text, tokens).fork(index + 1)).parenthesized()
            pattern_end = pattern.index  # its `?` is no bind
        elif token.key == "?" and binds and index >= pattern_end:
            position += 1
            if str(position) not in binds:
                raise SqlError("Bind variable ? not set.", 2049, "42601", token.start)
            edits.append((token.start, token.end, binds[str(position)]))
        elif token.key == ":" and binds and tokens[index + 1].key in binds and not _is_path(tokens, index):
            edits.append((token.start, tokens[index + 1].end, binds[tokens[index + 1].key]))
    if edits:
        if sum(len(new) for _, _, new in edits) > MAX_CHARACTERS:
            raise Unsupported(f"variables that expand past the limit of {MAX_CHARACTERS:,} characters")
        text = apply_edits(text, edits)
        tokens = tokenize(text)
        stop = _body_start(Cursor(text, tokens))
    return apply_edits(text, constant_names(tokens, stop))


def apply_edits(text: str, edits: list[tuple[int, int, str]]) -> str:
    """Replace each (start, end) span, given in order."""
    pieces, position = [], 0
    for start, end, new in edits:
        # A negative number after a minus sign would start a comment.
        pieces += [text[position:start], f" {new}" if new[:1] == text[start - 1 : start] == "-" else new]
        position = end
    return "".join(pieces) + text[position:]


def _is_path(tokens: list[Token], index: int) -> bool:
    """Whether this colon belongs to `column:key` or `{'key': value}`."""
    before = tokens[index - 1]
    if not index or before.end != tokens[index].start or before.key in RESERVED:
        return False
    return before.kind in (WORD, QUOTED, STRING, NUMBER) or before.key in (")", "]")


def constant_names(tokens: list[Token], stop: int) -> list[tuple[int, int, str]]:
    edits = []
    for word, left, name, right in zip(tokens[:stop], tokens[1:], tokens[2:], tokens[3:], strict=False):
        if word.key in ("IDENTIFIER", "TABLE") and (left.key, name.kind, right.key) == ("(", STRING, ")"):
            value = value_of(name)
            if not value.startswith("@"):
                value = ".".join(quote(part) if part else "" for part in split_name(value))
            edits.append((word.start, right.end, value))
    return edits


def _body_start(cursor: Cursor) -> int:
    try:
        header = read_header(cursor)
    except SqlError:  # the name is IDENTIFIER($x)
        kinds = {token.key for token in cursor.tokens[: cursor.index]}
        has_body = bool(kinds & {"TASK", "PROCEDURE"})
        cursor.index = 0
    else:
        if header.verb == "BLOCK":
            return 0
        has_body = header.kind in ("TASK", "PROCEDURE")
    while has_body:
        cursor.until("AS")
        if not cursor.accept("AS"):
            break
        if cursor.tokens[cursor.index - 2].key != "EXECUTE":
            return cursor.index
    return len(cursor.tokens)

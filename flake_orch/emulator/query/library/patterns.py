"""Regular expressions: POSIX's extended syntax with Perl's escapes."""

from __future__ import annotations

import re
import string
from functools import lru_cache

from flake_orch.emulator.core.variant import Array
from flake_orch.emulator.query.library.registry import function
from flake_orch.errors import SqlError, Unsupported

_CLASSES = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\s",
    "blank": r" \t",
    "punct": re.escape(string.punctuation),
    "xdigit": "0-9a-fA-F",
    "word": r"\w",
    "cntrl": r"\x00-\x1f\x7f",
    "print": " -~",
    "graph": "!-~",
    "ascii": r"\x00-\x7f",
}
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\(\?<?[=!]|\$", re.DOTALL)
_CHOICE = re.compile(r"\||\)[?*{]")  # without one, the first match that Python finds is the longest
_LAZY = re.compile(r"(?<!\\)[*+?}]\?")


def _in_brackets(escape: re.Match[str]) -> str:
    """A hyphen after a class, as in `[\\w-.]`, begins no range."""
    if escape[0][1] in "pP":
        raise Unsupported(f"{escape[0][:2]} in a regular expression")
    return escape[0].replace("-", r"\-") if escape[0][1] in "wdsWDS" else escape[0]


@lru_cache(maxsize=256)
def _compiled(pattern: str, parameters: str) -> re.Pattern[str]:
    def piece(match: re.Match[str]) -> str:
        if match[0].startswith("("):
            raise re.error("no argument for repetition operator: ?")  # Snowflake has no look-around
        if match[0] == "$":  # Python's also matches before a last newline
            return "$" if "m" in parameters else r"\Z"
        if match[0] in (r"\p", r"\P", r"\Q", r"\z"):  # undocumented, but Snowflake may well take them
            raise Unsupported(f"{match[0]} in a regular expression")
        text = re.sub(r"(?<=.)\[:(\w+):\]", lambda name: _CLASSES.get(name[1], name[0]), match[0])
        return re.sub(r"\\.-?", _in_brackets, text) if text.startswith("[") else text

    if unknown := parameters.strip("cimes"):
        raise SqlError(
            f"Invalid parameter value: {unknown[0]}. Reason: unknown regex parameter", 100050, "2201B"
        )
    flags = re.ASCII | (re.MULTILINE * ("m" in parameters)) | (re.DOTALL * ("s" in parameters))
    flags |= re.IGNORECASE * (parameters.rfind("i") > parameters.rfind("c"))
    try:
        return re.compile(_PIECE.sub(piece, pattern), flags)
    except re.error as error:
        raise SqlError(f"Invalid regular expression: '{pattern}', {error.msg}", 100048, "2201B") from None


def _matches(text: str, pattern: str, position: int, parameters: str) -> list[re.Match[str]]:
    if position < 1:
        raise SqlError(
            f"Invalid parameter value: {position}. Reason: Position must be positive", 100050, "2201B"
        )
    compiled, text = _compiled(pattern, parameters), text[position - 1 :]
    if not _CHOICE.search(pattern) or _LAZY.search(pattern):
        return list(compiled.finditer(text))
    found, start = [], 0
    while start <= len(text) and (match := compiled.search(text, start)):
        while longer := _leaving_less(compiled, len(text) - match.end()).match(text, match.start()):
            match = longer  # POSIX takes the longest alternative
        found.append(match)
        start = match.end() + (not match[0])
    return found


@lru_cache(maxsize=4096)
def _leaving_less(compiled: re.Pattern[str], rest: int) -> re.Pattern[str]:
    """The pattern, where fewer than `rest` characters follow."""
    body = re.sub(r"^\(\?[a-z]+\)", "", compiled.pattern)  # such flags are among the others already
    return re.compile(f"(?:{body})(?!(?s:.{{{rest}}}))", compiled.flags)


def _group(match: re.Match[str], parameters: str, group: int) -> int:
    return group if group >= 0 else int("e" in parameters and match.re.groups > 0)


@function("REGEXP_LIKE", "RLIKE", "REGEXP")
def regexp_like(text: str, pattern: str, parameters: str = "c") -> bool:
    return bool(_compiled(pattern, parameters).fullmatch(text))


@function()
def regexp_count(text: str, pattern: str, position: int = 1, parameters: str = "c") -> int:
    return len(_matches(text, pattern, position, parameters))


@function("REGEXP_SUBSTR_ALL", "REGEXP_EXTRACT_ALL")
def regexp_substr_all(
    text: str, pattern: str, position: int = 1, occurrence: int = 1, parameters: str = "c", group: int = -1
) -> Array:
    found = _matches(text, pattern, position, parameters)[occurrence - 1 :]
    return [match[_group(match, parameters, group)] for match in found]


@function()
def regexp_substr(
    text: str, pattern: str, position: int = 1, occurrence: int = 1, parameters: str = "c", group: int = -1
) -> str | None:
    return next(iter(regexp_substr_all(text, pattern, position, occurrence, parameters, group)), None)


@function()
def regexp_instr(
    text: str,
    pattern: str,
    position: int = 1,
    occurrence: int = 1,
    end: int = 0,
    parameters: str = "c",
    group: int = -1,
) -> int:
    found = _matches(text, pattern, position, parameters)[occurrence - 1 :]
    return found[0].span(_group(found[0], parameters, group))[bool(end)] + position if found else 0


@function()
def regexp_replace(
    text: str,
    pattern: str,
    replacement: str = "",
    position: int = 1,
    occurrence: int = 0,
    parameters: str = "c",
) -> str:
    found = _matches(text, pattern, position, parameters)
    pieces, rest, done = [text[: position - 1]], text[position - 1 :], 0
    for match in found[occurrence - 1 : occurrence] if occurrence else found:
        pieces += [rest[done : match.start()], _expand(match, replacement)]
        done = match.end()
    return "".join(pieces) + rest[done:]


def _expand(match: re.Match[str], replacement: str) -> str:
    return re.sub(r"\\(.)", lambda e: (match[int(e[1])] or "") if e[1].isdigit() else e[1], replacement)

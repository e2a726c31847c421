"""Fill in Jinja, `<% name %>`, `&name` and `${name}`, leaving every other byte of a file as it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import MAX_FILE_BYTES
from flake_orch.files.templates.tags import Tag
from flake_orch.model.names import did_you_mean

MAX_PLACEHOLDERS = 50_000
_JINJA = r"\{\{(?:(?!\{\{).){0,2000}?\}\}|\{%[-+]?\s*[a-z](?:(?!\{%).){0,20000}?%\}"
_PLACEHOLDER = re.compile(
    rf"""(?P<jinja>{_JINJA})
       | <%\s*(?:ctx\.env\.)?(?P<cli>[\w.]++)\s*%>
       | &\{{\{{(?P<doubled>\w++)\}}\}}
       | (?<!&)&(?:\{{\s*(?:ctx\.env\.)?(?P<braced>\w++)\s*\}}|(?P<bare>[^\W\d]\w*+))
       | \$\{{(?P<shell>[\w.]++)\}}""",
    re.VERBOSE | re.DOTALL,
)
# Comments, strings and quoted names. A Jinja tag inside a string may hold quotes of its own.
TEXT = r"""--[^\r\n]*+|(?<!:)(?<!:/)//[^\r\n]*+|(?<![\w/])/\*.*?(?:\*/|\Z)|\$\$.*?\$\$|"[^"]*+"
    |'(?:\{\{[^{}\n]{0,200}\}\}|[^'\\]|\\.|'')*+'?"""
_SPAN = re.compile(
    rf"(?P<remark>\{{\#(?:(?!\{{\#).)*?\#\}})|(?P<text>{TEXT})|{_PLACEHOLDER.pattern}", re.VERBOSE | re.DOTALL
)
_TAKES_A_NAME = ("IDENTIFIER(", "STREAM_HAS_DATA(", "DEPENDENTS_ENABLE(")
_TAGS = ("jinja", "remark")
_NAME_ONLY = re.compile(r"\{\{[ \t]*[^\W\d]\w*[ \t]*\}\}")
_HINT = re.compile(r"[&<{](?:(?<=&)[\w{]|(?<=<)%|(?<=\{)[{%#]|(?<=\$\{))")


@dataclass
class Filled:
    text: str
    lines: Sequence[int] = ()  # for each line of `text`, the line that it came from; empty if they agree
    unnamed: dict[str, int] = field(default_factory=dict)  # placeholders with no value, and their lines
    from_environment: dict[str, str] = field(default_factory=dict)


def fill(text: str, variables: Mapping[str, object], folders: Sequence[Path] = ()) -> Filled:
    """`folders` are where Jinja looks for includes. A mistake in a template raises."""
    if not _HINT.search(text):
        return Filled(text)
    folded = {name.upper(): value for name, value in variables.items()}
    pieces: list[tuple[int, str | Tag]] = []
    unnamed: dict[str, int] = {}
    line, position, size = 1, 0, 0

    def add(piece: str | Tag, end: int) -> None:
        nonlocal line, position
        pieces.append((line, piece))
        line, position = line + text.count("\n", position, end), end

    found = list(islice(_placeholders(text), MAX_PLACEHOLDERS + 1))
    if len(found) > MAX_PLACEHOLDERS:
        message = f"this file has more than the limit of {MAX_PLACEHOLDERS:,} placeholders"
        raise FlakeOrchError(message, Source("", text.count("\n", 0, found[-1][0].start()) + 1))
    # Most templates only name variables, and Jinja would take longer over those than all the rest.
    plain = all(_NAME_ONLY.fullmatch(match[0]) for match, _ in found if match.lastgroup in _TAGS)
    for match, inside in found:
        add(text[position : match.start()], match.start())
        kind = match.lastgroup or ""
        name, written = match[kind], match[0]
        if kind == "jinja" and plain:
            name = written[2:-2].strip()
        if kind in _TAGS and not plain:
            add(Tag(written, inside not in ("", '"')), match.end())
        elif kind == "shell" and inside == "$":  # JavaScript has ${x} of its own
            continue
        elif name in variables or (kind != "jinja" and name.upper() in folded):
            value = str(variables.get(name, folded[name.upper()]))
            if (size := size + len(value)) > MAX_FILE_BYTES:
                message = f"its placeholders expand past the limit of {MAX_FILE_BYTES:,} characters"
                raise FlakeOrchError(message, Source("", line))
            pieces += [(line, part) for part in value.splitlines(keepends=True)]
            add("", match.end())
        elif not inside or (inside == '"' and kind in ("cli", "jinja")):
            unnamed.setdefault(name, line)
            add(
                name.replace(".", "_"), match.end()
            )  # as a stand-in, so that the statement can still be listed
    add(text[position:], len(text))
    if any(isinstance(piece, Tag) for _, piece in pieces):
        from flake_orch.files.templates.jinja import render

        pieces, missing, from_environment = render(pieces, variables, folders)
        return replace(_joined(pieces, unnamed | missing), from_environment=from_environment)
    return _joined(pieces, unnamed)


def unnamed_message(name: str, variables: Iterable[str]) -> str:
    hint = did_you_mean(name, variables)
    return f"no variable names the placeholder {name}: give it a value with --var {name}=VALUE{hint}"


def steers(name: str, text: str) -> bool:
    """Whether Jinja uses that variable as a list or a switch, so that no one value can stand in for it.

    One that is also written out may be tested: whichever branch its stand-in takes, some real value would.
    """
    tags = [(match[0][:2], re.findall(r"\w+", match[0])) for match, _ in _placeholders(text)]
    uses = {words[0] if sign == "{%" else "" for sign, words in tags if name in words}
    return "for" in uses or (bool(uses) and "" not in uses)


def _placeholders(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each placeholder, with the first character of the string, comment or quoted name that holds it."""
    for span in _SPAN.finditer(text):
        if span.lastgroup != "text":
            yield span, ""
        elif _HINT.search(text, *span.span()):
            # These take a name, in which no placeholder could stay as text.
            is_name = text[max(span.start() - 20, 0) : span.start()].upper().endswith(_TAKES_A_NAME)
            inside = "" if is_name else span[0][0]
            yield from ((match, inside) for match in _PLACEHOLDER.finditer(text, *span.span()))


def _joined(pieces: list[tuple[int, str | Tag]], unnamed: dict[str, int]) -> Filled:
    lines, at_start = [1], True
    for line, piece in pieces:
        if text := str(piece):
            if at_start:
                lines[-1] = line
            lines += range(line + 1, line + 1 + text.count("\n"))
            at_start = (at_start or "\n" in text) and not text.rpartition("\n")[2].strip()
    return Filled("".join(str(piece) for _, piece in pieces), lines, unnamed)

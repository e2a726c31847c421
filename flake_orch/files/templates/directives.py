"""The `!` lines of SnowSQL and the Snowflake CLI, which the client obeys and never sends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from flake_orch.files.templates.placeholders import TEXT

_DIRECTIVE = r"^[ \t]*+!(?P<command>[A-Za-z]++)(?P<argument>[^\n]*+)"
_HINT = re.compile(_DIRECTIVE, re.MULTILINE)
_SPAN = re.compile(f"{_DIRECTIVE}|{TEXT}", re.VERBOSE | re.DOTALL | re.MULTILINE)


class Directive(NamedTuple):
    command: str  # in lower case
    argument: str

    @property
    def includes(self) -> bool:
        return self.command in ("source", "load")

    def assignment(self) -> tuple[str, str]:
        name, _, value = self.argument.partition("=")
        return name.strip(), value.strip().strip("'\"")

    def file(self, beside: Path) -> Path | None:
        """The client's working folder is unknown, so try the script's own and those above it."""
        name = self.argument.strip("'\"").replace("\\", "/")
        return next((folder / name for folder in beside.parents if (folder / name).is_file()), None)


def sections(text: str) -> Iterator[tuple[int, str | Directive]]:
    """The directives and the SQL between them, each with its first line."""
    line, position = 1, 0
    for match in _SPAN.finditer(text) if "!" in text and _HINT.search(text) else ():
        if match["command"]:
            yield line, text[position : match.start()]
            line, position = line + text.count("\n", position, match.start()), match.end()
            argument = re.sub(r"\s--.*", "", match["argument"]).strip()
            yield line, Directive(match["command"].lower(), argument.removesuffix(";").strip())
    yield line, text[position:]


def with_semicolons(text: str, delimiter: str) -> str:
    """For `!set sql_delimiter`. Blocks stay whole without its help."""
    if delimiter in ("", ";"):
        return text
    pattern = rf"(?P<delimiter>{re.escape(delimiter)})(?=[ \t\r]*$)|{TEXT}"
    return re.sub(pattern, lambda m: ";" if m["delimiter"] else m[0], text, flags=re.X | re.S | re.M)

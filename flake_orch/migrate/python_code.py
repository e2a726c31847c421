"""Python source, laid out as formatters leave it. Users' text only ever appears as a literal."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from unicodedata import east_asian_width

from flake_orch.migrate.output import Stems

WIDTH = 88
INDENT = "    "


class Code(NamedTuple):
    """An expression to write as it is."""

    text: str


class PythonCall(NamedTuple):
    function: str
    arguments: Iterable[object] = ()
    keywords: Mapping[str, object] = {}  # those that are None are left out


def variables(*reserved: str) -> Stems:
    return Stems([*reserved, *keyword.kwlist, *keyword.softkwlist, *dir(builtins), "l"])


def statement(before: str, value: object, after: str = "", depth: int = 0) -> str:
    """`value` between two pieces of code: on one line if it fits, else with an item to a line."""
    margin = INDENT * depth
    if isinstance(value, Code | str) or not isinstance(value, PythonCall | list | dict):
        flat = value.text if isinstance(value, Code) else _literal(value)
        if not isinstance(value, str) or _width(margin + before + flat + after) <= WIDTH:
            return margin + before + flat + after
        lines = [margin + INDENT + _literal(piece) for piece in _pieces(value, WIDTH - len(margin + INDENT))]
        return "\n".join([f"{margin}{before}(", *lines, f"{margin}){after}"])
    if isinstance(value, PythonCall):
        opening, closing = f"{value.function}(", ")"
        items = [("", each) for each in value.arguments]
        items += [(f"{key}=", each) for key, each in value.keywords.items() if each is not None]
    elif isinstance(value, dict):
        opening, closing, items = "{", "}", [(f"{_literal(key)}: ", each) for key, each in value.items()]
    else:
        opening, closing, items = "[", "]", [("", each) for each in value]
    lines = [statement(label, each, ",", depth + 1) for label, each in items]
    flat = f"{margin}{before}{opening}{' '.join(line.strip() for line in lines)[:-1]}{closing}{after}"
    if _width(flat) <= WIDTH and "\n" not in flat:
        return flat
    return "\n".join([margin + before + opening, *lines, margin + closing + after])


def _width(text: str) -> int:
    return len(text) + (0 if text.isascii() else sum(east_asian_width(each) in "WF" for each in text))


def _literal(value: object) -> str:
    if not isinstance(value, str):
        return repr(value)
    mark = "'" if value.count('"') > value.count("'") else '"'
    return mark + "".join(f"\\{c}" if c == mark else repr(c)[1:-1] for c in value) + mark


def _pieces(text: str, width: int) -> list[str]:
    pieces = [""]
    for word in re.findall(r"\S{1,40}\s?|\s", text):
        for part in [word] if _width(_literal(word)) <= width else word:
            if _width(_literal(pieces[-1] + part)) > width or pieces[-1].endswith("\n"):
                pieces.append("")
            pieces[-1] += part
    return pieces

"""Texts that match a regular expression or a LIKE pattern."""

from __future__ import annotations

import re
import string
from functools import lru_cache
from importlib import import_module
from typing import Any

_PARSER = import_module("re._parser")
_ALPHABET = string.ascii_lowercase + string.ascii_uppercase + string.digits + "_-. " + string.punctuation
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}
RUN = 3  # characters for an open repeat: enough to tell some hundreds of rows apart


def like_pattern(pattern: str) -> str:
    return "".join({"%": ".*", "_": "."}.get(each, re.escape(each)) for each in pattern)


@lru_cache(maxsize=4096)
def example(pattern: str, number: int, filler: str = "") -> str:
    """Other numbers give other texts, as far as it has room. `filler` is for every `.*` but the last."""
    items, writer = list(_PARSER.parse(pattern)), _Writer(number)
    filled = [n for n, each in enumerate(items) if filler and _is_wildcard(*each)][:-1]
    return "".join(filler if n in filled else writer.write([each]) for n, each in enumerate(items))


def _is_wildcard(kind: object, value: Any) -> bool:
    return str(kind).endswith("_REPEAT") and value[1] > 999 and [str(k) for k, _ in value[2]] == ["ANY"]


class _Writer:
    def __init__(self, number: int) -> None:
        self.rest = number

    def write(self, items: Any) -> str:
        return "".join(self._item(str(kind), value) for kind, value in items)

    def _item(self, kind: str, value: Any) -> str:
        if kind == "LITERAL":
            return chr(value)
        if kind.endswith("_REPEAT"):
            least, most, items = value
            return "".join(
                self.write(items) for _ in range(min(max(least, RUN if most > 1 else 0), most, 999))
            )
        if kind == "SUBPATTERN":
            return self.write(value[-1])
        if kind == "BRANCH":
            return self.write(value[1][0])
        if kind in ("ANY", "NOT_LITERAL"):
            return self._pick([each for each in string.digits if ord(each) != value])
        if kind == "IN":
            negated = str(value[0][0]) == "NEGATE"
            return self._pick(
                [c for c in _ALPHABET if negated != any(_holds(k, v, c) for k, v in value)][:10]
            )
        return ""

    def _pick(self, choices: list[str]) -> str:
        self.rest, index = divmod(self.rest, len(choices) or 1)
        return choices[index] if choices else ""


def _holds(kind: object, value: Any, character: str) -> bool:
    if str(kind) == "CATEGORY":
        name = str(value).rpartition("_")[2]
        return bool(re.match(_CATEGORIES[name], character)) != ("NOT" in str(value))
    low, high = value if str(kind) == "RANGE" else (value, value)
    return low is not None and bool(low <= ord(character) <= high)

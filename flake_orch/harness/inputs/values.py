"""Texts, numbers and JSON documents that suit the SQL that will read them, going by its words."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

_DATED = re.compile(r"DATE|TIME|(?:^|_)(?:AT|TS|DT|DOB|ON)$", re.IGNORECASE)
_PATH = r'(?::(?!:)[\w."]+)+'
_NUMERIC = ("INT", "NUM", "DEC", "FLOAT", "DOUBLE", "BIGINT", "SMALLINT", "REAL")
_ELEMENTS = {  # of date formats, each before its prefixes
    "YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MON": "%b", "MM": "%m", "DD": "%d", "DY": "%a", "HH24": "%H",
    "HH12": "%I", "HH": "%H", "AM": "%p", "PM": "%p", "MI": "%M", "SS": "%S", "FF": "000", "TZH": "+00",
    "TZM": "00",
}  # fmt: skip
_ELEMENT = re.compile(rf"({'|'.join(_ELEMENTS)})\d?", re.IGNORECASE)
MAX_DEPTH = 3


@dataclass(frozen=True)
class MadeUp:
    code: str
    start: datetime

    def _find(self, pattern: str) -> list[Any]:
        return re.findall(pattern, self.code, re.IGNORECASE)

    def text(self, name: str, n: int, unique: bool = False) -> str:
        """A value that the SQL compares the column with; else digits, which cast to most types."""
        compared = self._find(rf"\b{re.escape(name)}\b(?:::\w+)?\W{{0,2}}\s*(?:=|IN\s*\()\s*'([^'%]+)'")
        if compared and not unique:
            return str(compared[n % len(compared)])
        day, column = (
            self.start.replace(day=n % 28 + 1),
            rf"\(\s*(?:[\w.]+[.:])?{re.escape(name)}(?:::\w+)?\s*",
        )
        if formats := self._find(rf"TO_(?:DATE|TIME\w*)\s*{column},\s*'([^']+)'"):
            return _ELEMENT.sub(lambda found: day.strftime(_ELEMENTS[found[1].upper()]), formats[0]).replace(
                '"', ""
            )
        if self._find(rf"PARSE_JSON\s*{column}\)"):
            unwrapped = re.sub(rf"(?:TRY_)?PARSE_JSON\s*{column}\)", name, self.code, flags=re.IGNORECASE)
            return json.dumps(MadeUp(unwrapped, self.start).document(name, n))
        cast = rf"TO_(?:DATE|TIMESTAMP\w*)\s*{column}\)|\b{re.escape(name)}\s*::\s*(?:DATE|TIMESTAMP)"
        if _DATED.search(name) or self._find(cast):
            return f"{day:%Y-%m-%d}"
        return f"user{n}@example.com" if "MAIL" in name.upper() else str(n)

    def number(self, name: str, n: int) -> int:
        """By turns `n` itself, and a number that passes each of the SQL's tests of the column."""
        tests = self._find(rf"\b{re.escape(name)}\b(?:::\w+)?\s*(>=?|BETWEEN|=|IN\s*\()\s*([1-9]\d*)")
        values = [n, *(int(bound) + n * test.startswith(">") for test, bound in tests)]
        return values[n % len(values)]

    def document(self, column: str, n: int, depth: int = 0) -> Any:
        """Has every path that the SQL reads from the column, and an array wherever it is flattened."""
        name, document = rf"\b{re.escape(column)}", dict[str, Any]()
        flatten = rf"FLATTEN\s*\(\s*(?:INPUT\s*=>\s*)?(?:\w+\.)?{name}({_PATH})?[^)]*\)+\s*(?:AS\s+)?(\w*)"
        for path, alias in self._find(flatten) if depth < MAX_DEPTH else ():
            element = f"{alias}.value" if self._find(rf"\b{alias}\.value\b") else "value"
            items = [self.document(element, n, depth + 1)]
            if not path:
                return items
            _put(document, path, items)
        for path, kind in self._find(rf"{name}({_PATH})(?:\s*::\s*(\w+))?"):
            _put(document, path, self._leaf(_steps(path)[-1], kind.upper(), n))
        return document or (n if depth else {"id": n})

    def _leaf(self, name: str, kind: str, n: int) -> object:
        if kind.startswith(("DATE", "TIMESTAMP")):
            return f"{self.start:%Y-%m-%d}"
        if kind == "BOOLEAN":
            return True
        return self.number(name, n) if kind.startswith(_NUMERIC) else self.text(name, n)


def _steps(path: str) -> list[str]:
    return re.split(r"[.:]", path[1:].replace('"', ""))


def _put(document: dict[str, Any], path: str, value: object) -> None:
    *parents, leaf = _steps(path)
    for parent in parents:
        if not isinstance(document.get(parent), dict):
            document[parent] = {}
        document = document[parent]
    document.setdefault(leaf, value)

"""Stand-ins, inside a step's SQL, for values that are not known while it is loaded.

A mark is made of private-use characters alone, so that even a slice of one is noticed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

_BASE = 0xF0000
_OPEN, _CLOSE = chr(_BASE + 256), chr(_BASE + 257)
MARK = re.compile(f"{_OPEN}[{chr(_BASE)}-{chr(_BASE + 255)}]*{_CLOSE}")
_TRACE = re.compile(f"[{chr(_BASE)}-{_CLOSE}]" + r"|\\U000f0[01]|\\udb80")  # also as repr and JSON write it
_PRIVATE = {byte: _BASE + byte for byte in range(256)}
_FRAGILE = "-:./ +TZt0123456789"  # what Python may replace in a date, or split it at
_fragile: list[None] = []


class NotConvertible(Exception):
    """Raised with the reason, while one step is being converted."""


class Mark(NamedTuple):
    label: str  # a name for the value; or, with no SQL, why it cannot be had
    sql: str = ""  # text, computed when the task runs

    def __str__(self) -> str:
        end = _FRAGILE * bool(_fragile and self.sql) + _CLOSE
        return _OPEN + "\0".join(self).encode().decode("latin-1").translate(_PRIVATE) + end

    @classmethod
    def read(cls, text: str) -> Mark:
        return cls(*bytes(ord(each) - _BASE for each in str(text)[1:-1]).decode().split("\0"))


@contextmanager
def fragile() -> Iterator[None]:
    """Dates' marks break if their text is edited as a date's would be. `settled` undoes this."""
    _fragile.append(None)
    try:
        yield
    finally:
        _fragile.pop()


def settled(text: str) -> str:
    text = re.sub(r"\\U(000f0[01]\w\w)", lambda escape: chr(int(escape[1], 16)), text)  # as repr writes one
    return text.replace(_FRAGILE + _CLOSE, _CLOSE)


def mended(text: str) -> str:
    """As `settled`, but whatever was done to the fragile part of each mark."""
    return re.sub(f"({MARK.pattern[:-1]})[^{_OPEN}{_CLOSE}]*{_CLOSE}", rf"\1{_CLOSE}", text)


def is_marked(value: object) -> bool:
    return bool(_TRACE.search(str(value)))


def readable(text: str) -> str:
    return _TRACE.sub("", MARK.sub(lambda mark: f"<{Mark.read(mark[0]).label}>", settled(text)))


def require_computable(text: str) -> None:
    """Raise unless a task can compute every mark in the text."""
    marks = map(Mark.read, MARK.findall(text := settled(text)))
    if reasons := list(dict.fromkeys(mark.label for mark in marks if not mark.sql)):
        raise NotConvertible("it needs " + "; and ".join(reasons))
    if is_marked(MARK.sub("", text)):
        raise NotConvertible("it cuts up or re-encodes a value that is only known when it runs")


def known(value: object, what: str) -> str:
    """A setting, which has to be a constant."""
    require_computable(text := str(value))
    if is_marked(text):
        raise NotConvertible(f"its {what} depends on the run's date")
    return text

"""Counters, flags and concatenation, worked out without a query.

Only whole numbers, strings and booleans, with no conversion but of a whole number to text: there the
answer is surely the query engine's. Everything else, errors included, is declined and left to it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from flake_orch.emulator.core.types import MAX_LENGTH
from flake_orch.emulator.scripting.values import NUMBER_LIMIT, Record, Scope, Typed, Variable, native
from flake_orch.errors import SqlError
from flake_orch.model.names import RESERVED
from flake_orch.sql.syntax.tokens import NUMBER, STRING, Cursor

Shortcut = Callable[[Scope], Typed]
Operation = Callable[[Any, Any], Any]
_MAX_TOKENS = 200  # each operator is a Python frame


class Declined(Exception):
    pass


def _plain(given: Typed) -> Any:
    if given.value is None or not given.type or given.type.name not in ("NUMBER", "VARCHAR", "BOOLEAN"):
        raise Declined
    return given.value


def _on(kinds: tuple[type, ...], operation: Operation) -> Operation:
    def apply(left: Any, right: Any) -> Any:
        if type(left) is not type(right) or type(left) not in kinds:
            raise Declined
        result = operation(left, right)
        if abs(result) >= NUMBER_LIMIT:
            raise Declined
        return result

    return apply


def _remainder(left: int, right: int) -> int:
    if left < 0 or right <= 0:
        raise Declined
    return left % right


def _concatenate(left: Any, right: Any) -> str:
    if type(left) not in (str, int) or type(right) not in (str, int):
        raise Declined
    if len(text := f"{left}{right}") > MAX_LENGTH:
        raise Declined
    return text


_COMPARISONS = {"=": "eq", "<>": "ne", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_NOT, _TIGHTEST = 3, 7
# By precedence. || beside arithmetic is declined.
_OPERATORS: dict[str, tuple[int, Operation]] = {
    "OR": (1, _on((bool,), operator.or_)),
    "AND": (2, _on((bool,), operator.and_)),
    **{key: (4, _on((int, str, bool), getattr(operator, name))) for key, name in _COMPARISONS.items()},
    "||": (5, _concatenate),
    "+": (5, _on((int,), operator.add)),
    "-": (5, _on((int,), operator.sub)),
    "*": (6, _on((int,), operator.mul)),
    "%": (6, _on((int,), _remainder)),
}


@lru_cache(maxsize=4096)
def shortcut(text: str) -> Shortcut | None:
    cursor = Cursor(text)
    try:
        found = _expression(cursor, 0) if len(cursor.tokens) < _MAX_TOKENS else None
    except (Declined, SqlError):
        return None
    return found if cursor.done else None


def _combine(operation: Operation, left: Shortcut, right: Shortcut) -> Shortcut:
    return lambda scope: native(operation(_plain(left(scope)), _plain(right(scope))))


def _constant(value: int | str | bool | None) -> Shortcut:
    typed = native(value)
    return lambda _: typed


def _expression(cursor: Cursor, tighter_than: int) -> Shortcut:
    if tighter_than <= _NOT and cursor.accept("NOT"):
        left = _combine(_on((bool,), operator.xor), _constant(True), _expression(cursor, _NOT))
    else:
        left = _operand(cursor)
    seen = set()
    while (key := cursor.peek().key) in _OPERATORS and _OPERATORS[key][0] > tighter_than:
        seen.add(cursor.next().key)
        if "||" in seen and seen & set("+-*%"):
            raise Declined
        level, operation = _OPERATORS[key]
        left = _combine(operation, left, _expression(cursor, _TIGHTEST if key == "||" else level))
    return left


def _operand(cursor: Cursor) -> Shortcut:
    token = cursor.peek()
    if cursor.accept("("):
        inner = _expression(cursor, 0)
        cursor.expect(")")
        return inner
    if token.kind == STRING:
        return _constant(cursor.string())
    if token.kind == NUMBER or token.key == "-":
        return _constant(cursor.integer())
    if token.key in ("TRUE", "FALSE", "NULL"):
        return _constant({"TRUE": True, "FALSE": False}.get(cursor.next().key))
    if token.key in RESERVED:
        raise Declined
    cursor.accept(":")
    name = cursor.identifier()
    column = cursor.identifier() if cursor.accept(".") else None

    def read(scope: Scope) -> Typed:
        found = scope.find(name)
        if isinstance(found, Variable) and not column:
            return found.content
        if isinstance(found, Record) and column and column in found:
            return found[column]
        raise Declined

    return read

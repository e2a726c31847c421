"""The `name = value` lists of stages, file formats, pipes and COPY."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flake_orch.emulator.core import errors
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model.names import quote
from flake_orch.sql.syntax.parameters import like, read_value, render_value
from flake_orch.sql.syntax.tokens import QUOTED, STRING, WORD, Cursor

Options = dict[str, Any]  # values are strings, numbers, booleans, lists of strings, or options
_MAX_DEPTH = 4


def read_options(cursor: Cursor, depth: int = 0) -> Options:
    """Up to the end, a closing bracket or AS."""
    options: Options = {}
    while (
        cursor.accept(",") or cursor.accept("WITH") or not (cursor.done or cursor.at(")") or cursor.at("AS"))
    ):
        if cursor.accept("TAG"):
            cursor.parenthesized()
        elif cursor.peek().kind == WORD or depth:
            key = cursor.identifier()
            given = cursor.accept("=") or cursor.accept("=>") or key != "HEADER"
            options[key] = _value(cursor, depth) if given else True
        elif not cursor.done:
            raise cursor.error("an option")
    return options


def all_options(cursor: Cursor) -> Options:
    """The rest of the statement."""
    options = read_options(cursor)
    cursor.finish()
    return options


def _value(cursor: Cursor, depth: int) -> Any:
    if depth < _MAX_DEPTH and cursor.accept("("):
        value: Any
        if cursor.peek(1).key in ("=", "=>"):
            value = read_options(cursor, depth + 1)
        else:
            value = [] if cursor.at(")") else cursor.several(lambda: str(_value(cursor, _MAX_DEPTH)))
        cursor.expect(")")
        return value
    token = cursor.peek()
    if token.kind == QUOTED and cursor.peek(1).key != "." and not token.key[1:2].isalpha():
        return cursor.identifier()  # FIELD_DELIMITER = "|" is taken as a string
    if token.kind == QUOTED or (token.kind == WORD and cursor.peek(1).key in (".", "(")):
        return ".".join(part and quote(part) for part in cursor.name())
    if token.kind != STRING and token.key == "0" and cursor.peek(1).key.startswith("X"):
        return cursor.next().key + cursor.next().key.lower()
    return read_value(cursor)


def checked(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Options:
    """The options, each with the type of its default. One whose default is None takes anything."""
    found: Options = {}
    for key, value in given.items():
        if key not in defaults:
            raise errors.compilation(f"invalid parameter '{key}'", 1006, "22023")
        default = defaults[key]
        if isinstance(default, list):
            value = [value] if isinstance(value, str) else value
        if isinstance(default, dict | list):
            found[key] = (
                type(default)() if value == [] else value if isinstance(value, type(default)) else None
            )
        elif default is None:
            found[key] = value
        else:
            found[key] = None if isinstance(value, dict | list) else like(default, value)
        if found[key] is None:
            raise invalid(key, value)
    return found


def invalid(key: str, value: object) -> SqlError:
    return errors.compilation(f"invalid value [{value}] for parameter '{key}'", 1008, "22023")


def refuse(options: Mapping[str, Any], defaults: Mapping[str, Any], *keys: str) -> None:
    """These options are emulated only at their defaults."""
    for key in keys:
        if str(options.get(key, defaults[key])).upper() != str(defaults[key]).upper():
            raise Unsupported(f"the option {key} = {options[key]}")


def render_options(options: Mapping[str, Any], separator: str = " ") -> str:
    def render(value: Any) -> str:
        if isinstance(value, dict):
            return f"({render_options(value)})"
        return f"({', '.join(map(render, value))})" if isinstance(value, list) else render_value(value)

    return separator.join(f"{key} = {render(value)}" for key, value in options.items())

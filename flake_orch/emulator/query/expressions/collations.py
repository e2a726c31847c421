"""COLLATE, and what a collation changes in the functions that search or return text."""

from __future__ import annotations

from collections.abc import Sequence

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.datatypes.collation import collation
from flake_orch.emulator.core.types import VARCHAR
from flake_orch.emulator.query.coercion import collated, common_collation, text
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.values import Value, known
from flake_orch.errors import Unsupported

_SEARCHING = ("CONTAINS", "STARTSWITH", "ENDSWITH", "POSITION", "CHARINDEX")
_CUTTING = ("REPLACE", "SPLIT", "SPLIT_PART")
_JOINING = ("CONCAT", "CONCAT_WS", "LPAD", "RPAD", "INSERT")
_KEEPING = (
    "SUBSTR",
    "SUBSTRING",
    "LEFT",
    "RIGHT",
    "UPPER",
    "LOWER",
    "TRIM",
    "LTRIM",
    "RTRIM",
    "REVERSE",
    "REPEAT",
)
_DOTTED = {"LOWER": ("Iİ", "ıi"), "UPPER": ("ıi", "Iİ")}  # noqa: RUF001


def collate(scope: Scope, value: Value, written: Value) -> Value:
    if not isinstance(written.constant, str):
        raise errors.not_constant("COLLATE")
    if value.type.name not in ("VARCHAR", "NULL"):
        raise errors.compilation("argument needs to be a string", 2321, "42601")
    collation(written.constant)
    return collated(text(scope, value), written.constant)._replace(collates=True)


def collation_of(scope: Scope, value: Value) -> Value:
    return known(value.type.collation or None, VARCHAR)


def folded(values: Sequence[Value]) -> list[Value]:
    """A text and what is sought in it, without the differences that their collation ignores."""
    if not (written := common_collation(values)):
        return list(values)
    return [Value(collation(written).folded(each.typed), VARCHAR) for each in values]


def prepared(scope: Scope, name: str, arguments: Sequence[Value]) -> tuple[list[Value], str]:
    """The arguments for a function that knows no collation, and the collation of its result."""
    if name in _SEARCHING:
        return [*folded([text(scope, each) for each in arguments[:2]]), *arguments[2:]], ""
    if name not in (*_CUTTING, *_JOINING, *_KEEPING):
        return list(arguments), ""
    written = common_collation(arguments[:1] if name in _KEEPING else arguments)
    locale, specifiers = collation(written)
    first, *rest = (collated(each, "") for each in arguments)
    if name in _DOTTED and locale[:2] in ("tr", "az"):
        first = Value("translate({}, '{}', '{}')".format(first.sql, *_DOTTED[name]), first.type)
    if name in _CUTTING and rest and specifiers & {"ai", "pi"}:
        raise Unsupported(f"{name} with the collation '{written}'")
    if (
        name in _CUTTING and rest and specifiers & {"ci", "upper", "lower"}
    ):  # spell each match as the pattern is
        subject, sought = (text(scope, each).typed for each in (first, rest[0]))
        spelt = rf"regexp_replace({subject}, regexp_escape({sought}), replace({sought}, '\', '\\'), 'gi')"
        first = Value(spelt, VARCHAR)
    return [first, *rest], written

"""Shortcuts for semi-structured values."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.types import SEMI_STRUCTURED
from flake_orch.emulator.query.library import (
    objects,
    strings,
)
from flake_orch.emulator.query.shortcuts.site import Site, shortcut_for, small
from flake_orch.emulator.query.values import Value
from flake_orch.emulator.storage.duck import text_literal

# What DuckDB would write in another way than we store it: tagged values, floats and long decimals.
_RESPELT = text_literal(r"\\u|NaN|Infinity|\d\.[\d.]{15}|[\d.]{16}\.\d|[\d.]{17}[],}]|0\.00000")
# The same of a user's JSON, and what DuckDB reads more leniently.
_MISREAD = text_literal(
    r"\\u00[01]|,\s*[]}]|-0\s*([],}]|$)"
    r"|(^|[:,[])\s*-?((?i:nan|inf)|([\d.]+[eE][-+]?\d+|[\d.]{16,}|\d+\.0+|0\.00000\d*)\s*([],}]|$))"
)


def _stored(value: Value) -> str | None:
    """SQL for its text inside a VARIANT. That is NULL for NULL, and for what only the library can write."""
    kind, text = value.type, f"CAST({value.typed} AS VARCHAR)"
    if kind.name == "VARCHAR":
        plain = rf"NOT regexp_matches({text}, '[\x00-\x1f]')"
        return f"CASE WHEN {plain} THEN CAST(to_json({text}) AS VARCHAR) END"
    if kind.name == "NUMBER" and kind.scale:
        return f"rtrim(rtrim(CAST(CAST({value.sql} AS DECIMAL(38, {kind.scale})) AS VARCHAR), '0'), '.')"
    return text if kind.name in ("NUMBER", "BOOLEAN", *SEMI_STRUCTURED) else None


def _from_stored(site: Site, members: Sequence[Value], build: Callable[[list[str]], str]) -> str | None:
    if len(texts := [text for each in members if (text := _stored(each))]) < len(members):
        return None
    pairs = zip(members, texts, strict=True)
    return site.where(" AND ".join(f"({v.sql} IS NULL OR {t} IS NOT NULL)" for v, t in pairs), build(texts))


@shortcut_for(objects.object_construct)
def _object(site: Site, *arguments: Value) -> str | None:
    keys, members = [each.constant for each in arguments[::2]], arguments[1::2]
    if not all(isinstance(key, str) and key.isprintable() for key in keys) or len({*keys}) * 2 != len(
        arguments
    ):
        return None

    def build(texts: list[str]) -> str:
        pairs = sorted(zip(keys, texts, strict=True))
        items = ", ".join(f"{text_literal(variant.dumps(key) + ':')} || {text}" for key, text in pairs)
        return f"'{{' || concat_ws(',', {items}) || '}}'"

    return _from_stored(site, members, build)


@shortcut_for(strings.hash_values)
def _hash(site: Site, *values: Value) -> str | None:
    def build(texts: list[str]) -> str:
        items = ", ".join(f"coalesce({text}, {text_literal(variant.UNDEFINED)})" for text in texts)
        bits = f"CAST('0x' || left(md5('[' || concat_ws(',', {items}) || ']'), 16) AS UBIGINT)"
        return f"(CAST({bits} AS HUGEINT) + {2**63}) % {2**64} - {2**63}"

    return None if any(each.type.name == "VARIANT" for each in values) else _from_stored(site, values, build)


@shortcut_for(objects.parse_json)
def _parse_json(site: Site, text: Value, parameter: Value | None = None) -> str | None:
    """DuckDB's own VARIANT sorts the keys. It drops a repeated one, and its quotes with it."""
    if parameter:
        return None
    quotes = "strlen({0}) - strlen(replace({0}, '\"', ''))".format
    written = f"try(CAST(CAST(CAST(CAST({text.sql} AS JSON) AS VARIANT) AS JSON) AS VARCHAR))"
    complete = f"{quotes('w')} = {quotes(text.sql)} AND w <> 'null'"
    whole = f"list_transform([{written}], lambda w: if({complete}, w, NULL))[1]"
    plain = f"CASE WHEN NOT regexp_matches({text.sql}, {_MISREAD}) THEN {whole} END"
    return f"CASE WHEN {text.sql} IS NOT NULL THEN coalesce({plain}, CAST({site.library()} AS VARCHAR)) END"


def json_path(steps: Sequence[Value]) -> str | None:
    path = "$"
    for step in steps:
        if isinstance(step.constant, str) and step.constant.replace("-", "_").isidentifier():
            path += f'."{step.constant}"'
        elif (index := small(step)) is not None:
            path += f"[{index}]"
        else:
            return None
    return path


@shortcut_for(objects.follow)
def _follow(site: Site, value: Value, *steps: Value) -> str | None:
    if not (path := json_path(steps)):
        return None
    sure = f"NOT regexp_matches({value.sql}, {_RESPELT})"
    return site.where(sure, f"json_extract({value.sql}, {text_literal(path)})")


def flatten(site: Site, value: Value, path: Value, outer: Value, recursive: Value, mode: Value) -> str | None:
    """For arrays that have elements."""
    if (path.constant, recursive.constant) != ("", False) or mode.constant not in ("BOTH", "ARRAY"):
        return None
    stored = f"CAST({value.sql} AS VARCHAR)"
    sure = f"{stored}[1] = '[' AND {stored} <> '[]' AND NOT regexp_matches({stored}, {_RESPELT})"
    row = "{f0: NULL, f1: '[' || (n - 1) || ']', f2: CAST(n - 1 AS DECIMAL(38, 0)), f3: item, f4: NULL}"
    rows = f"list_transform(json_extract({value.sql}, '$[*]'), lambda item, n: {row})"
    return f"CASE WHEN {sure} THEN {rows} ELSE {site.library()} END"

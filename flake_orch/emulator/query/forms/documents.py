"""Semi-structured values."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.types import SEMI_STRUCTURED
from flake_orch.emulator.query.forms.site import Site, form_of, small
from flake_orch.emulator.query.library import arrays, objects, strings
from flake_orch.emulator.query.values import Value
from flake_orch.emulator.storage.duck import text_literal

_KEY = re.compile(r"\w[\w .-]*")  # not XML's `@` and `$`, nor what DuckDB's paths would need escaped
# What DuckDB would write in another way than we store it, or reads more leniently than Snowflake.
MISREAD = text_literal(
    r"\\u0000|,\s*[]}]|-0\s*([],}]|$)"
    r"|(^|[:,[])\s*-?((?i:nan|inf)|([\d.]+[eE][-+]?\d+|[\d.]{16,}|\d+\.0+|0\.00000\d*)\s*([],}]|$))"
)


def _stored(value: Value) -> str | None:
    """SQL for its text inside a VARIANT."""
    kind = value.type
    if kind.name == "VARCHAR":
        return f"CAST(to_json({value.typed}) AS VARCHAR)"
    if kind.name == "NUMBER" and kind.scale:
        return f"rtrim(rtrim(CAST(CAST({value.sql} AS DECIMAL(38, {kind.scale})) AS VARCHAR), '0'), '.')"
    return f"CAST({value.typed} AS VARCHAR)" if kind.name in ("NUMBER", "BOOLEAN", *SEMI_STRUCTURED) else None


def _from_stored(site: Site, members: Sequence[Value], build: Callable[[list[str]], str]) -> str | None:
    if len(texts := [text for each in members if (text := _stored(each))]) < len(members):
        return None
    tagged = [
        f"regexp_matches({text}, '{variant.LONG_DECIMAL.pattern}')"
        for kind, text in zip((each.type for each in members), texts, strict=True)
        if kind.scale and ((kind.precision or 38) > 13 or kind.scale > 6)
    ]
    return site.unless(" OR ".join(tagged), build(texts)) if tagged else site.typed(build(texts))


@form_of(objects.object_construct)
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


@form_of(strings.hash_values)
def _hash(site: Site, *values: Value) -> str | None:
    def build(texts: list[str]) -> str:
        items = ", ".join(f"coalesce({text}, {text_literal(variant.UNDEFINED)})" for text in texts)
        bits = f"CAST('0x' || left(md5('[' || concat_ws(',', {items}) || ']'), 16) AS UBIGINT)"
        return f"(CAST({bits} AS HUGEINT) + {2**63}) % {2**64} - {2**63}"

    return None if any(each.type.name == "VARIANT" for each in values) else _from_stored(site, values, build)


@form_of(arrays.spelling)
def _spelling(site: Site, value: Value) -> str:
    return site.unless(f"starts_with({value.sql}, {text_literal(variant.TAGGED)})", value.sql)


@form_of(objects.parse_json)
def _parse_json(site: Site, text: Value, parameter: Value | None = None) -> str | None:
    """DuckDB's own VARIANT sorts the keys. It drops a repeated one, and so gets shorter."""
    if parameter:
        return None
    written = "CAST(CAST(j AS VARIANT) AS JSON)"
    whole = f"invoke(lambda w, n: CASE WHEN strlen(w) = n AND w <> 'null' THEN w END, {written}, strlen(j))"
    read = f"try(invoke(lambda j: {whole}, json_extract({text.sql}, '$')))"
    plain = f"CASE WHEN NOT regexp_matches({text.sql}, {MISREAD}) THEN {read} END"
    return f"coalesce({plain}, CASE WHEN {text.sql} IS NOT NULL THEN {site.library()} END)"


def _json_path(steps: Sequence[Value]) -> str | None:
    path = "$"
    for step in steps:
        if isinstance(step.constant, str) and _KEY.fullmatch(step.constant):
            path += f'."{step.constant}"'
        elif (index := small(step)) is not None:
            path += f"[{index}]"
        else:
            return None
    return path


@form_of(objects.follow)
def _follow(site: Site, value: Value, *steps: Value) -> str | None:
    if not (path := _json_path(steps)):
        return None
    found = f"json_extract({value.sql}, {text_literal(path)})"
    if path.endswith("]"):
        return f"invoke(lambda e: CASE WHEN e <> {text_literal(variant.UNDEFINED)} THEN e END, {found})"
    return found


def flatten(site: Site, value: Value, path: Value, outer: Value, recursive: Value, mode: Value) -> str | None:
    """For arrays."""
    if (path.constant, recursive.constant) != ("", False) or mode.constant not in ("BOTH", "ARRAY"):
        return None
    unusual = f"NOT starts_with({value.sql}, '[') OR contains({value.sql}, 'UNDEFINED')"
    if outer.constant is not False:
        unusual += f" OR coalesce({value.sql} = '[]', true)"
    row = "{f0: NULL, f1: NULL, f2: CAST(n - 1 AS DECIMAL(38, 0)), f3: item, f4: NULL}"
    rows = f"list_transform(json_extract({value.sql}, '$[*]'), lambda item, n: {row})"
    return f"CASE WHEN {unusual} THEN {site.library()} ELSE {rows} END"

"""DuckDB's own way to the library's result, for the common uses of the commonest functions.

They take longer to plan than a call into Python, but far less for each row. The library stays the
definition: it computes constants, takes every row that a shortcut is unsure of, and raises the errors.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.types import FLOAT, NUMERIC, SEMI_STRUCTURED, SqlType
from flake_orch.emulator.query.library import (
    Settings,
    dates,
    numbers,
    objects,
    patterns,
    strings,
    time_formats,
)
from flake_orch.emulator.query.library.dates import MONTHS_IN
from flake_orch.emulator.query.values import Value, string
from flake_orch.emulator.storage.duck import text_literal


class Site(NamedTuple):
    """One call. Its arguments are cheap to repeat."""

    settings: Settings
    returns: SqlType
    library: Callable[[], str]  # SQL that asks the library

    def where(self, sure: str, sql: str) -> str:
        """`sql` must give NULL if `sure` does."""
        return f"CASE WHEN NOT ({sure}) THEN {self.library()} ELSE CAST({sql} AS {self.returns.storage}) END"

    def tried(self, sql: str, *given: Value) -> str:
        """`sql`, unless it fails or gives NULL although all of `given` have values."""
        present = " AND ".join(f"{each.sql} IS NOT NULL" for each in given)
        attempt = f"try(CAST({sql} AS {self.returns.storage}))"
        return f"CASE WHEN {present} THEN coalesce({attempt}, {self.library()}) END"


Shortcut = Callable[..., str | None]  # from the site and the arguments; None if it has no way
F = TypeVar("F", bound=Shortcut)
SHORTCUTS: dict[Callable[..., object], Shortcut] = {}

_UNZONED = ("DATE", "TIMESTAMP_NTZ")
_MICROS = {"hour": 3600 * 10**6, "minute": 60 * 10**6, "second": 10**6, "millisecond": 1000}
_EMPTY = string("")
_ATOM = r"[\w @,:;/#.-]|\\[dDwW.$()|+*?-]|\[\^?(?:[\w @,;/#.+-]|\\[dw])+\]"
_PLAIN_PATTERN = re.compile(rf"(?:(?:{_ATOM})(?:[+*?]|\{{\d\d?\}})?)+")
_DAY = r"[1-9]\d{3}-\d\d-\d\d"
# What DuckDB would write in another way than we store it: tagged values, floats and long decimals.
_RESPELT = text_literal(r"\\u|NaN|Infinity|\d\.[\d.]{15}|[\d.]{16}\.\d|[\d.]{17}[],}]|0\.00000")


def _shortcut(function: Callable[..., object]) -> Callable[[F], F]:
    def register(shortcut: F) -> F:
        SHORTCUTS[function] = shortcut
        return shortcut

    return register


def _small(value: Value, lowest: int = 0) -> int | None:
    """A whole constant in a range where nothing overflows."""
    return value.constant if type(value.constant) is int and lowest <= value.constant < 10**6 else None


# Numbers


def _scaled(value: Value, digits: int) -> str:
    return f"CAST(CAST({value.sql} AS DECIMAL(38, {value.type.scale})) * {10**digits} AS HUGEINT)"


@_shortcut(numbers.divide)
def _divide(site: Site, left: Value, right: Value) -> str | None:
    if FLOAT in (left.type, right.type) or not (scale := site.returns.scale):
        return None
    shift = right.type.scale or 0
    if scale + shift > 18:
        return None
    above, below = _scaled(left, scale + shift), f"nullif({_scaled(right, shift)}, 0)"
    units = f"(2 * {above} + sign({left.sql}) * abs({below})) // (2 * {below})"  # halves go away from zero
    return site.tried(f"CAST({units} AS DECIMAL(38, 0)) * 0.{1:0{scale}}", left, right)


@_shortcut(numbers.div0)
def _div0(site: Site, left: Value, right: Value) -> str | None:
    quotient = _divide(site, left, right)
    return quotient and f"CASE WHEN {right.sql} = 0 AND {left.sql} IS NOT NULL THEN 0 ELSE {quotient} END"


def _nearest(value: Value, to: SqlType) -> str:
    """DuckDB multiplies a FLOAT before it rounds, which is sure only well away from a half."""
    shifted = f"abs({value.sql}) * 1e{to.scale}"
    return f"CASE WHEN {shifted} < 1e12 AND abs({shifted} % 1 - 0.5) > 0.001 THEN {value.sql} END"


@_shortcut(numbers.round_to)
def _round(site: Site, value: Value, scale: Value | None = None, mode: Value | None = None) -> str | None:
    digits = _small(scale) if scale else 0
    if mode or digits is None or digits > 18:
        return None
    if value.type == FLOAT:
        shifted = f"{value.sql} * 1e{digits}"
        return f"if(abs({value.sql}) < {2**52 / 10**digits}, round({shifted}) / 1e{digits} + 0, {value.sql})"
    return site.tried(value.sql, value)


def _to_whole(name: str) -> Shortcut:
    return lambda site, value, scale=None: None if scale else site.tried(f"{name}({value.sql}) + 0", value)


SHORTCUTS.update(
    {numbers.floor: _to_whole("floor"), numbers.ceil: _to_whole("ceil"), numbers.truncate: _to_whole("trunc")}
)


# Dates and times


@_shortcut(dates.dateadd)
def _dateadd(site: Site, part: Value, amount: Value, value: Value) -> str | None:
    unit, count = part.constant, f"CAST({amount.sql} AS BIGINT)"
    if unit in _MICROS and value.type.name in (*_UNZONED, "TIMESTAMP_LTZ"):
        make = "make_timestamptz" if value.type.name == "TIMESTAMP_LTZ" else "make_timestamp"
        moved = f"{make}(epoch_us({value.sql}) + {count} * {_MICROS[unit]})"
    elif unit in MONTHS_IN and value.type.name in _UNZONED:
        moved = f"{value.sql} + to_months({count} * {MONTHS_IN[unit]})"
    elif unit in ("day", "week") and value.type.name in _UNZONED:
        moved = f"{value.sql} + to_{unit}s({count})"
    else:
        return None
    return site.tried(f"CASE WHEN year({moved}) BETWEEN 2 AND 9998 THEN {moved} END", amount, value)


@_shortcut(dates.datediff)
def _datediff(site: Site, part: Value, start: Value, end: Value) -> str | None:
    if {start.type.name, end.type.name} - {*_UNZONED} or part.constant not in (*MONTHS_IN, "day", *_MICROS):
        return None
    first, last = (f"date_trunc({part.sql}, CAST({each.sql} AS TIMESTAMP))" for each in (start, end))
    return f"date_diff({part.sql}, {first}, {last})"


@_shortcut(dates.date_trunc)
def _date_trunc(site: Site, part: Value, value: Value) -> str | None:
    plain = part.constant in (*MONTHS_IN, "day", *_MICROS) or (
        part.constant == "week" and site.settings.week_start <= 1
    )
    return f"date_trunc({part.sql}, {value.sql})" if plain and value.type.name in _UNZONED else None


@_shortcut(dates.date_part)
def _date_part(site: Site, part: Value, value: Value) -> str | None:
    plain = part.constant in (*MONTHS_IN, "day", "dayofyear", "hour", "minute", "second") or (
        part.constant == "dayofweek" and not site.settings.week_start
    )
    if not plain or value.type.name not in (*_UNZONED, "TIMESTAMP_LTZ"):
        return None
    return f"date_part({part.sql}, CAST({value.sql} AS TIMESTAMP))"


# Strings


@_shortcut(strings.substring)
def _substring(site: Site, text: Value, start: Value, length: Value | None = None) -> str | None:
    bounds = [start, length] if length else [start]
    sure = " AND ".join(f"{each.sql} BETWEEN 1 AND {10**9}" for each in bounds)
    return site.where(sure, f"substr({text.sql}{''.join(f', CAST({b.sql} AS BIGINT)' for b in bounds)})")


@_shortcut(strings.split_part)
def _split_part(site: Site, text: Value, separator: Value, number: Value) -> str | None:
    if not (separator.known and separator.constant and (position := _small(number, 1))):
        return None
    return f"split_part({text.sql}, {separator.sql}, {position}) || left({text.sql}, 0)"  # NULL stays NULL


def _to_width(name: str) -> Shortcut:
    def shortcut(site: Site, text: Value, width: Value, pad: Value | None = None) -> str | None:
        if (count := _small(width)) is None or (pad and not (pad.known and pad.constant)):
            return None
        filler = f", {pad.sql if pad else repr(' ')}" if name.endswith("pad") else ""
        return f"{name}({text.sql}, {count}{filler})"

    return shortcut


SHORTCUTS.update({getattr(strings, name): _to_width(name) for name in ("left", "right", "lpad", "rpad")})
SHORTCUTS[strings.position] = lambda _, part, text, start=None: (
    None if start else f"instr({text.sql}, {part.sql})"
)
SHORTCUTS[strings.md5] = lambda _, data: f"md5({data.typed})"
SHORTCUTS[strings.sha1] = lambda _, data: f"sha1({data.typed})"
SHORTCUTS[strings.sha2] = lambda _, data, bits=None: (
    None if bits and bits.constant != 256 else f"sha256({data.typed})"
)


def _plain_pattern(pattern: Value) -> bool:
    """Whether DuckDB's engine and Python's read it alike, and it cannot match an empty string."""
    if not (isinstance(pattern.constant, str) and _PLAIN_PATTERN.fullmatch(pattern.constant)):
        return False
    try:
        return not re.fullmatch(pattern.constant, "")
    except re.error:
        return False


@_shortcut(patterns.regexp_like)
def _regexp_like(site: Site, text: Value, pattern: Value, *more: Value) -> str | None:
    return f"regexp_full_match({text.sql}, {pattern.sql})" if not more and _plain_pattern(pattern) else None


@_shortcut(patterns.regexp_replace)
def _regexp_replace(site: Site, text: Value, pattern: Value, new: Value = _EMPTY, *more: Value) -> str | None:
    if more or not _plain_pattern(pattern) or not new.known or "\\" in new.constant:
        return None
    return f"regexp_replace({text.sql}, {pattern.sql}, {new.sql}, 'g')"


# Semi-structured values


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


@_shortcut(objects.object_construct)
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


@_shortcut(strings.hash_values)
def _hash(site: Site, *values: Value) -> str | None:
    def build(texts: list[str]) -> str:
        items = ", ".join(f"coalesce({text}, {text_literal(variant.UNDEFINED)})" for text in texts)
        bits = f"CAST('0x' || left(md5('[' || concat_ws(',', {items}) || ']'), 16) AS UBIGINT)"
        return f"(CAST({bits} AS HUGEINT) + {2**63}) % {2**64} - {2**63}"

    return None if any(each.type.name == "VARIANT" for each in values) else _from_stored(site, values, build)


@_shortcut(objects.follow)
def _follow(site: Site, value: Value, *steps: Value) -> str | None:
    path = "$"
    for step in steps:
        if isinstance(step.constant, str) and step.constant.replace("-", "_").isidentifier():
            path += f'."{step.constant}"'
        elif (index := _small(step)) is not None:
            path += f"[{index}]"
        else:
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


# Casts


def cast(site: Site, value: Value, model: Value | None = None) -> str | None:
    source, to = value.type.name, site.returns
    if source in _UNZONED and to.name == "VARCHAR":
        return _written(site, value, model)
    if model:
        return _encoded(value, model) if (source, to.name) == ("VARCHAR", "BINARY") else None
    if source == "VARIANT":
        return _from_variant(site, value)
    if source == "VARCHAR":
        return _read(site, value, value.sql)
    if (source, to.name) == ("FLOAT", "NUMBER"):
        return site.tried(_nearest(value, to), value)
    if source in _UNZONED and to.name == "TIMESTAMP_LTZ" and (to.precision or 0) >= 6:
        # The two differ around a change of the clocks, and in the rules that they know for distant years.
        before, after = (f"epoch_us(CAST({value.sql} {sign} INTERVAL 1 DAY AS TIMESTAMPTZ))" for sign in "-+")
        steady = f"year({value.sql}) BETWEEN 1971 AND 2036 AND {after} - {before} = {2 * 86_400 * 10**6}"
        return site.where(steady, value.sql)
    return None


def _encoded(value: Value, model: Value) -> str | None:
    return f"encode({value.sql})" if model.constant == "UTF-8" else None


def _written(site: Site, value: Value, model: Value | None) -> str | None:
    settings = site.settings
    default = getattr(settings, f"{value.type.name.lower()}_output_format")
    written = (model and model.constant) or default or settings.timestamp_output_format
    if not isinstance(written, str) or not (codes := time_formats.as_strftime(written)):
        return None
    text = f"strftime(CAST({value.sql} AS TIMESTAMP), {text_literal(codes)})"
    return site.where(f"year({value.sql}) > 999 AND length({text}) <= {site.returns.precision}", text)


def _from_variant(site: Site, value: Value) -> str | None:
    to, stored = site.returns, f"CAST({value.sql} AS VARCHAR)"
    unquoted = f"json_extract_string({value.sql}, '$')"
    if to.name == "VARCHAR":  # a string, or else what is stored as it is shown
        shown = f"CASE WHEN regexp_full_match({stored}, '-?[\\d.]+|true|false') THEN {stored} END"
        text = f"CASE WHEN {stored}[1] = '\"' THEN {unquoted} ELSE {shown} END"
        found: str | None = site.tried(f"CASE WHEN length({text}) <= {to.precision} THEN {text} END", value)
    else:
        found = _read(site, value, f"trim({stored}, '\"')")
    return found and f"CASE WHEN {stored} <> 'null' THEN {found} END"


def _read(site: Site, value: Value, text: str) -> str | None:
    """For the texts that DuckDB reads as Snowflake does."""
    settings, to = site.settings, site.returns
    if to.name in NUMERIC:
        plain = r"-?\d{1,18}(\.\d{1,18})?"
    elif to.name == "BOOLEAN":
        plain = "true|false|True|False|TRUE|FALSE"
    elif to.name == "DATE" and settings.date_input_format.upper() == "AUTO":
        plain = _DAY
    elif to.name == "TIMESTAMP_NTZ" and settings.timestamp_input_format.upper() == "AUTO":
        fraction = rf"(\.\d{{1,{min(to.precision, 6)}}})?" if to.precision else ""
        plain = rf"{_DAY}([ T]([01]\d|2[0-3]):[0-5]\d:[0-5]\d{fraction}Z?)?"
    else:
        return None
    return site.tried(f"CASE WHEN regexp_full_match({text}, '{plain}') THEN {text} END", value)

"""Shortcuts for numbers, dates and strings."""

from __future__ import annotations

import re

from flake_orch.emulator.core.types import FLOAT
from flake_orch.emulator.query.library import (
    dates,
    numbers,
    patterns,
    strings,
)
from flake_orch.emulator.query.library.dates import MONTHS_IN
from flake_orch.emulator.query.shortcuts.site import SHORTCUTS, UNZONED, Shortcut, Site, shortcut_for, small
from flake_orch.emulator.query.values import Value, string

_MICROS = {"hour": 3600 * 10**6, "minute": 60 * 10**6, "second": 10**6, "millisecond": 1000}
_EMPTY = string("")
_ATOM = r"[\w @,:;/#.-]|\\[dDwW.$()|+*?-]|\[\^?(?:[\w @,;/#.+-]|\\[dw])+\]"
_PLAIN_PATTERN = re.compile(rf"(?:(?:{_ATOM})(?:[+*?]|\{{\d\d?\}})?)+")


# Numbers


def _scaled(value: Value, digits: int, width: int) -> str:
    """The value times ten to the `digits`, in an integer of `width` digits."""
    own, integer = value.type.scale or 0, "BIGINT" if width == 18 else "HUGEINT"
    units = f"CAST(CAST({value.sql} AS DECIMAL({width}, {own})) * {10**own} AS {integer})"
    return f"({units} * {10 ** (digits - own)})"


@shortcut_for(numbers.divide)
def _divide(site: Site, left: Value, right: Value) -> str | None:
    if FLOAT in (left.type, right.type) or not (scale := site.returns.scale):
        return None
    shift = right.type.scale or 0
    if scale + shift > 18 or scale < (left.type.scale or 0):
        return None

    def quotient(width: int) -> str:
        above, below = _scaled(left, scale + shift, width), _scaled(right, shift, width)
        units = (
            f"(2 * {above} + sign({left.sql}) * abs({below})) // (2 * {below})"  # halves go away from zero
        )
        return f"CAST({units} AS DECIMAL({width}, 0)) * 0.{1:0{scale}}"

    # 64 bits are ten times as fast. A type may promise that they are enough; else each row is asked.
    room = [(left, 18 - max(scale + shift, 2 * (left.type.scale or 0))), (right, 18 - 2 * shift)]
    tests = [
        f"abs({v.sql}) < {10**whole}"
        for v, whole in room
        if (v.type.precision or 38) - (v.type.scale or 0) > whole
    ]
    tests += [] if right.known and right.constant else [f"{right.sql} <> 0"]
    if not tests:
        return quotient(18)
    wide = site.tried(quotient(38), left, right)
    if min(whole for _, whole in room) < 1:
        return wide
    return (
        f"CASE WHEN {' AND '.join(tests)} THEN CAST({quotient(18)} AS {site.returns.storage}) ELSE {wide} END"
    )


@shortcut_for(numbers.div0)
def _div0(site: Site, left: Value, right: Value) -> str | None:
    quotient = _divide(site, left, right)
    return quotient and f"CASE WHEN {right.sql} = 0 AND {left.sql} IS NOT NULL THEN 0 ELSE {quotient} END"


@shortcut_for(numbers.round_to)
def _round(site: Site, value: Value, scale: Value | None = None, mode: Value | None = None) -> str | None:
    digits = small(scale) if scale else 0
    if mode or digits is None or digits > 18:
        return None
    if value.type == FLOAT:
        shifted = f"{value.sql} * 1e{digits}"
        return f"if(abs({value.sql}) < {2**52 / 10**digits}, round({shifted}) / 1e{digits} + 0, {value.sql})"
    return value.sql


def _to_whole(name: str) -> Shortcut:
    return lambda site, value, scale=None: (
        None if scale else f"{name}({value.sql}){' + 0' * (value.type == FLOAT)}"
    )


SHORTCUTS.update(
    {numbers.floor: _to_whole("floor"), numbers.ceil: _to_whole("ceil"), numbers.truncate: _to_whole("trunc")}
)


# Dates and times


@shortcut_for(dates.dateadd)
def _dateadd(site: Site, part: Value, amount: Value, value: Value) -> str | None:
    unit, count = part.constant, f"CAST({amount.sql} AS BIGINT)"
    if unit in _MICROS and value.type.name in (*UNZONED, "TIMESTAMP_LTZ"):
        make = "make_timestamptz" if value.type.name == "TIMESTAMP_LTZ" else "make_timestamp"
        moved = f"{make}(epoch_us({value.sql}) + {count} * {_MICROS[unit]})"
    elif unit in MONTHS_IN and value.type.name in UNZONED:
        moved = f"{value.sql} + to_months({count} * {MONTHS_IN[unit]})"
    elif unit in ("day", "week") and value.type.name in UNZONED:
        moved = f"{value.sql} + to_{unit}s({count})"
    else:
        return None
    return site.tried(f"CASE WHEN year({moved}) BETWEEN 2 AND 9998 THEN {moved} END", amount, value)


@shortcut_for(dates.datediff)
def _datediff(site: Site, part: Value, start: Value, end: Value) -> str | None:
    if {start.type.name, end.type.name} - {*UNZONED} or part.constant not in (*MONTHS_IN, "day", *_MICROS):
        return None
    first, last = (f"date_trunc({part.sql}, CAST({each.sql} AS TIMESTAMP))" for each in (start, end))
    return f"date_diff({part.sql}, {first}, {last})"


@shortcut_for(dates.date_trunc)
def _date_trunc(site: Site, part: Value, value: Value) -> str | None:
    plain = part.constant in (*MONTHS_IN, "day", *_MICROS) or (
        part.constant == "week" and site.settings.week_start <= 1
    )
    return f"date_trunc({part.sql}, {value.sql})" if plain and value.type.name in UNZONED else None


@shortcut_for(dates.date_part)
def _date_part(site: Site, part: Value, value: Value) -> str | None:
    plain = part.constant in (*MONTHS_IN, "day", "dayofyear", "hour", "minute", "second") or (
        part.constant == "dayofweek" and not site.settings.week_start
    )
    if not plain or value.type.name not in (*UNZONED, "TIMESTAMP_LTZ"):
        return None
    return f"date_part({part.sql}, CAST({value.sql} AS TIMESTAMP))"


# Strings


@shortcut_for(strings.substring)
def _substring(site: Site, text: Value, start: Value, length: Value | None = None) -> str | None:
    bounds = [start, length] if length else [start]
    sure = " AND ".join(f"{each.sql} BETWEEN 1 AND {10**9}" for each in bounds)
    return site.where(sure, f"substr({text.sql}{''.join(f', CAST({b.sql} AS BIGINT)' for b in bounds)})")


@shortcut_for(strings.split_part)
def _split_part(site: Site, text: Value, separator: Value, number: Value) -> str | None:
    if not (separator.known and separator.constant and (position := small(number, 1))):
        return None
    return f"split_part({text.sql}, {separator.sql}, {position}) || left({text.sql}, 0)"  # NULL stays NULL


def _to_width(name: str) -> Shortcut:
    def shortcut(site: Site, text: Value, width: Value, pad: Value | None = None) -> str | None:
        if (count := small(width)) is None or (pad and not (pad.known and pad.constant)):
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


@shortcut_for(patterns.regexp_like)
def _regexp_like(site: Site, text: Value, pattern: Value, *more: Value) -> str | None:
    return f"regexp_full_match({text.sql}, {pattern.sql})" if not more and _plain_pattern(pattern) else None


@shortcut_for(patterns.regexp_replace)
def _regexp_replace(site: Site, text: Value, pattern: Value, new: Value = _EMPTY, *more: Value) -> str | None:
    if more or not _plain_pattern(pattern) or not new.known or "\\" in new.constant:
        return None
    return f"regexp_replace({text.sql}, {pattern.sql}, {new.sql}, 'g')"

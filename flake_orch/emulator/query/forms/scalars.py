"""Numbers, dates and patterns."""

from __future__ import annotations

import re

from flake_orch.emulator.core.types import FLOAT
from flake_orch.emulator.query.forms.site import FORMS, UNZONED, Form, Site, form_of, small
from flake_orch.emulator.query.library import dates, numbers, patterns, strings
from flake_orch.emulator.query.library.dates import MONTHS_IN
from flake_orch.emulator.query.library.number_formats import EXACT
from flake_orch.emulator.query.values import Value, string

_MICROS = {"hour": 3600 * 10**6, "minute": 60 * 10**6, "second": 10**6, "millisecond": 1000}
_EMPTY = string("")
_ATOM = r"[\w @,:;/#.-]|\\[dDwW.$()|+*?-]|\[\^?(?:[\w @,;/#.+-]|\\[dw])+\]"
_PLAIN_PATTERN = re.compile(rf"(?:(?:{_ATOM})(?:[+*?]|\{{\d\d?\}})?)+")


# Numbers


def _scaled(value: Value, digits: int, width: int) -> str:
    """The value times ten to the `digits`, in an integer of `width` digits."""
    own, integer = value.type.scale or 0, "BIGINT" if width == 18 else "HUGEINT"
    if value.known:
        return f"CAST({int(EXACT.scaleb(value.constant, digits))} AS {integer})"
    units = f"CAST({value.sql} AS DECIMAL({width}, {own})) * {10**own}" if own else value.sql
    return f"CAST({units} AS {integer})" + f" * {10 ** (digits - own)}" * (digits > own)


@form_of(numbers.divide)
def _divide(site: Site, left: Value, right: Value) -> str | None:
    if FLOAT in (left.type, right.type) or not (scale := site.returns.scale):
        return None
    shift = right.type.scale or 0
    if scale + shift > 18 or scale < (left.type.scale or 0):
        return None

    def quotient(width: int) -> str:
        above, below = _scaled(left, scale + shift, width), _scaled(right, shift, width)
        units = "(2 * n + sign(n) * abs(d)) // (2 * d)"  # halves go away from zero
        return f"CAST(invoke(lambda n, d: {units}, {above}, {below}) AS DECIMAL({width}, 0)) * 0.{1:0{scale}}"

    # 64 bits are ten times as fast. A type may promise that they are enough; else each row is asked.
    room = [(left, 18 - max(scale + shift, 2 * (left.type.scale or 0))), (right, 18 - 2 * shift)]
    tests = [
        f"abs({v.sql}) < {10**whole}"
        for v, whole in room
        if (v.type.precision or 38) - (v.type.scale or 0) > whole
    ]
    if not tests:
        return site.typed(quotient(18))
    wide = site.tried(f"try({quotient(38)})", f"{left.sql} IS NOT NULL AND {right.sql} IS NOT NULL")
    if min(whole for _, whole in room) < 1:
        return wide
    return f"CASE WHEN {' AND '.join(tests)} THEN {site.typed(quotient(18))} ELSE {wide} END"


@form_of(numbers.div0)
def _div0(site: Site, left: Value, right: Value) -> str | None:
    quotient = _divide(site, left, right)
    return quotient and f"CASE WHEN {right.sql} = 0 AND {left.sql} IS NOT NULL THEN 0 ELSE {quotient} END"


@form_of(numbers.round_to)
def _round(site: Site, value: Value, scale: Value | None = None, mode: Value | None = None) -> str | None:
    digits = small(scale) if scale else 0
    if mode or digits is None or digits > 18:
        return None
    if value.type == FLOAT:
        shifted = f"{value.sql} * 1e{digits}"
        return f"if(abs({value.sql}) < {2**52 / 10**digits}, round({shifted}) / 1e{digits} + 0, {value.sql})"
    return site.typed(value.sql)


def _to_whole(name: str) -> Form:
    return lambda site, value, scale=None: (
        None if scale else site.typed(f"{name}({value.sql}){' + 0' * (value.type == FLOAT)}")
    )


FORMS.update(
    {numbers.floor: _to_whole("floor"), numbers.ceil: _to_whole("ceil"), numbers.truncate: _to_whole("trunc")}
)


# Dates and times


@form_of(dates.dateadd)
def _dateadd(site: Site, part: Value, amount: Value, value: Value) -> str | None:
    unit, count = part.constant, amount.sql if small(amount) else f"CAST({amount.sql} AS BIGINT)"
    if unit in _MICROS and value.type.name in (*UNZONED, "TIMESTAMP_LTZ"):
        make = "make_timestamptz" if value.type.name == "TIMESTAMP_LTZ" else "make_timestamp"
        moved = f"{make}(epoch_us({value.sql}) + {count} * CAST({_MICROS[unit]} AS BIGINT))"
    elif unit in MONTHS_IN and value.type.name in UNZONED:
        moved = f"{value.sql} + to_months({count} * {MONTHS_IN[unit]})"
    elif unit in ("day", "week") and value.type.name in UNZONED:
        moved = f"{value.sql} + to_{unit}s({count})"
    else:
        return None
    return site.unless(f"{moved} NOT BETWEEN '0002-01-01' AND '9999-01-01'", moved)


@form_of(dates.datediff)
def _datediff(site: Site, part: Value, start: Value, end: Value) -> str | None:
    if {start.type.name, end.type.name} - {*UNZONED} or part.constant not in (*MONTHS_IN, "day", *_MICROS):
        return None
    first, last = (f"date_trunc({part.sql}, CAST({each.sql} AS TIMESTAMP))" for each in (start, end))
    return site.typed(f"date_diff({part.sql}, {first}, {last})")


@form_of(dates.date_trunc)
def _date_trunc(site: Site, part: Value, value: Value) -> str | None:
    plain = part.constant in (*MONTHS_IN, "day", *_MICROS) or (
        part.constant == "week" and site.settings.week_start <= 1
    )
    usual = plain and value.type.name in UNZONED
    return site.typed(f"date_trunc({part.sql}, {value.sql})") if usual else None


@form_of(dates.date_part)
def _date_part(site: Site, part: Value, value: Value) -> str | None:
    plain = part.constant in (*MONTHS_IN, "day", "dayofyear", "hour", "minute", "second") or (
        part.constant == "dayofweek" and not site.settings.week_start
    )
    if not plain or value.type.name not in (*UNZONED, "TIMESTAMP_LTZ"):
        return None
    return site.typed(f"date_part({part.sql}, CAST({value.sql} AS TIMESTAMP))")


# Strings


FORMS[strings.sha2] = lambda _, data, bits=None: (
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


@form_of(patterns.regexp_like)
def _regexp_like(site: Site, text: Value, pattern: Value, *more: Value) -> str | None:
    return f"regexp_full_match({text.sql}, {pattern.sql})" if not more and _plain_pattern(pattern) else None


@form_of(patterns.regexp_replace)
def _regexp_replace(site: Site, text: Value, pattern: Value, new: Value = _EMPTY, *more: Value) -> str | None:
    if more or not _plain_pattern(pattern) or not new.known or "\\" in new.constant:
        return None
    return f"regexp_replace({text.sql}, {pattern.sql}, {new.sql}, 'g')"

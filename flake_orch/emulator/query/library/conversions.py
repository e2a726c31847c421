"""Casts, which the TO_ functions also are."""

from __future__ import annotations

import base64
import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import ROUND_DOWN, Decimal
from typing import Any

from flake_orch.emulator.core import variant
from flake_orch.emulator.core.datatypes import intervals, xml
from flake_orch.emulator.core.datatypes.moments import nanosecond, with_nanosecond, without_nanoseconds
from flake_orch.emulator.core.settings import Settings
from flake_orch.emulator.core.types import (
    FLOAT,
    SEMI_STRUCTURED,
    TEMPORAL,
    TIMESTAMP_LTZ,
    TIMESTAMPS,
    SqlType,
    at_micros,
    epoch_micros,
)
from flake_orch.emulator.query.library import number_formats, time_formats
from flake_orch.emulator.query.library.number_formats import EXACT, rounded
from flake_orch.emulator.query.library.registry import Moment, Number
from flake_orch.emulator.query.library.time_formats import as_datetime
from flake_orch.errors import SqlError, Unsupported

TRUTH = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "off", "0"), False
)
_UNRECOGNIZED = {
    "NUMBER": ("Numeric value", 100038, "22018"),
    "FLOAT": ("Numeric value", 100038, "22018"),
    "BOOLEAN": ("Boolean value", 100037, "22018"),
    "DATE": ("Date", 100040, "22007"),
    "TIME": ("Time", 100108, "22007"),
}
_NOT_FROM_VARIANT = {"NUMBER": {"DATE", "TIME"}, "DATE": {"TIME"}, "TIME": TEMPORAL - {"TIME"}}
_WHOLE = re.compile(r"\s*-?[0-9]{1,20}\s*")
_DISTANT = re.compile(r"\s*[1-9]\d{4}-(0[1-9]|1[0-2])-[0-3]\d\b")  # Snowflake takes a year of five digits
_YEAR_2969 = 31_536_000_000  # from here on, a count since the epoch is taken to be in a smaller unit


def convert(value: Any, to: SqlType, settings: Settings, model: str | int | None = None) -> Any:
    """`value::to`. `model` is a format, or the scale of a count of seconds."""
    if value is None or to.name == "VARIANT":
        return value
    if value is variant.NULL:
        return None
    found: Any
    if to.name == "VARCHAR":
        found = text(value, settings, None if model is None else str(model))
        if to.precision and len(found) > to.precision:
            raise SqlError(f"String '{found}' is too long and would be truncated", 100078, "22000")
    elif to.name in TEMPORAL:
        found = _temporal(value, to, settings, model)
    elif to.name == "BINARY":
        found = decode(value, str(model or settings.binary_input_format)) if isinstance(value, str) else value
        found = found if isinstance(found, bytes) else None
    elif to.members:
        found = _structured(value, to, settings)
    elif to.name in SEMI_STRUCTURED:
        wrapped = value if isinstance(value, list) else [value]
        found = wrapped if to.name == "ARRAY" else value if isinstance(value, dict) else None
    elif to.name == "BOOLEAN":
        finite = isinstance(value, Number) and math.isfinite(value)
        found = bool(value) if finite else TRUTH.get(str(value).strip().lower())
    else:
        found = _number(value, to, None if model is None else str(model))
    if found is None:
        if isinstance(model, str) and model.upper() != "AUTO":
            what = "number" if to.name in ("NUMBER", "FLOAT") else to.name.partition("_")[0].lower()
            raise SqlError(f"Can't parse '{value}' as {what} with format '{model}'", 100096, "22007")
        what, errno, state = _UNRECOGNIZED.get(to.name, ("Timestamp", 100035, "22007"))
        raise SqlError(f"{what} '{value}' is not recognized", errno, state)
    return found


def _structured(value: Any, to: SqlType, settings: Settings) -> Any:
    if variant.kind(value) != to.name or (
        to.members[0][0] and not to.is_map and value.keys() != dict(to.members).keys()
    ):
        raise SqlError(f"Typed object schema mismatch in conversion to {to}", 220000, "22000")
    if to.name == "ARRAY":
        return [convert_variant(each, to.members[0][1], settings) for each in value]
    found = {key: convert_variant(each, to.member(key) or to, settings) for key, each in value.items()}
    if to.is_map:
        found = {
            text(convert(key, to.members[0][1], settings), settings): each for key, each in found.items()
        }
    return {key: variant.NULL if each is None else each for key, each in found.items()}


def convert_interval(source: SqlType, to: SqlType, value: Any) -> Any:
    if not to.units:
        if to.name == "VARCHAR":
            return intervals.write(value, source.units, source.scale or 0)
        return EXACT.divide(value, intervals.SIZES[source.units[0]])
    if source.name == "NUMBER":
        value = int(EXACT.multiply(value, intervals.SIZES[to.units[0]]))
    found = intervals.read(value, to.units) if isinstance(value, str) else value
    if found is None:
        raise SqlError(f"Interval '{value}' is not recognized as {to}", 100035, "22007")
    if abs(found) // intervals.SIZES[to.units[0]] >= 10 ** (to.precision or 9):
        raise SqlError(f"Interval out of representable range, type: {to}", 100046, "22003")
    step = intervals.SIZES[to.units[-1]] // 10 ** (to.scale or 0)
    return abs(found) // step * step * (-1 if found < 0 else 1)


def convert_variant(value: Any, to: SqlType, settings: Settings, model: str | int | None = None) -> Any:
    held = "NUMBER" if isinstance(value, Number) else "" if value is None else variant.kind(value)
    if to.name in _NOT_FROM_VARIANT.get(held, ()):
        raise _failed_cast(value, to)
    try:
        if type(value) is int and to.name in TIMESTAMPS:  # unlike a plain number, it goes by the local zone
            return convert(
                convert(value, TIMESTAMP_LTZ, settings, model or _epoch_scale(value)), to, settings
            )
        if isinstance(value, str) and to.name == "OBJECT":
            value = found if isinstance(found := variant.parse(value), dict) else value
        return convert(value, to, settings, model)
    except SqlError as error:
        if to.name == "VARCHAR" or error.sqlstate in ("22003", "0A000") or to.members:
            raise
        raise _failed_cast(value, to) from None


def _failed_cast(value: Any, to: SqlType) -> SqlError:
    name = {"NUMBER": "FIXED", "FLOAT": "REAL"}.get(to.name, to.name)
    return SqlError(f"Failed to cast variant value {variant.show(value)} to {name}", 100071, "22000")


def beside(value: Any, scale: int, *, settings: Settings) -> Decimal | None:
    """A VARIANT as a number that compares as it does with those of a lower scale: a 5 stands for the rest."""
    if (near := convert_variant(value, FLOAT, settings)) is None:
        return None
    if not abs(near) < 10 ** (38 - scale):
        raise Unsupported(f"comparing a NUMBER with a VARIANT that holds {near}")
    number = Decimal(value) if isinstance(value, str) else number_formats.decimal(value)
    kept = rounded(number, scale - 1, ROUND_DOWN)
    return kept if kept == number else EXACT.add(kept, Decimal(5).scaleb(-scale).copy_sign(number))


def text(value: Any, settings: Settings, model: str | None = None) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, xml.Element):
        return xml.write(value)
    if isinstance(value, bool | list | dict):
        return variant.show(value, strict=settings.strict_json_output)
    if isinstance(value, bytes):
        return encode(value, model or settings.binary_output_format)
    if isinstance(value, date | time):
        default = getattr(settings, f"{variant.kind(value).lower()}_output_format")
        return time_formats.write(value, model or default or settings.timestamp_output_format)
    return number_formats.plain(value) if model is None else number_formats.write(value, model)


def fit(value: Number, to: SqlType) -> int | Decimal:
    """A number rounded to the scale of `to`, if it is in its range."""
    scale, digits = to.scale or 0, (to.precision or 38) - (to.scale or 0)
    if not scale and type(value) is int and abs(value) < 10**digits:
        return value
    if math.isfinite(value) and (found := rounded(Decimal(value), scale)).copy_abs() < 10**digits:
        return found if scale else int(found)
    detail = f"type FIXED({to.precision},{scale}), value {number_formats.plain(value)}"
    raise SqlError(f"Number out of representable range: {detail}", 100046, "22003")


def _number(value: Any, to: SqlType, model: str | None) -> Number | None:
    if isinstance(value, str):
        if to.name == "FLOAT" and re.fullmatch(
            r"[-+]?(nan|inf|infinity|[0-9.]+e[-+]?\d{3})", value.strip().lower()
        ):
            return float(value)
        if (number := number_formats.read(value, model)) is None:
            return None
        try:
            return _number(number, to, None)
        except SqlError:
            raise SqlError(f"Numeric value '{value}' is out of range", 100039, "22003") from None
    if not isinstance(value, Number):
        return None
    return float(value) if to.name == "FLOAT" else fit(value, to)


def _epoch_scale(count: int) -> int:
    return sum(3 for n in range(3) if abs(count) >= _YEAR_2969 * 1000**n)


def _temporal(value: Any, to: SqlType, settings: Settings, model: str | int | None) -> Moment:
    if isinstance(value, str):
        family = to.name.partition("_")[0].lower()
        model = str(model or getattr(settings, f"{family}_input_format"))
        if model.upper() == "AUTO" and _WHOLE.fullmatch(value):
            return _temporal(int(value), to, settings, _epoch_scale(int(value)))
        if _DISTANT.match(value):
            raise Unsupported("a date outside the years 1 to 9999")
        start = settings.two_digit_century_start
        value = time_formats.read(value, model, start, to.name == "TIME") or time_formats.read(
            value, model, start
        )
    elif isinstance(value, Number) and not isinstance(value, bool):
        micros, nanos = divmod(
            math.floor(EXACT.scaleb(number_formats.decimal(value), 9 - int(model or 0))), 1000
        )
        zone = settings.zone if to.name in ("TIMESTAMP_LTZ", "TIMESTAMP_TZ") else UTC
        value = with_nanosecond(at_micros(micros, zone), 0 if isinstance(value, float) else nanos)
    if not isinstance(value, date | time):
        return None
    nanos = nanosecond(value)
    kept = nanos - nanos % 10 ** (9 - (9 if to.precision is None else to.precision))
    return with_nanosecond(
        _as_type(as_datetime(without_nanoseconds(value) if nanos else value), to, settings), kept
    )


def _as_type(moment: datetime, to: SqlType, settings: Settings) -> Moment:
    if to.name == "DATE":
        return moment.date()
    if to.precision is not None and to.precision < 6:
        moment = moment.replace(
            microsecond=moment.microsecond - moment.microsecond % 10 ** (6 - to.precision)
        )
    if to.name in ("TIME", "TIMESTAMP_NTZ"):
        return moment.time() if to.name == "TIME" else moment.replace(tzinfo=None)
    if moment.tzinfo is None or to.name == "TIMESTAMP_LTZ":
        moment = in_zone(moment, settings.zone, settings)
    return moment if to.name == "TIMESTAMP_LTZ" else with_offset(moment)


def in_zone(moment: datetime, zone: tzinfo, settings: Settings) -> datetime:
    """The same instant. A time with no zone is in the session's."""
    return at_micros(epoch_micros(moment.replace(tzinfo=moment.tzinfo or settings.zone)), zone)


def with_offset(moment: datetime) -> datetime:
    """As a TIMESTAMP_TZ, which knows its offset but not its zone."""
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()))


def encode(data: bytes, model: str) -> str:
    if model.upper() == "HEX":
        return data.hex().upper()
    try:
        return (base64.b64encode(data) if model.upper() == "BASE64" else data).decode()
    except UnicodeDecodeError:
        raise SqlError("Invalid UTF8 detected while decoding a binary value", 100144, "22000") from None


def decode(value: str, model: str) -> bytes:
    try:
        if model.upper() == "BASE64":
            return base64.b64decode("".join(value.split()), validate=True)
        return bytes.fromhex(value) if model.upper() == "HEX" else value.encode()
    except ValueError:
        detail = f"The following string is not a legal {model.lower()}-encoded value: '{value}'"
        raise SqlError(detail, 100115, "22000") from None

"""Numbers and dates in US English, for JavaScript's `Intl` and `toLocale...String`, which QuickJS lacks."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping
from datetime import UTC, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from string import Formatter
from typing import Any
from zoneinfo import ZoneInfo

from flake_orch.errors import Unsupported

Options = dict[str, Any]

_LOCALES = {"locale": ("en-us", "en", "default")}
_CURRENCIES = {"USD": "$", "EUR": "€", "GBP": "£", "INR": "₹", "JPY": "¥", "CAD": "CA$", "AUD": "A$"}
_NUMBER_OPTIONS: dict[str, Container[object]] = {
    "style": ("decimal", "percent", "currency"),
    "currency": tuple(_CURRENCIES),
    "useGrouping": (True, False),
    "minimumIntegerDigits": range(1, 22),
    **dict.fromkeys(("minimumFractionDigits", "maximumFractionDigits"), range(21)),
}
_DIGITS, _NAMES = ("numeric", "2-digit"), ("long", "short")
_DATE, _TIME = ("weekday", "year", "month", "day"), ("hour", "minute", "second")
_STYLES: dict[str, dict[str, Options]] = {
    "dateStyle": {
        "full": {"weekday": "long", "year": "numeric", "month": "long", "day": "numeric"},
        "long": {"year": "numeric", "month": "long", "day": "numeric"},
        "medium": {"year": "numeric", "month": "short", "day": "numeric"},
        "short": {"year": "2-digit", "month": "numeric", "day": "numeric"},
    },
    "timeStyle": {
        "long": dict.fromkeys(_TIME, "numeric") | {"timeZoneName": "short"},
        "medium": dict.fromkeys(_TIME, "numeric"),
        "short": dict.fromkeys(_TIME[:2], "numeric"),
    },
}
_DATE_OPTIONS: dict[str, Container[object]] = {
    **dict.fromkeys(("year", "day", *_TIME), _DIGITS),
    **{name: tuple(styles) for name, styles in _STYLES.items()},
    "weekday": _NAMES,
    "month": _DIGITS + _NAMES,
    "hour12": (True, False),
    "hourCycle": ("h12", "h23"),
    "timeZoneName": ("short",),
}
# By the fields that are asked for: with the month as a number, and by name.
_DATE_LAYOUTS = {
    "": ("", ""),
    **{name: (f"{{{name}}}",) * 2 for name in _DATE},
    "year month": ("{month}/{year}", "{month} {year}"),
    "month day": ("{month}/{day}", "{month} {day}"),
    "year month day": ("{month}/{day}/{year}", "{month} {day}, {year}"),
    "weekday month day": ("{weekday}, {month}/{day}", "{weekday}, {month} {day}"),
    "weekday year month day": ("{weekday}, {month}/{day}/{year}", "{weekday}, {month} {day}, {year}"),
}
_US_ZONES = ("EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT", "AKST", "AKDT", "HST", "AST", "ADT")


def _check(options: Options, allowed: Mapping[str, Container[object]]) -> None:
    for name, value in options.items():
        if value not in allowed.get(name, ()):
            raise _refusal({name: value})


def _refusal(options: Options) -> Unsupported:
    return Unsupported(f"formatting with {json.dumps(options)} in JavaScript")


def format_number(written: str, options: Options) -> str:
    _check(options, {**_LOCALES, **_NUMBER_OPTIONS})
    style, currency = options.get("style"), options.get("currency")
    usual = 2 * (style == "currency" and currency != "JPY")
    ceiling: int = options.get("maximumFractionDigits", usual)
    least: int = options.get("minimumFractionDigits", min(usual, ceiling))
    most: int = options.get(
        "maximumFractionDigits", max(least, usual if style in ("currency", "percent") else 3)
    )
    if least > most or (style == "currency" and not currency):
        raise _refusal(options)
    exact = Context(prec=len(written) + 400, rounding=ROUND_HALF_UP)
    number = Decimal(written).scaleb(2 * (style == "percent"), exact)
    text = "NaN" if number.is_nan() else "∞"
    if number.is_finite():
        rounded = exact.quantize(number.copy_abs(), Decimal(1).scaleb(-most))
        whole, _, fraction = f"{rounded:f}".partition(".")
        width = options.get("minimumIntegerDigits", 1)
        text = f"{int(whole):0{width + (width - 1) // 3},}"
        text = text if options.get("useGrouping", True) else text.replace(",", "")
        text += f".{fraction.rstrip('0').ljust(least, '0')}".rstrip(".")
    symbol = _CURRENCIES[options["currency"]] if style == "currency" else ""
    return f"{'-' * number.is_signed()}{symbol}{text}{'%' * (style == 'percent')}"


def date_parts(milliseconds: float, options: Options, method: str) -> list[dict[str, str]]:
    """As `formatToParts` gives them. The `method` decides which fields there are by default."""
    try:
        zone = ZoneInfo("UTC" if options["timeZone"] == "utc" else options["timeZone"])
        moment = (datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)).astimezone(zone)
    except OverflowError:
        raise Unsupported("a date outside the years 1 to 9999") from None
    except (LookupError, ValueError, TypeError, OSError):
        raise _refusal({"timeZone": options["timeZone"]}) from None
    _check(options, {**_LOCALES, **_DATE_OPTIONS, "timeZone": [options["timeZone"]]})
    options = _with_fields(options, method)
    twelve = options.get("hour12", options.get("hourCycle") != "h23")
    values = _fields(moment, options, twelve)
    parts = []
    for literal, name, _, _ in Formatter().parse(_layout(options, twelve)):
        parts += [{"type": "literal", "value": literal}] if literal else []
        parts += [{"type": name, "value": values[name]}] if name else []
    return parts


def _with_fields(options: Options, method: str) -> Options:
    dates, times = method != "toLocaleTimeString", method != "toLocaleDateString"
    if styles := [name for name in _STYLES if name in options]:
        misplaced = ["dateStyle"] * (not dates) + ["timeStyle"] * (not times)
        if options.keys() & {*_DATE, *_TIME, "timeZoneName", *misplaced}:
            raise _refusal(options)
        return options | {
            key: value for name in styles for key, value in _STYLES[name][options[name]].items()
        }
    if options.keys() & {*_DATE * dates, *_TIME * times}:
        return options
    return options | dict.fromkeys(_DATE[1:] * dates + _TIME * (times and method != "format"), "numeric")


def _layout(options: Options, twelve: bool) -> str:
    days, times = ([name for name in names if name in options] for names in (_DATE, _TIME))
    layouts = _DATE_LAYOUTS.get(" ".join(days))
    odd = (times and days == ["weekday"]) or ("timeZoneName" in options and len(times) < 2)
    if odd or not layouts or tuple(times) != _TIME[: len(times)]:
        raise _refusal(options)
    date = layouts[options.get("month") in _NAMES]
    time = ":".join(f"{{{name}}}" for name in times) + " {dayPeriod}" * bool(times and twelve)
    between = " at " if options.get("month") == "long" else ", "
    return between.join(filter(None, (date, time))) + " {timeZoneName}" * ("timeZoneName" in options)


def _fields(moment: datetime, options: Options, twelve: bool) -> dict[str, str]:
    def digits(name: str, number: int) -> str:
        return f"{number % 100:02}" if options.get(name) == "2-digit" else str(number)

    month = {"long": f"{moment:%B}", "short": f"{moment:%b}"}.get(options.get("month", ""))
    return {
        "weekday": f"{moment:%A}" if options.get("weekday") == "long" else f"{moment:%a}",
        "year": digits("year", moment.year),
        "month": month or digits("month", moment.month),
        "day": digits("day", moment.day),
        "hour": digits("hour", moment.hour % 12 or 12) if twelve else f"{moment:%H}",
        "minute": f"{moment:%M}",
        "second": f"{moment:%S}",
        "dayPeriod": f"{moment:%p}",
        "timeZoneName": _zone_name(moment),
    }


def _zone_name(moment: datetime) -> str:
    """US English abbreviates only its own zones, whose letters some in Asia share."""
    name, offset = f"{moment:%Z}", f"{moment:%z}"
    if name == "UTC" or (name in _US_ZONES and offset[0] == "-"):
        return name
    return f"GMT{offset[0]}{int(offset[1:3])}:{offset[3:5]}".removesuffix(":00").removesuffix("+0")

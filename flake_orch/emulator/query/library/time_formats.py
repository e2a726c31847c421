"""Dates and times to text and back, by Snowflake's format models."""

from __future__ import annotations

import re
from datetime import date, datetime, time, timedelta, timezone
from functools import lru_cache

from flake_orch.emulator.core.datatypes.moments import EPOCH, nanosecond, with_nanosecond
from flake_orch.emulator.query.library.registry import Moment

MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
_MONTH_NUMBERS = {name[:length].upper(): n for n, name in enumerate(MONTHS, 1) for length in (3, None)}

_ELEMENT = re.compile(
    r'"[^"]*"|YYYY|YY|MMMM|MM|MON|DD|DY|HH24|HH12|HH|AM|PM|MI|SS|FF\d?|TZH:?TZM|TZH|TZM|UUUU'
    r"|\b(?:Y|MO|D|H24|H12|H|ME|S)\b",
    re.IGNORECASE,
)
_UNPADDED = {"Y": "YY", "MO": "MM", "D": "DD", "H24": "HH24", "H12": "HH12", "H": "HH", "ME": "MI", "S": "SS"}
_CODES = {"YYYY": "%Y", "YY": "%y", "MMMM": "%B", "MON": "%b", "MM": "%m", "DD": "%d", "DY": "%a"}
_CODES |= {"HH24": "%H", "HH": "%H", "HH12": "%I", "MI": "%M", "SS": "%S", "FF3": "%g", "FF6": "%f"}
_ZONE = r"(?P<zone>Z|UTC|GMT|[-+]\d\d?(?::?\d\d)?)"
_READ = {
    **dict.fromkeys(("YYYY", "UUUU"), r"(?P<year>\d{1,4})"),
    **dict.fromkeys(("MMMM", "MON"), r"(?P<month>[a-z]{3,9})"),
    **dict.fromkeys(("HH24", "HH12", "HH"), r"(?P<hour>\d\d?)"),
    **dict.fromkeys(("AM", "PM"), r"(?P<half>[ap]m)"),
    **dict.fromkeys(("TZH:TZM", "TZHTZM", "TZH"), _ZONE),
    **dict.fromkeys(("FF", *(f"FF{n}" for n in range(10))), r"(?P<fraction>\d{0,9})"),
    "YY": r"(?P<short_year>\d\d?)",
    "MM": r"(?P<month>\d\d?)",
    "DD": r"(?P<day>\d\d?)",
    "DY": r"[a-z]{3}",
    "MI": r"(?P<minute>\d\d?)",
    "SS": r"(?P<second>\d\d?)",
    "TZM": r"\d\d",
}
_CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?)(?:\.(?P<fraction>\d*))?)?)?"
    rf"\s*(?P<half>[ap]m)?\s*{_ZONE}?"
)
_AUTO = [
    rf"(?P<year>\d{{4}})-(?P<month>\d\d?)-(?P<day>\d\d?)(?:(?:T|\s+){_CLOCK})?",
    rf"(?P<month>\d\d?)/(?P<day>\d\d?)/(?P<year>\d{{4}})(?:\s+{_CLOCK})?",
    r"(?P<day>\d\d?)-(?P<month>[a-z]{3,9})-(?P<year>\d{4})",
    rf"[a-z]{{3}}, (?P<day>\d\d?) (?P<month>[a-z]{{3}}) (?P<year>\d{{4}}) {_CLOCK}",
    rf"[a-z]{{3}} (?P<month>[a-z]{{3}}) (?P<day>\d\d?) {_CLOCK} (?P<year>\d{{4}})",
]


def as_datetime(value: Moment) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    found: datetime = with_nanosecond(datetime.combine(EPOCH, value), nanosecond(value))
    return found


def write(value: Moment, model: str) -> str:
    moment = as_datetime(value)
    return _ELEMENT.sub(lambda match: _element(moment, match[0]), model)


def _element(moment: datetime, written: str) -> str:
    key = written.upper()
    if key.startswith('"'):
        return written[1:-1]
    if key in _UNPADDED:
        return str(int(_element(moment, _UNPADDED[key])))
    if key.startswith("FF"):
        return f"{moment.microsecond:06}{nanosecond(moment):03}"[: int(key[2:] or 9)]
    if key.startswith("TZ"):
        offset = f"{moment:%z}"
        if offset in ("", "+0000") and "H" in key:
            return "Z"
        return key.replace("TZH", offset[:3]).replace("TZM", offset[3:5] or "00")
    match key:
        case "YYYY" | "UUUU":
            return f"{moment.year:04}"
        case "MMMM" | "MON":
            return MONTHS[moment.month - 1][: 3 if key == "MON" else None]
        case "DY":
            return DAYS[moment.weekday()]
        case "AM" | "PM":
            return "AM" if moment.hour < 12 else "PM"
    return moment.strftime(_CODES[key])


def as_strftime(model: str) -> str | None:
    """The model in DuckDB's codes, if it has one for each element."""
    if "%" in model or any(each.upper() not in _CODES for each in _ELEMENT.findall(model)):
        return None
    return _ELEMENT.sub(lambda match: _CODES[match[0].upper()], model)


@lru_cache(maxsize=256)
def _patterns(model: str, clock_only: bool) -> list[re.Pattern[str]]:
    if model.upper() == "AUTO":
        return [re.compile(each, re.IGNORECASE) for each in ([_CLOCK] if clock_only else _AUTO)]
    pattern = ""
    between = _ELEMENT.split(model.strip())
    for text, element in zip(between, [*_ELEMENT.findall(model.strip()), '""'], strict=True):
        read = _READ.get(_UNPADDED.get(element.upper(), element.upper())) or re.escape(element[1:-1])
        # A space that alone parts two numbers must be in the text, which may have some before any field.
        needed = text.isspace() and read.endswith((r"\d\d?)", r"\d{1,4})"))
        pattern += (r"\s++" if needed else r"\s*+").join(map(re.escape, re.split(r"\s+", text)))
        if "fraction" in read and text.endswith("."):
            pattern += "?"
        elif element != '""':
            pattern += r"\s*+"
        # A field may be named twice, as MM is when it is written for minutes.
        name = re.match(r"\(\?P<\w+>", read)
        pattern += read.replace(name[0], "(?:") if name and name[0] in pattern else read
    return [re.compile(pattern, re.IGNORECASE)]


def read(text: str, model: str, century_start: int, clock_only: bool = False) -> datetime | None:
    """None if the text does not fit. The result has a zone only if the text does."""
    for pattern in _patterns(model, clock_only):
        if match := pattern.fullmatch(text.strip()):
            try:
                return _moment(
                    {key: value for key, value in match.groupdict().items() if value}, century_start
                )
            except ValueError:
                return None
    return None


def _moment(found: dict[str, str], century_start: int) -> datetime:
    year, month = int(found.get("year", 1970)), found.get("month", "1")
    if "short_year" in found:
        year = century_start + (int(found["short_year"]) - century_start) % 100
    hour, minute, second = (int(found.get(key, 0)) for key in ("hour", "minute", "second"))
    if "half" in found and hour <= 12:
        hour = hour % 12 + (12 if found["half"].upper() == "PM" else 0)
    micros, nanos = divmod(int(found.get("fraction", "").ljust(9, "0")[:9]), 1000)
    day = date(year, _MONTH_NUMBERS.get(month.upper()) or int(month), int(found.get("day", 1)))
    moment: datetime = with_nanosecond(
        datetime.combine(day, time(hour, minute, second, micros), _offset(found.get("zone"))), nanos
    )
    return moment


def _offset(text: str | None) -> timezone | None:
    if text is None or text.isalpha():
        return None if text is None else timezone(timedelta())
    digits = text[1:].replace(":", "")
    hours, minutes = (digits, "0") if len(digits) < 3 else (digits[:-2], digits[-2:])
    return timezone(timedelta(hours=int(hours), minutes=int(minutes)) * (-1 if text[0] == "-" else 1))

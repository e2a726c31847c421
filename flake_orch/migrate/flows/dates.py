"""A run's dates as templates and Python see them, but standing for SQL that the task computes."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any, cast

from flake_orch.migrate.flows import run_dates
from flake_orch.model.schedule import time_zone
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, settled

DS, TS = "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S+00:00"
FORMATS = {
    "ds": DS,
    "ds_nodash": "%Y%m%d",
    "ts": TS,
    "ts_nodash": "%Y%m%dT%H%M%S",
    "ts_nodash_with_tz": "%Y%m%dT%H%M%S+0000",
}
_PENDULUM = {"YYYY": "%Y", "YY": "%y", "MM": "%m", "DD": "%d", "HH": "%H", "mm": "%M", "ss": "%S", "T": "T"}
_PARTS = ("year", "month", "day", "hour", "minute")
_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")


class Symbol:
    """It can be written out, but nothing can be decided by it."""

    def _undecidable(self, *_: object) -> Any:
        raise NotConvertible("it takes a decision by a value that is only known when it runs")

    def __repr__(self) -> str:
        return str(Mark("the repr() of a value that is only known when it runs"))

    __bool__ = __eq__ = __lt__ = __gt__ = __le__ = __ge__ = __iter__ = __len__ = __int__ = cast(
        Any, _undecidable
    )
    __hash__ = object.__hash__


class Unknown(Symbol):
    """Something that no task can have. It matters only if it reaches the SQL."""

    def __init__(self, what: str) -> None:
        self._what = what

    def __str__(self) -> str:
        return str(Mark(self._what))

    def _same(self, *_: object, **__: object) -> Unknown:
        return self

    def __getattr__(self, name: str) -> Unknown:
        if name.startswith("_") or name in ("unsafe_callable", "alters_data", "jinja_pass_arg"):
            raise AttributeError(name)
        return self

    def _undecidable(self, *_: object) -> Any:
        raise NotConvertible(f"it needs {self._what}")

    __getitem__ = __call__ = __add__ = __sub__ = _same
    __bool__ = __eq__ = __iter__ = _undecidable
    __hash__ = object.__hash__


class Text(Symbol):
    def __init__(self, label: str, sql: str, day: Moment | None = None) -> None:
        self._label, self._sql, self._day = label, sql, day

    def __str__(self) -> str:
        return str(Mark(self._label, self._sql))

    def __repr__(self) -> str:
        return f"'{self}'"

    def __getitem__(self, part: object) -> Text:
        if not isinstance(part, slice) or part.step or min(part.start or 0, part.stop or 0) < 0:
            raise NotConvertible("its template slices a run date from the end, or in steps")
        start = part.start or 0
        length = "" if part.stop is None else f", {max(part.stop - start, 0)}"
        return Text(self._label, f"SUBSTR({self._sql}, {start + 1}{length})")

    def __add__(self, other: object) -> str:
        return f"{_as_text(self)}{_as_text(other)}"

    def __radd__(self, other: object) -> str:
        return f"{_as_text(other)}{_as_text(self)}"

    def __sub__(self, delta: Any) -> Text | Unknown:
        return (day_of(self) - (timedelta(delta.days) if isinstance(delta, timedelta) else delta)).date()

    def replace(self, old: str, new: str) -> Text:
        return Text(self._label, f"REPLACE({self._sql}, {string_literal(old)}, {string_literal(new)})")


class Number(Text):
    """A part of a date, such as its year."""

    def __format__(self, how: str) -> str:
        if how.removesuffix("d") not in ("", "02", "04"):
            raise NotConvertible(f"it writes a part of a run date as {how}")
        padded = f"LPAD({self._sql}, GREATEST({how[1:2]}, LENGTH({self._sql})), '0')"
        return str(Text(self._label, padded) if how[1:] else self)


def _as_text(value: object) -> object:
    """Between anything else, `+` would have added rather than joined."""
    if isinstance(value, Number) or not isinstance(value, str | Text | Unknown):
        raise NotConvertible("its template does arithmetic on a part of a run date")
    return value


class Moment(Symbol):
    """`sql` is put off, since not every schedule can give the start of its interval."""

    def __init__(self, label: str, sql: Callable[[], str], zone: str = "UTC") -> None:
        self._label, self._sql, self._zone = label, sql, zone

    def _then(self, change: Callable[[str], str], zone: str | None = None) -> Moment:
        return type(self)(self._label, lambda: change(self._sql()), zone or self._zone)

    def strftime(self, pattern: str, label: str = "") -> Text | Unknown:
        if "+00" in pattern and self._zone != "UTC":
            return Unknown("the UTC offset of a run date")
        try:
            sql = run_dates.formatted(self._sql(), pattern)
        except NotConvertible as error:
            return Unknown(str(error).removeprefix("it needs "))
        return Text(label or self._label, sql, self if pattern == DS else None)

    def __str__(self) -> str:
        return str(self.strftime(TS.replace("T", " ")))

    def __format__(self, pattern: str) -> str:
        return str(self.strftime(pattern) if "%" in pattern else self.format(pattern) if pattern else self)

    def __add__(self, delta: Any) -> Moment:
        if isinstance(delta, timedelta):
            return self._then(lambda sql: run_dates.shifted(sql, delta))
        if any(getattr(delta, each, 0) is not None for each in (*_PARTS, "second", "weekday")):
            raise NotConvertible("its template adds to a run date something other than a length of time")
        return self.add(**{unit: getattr(delta, unit) for unit in _UNITS if unit != "weeks"})

    def __sub__(self, delta: Any) -> Moment:
        return self.__add__(-delta)

    def add(self, years: int = 0, months: int = 0, **time: float) -> Moment:
        months += 12 * years
        return self._then(lambda sql: f"DATEADD(month, {months}, {sql})" if months else sql) + timedelta(
            **time
        )

    def subtract(self, **amounts: int) -> Moment:
        return self.add(**{unit: -amount for unit, amount in amounts.items()})

    def start_of(self, unit: str) -> Moment:
        if unit not in _PARTS:
            raise NotConvertible(f"its template takes the start of a {unit}")
        return self._then(lambda sql: f"DATE_TRUNC({unit}, {sql})")

    def replace(self, microsecond: int = 0, **parts: int) -> Moment:
        if microsecond or parts.keys() - {"day", "hour", "minute", "second"} or parts.get("day", 1) > 28:
            raise NotConvertible("it replaces a part of a run date other than its day or its time")

        def moved(sql: str) -> str:
            steps = (f"DATEADD({unit}, {value:d} - {unit.upper()}({sql}), " for unit, value in parts.items())
            return "".join(steps) + sql + ")" * len(parts)

        return self._then(moved)

    def in_timezone(self, zone: object) -> Moment:
        name = time_zone(str(zone))
        return self._then(lambda sql: run_dates.rezoned(sql, self._zone, name), name)

    in_tz = astimezone = in_timezone

    def format(self, pattern: str) -> Text | Unknown:
        words = re.split(r"(Y+|M+|D+|H+|m+|s+|[A-Za-z\[%])", pattern)
        if any(word not in _PENDULUM for word in words[1::2]):
            return Unknown(f"the date format {pattern!r}")
        return self.strftime("".join(_PENDULUM.get(word, word) for word in words))

    def isoformat(self) -> Text | Unknown:
        return self.strftime(TS)

    def date(self) -> Text | Unknown:
        return self.strftime(DS)

    to_date_string = date

    def to_datetime_string(self) -> Text | Unknown:
        return self.strftime(f"{DS} %H:%M:%S")

    def __getattr__(self, part: str) -> Text:
        if part not in _PARTS:
            raise AttributeError(f"a task has no {part} of a run date")
        return Number(part, f"TO_CHAR({part.upper()}({self._sql()}))")


def day_of(text: Text) -> Moment:
    if text._day is None:
        raise NotConvertible("its template does date arithmetic on something other than `ds`")
    return text._day


class DateString(str):
    """A run date where Python insists on a `str`. It does what a `Text` does, and no more."""

    _text: Text

    def __new__(cls, text: Text) -> DateString:
        made = super().__new__(cls, str(text))
        made._text = text
        return made

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattribute__(name)
        if name != "replace":
            raise NotConvertible(f"it passes a run date through {name}")
        return lambda old, new: DateString(self._text.replace(old, new))

    def __str__(self) -> str:
        return str.__str__(self)

    def __getitem__(self, part: object) -> DateString:
        return DateString(self._text[part])

    def __deepcopy__(self, _: object) -> DateString:
        return self

    def _undecidable(self, *_: object) -> Any:
        return self._text._undecidable()

    __eq__ = __ne__ = __lt__ = __gt__ = __le__ = __ge__ = __contains__ = __hash__ = cast(Any, _undecidable)


def for_python(value: Any) -> Any:
    """With each run date in it as a `DateString`, and each mark in other text as fragile as a new one."""
    if isinstance(value, dict):
        return {key: for_python(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(for_python, value))
    if type(value) not in (str, Text, DateString):
        return value
    text = settled(f"{value} "[:-1])
    if MARK.fullmatch(text) and (mark := Mark.read(text)).sql.startswith(("TO_CHAR(", "REPLACE(", "SUBSTR(")):
        return DateString(Text(*mark))
    return MARK.sub(lambda each: str(Mark.read(each[0])), text)


def parsed(original: Callable[..., Any], kind: type, text: str, pattern: str) -> Any:
    """In place of what `datetime.strptime` calls."""
    if not isinstance(date := for_python(text), DateString):
        return original(kind, text, pattern)
    return Moment("day", lambda: f"TO_TIMESTAMP_NTZ({date._text._sql}, {run_dates.format_of(pattern)})")

"""Series of values to try in a slot: plain ones, and those that a condition's constants suggest."""

from __future__ import annotations

import itertools
import json
import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from sqlglot import exp

from flake_orch.emulator.query.library import time_formats
from flake_orch.emulator.query.library.patterns import _compiled as compiled_pattern
from flake_orch.errors import SqlError
from flake_orch.harness.inputs.patterns import example, like_pattern
from flake_orch.harness.scenario import DEFAULT_START

Series = Callable[[int], Any]
START = DEFAULT_START.replace(tzinfo=None)
DAY = timedelta(days=1)
LONG_AGO = datetime(2000, 1, 1)
MAX_CONSTANTS = 8  # of each sort, for one slot
MAX_WIDTH = 5000  # of a line with fields at fixed places
_UNITS = (timedelta(minutes=1), timedelta(hours=1), DAY, 31 * DAY, 366 * DAY)
_REGULAR = (exp.RegexpLike, exp.RegexpILike, exp.RegexpExtract, exp.RegexpInstr, exp.RegexpCount)
# Texts for the functions that take only one form.
SPECIMENS: dict[type[exp.Expr], Series] = {
    exp.ParseUrl: lambda k: f"https://example.com/{k}?id={k}",
    exp.ParseIp: lambda k: f"192.0.2.{k % 250 + 1}",
    exp.Base64DecodeString: lambda k: b64encode(str(k + 1).encode()).decode(),
    exp.Soundex: lambda k: example("[A-Z][a-z]+", k + 1),
    exp.ConvertTimezone: lambda k: ("UTC", "Europe/Paris")[k % 2],
}


class Now(NamedTuple):
    """The time at which the row arrives, or so long after it."""

    shift: timedelta = timedelta()


class Constants(NamedTuple):
    numbers: list[int | Decimal]
    texts: list[str]
    moments: list[datetime]
    shaped: list[Series]  # texts that fit a pattern or a format
    formats: list[str]  # of dates and times

    def add(self, value: object) -> None:
        if isinstance(value, date):
            self.moments.append(datetime.fromisoformat(value.isoformat()).replace(tzinfo=None))
        elif isinstance(value, str):
            self.texts.append(value)
        elif isinstance(value, int | Decimal | float):
            self.numbers.append(Decimal(str(value)) if isinstance(value, float) else value)


def always(value: object) -> Series:
    return lambda _: value


def cycle(values: Sequence[object]) -> Series:
    return lambda k: values[k % len(values)]


def plain(kind: str, first: int = 1) -> Series:
    """Rising, and unlike each other. Texts are digits, which cast to most types."""
    series: dict[str, Series] = {
        "VARCHAR": lambda k: str(first + k),
        "BOOLEAN": lambda k: k % 2 == 0,
        "DATE": lambda k: (START + (first + k - 400) * DAY).date(),
        "TIMESTAMP": lambda k: START - DAY + timedelta(seconds=first + k),
        "TIME": lambda k: (START + timedelta(hours=12, seconds=first + k)).time(),
        "BINARY": lambda k: f"{first + k:08x}",
        "OBJECT": lambda k: {"id": first + k},
        "ARRAY": lambda k: [first + k],
    }
    return series.get(kind, lambda k: first + k)


def arriving(k: int) -> Now:
    return Now(timedelta(milliseconds=k))


def constants(trees: Iterable[exp.Expr]) -> Constants:
    found, trees = Constants([], [], [], [], []), list(trees)
    if cuts := [
        cut for tree in trees for node in tree.find_all(exp.Substring, exp.Left) for cut in _cut(node)
    ]:
        found.shaped.append(partial(_fixed_width, cuts))
    for node in (node for tree in trees for node in tree.find_all(exp.Literal, *SPECIMENS, bfs=False)):
        if not isinstance(node, exp.Literal):
            found.shaped.append(SPECIMENS[type(node)])
        elif node.is_string:
            _take_text(node, found)
        else:
            with suppress(ArithmeticError):
                number = int(node.name) if node.is_int else Decimal(node.name)
                found.numbers.append(-number if isinstance(node.parent, exp.Neg) else number)
    return Constants(*(list(dict.fromkeys(each))[:MAX_CONSTANTS] for each in found))  # type: ignore[arg-type]


def _cut(node: exp.Expr) -> Iterator[tuple[int, int, Series]]:
    """Where a part of a text starts and ends, if that is constant, and what its user would take."""
    start = node.args.get("start") or exp.Literal.number(1)
    length = node.args.get("length") or node.expression
    if not (length and all(type(each) is exp.Literal and each.is_int for each in (start, length))):
        return
    begin = int(start.name) - 1
    if not 0 <= begin < (end := begin + int(length.name)) <= MAX_WIDTH:
        return
    user = node.parent
    while isinstance(user, exp.Paren | exp.Trim | exp.Upper):
        user = user.parent
    given = constants(each for each in (user.iter_expressions() if user else ()) if each.is_string)
    series = plain("VARCHAR")
    if given.shaped or (given.texts and isinstance(user, exp.EQ | exp.In)):
        series = given.shaped[0] if given.shaped else always(given.texts[0])
    elif isinstance(user, exp.Cast) and user.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        series = _moment
    yield begin, end, series


def _fixed_width(cuts: Sequence[tuple[int, int, Series]], k: int) -> str:
    line = [*str(k + 1).rjust(max(end for _, end, _ in cuts), "1")]
    for start, end, series in sorted(cuts, key=lambda cut: cut[0] - cut[1]):  # parts of a part come last
        line[start:end] = str(series(k)).ljust(end - start)[: end - start]
    return "".join(line)


def _take_text(node: exp.Literal, found: Constants) -> None:
    text, user = node.name, node.parent
    while isinstance(user, exp.Tuple | exp.Any | exp.All | exp.Paren):
        user = user.parent
    with suppress(SqlError, re.error):
        if isinstance(user, exp.Like | exp.ILike):
            return found.shaped.append(matching(like_pattern(text)))
        if isinstance(user, _REGULAR) and node.arg_key == "expression":
            return found.shaped.append(matching(compiled_pattern(text, "c").pattern))
        if node.arg_key == "format" and user:
            text = format_of(user)
        if "YY" in text.upper() or "HH" in text.upper():
            found.formats.append(text)
            found.shaped.append(lambda k: time_formats.write(_moment(k), text))
            found.shaped.append(lambda k: time_formats.write(_moment(k) - 301 * DAY, text))
    with suppress(ValueError):
        found.moments.append(datetime.fromisoformat(text).replace(tzinfo=None))
    found.texts.append(text)
    return None


def format_of(conversion: exp.Expr) -> str:
    """As it was written: sqlglot keeps it in a notation of its own."""
    given = conversion.args.get("format") or next(iter(conversion.expressions[1:2]), None)
    return (
        conversion.sql("snowflake").rpartition("'")[0].rpartition("'")[2] if given and given.is_string else ""
    )


def _moment(k: int) -> datetime:
    return START + k % 300 * DAY + timedelta(seconds=k)


def matching(pattern: str) -> Series:
    return lambda k: example(pattern, k + 1)


def candidates(kind: str, given: Constants, first: int) -> Iterator[Series]:
    """Those that vary come first, so that rows differ wherever the SQL lets them."""
    if kind == "BOOLEAN":
        yield from (always(True), always(False))
    elif kind in ("DATE", "TIMESTAMP"):
        yield from _moments(given, kind)
    elif kind in ("NUMBER", "FLOAT"):
        yield from _numbers(given, first)
    elif kind == "TIME":
        yield from (always(time(hour)) for hour in range(24))
    else:  # a text, or a place in a document, may be read as anything
        yield from _texts(given)
        yield from _numbers(given, first)
        yield from itertools.islice(_moments(given, "TIMESTAMP"), 12)
        yield from (plain("DATE"), always(True), always(False), plain("OBJECT"), plain("ARRAY"))
        yield from (always([*range(1, int(n) + 2)]) for n in given.numbers if 0 < n < 20)


def _numbers(given: Constants, first: int) -> Iterator[Series]:
    numbers = given.numbers + [int(each) for each in given.texts if each.isdecimal()]
    yield from [cycle(numbers)] if numbers[1:] else []
    for room in (10**9, 7):
        for c in numbers:
            yield from (_steps(c + 1, 1, room), _steps(c - 1, -1, min(room, max(int(c) - 1, 2))))
    yield from (_steps(c + a * first, a) for a in numbers[:3] if a > 1 for c in numbers[:3])
    yield from (always(c + step) for step in (0, 1, -1) for c in numbers)
    yield from (_steps(first + 1000, 1), _steps(first + 10**6, 1), _steps(-1, -1), always(0), always(1))
    yield _steps(Decimal("0.1"), Decimal("0.1"), 9)
    yield from (_steps(int(DEFAULT_START.timestamp()) * unit, unit) for unit in (1, 10**3, 10**6))  # epochs


def _steps(start: int | Decimal, step: int | Decimal, room: int = 10**9) -> Series:
    return lambda k: start + k % room * step


def _texts(given: Constants) -> Iterator[Series]:
    texts = given.texts
    yield from given.shaped
    for model, series in itertools.product(given.formats[:2], _near(given, DAY)):
        yield partial(_written, model, series)
    yield from [cycle(texts)] if texts[1:] else []
    yield from (_framed(form, c) for c in texts for form in ("{c}{n}", "{n}{c}"))
    yield from (always(form(c)) for form in (str, str.lower, str.upper) for c in texts)
    yield from (_framed("{n}{c}{n}{c}{n}{c}{n}", c) for c in texts if len(c) < 3)
    yield from (
        _joined(*pair) for pair in itertools.permutations([*given.shaped, *map(always, texts)][:3], 2)
    )
    lengths = [int(n) + more for n in given.numbers if 0 < n < 300 for more in (0, 1)]
    yield from (_framed(f"{{n:1>{length}}}", "") for length in lengths)
    yield from (matching("[a-z]+"), matching("[A-Z]+"))


def _written(model: str, moments: Series, k: int) -> str:
    return str(time_formats.write(moments(k), model))


def _framed(form: str, text: str) -> Series:
    return lambda k: form.format(c=text, n=f"0{k + 1}" if ">" in form else k + 1)


def _joined(first: Series, second: Series) -> Series:
    return lambda k: f"{first(k)}{second(k)}"


def _near(given: Constants, step: timedelta) -> Iterator[Series]:
    """The moments that it names, and those around them."""
    years = [datetime(int(n), 6, 1) for n in given.numbers if 1900 < n < 2200]
    for key in (str(n) for n in given.numbers if 19_000_000 < n < 22_000_000):  # of a date dimension
        with suppress(ValueError):
            years.append(datetime.fromisoformat(key))
    for moment in (each for each in given.moments + years if 1000 < each.year < 9000):
        yield from (_after(moment + DAY, step), always(moment), _after(moment - 400 * DAY, step))
        yield _after(moment, step)


def _moments(given: Constants, kind: str) -> Iterator[Series]:
    step = DAY if kind == "DATE" else timedelta(seconds=1)
    yield from _near(given, step)
    yield from (plain(kind), arriving, always(Now()), always(Now(-DAY)), _after(LONG_AGO, step))
    yield from (plain(kind, 1000), _after(START + 400 * DAY, step))
    for count, unit in itertools.product((abs(int(n)) for n in given.numbers if -1000 < n < 1000), _UNITS):
        yield from (always(Now(sign * unit)) for sign in (-count - 1, -count, count + 1) if abs(sign) < 400)
    for moment in (
        each for each in given.moments[-2:] if 1000 < each.year < 9000
    ):  # such as another column's
        yield from (_after(moment + sign * 2 * unit, step) for unit in _UNITS[:2] for sign in (1, -1))
    yield from (always(START + n * DAY + timedelta(hours=3 * n)) for n in range(7))


def _after(moment: datetime, step: timedelta) -> Series:
    return lambda k: moment + k * step


def as_text(value: Any, now: datetime) -> str:
    """As it would stand in a file."""
    value = now + value.shift if isinstance(value, Now) else value
    if isinstance(value, bool | dict | list):
        return as_json(value, now)
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


def as_json(value: Any, now: datetime) -> str:
    def ready(each: Any) -> Any:
        if isinstance(each, dict):
            return {key: ready(member) for key, member in each.items()}
        if isinstance(each, Now | date | time):
            return as_text(each, now)
        return (
            [*map(ready, each)] if isinstance(each, list) else float(each) if type(each) is Decimal else each
        )

    return json.dumps(ready(value), ensure_ascii=False)

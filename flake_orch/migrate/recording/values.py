"""Results and errors as a recorded step sees them. Each look at one is a question, with two answers."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal
from functools import cached_property, partial
from operator import eq, ge, gt, le, lt, ne
from string import whitespace
from typing import Any, NamedTuple, Self, cast

from snowflake.connector.errors import Error, IntegrityError, ProgrammingError
from sqlglot import exp

from flake_orch.migrate.flows import dates
from flake_orch.migrate.flows.bodies import literal
from flake_orch.migrate.recording.paths import ERROR, Path, Send
from flake_orch.model.names import quote
from flake_orch.sql.references import tree
from flake_orch.sql.syntax.header import QUERY_VERBS
from flake_orch.usercode import looks
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, is_marked, readable, settled
from flake_orch.usercode.modules import is_users
from flake_orch.usercode.sandbox import refuse

RESULT, ROW_COUNT = looks.FOUND, "SQLROWCOUNT"
EARLIER_RUN = "to know whether an earlier run succeeded"
_MANY = 1009  # so that code which counts them shows it
_serial = itertools.count()
paths: list[Path] = []  # the one that is being run


class Fails(Exception):
    """The step would have failed here."""


class Fact(NamedTuple):
    """Something about a statement's outcome, which the task keeps in a variable."""

    key: str  # the statement's, or ERROR
    type: str
    sql: str  # over the columns of its first row

    def __str__(self) -> str:
        return settled(str(Mark(RESULT, "\n".join(("fact", *self)))))

    @classmethod
    def read(cls, mark: str) -> Fact | None:
        kind, *parts = Mark.read(mark).sql.split("\n", 3)
        return cls(*parts) if kind == "fact" else None


def ask_blindly(what: str, which: str, usual: bool = True) -> bool:
    """A task cannot ask this, so the step converts only if the answer makes no difference."""
    if not paths:  # a template is looking
        raise NotConvertible(f"it needs {what}")
    return paths[-1].ask(f"{Mark(what)}{which}", usual)


def _by_user(what: str) -> None:
    """Only so few samples are given that a library might take them for the data."""
    frame = sys._getframe(2)
    module = frame.f_globals.get("__name__", "")
    if not (frame.f_code.co_name == "_converted" or is_users(frame.f_code.co_filename, module)):
        refuse(what)


class Withheld:
    """Something that is not there. It may be passed around, but not looked at."""

    def __init__(self, what: str) -> None:
        self._what = what

    def _used(self, *_: object) -> Any:
        return refuse(self._what)

    def __str__(self) -> str:
        return str(Mark(self._what))

    def __format__(self, _: str) -> str:
        return str(Mark(self._what))

    def __getitem__(self, _: object) -> Any:
        return self

    __repr__ = __str__
    __getattr__ = __iter__ = __len__ = __bool__ = __eq__ = __lt__ = __gt__ = __int__ = cast(Any, _used)


def _comparing(operator: str) -> Any:
    return lambda value, other: value._compare(operator, other)


def _computing(form: str) -> Any:
    return lambda value, *other: value._arithmetic(form, *other)


def _settling(test: Callable[[Any, Any], bool]) -> Any:
    def compare(sample: _Sample, other: Any) -> Any:
        if type(other) not in (int, float, Decimal):
            return test(sample._value, other)
        least, most = sample._range
        if least == most or (test(least, other) == test(most, other) and not least < other < most):
            return test(least, other)
        return sample._of._ask(f"{test.__name__} {other}")

    return compare


def _spreading(name: str) -> Any:
    def compute(sample: _Sample, *others: Any) -> Any:
        number = float(sample._value) if any(isinstance(each, float) for each in others) else sample._value
        value = getattr(number, name)(*others)
        of = sample._of._derived(name, *(getattr(getattr(each, "_of", 0), "_which", each) for each in others))
        return value if value is NotImplemented else _sample(value, of, -math.inf, math.inf)

    return compute


class _Sample:
    """A number that stands for a range of them. A comparison that the range does not settle is a question."""

    _of: Data
    _value: float
    _range: tuple[float, float]

    def __format__(self, _: str = "") -> str:
        return str(Mark(self._of._what))

    def __hash__(self) -> int:
        return refuse(self._of._what)  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self != 0)

    __str__ = __repr__ = __format__
    __add__, __sub__, __mul__, __truediv__, __floordiv__, __mod__, __rsub__, __abs__, __round__ = (
        _spreading(f"__{each}__")
        for each in ("add", "sub", "mul", "truediv", "floordiv", "mod", "rsub", "abs", "round")
    )
    __radd__, __rmul__ = __add__, __mul__
    __eq__, __ne__, __lt__, __gt__, __le__, __ge__ = map(_settling, (eq, ne, lt, gt, le, ge))


_SAMPLES = {kind: type(kind.__name__, (_Sample, kind), {}) for kind in (int, float)}


def _sample(value: float, of: Data, least: float, most: float) -> Any:
    made = _SAMPLES[type(value)](value)
    made._of, made._value, made._range = of, value, (least, most)
    return made


class Data(Withheld, looks.Watched):
    """Of any shape. It may be looked at, as long as nothing that the step sends depends on it."""

    def __init__(self, what: str, which: str = "") -> None:
        self._what, self._which = what, which

    def _ask(self, question: str, usual: bool = True) -> bool:
        return ask_blindly(self._what, f"{self._which} {question}", usual)

    def _derived(self, how: object = "", *arguments: object, **_: object) -> Data:
        return Data(self._what, f"{self._which}.{how}{arguments}")

    def _compare(self, operator: str, other: object) -> bool:
        return self._ask(f"{operator} {getattr(other, '_which', other)!r}", operator != "=")

    def _arithmetic(self, form: str, other: object = None) -> Any:
        return self._derived(form, other)

    def _identical(self, constant: bool | None) -> bool:
        return constant is not None and self._ask(f"is {constant}", False)

    def _converted(self, kind: Any) -> Any:
        if not (value := kind(self)):
            return value
        least = math.ulp(0) if kind is float else 2 if kind is len and value > 1 else 1
        most = 1 if kind is len and value == 1 else math.inf
        return _sample(
            value, self._derived(kind.__name__), *((least, most) if value > 0 else (-most, -least))
        )

    def to_boolean(self) -> bool:
        return bool(self)

    def or_none(self) -> Self | None:
        """Code may look for None, but need not."""
        if absent := self._is_none():
            paths[-1].unlikely = True
        return None if absent else self

    def _is_none(self) -> bool:
        return self._ask("is None", False)

    def __getitem__(self, part: object) -> Any:
        return self._derived(part).or_none()

    def __getattr__(self, name: str) -> Any:
        plain = not name.startswith("_") and any(hasattr(each, name) for each in (str, dict, datetime))
        return self._derived(name) if plain else refuse(self._what)

    def __call__(self, *arguments: object, **_: object) -> Any:
        return self._derived("", *arguments).or_none()

    def __bool__(self) -> bool:
        return self._ask("is true")

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __iter__(self) -> Iterator[Any]:
        _by_user(self._what)
        if not self:
            return iter(())
        return iter([self[0], *[self[1]] * _MANY] if self._ask("has many", False) else [self[0]])

    def __len__(self) -> int:
        _by_user(self._what)
        return int(bool(self)) and (_MANY**2 if self._ask("has many", False) else 1)

    def __int__(self) -> int:
        _by_user(self._what)
        if self == 0:
            return 0
        return -(10**15) if self._compare("<", 0) else 10**15 if self._ask("is large", False) else 1

    def __float__(self) -> float:
        _by_user(self._what)
        if self == 0:
            return 0.0
        return -1e15 if self._compare("<", 0) else 1e15 if self._ask("is large", False) else 1e-15

    def __str__(self) -> str:
        return Text(str(Mark(self._what)), self._derived("text"))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` goes by. A library that checks the values of some metadata gets a number."""
        frame = sys._getframe(1)
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("flake_orch.", "airflow_plugin.", "dagster_plugin.", "airflow.")):
            return type(self)
        if type(self) is not Count and is_users(frame.f_code.co_filename, module):
            refuse(self._what)
        return int if type(self) in (Count, Cell) else type(self)

    __eq__, __contains__, __lt__, __gt__, __le__, __ge__ = map(_comparing, ("=", "IN", "<", ">", "<=", ">="))
    __add__, __radd__, __sub__, __rsub__ = map(
        _computing, ("{0} + {1}", "{1} + {0}", "{0} - {1}", "{1} - {0}")
    )
    __mul__ = __rmul__ = _computing("{0} * {1}")
    __floordiv__ = __mod__ = __rtruediv__ = _computing("")
    __truediv__, __abs__, __round__ = map(_computing, ("{0}::FLOAT / {1}", "ABS({0})", ""))


def _constant(value: object) -> bool:
    return (
        not isinstance(value, Data)
        and isinstance(value, str | int | float | Decimal)
        and not is_marked(value)
    )


class Cell(Data):
    """A value that the task can compare with constants, right after the statement that gave it."""

    def __init__(self, key: str, sql: str) -> None:
        super().__init__(RESULT, f"{key} {sql}")
        self._key, self._sql = key, sql

    def _holds(self, condition: str, usual: bool = True) -> bool:
        return paths[-1].ask(str(Fact(self._key, "BOOLEAN", condition)), usual)

    def _compare(self, operator: str, other: object) -> bool:
        if other is None and operator == "=":
            return False
        if not _constant(other) or (isinstance(other, str) and operator not in ("=", "IN")):
            return super()._compare(operator, other)
        if operator == "IN":
            return self._holds(f"CONTAINS({self._sql}, {literal(other)})", False)
        return self._holds(f"{self._sql} {operator} {literal(other)}", operator != "=")

    def __bool__(self) -> bool:
        text = f"TO_VARCHAR({self._sql})"
        zero = f"RLIKE({text}, 'false|0([.]0+)?') AND NOT IS_VARCHAR(TO_VARIANT({self._sql}))"
        return self._holds(f"NOT ({text} = '' OR {zero})")

    def _is_none(self) -> bool:
        return self._holds(f"{self._sql} IS NULL", False)

    def _identical(self, constant: bool | None) -> bool:
        same = f"TO_VARCHAR({self._sql}) = '{str(constant).lower()}'"
        return constant is not None and self._holds(
            f"{same} AND NOT IS_VARCHAR(TO_VARIANT({self._sql}))", False
        )

    def to_boolean(self) -> bool:
        return self._holds(f"TO_BOOLEAN({self._sql})")

    def __getattr__(self, name: str) -> Any:
        if name in ("lower", "upper"):
            return lambda: Cell(self._key, f"{name.upper()}({self._sql})")
        if name in ("startswith", "endswith"):
            return lambda part: (
                self._holds(f"{name.upper()}({self._sql}, {literal(part)})", False)
                if _constant(part)
                else self._ask(f"{name} {part}")
            )
        return super().__getattr__(name)

    def __str__(self) -> str:
        """Only an error's text is the same in Python and in SQL."""
        if not self._key.startswith(ERROR):
            return super().__str__()
        return Text(str(Fact(self._key, "VARCHAR", self._sql)), self)

    def __format__(self, _: str) -> str:
        return str(self)

    def __getitem__(self, part: object) -> Any:
        start = isinstance(part, slice) and not (part.start or part.step) and part.stop
        if self._key.startswith(ERROR) and isinstance(start, int) and start > 0:
            return Cell(self._key, f"LEFT({self._sql}, {start})")
        return super().__getitem__(part)


class Count(Data):
    """A whole number that is never NULL, so the task can also compute with it and write it into SQL."""

    def __init__(self, sql: str) -> None:
        super().__init__(RESULT, sql)

    def _operand(self, other: Any) -> str | None:
        if type(other) is Count:
            return other._which
        return literal(other) if _constant(other) and not isinstance(other, str | bool) else None

    def _compare(self, operator: str, other: object) -> bool:
        if (operand := self._operand(other)) is None:
            return other is not None and super()._compare(operator, other)
        if (operator, operand) in (("<", "0"), (">=", "0"), (">", "0")) and MARK.fullmatch(self._which):
            return bool(self) if operator == ">" else operator == ">="
        return paths[-1].ask(f"{self._which} {operator} {operand}", operator != "=" or operand != "0")

    def _arithmetic(self, form: str, other: object = 0) -> Any:
        if not form or (operand := self._operand(other)) is None:
            return super()._arithmetic(form, other)
        if "/" in form and other == 0:
            raise Fails("division by zero")
        return Count(f"({form.format(self._which, operand)})")

    def _identical(self, constant: bool | None) -> bool:
        return False

    def _converted(self, kind: Any) -> Any:
        return self if kind is int and MARK.fullmatch(self._which) else super()._converted(kind)

    def __bool__(self) -> bool:
        return not self == 0  # noqa: SIM201

    def __format__(self, how: str) -> str:
        return self._which if not how and MARK.fullmatch(self._which) else str(Mark(RESULT))

    def __str__(self) -> str:
        return Text(format(self), self._derived("text"))

    __repr__ = __str__


class Text(str):
    """What `str` gives for a value, which still notices what is asked of it."""

    _of: Data

    def __new__(cls, text: str, of: Data) -> Self:
        made = super().__new__(cls, text)
        made._of = of
        return made

    def __str__(self) -> str:
        return self

    def __eq__(self, other: object) -> bool:
        return bool(self._of == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __contains__(self, part: object) -> bool:
        return part in self._of

    def __getitem__(self, part: Any) -> str:
        return str(self._of[part])

    def replace(self, old: str, new: str, *_: Any) -> str:
        """A variable needs no escaping."""
        if new in ("''", "\\'", "\\\\") or type(self._of) is not Cell:
            return self
        return str(Cell(self._of._key, f"REPLACE({self._of._sql}, {literal(old)}, {literal(new)})"))

    def strip(self, chars: str | None = None) -> str:
        if type(self._of) is not Cell:
            return str(self._of.strip(chars))
        return str(Cell(self._of._key, f"TRIM({self._of._sql}, {literal(chars or whitespace[:4])})"))

    def lower(self) -> str:
        return str(self._of.lower())

    def upper(self) -> str:
        return str(self._of.upper())

    def startswith(self, part: Any, *_: Any) -> bool:
        return bool(self._of.startswith(part))

    def endswith(self, part: Any, *_: Any) -> bool:
        return bool(self._of.endswith(part))

    __hash__ = str.__hash__


class Rows(Data):
    """A statement's result. Only its first row can steer the task."""

    def __init__(self, send: Send, verb: str) -> None:
        super().__init__(RESULT, send.key)
        self._send, self._verb = send, verb

    @cached_property
    def _query(self) -> Any:
        parsed = tree.parse(readable(self._send.sql)) if self._verb == "SELECT" else None
        return parsed.unnest() if parsed else None

    @cached_property
    def _columns(self) -> list[exp.Expr]:
        plain = isinstance(self._query, exp.Select) and not self._query.is_star
        return list(self._query.selects) if plain else []

    @cached_property
    def _one(self) -> bool:
        """Whether it is sure to have exactly one row."""
        if not self._columns:
            return self._verb in ("INSERT", "UPDATE", "DELETE", "MERGE", "CALL")
        given = {key for key, value in self._query.args.items() if value} - {"expressions", "with_"}
        totals = (each for column in self._columns for each in column.find_all(exp.AggFunc))
        total = any(each.find_ancestor(exp.Window, exp.Select) is self._query for each in totals)
        return not given or (total and given <= {"from_", "joins", "where", "laterals"})

    def __bool__(self) -> bool:
        if self._one or self._verb not in QUERY_VERBS:
            return True
        return paths[-1].ask(str(Fact(self._which, "BOOLEAN", "TRUE")))

    def _ask(self, question: str, usual: bool = True) -> bool:
        return not (self._one and question == "has many") and super()._ask(question, usual)

    def _compare(self, operator: str, other: object) -> bool:
        empty = operator == "=" and type(other) is list and not other
        return not self if empty else super()._compare(operator, other)

    def __getitem__(self, part: object) -> Any:
        if isinstance(part, int) and not self:
            raise Fails("its query gave no row")
        return _Row(self, part) if isinstance(part, int) else self._derived(part)

    def cell(self, column: object) -> Any:
        names = [each.output_name if _is_quoted(each) else each.output_name.upper() for each in self._columns]
        column = names.index(column) if isinstance(column, str) and column in names else column
        if self._query and self._query.args.get("order") and not self._is_limited():
            return self._derived(0, column).or_none()  # RESULT_SCAN does not promise the same order
        if isinstance(column, str) and not is_marked(column):
            sql = quote(column)
        elif type(column) is int and column >= 0:
            sql = f"${column + 1}"
            if any(isinstance(each.unalias(), exp.Count) for each in self._columns[column : column + 1]):
                return Count(str(Fact(self._which, "INTEGER", sql)))
        else:
            return self._derived(0, column).or_none()
        cell = Cell(self._which, sql)
        if self._verb != "SELECT":
            return cell.or_none()
        return None if cell._is_none() else cell

    def _is_limited(self) -> bool:
        limit = self._query.args.get("limit")
        return isinstance(limit, exp.Limit) and limit.expression.sql() == "1"


def _is_quoted(column: exp.Expr) -> bool:
    name = column.args.get("alias") or column.args.get("this")
    return isinstance(name, exp.Identifier) and name.quoted


class _Row(Data):
    def __init__(self, rows: Rows, number: int) -> None:
        super().__init__(RESULT, f"{rows._which} row {number}")
        self._rows, self._first = rows, number == 0

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, column: object) -> Any:
        return self._rows.cell(column) if self._first else super().__getitem__(column)

    def __iter__(self) -> Iterator[Any]:
        _by_user(RESULT)
        return map(self.__getitem__, range(len(self._rows._columns) or refuse(RESULT)))


def failure(tells_kinds: bool) -> Error:
    """What the connector raises for a statement. It has a class of its own for one code."""
    about = partial(Cell, ERROR + paths[-1].failed)
    null = tells_kinds and about("SQLCODE") == 100072
    kind: Callable[..., Any] = IntegrityError if null else ProgrammingError
    error = Exception.__new__(kind)  # type: ignore[arg-type]
    error.msg = error.raw_msg = str(about("SQLERRM"))
    error.args, error.errno, error.sqlstate = (error.msg,), about("SQLCODE"), about("SQLSTATE")
    error.sfqid = error.query = Data("the id or text of a query that failed")
    return error  # type: ignore[no-any-return]


def handed_on(results: list[Any], what: str) -> Any:
    """What a later step gets of a step's results, one for each way through it. Constants stay."""
    first, kinds = results[0], {type(each) for each in results}
    if len(kinds) == 1 and type(first) in (list, tuple, dict):
        keys = list(first) if isinstance(first, dict) else list(range(len(first)))
        if all(list(each) == keys if isinstance(each, dict) else len(each) == len(keys) for each in results):
            parts = {key: handed_on([each[key] for each in results], what) for key in keys}
            return parts if isinstance(first, dict) else type(first)(parts.values())
    plain = len(kinds) == 1 and kinds <= {str, int, float, bool, type(None), dates.Text, dates.DateString}
    if (
        plain
        and len({f"{each} " for each in results}) == 1
        and not any(map(Fact.read, MARK.findall(str(first))))
    ):
        return first
    return Data(what, str(next(_serial)))

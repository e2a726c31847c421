"""Which types convert to which, and what type several values have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

from sqlglot import exp

from flake_orch.emulator.core import errors, types
from flake_orch.emulator.core.datatypes.collation import collation
from flake_orch.emulator.core.datatypes.moments import epoch_nanos, nanosecond
from flake_orch.emulator.core.settings import Settings
from flake_orch.emulator.core.types import (
    FLOAT,
    NUMERIC,
    SEMI_STRUCTURED,
    TIMESTAMPS,
    VARCHAR,
    VARIANT,
    SqlType,
)
from flake_orch.emulator.query import bridge, forms
from flake_orch.emulator.query.library import arrays, number_formats
from flake_orch.emulator.query.library.conversions import beside, convert, convert_interval, convert_variant
from flake_orch.emulator.query.library.strings import or_null
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import describe
from flake_orch.emulator.query.values import Value, known, number
from flake_orch.errors import Unsupported
from flake_orch.sql.syntax.tokens import Cursor

_SCALARS = NUMERIC | types.TEMPORAL | {"VARCHAR", "BOOLEAN", "BINARY"}
_CASTS = {  # besides to its own type, VARCHAR, VARIANT and ARRAY
    "VARCHAR": _SCALARS,
    "VARIANT": _SCALARS | {"OBJECT"},
    "NUMBER": TIMESTAMPS | {"FLOAT", "BOOLEAN"},
    "FLOAT": {"NUMBER", "BOOLEAN"},
    "BOOLEAN": {"NUMBER"},
    "DATE": TIMESTAMPS,
    **dict.fromkeys(TIMESTAMPS, types.TEMPORAL),
}
_ONLY_EXPLICIT = {  # by the type cast to
    "VARCHAR": {"ARRAY", "OBJECT", "BINARY"},
    "NUMBER": {"BOOLEAN"},
    "VARIANT": types.TEMPORAL | {"VARCHAR", "BINARY"},
    "ARRAY": _SCALARS | {"OBJECT"},
}
# Where DuckDB's cast is Snowflake's.
_NATIVE = {("NUMBER", "NUMBER"), ("NUMBER", "FLOAT"), ("DATE", "TIMESTAMP_NTZ"), ("BOOLEAN", "NUMBER")}
_NATIVE |= {(source, to) for source in ("TIMESTAMP_NTZ", "TIMESTAMP_LTZ") for to in ("DATE", "TIMESTAMP_NTZ")}
# When two types meet, the later in a chain is the result's.
_CHAINS = (
    ("VARCHAR", "NUMBER", "FLOAT", "BOOLEAN"),
    ("VARIANT", "VARCHAR", "DATE", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ", "TIMESTAMP_TZ"),
    ("VARIANT", "VARCHAR", "TIME"),
    *((each, "VARIANT") for each in ("NUMBER", "FLOAT", "BOOLEAN", "ARRAY", "OBJECT")),
)
_FROM_TEXT = SqlType("NUMBER", 18, 5)  # what a string column is taken for when it meets a number
_SPELLED = {"TEXT": "VARCHAR", "VARBINARY": "BINARY", "TIMESTAMPTZ": "TIMESTAMP_TZ"}


CARRIERS: list[Callable[[Scope, exp.DataType], SqlType | None]] = []  # a simulation's, for types that we lack


def data_type(scope: Scope, node: exp.DataType) -> SqlType:
    for carrier in CARRIERS:
        if found := carrier(scope, node):
            return found
    if written := next((each.name for each in node.find_all(exp.Literal) if each.is_string), None):
        return types.read_type(Cursor(written), scope.planner.settings.timestamp_type_mapping)
    plain = isinstance(node.this, exp.DType) and all(
        isinstance(e, exp.DataTypeParam) for e in node.expressions
    )
    if not plain or (name := node.this.name) in ("INTERVAL", "USERDEFINED"):
        raise Unsupported(f"the data type {describe(node)}")
    if name == "TIMESTAMP":
        name = scope.planner.settings.timestamp_type_mapping
    sizes = ", ".join(each.name for each in node.expressions)
    return type_named(_SPELLED.get(name, name) + (f"({sizes})" if sizes else ""))


@cache
def type_named(text: str) -> SqlType:
    return types.read_type(Cursor(text))


def castable(source: SqlType, to: SqlType) -> bool:
    if source.units or to.units:
        interval, other = (source, to) if source.units else (to, source)
        return other.name in (interval.name, "VARCHAR", "NULL") or (
            other.name == "NUMBER" and len(interval.units) == 1
        )
    allowed = _CASTS.get(source.name, ())
    return (
        source.name in (to.name, "NULL") or to.name in ("VARCHAR", "VARIANT", "ARRAY") or to.name in allowed
    )


@cache
def _converter(to: SqlType, from_variant: bool, safe: bool) -> Callable[..., Any]:
    change = convert_variant if from_variant else convert
    change = or_null(change) if safe else change

    def run(value: Any, model: str | int | None = None, *, settings: Settings) -> Any:
        return change(value, to, settings, model)

    return run


@cache
def _interval_converter(source: SqlType, to: SqlType, safe: bool) -> Callable[..., Any]:
    change = partial(convert_interval, source, to)
    return or_null(change) if safe else change


def cast(scope: Scope, value: Value, to: SqlType, model: Value | None = None, safe: bool = False) -> Value:
    source = value.type
    if source == to and not model:
        return value
    if source.collation or to.collation:
        found = cast(scope, collated(value, ""), to._replace(collation=""), model, safe)
        return collated(found, to.collation or source.collation)
    if value.constant is None:
        return known(None, to)
    if source.name == "NULL":  # not dropped, since it may be a query's only aggregate
        return Value(f"CAST({value.sql} AS {to.storage})", to)
    if not castable(source, to):
        detail = f"invalid type [{source}] for parameter 'TO_{to.name}'"
        raise errors.compilation(detail, 1007, "22023")
    if source.units or to.units:
        return bridge.call(scope, _interval_converter(source, to, safe), [value], to)
    if not model and source.name != "NUMBER" and _widens(source, to):
        return Value(value.sql, to, value.constant)
    if not (model or safe or value.known):
        if (source.name, to.name) in _NATIVE and (to.name not in TIMESTAMPS or (to.precision or 0) >= 6):
            return Value(f"CAST({value.sql} AS {to.storage})", to)
        if source.name == "NUMBER" and to == VARCHAR:
            return Value(f"CAST(CAST({value.sql} AS DECIMAL(38, {source.scale})) AS VARCHAR)", to)
    converter = _converter(to, source.name == "VARIANT", safe)
    given = [value, model] if model else [value]
    return bridge.call(scope, converter, given, to, name=f"TO_{to.name}", form=forms.cast)


def collated(value: Value, written: str) -> Value:
    if value.type.name != "VARCHAR" or value.type.collation == written:
        return value
    return value._replace(type=value.type._replace(collation=written))


def common_collation(values: Sequence[Value]) -> str:
    """That of the highest precedence: COLLATE's, then a column's."""
    given = [each for each in values if each.type.collation]
    found = [each.type.collation for each in [v for v in given if v.collates] or given]
    if other := next((each for each in found if collation(each) != collation(found[0])), None):
        raise errors.compilation(f"Incompatible collations: '{other}' and '{found[0]}'", 2322, "42846")
    return found[0] if found else ""


def _widens(source: SqlType, to: SqlType) -> bool:
    if to.members:
        return False
    if source.name == to.name:
        return (to.precision or 0) >= (source.precision or 0)
    return source.name in SEMI_STRUCTURED and to == VARIANT


def text(scope: Scope, value: Value) -> Value:
    return value if value.type.name == "VARCHAR" else cast(scope, value, VARCHAR)


def numeric(scope: Scope, value: Value) -> Value:
    """As an operand of arithmetic."""
    match value.type.name:
        case "NUMBER" | "FLOAT":
            return value
        case "VARIANT":
            return cast(scope, value, FLOAT)
        case "VARCHAR" if isinstance(value.constant, str) and number_formats.read(value.constant) is not None:
            return number(value.constant.strip())
        case "VARCHAR":
            return cast(scope, value, _FROM_TEXT)
    return cast(scope, value, types.INTEGER)


def condition(scope: Scope, node: exp.Expr, clause: bool = False) -> str:
    """A whole `clause`, such as WHERE or ON, takes nothing that would have to be converted."""
    value = scope.value(node)
    if not (value.type.name in ("BOOLEAN", "NULL") if clause else castable(value.type, types.BOOLEAN)):
        raise errors.compilation(f"Invalid data type [{value.type}] for predicate", 1038, "22023")
    return cast(scope, value, types.BOOLEAN).sql


def _meet(first: SqlType, second: SqlType) -> SqlType:
    if first == second or "NULL" in (first.name, second.name):
        return second if first.name == "NULL" else first
    if first.name == second.name == "NUMBER":
        scale = max(first.scale or 0, second.scale or 0)
        whole = max((each.precision or 38) - (each.scale or 0) for each in (first, second))
        return SqlType("NUMBER", min(38, whole + scale), scale)
    if first.name == second.name and first.units:
        return widest_interval(first)
    if (first.units and second.name == "VARCHAR") or (second.units and first.name == "VARCHAR"):
        return first if first.units else second
    if first.name == second.name:
        return max(first, second, key=lambda each: each.precision or 0)
    for chain in _CHAINS:
        if first.name in chain and second.name in chain:
            return max(first, second, key=lambda each: chain.index(each.name)).unbounded
    detail = f"Can not convert parameter of type [{second}] into expected type [{first}]"
    raise errors.compilation(detail, 1790, "42601")


def widest_interval(kind: SqlType) -> SqlType:
    return type_named("INTERVAL YEAR TO MONTH" if kind.name == types.YEAR_MONTH else "INTERVAL DAY TO SECOND")


def unify(scope: Scope, values: Sequence[Value]) -> list[Value]:
    """The values in the one type that can hold them all, as for CASE or UNION."""
    if any(each.type.name == "NUMBER" for each in values) and not any(each.type == FLOAT for each in values):
        values = [numeric(scope, each) if each.type.name == "VARCHAR" else each for each in values]
    common = reduce(_meet, (each.type for each in values))
    written = common_collation(values)
    return [collated(cast(scope, each, common), written) for each in values]


def comparable(scope: Scope, values: Sequence[Value]) -> list[Value]:
    """The values in a form in which DuckDB compares them as Snowflake does."""
    names = {each.type.name for each in values} - {"NULL"}
    if "NUMBER" in names and names <= {"NUMBER", "VARCHAR", "VARIANT"}:  # DuckDB compares any two decimals
        return _as_numbers(scope, values)
    if names == {"VARCHAR"}:
        written = common_collation(values)
        return [sortable(scope, collated(each, written)) for each in values]
    if names & (TIMESTAMPS | {"TIME"}):  # a constant may have more digits than the column that it meets
        values = [
            v._replace(type=v.type._replace(precision=9)) if v.type.name in TIMESTAMPS | {"TIME"} else v
            for v in values
        ]
    unified = unify(scope, values)
    if unified[0].type != VARIANT and any(nanosecond(each.constant) for each in unified):
        return [_in_nanoseconds(scope, each) for each in unified]
    return [sortable(scope, each) for each in unified]


def _as_numbers(scope: Scope, values: Sequence[Value]) -> list[Value]:
    def number_of(value: Value) -> Value:
        if value.type.name == "VARCHAR" and not isinstance(value.constant, str):
            return cast(scope, value, SqlType("NUMBER", 38, 5))
        return value if value.type == VARIANT else numeric(scope, value)

    values = [number_of(each) for each in values]
    among = sum(each.type == VARIANT for each in values) > 1  # then their own digits count too
    scale = min(38, 1 + max(18 * among, *(each.type.scale or 0 for each in values)))
    digits, kind = known(scale, types.INTEGER), SqlType("NUMBER", 38, scale)
    return [bridge.call(scope, beside, [v, digits], kind) if v.type == VARIANT else v for v in values]


def _in_nanoseconds(scope: Scope, value: Value) -> Value:
    if value.known:
        return known(None if value.constant is None else epoch_nanos(value.constant), types.INTEGER)
    micros = sortable(scope, value).sql if value.type.name == "TIMESTAMP_TZ" else f"epoch_us({value.sql})"
    return Value(f"(CAST({micros} AS HUGEINT) * 1000)", types.INTEGER)


def has_spellings(kind: SqlType) -> bool:
    """Whether values that are equal may be stored differently, so that rows are grouped by `group_key`."""
    return bool(kind.collation) or kind.name in ("TIMESTAMP_TZ", "VARIANT")


def group_key(scope: Scope, value: Value) -> Value:
    if value.type == VARIANT:
        return bridge.call(scope, arrays.spelling, [value], VARCHAR)
    return sortable(scope, value) if has_spellings(value.type) else value


def sortable(scope: Scope, value: Value) -> Value:
    if value.type.name in SEMI_STRUCTURED:
        return bridge.call(scope, arrays.sort_key, [value], VARCHAR)
    if value.type.name == "TIMESTAMP_TZ":
        return Value(f"({value.sql}).micros", types.INTEGER)
    if value.type.collation:
        return Value(collation(value.type.collation).key(value.typed), VARCHAR)
    return value


def assign(scope: Scope, value: Value, to: SqlType, column: str) -> Value:
    """What a column of type `to` gets. The table checks lengths."""
    source = value.type
    if not castable(source, to) or source.name in _ONLY_EXPLICIT.get(to.name, ()):
        detail = f"Expression type does not match column data type, expecting {to} but got {source}"
        raise errors.compilation(f"{detail} for column {column}", 2023, "22000")
    return text(scope, value) if to.name == "VARCHAR" else cast(scope, value, to)

"""Which types convert to which, and what type several values have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

from sqlglot import exp

from flake_orch.emulator.core import errors, types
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
from flake_orch.emulator.query import bridge, shortcuts
from flake_orch.emulator.query.library import arrays, number_formats
from flake_orch.emulator.query.library.conversions import convert, convert_variant
from flake_orch.emulator.query.library.strings import or_null
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import describe
from flake_orch.emulator.query.values import Value, known, number
from flake_orch.errors import SqlError, Unsupported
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


def data_type(scope: Scope, node: exp.DataType) -> SqlType:
    if not isinstance(node.this, exp.DType) or node.this.name in ("INTERVAL", "USERDEFINED"):
        raise Unsupported(f"the data type {describe(node)}")
    name = node.this.name
    if name == "TIMESTAMP":
        name = scope.planner.settings.timestamp_type_mapping
    if not all(isinstance(each, exp.DataTypeParam) for each in node.expressions):
        raise Unsupported(f"structured {name} types")
    sizes = ", ".join(each.name for each in node.expressions)
    return type_named(_SPELLED.get(name, name) + (f"({sizes})" if sizes else ""))


@cache
def type_named(text: str) -> SqlType:
    return types.read_type(Cursor(text))


def castable(source: SqlType, to: SqlType) -> bool:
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


def cast(scope: Scope, value: Value, to: SqlType, model: Value | None = None, safe: bool = False) -> Value:
    source = value.type
    if source == to and not model:
        return value
    if value.constant is None:
        return known(None, to)
    if source.name == "NULL":  # not dropped, since it may be a query's only aggregate
        return Value(f"CAST({value.sql} AS {to.storage})", to)
    if not castable(source, to):
        detail = f"invalid type [{source}] for parameter 'TO_{to.name}'"
        raise errors.compilation(detail, 1007, "22023")
    if not model and source.name != "NUMBER" and _widens(source, to):
        return Value(value.sql, to, value.constant)
    if not (model or safe or value.known):
        if (source.name, to.name) in _NATIVE and (to.name not in TIMESTAMPS or (to.precision or 0) >= 6):
            return Value(f"CAST({value.sql} AS {to.storage})", to)
        if source.name == "NUMBER" and to == VARCHAR:
            return Value(f"CAST(CAST({value.sql} AS DECIMAL(38, {source.scale})) AS VARCHAR)", to)
    converter = _converter(to, source.name == "VARIANT", safe)
    given = [value, model] if model else [value]
    return bridge.call(scope, converter, given, to, name=f"TO_{to.name}", shortcut=shortcuts.cast)


def _widens(source: SqlType, to: SqlType) -> bool:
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


def condition(scope: Scope, node: exp.Expr) -> str:
    value = scope.value(node)
    if not castable(value.type, types.BOOLEAN):
        raise errors.compilation(f"Invalid data type [{value.type}] for predicate", 1038, "22023")
    return cast(scope, value, types.BOOLEAN).sql


def _meet(first: SqlType, second: SqlType) -> SqlType:
    if first == second or "NULL" in (first.name, second.name):
        return second if first.name == "NULL" else first
    if first.name == second.name == "NUMBER":
        scale = max(first.scale or 0, second.scale or 0)
        whole = max((each.precision or 38) - (each.scale or 0) for each in (first, second))
        return SqlType("NUMBER", min(38, whole + scale), scale)
    if first.name == second.name:
        return max(first, second, key=lambda each: each.precision or 0)
    for chain in _CHAINS:
        if first.name in chain and second.name in chain:
            found = max(first, second, key=lambda each: chain.index(each.name))
            return VARCHAR if found.name == "VARCHAR" else found
    raise incompatible(second, first)


def incompatible(source: SqlType, to: SqlType) -> SqlError:
    return errors.compilation(
        f"Can not convert parameter of type [{source}] into expected type [{to}]", 1790, "42601"
    )


def unify(scope: Scope, values: Sequence[Value]) -> list[Value]:
    """The values in the one type that can hold them all, as for CASE or UNION."""
    if any(each.type.name == "NUMBER" for each in values) and not any(each.type == FLOAT for each in values):
        values = [numeric(scope, each) if each.type.name == "VARCHAR" else each for each in values]
    common = reduce(_meet, (each.type for each in values))
    return [cast(scope, each, common) for each in values]


def comparable(scope: Scope, values: Sequence[Value]) -> list[Value]:
    """The values in a form in which DuckDB compares them as Snowflake does."""
    names = {each.type.name for each in values} - {"NULL"}
    if "NUMBER" in names and names <= {"NUMBER", "VARCHAR", "VARIANT"}:  # DuckDB compares any two decimals
        wide = {"VARCHAR": SqlType("NUMBER", 38, 5), "VARIANT": SqlType("NUMBER", 38, 12)}
        return [
            cast(scope, v, wide[v.type.name])
            if v.type.name in wide and not isinstance(v.constant, str)
            else numeric(scope, v)
            for v in values
        ]
    return [sortable(scope, each) for each in (values if names == {"VARCHAR"} else unify(scope, values))]


def sortable(scope: Scope, value: Value) -> Value:
    if value.type.name in SEMI_STRUCTURED:
        return bridge.call(scope, arrays.sort_key, [value], VARCHAR)
    if value.type.name == "TIMESTAMP_TZ":
        return Value(f"({value.sql}).micros", types.INTEGER)
    return value


def assign(scope: Scope, value: Value, to: SqlType, column: str) -> Value:
    """What a column of type `to` gets. The table checks lengths."""
    source = value.type
    if not castable(source, to) or source.name in _ONLY_EXPLICIT.get(to.name, ()):
        detail = f"Expression type does not match column data type, expecting {to} but got {source}"
        raise errors.compilation(f"{detail} for column {column}", 2023, "22000")
    return text(scope, value) if to.name == "VARCHAR" else cast(scope, value, to)

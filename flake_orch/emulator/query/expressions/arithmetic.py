"""Arithmetic, with Snowflake's precision and scale, on numbers and dates."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.types import (
    DATE,
    FLOAT,
    INTEGER,
    NUMERIC,
    TEMPORAL,
    TIMESTAMPS,
    YEAR_MONTH,
    SqlType,
)
from flake_orch.emulator.query import bridge, coercion, values
from flake_orch.emulator.query.expressions import calls
from flake_orch.emulator.query.library import numbers
from flake_orch.emulator.query.library.number_formats import EXACT
from flake_orch.emulator.query.scope import Scope, compiles
from flake_orch.emulator.query.syntax import describe
from flake_orch.emulator.query.values import Value, native
from flake_orch.errors import Unsupported

_SYMBOLS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%"}
_EXACT: dict[str, Callable[..., Any]] = {"+": EXACT.add, "-": EXACT.subtract, "*": EXACT.multiply}
_OPERANDS = NUMERIC | {"VARCHAR", "VARIANT", "NULL"}


@compiles(*_SYMBOLS)
def _binary(scope: Scope, node: exp.Binary) -> Value:
    symbol, left, right = _SYMBOLS[type(node)], node.this, node.expression
    if symbol == "+" and isinstance(left.unnest(), exp.Interval):
        left, right = right, left
    if symbol in "+-" and isinstance(right.unnest(), exp.Interval):
        return _plus_interval(scope, scope.value(left), right.unnest(), -1 if symbol == "-" else 1)
    return operate(scope, symbol, scope.value(left), scope.value(right))


def operate(scope: Scope, symbol: str, left: Value, right: Value) -> Value:
    if left.type.units or right.type.units:
        return _with_interval(scope, symbol, left, right)
    if symbol == "+" and right.type == DATE:
        left, right = right, left
    if left.type == DATE and symbol == "-" and right.type.name in ("DATE", "VARCHAR"):
        return calls.apply(scope, "DATEDIFF", [values.string("day"), coercion.cast(scope, right, DATE), left])
    if left.type == DATE and symbol in "+-" and right.type.name in _OPERANDS:
        return calls.apply(
            scope, "DATEADD", [values.string("day"), negated(scope, right) if symbol == "-" else right, left]
        )
    if symbol == "-" and {left.type.name, right.type.name} <= TIMESTAMPS | {"DATE"}:
        elapsed = calls.apply(scope, "DATEDIFF", [values.string("nanosecond"), right, left])
        return native(elapsed.sql, coercion.type_named("INTERVAL DAY TO SECOND"))
    if not {left.type.name, right.type.name} <= _OPERANDS:
        raise errors.argument_types(symbol, [left.type, right.type])
    operands = [coercion.numeric(scope, left), coercion.numeric(scope, right)]
    types = [each.type for each in operands]
    if FLOAT in types:
        floats = [coercion.cast(scope, each, FLOAT).sql for each in (left, right)]
        return native(f" {symbol} ".join(floats), FLOAT)
    if symbol == "/":
        return bridge.call(scope, numbers.divide, operands, numbers.quotient_type(types))
    result = _result_type(symbol, *types)
    if symbol in _EXACT and all(each.known for each in operands):
        return bridge.call(scope, _EXACT[symbol], operands, result)
    return native(
        f" {symbol} ".join(f"CAST({v.sql} AS DECIMAL(38, {v.type.scale}))" for v in operands), result
    )


def _with_interval(scope: Scope, symbol: str, left: Value, right: Value) -> Value:
    interval, other = (right, left) if right.type.units else (left, right)
    amount, kind = interval._replace(type=INTEGER), coercion.widest_interval(interval.type)
    if other.type.name in TEMPORAL and (symbol == "+" or (symbol == "-" and other is left)):
        unit = values.string("month" if kind.name == YEAR_MONTH else "nanosecond")
        return calls.apply(
            scope, "DATEADD", [unit, negated(scope, amount) if symbol == "-" else amount, other]
        )
    if other.type.name == kind.name and symbol in "+-":
        return native(f"{left.sql} {symbol} {right.sql}", kind)
    if other.type.name in NUMERIC and (symbol == "*" or (symbol == "/" and other is right)):
        return native(f"trunc({operate(scope, symbol, amount, other).sql})", kind)
    raise errors.argument_types(symbol, [left.type, right.type])


def _result_type(symbol: str, left: SqlType, right: SqlType) -> SqlType:
    scales = [left.scale or 0, right.scale or 0]
    wholes = [(each.precision or 38) - (each.scale or 0) for each in (left, right)]
    if symbol == "*":
        whole, scale = sum(wholes), min(sum(scales), max(*scales, 12))
    else:
        whole, scale = max(wholes) + (symbol != "%"), max(scales)
    return SqlType("NUMBER", min(38, whole + scale), scale)


def negated(scope: Scope, value: Value) -> Value:
    if value.type.units:
        return Value(f"(- {value.sql})", value.type)
    if value.type.name not in _OPERANDS:
        raise errors.argument_types("NEGATE", [value.type])
    value = coercion.numeric(scope, value)
    if value.known:
        return bridge.call(scope, operator.neg if value.type == FLOAT else EXACT.minus, [value], value.type)
    return Value(f"(- {value.sql})", value.type)


compiles(exp.Neg)(lambda scope, node: negated(scope, scope.value(node.this)))
calls.special("MOD", 2)(lambda scope, left, right: operate(scope, "%", left, right))
calls.special("NEGATE", 1)(negated)


def _plus_interval(scope: Scope, value: Value, interval: exp.Interval, sign: int) -> Value:
    unit = interval.args.get("unit")
    if not isinstance(interval.this, exp.Literal) or isinstance(unit, exp.IntervalSpan):
        raise Unsupported(f"the interval {describe(interval)}")
    for piece in f"{interval.name} {unit.name if unit else ''}".split(","):
        if not (match := re.fullmatch(r"\s*([-+]?\d+)\s*([A-Za-z]*)\s*", piece)):
            raise Unsupported(f"the interval {describe(interval)}")
        amount = values.number(str(sign * int(match[1])))
        value = calls.apply(scope, "DATEADD", [values.string(match[2] or "second"), amount, value])
    return value

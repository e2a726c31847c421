"""Evaluate a WHEN in SQL's three-valued logic, with no warehouse."""

from __future__ import annotations

import operator
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation
from typing import Any

from flake_orch.emulator.query.library.conversions import TRUTH
from flake_orch.errors import SqlError
from flake_orch.model.condition import ConditionCall, Constant, Expression

Scalar = bool | Decimal | str | None
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def holds(node: Expression, call: Callable[[ConditionCall], Scalar]) -> bool:
    """T-WHEN-4: NULL skips, and an error is left to fail the task."""
    return _boolean(_value(node, call)) is True


def _value(node: Expression, call: Callable[[ConditionCall], Scalar]) -> Scalar:
    if isinstance(node, Constant):
        return node.value
    if isinstance(node, ConditionCall):
        return call(node)
    values = [_value(operand, call) for operand in node.operands]
    if node.operator in ("AND", "OR"):
        truths, decisive = [_boolean(value) for value in values], node.operator == "OR"
        return decisive if decisive in truths else None if None in truths else not decisive
    if node.operator == "IS NULL":
        return values[0] is None
    if None in values:
        return None
    match node.operator:
        case "NOT":
            return not _boolean(values[0])
        case "BOOLEAN":
            return _boolean(values[0])
        case "NUMBER":
            return _number(values[0])
        case "INTEGER":
            return _number(values[0]).to_integral_value(ROUND_HALF_UP)
        case "STRING":
            return str(values[0]).lower() if isinstance(values[0], bool) else str(values[0])
    kinds = {type(value) for value in values}
    coerce = _boolean if bool in kinds else _number if Decimal in kinds else str
    return _COMPARISONS[node.operator](*map(coerce, values))


def _boolean(value: Scalar) -> bool | None:
    if not isinstance(value, str):
        return None if value is None else bool(value)
    if value.strip().lower() not in TRUTH:
        raise SqlError(f"Boolean value '{value}' is not recognized", 100037, "22018")
    return TRUTH[value.strip().lower()]


def _number(value: Scalar) -> Decimal:
    assert value is not None
    try:
        if (number := Decimal(value)).is_finite():
            return number
    except InvalidOperation:
        pass
    raise SqlError(f"Numeric value '{value}' is not recognized", 100038, "22018")

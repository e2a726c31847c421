"""A task's WHEN, as written and as a tree (T-WHEN-1)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from flake_orch.model.names import Context, Name

STREAM_HAS_DATA = "SYSTEM$STREAM_HAS_DATA"
RETURN_VALUE = "SYSTEM$GET_PREDECESSOR_RETURN_VALUE"
PREDECESSORS_STATE = "SYSTEM$PREDECESSORS_STATE"
COMPLETION_STATE = "SYSTEM$TASK_COMPLETION_STATE"
PREDECESSOR_CONDITIONS = (
    "ALL_SUCCEEDED",
    "ALL_FAILED",
    "ALL_SKIPPED",
    "ALL_DONE",
    "AT_LEAST_ONE_FAILED",
    "AT_LEAST_ONE_SUCCEEDED",
    "NONE_FAILED",
    "NONE_FAILED_MIN_ONE_SUCCEEDED",
    "NONE_SKIPPED",
)


class Constant(NamedTuple):
    value: bool | Decimal | str | None


class ConditionCall(NamedTuple):
    function: str
    argument: str | None


class Operation(NamedTuple):
    """AND, OR, NOT, IS NULL, a comparison, or a cast to BOOLEAN, INTEGER, NUMBER or STRING."""

    operator: str
    operands: tuple[Expression, ...]


Expression = Constant | ConditionCall | Operation


@dataclass(frozen=True)
class Condition:
    """Two conditions are equal when they mean the same, however they are laid out."""

    tree: Expression
    text: str = field(compare=False)

    def calls(self, *functions: str) -> list[ConditionCall]:
        return [call for call in _calls(self.tree) if call.function in functions]

    def streams(self, context: Context) -> tuple[Name, ...]:
        return tuple(dict.fromkeys(context.resolve(c.argument or "") for c in self.calls(STREAM_HAS_DATA)))

    @property
    def branches(self) -> bool:
        """Whether it looks at other tasks' states, which changes the whole graph (T-BRANCH-1)."""
        return bool(self.calls(PREDECESSORS_STATE, COMPLETION_STATE))


def _calls(node: Expression) -> Iterator[ConditionCall]:
    if isinstance(node, ConditionCall):
        yield node
    elif isinstance(node, Operation):
        for operand in node.operands:
            yield from _calls(operand)

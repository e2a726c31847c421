"""What a statement returns. Values are the Python objects that the connector would give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from flake_orch.emulator.core.types import INTEGER, VARCHAR, SqlType

Row = tuple[Any, ...]
RESULT_FORMATS = (
    "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT",
    "QUERY_RESULT_FORMAT",
)  # the first counts, if set


class Field(NamedTuple):
    name: str
    type: SqlType = VARCHAR


class StatementType(IntEnum):
    """Snowflake's statementTypeId, from which connectors work out `rowcount`."""

    SELECT = 0x1000
    INSERT = 0x3100
    UPDATE = 0x3200
    DELETE = 0x3300
    MERGE = 0x3400
    MULTI_TABLE_INSERT = 0x3500
    COPY = 0x3600
    OTHER = 0x6000


@dataclass(frozen=True)
class Result:
    fields: Sequence[Field]
    rows: Sequence[Row]
    type: StatementType = StatementType.SELECT

    @property
    def rowcount(self) -> int:
        changes = StatementType.INSERT <= self.type <= StatementType.MULTI_TABLE_INSERT
        return sum(self.rows[0]) if changes else len(self.rows)


def status(message: str = "Statement executed successfully.") -> Result:
    return Result([Field("status")], [(message,)], StatementType.OTHER)


def counts(kind: StatementType, numbers: dict[str, int]) -> Result:
    return Result([Field(f"number of {what}", INTEGER) for what in numbers], [tuple(numbers.values())], kind)

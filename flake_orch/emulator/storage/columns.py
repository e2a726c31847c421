"""A table's columns and keys."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from flake_orch.emulator.core.types import MAX_LENGTH, SqlType
from flake_orch.emulator.storage.duck import raising
from flake_orch.emulator.storage.sequences import Counter
from flake_orch.model.names import quote
from flake_orch.sql.syntax.tokens import string_literal


@dataclass(frozen=True)
class Column:
    name: str
    type: SqlType
    stored: str = ""  # its name in DuckDB, which ignores case and so cannot use ours
    nullable: bool = True
    default: str | None = None  # Snowflake SQL
    comment: str | None = None
    identity: Counter | None = None
    expression: str | None = None  # of a virtual column, whose `stored` is that expression in DuckDB's SQL
    position: int = 0

    @property
    def sequence(self) -> str | None:
        """The DuckDB sequence behind an identity column."""
        return self.identity.stored if self.identity else None

    def ddl(self) -> str:
        return (
            f"{quote(self.name)} {self.type}"
            + (f" AS {self.expression}" if self.expression else "")
            + ("" if self.nullable else " NOT NULL")
            + (f" DEFAULT {self.default}" if self.default else "")
            + (f" autoincrement {self.identity}" if self.identity else "")
            + (f" COMMENT {string_literal(self.comment)}" if self.comment else "")
        )

    def checked(self, value: str) -> str:
        """`value`, raising where Snowflake's constraints would. Keys are not enforced."""
        checks = []
        if not self.nullable:
            error = raising(100072, "22000", "'NULL result in a non-nullable column'")
            checks.append(f"WHEN {value} IS NULL THEN {error}")
        if self.type.name == "VARCHAR" and (self.type.precision or MAX_LENGTH) < MAX_LENGTH:
            message = f"'String ''' || {value} || ''' is too long and would be truncated'"
            checks.append(
                f"WHEN length({value}) > {self.type.precision} THEN {raising(100078, '22000', message)}"
            )
        return f"CASE {' '.join(checks)} ELSE {value} END" if checks else value


def numbered(columns: list[Column]) -> list[Column]:
    """With positions, unless they have them."""
    return [replace(column, position=column.position or index) for index, column in enumerate(columns, 1)]


class Key(NamedTuple):
    """A constraint. All but CHECK are only metadata."""

    kind: str  # PRIMARY KEY, UNIQUE, FOREIGN KEY or CHECK
    columns: tuple[str, ...]
    name: str | None = None
    references: str | None = None
    condition: str | None = None  # of a CHECK
    stored: str = ""  # the same in DuckDB's SQL
    validates: bool = True

    def ddl(self) -> str:
        return (
            (f"constraint {quote(self.name)} " if self.name else "")
            + f"{self.kind.lower()} ({self.condition or ', '.join(map(quote, self.columns))})"
            + (f" references {self.references}" if self.references else "")
        )

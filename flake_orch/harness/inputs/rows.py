"""The rows of a table or file, and the SQL that puts them in a table."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

from flake_orch.emulator.core.types import NUMERIC, SEMI_STRUCTURED, TEMPORAL, SqlType, constant
from flake_orch.harness.inputs.feed import Actions, Feed
from flake_orch.harness.inputs.fields import Field
from flake_orch.harness.inputs.reading.terms import Path, Slot
from flake_orch.harness.inputs.solver import Profile
from flake_orch.harness.inputs.values import Now, as_json, as_text
from flake_orch.harness.scenario import Sql
from flake_orch.model import Name
from flake_orch.model.names import quote
from flake_orch.sql.syntax.tokens import string_literal

Row = dict[Slot, Any]
TWIST = 37  # a prime, so that a series that repeats still gives another value


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(Feed):
    """A number stands for one row of each profile."""

    fields: Mapping[Slot, Field]
    profiles: Sequence[Profile]  # the same list for all the feeds that are joined
    now: datetime
    dynamic: tuple[Name, ...] = ()  # the dynamic tables that it feeds

    def rows(self, number: int, twist: int = 0) -> list[Row]:
        return [
            {
                slot: profile.series(each)(k if each.key else k + TWIST * twist)
                for slot, each in self.fields.items()
            }
            for k, profile in enumerate(self.profiles, number * len(self.profiles))
        ]

    @abstractmethod
    def add(self, rows: Sequence[Row], number: int) -> Actions:
        """`number` names a file."""

    def insert(self, *numbers: int, twist: int = 0) -> Actions:
        return self.add([row for n in numbers for row in self.rows(n, twist)], numbers[0]) if numbers else []

    def show(self, number: int, twist: int = 0) -> list[dict[str, str]]:
        return [
            {name: "NULL" if each is None else as_text(each, self.now) for name, each in values.items()}
            for values in map(self.columns, self.rows(number, twist))
        ]

    def columns(self, row: Row) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for slot, value in row.items():
            found[slot.column] = _put(found.get(slot.column), slot.path, value)
        return found

    def refreshes(self) -> list[Sql]:
        """So that nothing waits for a dynamic table's lag."""
        return [Sql(f"ALTER DYNAMIC TABLE {name} REFRESH") for name in self.dynamic]


def _put(document: Any, path: Path, value: Any) -> Any:
    if not path:
        return value
    step = path[0]
    if isinstance(step, str):
        members = dict(document) if isinstance(document, dict) else {}
        members[step] = _put(members.get(step), path[1:], value)
        return members
    if not isinstance(document, list):
        if isinstance(document, dict) and document:  # it is read by key too, and FLATTEN takes an object
            return document
        document = []
    document = document + [None] * (min(step, 99) + 1 - len(document))
    document[min(step, 99)] = _put(document[min(step, 99)], path[1:], value)
    return document


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFeed(Rows):
    types: Mapping[str, SqlType]
    unique: tuple[str, ...] | None = None  # of a lookup: the columns that no two of its rows share
    once: bool = False

    def add(self, rows: Sequence[Row], number: int) -> Actions:
        values = [self._literals(row) for row in (self.rows(0) if self.once else rows)]
        names = list(values[0])
        if self.unique is not None:
            query = self._absent(
                names, {tuple(each[c] for c in self.unique): each for each in values}.values()
            )
        elif any(kind.name in SEMI_STRUCTURED for kind in self.types.values()):
            query = " UNION ALL ".join(f"SELECT {', '.join(each.values())}" for each in values)
        else:
            query = "VALUES " + ", ".join(f"({', '.join(each.values())})" for each in values)
        return self._change([f"INSERT INTO {self.name} ({', '.join(map(quote, names))}) {query}"])

    def _absent(self, names: list[str], values: Iterable[dict[str, str]]) -> str:
        rows = " UNION ALL ".join(
            "SELECT " + ", ".join(f"{each[name]} AS {quote(name)}" for name in names) for each in values
        )
        same = " AND ".join(f"old.{quote(name)} = new.{quote(name)}" for name in self.unique or ()) or "TRUE"
        return f"SELECT * FROM ({rows}) new WHERE NOT EXISTS (SELECT 1 FROM {self.name} old WHERE {same})"

    def update(self, number: int, twist: int = 1) -> Actions:
        return self.change(self.rows(number), self.rows(number, twist))

    def change(self, before: Sequence[Row], after: Sequence[Row]) -> Actions:
        statements = []
        for old, new in zip(before, after, strict=True):
            columns = {slot.column for slot in old if old[slot] != new[slot] or not self.fields[slot].key}
            sets = ", ".join(f"{quote(c)} = {v}" for c, v in self._literals(new).items() if c in columns)
            if old != new and (found := self._finding(old)):
                statements.append(f"UPDATE {self.name} SET {sets} WHERE {found}")
        return self._change(statements)

    def delete(self, number: int) -> Actions:
        found = filter(None, map(self._finding, self.rows(number)))
        return self._change([f"DELETE FROM {self.name} WHERE {each}" for each in found])

    def _change(self, statements: list[str]) -> Actions:
        return [*map(Sql, statements), *self.refreshes()] if statements else []

    @cached_property
    def _identifying(self) -> list[Slot]:
        """The slots in which rows differ, keys first."""
        rows = [each for n in range(12) for each in self.rows(n)]
        slots = (slot for slot in self.fields if len({str(row[slot]) for row in rows}) == len(rows))
        return [] if self.once else sorted(slots, key=lambda slot: not self.fields[slot].key)

    def _finding(self, row: Row) -> str | None:
        """A condition that only this row meets."""
        for slot in self._identifying:
            if (value := row[slot]) is None or isinstance(value, Now | dict | list):
                continue
            document = quote(slot.column)
            if not slot.path:
                return f"{document} = {self._literal(value, self.types[slot.column])}"
            steps = "".join(f"[{constant(step)}]" for step in slot.path)
            document = f"PARSE_JSON({document})" if self.types[slot.column].name == "VARCHAR" else document
            return f"{document}{steps}::VARCHAR = {string_literal(as_text(value, self.now))}"
        return None

    def _literals(self, row: Row) -> dict[str, str]:
        return {name: self._literal(value, self.types[name]) for name, value in self.columns(row).items()}

    def _literal(self, value: Any, kind: SqlType) -> str:
        if value is None:
            return "NULL"
        if kind.name in SEMI_STRUCTURED:
            return constant(as_json(value, self.now), kind)
        if isinstance(value, Now):
            moment = f"DATEADD(millisecond, {round(value.shift.total_seconds() * 1000)}, CURRENT_TIMESTAMP())"
            return f"{moment}::{kind.name if kind.name in TEMPORAL else 'TIMESTAMP_NTZ::VARCHAR'}"
        plain = isinstance(value, bool) if kind.name == "BOOLEAN" else type(value) in (int, Decimal)
        if isinstance(value, bytes | bytearray) or (plain and kind.name in (*NUMERIC, "BOOLEAN")):
            return constant(value)
        return string_literal(as_text(value, self.now)) + ("" if kind.name == "VARCHAR" else f"::{kind.name}")

"""Sequences, and the counters behind them and behind identity columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.stored import Stored
from flake_orch.model import Name
from flake_orch.model.names import quote


class Counter(NamedTuple):
    """It leaves no gaps, which is one of the orders that NOORDER allows."""

    start: int = 1
    increment: int = 1
    ordered: bool = False
    stored: str = ""  # its name in DuckDB, once it has one

    def __str__(self) -> str:
        return f"start {self.start} increment {self.increment} {'order' if self.ordered else 'noorder'}"

    def next_value(self, storage: Storage) -> int:
        query = (
            f"SELECT start_value, last_value FROM duckdb_sequences() WHERE sequence_name = '{self.stored}'"
        )
        ((first, last),) = storage.run(query) if self.stored else [(self.start, None)]
        return int(first if last is None else last + self.increment)

    def allocate(self, storage: Storage, stored: str, first: int | None = None) -> Counter:
        """A counter of that name that goes on from where this one is."""
        first = self.next_value(storage) if first is None else first
        storage.run(
            f"CREATE OR REPLACE SEQUENCE {stored} START {first} "
            f"INCREMENT {self.increment} MINVALUE {1 - 2**63} MAXVALUE {2**63 - 1}"
        )
        return self._replace(stored=stored)

    def release(self, storage: Storage) -> None:
        storage.run(f"DROP SEQUENCE {self.stored}")


@dataclass(eq=False, kw_only=True)
class SequenceObject(Stored):
    kind: ClassVar[str] = "SEQUENCE"
    namespace: ClassVar[str] = "SEQUENCE"

    counter: Counter

    @property
    def stored(self) -> str:
        """Its name in DuckDB."""
        return f"s{self.id}"

    def ddl(self) -> str:
        start, increment, ordered, _ = self.counter
        head = f"create or replace sequence {quote(self.name.name)}"
        return f"{head} start with {start} increment by {increment} {'order' if ordered else 'noorder'};"

    def copy(self, storage: Storage, name: Name, number: int) -> SequenceObject:
        new = replace(self, name=name, id=number)
        new.counter = self.counter.allocate(storage, new.stored)
        return new

    def release(self, storage: Storage) -> None:
        self.counter.release(storage)

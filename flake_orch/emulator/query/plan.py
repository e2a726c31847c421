"""A translated query. What changes between executions is left open, so that a plan can be cached."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from flake_orch.emulator.core.result import Field, Result, Row
from flake_orch.emulator.core.settings import Settings
from flake_orch.emulator.core.types import SqlType, converter, exported
from flake_orch.emulator.sessions.session import Read
from flake_orch.emulator.storage.duck import identifier
from flake_orch.emulator.storage.stored import Offset

Slot = Callable[[Read], str]  # gives DuckDB SQL: a table's visible rows, the time, a system function's value
MARK = "\x01"  # around a slot's number. `text_literal` and `identifier` never write it


Conversion = Callable[[SqlType, Settings], Callable[[Any], Any] | None]


@dataclass(frozen=True)
class Effect:
    """A slot that must be filled only if the statement really runs."""

    fill: Slot
    idle: str  # what stands in for it otherwise

    def __call__(self, read: Read) -> str:
        return self.fill(read)


@dataclass(frozen=True)
class Plan:
    template: str
    slots: Sequence[Slot]
    streams: list[Offset]
    fields: list[Field]
    settings: Settings

    def unnamed(self, read: Read, effects: bool = True) -> str:
        """The query, for a caller that takes its columns by position."""
        filled = [s.idle if isinstance(s, Effect) and not effects else s(read) for s in self.slots]
        read.session.storage.use_zone(self.settings.timezone)
        pieces = self.template.split(MARK)
        pieces[1::2] = [filled[int(number)] for number in pieces[1::2]]
        return "".join(pieces)

    def sql(self, read: Read) -> str:
        names = ", ".join(identifier(each.name) for each in self.fields)
        return f"SELECT * FROM ({self.unnamed(read)}) q({names})"

    def describe(self, read: Read) -> list[Field]:
        """The fields, once DuckDB too has accepted the query. Nothing is run."""
        read.session.storage.run(f"DESCRIBE {self.unnamed(read, effects=False)}")
        return self.fields

    def fetch(self, read: Read, convert: Conversion = converter) -> Result:
        sql = self.unnamed(read)
        columns = [exported(f"#{n}", each.type) for n, each in enumerate(self.fields, 1)]
        converters = [convert(each.type, self.settings) for each in self.fields]
        if not all(each.startswith("#") for each in columns):
            sql = f"SELECT {', '.join(columns)} FROM ({sql})"
        rows = read.session.storage.run(sql)
        if any(converters):
            rows = list(zip(*(_column(rows, n, each) for n, each in enumerate(converters)), strict=True))
        return Result([Field(each.name) if each.type.units else each for each in self.fields], rows)


def _column(rows: Sequence[Row], index: int, convert: Callable[[Any], Any] | None) -> Iterable[Any]:
    values = map(itemgetter(index), rows)
    return [None if each is None else convert(each) for each in values] if convert else values

"""The tables that a pipeline is fed through, and rows that fit them."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from flake_orch.emulator.clients.submission import run_statement
from flake_orch.emulator.core.result import Row
from flake_orch.emulator.core.types import constant
from flake_orch.emulator.objects.dynamic_tables.table import DynamicTable
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.storage.columns import Column
from flake_orch.emulator.storage.tables import Table
from flake_orch.harness.inputs.values import MadeUp
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Scenario
from flake_orch.model import Name, Project, StreamMode
from flake_orch.model.names import quote
from flake_orch.sql.references import Resolver

SEED_ROWS = 20
_FILLING = ("INSERT", "MERGE", "CREATE")
_KEY = re.compile(r"(?:^|_)(?:ID|KEY|NO|NUM|NUMBER|CODE)$|ID$", re.IGNORECASE)


@dataclass(frozen=True)
class Feed:
    """Row `n` is always the same row, and no two share a key."""

    table: Name
    columns: tuple[Column, ...]  # the key first
    seeds: tuple[Row, ...]
    first_key: int
    changeable: bool  # a standard stream watches it
    dynamic: tuple[Name, ...]  # the dynamic tables that it feeds
    made_up: MadeUp

    def insert(self, *numbers: int) -> str:
        names = ", ".join(quote(column.name) for column in self.columns)
        rows = (", ".join(self._value(index, n) for index in range(len(self.columns))) for n in numbers)
        return f"INSERT INTO {self.table} ({names}) " + " UNION ALL ".join(f"SELECT {row}" for row in rows)

    def update(self, number: int) -> str | None:
        plain = [i for i, column in enumerate(self.columns) if i and not _KEY.search(column.name)]
        for index in [*reversed(plain), *range(1, len(self.columns))]:
            others = (self._value(index, number + step) for step in range(1, SEED_ROWS))
            if value := next((each for each in others if each != self._value(index, number)), None):
                name = quote(self.columns[index].name)
                return f"UPDATE {self.table} SET {name} = {value} WHERE {self._is(number)}"
        return None

    def delete(self, number: int) -> str:
        return f"DELETE FROM {self.table} WHERE {self._is(number)}"

    def _is(self, number: int) -> str:
        return f"{quote(self.columns[0].name)} = {self._value(0, number)}"

    def _value(self, index: int, number: int) -> str:
        column = self.columns[index]
        if self.seeds and (index or column.type.name not in ("NUMBER", "VARCHAR")):
            return constant(self.seeds[number % len(self.seeds)][index], column.type)
        n = self.first_key + number if index == 0 else number + 1
        kind, precision, scale = column.type
        if kind in ("NUMBER", "FLOAT") and index and not _KEY.search(column.name):
            n = self.made_up.number(column.name, n)
        if kind == "NUMBER":
            return str(n % 10 ** ((precision or 38) - (scale or 0)))
        if kind == "VARCHAR":
            return constant(self.made_up.text(column.name, n, unique=index == 0)[-(precision or 0) :])
        if kind in ("VARIANT", "OBJECT"):
            return constant(json.dumps(self.made_up.document(column.name, n)), column.type)
        day = f"'{self.made_up.start:%Y-%m-%d}'"
        return {
            "FLOAT": str(n),
            "BOOLEAN": str(n % 2 == 1).upper(),
            "DATE": f"DATEADD(day, {-(n % 1000) if index == 0 else 0}, {day}::DATE)",
            "TIME": f"'12:{n % 60:02}:00'::TIME",
            "BINARY": constant(bytes([n % 256])),
            "ARRAY": f"ARRAY_CONSTRUCT({n})",
        }.get(kind, f"DATEADD(second, {n}, {day}::{kind})")


def feeds(project: Project, resolver: Resolver) -> list[Feed]:
    """The tables that no task fills from other tables, and that are streamed, or are read and empty."""
    steps = [step for task in project.tasks for step in resolver.task(task).steps]
    filled = {name for step in steps if step.header.verb in _FILLING for name in step.writes}
    read = {name for step in steps for name in step.reads}
    texts = [*(step.text for step in steps), *(view.text for view in resolver.views.values())]
    world = World(project, Scenario("", 0))
    with world.account:
        world.build()
        catalog, made_up = world.engine.catalog, MadeUp("\n".join(texts), world.scenario.start)
        streams, dynamic, found = list(catalog.each(StreamObject)), list(catalog.each(DynamicTable)), []
        for table in catalog.each(Table):
            if table.kind != "TABLE" or table.name in filled:
                continue
            fed = [each for each in dynamic if _rests_on(each, table)]
            modes = {stream.mode for stream in streams if {table, *fed} & set(stream.tables)}
            if modes or any(each.name in read for each in (table, *fed)):
                columns, seeds, first_key = _sample(world, table)
                if modes or not seeds:
                    changeable, names = StreamMode.DEFAULT in modes, tuple(each.name for each in fed)
                    found.append(Feed(table.name, columns, seeds, first_key, changeable, names, made_up))
    return found


def _rests_on(dynamic: DynamicTable, table: Table) -> bool:
    return any(table in each.bound().tables for each in (dynamic, *dynamic.upstream()))


def _sample(world: World, table: Table) -> tuple[tuple[Column, ...], tuple[Row, ...], int]:
    """The columns to fill with the likeliest key first, some seed rows, and a key above theirs."""
    given = [column for column in table.columns if not column.sequence] or table.columns
    key = next((column for column in given if _KEY.search(column.name)), given[0])
    columns = (key, *(column for column in given if column is not key))
    names = ", ".join(quote(column.name) for column in columns)
    seeds = run_statement(
        world.engine, world.admin, f"SELECT {names} FROM {table.name} LIMIT {SEED_ROWS}"
    ).rows
    highest = None
    if seeds and key.type.name in ("NUMBER", "VARCHAR"):
        query = f"SELECT MAX(TRY_TO_NUMBER({quote(key.name)}::STRING)) FROM {table.name}"
        ((highest,),) = run_statement(world.engine, world.admin, query).rows
    return columns, tuple(seeds), int(highest or 0) + 1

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
from flake_orch.harness.inputs.feed import Actions, Feed
from flake_orch.harness.inputs.values import MadeUp
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Scenario, Sql
from flake_orch.model import Name, Project, StreamMode
from flake_orch.model.names import quote
from flake_orch.sql.references import Resolver

SEED_ROWS = 20
_FILLING = ("INSERT", "MERGE", "CREATE")
_KEY = re.compile(r"(?:^|_)(?:ID|KEY|NO|NUM|NUMBER|CODE)$|ID$", re.IGNORECASE)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFeed(Feed):
    columns: tuple[Column, ...]  # the key first
    seeds: tuple[Row, ...]
    first_key: int
    dynamic: tuple[Name, ...]  # the dynamic tables that it feeds
    made_up: MadeUp

    def insert(self, *numbers: int, twist: int = 0) -> Actions:
        names = ", ".join(quote(column.name) for column in self.columns)
        rows = " UNION ALL ".join(f"SELECT {', '.join(self.show(n, twist).values())}" for n in numbers)
        return self._change(f"INSERT INTO {self.name} ({names}) {rows}")

    def show(self, number: int, twist: int = 0) -> dict[str, str]:
        return {
            column.name: self._value(i, number + 101 * twist * bool(i and not _KEY.search(column.name)))
            for i, column in enumerate(self.columns)
        }

    def update(self, number: int, twist: int = 1) -> Actions:
        old, new = self.show(number), self.show(number, twist)
        sets = ", ".join(f"{quote(name)} = {value}" for name, value in new.items() if value != old[name])
        return self._change(f"UPDATE {self.name} SET {sets} WHERE {self._is(number)}") if sets else []

    def delete(self, number: int) -> Actions:
        return self._change(f"DELETE FROM {self.name} WHERE {self._is(number)}")

    def _change(self, text: str) -> Actions:
        """With no wait for a dynamic table's lag."""
        return [Sql(text), *(Sql(f"ALTER DYNAMIC TABLE {name} REFRESH") for name in self.dynamic)]

    def _is(self, number: int) -> str:
        return f"{quote(self.columns[0].name)} = {self._value(0, number)}"

    def _value(self, index: int, number: int) -> str:
        column = self.columns[index]
        if self.seeds and (index or column.type.name not in ("NUMBER", "VARCHAR")):
            return constant(self.seeds[number % len(self.seeds)][index], column.type)
        n = self.first_key + number if index == 0 else number + 1
        kind, precision, scale = column.type[:3]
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
        streams, dynamic, found = (
            list(catalog.each(StreamObject)),
            list(catalog.each(DynamicTable)),
            list[Feed](),
        )
        for table in catalog.each(Table):
            if table.kind != "TABLE" or table.name in filled:
                continue
            fed = [each for each in dynamic if _rests_on(each, table)]
            modes = {stream.mode for stream in streams if {table, *fed} & set(stream.tables)}
            if modes or any(each.name in read for each in (table, *fed)):
                columns, seeds, first_key = _sample(world, table)
                if modes or not seeds:
                    changeable, names = StreamMode.DEFAULT in modes, tuple(each.name for each in fed)
                    found.append(
                        TableFeed(
                            name=table.name,
                            columns=columns,
                            seeds=seeds,
                            first_key=first_key,
                            changeable=changeable,
                            streamed=bool(modes),
                            dynamic=names,
                            made_up=made_up,
                        )
                    )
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

"""Keep track of the objects other than tasks and streams."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import SqlError
from flake_orch.files.reading.entries import Entry, Key, schema_object
from flake_orch.model import Definition, Name, Statement
from flake_orch.model.names import quote
from flake_orch.sql.syntax.datatypes import parse_type
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor

Overloads = dict[tuple[str, ...], Definition]


class Definitions:
    def __init__(self) -> None:
        self.objects: dict[Key, Overloads] = {}
        self.needs: dict[Key, tuple[Key, ...]] = {}

    def create(self, entry: Entry, key: Key) -> None:
        header, signature = entry.header, _signature(entry)
        overloads = self.objects.setdefault(key, {})
        if signature not in overloads or header.or_replace or header.or_alter:
            overloads[signature] = Definition(header.kind, key.name, entry.statement, (), signature)
            self.needs[key] = entry.needs

    def alter(self, entry: Entry, key: Key) -> None:
        if old := self.objects.get(key, {}).get(signature := _signature(entry)):
            self.objects[key][signature] = replace(old, alters=(*old.alters, entry.statement))

    def drop(self, entry: Entry, key: Key) -> Overloads:
        old = self.objects.get(key, {}).pop(_signature(entry), None)
        return {old.signature: old} if old else {}

    def put(self, key: Key, overloads: Overloads) -> None:
        """Under a name that may be new, which their statements then use too."""
        for signature, old in overloads.items():
            create, *alters = (_renamed(each, old.name, key) for each in (old.create, *old.alters))
            new = replace(old, name=key.name, create=create, alters=tuple(alters))
            self.objects.setdefault(key, {})[signature] = new
            self.needs[key] = self.needs.get(key._replace(name=old.name), ())

    def in_order(self) -> tuple[Definition, ...]:
        placed: dict[Key, None] = {}
        entered: set[Key] = set()
        stack = list(reversed(self.objects))
        while stack:
            if (key := stack[-1]) in entered:
                placed[stack.pop()] = None
            else:
                entered.add(key)
                before = (*key.containers, *self.needs.get(key, ()))
                stack += [each for each in reversed(before) if each in self.objects and each not in entered]
        return tuple(each for key in placed for each in self.objects[key].values())


def _signature(entry: Entry) -> tuple[str, ...]:
    if not entry.header.kind.endswith(("PROCEDURE", "FUNCTION")):
        return ()
    cursor, types = Cursor(entry.cursor.text, entry.cursor.tokens[entry.cursor.index :]), []
    with suppress(SqlError):
        cursor.expect("(")
        while not cursor.accept(")"):
            if entry.header.verb == "CREATE":
                cursor.identifier()
            while (word := cursor.next().key) in ("IN", "INPUT", "OUT", "OUTPUT"):
                pass
            types.append(parse_type(word).name)
            cursor.until(",")
            cursor.accept(",")
    return tuple(types)


def _renamed(statement: Statement, old: tuple[str, ...], key: Key) -> Statement:
    if old == key.name:
        return statement
    cursor = Cursor(statement.text)
    parts = read_header(cursor).name
    cursor.index -= 3 * (cursor.tokens[cursor.index - 2].key == "NOT")  # IF NOT EXISTS after the name
    first = cursor.tokens[cursor.index - (len(parts) - 1) - sum(map(bool, parts))]
    before, after = statement.text[: first.start], statement.text[cursor.tokens[cursor.index - 1].end :]
    context = statement.context
    if isinstance(key.name, Name) and context[:2] == old[:2]:
        context = context._replace(database=key.name.database, schema=key.name.schema)
    text = before + ".".join(map(quote, key.name)) + after
    return replace(statement, text=text, name=schema_object(key), context=context)

"""Bind loose files, which never say where they run, to the only objects of the names that they use."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath

from flake_orch.files.reading.entries import Entry, Key
from flake_orch.model import Context, Diagnostic, Name, Project, Stream, Task
from flake_orch.sql.references import Resolver
from flake_orch.sql.syntax.header import namespace
from flake_orch.sql.syntax.render import render_stream


class _Made:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.files: dict[Key, set[str]] = defaultdict(set)
        self.namesakes: dict[tuple[str, str], set[tuple[str, ...]]] = defaultdict(set)
        for entry in entries:
            if (key := entry.makes) and len(key.name) == 3:
                self.files[key].add(_file(entry))
                self.namesakes[key.namespace, key.name[2]].add(key.name)

    def twin(self, key: Key, file: str) -> tuple[str, ...] | None:
        """The schema that has an object of this name too, and is called as one of the file's folders is."""
        folders = {part.upper() for part in PurePath(file).parent.parts[-3:]}
        others = self.namesakes.get((key.namespace, key.name[-1]), ())
        found = [name[:2] for name in others if name[1] in folders]
        return found[0] if len(found) == 1 else None

    def only(self, key: Key) -> Name | None:
        """The one object that is called the same, if there is none of that very name."""
        others = self.namesakes.get((key.namespace, key.name[-1]), set())
        return Name(*next(iter(others))) if len(others) == 1 and key not in self.files else None


def database(project: Project, assumed: str) -> str | None:
    """The one that has what the tasks name by schema alone, if the `assumed` one has no namesake of it."""
    made = {each.name for each in project.script if each.name and each.verb == "CREATE"}
    ours = {name[1:] for name in made if name.database == assumed}
    others = [name for name in made if name.database != assumed and name.schema != "PUBLIC"]
    if not others:
        return None
    resolver = Resolver(project)
    used = {stream.source for stream in project.streams}
    for task in project.tasks:
        uses = resolver.task(task)
        used |= {*task.when_streams, *uses.reads, *uses.writes, *uses.calls}
    wanted = {name[1:] for name in used if name.database == assumed} - ours
    found = {name.database for name in others if name[1:] in wanted}
    clash = any(name.database in found and name[1:] in ours for name in made)
    return found.pop() if len(found) == 1 and not clash else None


def homes(entries: Sequence[Entry], project: Project, loose: Mapping[str, Context]) -> dict[str, Context]:
    """A better schema to start in, for those of the `loose` files that have one."""
    made = _Made(entries)
    if len({key.name[:2] for key in made.files}) < 2:
        return {}
    resolver = Resolver(project)
    votes: dict[str, Counter[tuple[str | None, ...]]] = defaultdict(Counter)
    dumped: dict[
        str, tuple[str | None, ...]
    ] = {}  # an export has each object alone, and again with its schema
    for entry in entries:
        if (here := loose.get(file := _file(entry))) is None or len(entry.header.name) == 3:
            continue
        if entry.makes and len(entry.header.name) == 1 and (twin := made.twin(entry.makes, file)):
            dumped[file] = twin
        for key in _uses(entry, resolver):
            if len(key.name) == 3 and key.name[:2] == here[:2]:
                if made.files.get(key, {file}) != {file}:
                    votes[file][here[:2]] += 1
                elif (other := made.only(key)) and _is_bare(entry, key):
                    votes[file][other[:2]] += 1
    best = {file: max(each, key=lambda at: (each[at], at == loose[file][:2])) for file, each in votes.items()}
    return {file: Context(*home) for file, home in (best | dumped).items() if home != loose[file][:2]}


def bind_sources(entries: Sequence[Entry], loose: Mapping[str, Context]) -> Iterator[Diagnostic]:
    """GET_DDL leaves a stream's source bare, or puts all three of its parts in one pair of quotes."""
    made = _Made(entries)
    for entry in entries:
        if not isinstance(stream := entry.definition, Stream):
            continue
        key, parts = Key(namespace(stream.source_type), stream.source), stream.source.name.split(".")
        if key in made.files or not _is_bare(entry, key):
            continue
        if len(parts) == 3:
            source = Name(*parts)
        elif _file(entry) in loose:
            beside = stream.name.beside([stream.source.name])
            source = beside if key._replace(name=beside) in made.files else made.only(key) or beside
        else:
            continue
        if source != stream.source:
            entry.definition = stream = replace(stream, source=source)
            verb = "CREATE OR REPLACE STREAM" if entry.header.or_replace else "CREATE STREAM IF NOT EXISTS"
            text = render_stream(stream, verb)
            entry.statement = replace(entry.statement, text=text)
            entry.needs = (*entry.needs, key._replace(name=source))
            message = f"the source of stream {stream.name.name} is taken to be {source}"
            yield Diagnostic("loose-name", "note", message, stream.defined_at)


def _uses(entry: Entry, resolver: Resolver) -> Iterator[Key]:
    yield from entry.needs
    if isinstance(task := entry.definition, Task):
        found = resolver.task(task)
        yield from (Key("RELATION", name) for name in (*task.when_streams, *found.reads, *found.writes))
        yield from (Key("PROCEDURE", name) for name in found.calls)


def _is_bare(entry: Entry, key: Key) -> bool:
    """Whether the statement never writes that name with a schema."""
    keys = [token.key.strip('"') for token in entry.cursor.tokens]
    return (".", key.name[2]) not in pairwise(keys)


def _file(entry: Entry) -> str:
    return entry.statement.source.file if entry.statement.source else ""

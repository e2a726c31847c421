"""The text that a project comes from, which can be read strictly or leniently."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from flake_orch.errors import Source
from flake_orch.files.external import set_apart
from flake_orch.files.paths import is_migration
from flake_orch.files.reading.entries import Entry
from flake_orch.files.reading.reader import Reader
from flake_orch.files.replay import Replay
from flake_orch.files.replay.order import ordered
from flake_orch.model import Context, Diagnostic, Project, Statement, Task
from flake_orch.sql.redaction import learn

ASSUMED_DATABASE = "PIPELINE"
_BINDING_ROUNDS = 3  # one loose file may lead to another


@dataclass(eq=False)
class Origin:
    given: Context
    files: Sequence[Path] = ()
    texts: dict[Path, str] = field(default_factory=dict)  # kept, since the files may change or go
    variables: Mapping[str, object] = field(default_factory=dict)
    folders: Sequence[Path] = ()
    external: Collection[Path] = ()
    plain: tuple[str, str] | None = None  # in place of files: SQL with no placeholders, and its name
    _start: Context = field(default=Context(), init=False)
    _unnamed: Collection[str] = field(default=(), init=False)
    _strict: Project = field(default=Project(), init=False)

    def project(self) -> Project:
        given = self.given
        self._start = Context(given.database or ASSUMED_DATABASE, given.schema or "PUBLIC")
        reader, ends = self._read()
        project = self._replay(reader)[0]
        chosen = next((end for end in ends if end.database != ASSUMED_DATABASE), ends[0])
        moved = project.assumed_database and chosen is not ends[0]
        if (
            moved
        ):  # files that sort before the one with the USE or CREATE DATABASE belong where that one leads
            self._start = Context(chosen.database, given.schema or chosen.schema)
        self._unnamed = tuple(reader.unnamed)
        if moved or self._unnamed:
            again = self._replay(self._read()[0])[0]
            project = replace(again, assumed_database=project.assumed_database)
        self._strict = project
        return replace(project, reread=self.lenient)

    def lenient(self, strict: Project, with_parents: bool) -> Project:
        from flake_orch.files.lenient import faults, loose, parents

        if (strict, strict.script) != (self._strict, self._strict.script):
            return strict  # a program has changed it since, so the text no longer says what it is
        unplaced = not self.given.database and self._start.database == ASSUMED_DATABASE
        if unplaced and (database := loose.database(strict.whole, ASSUMED_DATABASE)):
            meant = replace(self, given=self.given._replace(database=database))
            found = meant.lenient(
                replace(meant.project(), settings=strict.settings, files=strict.files), with_parents
            )
            message = f"the files name no database to run in, and are taken to run in {database}"
            notes = (Diagnostic("loose-name", "note", message), *found.diagnostics)
            return replace(
                found, root=strict.root, from_environment=strict.from_environment, diagnostics=notes
            )
        homes: dict[str, Context] = {}
        for _ in range(_BINDING_ROUNDS):
            reader = self._read(True, homes)[0]
            entries = [entry for file in reader.files for entry in file]
            if not (better := loose.homes(entries, strict.whole, reader.loose)):
                break
            homes |= better
        else:
            reader = self._read(True, homes)[0]
            entries = [entry for file in reader.files for entry in file]
        for file, home in homes.items():
            message = f"this file names no schema, and is taken to run in {home.database}.{home.schema}"
            reader.report("loose-name", "note", message, Source(file, 0))
        reader.diagnostics += loose.bind_sources(entries, reader.loose)
        if with_parents:
            parents.supply(reader)
        project, lost = self._before_closing(reader)
        project = replace(
            project.whole,
            settings=strict.settings,
            files=strict.files,
            root=strict.root,
            from_environment=strict.from_environment,
            assumed_database=strict.assumed_database,
            stand_ins=tuple(reader.stand_ins),
        )
        return faults.charge(project, lost, strict.files)

    def _before_closing(self, reader: Reader) -> tuple[Project, dict[Diagnostic, Statement]]:
        from flake_orch.files.lenient.closing import closing_drops, closing_note, closing_suspends

        entries = ordered(reader.files, reader.diagnostics)
        project, lost = self._replay(reader, entries)
        closing = set(closing_drops(entries, bool(project.tasks)))
        if closing:
            project, lost = self._replay(reader, (each for each in entries if each not in closing))
        if suspends := set(closing_suspends(entries, project)):
            closing |= suspends
            project, lost = self._replay(reader, (each for each in entries if each not in closing))
        notes = [closing_note([each for each in entries if each in closing])] if closing else []
        return replace(project, diagnostics=(*project.diagnostics, *notes)), lost

    def _read(self, lenient: bool = False, homes: Mapping[str, Context] = {}) -> tuple[Reader, list[Context]]:
        reader, ends = Reader(self._start, self.variables, self.folders, lenient=lenient), []
        reader.texts, reader.external = self.texts, self.external
        reader.expect(self._unnamed)
        if self.plain:
            learn(self.plain[0])
            reader.loose[self.plain[1]] = self._start
            reader.sql(self.plain[0], Source(self.plain[1], 1))
        for file in self.files:
            if file.resolve() in reader.read:
                continue
            afresh = self.given.database and is_migration(file.name)  # as schemachange starts each script
            if start := self._start if afresh else homes.get(str(file)):
                reader.context = reader.context._replace(database=start.database, schema=start.schema)
            reader.file(file)
            ends.append(reader.context)
        if lenient and not any(isinstance(each.definition, Task) for file in reader.files for each in file):
            reader.call_installers()
        return reader, ends or [reader.context]

    def _replay(
        self, reader: Reader, entries: Iterable[Entry] | None = None
    ) -> tuple[Project, dict[Diagnostic, Statement]]:
        """Also gives the text that each fault spoilt."""
        diagnostics = list(reader.diagnostics)
        replay = Replay(diagnostics)
        for entry in ordered(reader.files, diagnostics) if entries is None else entries:
            replay.apply(entry)
        replay.finish({each.text for each in reader.lost.values()})
        script = tuple(entry.statement for entry in replay.applied if entry.scripted)
        placed = [each.name for each in script if each.name and each.verb == "CREATE"]
        project = Project(
            tuple(replay.tasks.values()),
            tuple(replay.streams.values()),
            script,
            reader.context,
            not self.given.database and any(name.database == ASSUMED_DATABASE for name in placed),
            definitions=replay.definitions.in_order(),
            from_environment=reader.from_environment,
        )
        project = set_apart(project, replay.applied, diagnostics)
        found = tuple(dict.fromkeys([*diagnostics, *project.graph_errors()]))
        return replace(project, diagnostics=found), reader.lost | replay.refused

"""Load a project from `.sql` files."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.external import set_apart
from flake_orch.files.paths import external_files, is_migration, read_text, sql_files
from flake_orch.files.reading.reader import Reader
from flake_orch.files.replay import Replay
from flake_orch.files.replay.order import ordered
from flake_orch.files.settings import find_settings
from flake_orch.files.templates.directives import Directive, sections
from flake_orch.files.tooling import find_config
from flake_orch.model import Context, Project
from flake_orch.sql.syntax.use import given_context

StrPath = str | os.PathLike[str]
ASSUMED_DATABASE = "PIPELINE"


@contextmanager
def _uncollected() -> Iterator[None]:
    """Tokens are many and form no cycles, so looking for garbage among them only takes time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_uncollected()
def load(
    path: StrPath | Iterable[StrPath],
    *,
    database: str | None = None,
    schema: str | None = None,
    variables: Mapping[str, object] | None = None,
    env: str | None = None,
) -> Project:
    """Replay files and folders. Mistakes in them become `diagnostics`; nothing is connected to or run.

    `env` names an `[env.NAME]` of flake-orch.toml, whose keys override the others there.
    """
    paths = [Path(each) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    if not paths:
        raise FlakeOrchError("no file or folder was given")
    settings, config = find_settings(paths[0], env), find_config(paths[0])
    files, external = sql_files(paths, settings), external_files(settings)
    listed = {file.resolve() for file in files} if external else ()
    files = _without_included(files + [file for file in external if file.resolve() not in listed])
    given = given_context(
        database or settings.database or config.database, schema or settings.schema or config.schema
    )
    settings = replace(settings, variables={**settings.variables, **(variables or {})})
    values = {**config.variables, **settings.variables}
    root = paths[0].resolve() if paths[0].is_dir() else paths[0].resolve().parent
    if settings.file and not (root / "scenarios").is_dir():
        root = settings.file.parent

    def read(start: Context) -> tuple[Reader, list[Context]]:
        reader, ends = Reader(start, values, [*config.modules, root], external=external), []
        for file in files:
            if file.resolve() not in reader.read:
                if given.database and is_migration(file.name):  # as schemachange does before each script
                    reader.context = reader.context._replace(database=start.database, schema=start.schema)
                reader.file(file)
                ends.append(reader.context)
        return reader, ends

    reader, ends = read(_start(given))
    project = _replay(reader, given)
    chosen = next((end for end in ends if end.database != ASSUMED_DATABASE), ends[0])
    if project.assumed_database and chosen is not ends[0]:
        # Files that sort before the one with the USE or CREATE DATABASE belong where that one leads.
        reader, _ = read(Context(chosen.database, given.schema or chosen.schema))
        project = replace(_replay(reader, given), assumed_database=True)
    return replace(project, settings=settings, files=tuple(map(str, files)), root=root)


def loads(text: str, *, context: Context | None = None, file: str = "<sql>") -> Project:
    """Replay one script of plain SQL: nothing in it is a placeholder."""
    given = context or Context()
    reader = Reader(_start(given), {})
    reader.sql(text, Source(file, 1))
    return _replay(reader, given)


def _start(given: Context) -> Context:
    return Context(given.database or ASSUMED_DATABASE, given.schema or "PUBLIC")


def _without_included(files: list[Path]) -> list[Path]:
    """Those that another file runs with `!source` go last, by when they have usually been read."""
    included = set()
    for file in files if len(files) > 1 else ():
        with suppress(FlakeOrchError):
            for _, section in sections(read_text(file)):
                if (
                    isinstance(section, Directive)
                    and section.includes
                    and (path := section.file(file.absolute()))
                ):
                    included.add(path.resolve())
    return sorted(files, key=lambda file: file.resolve() in included) if included else files


def _replay(reader: Reader, given: Context) -> Project:
    diagnostics = reader.diagnostics
    replay = Replay(diagnostics)
    for entry in ordered(reader.files, diagnostics):
        replay.apply(entry)
    replay.finish()
    script = tuple(entry.statement for entry in replay.applied if entry.scripted)
    placed = [each.name for each in script if each.name and each.verb == "CREATE"]
    project = Project(
        tuple(replay.tasks.values()),
        tuple(replay.streams.values()),
        script,
        reader.context,
        not given.database and any(name.database == ASSUMED_DATABASE for name in placed),
        definitions=replay.definitions.in_order(),
    )
    project = set_apart(project, replay.applied, diagnostics)
    return replace(project, diagnostics=tuple(dict.fromkeys([*diagnostics, *project.graph_errors()])))

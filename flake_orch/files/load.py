"""Load a project from `.sql` files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flake_orch.collector import uncollected
from flake_orch.errors import FlakeOrchError
from flake_orch.files.origin import ASSUMED_DATABASE as ASSUMED_DATABASE
from flake_orch.files.origin import Origin
from flake_orch.files.paths import external_files, read_text, sql_files
from flake_orch.files.secrets import remember_secrets
from flake_orch.files.settings import find_settings
from flake_orch.files.templates.directives import Directive, sections
from flake_orch.files.tooling import find_config
from flake_orch.model import Context, Project
from flake_orch.sql.syntax.use import given_context

StrPath = str | os.PathLike[str]


@uncollected()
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
    texts: dict[Path, str] = {}
    files = _without_included(files + [file for file in external if file.resolve() not in listed], texts)
    given = given_context(
        database or settings.database or config.database, schema or settings.schema or config.schema
    )
    settings = replace(settings, variables={**settings.variables, **(variables or {})})
    values = {**config.variables, **settings.variables}
    root = paths[0].resolve() if paths[0].is_dir() else paths[0].resolve().parent
    if settings.file and not (root / "scenarios").is_dir():
        root = settings.file.parent

    origin = Origin(
        given, files, texts, values, [*config.modules, root], {file.resolve() for file in external}
    )
    project = origin.project()
    read = {**config.from_environment, **project.from_environment}
    project = replace(
        project, settings=settings, files=tuple(map(str, files)), root=root, from_environment=read
    )
    remember_secrets(project)
    return project


def loads(text: str, *, context: Context | None = None, file: str = "<sql>") -> Project:
    """Replay one script of plain SQL: nothing in it is a placeholder."""
    project = Origin(context or Context(), plain=(text, file)).project()
    remember_secrets(project)
    return project


def _without_included(files: list[Path], texts: dict[Path, str]) -> list[Path]:
    """Those that another file runs with `!source` go last, by when they have usually been read."""
    included = set()
    for file in files if len(files) > 1 else ():
        with suppress(FlakeOrchError):
            texts[file] = read_text(file)
            for _, section in sections(texts[file]):
                if (
                    isinstance(section, Directive)
                    and section.includes
                    and (path := section.file(file.absolute()))
                ):
                    included.add(path.resolve())
    return sorted(files, key=lambda file: file.resolve() in included) if included else files

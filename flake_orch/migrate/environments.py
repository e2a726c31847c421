"""Exports that depend on where they run: on an `[env.NAME]`, or on a secret that `env_var()` reads.

Placeholders can change any part of a pipeline, so such an export is its source files and a few lines that
load them. No value is baked in.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.files.load import load
from flake_orch.files.paths import EXPORT_RECORD, find_above, read_text
from flake_orch.files.settings import FILE_NAME
from flake_orch.migrate.output import write
from flake_orch.migrate.python_code import Code, PythonCall, statement
from flake_orch.model import Project
from flake_orch.sql.redaction import escaped, forms, is_secret, redact

VARIABLE = "FLAKE_ORCH_ENV"
FOLDER = "pipeline"
_INCLUDED = (".sql", ".j2", ".jinja", ".jinja2")
_TOOLS = ("schemachange-config.yml", "manifest.yml")


@dataclass(frozen=True)
class Given:
    """The arguments that a project was loaded with, but for its environment."""

    paths: Sequence[Path]
    database: str | None = None
    schema: str | None = None
    variables: Mapping[str, object] = field(default_factory=dict)

    def load(self, env: str | None, paths: Sequence[Path] = ()) -> Project:
        return load(
            paths or self.paths, database=self.database, schema=self.schema, variables=self.variables, env=env
        )


def secrets_of(project: Project) -> dict[str, str]:
    """By the name of its environment variable."""
    found = project.from_environment.items()
    return {name: v for name, v in found if v and (is_secret(name) or redact(f"'{v}'") != f"'{v}'")}


def varies(project: Project) -> bool:
    return bool(project.settings.environments or secrets_of(project))


def enter_environment(project: Project) -> None:
    """Give a check's process what an export of this project reads as it loads."""
    os.environ.update({**project.from_environment, VARIABLE: project.settings.env or ""})


def sources(project: Project, given: Given) -> tuple[dict[str, str], list[str]]:
    """The files that any environment reads, by their place in the export, and the paths to load there."""
    needed = {Path(file).resolve() for file in project.files}
    for env in project.settings.environments:
        needed.update(Path(file).resolve() for file in given.load(env).files)
    needed.update(filter(None, (find_above(given.paths[0], name) for name in (FILE_NAME, *_TOOLS))))
    starts = [path.resolve() for path in given.paths]
    base = Path(os.path.commonpath([*(file.parent for file in needed), *(p for p in starts if p.is_dir())]))
    texts = {file: read_text(file) for file in needed}
    others = [file for file in _candidates(base) if file not in texts]
    while named := [
        file
        for file in others
        if file.parent.name == "macros" or any(file.name in text for text in texts.values())
    ]:
        texts |= {file: read_text(file) for file in named}
        others = [file for file in others if file not in texts]

    def place(path: Path) -> str:
        return (FOLDER / path.relative_to(base)).as_posix()

    files, paths = {place(file): text for file, text in sorted(texts.items())}, list(map(place, starts))
    with TemporaryDirectory() as folder:
        write(Path(folder), files, EXPORT_RECORD)
        copy = given.load(project.settings.env, [Path(folder, path) for path in paths])
    if copy != project or any(each.severity == "error" for each in copy.diagnostics):
        raise FlakeOrchError(
            f"nothing was written: the pipeline reads files outside {base}, or by computed names"
        )
    return files, paths


def _candidates(base: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(base):
        folders[:] = [n for n in folders if n[0] != "." and not Path(folder, n, EXPORT_RECORD).exists()]
        yield from (Path(folder, name) for name in files if name.lower().endswith(_INCLUDED))


def loading(project: Project, given: Given, paths: list[str]) -> str:
    """The lines that leave the pipeline in `project`."""
    places = [Code(statement("HERE / ", path).replace("\n", "")) for path in paths]
    arguments = {
        "database": given.database,
        "schema": given.schema,
        "variables": dict(given.variables) or None,
        "env": Code(f'os.environ.get("{VARIABLE}") or None') if project.settings.environments else None,
    }
    lines = ["HERE = Path(__file__).parent"]
    # Unset, these would give way to their defaults, and so to another pipeline than the one exported.
    if required := sorted({*project.from_environment, *[VARIABLE] * bool(project.settings.env)}):
        lines += [
            statement("NEEDED = ", required),
            "if unset := [name for name in NEEDED if name not in os.environ]:",
            '    raise RuntimeError(f"These environment variables must be set: {unset}")',
        ]
    call = PythonCall("flake_orch.load", [places[0] if len(places) == 1 else places], arguments)
    return "\n".join([*lines, "", statement("project = ", call)])


def with_placeholders(script: str, project: Project) -> str:
    """A script in which `env_var()` stands again for each secret that it read."""
    names = {value: name for name, value in secrets_of(project).items()}
    for value, name in names.items():
        rest = script.replace(value, "")
        if any(each in rest for form in forms(value) for each in escaped(form)) or not (
            value in script or any(form in each.text for form in forms(value) for each in project.script)
        ):
            raise Refused(
                f"nothing was written: {name} is transformed or escaped, so it cannot be kept out of a script"
            )
    names = {value: name for value, name in names.items() if value in script}  # a statement may be left out
    if not names:
        return script
    parts = re.split(f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})", script)
    parts[::2] = (re.sub(r"\{+[{%#]", r"{% raw %}\g<0>{% endraw %}", part) for part in parts[::2])
    parts[1::2] = (f"{{{{ env_var({names[value]!r}) }}}}" for value in parts[1::2])
    return "".join(parts)

"""How much of a project was read. What one file does not define, another may."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from flake_orch.deploy.planning.survey import project_keys
from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import load
from flake_orch.files.paths import sql_files
from flake_orch.model import Project
from flake_orch.model.names import quote
from flake_orch.warehouse.objects import Key

MAY_HIDE_OBJECTS = ("invalid-sql", "unsupported", "placeholder", "not-sql", "unseen-definition")


class Coverage:
    """`layout` is the recorded one. Without one, `same_files` says whether every recorded file was read."""

    def __init__(self, project: Project, layout: Collection[str], same_files: bool) -> None:
        self.project, self.recorded, self.same_files = project, layout, same_files
        self.read = [Path(each).resolve() for each in project.files]
        self.folder = self._folder() if self.read else None
        known = [self.folder / each for each in layout] if self.folder else []
        self.skipped = [each for each in known if each.resolve() not in self.read and each.is_file()]
        if self.skipped and project.settings.file:  # it may since have been excluded
            self.skipped = [each for each in self.skipped if each.resolve() in self._neighbours]

    def _folder(self) -> Path:
        if self.project.settings.file:
            return self.project.settings.file.parent
        base = Path(os.path.commonpath([each.parent for each in self.read]))
        return next((each for each in (base, *base.parents) if self._overlaps(each)), base)

    def _overlaps(self, folder: Path) -> bool:
        return any(_relative(each, folder) in self.recorded for each in self.read)

    @cached_property
    def _neighbours(self) -> list[Path]:
        """The files of the project's folder that were not read."""
        with suppress(FlakeOrchError):
            found = sql_files([self.folder] if self.folder else [], self.project.settings)
            return [each.resolve() for each in found if each.resolve() not in self.read]
        return []

    @property
    def _partial(self) -> bool:
        """Otherwise a skipped file is an earlier version, kept beside this one."""
        return bool(self.folder and (self.project.settings.file or self._overlaps(self.folder)))

    @property
    def layout(self) -> tuple[str, ...]:
        files = [*self.read, *(self.skipped if self._partial else ())]
        return tuple(sorted({_relative(each, self.folder) for each in files})) if self.folder else ()

    def elsewhere(self, keys: Collection[Key]) -> set[Key]:
        """Those that belong to files which were deployed before, and skipped this time."""
        return self._defined(keys, self.skipped) if self._partial else set()

    def surely_gone(self, keys: Collection[Key]) -> set[Key]:
        """Those that no file of the project can be defining."""
        if not keys or self.skipped or any(d.code in MAY_HIDE_OBJECTS for d in self.project.diagnostics):
            return set()
        if self.recorded or self.same_files or (self.project.settings.file and not self._neighbours):
            return set(keys) - self._defined(keys, self._neighbours)
        return set()

    def _defined(self, keys: Collection[Key], files: list[Path]) -> set[Key]:
        if not (keys and files):
            return set()
        database, schema = (part and quote(part) for part in self.project.context[:2])
        try:
            others = load(files, database=database, schema=schema, variables=self.project.settings.variables)
        except FlakeOrchError:
            return set(keys)
        # By bare name, since on their own they may lack the USE that places them.
        created = [(each.kind, each.name) for each in others.script if each.verb == "CREATE" and each.name]
        created += [(key.kind, key.name) for key in project_keys(others)]
        bare = {(kind, name.name) for kind, name in created}
        unread = any(each.code in MAY_HIDE_OBJECTS for each in others.diagnostics) and files is self.skipped
        return {key for key in keys if unread or (key.kind, key.name.name) in bare}


def _relative(file: Path, folder: Path) -> str:
    return Path(os.path.relpath(file, folder)).as_posix()

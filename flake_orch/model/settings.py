"""What `flake-orch.toml` says. Its paths are absolute here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from flake_orch.model.names import Name, is_called


@dataclass(frozen=True)
class Acceptance:
    """A finding, or a change made by translation, that the user has decided to live with."""

    kind: str
    reason: str
    object: str | None = None  # a task or stream, bare or qualified; None for all


@dataclass(frozen=True)
class Settings:
    file: Path | None = None
    name: str | None = None
    paths: tuple[Path, ...] = ()
    exclude: tuple[str, ...] = ()  # glob patterns
    database: str | None = None
    schema: str | None = None
    variables: Mapping[str, object] = field(default_factory=dict, hash=False)  # with those of --var
    stages: Mapping[str, Path] = field(default_factory=dict, hash=False)  # by the stage's name as written
    accept: tuple[Acceptance, ...] = ()
    check_tasks: Mapping[str, str] = field(default_factory=dict, hash=False)  # step id to task name
    pass_over: tuple[str, ...] = ()  # step ids
    lint_ignore: tuple[str, ...] = ()
    external: tuple[Path, ...] = ()  # files, folders and glob patterns, of objects that others own
    stubs: Mapping[str, str] = field(default_factory=dict, hash=False)  # by the task's name as written
    environments: Mapping[str, str | None] = field(default_factory=dict, hash=False)  # with their connections
    env: str | None = None  # the environment whose keys have been applied
    connection: str | None = None  # an entry of connections.toml

    def accepted(self, kind: str, *names: Name) -> Acceptance | None:
        """The entry that accepts something of this kind about any of these objects."""
        for each in self.accept:
            if each.kind == kind and (not each.object or any(is_called(n, each.object) for n in names)):
                return each
        return None

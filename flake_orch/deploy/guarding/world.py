"""What a script is judged against: the live account, or what a project's files leave in place."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Self

from flake_orch.deploy.lineage import Usage, streams_seen, views_seen
from flake_orch.deploy.privileges import usable
from flake_orch.model import Context, Name, Project, Task
from flake_orch.model.names import quote
from flake_orch.sql.references.views import Views
from flake_orch.sql.retention import RETENTION, Path, declared_retention
from flake_orch.warehouse.connection import Connection, query
from flake_orch.warehouse.objects import list_objects
from flake_orch.warehouse.ownership import NATIVE, read_ownership
from flake_orch.warehouse.session import Session, session_context
from flake_orch.warehouse.show import Scope, account_time, scopes_in
from flake_orch.warehouse.streams import LiveStream
from flake_orch.warehouse.tasks import list_tasks

LEVELS = ("ACCOUNT", "DATABASE", "SCHEMA", "TABLE")


def show_path(path: Path) -> str:
    return ".".join(map(quote, path))


class World(ABC):
    """The judge edits `streams`, `views` and `tasks` as the script would."""

    context: Context
    project: Project
    streams: dict[Name, LiveStream]
    views: dict[Name, str]
    usage: Usage  # as things stand before the script
    now: datetime | None = None

    def copy(self) -> Self:
        other = copy(self)
        other.streams, other.views, other.tasks = dict(self.streams), dict(self.views), dict(self.tasks)
        return other

    def _use(self, connection: Connection | None = None, roles: Iterable[str | None] = ()) -> None:
        sources = {name: live.stream.source for name, live in self.streams.items() if live.stream}
        self.usage = Usage(dict(self.views), sources, self.project, connection, roles)

    @property
    def behind(self) -> Views:
        """The views and functions as the script has left them so far."""
        return Views(self.views, self.usage.functions.texts)

    def scheduler(self, root: Name) -> str:
        return NATIVE

    @cached_property
    def tasks(self) -> dict[Name, Task]:
        return self.read_tasks()

    @abstractmethod
    def read_tasks(self) -> dict[Name, Task]: ...

    @abstractmethod
    def exists(self, kind: str, path: Path) -> bool: ...

    @abstractmethod
    def retention(self, path: Path) -> dict[str, int]:
        """Those of RETENTION that are set at that very level."""


class Account(World):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.context, self.project = session_context(connection), Project()
        self.now = account_time(connection)
        self._listed: dict[tuple[str, Path], set[Path]] = {}

    def look(self, roles: Iterable[str | None]) -> list[str]:
        """Read the streams that any of the roles can see, and give the roles that cannot be used."""
        with Session(self.connection) as session:
            named = dict.fromkeys([session.home.role, *filter(None, roles)])
            unusable = [role for role in named if role and not usable(session, Context(role=role))]
            seeing = [role for role in named if role not in unusable]
            self.streams = streams_seen(session, seeing)
            self.views = views_seen(session, seeing)
        self._use(self.connection, seeing)
        return unusable

    def scheduler(self, root: Name) -> str:
        record = read_ownership(self.connection, root) if self.exists("SCHEMA", root[:2]) else None
        return record.scheduler if record else NATIVE

    def read_tasks(self) -> dict[Name, Task]:
        return {name: live.task for name, live in list_tasks(self.connection).items()}

    def exists(self, kind: str, path: Path) -> bool:
        outer = path[:-1]
        if (kind, outer) not in self._listed:
            found: set[Path] = set()
            if not outer or self.exists(LEVELS[len(outer)], outer):
                if len(path) == 3:
                    found = {key.name for key in list_objects(self.connection, kind, Scope(*outer))}
                else:
                    found = {tuple(filter(None, s)) for s in scopes_in(self.connection, Scope(*outer))}
            self._listed[kind, outer] = found
        return path in self._listed[kind, outer]

    def retention(self, path: Path) -> dict[str, int]:
        level = LEVELS[len(path)]
        if path and not self.exists(level, path):
            return {}
        rows = query(self.connection, f"SHOW PARAMETERS IN {level} {show_path(path)}")
        return {
            row["key"]: int(row["value"]) for row in rows if row["key"] in RETENTION and row["level"] == level
        }


class Files(World):
    def __init__(self, project: Project) -> None:
        project.require_valid()
        self.context, self.project = project.context, (project := project.whole)
        self._retention = declared_retention(project)
        self.streams = {stream.name: LiveStream(stream.name, stream) for stream in project.streams}
        self.views = {
            Name(*each.name): each.create.text for each in project.definitions if each.kind == "VIEW"
        }
        self._use()

    def read_tasks(self) -> dict[Name, Task]:
        """Files that never start a root say nothing of its state, so any task of theirs may be running."""
        return {
            task.name: replace(task, started=graph.started(task))
            for graph in self.project.graphs
            for task in graph.tasks
        }

    def exists(self, kind: str, path: Path) -> bool:
        known = [each.name for each in self.project.definitions if each.kind == kind or len(path) < 3]
        return any(name[: len(path)] == path for name in known)

    def retention(self, path: Path) -> dict[str, int]:
        return self._retention[path]

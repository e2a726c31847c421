"""A plan in the making: what each part of the planner reads, and where it leaves its remarks."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from flake_orch.deploy.lineage import Usage, streams_seen, views_seen
from flake_orch.deploy.planning.survey import Survey
from flake_orch.deploy.steps import Options
from flake_orch.model import Context, Name, Project
from flake_orch.model.project import Statement
from flake_orch.warehouse.connection import Connection
from flake_orch.warehouse.objects import Key
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import Scope, account_time
from flake_orch.warehouse.streams import LiveStream


@dataclass
class Draft:
    session: Session
    project: Project
    options: Options
    roles: list[str | None]
    live: Survey
    leftovers: list[Key] = field(default_factory=list)  # recorded as the project's, but gone from its files
    redefined: bool = False  # a view or a routine is replaced, so tasks may read other streams through it
    notes: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    scopes: dict[Scope, str | None] = field(default_factory=dict)  # as in Survey, once the plan has run

    @property
    def name(self) -> str:
        return self.project.settings.name or (self.project.root and self.project.root.name) or "unnamed"

    @cached_property
    def now(self) -> datetime:
        return account_time(self.session.connection)

    @cached_property
    def all_streams(self) -> dict[Name, LiveStream]:
        """The whole account's, since a stream may live far from its source."""
        return streams_seen(self.session, self.roles) | self.live.streams

    @cached_property
    def all_views(self) -> dict[Name, str]:
        return views_seen(self.session, self.roles)

    @cached_property
    def before(self) -> Usage:
        """What tasks use as the account stands."""
        sources = {name: live.stream.source for name, live in self.all_streams.items() if live.stream}
        return Usage(self.all_views, sources, Project(), self.session.connection, self.roles)

    @cached_property
    def after(self) -> Usage:
        """What they will use once the files are deployed."""
        files = self.project
        views = {Name(*each.name): each.create.text for each in files.definitions if each.kind == "VIEW"}
        sources = {**self.before.sources, **{stream.name: stream.source for stream in files.streams}}
        return Usage(self.all_views | views, sources, files, self.session.connection, self.roles)

    def as_reader(self, role: str | None) -> Connection:
        """The connection, under an object's owner where that is one of the roles that we looked through."""
        return self.session.as_role(role if role in self.roles else None)

    def pruned(self, kind: str) -> list[Key]:
        return [key for key in self.leftovers if key.kind == kind and self.options.prune]

    def context_of(self, statement: Statement, role: str | None = None) -> Context:
        """Where to run one of the files' statements, so that its unqualified names mean the same."""
        context = statement.context
        where = context[:2] if Scope(*context[:2]) in self.scopes else (None, None)
        return Context(*where, role=role or context.role)

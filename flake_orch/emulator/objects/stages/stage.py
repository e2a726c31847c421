"""Stages and pipes in the catalog."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar, cast

from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.objects.stages.files import StagedFile, Store
from flake_orch.emulator.objects.stages.options import Options, render_options
from flake_orch.emulator.objects.tables.maintained import MaintainedTable
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.stored import Stored
from flake_orch.emulator.storage.tables import comment_ddl
from flake_orch.model import Name
from flake_orch.model.names import quote


@dataclass(eq=False, kw_only=True)
class Stage(Stored):
    kind: ClassVar[str] = "STAGE"
    namespace: ClassVar[str] = "STAGE"

    options: Options = field(default_factory=dict)  # as given, without secrets
    has_credentials: bool = False
    store: Store | None = None  # an internal stage's own files
    directory: MaintainedTable | None = (
        None  # the directory table, which a stream on the stage follows (S-KIND-2)
    )
    listed: dict[str, StagedFile] = field(default_factory=dict)  # what the directory table holds

    @property
    def url(self) -> str:
        return str(self.options.get("URL", ""))

    def ddl(self) -> str:
        head = f"create or replace stage {quote(self.name.name)} {render_options(self.options)}"
        return f"{head.rstrip()}{comment_ddl(self.comment)};"

    def clone(self, session: Session, name: Name) -> Stage | None:
        """Snowflake leaves internal stages out."""
        if not self.url:
            return None
        directory = self.directory and cast("MaintainedTable", session.reading().copy(self.directory, name))
        number = next(session.catalog.ids)
        return replace(self, name=name, id=number, directory=directory, listed=dict(self.listed))

    def release(self, storage: Storage) -> None:
        if self.directory:
            self.directory.release(storage)


@dataclass(eq=False, kw_only=True)
class Pipe(Object):
    kind: ClassVar[str] = "PIPE"
    namespace: ClassVar[str] = "PIPE"

    definition: str  # the COPY statement
    options: Options = field(default_factory=dict)
    external: bool = False
    paused: bool = False
    queue: dict[str, float] = field(default_factory=dict)  # the keys of files to load, and when they came
    seen: dict[str, float] = field(default_factory=dict)  # those that it has tried, and when
    error: str | None = None

    def ddl(self) -> str:
        head = f"create or replace pipe {quote(self.name.name)} {render_options(self.options)}"
        return f"{head.rstrip()}{comment_ddl(self.comment)} as {self.definition};"

    def clone(self, session: Session, name: Name) -> Pipe | None:
        """Only one that reads an external stage is cloned, and the clone is paused."""
        if not self.external:
            return None
        return replace(self, name=name, id=next(session.catalog.ids), paused=True, queue={}, seen={})

"""A stream is an offset into its source's versions (S-DDL-1)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from flake_orch.emulator.core.catalog import EXTENSION, RETENTION, Catalog, Object
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.objects.streams.feeds import Feed
from flake_orch.emulator.query.relations import Changes
from flake_orch.emulator.sessions.session import Read, Session
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.snapshot import Snapshot
from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import SqlError
from flake_orch.model import Name, Stream, StreamMode
from flake_orch.model.names import quote
from flake_orch.sql.syntax.tokens import string_literal


@dataclass(eq=False, kw_only=True)
class StreamObject(Changes):
    kind: ClassVar[str] = "STREAM"

    feed: Feed
    mode: StreamMode
    show_initial_rows: bool = False
    pinned: bool | None = None  # what a scenario has told the has-data check to answer

    def __post_init__(self) -> None:
        for table in self.tables:
            table.streams.add(self)

    @property
    def source(self) -> Object:
        return self.feed.source

    @property
    def tables(self) -> list[Table]:
        """The tables whose commits can give it data."""
        return self.feed.tables

    @property
    def fields(self) -> list[Field]:
        return self.feed.fields

    @property
    def definition(self) -> Stream:
        source = self.source
        return Stream(
            self.name, source.name, source.kind, self.mode, self.show_initial_rows, comment=self.comment
        )

    def ddl(self) -> str:
        return (
            f"create or replace stream {quote(self.name.name)} "
            f"on {self.source.kind.lower()} {self.source.name}"
            + ("" if self.mode is StreamMode.DEFAULT else f" {self.mode.lower()} = true")
            + (" show_initial_rows = true" if self.show_initial_rows else "")
            + (f" comment = {string_literal(self.comment)};" if self.comment else ";")
        )

    def clone(self, session: Session, name: Name) -> StreamObject:
        """S-DDL-3."""
        offset, initial = session.position(self)
        return replace(self, name=name, id=next(session.catalog.ids), offset=offset, initial=initial)

    def release(self, storage: Storage) -> None:
        for table in self.tables:
            table.streams.discard(self)

    def stale_after(self, catalog: Catalog) -> float:
        """S-STALE-1, S-STALE-3. The strictest of a view's tables decides."""
        kept = (max(catalog.retention(t, key) for key in (RETENTION, EXTENSION)) for t in self.tables)
        return self.renewed + min(kept)

    @property
    def dropped_part(self) -> Object | None:
        """S-SRC-1, S-VIEW-3: what is made anew under the same name does not count."""
        return next((each for each in self.feed.parts if each.dropped is not None), None)

    def is_stale(self, catalog: Catalog) -> bool:
        purged = any(self.offset.commits < table.retained_since.commits for table in self.tables)
        return purged or catalog.clock.now >= self.stale_after(catalog)

    def check_readable(self, catalog: Catalog) -> None:
        if gone := self.dropped_part:
            message = f"Base table '{gone.name}' dropped, cannot read from stream '{self.name.name}'"
            raise SqlError(message, 91901, "22000")
        if self.is_stale(catalog):  # S-STALE-4
            raise SqlError(f"Stream '{self.name}' is stale, and must be recreated.", 91902, "22000")
        self.feed.check_tracked(self.offset)

    def has_data(self, session: Session) -> bool:
        """By commit numbers alone, so it can be true of an empty stream (S-HAS-1)."""
        catalog = session.catalog
        if self.pinned is not None:
            self.renewed = catalog.clock.now
            return self.pinned
        self.check_readable(catalog)
        offset, initial = session.position(self)
        found = self._changed_since(offset)
        if initial and not found:
            found = bool(session.storage.run(f"{self.feed.initial_rows(offset, session)} LIMIT 1"))
        if session.held and not found:
            found = any(table in session.held.written for table in self.tables)
        if not found:  # S-STALE-2
            self.renewed = catalog.clock.now
        return found

    def rows(self, read: Read) -> str:
        self.check_readable(read.session.catalog)
        since, initial = read.session.position(self)
        return self.between(since, read.end(self), initial, read.session)

    def between(self, since: Snapshot, until: Snapshot, initial: bool, session: Session | None = None) -> str:
        if initial:
            return self.feed.initial_rows(since, session)
        return self.feed.changes(since, until, self.mode is not StreamMode.DEFAULT, session)

    def _changed_since(self, offset: Snapshot) -> bool:
        if self.mode is StreamMode.DEFAULT:
            return any(table.changed > offset.commits for table in self.tables)
        return any(table.appended > offset.commits for table in self.tables)

"""Where streams and CHANGES get their rows."""

from __future__ import annotations

from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.result import Field
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.duck import identifier
from flake_orch.emulator.storage.snapshot import Snapshot
from flake_orch.emulator.storage.tables import CHANGE_FIELDS, ROW, Table, metadata, net
from flake_orch.errors import SqlError


class Feed:
    """The changes of a table, as DuckDB queries."""

    def __init__(self, source: Object, tables: list[Table]) -> None:
        self.source = source
        self.tables = tables
        self.parts = [source, *tables]  # it is bound to these objects, not to their names (S-SRC-1, S-SRC-3)

    @property
    def fields(self) -> list[Field]:
        return [*self.tables[0].fields, *CHANGE_FIELDS]

    def track(self, session: Session) -> None:
        """Turn change tracking on (S-DDL-1)."""
        for table in self.tables:
            table.tracked_since = table.tracked_since or session.transactions.mark()

    def untracked(self, since: Snapshot) -> Table | None:
        """A table that has not been tracked all the time."""
        for table in self.tables:
            if not table.tracked_since or since.commits < table.tracked_since.commits:
                return table
        return None

    def check_tracked(self, since: Snapshot) -> None:
        """S-DDL-4."""
        if table := self.untracked(since):
            message = "Change tracking is not enabled or has been missing for the time range requested"
            raise SqlError(f"{message} on table '{table.name.name}'.", 91930, "22000")

    def changes(self, since: Snapshot, until: Snapshot, append_only: bool, session: Session | None) -> str:
        (table,) = self.tables
        append_only = append_only or table.only_grew(since)
        delta = table.delta(since, until, append_only)
        rows, is_update = (delta, "false") if append_only else (net(delta, table.stored), "_update")
        return f"SELECT {table.named}, {metadata('_n', is_update, self._row_id('_id'))} FROM ({rows})"

    def initial_rows(self, at: Snapshot, session: Session | None) -> str:
        """S-INIT-1."""
        row = identifier(ROW)
        columns = f"* EXCLUDE ({row}), {metadata('1', 'false', self._row_id(row))}"
        return f"SELECT {columns} FROM ({self.tables[0].rows(at, identity=True)})"

    def _row_id(self, identity: str) -> str:
        """A stage's directory table has none (S-META-2)."""
        return self.source.row_id(identity) if isinstance(self.source, Table) else "''"

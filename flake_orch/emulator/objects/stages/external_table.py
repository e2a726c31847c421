"""External tables. A refresh copies in the records of the files that it registers (S-KIND-1)."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from flake_orch.emulator.core import errors, variant
from flake_orch.emulator.core.result import Field, Result, Row
from flake_orch.emulator.core.types import VARIANT
from flake_orch.emulator.objects.stages.files import StagedFile, Store
from flake_orch.emulator.objects.stages.loading.scan import METADATA, read_records
from flake_orch.emulator.objects.stages.locations import locate
from flake_orch.emulator.objects.stages.options import Options
from flake_orch.emulator.objects.stages.staging import LISTENERS, Staging
from flake_orch.emulator.objects.tables.maintained import MaintainedTable
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.snapshot import Snapshot
from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import Unsupported
from flake_orch.model import Name

STORED = [*METADATA[:2], Field("VALUE", VARIANT)]  # the user's columns are virtual ones on these


@dataclass(eq=False, kw_only=True)
class ExternalTable(MaintainedTable):
    kind: ClassVar[str] = "EXTERNAL TABLE"

    location: str
    stage: Name
    store: Store
    pattern: str | None
    format: Options
    auto_refresh: bool
    text: str  # the statement that made it
    registered: dict[str, StagedFile] = field(default_factory=dict)

    def ddl(self) -> str:
        return f"{self.text};"

    def clone(self, session: Session, name: Name) -> None:
        """Snowflake leaves them out."""

    def copy(self, storage: Storage, rows: str, born: Snapshot, name: Name, number: int) -> Table:
        raise errors.compilation("External tables cannot be cloned.")

    def delta(self, since: Snapshot, until: Snapshot, append_only: bool) -> str:
        """Removed files are ignored, even those that came after the offset."""
        return f"SELECT * FROM ({super().delta(since, until, append_only=False)}) WHERE _n = 1"

    def refresh(self, session: Session, subpath: str = "") -> Result:
        location = locate(session, self.location, self.context).readable()
        files = {file.key: file for file in location.files(self.pattern)}
        return self.register(session, self.registered, files, location.key(subpath), self._records)

    def _records(self, key: str, file: StagedFile) -> Iterator[Row]:
        for number, record in enumerate(read_records(file, self.format), 1):
            if record.error:
                raise Unsupported(f"an external table on the malformed file '{file.key}' ({record.error})")
            fields = {f"c{index}": each for index, each in enumerate(record.values, 1) if each is not None}
            yield key, number, variant.dumps(fields if self.format["TYPE"] == "CSV" else record.values[0])


def _auto_refresh(engine: Engine, store: Store, landed: list[StagedFile]) -> None:
    for table in engine.catalog.each(ExternalTable):
        if table.auto_refresh and table.store is store:
            text = f"ALTER EXTERNAL TABLE {table.name} REFRESH"
            engine.service(Staging).in_background(table.name, text, table.refresh)


LISTENERS.append(_auto_refresh)

"""How much one statement may read from staged files, all of which is held in memory."""

from __future__ import annotations

from flake_orch.emulator.objects.stages.files import MAX_FILE
from flake_orch.errors import Unsupported

MAX_RECORDS = 1_000_000
MAX_FIELDS = 10_000_000


class Intake:
    def __init__(self) -> None:
        self._size = self._records = self._fields = 0

    def add(self, file: str, size: int = 0, records: int = 0, fields: int = 0) -> None:
        self._size += size
        self._records += records
        self._fields += fields
        if self._size > MAX_FILE:
            limit = f"{MAX_FILE >> 20} MB"
        elif self._records > MAX_RECORDS:
            limit = f"{MAX_RECORDS:,} records"
        elif self._fields > MAX_FIELDS:
            limit = f"{MAX_FIELDS:,} fields"
        else:
            return
        raise Unsupported(f"reading '{file}', which takes this statement past the limit of {limit}")

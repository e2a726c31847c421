"""Stopping DuckDB in the middle of a statement, where that is safe."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence

from flake_orch.emulator.core.result import Row
from flake_orch.emulator.storage.duck import Storage

# A user's query or DML is one atomic statement. A rollback or a change of layout takes several.
_ATOMIC = re.compile(r"[\s(]*(?:SELECT|WITH|INSERT|FROM|CREATE [\w ]+ AS)\b")


class InterruptibleStorage(Storage):
    def __init__(self) -> None:
        self._running = ""
        self._guard = threading.Lock()
        super().__init__()

    def run(self, sql: str, parameters: Sequence[object] | None = None) -> list[Row]:
        outer, self._running = self._running, sql
        try:
            return super().run(sql, parameters)
        finally:
            with self._guard:
                self._running = outer

    def interrupt(self) -> None:
        """For any thread. DuckDB forgets an interrupt that comes too early, so callers repeat it."""
        with self._guard:
            if _ATOMIC.match(self._running):
                self.db.interrupt()

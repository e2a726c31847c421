"""Catalog objects that hold something in DuckDB."""

from __future__ import annotations

from dataclasses import dataclass

from flake_orch.emulator.core.catalog import Catalog, Object
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.snapshot import Snapshot


@dataclass(eq=False, kw_only=True)
class Stored(Object):
    def release(self, storage: Storage) -> None:
        """Free what it holds: it was dropped, and can no longer be restored."""


@dataclass(eq=False, kw_only=True)
class Offset(Stored):
    """A stream, as far as transactions know it: a point in its tables' history, which a commit can move."""

    offset: Snapshot
    renewed: float  # when it was last consumed, or found empty
    initial: bool = False  # SHOW_INITIAL_ROWS, until first consumed

    def is_stale(self, catalog: Catalog) -> bool:
        raise NotImplementedError

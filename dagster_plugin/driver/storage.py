"""An instance in memory that can be emptied, which costs far less than making another."""

from __future__ import annotations

import sqlite3
from functools import cache
from pathlib import Path
from typing import Any

from dagster import DagsterInstance
from sqlalchemy import create_engine
from sqlalchemy.pool import QueuePool

# Dagster looks at its schema before nearly every query.
_ABOUT_THE_SCHEMA = ("has_run_stats_index_cols", "has_backfill_id_column", "has_built_index", "has_table")


class Storage:
    def __init__(self, home: Path) -> None:
        self.instance = DagsterInstance.ephemeral(str(home))
        self._copies: list[tuple[Any, sqlite3.Connection]] = []
        parts: list[Any] = [self.instance.run_storage, self.instance.event_log_storage]
        for part in parts:
            # Its own engine connects anew for each query.
            shared = {"check_same_thread": False}
            part._engine = create_engine(
                part._engine.url, poolclass=QueuePool, max_overflow=-1, connect_args=shared
            )
            for name in set(_ABOUT_THE_SCHEMA) & set(dir(part)):
                setattr(part, name, cache(getattr(part, name)))
            live, empty = part._engine.raw_connection(), sqlite3.connect(":memory:")
            live.backup(empty)
            self._copies.append((live, empty))

    def empty(self) -> None:
        for live, empty in self._copies:
            empty.backup(live.dbapi_connection)

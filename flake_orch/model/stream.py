"""A stream's definition."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from flake_orch.errors import Source
from flake_orch.model.names import Name
from flake_orch.model.task import Label


class StreamMode(StrEnum):
    DEFAULT = "DEFAULT"
    APPEND_ONLY = "APPEND_ONLY"
    INSERT_ONLY = "INSERT_ONLY"


@dataclass(frozen=True)
class Stream:
    name: Name
    source: Name
    source_type: str = "TABLE"  # or VIEW, STAGE, DYNAMIC TABLE, EXTERNAL TABLE, EVENT TABLE
    mode: StreamMode = StreamMode.DEFAULT
    show_initial_rows: bool = False
    at: str | None = None  # the AT or BEFORE clause, as written
    comment: str | None = None
    owner: str | None = None
    labels: tuple[Label, ...] = field(default=(), compare=False)
    defined_at: Source | None = field(default=None, compare=False)

"""Mail and notifications. Nothing leaves the process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Message:
    """Mail or a notification that a real account would have sent."""

    time: float
    integration: str
    kind: str  # EMAIL, USER_TASK_FAILED or GRAPH_SUCCEEDED
    content: Mapping[str, Any]


class Outbox(list[Message]):
    """In the order of sending."""

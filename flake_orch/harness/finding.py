"""A fault of the pipeline itself, which it would have on any scheduler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from flake_orch.model import Name

LOST_CHANGES = "lost-changes"


@dataclass(frozen=True)
class Finding:
    kind: str  # lost-changes, race, never-consumed, stale, task-error or expectation
    message: str
    objects: tuple[Name, ...] = ()
    cure: str | None = None
    accepted: str | None = None  # the reason that flake-orch.toml gives

    @property
    def identity(self) -> object:
        """The same for one fault, whenever and in whichever scenario it shows."""
        return self.kind, self.objects or self.message

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "objects": [str(name) for name in self.objects]}

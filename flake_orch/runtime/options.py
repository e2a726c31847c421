"""What a user decides when moving a graph to an orchestrator."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from flake_orch.model import Name, Project
from flake_orch.model.names import is_called

# What only a run can find out, and the user can accept beforehand.
UNSEEN_ROOT, INHERITED_RETRIES, GROUP_RETRY = "unseen-root", "inherited-retries", "group-retry"


@dataclass(frozen=True)
class Options:
    warehouse: str | None = None  # for serverless tasks; else the connection's
    role: str | None = None  # in place of the tasks' owner
    accept: tuple[str, ...] = ()  # changes of meaning, each as `code` or `code:TASK`

    @classmethod
    def of(cls, project: Project, warehouse: str | None, role: str | None, accept: Iterable[str]) -> Options:
        """With what flake-orch.toml accepts, since a run does not have the project."""
        listed = (f"{each.kind}:{each.object or ''}" for each in project.settings.accept)
        return cls(warehouse, role, (*([accept] if isinstance(accept, str) else accept), *listed))

    def accepts(self, code: str, task: Name) -> bool:
        pairs = (each.partition(":") for each in self.accept)
        return any(given == code and (not name or is_called(task, name)) for given, _, name in pairs)

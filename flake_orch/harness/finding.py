"""A fault of the pipeline itself, which it would have on any scheduler."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from flake_orch.errors import Source
from flake_orch.model import Name

LOST_CHANGES, DOUBLED_CHANGES, TASK_ERROR = "lost-changes", "doubled-changes", "task-error"
NEVER_CONSUMED = "never-consumed"
Needs = Literal["always", "failure", "arrival", "overlap"]
_NEEDS = {
    "always": "nothing unusual",
    "failure": "one failure",
    "arrival": "a change that arrives during a run",
    "overlap": "two runs or branches at once",
}


class Evidence(NamedTuple):
    row: str
    table: Name  # where it is missing or doubled
    statement: str
    source: Source | None


@dataclass(frozen=True)
class Finding:
    kind: str  # lost-changes, doubled-changes, race, never-consumed, stale, task-error or expectation
    message: str
    objects: tuple[Name, ...] = ()
    cure: str | None = None
    accepted: str | None = None  # the reason that flake-orch.toml gives
    needs: Needs = "always"
    evidence: Evidence | None = None
    scenario: str | None = None  # a file that replays the experiment which showed it

    @property
    def identity(self) -> object:
        """The same for one fault, whenever and in whichever scenario it shows."""
        if self.evidence and self.kind != TASK_ERROR:
            return self.kind, self.evidence.table
        return self.kind, self.objects or self.message

    def details(self) -> list[str]:
        """Lines for under the message."""
        if not (seen := self.evidence):
            return []
        place = f"{seen.source}: " if seen.source else ""
        return [f"row: {seen.row}", f"statement: {place}{seen.statement}", f"needs: {_NEEDS[self.needs]}"]

    def to_json(self) -> dict[str, Any]:
        evidence: dict[str, object] | None = None
        if seen := self.evidence:
            file, line = seen.source or (None, None)
            evidence = {"row": seen.row, "table": str(seen.table), "statement": seen.statement}
            evidence |= {"file": file, "line": line}
        return {**vars(self), "objects": [str(name) for name in self.objects], "evidence": evidence}

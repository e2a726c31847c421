"""A cutover's plan and outcome, as the user sees them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from flake_orch.migrate.cutover.account import Journal
from flake_orch.migrate.cutover.remote import Remote
from flake_orch.model import Graph, Name
from flake_orch.warehouse.ownership import Ownership


@dataclass(frozen=True)
class Cutover:
    """A plan and, once it is carried out, what came of it."""

    graph: Graph = field(repr=False)
    to: str
    remotes: Mapping[str, Remote] = field(repr=False)
    record: Ownership | None  # as it was found
    journal: Journal | None  # None: there is nothing to do
    states: Mapping[Name, bool]  # of the children, to be kept
    steps: tuple[str, ...] = ()
    before: tuple[str, ...] = ()  # what only the user can vouch for
    after: tuple[str, ...] = ()  # what is then left for the user to do
    notes: tuple[str, ...] = ()
    refusals: tuple[str, ...] = ()
    done: bool = False
    missed_tick: str | None = None  # the tick that fell in the gap
    last_success: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "graph": str(self.graph.root.name),
            "from": self.journal.sources[0] if self.journal and self.journal.sources else None,
            "to": self.to,
            "pending": bool(self.journal) and not self.done,
            "done": self.done,
            "steps": self.steps,
            "by_hand": {"before": self.before, "after": self.after},
            "states": {str(name): "started" if on else "suspended" for name, on in self.states.items()},
            "missed_tick": self.missed_tick,
            "last_success": self.last_success,
            "notes": self.notes,
            "refusals": self.refusals,
        }

    def describe(self) -> Iterator[str]:
        root = self.graph.root.name
        if self.journal is None or self.done:
            yield f"{root} {'now' if self.done else 'already'} belongs to the {self.to} scheduler."
        else:
            yield f"Cutover of {root} to {self.to}:"
            yield from (f"  {number}. {step}" for number, step in enumerate(self.steps, 1))
            yield from (f"by hand, first: {line}" for line in self.before)
        yield from (f"by hand, afterwards: {line}" for line in self.after)
        yield from (f"note: {note}" for note in self.notes)
        yield from (f"refused: {refusal}" for refusal in self.refusals)

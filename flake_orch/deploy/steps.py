"""A plan: labelled steps, each with its exact SQL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from flake_orch.model import Context, Graph, Name, Project
from flake_orch.sql.redaction import redact
from flake_orch.warehouse.ownership import Ownership
from flake_orch.warehouse.session import use_statements

FORMAT = 1


class Risk(StrEnum):
    SAFE = "SAFE"
    EXPENSIVE = "EXPENSIVE"  # costs warehouse time
    DESTRUCTIVE = "DESTRUCTIVE"  # removes something that the files or Time Travel can bring back
    UNRECOVERABLE = "UNRECOVERABLE"  # loses a stream's changes
    UNKNOWN = "UNKNOWN"  # SQL that `guard` cannot see into


class Phase(StrEnum):
    """What a step means for its graphs, should the apply stop there."""

    RECORD = "record"
    SUSPEND = "suspend"
    WAIT = "wait"
    CHANGE = "change"
    RESUME = "resume"
    VERIFY = "verify"
    CLOSE = "close"


class Held(NamedTuple):
    """A graph's record. Whoever finds it changed has lost the graph to another apply, or a cutover."""

    root: Name
    record: Ownership | None
    role: str | None  # one that can see it


@dataclass(frozen=True)
class PlanStep:
    object: str
    reason: str
    sql: str | None = field(default=None, repr=False)  # None: a wait or a check
    risk: Risk = Risk.SAFE
    context: Context = field(default=Context())
    phase: Phase = Phase.CHANGE
    refusal: str | None = None  # why it may not run, and what to do
    bookkeeping: bool = False  # it only keeps our own records, so it is no pending change
    optional: bool = False  # its failure is a warning
    alters: tuple[Name, ...] = ()  # the objects, other than tasks, whose users it bears on
    pending: int | None = None  # the changes that a stream held when this was planned
    drained: tuple[str, ...] = ()  # counts that were 0 when this was planned, and still have to be
    leaves: Held | None = None  # the record that it writes
    graphs: frozenset[int] = frozenset()  # indexes into Plan.graphs

    def to_json(self) -> dict[str, Any]:
        return {
            "risk": self.risk,
            "object": self.object,
            "reason": self.reason,
            "role": self.context.role,
            "sql": self.sql and redact(self.sql),
            "pending": self.pending,
            "refusal": self.refusal,
        }


@dataclass(frozen=True)
class GraphChange:
    """Tasks that are linked now or will be, and so stop and start together."""

    states: Mapping[Name, bool]  # as they are to be left
    in_service: tuple[Name, ...]  # the tasks to name if a failure leaves them suspended
    owner: str | None
    wait_for: Sequence[tuple[Graph, str]]  # those whose runs must end first, each with its scheduler
    # Back into service while nothing has changed; None if something already has.
    undo: tuple[PlanStep, ...] | None
    held: Held | None = None  # as planned, if the graph is to be stopped


@dataclass(frozen=True)
class Options:
    prune: bool = False
    discard_streams: tuple[str, ...] = ()
    scheduler: str | None = None  # None: whichever owns each graph now, else native


@dataclass(frozen=True)
class Plan:
    project: Project = field(repr=False)
    options: Options
    account: str
    role: str | None
    fingerprint: str  # of the steps, and of the live objects that they were worked out from
    steps: tuple[PlanStep, ...]
    graphs: tuple[GraphChange, ...]
    owners: Mapping[Name, str | None]  # of each task, afterwards
    notes: tuple[str, ...]
    obstacles: tuple[str, ...]  # refusals that belong to no one step

    @property
    def pending(self) -> bool:
        return any(not step.bookkeeping for step in self.steps)

    @property
    def refusals(self) -> tuple[str, ...]:
        return (*self.obstacles, *(step.refusal for step in self.steps if step.refusal))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "account": self.account,
            "fingerprint": self.fingerprint,
            "options": vars(self.options),
            "pending": self.pending,
            "steps": [step.to_json() for step in self.steps if self.pending],
            "records": [step.to_json() for step in self.steps if not self.pending],
            "on_failure": [step.to_json() for graph in self.graphs for step in graph.undo or ()],
            "owners": {str(name): owner for name, owner in self.owners.items()},
            "notes": self.notes,
            "refusals": self.refusals,
        }

    def describe(self, records: bool = False) -> Iterator[str]:
        """The plan as lines of text. Without `records`, a plan that changes nothing leaves out our own."""
        current = Context(role=self.role)
        for step in self.steps if self.pending or records else ():
            yield f"{step.risk:<13} {step.object}: {step.reason}"
            if step.sql:
                uses, current = use_statements(
                    current, step.context._replace(role=step.context.role or self.role)
                )
                yield from (
                    f"    {line}" for sql in (*uses, redact(step.sql)) for line in f"{sql};".splitlines()
                )
        by_owner: dict[str | None, list[str]] = {}
        for name, owner in self.owners.items():
            by_owner.setdefault(owner, []).append(str(name))
        yield from (f"Tasks owned by {owner}: {', '.join(names)}" for owner, names in by_owner.items())
        yield from (f"note: {note}" for note in self.notes)
        yield from (f"refused: {refusal}" for refusal in self.refusals)
        if not (self.pending or self.refusals):
            yield "No changes: the account matches the files."

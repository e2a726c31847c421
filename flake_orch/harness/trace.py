"""What was observed of one scenario on one backend. Times are seconds from the scenario's start."""

from __future__ import annotations

import bisect
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from flake_orch.harness.scenario import During, span
from flake_orch.model import Context, Name, Value

SUCCEEDED, FAILED, SKIPPED, CANCELLED = "SUCCEEDED", "FAILED", "SKIPPED", "CANCELLED"

# From the scheduler's own records.


class Run(NamedTuple):
    task: Name
    state: str
    start: float
    end: float
    message: str | None = None


class GraphRun(NamedTuple):
    """One attempt. Tasks that were never scheduled, or that an earlier attempt settled, have no run."""

    root: Name
    state: str
    start: float
    end: float
    runs: tuple[Run, ...]
    attempt: int = 1


# From the emulator's side of the connection.


@dataclass(eq=False)
class Step:
    """One statement of an execution, at whatever depth of blocks and procedures."""

    number: int
    text: str
    filled: str  # the text with its binds and variables filled in
    context: Context
    in_transaction: bool
    counts: dict[str, int] = field(
        default_factory=dict
    )  # by result column, such as "number of rows inserted"
    error: tuple[int, str] | None = None

    def is_of(self, written: str) -> bool:
        """An expression runs inside a SELECT of the emulator's own."""
        inside = f"SELECT ({written.removeprefix('SELECT ')}\n"
        return self.text.startswith(inside) or written.split() == self.text.split()


@dataclass(eq=False)
class Execution:
    """One execution of a task's body."""

    task: Name
    start: float
    context: Context
    parameters: Mapping[str, Value]
    number: int = 0
    end: float | None = None
    errno: int | None = None
    error: str | None = None
    caused: bool = False  # the scenario made it fail or time out
    stumble: str | None = None  # the error of its first failed statement, even if a handler caught that
    left_open: bool = False  # it ended inside a transaction
    steps: list[Step] = field(default_factory=list)


class Batch(NamedTuple):
    """The changes that one read of a stream gave."""

    stream: Name
    inserts: int
    updates: int
    deletes: int
    fingerprint: int

    @property
    def size(self) -> int:
        return self.inserts + self.updates + self.deletes

    def __str__(self) -> str:
        kinds = {"insert": self.inserts, "update": self.updates, "delete": self.deletes}
        return ", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in kinds.items() if n) or "nothing"


@dataclass(eq=False)
class Write:
    """One DML statement that succeeded."""

    execution: Execution | None  # None for a scenario's event
    text: str
    filled: str  # the text with its binds and variables filled in
    context: Context
    transaction: int
    batches: tuple[Batch, ...]
    counts: dict[str, int] = field(
        default_factory=dict
    )  # by result column, such as "number of rows inserted"
    tables: dict[Name, bool] = field(default_factory=dict)  # that its transaction wrote; True if temporary
    committed: float | None = None


class Consumption(NamedTuple):
    write: Write
    batch: Batch
    at: float

    @property
    def task(self) -> Name | None:
        return self.write.execution.task if self.write.execution else None

    def __str__(self) -> str:
        return f"{self.task or 'an event'} consumed {self.batch} from {self.batch.stream} at {span(self.at)}"


class Contents(NamedTuple):
    columns: tuple[str, ...]
    rows: str  # JSON: sorted rows of texts


@dataclass
class Trace:
    complete: bool = False  # played to its end, and so fit to compare
    graph_runs: list[GraphRun] = field(default_factory=list)
    suspended: set[Name] = field(default_factory=set)  # the roots that would start no run at the end
    executions: list[Execution] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    has_data: dict[Name, list[tuple[float, bool]]] = field(
        default_factory=dict
    )  # each stream's changes of state
    failed_refreshes: dict[Name, tuple[int, str]] = field(default_factory=dict)  # each one's first error
    stale: list[Name] = field(default_factory=list)
    tables: dict[Name, Contents] = field(default_factory=dict)
    unmet: list[str] = field(default_factory=list)  # expectations
    gaps: list[str] = field(default_factory=list)  # what could not be emulated or observed
    notes: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)  # what had to be supposed of the user's code
    written: Counter[tuple[Name, Name]] = field(default_factory=Counter)  # rows, by task and table
    # Where a user's schedule and its root's first differ.
    departures: dict[Name, list[datetime]] = field(default_factory=dict)
    happened: list[tuple[float, During]] = field(default_factory=list)  # when each `during` event did
    started: dict[Name, list[tuple[float, float]]] = field(
        default_factory=dict
    )  # native only: when each root was

    def consumptions(self) -> list[Consumption]:
        """Each committed batch that held changes, once a transaction, in order of commit."""
        found: dict[tuple[int, Name], Consumption] = {}
        for write in self.writes:
            for batch in write.batches:
                if batch.size and write.committed is not None:
                    found.setdefault(
                        (write.transaction, batch.stream), Consumption(write, batch, write.committed)
                    )
        return sorted(found.values(), key=lambda each: each.at)

    def pending(self, stream: Name, at: float) -> bool:
        states = self.has_data.get(stream, [])
        index = bisect.bisect_right(states, at, key=lambda state: state[0])
        return bool(index) and states[index - 1][1]

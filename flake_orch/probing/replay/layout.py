"""One run of a graph, as the account had it and as the emulator will.

The emulator starts a task the instant that its parents end. So the time that a task queued is counted
into its duration, and it ends when it ended on the account.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from flake_orch.harness.trace import GraphRun, Run
from flake_orch.model import Graph, Name, OverlapPolicy
from flake_orch.warehouse.history import MANUAL, SKIPPED, TaskRun, graph_state

STEP = 0.125  # seconds. Its multiples are exact as floats, so instants that should coincide do


class Slot(NamedTuple):
    """A row, with its times on the emulator. All times here are seconds since the epoch."""

    row: TaskRun
    start: float
    end: float

    @property
    def ran(self) -> bool:
        return self.row.state != SKIPPED


def ended(row: TaskRun) -> float:
    return (row.completed or row.scheduled).timestamp()


@dataclass(eq=False)
class Observed:
    """A graph run with all its attempts."""

    graph: Graph
    rows: list[TaskRun]  # by attempt, each after its parents
    due: float  # its tick, or when it was asked for
    start: float = 0  # on the emulator
    slots: list[Slot] = field(default_factory=list)

    @property
    def manual(self) -> bool:
        return self.rows[0].origin == MANUAL

    @property
    def began(self) -> float:
        """When the account began its work."""
        return (self.rows[0].started or self.rows[0].completed or self.rows[0].scheduled).timestamp()

    @property
    def queued(self) -> float:
        """How long its tasks waited for Snowflake, and it for the run before."""
        waits = (slot.row.started.timestamp() - slot.start for slot in self.slots if slot.row.started)
        return sum(max(each, 0) for each in waits) + self.start - self.due

    def blocking(self) -> list[Slot]:
        """Those that keep another run from starting (T-OVERLAP)."""
        root = self.graph.root
        if root.overlap_policy is OverlapPolicy.NO_OVERLAP or root.is_triggered:
            return self.slots
        by_root = root.overlap_policy is OverlapPolicy.ALLOW_CHILD_OVERLAP
        return [each for each in self.slots if by_root and each.row.task == root.name]

    @property
    def free(self) -> float:
        """When another may start."""
        return max((each.end for each in self.blocking()), default=self.start)

    def blocks(self, instant: float) -> bool:
        return any(each.start <= instant < each.end for each in self.blocking())

    def lay_out(self, by: float = math.inf, outlast: float | None = None) -> None:
        """With `by`, hurry it so as to be free by then. With `outlast`, keep it busy at that instant."""
        working = [each for each in self.blocking() if each.ran]
        last = max(working, key=lambda each: each.end).row if outlast and working else None
        hurried = [each.row for each in working]
        cap = by - STEP * len(self.rows)
        self.slots, opening = [], self.start
        ends: dict[Name, float] = {}
        for row in self.rows:
            if self.slots and row.attempt != self.slots[-1].row.attempt:
                opening, ends = max(ends.values()), {}
            task = self.graph.by_name[row.task]
            start = max(
                [opening, *(end for name, end in ends.items() if task.finalizes or name in task.after)]
            )
            end = round(ended(row) / STEP) * STEP
            end = (outlast or 0) + STEP if row is last else min(end, cap) if row in hurried else end
            ends[row.task] = start if row.state == SKIPPED else max(end, start + STEP)
            self.slots.append(Slot(row, start, ends[row.task]))

    def attempts(self, zero: float) -> list[GraphRun]:
        found, root = [], self.graph.root.name
        for number in dict.fromkeys(row.attempt for row in self.rows):
            slots = [each for each in self.slots if each.row.attempt == number]
            runs = tuple(Run(row.task, row.state, start - zero, end - zero) for row, start, end in slots)
            state = graph_state(root, [row for row in self.rows if row.attempt <= number])
            found.append(GraphRun(root, state, runs[0].start, max(each.end for each in runs), runs, number))
        return found

"""Where the account departs from the emulator, and which of our rules that breaks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from flake_orch.harness.compare.runs import started_at
from flake_orch.harness.trace import GraphRun, Trace
from flake_orch.model import Name, OverlapPolicy, Task
from flake_orch.model.task import TIMEOUT_MS
from flake_orch.probing.replay.layout import Observed, ended
from flake_orch.probing.replay.timeline import SLACK, Timeline
from flake_orch.warehouse.history import FAILED, SKIPPED, SUCCEEDED

_OVERLAP = dict(zip(OverlapPolicy, ("T-OVERLAP-1", "T-OVERLAP-2", "T-OVERLAP-3"), strict=True))


class Departure(NamedTuple):
    at: float  # since the scenario's start
    kind: str
    rule: str
    message: str
    task: Name | None = None
    absent: bool = False  # the history only lacks a row


class Judge:
    def __init__(self, timeline: Timeline, native: Trace, zero: float) -> None:
        self.timeline, self.graph, self.native, self.zero = timeline, timeline.graph, native, zero
        self.root = self.graph.root
        ours = (each for each in native.graph_runs if each.root == self.root.name)
        self.ours = [each for each in ours if not self._is_idle_check(each)]

    def _is_idle_check(self, run: GraphRun) -> bool:
        return self.root.is_triggered and run.state == SKIPPED and run.attempt == 1  # T-TRIG-7

    def first(self) -> Departure | None:
        """Executions are numbered, so after one departure the rest of the replay means nothing."""
        for row in self.timeline.rootless:
            at = row.scheduled.timestamp() - self.zero
            return Departure(at, "skip", "T-SKIP-4", f"{row.task} ran without its root")
        return min([*self._of_rows(), *self._of_runs()], key=lambda each: each.at, default=None)

    def _of_rows(self) -> Iterator[Departure]:
        """What the scenario would take on trust: the order of a run's tasks, and their durations."""
        for run in self.timeline.runs:
            for index, (row, start, _) in enumerate(run.slots):
                task, at = self.graph.by_name[row.task], start - self.zero
                began = row.started.timestamp() if row.started else None
                for other in (each.row for each in run.slots[:index] if each.row.attempt == row.attempt):
                    if other.task == row.task:
                        yield Departure(at, "schedule", "T-SKIP-4", f"{row.task} ran twice in one attempt")
                    waited = (other.started or other.scheduled) - other.scheduled
                    early = began and began < ended(other) - waited.total_seconds() - 1
                    if early and (task.finalizes or other.task in task.after):
                        rule = "T-FIN-2" if task.finalizes else "T-SKIP-4"
                        yield Departure(
                            at, "schedule", rule, f"{row.task} began before {other.task} had ended"
                        )
                if began and began < row.scheduled.timestamp() - 1:
                    yield Departure(at, "schedule", "T-SCHED-3", f"{row.task} began before it was due")
                limit = int(task.parameters.get(TIMEOUT_MS, self.root.parameters.get(TIMEOUT_MS, 0))) / 1000
                if began and limit and row.state == SUCCEEDED and ended(row) - began > limit + SLACK:
                    yield Departure(
                        at, "outcome", "T-TIME-1", f"{row.task} outlasted its timeout, and succeeded"
                    )

    def _of_runs(self) -> Iterator[Departure]:
        ours: dict[tuple[float, int], list[GraphRun]] = {}
        for each in self.ours:
            ours.setdefault((each.start, each.attempt), []).append(each)
        until = math.inf
        for run in self.timeline.runs:
            if run.start - self.zero > until:
                break
            for found in self._of_run(run, ours):
                until = min(until, found.at)
                yield found
        if left := [each for runs in ours.values() for each in runs if each.start <= until]:
            yield self._missing(min(left, key=lambda each: each.start))

    def _of_run(self, run: Observed, ours: dict[tuple[float, int], list[GraphRun]]) -> Iterator[Departure]:
        """Each attempt that it is matched with is taken out of `ours`."""
        before: dict[Name, str] = {}
        for theirs in run.attempts(self.zero):
            if matching := ours.get((theirs.start, theirs.attempt)):
                same = [each for each in matching if _states(each) == _states(theirs)]
                matching.remove(mine := (same or matching)[0])
                yield from self._of_tasks(mine, theirs, before, last=theirs.attempt == run.rows[-1].attempt)
            else:
                yield self._extra(run, theirs)
            before |= _states(theirs)

    def _extra(self, run: Observed, theirs: GraphRun) -> Departure:
        at, root = theirs.start, self.root
        if theirs.attempt > 1:
            return Departure(
                at, "outcome", "T-RETRY-1", f"the account made attempt {theirs.attempt} of {root.name}"
            )
        what = f"the account started {root.name}"
        if any(each is not run and each.blocks(run.start) for each in self.timeline.runs):
            rule = "T-TRIG-4" if root.is_triggered else _OVERLAP[root.overlap_policy]
            also = ", without waiting (T-EXEC-2)" * run.manual
            return Departure(at, "overlap", rule, f"{what} during its earlier run{also}")
        if run.manual:
            return Departure(at, "schedule", "T-EXEC-1", f"{what} by hand, and the emulator did not")
        if not started_at(self.native, root.name, at) and any(each.start < at for each in self.ours):
            return Departure(
                at, "suspension", "T-SUSP-1", f"{what}, though failures should have suspended it"
            )
        if root.is_triggered:
            return Departure(
                at, "schedule", "T-TRIG-4", f"{what} within the minimum interval of its last run"
            )
        cron = " (T-SCHED-4)" * (not self.timeline.period)
        return Departure(at, "schedule", "T-SCHED-3", f"{what} where its schedule{cron} has no tick")

    def _missing(self, ours: GraphRun) -> Departure:
        at, root = ours.start, self.root
        if ours.attempt > 1:
            message = f"the account made no attempt {ours.attempt} of {root.name}"
            return Departure(at, "outcome", "T-RETRY-1", message, absent=True)
        what = f"the account did not start {root.name}"
        if any(each.start < at < each.end for each in self.ours) and not root.is_triggered:
            return Departure(at, "overlap", _OVERLAP[root.overlap_policy], f"{what} beside its earlier run")
        return Departure(
            at, "schedule", "T-TRIG-3" if root.is_triggered else "T-SCHED-3", f"{what}, though it was due"
        )

    def _of_tasks(
        self, ours: GraphRun, theirs: GraphRun, before: dict[Name, str], last: bool
    ) -> Iterator[Departure]:
        mine, yours = ({each.task: each for each in run.runs} for run in (ours, theirs))
        states = before | _states(theirs)
        for task in self.graph.tasks:
            expected, seen = mine.get(task.name), yours.get(task.name)
            if (run := expected or seen) and (expected and expected.state) != (seen and seen.state):
                said = [each.state if each else "never scheduled" for each in (seen, expected)]
                if task.finalizes and not seen:
                    rule = "T-FIN-2" if last else "T-FIN-3"
                elif theirs.attempt > 1 and not expected and before.get(task.name) == SUCCEEDED:
                    rule = "T-RETRY-2"
                else:
                    rule = self._rule(task, states, bool(expected), bool(seen))
                message = f"{task.name} is {said[0]} on the account, and {said[1]} on the emulator"
                yield Departure(run.start, "skip", rule, message, task.name, absent=not seen)

    def _rule(self, task: Task, states: dict[Name, str], expected: bool, seen: bool) -> str:
        above = {states.get(each) for each in self.graph.ancestors(task.name)}
        if not self.graph.started(task):
            return "T-SKIP-6"
        if not task.is_root and states.get(self.root.name) == SKIPPED:
            return "T-SKIP-2"
        if self.graph.branching and not task.is_root:
            return (
                "T-BRANCH-1"
                if expected != seen
                else "T-BRANCH-4"
                if task.when and task.when.branches
                else "T-BRANCH-2"
            )
        if expected and seen:
            return "T-SKIP-1"
        if seen and FAILED in above:
            return "T-SKIP-5"
        return "T-SKIP-3" if seen and SKIPPED in above and len(task.after) == 1 else "T-SKIP-4"


def _states(run: GraphRun) -> dict[Name, str]:
    return {each.task: each.state for each in run.runs}

"""One graph's history as a scenario's events: its runs in order, and the suspensions between them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice, takewhile

from flake_orch.harness.scenario import Control, Verb
from flake_orch.model import Graph, Interval
from flake_orch.model.task import TRIGGER_INTERVAL
from flake_orch.probing.replay.layout import STEP, Observed, ended
from flake_orch.probing.replay.rows import MANUAL_RETRY
from flake_orch.warehouse.history import CANCELLED, FAILED, SKIPPED, TaskRun

SLACK = 5  # seconds by which Snowflake's scheduler may be late to start a run, or to see one end
_RESUMED_AFTER = 60  # a failed triggered run that is not repeated this soon was followed by a suspension


def instant(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def when(seconds: float) -> str:
    return f"{instant(seconds):%Y-%m-%d %H:%M:%S} UTC"


class Timeline:
    def __init__(self, graph: Graph, rows: Sequence[TaskRun]) -> None:
        self.graph, self.root, self.schedule = graph, graph.root, graph.root.schedule
        self.period = self.schedule.seconds if isinstance(self.schedule, Interval) else None
        self.runs: list[Observed] = []
        self.rootless: list[TaskRun] = []  # of runs that have no root, though the history covers their start
        self.holes: list[tuple[float, float]] = []  # the runs that no scenario can hold
        self.events: list[tuple[float, Control]] = []
        self.notes: list[str] = []
        self._group(rows)
        self.ticked = [each for each in self.runs if self.schedule and not each.manual]
        self._snap()
        self._lay_out()

    def _group(self, rows: Sequence[TaskRun]) -> None:
        order = {task.name: (bool(task.finalizes), index) for index, task in enumerate(self.graph.tasks)}
        groups: dict[str | None, list[TaskRun]] = defaultdict(list)
        for row in rows:
            groups[row.group_id].append(row)
        opening = min(
            (row.scheduled for row in rows if (row.task, row.attempt) == (self.root.name, 1)), default=None
        )
        for group in groups.values():
            group.sort(key=lambda row: (row.attempt, order[row.task]))
            by_hand = min((row.attempt for row in group if row.origin == MANUAL_RETRY), default=math.inf)
            if retried := [row for row in group if row.attempt >= by_hand]:
                self._leave_out(retried, "a manual retry")
            if not (group := [row for row in group if row.attempt < by_hand]):
                continue
            first, states = group[0], {row.state for row in group}
            if not all(row.finished for row in group):
                self.holes.append((first.scheduled.timestamp(), math.inf))
            elif CANCELLED in states:
                self._leave_out(group, "a cancelled run" * bool(first.started))
            elif (first.task, first.attempt) != (self.root.name, 1):
                self._leave_out(group, "")
                # The history may begin in the middle of one run, or of several if they can overlap.
                alone = opening and self.root.overlap_policy == "NO_OVERLAP" and first.scheduled > opening
                self.rootless += [first] if alone else []
            elif not (self.root.is_triggered and states == {SKIPPED}):  # T-TRIG-7
                self.runs.append(Observed(self.graph, group, math.floor(first.scheduled.timestamp())))
        self.runs.sort(key=lambda run: (run.rows[0].scheduled, run.began))

    def _leave_out(self, rows: list[TaskRun], what: str) -> None:
        self.holes.append((since := rows[0].scheduled.timestamp(), max(map(ended, rows))))
        if what:
            self.notes.append(
                f"{what} of {self.root.name} at {when(since)} is left out: no scenario can hold one"
            )

    def ticks(self, after: float, before: float) -> Iterator[float]:
        """Between the two. An interval is counted from the first."""
        assert self.schedule
        return takewhile(before.__gt__, (each.timestamp() for each in self.schedule.ticks(instant(after))))

    def _snap(self) -> None:
        """Put each scheduled run on the tick that it was late for."""
        anchor = None
        for run in self.ticked:
            if not self.period:
                run.due = next(self.ticks(run.due - SLACK - 1, run.due + 2.0), run.due)
            elif anchor is None:
                anchor = run.due
            else:
                tick = anchor + max(round((run.due - anchor) / self.period), 1) * self.period
                run.due = tick if abs(run.due - tick) <= min(SLACK, self.period / 4) else run.due
                anchor = run.due if run.due >= anchor + self.period else anchor

    def _lay_out(self) -> None:
        following: dict[Observed, Observed] = {}
        latest: dict[Observed, Observed] = {}  # the last tick that ran, by each run
        for before, after in zip(self.runs[-2::-1], self.runs[::-1], strict=False):
            if tick := after if self.schedule and not after.manual else following.get(after):
                following[before] = tick
        previous = None
        for run in self.runs:
            run.start = self._start(run, previous)
            run.lay_out()
            if tick := run if self.schedule and not run.manual else previous and latest.get(previous):
                latest[run] = tick
            if coming := following.get(run):
                self._fit(run, tick or coming, coming)
            previous = run

    def _start(self, run: Observed, previous: Observed | None) -> float:
        """A tick is never put off. A manual or triggered run waits, if the account made it wait."""
        if not previous or (self.schedule and not run.manual):
            return run.due
        earliest = previous.free
        if self.root.is_triggered and not run.manual:  # T-TRIG-4
            earliest = max(earliest, previous.start + self.root.number(TRIGGER_INTERVAL))
        return max(run.due, earliest) if earliest <= run.began + previous.queued + 1 else run.due

    def _fit(self, run: Observed, last_tick: Observed, coming: Observed) -> None:
        """Where a tick came close to a run's end, take the account's word for which was first."""
        if coming.due < run.free <= coming.due + run.queued + 1:
            run.lay_out(by=coming.due)
        elif run.blocking():
            anchor = last_tick.due
            after = (
                anchor + (run.free - STEP - anchor) // self.period * self.period
                if self.period
                else run.free - STEP
            )
            over = max(ended(each.row) for each in run.blocking()) + SLACK
            if lost := list(self.ticks(after, min(over, float(coming.due)))):
                run.lay_out(outlast=lost[-1])

    @property
    def opening(self) -> float:
        """The latest start of a scenario that holds all its runs."""
        lead = [self.ticked[0].due - self.period] if self.period and self.ticked else []
        return min([self.runs[0].due - 1, *lead])

    def control(self, zero: float, end: float) -> None:
        """Work out the events, for a scenario in which every root starts at `zero`."""
        for run in self.runs:
            if run.manual:
                self._add(run.start if run.start == run.due else run.start - STEP, "execute")
        if self.root.is_triggered:
            self._resume_after_failures()
        elif not self.ticked:
            self._add(zero, "suspend")
        else:
            anchor = zero
            for run in self.ticked:
                anchor = self._gap(anchor, run.due, first=run is self.ticked[0])
            if (unseen := next(self._unexplained(anchor, end + 1), None)) is not None:  # the history ends
                self._add(max(unseen - 1, anchor + STEP), "suspend")

    def _add(self, at: float, verb: Verb) -> None:
        self.events.append((at, Control(verb, self.root.name)))

    def _unexplained(self, after: float, before: float) -> Iterator[float]:
        """The ticks that no run was in the way of."""
        near: list[Observed] | None = None
        for tick in self.ticks(after, float(before)):
            near = near or [each for each in self.runs if each.start < before and each.free > after]
            if not any(each.blocks(tick) for each in near):
                yield tick

    def _gap(self, after: float, due: float, first: bool) -> float:
        """Account for the ticks between two that ran. Returns the tick that the next is counted from."""
        if self.period and due < after + self.period:  # no RESUME explains that
            return after
        missing = list(islice(self._unexplained(after, due), 2))
        shifted = bool(self.period and (due - after) % self.period)
        in_hole = missing and any(since - SLACK <= missing[0] <= until + SLACK for since, until in self.holes)
        # A RESUME starts an interval afresh (T-SCHED-3), so it cannot explain one tick missing in step.
        if not (shifted or missing) or (
            self.period and len(missing) == 1 and not (shifted or in_hole or first)
        ):
            return due
        resumed = due - (self.period or 1)
        suspended = after if first else max(min([*missing, resumed]) - 1, min(after + STEP, resumed))
        self._add(suspended, "suspend")
        self._add(resumed, "resume")
        if not (first or in_hole):
            self.notes.append(
                f"{self.root.name} is taken to be suspended from {when(suspended)} to {when(resumed)}"
            )
        return due

    def _resume_after_failures(self) -> None:
        spacing, failed = self.root.number(TRIGGER_INTERVAL), None
        for run in self.runs:
            if not run.manual and failed and run.start > failed.free + spacing + _RESUMED_AFTER:
                self._add(run.start - 1, "suspend")
                self._add(run.start, "resume")
            if run.attempts(0)[-1].state == FAILED:
                failed = failed if run.manual and failed else run
            elif not run.manual:
                failed = None

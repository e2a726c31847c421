"""Where a backend's runs depart from the native ones, and which rule each departure breaks."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from flake_orch.harness.compare import causes
from flake_orch.harness.scenario import span
from flake_orch.harness.trace import FAILED, SKIPPED, SUCCEEDED, GraphRun, Run, Trace
from flake_orch.harness.verdict import Difference
from flake_orch.model import Graph, Name

Pair = tuple[GraphRun | None, GraphRun | None]


def _pairs(ours: Iterable[GraphRun], theirs: Iterable[GraphRun]) -> Iterator[Pair]:
    sides: dict[tuple[float, int], tuple[list[GraphRun], list[GraphRun]]] = defaultdict(lambda: ([], []))
    for side, runs in enumerate((ours, theirs)):
        for run in runs:
            sides[run.start, run.attempt][side].append(run)
    for key in sorted(sides):
        yield from itertools.zip_longest(*sides[key])


def started_at(native: Trace, root: Name, at: float) -> bool:
    return any(since <= at < until for since, until in native.started.get(root, ()))


class RunComparison:
    """One graph. Unless `strict`, a skip that only one side records is no difference: nothing ran."""

    def __init__(self, graph: Graph, native: Trace, other: Trace, backend: str, strict: bool) -> None:
        self.graph, self.native, self.backend, self.strict = graph, native, backend, strict
        self.root = graph.root.name
        self.ours = [run for run in native.graph_runs if run.root == self.root]
        self.theirs = [run for run in other.graph_runs if run.root == self.root]

    def differences(self) -> Iterator[Difference]:
        for ours, theirs in _pairs(self.ours, self.theirs):
            if ours and theirs:
                yield from self._both(ours, theirs)
            elif (run := ours or theirs) and not self._harmless(run):
                yield self._missing(run) if ours else self._extra(run)

    def _harmless(self, run: GraphRun) -> bool:
        polled = self.graph.root.is_triggered and run.attempt == 1  # T-TRIG-7
        return run.state == SKIPPED and (polled or not self.strict)

    def _extra(self, run: GraphRun) -> Difference:
        cause, why = causes.TICKS, "Snowflake has no tick then"
        busy = next((each for each in reversed(self.ours) if each.start < run.start <= each.end + 1), None)
        if run.attempt > 1:
            cause, why = causes.RETRY, f"Snowflake makes no attempt {run.attempt} then"
        elif self.root in self.native.started and not started_at(self.native, self.root, run.start):
            cause, why = causes.SUSPENDED, "in Snowflake it is suspended"
        elif busy and busy.state != SKIPPED:
            cause = causes.LOST_TICK
            why = f"Snowflake loses the ticks during its run from {span(busy.start)} to {span(busy.end)}"
        elif any(each.start < run.start <= each.end for each in self.theirs):
            cause, why = causes.LOST_TICK, "it follows on from an earlier run, and Snowflake starts none then"
        return cause.on(self.backend, run.start, f"{self.backend} starts {self.root}, but {why}")

    def _missing(self, run: GraphRun) -> Difference:
        cause, what, why = causes.TICKS, f"starts {self.root}", ""
        last = self.theirs[-1] if self.theirs else None
        if run.attempt > 1:
            cause, what = causes.RETRY, f"makes attempt {run.attempt} of {self.root}"
        elif any(each.start < run.start < each.end for each in self.ours):
            cause, what = causes.KEPT_TICK, f"{what} beside an unfinished run"
        elif any(each.start < run.start < each.end for each in self.theirs):
            why = ", being still busy with an earlier run"
        elif last and last.start < run.start and last.state == FAILED:
            cause, why = causes.SUSPENDED, ", having stopped after a failure"
        return cause.on(self.backend, run.start, f"Snowflake {what}, and {self.backend} does not{why}")

    def _both(self, ours: GraphRun, theirs: GraphRun) -> Iterator[Difference]:
        mine, yours = ({run.task: run for run in each.runs} for each in (ours, theirs))
        compared = (self._task(ours, mine.get(task), yours.get(task)) for task in self.graph.by_name)
        found, states = list(filter(None, compared)), {ours.state, theirs.state}
        if len(states) == 1:
            yield from found
        elif SKIPPED in states and found:
            yield found[0]  # all that follows from the root's skip is the same difference
        elif self.strict or states != {SKIPPED, SUCCEEDED}:  # a run that did nothing may pass for a success
            yield from found
            cause = causes.HIDDEN if ours.state == FAILED else causes.FAILURE
            message = f"the run of {self.root} is {self._contrast(theirs.state, ours.state)}"
            yield cause.on(self.backend, ours.end, message)

    def _contrast(self, theirs: str, ours: str) -> str:
        return f"{theirs} on {self.backend}, and {ours} in Snowflake"

    def _task(self, graph_run: GraphRun, ours: Run | None, theirs: Run | None) -> Difference | None:
        run = ours or theirs
        if run is None or (not self.strict and all(each.state == SKIPPED for each in (ours, theirs) if each)):
            return None
        if ours and theirs:
            return self._changed(ours, theirs)
        task = self.graph.by_name[run.task]
        if task.is_idle and not self.strict:  # no step of the user's own stands for it
            return None
        if not self.graph.started(task):
            cause = causes.SUSPENDED_CHILD
        elif graph_run.state == SKIPPED:
            cause = causes.GATE
        elif task.finalizes:
            cause = causes.FINALIZER
        else:
            cause = causes.FAILURE if graph_run.state == FAILED else causes.JOIN
        states = (each.state if each else "never scheduled" for each in (theirs, ours))
        return cause.on(self.backend, run.start, f"{run.task} is {self._contrast(*states)}")

    def _changed(self, ours: Run, theirs: Run) -> Difference | None:
        if ours.state != theirs.state:
            errors = [each.message for each in (theirs, ours) if each.state == FAILED and each.message]
            why = f" ({errors[0].splitlines()[-1]})" if errors else ""
            cause = causes.TIMEOUT if "timeout" in why else causes.FAILURE
            cause = causes.GATE if SKIPPED in (ours.state, theirs.state) else cause
            message = f"{ours.task} is {self._contrast(theirs.state, ours.state)}{why}"
            return cause.on(self.backend, ours.start, message)
        if (ours.start, ours.end) == (theirs.start, theirs.end):
            return None
        cause = causes.RETRY if ours.start == theirs.start and ours.state == FAILED else causes.ORDER
        times = (f"from {span(each.start)} to {span(each.end)}" for each in (theirs, ours))
        return cause.on(self.backend, ours.start, f"{ours.task} runs {self._contrast(*times)}")

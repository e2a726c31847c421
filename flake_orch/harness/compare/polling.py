"""Polling lag is no difference in itself, but it changes how changes are batched.

So the native run is played again with its roots started just when the backend started them, and must
then match exactly. What is left to judge is those instants: their spacing, and their delay.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from itertools import pairwise

from flake_orch.emulator.objects.tasks import when
from flake_orch.harness.compare import causes
from flake_orch.harness.compare.runs import started_at
from flake_orch.harness.play.setting import POLL_GRACE
from flake_orch.harness.scenario import Scenario, span
from flake_orch.harness.trace import SKIPPED, Trace
from flake_orch.harness.verdict import Difference
from flake_orch.model import Name, Project, Task
from flake_orch.model.task import TRIGGER_INTERVAL

TICK_LAG = 5  # a scheduler's own loop may be this late for a tick


def _starts(trace: Trace, root: Task) -> list[float]:
    runs = (run for run in trace.graph_runs if run.root == root.name and run.attempt == 1)
    return [run.start for run in runs if not (root.is_triggered and run.state == SKIPPED)]


def lagged_starts(project: Project, native: Trace, other: Trace) -> dict[Name, list[float]]:
    """The instants at which to start roots in a replay; empty if none is needed."""
    starts, lagged = {}, False
    for root in (graph.root for graph in project.graphs):
        ours, theirs = _starts(native, root), _starts(other, root)
        near = len(ours) == len(theirs) and all(
            0 <= b - a <= TICK_LAG for a, b in zip(ours, theirs, strict=True)
        )
        if root.is_triggered or (near and ours != theirs):
            starts[root.name] = theirs
            lagged |= ours != theirs
    return starts if lagged else {}


def trigger_differences(
    root: Task, scenario: Scenario, native: Trace, other: Trace, backend: str
) -> Iterator[Difference]:
    starts, spacing = _starts(other, root), root.number(TRIGGER_INTERVAL)
    manual = [event.at for event in scenario.events if event.action[:2] == ("execute", root.name)]
    for before, start in pairwise([-spacing, *starts]):
        if any(before <= at <= start for at in manual):
            continue
        what = f"{backend} starts {root.name}"
        if start - before < spacing:
            yield causes.SPACING.on(backend, start, f"{what} only {span(start - before)} after its last run")
        if not started_at(native, root.name, start):
            yield causes.SUSPENDED.on(backend, start, f"{what}, but in Snowflake it is suspended")
    if (since := _first_neglect(root, scenario, native, other, starts)) is not None:
        message = f"{root.name} has changes to process, and {backend} starts no run within {span(POLL_GRACE)}"
        yield causes.NEGLECT.on(backend, since, message)


def _first_neglect(
    root: Task, scenario: Scenario, native: Trace, other: Trace, starts: list[float]
) -> float | None:
    runs = [run for run in other.graph_runs if run.root == root.name and run.state != SKIPPED]
    spacing = root.number(TRIGGER_INTERVAL)
    changes = sorted(at for stream in root.when_streams for at, _ in other.has_data.get(stream, ()))
    resumes = [since for since, _ in native.started.get(root.name, ())]

    def wanted(at: float) -> bool:
        assert root.when
        resolve = root.name.context.resolve
        return started_at(native, root.name, at) and when.holds(
            root.when.tree, lambda call: other.pending(resolve(call.argument or ""), at)
        )

    for since in sorted(
        {*changes, *resumes, *(run.end for run in runs), *(start + spacing for start in starts)}
    ):
        until, index = since + POLL_GRACE, bisect.bisect_right(starts, since)
        spaced = not index or starts[index - 1] + spacing <= since
        if (
            since > scenario.duration
            or not spaced
            or any(run.start <= until and since < run.end for run in runs)
        ):
            continue
        if all(map(wanted, [since, until, *(at for at in changes if since < at < until)])):
            return since
    return None

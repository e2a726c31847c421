"""Lay out a scenario: a lane for each backend, with a row for each task and stream.

A second's run and an hour's wait must both be legible, so each gap is drawn by its logarithm.
"""

from __future__ import annotations

import bisect
import itertools
import math
from typing import NamedTuple

from flake_orch.harness.scenario import Control, During, Load, Sql, span
from flake_orch.harness.trace import Trace
from flake_orch.harness.verdict import Difference, Outcome
from flake_orch.model import Project
from flake_orch.sql.redaction import redact

WIDTH, LABELS, ROW = 1100, 190, 17
MAX_INSTANTS = 400


class Bar(NamedTuple):
    x: float
    width: float
    kind: str  # a run's state, `pending` or `consumed`
    title: str


class Row(NamedTuple):
    label: str
    y: float
    bars: list[Bar]


class Lane(NamedTuple):
    backend: str
    y: float
    height: float
    rows: list[Row]


class Timeline(NamedTuple):
    height: float
    lanes: list[Lane]
    axis: list[tuple[float, str]]
    events: list[tuple[float, str, str]]  # with a kind and a title
    divergence: float | None
    window: tuple[float, float] | None  # if only a part is drawn
    width: float = WIDTH
    left: float = LABELS


def first_divergence(outcome: Outcome) -> Difference | None:
    return min(outcome.differences, key=lambda each: math.inf if each.at is None else each.at, default=None)


class _Scale:
    def __init__(self, instants: list[float]) -> None:
        self.instants = instants
        lengths = [0, *itertools.accumulate(math.log2(2 + b - a) for a, b in itertools.pairwise(instants))]
        self.xs = [round(LABELS + each / (lengths[-1] or 1) * (WIDTH - LABELS - 30), 1) for each in lengths]

    def x(self, at: float) -> float:
        return self.xs[min(bisect.bisect_left(self.instants, at), len(self.xs) - 1)]

    def shows(self, start: float, end: float) -> bool:
        return end >= self.instants[0] and start <= self.instants[-1]

    def bar(self, start: float, end: float, kind: str, title: str) -> Bar:
        return Bar(self.x(start), round(max(self.x(end) - self.x(start), 3), 1), kind, title)


def draw_timeline(project: Project, outcome: Outcome) -> Timeline:
    scenario, first = outcome.scenario, first_divergence(outcome)
    runs = [run for trace in outcome.traces.values() for graph in trace.graph_runs for run in graph.runs]
    every = sorted(
        {0, scenario.duration, *(e.at for e in scenario.events), *(t for r in runs for t in (r.start, r.end))}
    )
    focus = bisect.bisect_left(every, first.at) if first and first.at else 0
    skip = max(min(focus - MAX_INSTANTS // 4, len(every) - MAX_INSTANTS), 0)
    scale = _Scale(every[skip : skip + MAX_INSTANTS])
    ran = {run.task for run in runs if scale.shows(run.start, run.end)}
    tasks = [task.name for graph in project.graphs for task in graph.tasks if task.name in ran]
    drawn: dict[str, list[tuple[str, list[Bar]]]] = {}
    for backend, trace in outcome.traces.items():
        bars: dict[object, list[Bar]] = {task: [] for task in tasks}
        for graph in trace.graph_runs:
            for run in (run for run in graph.runs if scale.shows(run.start, run.end)):
                title = (
                    f"{run.task}: {run.state}, {span(run.start)} to {span(run.end)}, attempt {graph.attempt}"
                )
                bars[run.task].append(
                    scale.bar(run.start, run.end, run.state.lower(), f"{title}\n{run.message or ''}")
                )
        named = [*((task.name, bars[task]) for task in tasks), *_streams(trace, scale)]
        twin = next((label for label, rows in drawn.items() if _shape(rows) == _shape(named)), None)
        if twin and not any(each.backend == backend for each in outcome.differences):
            drawn = {
                f"{label} = {backend}" if label == twin else label: rows for label, rows in drawn.items()
            }
        else:
            drawn[backend] = named
    lanes, y = [], 34.0
    for backends, named in drawn.items():
        rows = [Row(label, y + ROW * (index + 1) + 4, found) for index, (label, found) in enumerate(named)]
        lanes.append(Lane(backends, y, ROW * (len(rows) + 1) + 8, rows))
        y += lanes[-1].height + 6
    marks = [(each.at, "event", _describe(each.action)) for each in scenario.events]
    marks += [(at, "upset", _upset(each)) for at, each in next(iter(outcome.traces.values())).happened]
    events = [(scale.x(at), kind, f"{span(at)}: {title}") for at, kind, title in marks if scale.shows(at, at)]
    divergence = scale.x(first.at) if first and first.at is not None else None
    window = (scale.instants[0], scale.instants[-1]) if len(every) > MAX_INSTANTS else None
    return Timeline(y, lanes, _axis(scale), events, divergence, window)


def _shape(rows: list[tuple[str, list[Bar]]]) -> list[object]:
    """What the eye can see, since each backend words its errors in its own way."""
    return [(label, sorted(bar[:3] for bar in bars)) for label, bars in rows]


def _describe(action: object) -> str:
    if isinstance(action, Control):
        return f"{action.verb} {action.root}"
    if isinstance(action, Load):
        return f"a file is loaded into {action.table}"
    return redact(action.text)[:300] if isinstance(action, Sql) else "a file is staged"


def _upset(during: During) -> str:
    what = [_describe(during.action)] if during.action else []
    what += [f"the body waits for {span(during.wait)}"] * bool(during.wait) + ["it fails"] * during.fail
    place = "inside" if during.inside else "before"
    return f"{place} statement {during.statement} of {during.task}: {', and '.join(what)}"


def _streams(trace: Trace, scale: _Scale) -> list[tuple[str, list[Bar]]]:
    """When each stream has data, and when its offset moves."""
    found = {}
    for stream, states in trace.has_data.items():
        periods = itertools.pairwise([*states, (math.inf, False)])
        found[stream] = [
            scale.bar(a, b, "pending", f"{stream} has data from {span(a)}")
            for (a, has), (b, _) in periods
            if has and scale.shows(a, b)
        ]
    for each in trace.consumptions():
        if scale.shows(each.at, each.at):
            found.setdefault(each.batch.stream, []).append(scale.bar(each.at, each.at, "consumed", str(each)))
    return [(f"≋ {stream.name}", bars) for stream, bars in found.items() if bars]


def _axis(scale: _Scale) -> list[tuple[float, str]]:
    """Whole minutes first, then other instants where there is room."""
    labels: dict[float, str] = {}
    for at, x in sorted(zip(scale.instants, scale.xs, strict=True), key=lambda pair: bool(pair[0] % 60)):
        if all(abs(x - other) > 48 for other in labels):
            labels[x] = span(at)
    return sorted(labels.items())

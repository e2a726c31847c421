"""What a scheduler costs in one scenario: how long changes wait, and the warehouse time that is billed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from flake_orch.harness.trace import Trace
from flake_orch.harness.verdict import NATIVE, Outcome
from flake_orch.model import Name, Project
from flake_orch.sql.syntax.tokens import Cursor

MINIMUM = 60  # seconds billed each time a warehouse resumes
AUTO_SUSPEND = 600  # Snowflake's default


class Estimate(NamedTuple):
    """Times are in seconds."""

    mean_wait: float | None  # of the oldest change in each batch, until its consumer commits
    longest_wait: float | None
    warehouse_time: float
    serverless_time: float
    idle_runs: int  # bodies that ran, and changed no row


def estimates(project: Project, outcome: Outcome) -> dict[str, Estimate]:
    played = {name: trace for name, trace in outcome.traces.items() if trace.complete}
    return {
        name: _estimate(project, t, outcome.scenario.duration, name == NATIVE) for name, t in played.items()
    }


def _estimate(project: Project, trace: Trace, duration: float, native: bool) -> Estimate:
    busy: dict[str | None, list[tuple[float, float]]] = defaultdict(list)
    for each in trace.executions:
        serverless = native and not project.task(each.task).warehouse
        busy[None if serverless else each.context.warehouse].append((each.start, each.end or each.start))
    serverless_time = sum(end - start for start, end in busy.pop(None, ()))
    billed = sum(
        _billed(sorted(spans), _auto_suspend(project, name), duration) for name, spans in busy.items()
    )
    counts = ([n for step in each.steps for n in step.counts.values()] for each in trace.executions)
    waits = list(_waits(trace))
    return Estimate(
        round(fmean(waits), 3) if waits else None,
        max(waits, default=None),
        round(billed, 3),
        round(serverless_time, 3),
        sum(bool(own) and not any(own) for own in counts),
    )


def _waits(trace: Trace) -> Iterator[float]:
    pending = {stream: [at for at, state in states if state] for stream, states in trace.has_data.items()}
    last: dict[Name, float] = {}
    for taken in trace.consumptions():
        stream = taken.batch.stream
        arrivals = pending.get(stream, [])
        since = last.get(stream, 0)  # if it never fell empty, the batch began with the one before
        while arrivals and arrivals[0] <= taken.at:
            since = arrivals.pop(0)
        last[stream] = taken.at
        yield round(taken.at - since, 3)


def _billed(spans: list[tuple[float, float]], idle: float, duration: float) -> float:
    if idle == math.inf:
        return max(duration, *(end for _, end in spans)) - spans[0][0]
    awake: list[list[float]] = []
    for start, end in spans:
        if not awake or start > awake[-1][1]:
            awake.append([start, start])
        awake[-1][1] = max(awake[-1][1], end + idle)
    return sum(max(until - since, MINIMUM) for since, until in awake)


def _auto_suspend(project: Project, warehouse: str | None) -> float:
    found: float = AUTO_SUSPEND
    for definition in project.definitions:
        if (definition.kind, definition.name) == ("WAREHOUSE", (warehouse,)):
            for cursor in (Cursor(each.text) for each in (definition.create, *definition.alters)):
                cursor.until("AUTO_SUSPEND")
                if cursor.accept("AUTO_SUSPEND", "="):
                    given = cursor.peek().key.strip("'")
                    found = (int(given) if given.isdecimal() else 0) or math.inf  # 0 and NULL mean never
    return found

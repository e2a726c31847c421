"""Read a user's DAGs or definitions, in the sandboxed process."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import entry_points
from pathlib import Path

from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.flows import clock
from flake_orch.migrate.flows.flow import FlowStep, Reading, Request
from flake_orch.usercode.host import Host
from flake_orch.usercode.marks import NotConvertible

TIME_LIMIT = 300
_LATER = timedelta(days=430, hours=1, minutes=1, seconds=1)  # so that every part of the date differs
_Key = tuple[str, str]  # the ids of a flow and its step


def read(orchestrator: str, request: Request) -> Reading:
    if not request.source.exists():
        raise FlakeOrchError(f"{request.source}: no such file or folder")
    with Host(orchestrator, serve) as host:
        host.send(request._replace(source=request.source.resolve()))
        try:
            reading: Reading = host.answer(TIME_LIMIT)
        except ChildProcessError as error:
            raise FlakeOrchError(f"{request.source} did not load: {error}") from None
    return reading


def serve(orchestrator: str, requests: Iterator[Request]) -> Iterator[Reading]:
    (entry,) = entry_points(group="flake_orch.importers", name=orchestrator)
    return (_read_over_time(entry.load(), request) for request in requests)


def _read_over_time(read_once: Callable[[Request], Reading], request: Request) -> Reading:
    """SQL that was built from the clock, or by chance, would otherwise be frozen as it is today."""
    deadline = time.monotonic() + TIME_LIMIT / 2
    first = read_once(request)
    if not any(step.sql or step.assertions for flow in first.flows for step in flow.steps):
        return first
    import time_machine

    with time_machine.travel(datetime.now(UTC) + _LATER):
        later = read_once(request)
    first.failures |= later.failures
    second, dated = _steps(later), defaultdict[Path, dict[_Key, FlowStep]](dict)
    for flow in first.flows:
        for step in (each for each in flow.steps if not each.obstacle):
            again = second.get((flow.id, step.id))
            if not again or (clock.texts(again), again.layout) != (clock.texts(step), step.layout):
                step.obstacle = clock.DIFFERS
            if step.obstacle or step.reads_clock:
                dated[flow.file if flow.kind == "DAG" else request.source][flow.id, step.id] = step
    for source, steps in dated.items():
        readings = []
        for instant in clock.INSTANTS:
            if time.monotonic() > deadline:  # the two readings have to do
                return first
            with time_machine.travel(instant.replace(tzinfo=UTC), tick=False):
                readings.append(_steps(read_once(request._replace(source=source))))
        for key, step in steps.items():
            try:
                clock.follow(step, [each.get(key) for each in readings])
                step.obstacle = None
            except NotConvertible as error:
                step.obstacle = str(error)
    return first


def _steps(reading: Reading) -> dict[_Key, FlowStep]:
    return {(flow.id, step.id): step for flow in reading.flows for step in flow.steps}

"""Read a user's DAGs or definitions, in the sandboxed process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import entry_points

from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.flows.flow import Reading, Request
from flake_orch.usercode.host import Host

TIME_LIMIT = 300
_LATER = timedelta(days=430, hours=1, minutes=1, seconds=1)  # so that every part of the date differs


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
    return (_read_twice(entry.load(), request) for request in requests)


def _read_twice(read_once: Callable[[Request], Reading], request: Request) -> Reading:
    """SQL that was built from the clock, or by chance, would otherwise be frozen as it is today."""
    first = read_once(request)
    if not any(step.sql or step.assertions for flow in first.flows for step in flow.steps):
        return first
    import time_machine

    with time_machine.travel(datetime.now(UTC) + _LATER):
        later = read_once(request)
    second = {(flow.id, step.id): step for flow in later.flows for step in flow.steps}
    first.failures |= later.failures
    for flow in first.flows:
        for step in (each for each in flow.steps if not each.obstacle):
            again = second.get((flow.id, step.id))
            if not again or (again.sql, again.assertions) != (step.sql, step.assertions):
                step.obstacle = "Python builds its SQL from the clock, or by chance, so it differs each time"
    return first

"""Wait until no run of a graph is under way."""

from __future__ import annotations

import time
from collections import defaultdict
from datetime import timedelta

from flake_orch.deploy.privileges import usable
from flake_orch.errors import FlakeOrchError
from flake_orch.model import Context, Graph
from flake_orch.warehouse.bodies import Body, read_bodies
from flake_orch.warehouse.connection import Connection
from flake_orch.warehouse.history import running_graphs
from flake_orch.warehouse.ownership import NATIVE
from flake_orch.warehouse.polling import polls
from flake_orch.warehouse.session import Session

QUIET_SECONDS = 60  # how long an orchestrator may take between one task's end and the next one's start


def with_warehouse(session: Session, role: str | None, graph: Graph) -> Connection:
    """The histories need one, and the connection's may not be this role's to use."""
    for warehouse in dict.fromkeys([session.home.warehouse, *(task.warehouse for task in graph.tasks)]):
        if warehouse and usable(session, Context(role=role, warehouse=warehouse)):
            break
    return session.as_role(role)


def wait_for_quiet(connection: Connection, graph: Graph, scheduler: str, timeout: float) -> None:
    """An orchestrator is not asked, so its runs are known by the bodies that they have sent."""
    root, seen, since = graph.root.name, list[Body](), time.monotonic()
    window = timedelta(seconds=QUIET_SECONDS)
    for _ in polls(timeout):
        bodies = [] if scheduler == NATIVE else read_bodies(connection, root, window).found
        if bodies != seen:
            seen, since = bodies, time.monotonic()
        between = _may_go_on(graph, bodies) and time.monotonic() - since < QUIET_SECONDS
        if not (between or any(body.running for body in bodies) or running_graphs(connection, root)):
            return
    raise FlakeOrchError(f"a run of {root} is still under way after {timeout:g} s (--timeout)")


def _may_go_on(graph: Graph, bodies: list[Body]) -> bool:
    """Whether some run has a task still to come, unless that was skipped."""
    runs: dict[str, set[str]] = defaultdict(set)
    for body in bodies:
        runs[body.run].add(body.task)
    if graph.finalizer:
        return any(graph.finalizer.name.name not in ran for ran in runs.values())
    return any(
        task.name.name not in ran and any(parent.name in ran for parent in task.after)
        for ran in runs.values()
        for task in graph.tasks
    )

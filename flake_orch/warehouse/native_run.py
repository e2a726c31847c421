"""Start a native graph run, and follow that very run to its end.

EXECUTE TASK returns no id (T-EXEC-1), so the run is known by what the history held just before. A caller
that must survive a crash saves the handle from `prepare_run`, then calls `submit_run`; both `submit_run`
and `poll_run` are safe to repeat from the saved handle. Nothing here sleeps but `wait_for_run`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from flake_orch.errors import FlakeOrchError
from flake_orch.model import Name
from flake_orch.model.config import merged
from flake_orch.model.task import RETRY_ATTEMPTS
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.connection import Connection, query
from flake_orch.warehouse.history import (
    EXECUTING,
    FAILED,
    MANUAL,
    SCHEDULED,
    SKIPPED,
    SUCCEEDED,
    TaskRun,
    graph_state,
    running_graphs,
    task_history,
)
from flake_orch.warehouse.polling import polls
from flake_orch.warehouse.show import Scope, account_time
from flake_orch.warehouse.tasks import describe_task, read_parameters

RETRY_GRACE = timedelta(minutes=2)  # how long an automatic retry may take to show in the history


@dataclass(frozen=True)
class RunHandle:
    """All that is needed to find a run again. Its fields are plain JSON."""

    root: str
    root_id: str
    since: str  # the account's time before EXECUTE TASK
    earlier: list[str] = field(default_factory=list)  # others' manual runs at or after that time
    config: dict[str, Any] = field(default_factory=dict)
    retries: int = 0
    group_id: str | None = None  # once the run has shown itself
    attempts: int = 0  # those that it had made before it was retried by hand

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> RunHandle:
        return cls(**saved)


@dataclass(frozen=True)
class RunStatus:
    handle: RunHandle  # pass this one to the next poll
    state: str  # SCHEDULED or EXECUTING; at the end SUCCEEDED, SKIPPED, FAILED or CANCELLED
    runs: tuple[TaskRun, ...] = ()  # of every attempt, oldest first

    @property
    def done(self) -> bool:
        return self.state not in (SCHEDULED, EXECUTING)

    @property
    def ok(self) -> bool:
        return self.state in (SUCCEEDED, SKIPPED)

    @property
    def outcomes(self) -> dict[Name, TaskRun]:
        """Each task's latest attempt. A task that was never scheduled has none."""
        return {run.task: run for run in self.runs}

    def describe(self) -> Iterator[str]:
        yield from map(str, self.runs)
        yield f"run of {self.handle.root}: {self.state}"

    def to_json(self) -> dict[str, Any]:
        about = {"root": self.handle.root, "group_id": self.handle.group_id, "state": self.state}
        return about | {"runs": [run.to_json() for run in self.runs]}


def prepare_run(connection: Connection, root: Name, config: Mapping[str, Any] | None = None) -> RunHandle:
    """A handle for the next manual run. This starts nothing."""
    live = describe_task(connection, root)
    if not live.require_supported().is_root:
        raise FlakeOrchError(f"{root} is not a root task; only a root can be executed")
    retries = int(read_parameters(connection, root, inherited=True).get(RETRY_ATTEMPTS, 0))
    since = account_time(connection).isoformat(timespec="milliseconds")
    handle = RunHandle(str(root), live.id, since, config=dict(config or {}), retries=retries)
    return replace(handle, earlier=[_key(run) for run in _manual_runs(connection, handle)])


def submit_run(connection: Connection, handle: RunHandle) -> RunHandle:
    """EXECUTE TASK, unless an earlier call got through. A request that still waits is replaced (T-EXEC-2)."""
    if not (handle := _identify(connection, handle)).group_id:
        _execute(connection, handle)
    return handle


def start_run(connection: Connection, root: Name, config: Mapping[str, Any] | None = None) -> RunHandle:
    handle = prepare_run(connection, root, config)
    _execute(connection, handle)
    return handle


def retry_run(connection: Connection, root: Name, failed: Sequence[TaskRun]) -> RunHandle:
    """Resume a graph run, given its rows, at the tasks that failed (T-RETRY-3)."""
    group = str(failed[0].group_id)
    query(connection, f"EXECUTE TASK {root} RETRY GRAPH RUN GROUP {string_literal(group)}")
    since, attempts = failed[0].scheduled.isoformat(), max(each.attempt for each in failed)
    return RunHandle(str(root), str(failed[0].root_id), since, group_id=group, attempts=attempts)


def poll_run(connection: Connection, handle: RunHandle) -> RunStatus:
    """Where the run stands. It is done only after its finalizer and its last automatic retry."""
    root = Name.parse(handle.root)
    if not (handle := _identify(connection, handle)).group_id:
        if describe_task(connection, root).id != handle.root_id:
            raise FlakeOrchError(f"{root} was replaced before the requested run began")
        return RunStatus(handle, SCHEDULED)
    # In this order: between a parent's end and its child's start, the history alone looks finished.
    running = handle.group_id in running_graphs(connection, root)
    runs = task_history(connection, Scope.of(root), group_id=handle.group_id)
    if not runs:  # a waiting request gave way to another, which is then the one to follow
        return RunStatus(replace(handle, group_id=None), SCHEDULED)
    if max(run.attempt for run in runs) <= handle.attempts:
        return RunStatus(handle, SCHEDULED)
    state = EXECUTING if running else graph_state(root, runs)
    if state == FAILED and runs[-1].attempt <= handle.retries:
        last = max(run.completed or run.scheduled for run in runs)
        state = EXECUTING if account_time(connection) < last + RETRY_GRACE else FAILED
    return RunStatus(handle, state, tuple(runs))


def wait_for_run(
    connection: Connection,
    handle: RunHandle,
    *,
    timeout: float | None = None,
    on_poll: Callable[[RunStatus], object] = lambda status: None,
) -> RunStatus:
    """Poll until the run is done, or for `timeout` seconds. The run goes on either way."""
    for _ in polls(timeout):
        status = poll_run(connection, handle)
        on_poll(status)
        if status.done:
            break
        handle = status.handle
    return status


def cancel_run(connection: Connection, handle: RunHandle) -> None:
    """Cancel the statements that this run is executing, and no other run's."""
    for run in poll_run(connection, handle).runs:
        if run.state == EXECUTING and run.query_id:
            query(connection, f"SELECT SYSTEM$CANCEL_QUERY({string_literal(run.query_id)})")


def _execute(connection: Connection, handle: RunHandle) -> None:
    using = f" USING CONFIG = {string_literal(json.dumps(handle.config))}" if handle.config else ""
    query(connection, f"EXECUTE TASK {Name.parse(handle.root)}{using}")


def _manual_runs(connection: Connection, handle: RunHandle) -> list[TaskRun]:
    root, since = Name.parse(handle.root), datetime.fromisoformat(handle.since)
    runs = task_history(connection, Scope.of(root), since=since, root_id=handle.root_id)
    return [run for run in runs if run.task == root and run.origin == MANUAL and run.group_id]


def _key(run: TaskRun) -> str:
    # With the time, since a request that replaces a waiting one might take over its id.
    return f"{run.group_id}@{run.scheduled.isoformat()}"


def _identify(connection: Connection, handle: RunHandle) -> RunHandle:
    if handle.group_id:
        return handle
    new = [run for run in _manual_runs(connection, handle) if _key(run) not in handle.earlier]
    for run in new:
        config = json.loads(run.config or "{}")
        if merged(config, handle.config) == config:
            return replace(handle, group_id=run.group_id)
    if new and not running_graphs(connection, new[0].task):
        raise FlakeOrchError(
            f"another EXECUTE TASK {handle.root}, with another config, replaced this request"
        )
    return handle

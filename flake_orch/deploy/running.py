"""`run`: execute a native graph by name, or retry its failed run, and wait for that run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.model import Cron
from flake_orch.model.graph import graphs_of
from flake_orch.model.names import find_name, is_called
from flake_orch.sql.scheduled_time import GET_CONFIG, SCHEDULED_TIME, config_at, reads_scheduled_time
from flake_orch.warehouse.connection import Connection, WarehouseError
from flake_orch.warehouse.history import CANCELLED, FAILED, SKIPPED, TaskRun, graph_state, task_history
from flake_orch.warehouse.native_run import RunHandle, RunStatus, retry_run, start_run, wait_for_run
from flake_orch.warehouse.ownership import NATIVE, read_ownership
from flake_orch.warehouse.session import resolve_scope, session_context
from flake_orch.warehouse.show import Scope, account_time
from flake_orch.warehouse.tasks import LiveTask, list_tasks, read_graph

_NO_RETRY = 91457


def find_task(connection: Connection, name: str, database: str | None, schema: str | None) -> LiveTask:
    """A bare name that several schemas have means the one in the connection's own."""
    tasks = list_tasks(connection, resolve_scope(connection, database, schema))
    home = session_context(connection)
    near = [
        each for each in tasks if home.database and Scope(*home[:2]).holds(each) and is_called(each, name)
    ]
    return tasks[find_name(name, near or tasks, "task")]


def graph_runs(rows: Iterable[TaskRun]) -> list[list[TaskRun]]:
    runs: dict[str | None, list[TaskRun]] = defaultdict(list)
    for row in rows:
        runs[row.group_id].append(row)
    return list(runs.values())


def run(
    connection: Connection,
    root: str,
    *,
    database: str | None = None,
    schema: str | None = None,
    config: Mapping[str, Any] | None = None,
    retry: bool = False,
    at: datetime | None = None,
    timeout: float | None = None,
    progress: Callable[[str], object] = lambda line: None,
) -> RunStatus:
    """`at` is a past scheduled time. Without a time zone it is in the schedule's, or else in UTC."""
    if retry and (config or at):
        raise FlakeOrchError("a retry keeps the config and the time of the run that failed")
    live = find_task(connection, root, database, schema)
    name = live.task.name
    if not live.task.is_root:
        graphs = graphs_of(each.task for each in list_tasks(connection, Scope.of(name)).values())
        roots = "".join(f", {each.root.name}" for each in graphs if name in each.by_name)
        raise FlakeOrchError(f"{name} is not a root task; run or retry its root{roots}")
    if (record := read_ownership(connection, name)) and (record.fenced or record.applying):
        raise Refused(f"{name} is held by an apply or cutover that is under way or was cut short")
    if record and record.scheduler != NATIVE:
        raise Refused(f"{name} is driven by {record.scheduler}; start it there, so that runs cannot overlap")
    if at:
        config = {**(config or {}), **config_at(at := _backfill_time(connection, live, at))}
    handle, shown = _retry(connection, live) if retry else start_run(connection, name, config), set()
    progress(f"{'retrying' if retry else 'executing'} {name}" + (f" for {at.isoformat()}" if at else ""))

    def show(status: RunStatus) -> None:
        for each in status.runs:
            if not each.finished and (line := str(each)) not in shown:
                shown.add(line)
                progress(line)

    status = wait_for_run(connection, handle, timeout=timeout, on_poll=show)
    if status.state == SKIPPED and at:
        raise FlakeOrchError(f"the WHEN of {name} was false, so nothing was run for {at.isoformat()}")
    worked = _worked(connection, live) if status.state == SKIPPED else []
    if worked and graph_state(name, worked[-1]) in (FAILED, CANCELLED):
        progress(
            f"warning: the WHEN was false, and the run of {worked[-1][0].scheduled:%Y-%m-%d %H:%M} UTC is "
            f"still unfinished; resume it at its failed tasks with `flake-orch run {name} --retry`"
        )
    return status


def _worked(connection: Connection, root: LiveTask) -> list[list[TaskRun]]:
    """The graph's runs that were not skipped and have ended, oldest first."""
    name = root.task.name
    runs = graph_runs(task_history(connection, Scope.of(name), root_id=root.id))
    return [rows for rows in runs if all(row.finished for row in rows) and graph_state(name, rows) != SKIPPED]


def _retry(connection: Connection, root: LiveTask) -> RunHandle:
    name = root.task.name
    failed = [rows for rows in _worked(connection, root) if graph_state(name, rows) in (FAILED, CANCELLED)]
    if not failed:
        raise FlakeOrchError(f"nothing to retry: no run of {name} in the last seven days is still failed")
    try:
        return retry_run(connection, name, failed[-1])
    except WarehouseError as error:
        if error.errno != _NO_RETRY:
            raise
        raise Refused(
            "Snowflake retries no run while another is under way, nor once its graph has changed. "
            f"If {name} has changed, its next run that is not skipped reaches the failed tasks. ({error})"
        ) from None


def _backfill_time(connection: Connection, root: LiveTask, at: datetime) -> datetime:
    name, schedule = root.task.name, root.task.schedule
    at = (
        at if at.tzinfo else at.replace(tzinfo=ZoneInfo(schedule.zone) if isinstance(schedule, Cron) else UTC)
    )
    if at > account_time(connection):
        raise FlakeOrchError(f"{at.isoformat()} has not come yet")
    if not reads_scheduled_time(read_graph(connection, name)):
        raise Refused(
            f"no task of {name} reads {GET_CONFIG}('{SCHEDULED_TIME}'), so the run would ignore the time "
            "and work on today"
        )
    return at

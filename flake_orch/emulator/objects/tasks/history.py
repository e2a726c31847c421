"""Runs, past and planned: TASK_HISTORY and the graph functions (M-HIST, M-GRAPH)."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import chain, islice, takewhile

from flake_orch.emulator.core.catalog import DAY
from flake_orch.emulator.objects.account.queries import HASHES, hashes
from flake_orch.emulator.objects.common.listing import Entry, Table, columns, row_limit, tabulate, time_range
from flake_orch.emulator.objects.common.system_views import account_usage
from flake_orch.emulator.objects.tasks.privileges import may_monitor
from flake_orch.emulator.objects.tasks.runs import CANCELLED, EXECUTING, FAILED, SCHEDULED, GraphRun, TaskRun
from flake_orch.emulator.objects.tasks.scheduler import KEPT, Scheduler
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.functions import instant, table_function
from flake_orch.emulator.sessions.session import Session
from flake_orch.model import Task

HISTORY_LAG = 45 * 60  # M-HIST-6
HISTORY = columns(
    f"""QUERY_ID NAME DATABASE_NAME SCHEMA_NAME QUERY_TEXT CONDITION_TEXT STATE ERROR_CODE ERROR_MESSAGE
    SCHEDULED_TIME:time QUERY_START_TIME:time NEXT_SCHEDULED_TIME:time COMPLETED_TIME:time ROOT_TASK_ID
    GRAPH_VERSION:int RUN_ID:int RETURN_VALUE SCHEDULED_FROM ATTEMPT_NUMBER:int CONFIG {HASHES}
    GRAPH_RUN_GROUP_ID BACKFILL_INFO:object SPCS_JOB_ID:int SCHEDULED_BY_USER GRAPH_ID"""
)
USAGE = columns(
    f"""NAME QUERY_TEXT CONDITION_TEXT SCHEMA_NAME TASK_SCHEMA_ID:int DATABASE_NAME TASK_DATABASE_ID:int
    SCHEDULED_TIME:time COMPLETED_TIME:time STATE RETURN_VALUE QUERY_ID QUERY_START_TIME:time ERROR_CODE
    ERROR_MESSAGE GRAPH_VERSION:int RUN_ID:int ROOT_TASK_ID SCHEDULED_FROM ATTEMPT_NUMBER:int INSTANCE_ID:int
    CONFIG {HASHES} GRAPH_RUN_GROUP_ID BACKFILL_INFO:object SPCS_JOB_ID:int GRAPH_ID"""
)
COMPLETE = columns(
    """ROOT_TASK_NAME DATABASE_NAME SCHEMA_NAME STATE FIRST_ERROR_TASK_NAME FIRST_ERROR_CODE:int
    FIRST_ERROR_MESSAGE SCHEDULED_TIME:time QUERY_START_TIME:time NEXT_SCHEDULED_TIME:time COMPLETED_TIME:time
    ROOT_TASK_ID GRAPH_VERSION:int RUN_ID:int ATTEMPT_NUMBER:int SCHEDULED_FROM CONFIG GRAPH_RUN_GROUP_ID
    BACKFILL_INFO:object SCHEDULED_BY_USER GRAPH_ID GRAPH_NAME"""
)
_CURRENT = [each for each in COMPLETE if each.name != "COMPLETED_TIME"]


def _shared(run: GraphRun, task: Task) -> Entry:
    return {
        "DATABASE_NAME": task.name.database,
        "SCHEMA_NAME": task.name.schema,
        "NEXT_SCHEDULED_TIME": instant(run.next_scheduled),
        "ROOT_TASK_ID": run.root.uuid,
        "GRAPH_VERSION": run.version,
        "RUN_ID": round(run.first_scheduled * 1000),
        "SCHEDULED_FROM": run.origin,
        "SCHEDULED_BY_USER": run.user,
        "ATTEMPT_NUMBER": run.attempt,
        "CONFIG": None if run.config is None else json.dumps(run.config, separators=(",", ":")),
        "GRAPH_RUN_GROUP_ID": run.group_id,
    }


def _task_entry(row: TaskRun) -> Entry:
    task, error = row.task, row.error
    return {
        **_shared(row.run, task),
        **(hashes(task.body) if row.query_id else {}),
        "QUERY_ID": row.query_id,
        "NAME": task.name.name,
        "QUERY_TEXT": task.body,
        "CONDITION_TEXT": task.when and task.when.text,
        "STATE": "FAILED_AND_AUTO_SUSPENDED" if row.auto_suspended else row.state,
        "ERROR_CODE": f"{error.errno:06}" if error else "0040003" if row.skip_message else None,
        "ERROR_MESSAGE": error.message if error else row.skip_message,
        "SCHEDULED_TIME": instant(row.scheduled),
        "QUERY_START_TIME": instant(row.scheduled) if row.query_id else None,
        "COMPLETED_TIME": instant(row.completed),
        "RETURN_VALUE": row.return_value,
    }


def _graph_entry(run: GraphRun) -> Entry:
    begun = any(row.state != SCHEDULED for row in run.rows)
    failures = (row for row in run.rows if row.error)
    first = min(failures, key=lambda row: row.completed or 0, default=None)
    entry = _shared(run, run.graph.root) | {
        "ROOT_TASK_NAME": run.graph.root.name.name,
        "STATE": SCHEDULED if run.state == EXECUTING and not begun else run.state,
        "SCHEDULED_TIME": instant(run.scheduled),
        "QUERY_START_TIME": instant(run.scheduled) if begun else None,
        "COMPLETED_TIME": instant(run.completed),
    }
    if first and first.error:
        entry["FIRST_ERROR_TASK_NAME"] = first.task.name.name
        entry["FIRST_ERROR_CODE"], entry["FIRST_ERROR_MESSAGE"] = first.error.errno, first.error.message
    return entry


def _planned(session: Session) -> Iterator[GraphRun]:
    """The next tick of each started root, as the run that it would be. The latest comes first."""
    ticks = [(t.next_run.due, t) for t in session.catalog.each(TaskObject) if t.next_run and t.ticks]
    for due, root in sorted(ticks, key=lambda pair: -pair[0]):
        if due <= session.clock.now + 8 * DAY and (schedule := root.definition.schedule):
            run = session.service(Scheduler).draft(root, due, "SCHEDULE", root.next_group_id)
            following = next(schedule.ticks(datetime.fromtimestamp(due, UTC)), None)
            run.next_scheduled = following.timestamp() if following else None
            yield run


def _named(wanted: str | None, name: str) -> bool:
    """Case counts only inside double quotes."""
    if wanted and wanted.startswith('"'):
        return wanted[1:-1].replace('""', '"') == name
    return wanted is None or wanted.upper() == name.upper()


@table_function("TASK_HISTORY")
def task_history(
    session: Session,
    *,
    scheduled_time_range_start: datetime | None = None,
    scheduled_time_range_end: datetime | None = None,
    result_limit: int = 100,
    task_name: str | None = None,
    database_name: str | None = None,
    schema_name: str | None = None,
    error_only: bool = False,
    root_task_id: str | None = None,
    graph_id: str | None = None,
    graph_run_group_id: str | None = None,
) -> Table:
    start, end = time_range(session, scheduled_time_range_start, scheduled_time_range_end)
    planned = (TaskRun(run.graph.root, run, run.scheduled) for run in _planned(session))
    past = takewhile(lambda row: row.scheduled >= start, reversed(session.service(Scheduler).history))
    rows = (
        row
        for row in chain(planned, past)
        if start <= row.scheduled <= end
        and all(map(_named, (database_name, schema_name, task_name), row.task.name))
        and (not error_only or row.state in (FAILED, CANCELLED))
        and root_task_id in (None, row.run.root.uuid)
        and graph_run_group_id in (None, row.run.group_id)
        and graph_id is None  # only TASK GRAPH objects have one
        and may_monitor(session, row.run.members[row.task.name])
    )
    return tabulate(HISTORY, map(_task_entry, islice(rows, row_limit(result_limit))))


def _graphs(session: Session, runs: Iterable[GraphRun], name: str | None, limit: int) -> Iterator[Entry]:
    named, visible = partial(_named, name), partial(may_monitor, session)
    chosen = (run for run in runs if named(run.graph.root.name.name) and visible(run.root))
    return map(_graph_entry, islice(chosen, row_limit(limit)))


@table_function("COMPLETE_TASK_GRAPHS")
def complete_task_graphs(
    session: Session,
    *,
    result_limit: int = 1000,
    root_task_name: str | None = None,
    graph_name: str | None = None,
    error_only: bool = False,
) -> Table:
    since = session.clock.now - 3600
    recent = takewhile(lambda run: (run.completed or 0) >= since, reversed(session.service(Scheduler).runs))
    runs = (
        run for run in recent if graph_name is None and (not error_only or run.state in (FAILED, CANCELLED))
    )
    return tabulate(COMPLETE, _graphs(session, runs, root_task_name, result_limit))


@table_function("CURRENT_TASK_GRAPHS")
def current_task_graphs(
    session: Session,
    *,
    result_limit: int = 1000,
    root_task_name: str | None = None,
    graph_name: str | None = None,
) -> Table:
    runs = chain(_planned(session), reversed(session.service(Scheduler).active)) if graph_name is None else ()
    return tabulate(_CURRENT, _graphs(session, runs, root_task_name, result_limit))


@account_usage("TASK_HISTORY")
def task_history_view(session: Session) -> Table:
    now = session.clock.now
    rows = (
        r
        for r in session.service(Scheduler).history
        if now - KEPT <= (r.completed or now) <= now - HISTORY_LAG
    )
    return tabulate(USAGE, (_task_entry(row) | {"STATE": row.state} for row in rows))

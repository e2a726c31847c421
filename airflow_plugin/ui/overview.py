"""What the page shows: from Airflow's records, and from Snowflake without a warehouse."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import Any, NamedTuple

from airflow.models import DagModel, DagRun
from airflow.models.dagbag import DBDagBag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import Text, cast, or_, select

from airflow_plugin import ids
from airflow_plugin.graph.plan import connector
from airflow_plugin.scheduling import records
from airflow_plugin.scheduling.rules import Rules
from airflow_plugin.scheduling.timetable import TaskTimetable
from flake_orch.errors import FlakeOrchError
from flake_orch.model import Context, Name
from flake_orch.runtime.session import TaskSession, open_session
from flake_orch.runtime.streams import have_data
from flake_orch.warehouse.show import account_time
from flake_orch.warehouse.streams import describe_stream

RECENT_RUNS = 50


class StreamRow(NamedTuple):
    name: str
    has_data: bool | None
    health: str
    remark: str


@dataclass
class GraphRow:
    dag_id: str
    rules: Rules
    schedule: str
    suspended: bool
    skipped: list[tuple[datetime, str]]
    streams: list[StreamRow] = field(default_factory=list)
    error: str | None = None


def overview(dag_ids: Collection[str]) -> list[GraphRow]:
    graphs = list(_graphs(dag_ids))
    by_login = defaultdict(list)
    for graph in graphs:
        if graph.rules.streams:
            by_login[graph.rules.conn_id, graph.rules.role].append(graph)
    for (conn_id, role), group in by_login.items():
        try:
            with open_session(connector(conn_id), Context(role=role)) as session:
                now = account_time(session.connection)
                for graph in group:
                    graph.streams = [_stream(session, name, now) for name in graph.rules.streams]
        except Exception as error:  # the rest of the page is still of use
            for graph in group:
                graph.error = f"Connection {conn_id} could not be read: {error}"
    return graphs


def _graphs(dag_ids: Collection[str]) -> Iterator[GraphRow]:
    stored = SerializedDagModel
    likely = or_(cast(stored._data, Text).contains(ids.START), stored._data_compressed.is_not(None))
    query = select(DagModel).where(
        ~DagModel.is_stale, DagModel.dag_id.in_(select(stored.dag_id).where(likely))
    )
    with create_session() as session:
        for model in session.scalars(query.order_by(DagModel.dag_id)).all():
            if model.dag_id in dag_ids:
                yield from _graphs_in(
                    DBDagBag().get_latest_version_of_dag(model.dag_id, session=session), model
                )


def _graphs_in(dag: Any, model: DagModel) -> Iterator[GraphRow]:
    schedule = "triggered" if model.asset_expression else model.timetable_summary or "manual runs only"
    for start in (key for key in dag.task_dict if key.endswith(ids.START)):
        if rules := Rules.of_dag(dag, start):
            skipped = _skipped(model, dag.timetable, start)
            yield GraphRow(model.dag_id, rules, schedule, records.suspended(model), skipped)


def _skipped(model: DagModel, timetable: object, start: str) -> list[tuple[datetime, str]]:
    """Latest first."""
    recent = select(DagRun).where(DagRun.dag_id == model.dag_id).order_by(DagRun.id.desc()).limit(RECENT_RUNS)
    found, base = {}, None
    for run in reversed(records.session_of(model).scalars(recent).all()):
        if why := records.xcoms(run, ids.SKIPPED_BECAUSE, start).get(start) or records.why_skipped(run):
            found[run.run_after] = why
        base = run.run_after if run.run_type == "scheduled" else base
        if isinstance(timetable, TaskTimetable) and timetable.exclusive and base and run.start_date:
            # A tick that a run overlaps leaves no record of its own.
            for tick in islice(timetable.schedule.ticks(run.start_date, base), RECENT_RUNS):
                if tick >= (run.end_date or datetime.now(UTC)):
                    break
                found[tick] = "The previous run was still under way."
    return sorted(found.items(), reverse=True)


def _stream(session: TaskSession, name: str, now: datetime) -> StreamRow:
    try:
        stream = describe_stream(session.connection, Name.parse(name))
    except FlakeOrchError as error:
        return StreamRow(name, None, "broken", error.message)
    if (health := stream.health(now)) in ("broken", "stale"):
        return StreamRow(name, None, health, f"It {stream.explain(now)}.")
    hours = int((stream.stale_after - now).total_seconds() // 3600) if stream.stale_after else None
    left = "unknown" if hours is None else f"{hours // 24} d {hours % 24} h"
    return StreamRow(name, have_data(session, [name])[0], health, left)

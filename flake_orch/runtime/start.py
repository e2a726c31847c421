"""May this run start? One scheduler drives a graph at a time, and an empty tick resumes no warehouse."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from flake_orch.errors import Refused
from flake_orch.model import Context, Graph, Value
from flake_orch.model.config import merged
from flake_orch.model.names import quote
from flake_orch.model.task import TIMEOUT_MS
from flake_orch.runtime.attempt import Attempt
from flake_orch.runtime.functions import condition_sql
from flake_orch.runtime.handover import LAST_SUCCESS, still_suspended, tick_is_taken
from flake_orch.runtime.options import Options
from flake_orch.runtime.session import INHERITED, Connect, open_session
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS, like
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.connection import Connection, Record, query
from flake_orch.warehouse.ownership import Ownership, read_ownership
from flake_orch.warehouse.show import account_time


class Fenced(Refused):
    """A deployment or cutover is under way. The tick should be passed over, not counted as a failure."""


def _gate_context(graph: Graph, options: Options) -> Context:
    return Context(role=options.role or graph.root.owner)


def condition_holds(graph: Graph, connect: Connect, options: Options) -> bool:
    """The root's WHEN, in one query however many streams it names. T-WHEN-4: NULL skips."""
    if graph.root.when is None:
        return True
    with open_session(connect, _gate_context(graph, options)) as session:
        return bool(session.value(condition_sql(graph.root)))


def begin(
    graph: Graph,
    connect: Connect,
    options: Options,
    *,
    scheduler: str,
    run_id: str,
    scheduled: datetime,
    config: Mapping[str, Any] | None = None,
    last_success: Attempt | None = None,
    retry: bool = False,
) -> Attempt:
    """The first attempt of a run. Raises unless `scheduler` may drive the graph; so does a failed read.

    With `retry` it is asked for a later attempt. That is part of the run under way, which a cutover lets end.
    """
    root = graph.root
    with open_session(connect, _gate_context(graph, options)) as session:
        record = read_ownership(session.connection, root.name)
        native = _native_root(session.connection, graph)
        _require_owner(graph, scheduler, record, native, retry)
        if tick_is_taken(graph, record, scheduled):
            raise Fenced(f"The tick of {scheduled.isoformat()} had its run before or during the cutover.")
        suspended = still_suspended(session.connection, graph, record)
        defaults, began = _account_defaults(session.connection), account_time(session.connection)
    handed_over = record.handover.get(LAST_SUCCESS) if record else None
    previous = [tuple(handed_over)] if handed_over else []
    previous += [(last_success.group_id, last_success.scheduled)] if last_success else []
    own = json.loads(root.config) if root.config else None
    return Attempt(
        group_id=str(
            uuid.uuid5(uuid.NAMESPACE_URL, f"{scheduler}/{root.name}/{run_id}/{scheduled.timestamp()}")
        ),
        scheduled=scheduled.astimezone(UTC).isoformat(),
        config=merged(own or {}, config) if config else own,
        last_success=max(previous, key=lambda run: datetime.fromisoformat(run[1]), default=None),
        role=options.role or native.get("owner") or root.owner,
        root_id=native.get("id"),
        defaults=defaults,
        suspended=suspended,
        began=began.isoformat(),
    )


def _native_root(connection: Connection, graph: Graph) -> Record:
    database, schema, name = graph.root.name
    scope = f"IN SCHEMA {quote(database)}.{quote(schema)} STARTS WITH {string_literal(name)}"
    return next((row for row in query(connection, f"SHOW TASKS {scope}") if row["name"] == name), {})


def _require_owner(
    graph: Graph, scheduler: str, record: Ownership | None, native: Record, retry: bool
) -> None:
    root = graph.root.name
    if record and record.fenced and (record.applying or not retry):
        raise Fenced(f"{root} is fenced against new runs while it is deployed or handed over.")
    cure = f"Hand it over with `flake-orch cutover --graph {root.name} --to {scheduler}`."
    if record and record.scheduler != scheduler:
        raise Refused(f"{root} belongs to the {record.scheduler} scheduler, not to {scheduler}. {cure}")
    if native.get("state") == "started":
        raise Refused(f"The native task {root} is started, so two schedulers would drive it. {cure}")
    if "TaskGraph" in (native.get("task_relations") or ""):
        raise Refused(f"{root} belongs to a TASK GRAPH object, which may be driving it.")


def _account_defaults(connection: Connection) -> dict[str, Value]:
    values = {}
    for row in query(connection, "SHOW PARAMETERS IN ACCOUNT"):
        key = row["key"]
        if key in INHERITED or key == TIMEOUT_MS:
            value = like(SESSION_PARAMETERS.get(key, 0), row["value"])
            values[key] = row["value"] if value is None else value
    return values

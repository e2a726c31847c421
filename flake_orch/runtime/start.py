"""May this run start? One scheduler drives a graph at a time, and an empty tick resumes no warehouse."""

from __future__ import annotations

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from flake_orch.errors import Refused
from flake_orch.model import Context, Graph, Value
from flake_orch.model.task import RETRY_ATTEMPTS
from flake_orch.runtime.attempt import Attempt
from flake_orch.runtime.functions import condition_sql
from flake_orch.runtime.handover import LAST_SUCCESS, still_suspended, tick_is_taken
from flake_orch.runtime.inherited import unusual
from flake_orch.runtime.options import UNSEEN_ROOT, Options
from flake_orch.runtime.session import INHERITED, Connect, open_session, shown_parameters
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.connection import Connection, Record, query
from flake_orch.warehouse.fit import require_fit
from flake_orch.warehouse.grants import SEE_ALL
from flake_orch.warehouse.ownership import Ownership, read_ownership
from flake_orch.warehouse.show import Scope, account_time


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

    `run_id` must be the run's alone, and stay the same if the run is started again.
    With `retry` it is asked for a later attempt. That is part of the run under way, which a fence lets end.
    """
    root = graph.root
    with open_session(connect, _gate_context(graph, options)) as session:
        record = read_ownership(session.connection, root.name)
        native = _native_root(session.connection, graph)
        _require_owner(graph, scheduler, record, native, retry)
        require_fit(record, root.name, graph.tasks, under_way=retry)
        if not (record or native or session.connection.role in SEE_ALL):
            _require_consent(graph, scheduler, options)
        if tick_is_taken(graph, record, scheduled):
            raise Fenced(f"The tick of {scheduled.isoformat()} had its run before or during the cutover.")
        suspended = still_suspended(session.connection, graph, record)
        defaults, began = _defaults(session.connection, graph), account_time(session.connection)
    handed_over = record.handover.get(LAST_SUCCESS) if record else None
    previous = [tuple(handed_over)] if handed_over else []
    previous += [(last_success.group_id, last_success.scheduled)] if last_success else []
    return Attempt(
        group_id=str(uuid.uuid5(uuid.NAMESPACE_URL, f"{scheduler}/{root.name}/{run_id}")),
        scheduled=scheduled.astimezone(UTC).isoformat(),
        config=config or None,
        last_success=max(previous, key=lambda run: datetime.fromisoformat(run[1]), default=None),
        role=options.role or native.get("owner") or root.owner,
        root_id=native.get("id"),
        defaults=defaults,
        suspended=suspended,
        began=began.isoformat(),
    )


def require_no_retries(graph: Graph, attempt: Attempt, options: Options, code: str, cure: str) -> None:
    """For a graph that was built with no means to retry: the account may give it retries all the same."""
    root = graph.root
    inherited = RETRY_ATTEMPTS in attempt.defaults and RETRY_ATTEMPTS not in root.parameters
    if inherited and not options.accepts(code, root.name):
        raise Refused(
            f"{root.name} inherits {RETRY_ATTEMPTS} = {attempt.defaults[RETRY_ATTEMPTS]} in the account, "
            f"which would be lost. {cure}, or pass accept=[{code!r}]."
        )


def _native_root(connection: Connection, graph: Graph) -> Record:
    name = graph.root.name.name
    scope = f"IN {Scope.of(graph.root.name)} STARTS WITH {string_literal(name)}"
    return next((row for row in query(connection, f"SHOW TASKS {scope}") if row["name"] == name), {})


def _require_owner(
    graph: Graph, scheduler: str, record: Ownership | None, native: Record, retry: bool
) -> None:
    root = graph.root.name
    if record and record.fenced and not retry:
        raise Fenced(f"{root} is fenced against new runs while it is deployed or handed over.")
    cure = f"Hand it over with `flake-orch cutover --graph {root.name} --to {scheduler}`."
    if record and record.scheduler != scheduler:
        raise Refused(f"{root} belongs to the {record.scheduler} scheduler, not to {scheduler}. {cure}")
    if native.get("state") == "started":
        raise Refused(f"The native task {root} is started, so two schedulers would drive it. {cure}")
    if "TaskGraph" in (native.get("task_relations") or ""):
        raise Refused(f"{root} belongs to a TASK GRAPH object, which may be driving it.")


def _require_consent(graph: Graph, scheduler: str, options: Options) -> None:
    """SHOW TASKS lists a task only to its owner, or to a role with MONITOR or OPERATE on it."""
    root = graph.root.name
    if not options.accepts(UNSEEN_ROOT, root):
        raise Refused(
            f"Nothing records who drives {root}, and this role sees no native task of that name, so a "
            f"started one may be hidden from it. If there is one, GRANT MONITOR ON TASK {root} to this role. "
            f"If not, run `flake-orch apply --scheduler {scheduler}`, or pass accept=[{UNSEEN_ROOT!r}]."
        )


def _defaults(connection: Connection, graph: Graph) -> dict[str, Value]:
    """Session parameters come from the account alone, and task parameters through the schema (T-PROP-14)."""
    account = shown_parameters(connection, "ACCOUNT")
    schema = shown_parameters(connection, str(Scope.of(graph.root.name)))
    return {key: value for key, value in account.items() if key in INHERITED} | unusual(account | schema)

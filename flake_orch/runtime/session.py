"""A session in a task's own context (T-CTX-1)."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from flake_orch.errors import Refused
from flake_orch.model import Context, Graph, Task, Value
from flake_orch.model.names import quote
from flake_orch.model.task import MAX_TIMEOUT, TASK_PARAMETERS, TIMEOUT_MS
from flake_orch.runtime.attempt import Attempt
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS, like, render_value
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.bodies import HOUSEKEEPING_TAG
from flake_orch.warehouse.connection import LOGIN_ARGUMENTS, Connection, answered, query, send
from flake_orch.warehouse.session import use_statements

# Opens one connection, and closes it afterwards. It should log in with whichever parts of the context
# are set; any that it does not honour cost a USE.
Connect = Callable[[Context], AbstractContextManager[Any]]

log = logging.getLogger("flake_orch")
_RESTRICTED = 3107  # the session's token is tied to one role
# Each needs a privilege on the account to be set for a session, and none changes what a body does.
_TELEMETRY = ("LOG_LEVEL", "LOG_EVENT_LEVEL", "METRIC_LEVEL", "TRACE_LEVEL")
STATEMENT_TIMEOUT = "STATEMENT_TIMEOUT_IN_SECONDS"
# The parameters that can change a body's result, and so must not be the connecting user's.
INHERITED = frozenset(
    key
    for key in SESSION_PARAMETERS
    if key.startswith(("BINARY_", "DATE_", "ERROR_", "TIME", "WEEK_", "TWO_", "QUOTED_", "STRICT_", "LOCK_"))
    or key in ("ROWS_PER_RESULTSET", "TRANSACTION_ABORT_ON_ERROR", STATEMENT_TIMEOUT)
)


def timeout_seconds(graph: Graph, task: Task, defaults: Mapping[str, Value]) -> int:
    """T-TIME-1. T-TIME-2: each task inherits the root's limit."""
    settings = {**TASK_PARAMETERS, **defaults, **task.parameters}
    own = task.parameters.get(TIMEOUT_MS, graph.root.parameters.get(TIMEOUT_MS, settings[TIMEOUT_MS]))
    limits = (math.ceil(int(own) / 1000), int(settings.get(STATEMENT_TIMEOUT, 0)))
    return min(filter(None, limits), default=MAX_TIMEOUT)


class TaskSession:
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    def execute(self, sql: str) -> Any:
        return send(self.connection, sql, HOUSEKEEPING_TAG)

    def value(self, sql: str) -> Any:
        return self.execute(sql).fetchone()[0]

    def result_of(self, query_id: str) -> Any:
        return self.value(f"SELECT * FROM TABLE(RESULT_SCAN({string_literal(query_id)}))")

    def configure(self, graph: Graph, task: Task, attempt: Attempt) -> None:
        parameters = {key: value for key, value in attempt.defaults.items() if key in INHERITED}
        parameters |= task.session_parameters
        # A body runs on if its client dies, so that it never stops half done for a reason of ours.
        parameters |= {"AUTOCOMMIT": True, "ABORT_DETACHED_QUERY": False}
        parameters[STATEMENT_TIMEOUT] = timeout_seconds(graph, task, attempt.defaults)
        for key in filter(parameters.__contains__, _TELEMETRY):
            if refusal := self._refusal(_setting({key: parameters.pop(key)})):
                log.warning("%s runs without its %s: %s", task.name, key, refusal.raw_msg)
        if self._refusal(_setting(parameters)):
            # An account may hold a value that can no longer be set. Then its sessions hold it already.
            held = shown_parameters(self.connection, "SESSION")
            if differing := {key: value for key, value in parameters.items() if held.get(key) != value}:
                self.execute(_setting(differing))

    def _refusal(self, sql: str) -> Any:
        """The account's error, if it refuses the statement."""
        from snowflake.connector import Error

        try:
            self.execute(sql)
        except Error as error:
            if not answered(error):
                raise
            return error
        return None

    def enter(self, context: Context) -> None:
        connection = self.connection
        current = Context(connection.database, connection.schema, connection.role, connection.warehouse)
        for statement in use_statements(current, context)[0]:
            if (error := self._refusal(statement)) and error.errno == _RESTRICTED:
                raise Refused(
                    f"The connection's token is tied to role {current.role}, but the graph runs as "
                    f"{context.role}. Use a token for that role, or pass role={current.role!r}."
                )
            if error:
                raise error
        # A session that is tied to one role has no secondary roles, and may not say so.
        if (
            context.role
            and (error := self._refusal("USE SECONDARY ROLES NONE"))
            and error.errno != _RESTRICTED
        ):
            raise error

    def cancel(self) -> None:
        """Stop whatever this session is running. Safe from another thread or a signal handler."""
        self.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self.connection.session_id)})")


def _setting(parameters: Mapping[str, Value]) -> str:
    return "ALTER SESSION SET " + ", ".join(f"{k} = {render_value(v)}" for k, v in parameters.items())


def shown_parameters(connection: Connection, scope: str) -> dict[str, Value]:
    known = {**SESSION_PARAMETERS, **TASK_PARAMETERS}
    rows = query(connection, f"SHOW PARAMETERS IN {scope}", HOUSEKEEPING_TAG)
    typed = ((row, like(known.get(row["key"], ""), row["value"])) for row in rows)
    return {row["key"]: row["value"] if value is None else value for row, value in typed}


@contextmanager
def open_session(connect: Connect, context: Context) -> Iterator[TaskSession]:
    with connect(context) as connection:
        session = TaskSession(connection)
        session.enter(context)
        yield session


def login_arguments(context: Context) -> dict[str, Any]:
    """Arguments for the connector's `connect`, for a session in this context."""
    names = {key: quote(value) for key, value in context._asdict().items() if value}
    # Connector 5 takes this from network_timeout, and lets no statement outlast it. Connector 4 ignores it.
    return names | LOGIN_ARGUMENTS | {"query_timeout": 0}

"""A session in a task's own context (T-CTX-1)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from flake_orch.model import Context, Graph, Task, Value
from flake_orch.model.names import quote
from flake_orch.model.task import MAX_TIMEOUT, TASK_PARAMETERS, TIMEOUT_MS
from flake_orch.runtime.attempt import Attempt
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS, render_value
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.bodies import HOUSEKEEPING_TAG
from flake_orch.warehouse.connection import LOGIN_ARGUMENTS, send
from flake_orch.warehouse.session import use_statements

# Opens one connection, and closes it afterwards. It should log in with whichever parts of the context
# are set; any that it does not honour cost a USE.
Connect = Callable[[Context], AbstractContextManager[Any]]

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
        self.execute(
            "ALTER SESSION SET " + ", ".join(f"{k} = {render_value(v)}" for k, v in parameters.items())
        )

    def cancel(self) -> None:
        """Stop whatever this session is running. Safe from another thread or a signal handler."""
        self.execute(f"SELECT SYSTEM$CANCEL_ALL_QUERIES({int(self.connection.session_id)})")


@contextmanager
def open_session(connect: Connect, context: Context) -> Iterator[TaskSession]:
    with connect(context) as connection:
        session = TaskSession(connection)
        current = Context(connection.database, connection.schema, connection.role, connection.warehouse)
        for statement in use_statements(current, context)[0]:
            session.execute(statement)
        if context.role:
            session.execute("USE SECONDARY ROLES NONE")
        yield session


def login_arguments(context: Context) -> dict[str, Any]:
    """Arguments for the connector's `connect`, for a session in this context."""
    names = {key: quote(value) for key, value in context._asdict().items() if value}
    # Connector 5 takes this from network_timeout, and lets no statement outlast it. Connector 4 ignores it.
    return names | LOGIN_ARGUMENTS | {"query_timeout": 0}

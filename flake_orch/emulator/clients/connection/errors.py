"""The connector's own error classes, so that users' `except` clauses work unchanged."""

from __future__ import annotations

from flake_orch.errors import SqlError

CLOSED = 250002
CURSOR_CLOSED = 252006
_CLASSES = {100072: "IntegrityError", CLOSED: "DatabaseError", CURSOR_CLOSED: "InterfaceError"}


def connector_error(error: SqlError, query_id: str | None = None, query: str | None = None) -> Exception:
    from snowflake.connector import errors

    kind = getattr(errors, _CLASSES.get(error.errno, "ProgrammingError"))
    made: Exception = kind(
        msg=error.message, errno=error.errno, sqlstate=error.sqlstate, sfqid=query_id, query=query
    )
    return made

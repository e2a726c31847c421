"""The bodies that orchestrators send: the query tag that marks one, and finding them in the query history."""

from __future__ import annotations

import json
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from flake_orch.model import Name, Value
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.connection import Connection, query
from flake_orch.warehouse.history import MAX_ROWS, history_function, timestamp_sql
from flake_orch.warehouse.show import Scope

BODY_TAG = '{"flake_orch": '
HOUSEKEEPING_TAG = "flake-orch"  # on the statements around a body
_ENDED = ("SUCCESS", "FAIL", "ABORTED", "INCIDENT")  # how EXECUTION_STATUS then begins
_NOW = "CURRENT_TIMESTAMP()"


class Body(NamedTuple):
    query_id: str
    session_id: int
    task: str
    run: str
    attempt: int
    status: str
    error: str | None

    @property
    def running(self) -> bool:
        return not self.status.startswith(_ENDED)

    @property
    def succeeded(self) -> bool:
        return self.status == "SUCCESS"


class Bodies(NamedTuple):
    found: list[Body]  # oldest first
    complete: bool  # or else the history's limit has cut off those that ended first


def body_tag(root: Name, task: str, run: str, attempt: int, own: Value | None) -> str:
    """`own` is the task's QUERY_TAG."""
    about = {"graph": str(root), "task": task, "run": run, "attempt": attempt}
    return json.dumps({"flake_orch": about} | ({"tag": own} if own else {}))


def read_bodies(connection: Connection, root: Name, since: datetime | timedelta = timedelta()) -> Bodies:
    """The graph's bodies that are running, or have ended since an instant or within a span before now."""
    if isinstance(since, datetime):
        start = timestamp_sql(since)
    else:
        start = f"DATEADD(SECOND, -{since.total_seconds():.0f}, {_NOW})" if since else _NOW
    prefix = _tag_prefix(root)
    rows = query(
        connection,
        "SELECT query_id, session_id, query_tag, execution_status, error_message, COUNT(*) OVER () AS seen "
        f"FROM {_history(root, f'END_TIME_RANGE_START => {start}')} "
        f"QUALIFY seen = {MAX_ROWS} OR STARTSWITH(query_tag, {string_literal(prefix)}) "
        "ORDER BY start_time, query_id",
        HOUSEKEEPING_TAG,
    )
    found: dict[tuple[int, str], Body] = {}
    for row in rows:
        session, text = row["session_id"], row["query_tag"] or ""
        # A block's inner statements share its tag, so the body is the first of its session.
        if text.startswith(prefix) and (session, text) not in found:
            tag, status = json.loads(text)["flake_orch"], row["execution_status"].upper()
            found[session, text] = Body(
                row["query_id"],
                session,
                tag["task"],
                tag["run"],
                tag["attempt"],
                status,
                row["error_message"],
            )
    return Bodies(list(found.values()), len(rows) < MAX_ROWS)


def latest_start(connection: Connection, root: Name) -> datetime | None:
    """When the latest statement of any of the graph's bodies began."""
    tagged = f"STARTSWITH(query_tag, {string_literal(_tag_prefix(root))})"
    (row,) = query(connection, f"SELECT MAX(start_time) AS began FROM {_history(root)} WHERE {tagged}")
    began: datetime | None = row["began"]
    return began and began.astimezone(UTC)


def _tag_prefix(root: Name) -> str:
    return json.dumps({"flake_orch": {"graph": str(root)}}).removesuffix("}}") + ","


def _history(root: Name, *arguments: str) -> str:
    return history_function(Scope.of(root), "QUERY_HISTORY", [*arguments, f"RESULT_LIMIT => {MAX_ROWS}"])

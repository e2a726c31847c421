"""The QUERY_HISTORY functions."""

from __future__ import annotations

import hashlib
import heapq
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import ACCOUNT
from flake_orch.emulator.core.query import Query
from flake_orch.emulator.core.result import StatementType
from flake_orch.emulator.objects.common.listing import Entry, Table, columns, row_limit, tabulate, time_range
from flake_orch.emulator.objects.common.system_views import account_usage
from flake_orch.emulator.sessions.functions import instant, table_function
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.model.names import split_name
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import NUMBER, STRING, Cursor, tokenize

HISTORY_LAG = 45 * 60
_OUTCOME = """WAREHOUSE_NAME WAREHOUSE_SIZE WAREHOUSE_TYPE CLUSTER_NUMBER:int QUERY_TAG EXECUTION_STATUS
    ERROR_CODE:int ERROR_MESSAGE START_TIME:time END_TIME:time TOTAL_ELAPSED_TIME:int BYTES_SCANNED:int"""
_WAITS = ("QUEUED_PROVISIONING_TIME", "QUEUED_REPAIR_TIME", "QUEUED_OVERLOAD_TIME")
_PHASES = f"""COMPILATION_TIME:int EXECUTION_TIME:int {":int ".join(_WAITS)}:int TRANSACTION_BLOCKED_TIME:int
    OUTBOUND_DATA_TRANSFER_CLOUD OUTBOUND_DATA_TRANSFER_REGION OUTBOUND_DATA_TRANSFER_BYTES:int
    INBOUND_DATA_TRANSFER_CLOUD INBOUND_DATA_TRANSFER_REGION INBOUND_DATA_TRANSFER_BYTES:int"""
_SERVICES = """CREDITS_USED_CLOUD_SERVICES:int RELEASE_VERSION EXTERNAL_FUNCTION_TOTAL_INVOCATIONS:int
    EXTERNAL_FUNCTION_TOTAL_SENT_ROWS:int EXTERNAL_FUNCTION_TOTAL_RECEIVED_ROWS:int
    EXTERNAL_FUNCTION_TOTAL_SENT_BYTES:int EXTERNAL_FUNCTION_TOTAL_RECEIVED_BYTES:int"""
_ACCELERATION = """QUERY_ACCELERATION_BYTES_SCANNED:int QUERY_ACCELERATION_PARTITIONS_SCANNED:int
    QUERY_ACCELERATION_UPPER_LIMIT_SCALE_FACTOR:int"""
_RETRIES = "QUERY_RETRY_TIME:int QUERY_RETRY_CAUSE FAULT_HANDLING_TIME:int"
HASHES = "QUERY_HASH QUERY_HASH_VERSION:int QUERY_PARAMETERIZED_HASH QUERY_PARAMETERIZED_HASH_VERSION:int"
_COLUMNS = columns(
    f"""QUERY_ID QUERY_TEXT DATABASE_NAME SCHEMA_NAME QUERY_TYPE SESSION_ID:int AUTHN_EVENT_ID:int USER_NAME
    USER_TYPE USER_DATABASE_NAME USER_SCHEMA_NAME ROLE_NAME {_OUTCOME} ROWS_PRODUCED:int {_PHASES}
    LIST_EXTERNAL_FILE_TIME:int {_SERVICES} IS_CLIENT_GENERATED_STATEMENT:bool {HASHES} TRANSACTION_ID:int
    {_ACCELERATION} BYTES_WRITTEN_TO_RESULT:int ROWS_WRITTEN_TO_RESULT:int ROWS_INSERTED:int {_RETRIES}
    BIND_VALUES:array AGENT_TYPE"""
)
_USAGE = columns(
    f"""QUERY_ID QUERY_TEXT DATABASE_ID:int DATABASE_NAME SCHEMA_ID:int SCHEMA_NAME QUERY_TYPE SESSION_ID:int
    AUTHN_EVENT_ID:int USER_NAME ROLE_NAME WAREHOUSE_ID:int {_OUTCOME} PERCENTAGE_SCANNED_FROM_CACHE:float
    BYTES_WRITTEN:int BYTES_WRITTEN_TO_RESULT:int BYTES_READ_FROM_RESULT:int ROWS_PRODUCED:int
    ROWS_INSERTED:int ROWS_UPDATED:int ROWS_DELETED:int ROWS_UNLOADED:int BYTES_DELETED:int
    PARTITIONS_SCANNED:int PARTITIONS_TOTAL:int BYTES_SPILLED_TO_LOCAL_STORAGE:int
    BYTES_SPILLED_TO_REMOTE_STORAGE:int BYTES_SENT_OVER_THE_NETWORK:int {_PHASES} LIST_EXTERNAL_FILES_TIME:int
    {_SERVICES} QUERY_LOAD_PERCENT:int IS_CLIENT_GENERATED_STATEMENT:bool {_ACCELERATION} TRANSACTION_ID:int
    CHILD_QUERIES_WAIT_TIME:int ROLE_TYPE {HASHES} SECONDARY_ROLE_STATS ROWS_WRITTEN_TO_RESULT:int {_RETRIES}
    USER_TYPE USER_DATABASE_NAME USER_DATABASE_ID USER_SCHEMA_NAME USER_SCHEMA_ID BIND_VALUES:array
    AGENT_TYPE"""
)
_TYPES = {"BEGIN": "BEGIN_TRANSACTION", "START": "BEGIN_TRANSACTION", "TRUNCATE": "TRUNCATE_TABLE"}


@lru_cache(maxsize=1024)
def hashes(text: str) -> Entry:
    """Equal for statements that differ only in layout, and the second also in constants."""
    try:
        tokens = tokenize(text)
    except SqlError:
        return {}
    exact = " ".join(token.key for token in tokens)
    general = " ".join("?" if token.kind in (STRING, NUMBER) else token.key for token in tokens)
    return {
        "QUERY_HASH": hashlib.sha256(exact.encode()).hexdigest()[:32],
        "QUERY_HASH_VERSION": 2,
        "QUERY_PARAMETERIZED_HASH": hashlib.sha256(general.encode()).hexdigest()[:32],
        "QUERY_PARAMETERIZED_HASH_VERSION": 1,
    }


@lru_cache(maxsize=1024)
def _query_type(text: str) -> str:
    try:
        verb, kind = read_header(Cursor(text))[:2]
    except SqlError:
        return "UNKNOWN"
    return "UNKNOWN" if verb == "BLOCK" else _TYPES.get(verb) or "_".join([verb, *kind.split()])


def _running(query: Query[Session]) -> bool:
    return query.end is None or query.id in query.session.jobs.running


def innermost_queries(queries: Iterable[Query[Session]]) -> dict[Session, str]:
    """The id of the statement that each busy session is at."""
    return {query.session: query.id for query in queries if query.end is None}


def _entry(query: Query[Session], blocked: set[str | None]) -> Entry:
    running, context = _running(query), query.context
    error = None if running else query.error
    end = query.session.clock.now if running or query.end is None else query.end
    under_way = "BLOCKED" if query.id in blocked else "RUNNING"
    result = query.result
    counts = (
        dict(zip((f.name for f in result.fields), result.rows[0], strict=True))
        if result and result.rows and result.type != StatementType.SELECT
        else {}
    )
    return hashes(query.text) | {
        **{
            f"ROWS_{each.upper()}": counts.get(f"number of rows {each}", 0)
            for each in ("inserted", "updated", "deleted")
        },
        "ROWS_UNLOADED": counts.get("rows_unloaded", 0),
        "ROWS_WRITTEN_TO_RESULT": result and len(result.rows),
        "ROLE_TYPE": "ROLE",
        "QUERY_ID": query.id,
        "QUERY_TEXT": query.text,
        "DATABASE_NAME": context.database,
        "SCHEMA_NAME": context.schema,
        "QUERY_TYPE": _query_type(query.text),
        "SESSION_ID": query.session.id,
        "USER_NAME": query.session.user,
        "ROLE_NAME": context.role,
        "WAREHOUSE_NAME": context.warehouse,
        "QUERY_TAG": query.tag,
        "EXECUTION_STATUS": under_way if running else "FAILED_WITH_ERROR" if error else "SUCCESS",
        "ERROR_CODE": error and error.errno,
        "ERROR_MESSAGE": error and error.message,
        "START_TIME": instant(query.start),
        "END_TIME": instant(0 if running else end),
        "TOTAL_ELAPSED_TIME": round((end - query.start) * 1000),
        "EXECUTION_TIME": round((end - query.start) * 1000),
        **dict.fromkeys(("COMPILATION_TIME", *_WAITS), 0),
        "IS_CLIENT_GENERATED_STATEMENT": False,
        "ROWS_PRODUCED": result and result.rowcount,
    }


def _visible(session: Session, query: Query[Session]) -> bool:
    """X-PRIV-6."""
    rights, task, warehouse = session.rights, query.session.rights.task, query.context.warehouse
    if query.session.user == session.user or (warehouse and rights.may_watch(warehouse)):
        return True
    return bool(
        task and (rights.holds(task, "MONITOR", "OPERATE") or rights.holds(ACCOUNT, "MONITOR EXECUTION"))
    )


def _history(
    session: Session,
    wanted: Callable[[Query[Session]], bool],
    end_time_range_start: datetime | None = None,
    end_time_range_end: datetime | None = None,
    result_limit: int = 100,
    include_client_generated_statement: bool = False,
    **unknown: object,
) -> Table:
    """Those under way first, then by the latest end."""
    for name in unknown:
        raise errors.compilation(f"invalid argument {name.upper()} for QUERY_HISTORY", 939, "22023")
    start, end = time_range(session, end_time_range_start, end_time_range_end)
    # An orchestrator asks before every body, and for the last moments only, so this pass must be cheap.
    known = [job.query for job in session.jobs.running.values() if job.query.id not in session.jobs.queries]
    known += [
        q
        for q in session.jobs.queries.values()
        if q.end is None or q.end >= start or q.id in session.jobs.running
    ]
    ends = {q: float("inf") if _running(q) else q.end or 0 for q in reversed(known) if wanted(q)}
    if session.rights.roles is not None:
        ends = {query: end for query, end in ends.items() if _visible(session, query)}
    chosen = heapq.nlargest(
        row_limit(result_limit), (q for q in ends if start <= ends[q] <= end), ends.__getitem__
    )
    innermost = innermost_queries(known)
    blocked = {
        innermost.get(job.session) for _, queue in session.transactions.locks.values() for _, job in queue
    }
    return tabulate(_COLUMNS, (_entry(query, blocked) for query in chosen))


@table_function("QUERY_HISTORY", _COLUMNS)
def query_history(session: Session, *span: Any, **limits: Any) -> Table:
    return _history(session, lambda query: True, *span, **limits)


@table_function("QUERY_HISTORY_BY_SESSION", _COLUMNS)
def by_session(session: Session, session_id: int | str | None = None, *span: Any, **limits: Any) -> Table:
    wanted = str(session.id if session_id is None else session_id)
    return _history(session, lambda query: str(query.session.id) == wanted, *span, **limits)


@table_function("QUERY_HISTORY_BY_USER", _COLUMNS)
def by_user(session: Session, user_name: str | None = None, *span: Any, **limits: Any) -> Table:
    wanted = split_name(user_name)[-1] if user_name else session.user
    return _history(session, lambda query: query.session.user in (wanted, user_name), *span, **limits)


@table_function("QUERY_HISTORY_BY_WAREHOUSE", _COLUMNS)
def by_warehouse(session: Session, warehouse_name: str | None = None, *span: Any, **limits: Any) -> Table:
    wanted = split_name(warehouse_name)[-1] if warehouse_name else session.context.warehouse
    return _history(
        session, lambda query: bool(wanted) and query.context.warehouse == wanted, *span, **limits
    )


@account_usage("QUERY_HISTORY")
def query_history_view(session: Session) -> Table:
    latest = session.clock.now - HISTORY_LAG
    ended = (q for q in session.jobs.queries.values() if not _running(q) and (q.end or 0) <= latest)
    entries = (_entry(query, set()) for query in ended)
    return tabulate(_USAGE, (e | {"EXECUTION_STATUS": "FAIL"} if e["ERROR_CODE"] else e for e in entries))

"""Dynamic table DDL, and the history of refreshes."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from datetime import datetime

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import DAY, EXTENSION, RETENTION, Object
from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.common import lifecycle, options
from flake_orch.emulator.objects.common import listing as metadata
from flake_orch.emulator.objects.common.options import CLUSTER_BY, Options
from flake_orch.emulator.objects.dynamic_tables.table import LAG_UNITS, DynamicTable, Refresh
from flake_orch.emulator.objects.streams.feeds import Feed
from flake_orch.emulator.objects.tables import ddl as tables
from flake_orch.emulator.objects.tables.alter import alter_columns, alter_common, configure
from flake_orch.emulator.objects.tables.columns import UNTYPED, read_columns
from flake_orch.emulator.query import Planner, parse, plan_query
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant, table_function
from flake_orch.emulator.sessions.logins import Sessions
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context, Name

lifecycle.droppable(DynamicTable)
lifecycle.undroppable(DynamicTable)
_ALTERABLE = frozenset({"TARGET_LAG", "LAG", "WAREHOUSE", "SCHEDULER", RETENTION, EXTENSION, CLUSTER_BY})
_OPTIONS = _ALTERABLE | {"REFRESH_MODE", "INITIALIZE"}
MIN_LAG = 60


@handles("CREATE", DynamicTable.kind)
def create(request: Request) -> Result:
    def alter(old: DynamicTable) -> None:
        new, given = _read(request, old.name)
        if new.fields != old.fields or _refresh_mode(new, given)[0] != old.refresh_mode:
            raise Unsupported("changing a dynamic table's columns or refresh mode with CREATE OR ALTER")
        _check_acyclic(new, old)
        old.redefine(new.query, new.text)
        _configure(request, old, dict.fromkeys([RETENTION, EXTENSION, CLUSTER_BY, "COMMENT"]) | given)

    return lifecycle.create(request, DynamicTable, lambda name: _build(request, name), alter)


def _build(request: Request, name: Name) -> DynamicTable:
    cursor, session = request.cursor, request.session
    session.release_held(commit=True)  # refreshes see only what is committed
    if cursor.accept("CLONE"):
        table = tables.clone(request, DynamicTable, name)
        assert isinstance(table, DynamicTable)
        _configure(request, table, options.read_options(cursor, _ALTERABLE))
        cursor.finish()
        return table
    table, given = _read(request, name)
    table.refresh_mode, table.refresh_mode_reason = _refresh_mode(table, given)
    deferred = _choice(given, "INITIALIZE", "ON_CREATE", "ON_SCHEDULE") == "ON_SCHEDULE"
    _check_acyclic(table, lifecycle.existing(request, DynamicTable, name))
    tables.allocate(request, table)
    try:
        _configure(request, table, given)
        if not deferred:
            table.refresh("CREATION")
    except SqlError:
        table.release(request.session.storage)
        raise
    if table.refresh_mode != "FULL":
        Feed(table, [table, *table.bound().tables]).track(session)
    return table


def _check_acyclic(new: DynamicTable, replaced: Object | None) -> None:
    if replaced in new.upstream():
        raise errors.compilation(f"Dynamic table '{new.name}' depends on itself.")


def _read(request: Request, name: Name) -> tuple[DynamicTable, Options]:
    cursor = request.cursor
    given = options.read_options(cursor, _OPTIONS)
    declared = read_columns(cursor)[0] if cursor.at("(") else []
    given |= options.read_options(cursor, _OPTIONS)
    cursor.expect("AS")
    manual = _choice(given, "SCHEDULER", "ENABLE", "DISABLE") == "DISABLE"
    if "WAREHOUSE" not in given or not (manual or given.keys() & {"TARGET_LAG", "LAG"}):
        raise errors.compilation(
            "Missing option(s): a dynamic table needs TARGET_LAG and WAREHOUSE.", 2029, "42601"
        )
    query = cursor.rest()
    system = request.session.service(Sessions).new(
        Context(name.database, name.schema, request.session.role), "SYSTEM"
    )
    columns = tables.query_columns(
        declared, plan_query(Planner(system), parse(query)).describe(system.reading())
    )
    if any(column.type is not UNTYPED for column in declared):
        query = tables.converted(query, columns)
    return DynamicTable(name=name, columns=columns, session=system, query=query, text=request.text), given


def _choice(given: Options, key: str, *values: str) -> str:
    """The first value is the default."""
    if (value := str(given.get(key, values[0])).upper()) not in values:
        raise errors.compilation(f"invalid value [{value}] for parameter '{key}'", 1008, "22023")
    return value


def _refresh_mode(table: DynamicTable, given: Options) -> tuple[str, str | None]:
    asked = _choice(given, "REFRESH_MODE", "AUTO", "INCREMENTAL", "ADAPTIVE", "FULL")
    if asked == "FULL":
        return asked, None
    reason = table.bound().needs_full_refresh()
    if any(each.refresh_mode == "FULL" for each in table.upstream()):
        reason = "a dynamic table upstream is refreshed in full"
    if asked == "AUTO":
        return "FULL" if reason else "INCREMENTAL", reason
    if reason:
        raise errors.compilation(f"Invalid REFRESH_MODE for dynamic table '{table.name}': {reason}.")
    return asked, None


def _configure(request: Request, table: DynamicTable, given: Options) -> None:
    lags = given.keys() & {"TARGET_LAG", "LAG"}
    if given.get("SCHEDULER") and _choice(given, "SCHEDULER", "ENABLE", "DISABLE") == "DISABLE":
        if any(given[key] for key in lags):
            raise errors.compilation("TARGET_LAG cannot be set when SCHEDULER is DISABLE.")
        table.scheduler, table.lag, lags = "DISABLE", None, set()
        table.schedule()
    elif lags or "SCHEDULER" in given:
        table.scheduler = "ENABLE"
    for key in lags:
        lag = _seconds(str(given[key]))
        _check_lag(request, table, lag)
        table.lag = lag
        table.schedule()
    table.warehouse = str(given.get("WAREHOUSE") or table.warehouse)
    configure(request.session, table, given)


def _seconds(lag: str) -> int | None:
    """X-DYN-1."""
    if lag.upper() == "DOWNSTREAM":
        return None
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*([A-Z]+?)S?\s*", lag.upper())
    sizes = [int(match[1]) * size for unit, size in LAG_UNITS.items() if match and unit.startswith(match[2])]
    if not sizes:
        raise errors.compilation(f"invalid value [{lag}] for parameter 'TARGET_LAG'", 1008, "22023")
    if sizes[0] < MIN_LAG:
        raise errors.compilation(f"Invalid TARGET_LAG '{lag}': it must be at least {MIN_LAG} seconds.")
    return sizes[0]


def _check_lag(request: Request, table: DynamicTable, lag: int | None) -> None:
    """X-DYN-1: no table may have a shorter lag than one upstream of it."""
    pairs = [(each, each.lag, table, lag) for each in table.upstream()]
    for each in request.session.catalog.each(DynamicTable) if table.lag != lag and table.refreshes else ():
        with suppress(SqlError):  # its own sources are gone
            pairs += [(table, lag, each, each.lag)] if table in each.upstream() else []
    for upper, upper_lag, lower, lower_lag in pairs:
        if upper_lag and lower_lag and lower_lag < upper_lag:
            raise errors.compilation(
                f"The TARGET_LAG of dynamic table '{lower.name}' must be at least that of '{upper.name}', "
                "which it depends on."
            )


@lifecycle.alters(DynamicTable, renames=True)
def alter(request: Request, table: DynamicTable) -> Result:
    cursor = request.cursor
    if alter_common(request, table):
        return status()
    if cursor.at(",") or cursor.at("REFRESH"):
        return _refresh(request, table)
    if cursor.accept("SUSPEND"):
        table.suspend()
    elif cursor.accept("RESUME"):
        table.resume()
    elif cursor.peek().key in ("ALTER", "MODIFY"):
        alter_columns(request.session, cursor, table)
    else:
        _configure(request, table, options.read_changes(cursor, _ALTERABLE))
    return status()


def _refresh(request: Request, first: DynamicTable) -> Result:
    cursor, session, chosen = request.cursor, request.session, [first]
    while cursor.accept(","):
        chosen.append(session.get(DynamicTable, cursor.name()))
    cursor.expect("REFRESH")
    cursor.accept("COPY", "SESSION")
    cursor.finish()
    session.release_held(commit=True)
    done = [(table, table.refresh("MANUAL")) for table in chosen]
    fields = metadata.columns("dt_name statistics refreshed_dt_count:int data_timestamp:time")
    return Result(
        fields, [(str(table.name), _statistics(each), 1, instant(each.time)) for table, each in done]
    )


def _statistics(refresh: Refresh) -> str:
    if refresh.action == "NO_DATA":
        return "No new data"
    return json.dumps(
        {"insertedRows": refresh.inserted, "deletedRows": refresh.deleted}, separators=(",", ":")
    )


HISTORY = metadata.columns(
    """NAME SCHEMA_NAME DATABASE_NAME STATE STATE_CODE STATE_MESSAGE QUERY_ID DATA_TIMESTAMP:time
    REFRESH_START_TIME:time REFRESH_END_TIME:time COMPLETION_TARGET:time QUALIFIED_NAME
    LAST_COMPLETED_DEPENDENCY:object STATISTICS:object REFRESH_ACTION REINIT_REASON REFRESH_TRIGGER
    TARGET_LAG_SEC:int GRAPH_HISTORY_VALID_FROM:ntz INPUTS_WITH_CHANGED_DATA:array"""
)


@table_function("DYNAMIC_TABLE_REFRESH_HISTORY")
def refresh_history(
    session: Session,
    *,
    data_timestamp_start: datetime | None = None,
    data_timestamp_end: datetime | None = None,
    result_limit: int = 100,
    name: str | None = None,
    name_prefix: str = "",
    error_only: bool = False,
) -> metadata.Table:
    first, last = metadata.time_range(session, data_timestamp_start, data_timestamp_end)
    first = first if data_timestamp_start else min(last, session.clock.now) - DAY
    found = [
        (refresh, table)
        for table in ([session.get(DynamicTable, name)] if name else session.each(DynamicTable))
        for refresh in reversed(table.refreshes)
        if str(table.name).upper().startswith(name_prefix.upper())
        if first <= refresh.time <= last and (refresh.error or not error_only)
    ]
    found.sort(key=lambda pair: -pair[0].time)
    entries = (_history_entry(*pair) for pair in found[: metadata.row_limit(result_limit)])
    return metadata.tabulate(HISTORY, entries)


def _history_entry(refresh: Refresh, table: DynamicTable) -> metadata.Entry:
    error, times = refresh.error, ("DATA_TIMESTAMP", "REFRESH_START_TIME", "REFRESH_END_TIME")
    statistics = {} if error else {"numDeletedRows": refresh.deleted, "numInsertedRows": refresh.inserted}
    return dict.fromkeys(times, instant(refresh.time)) | {
        "NAME": table.name.name,
        "SCHEMA_NAME": table.name.schema,
        "DATABASE_NAME": table.name.database,
        "STATE": "FAILED" if error else "SUCCEEDED",
        "STATE_CODE": f"{error.errno:06}" if error else "SUCCESS",
        "STATE_MESSAGE": error.message if error else None,
        "QUALIFIED_NAME": str(table.name),
        "REFRESH_ACTION": None if error else refresh.action,
        "REFRESH_TRIGGER": refresh.trigger,
        "TARGET_LAG_SEC": table.lag,
        "STATISTICS": json.dumps(statistics, separators=(",", ":")),
    }

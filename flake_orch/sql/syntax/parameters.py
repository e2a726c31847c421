"""Snowflake's session parameters, and `name = value` lists."""

from __future__ import annotations

from collections.abc import Mapping

from flake_orch.model import Value
from flake_orch.sql.syntax.tokens import STRING, Cursor, string_literal

SESSION_PARAMETERS: Mapping[str, Value] = {
    "ABORT_DETACHED_QUERY": False,
    "AUTOCOMMIT": True,
    "BINARY_INPUT_FORMAT": "HEX",
    "BINARY_OUTPUT_FORMAT": "HEX",
    "CLIENT_MEMORY_LIMIT": 1536,
    "CLIENT_METADATA_REQUEST_USE_CONNECTION_CTX": False,
    "CLIENT_PREFETCH_THREADS": 4,
    "CLIENT_RESULT_CHUNK_SIZE": 160,
    "CLIENT_RESULT_COLUMN_CASE_INSENSITIVE": False,
    "CLIENT_SESSION_KEEP_ALIVE": False,
    "CLIENT_SESSION_KEEP_ALIVE_HEARTBEAT_FREQUENCY": 3600,
    "CLIENT_TIMESTAMP_TYPE_MAPPING": "TIMESTAMP_LTZ",
    "DATE_INPUT_FORMAT": "AUTO",
    "DATE_OUTPUT_FORMAT": "YYYY-MM-DD",
    "ENABLE_UNLOAD_PHYSICAL_TYPE_OPTIMIZATION": True,
    "ERROR_ON_NONDETERMINISTIC_MERGE": True,
    "ERROR_ON_NONDETERMINISTIC_UPDATE": False,
    "GEOGRAPHY_OUTPUT_FORMAT": "GeoJSON",
    "GEOMETRY_OUTPUT_FORMAT": "GeoJSON",
    "JDBC_TREAT_TIMESTAMP_NTZ_AS_UTC": False,
    "JDBC_USE_SESSION_TIMEZONE": True,
    "JSON_INDENT": 2,
    "LOCK_TIMEOUT": 43_200,
    "LOG_EVENT_LEVEL": "OFF",
    "LOG_LEVEL": "OFF",
    "METRIC_LEVEL": "NONE",
    "MULTI_STATEMENT_COUNT": 1,
    "NOORDER_SEQUENCE_AS_DEFAULT": True,
    "ODBC_TREAT_DECIMAL_AS_INT": False,
    "QUERY_TAG": "",
    "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
    "ROWS_PER_RESULTSET": 0,
    "S3_STAGE_VPCE_DNS_NAME": "",
    "SEARCH_PATH": "$current, $public",
    "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS": 0,
    "STATEMENT_TIMEOUT_IN_SECONDS": 172_800,
    "STRICT_JSON_OUTPUT": False,
    "TIMESTAMP_DAY_IS_ALWAYS_24H": False,
    "TIMESTAMP_INPUT_FORMAT": "AUTO",
    "TIMESTAMP_LTZ_OUTPUT_FORMAT": "",
    "TIMESTAMP_NTZ_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3",
    "TIMESTAMP_OUTPUT_FORMAT": "YYYY-MM-DD HH24:MI:SS.FF3 TZHTZM",
    "TIMESTAMP_TYPE_MAPPING": "TIMESTAMP_NTZ",
    "TIMESTAMP_TZ_OUTPUT_FORMAT": "",
    "TIMEZONE": "America/Los_Angeles",
    "TIME_INPUT_FORMAT": "AUTO",
    "TIME_OUTPUT_FORMAT": "HH24:MI:SS",
    "TRACE_LEVEL": "OFF",
    "TRANSACTION_ABORT_ON_ERROR": False,
    "TRANSACTION_DEFAULT_ISOLATION_LEVEL": "READ COMMITTED",
    "TWO_DIGIT_CENTURY_START": 1970,
    "UNSUPPORTED_DDL_ACTION": "ignore",
    "USE_CACHED_RESULT": True,
    "WEEK_OF_YEAR_POLICY": 0,
    "WEEK_START": 0,
}


def read_value(cursor: Cursor) -> Value:
    """A string, whole number, boolean or bare word."""
    token = cursor.peek()
    if token.kind == STRING:
        return cursor.string()
    if token.key in ("TRUE", "FALSE"):
        return cursor.next().key == "TRUE"
    if token.key == "-" or token.key[:1].isdigit():
        return cursor.integer()
    return cursor.identifier()


def like(default: Value, value: Value) -> Value | None:
    """`value` as the type of `default`, for Snowflake takes '5' for 5; None if it cannot be."""
    if isinstance(default, bool):
        return {"TRUE": True, "FALSE": False}.get(str(value).upper())
    if isinstance(default, int):
        return int(value) if str(value).isdecimal() and len(str(value)) < 19 else None
    return str(value)


def render_value(value: Value) -> str:
    return string_literal(value) if isinstance(value, str) else str(value).upper()

"""Runs Python procedures with the real Snowpark and connector, whose HTTP requests go down the pipe."""

from __future__ import annotations

import json
import os
import sys
import types
from datetime import timedelta
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import snowflake.connector
import snowflake.snowpark.session
from snowflake.connector.network import SnowflakeRestful
from snowflake.snowpark import DataFrame, Session
from snowflake.snowpark.context import get_active_session
from snowflake.snowpark.functions import col, parse_json, to_variant
from snowflake.snowpark.types import VariantType

from flake_orch.emulator.objects.routines.handlers.guest import Invocation
from flake_orch.emulator.objects.routines.handlers.python_guest import Guest, plain
from flake_orch.emulator.objects.routines.handlers.snowpark_files_guest import Files

_LOGIN = {
    "token": "pipe",
    "masterToken": "pipe",
    "validityInSeconds": 10**9,
    "masterValidityInSeconds": 10**9,
    "sessionId": 1,
    "parameters": [
        {"name": "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD", "value": 0},
        {"name": "PYTHON_SNOWPARK_ENABLE_THREAD_SAFE_SESSION", "value": True},
    ],
    "sessionInfo": {},
}


class SnowparkGuest(Guest):
    def __init__(self) -> None:
        super().__init__()
        self.running = False
        os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
        vars(snowflake.snowpark.session)["write_pandas"] = _write_pandas
        telemetry = sys.modules["snowflake.telemetry"] = types.ModuleType("snowflake.telemetry")
        vars(telemetry).update(dict.fromkeys(("add_event", "set_span_attribute"), lambda *_, **__: None))
        vars(snowflake)["telemetry"] = telemetry
        Files(self.host)
        SnowflakeRestful.fetch = self._fetch  # type: ignore[method-assign,assignment]

    def _fetch(self, method: str, url: str, headers: object, data: str | None = None, **_: Any) -> Any:
        path = urlsplit(url).path
        if path == "/session/v1/login-request":
            return {"success": True, "data": _LOGIN}
        if path.startswith("/monitoring/queries/"):  # before rows are iterated; nothing here is asynchronous
            return {"success": True, "data": {"queries": [{"status": "SUCCESS"}]}}
        if path == "/queries/v1/query-request" and self.running:
            request = json.loads(data or "")
            if request.get("asyncExec"):
                self.host.unsupported("asynchronous queries in a Python procedure")
            return self.host.request(request)
        return {"success": True, "data": {"rowtype": [], "rowset": []}}

    def call(self, invocation: Invocation) -> object:
        self.running = True
        connection = snowflake.connector.connect(
            account="emulator", host="127.0.0.1", user="procedure", password="pipe", paramstyle="qmark"
        )
        session = Session.builder.configs({"connection": connection}).create()
        vars(session)["close"] = lambda: None  # as in Snowflake, a body cannot close its caller's session
        try:
            value = self.handler(invocation.body, invocation.handler)(session, *invocation.arguments.values())
            return (
                _query_of(session, value)
                if invocation.returns == "TABLE"
                else plain(value, invocation.returns)
            )
        finally:
            self.running = False  # closing must not touch the caller's session
            Session.close(session)


def _query_of(session: Session, table: Any) -> str:
    if not isinstance(table, DataFrame):
        raise TypeError("a procedure that returns a table must return a DataFrame")
    with session.query_history() as history:
        table.collect()
    return str(history.queries[-1 - len(table.queries["post_actions"])].query_id)


def _write_pandas(
    _: object, frame: Any, table: str, use_logical_type: object = None, **options: Any
) -> tuple[bool, int, int, list[object]]:
    """In place of the connector's, which uploads files. Snowpark's own checks have been made.

    Types are always kept here, but Snowpark warns unless it finds `use_logical_type` in the signature.
    """

    def name(part: object) -> str:
        return '"' + str(part).replace('"', '""') + '"' if options["quote_identifiers"] else str(part)

    session = get_active_session()
    target = ".".join(name(part) for part in (options["database"], options["schema"], table) if part)
    fields = []
    if not (options["auto_create_table"] or options["overwrite"]):
        fields = session.table(target).schema.fields  # fails if there is no such table
    arrow = import_module("pyarrow").Table.from_pandas(frame, preserve_index=False)  # as the connector does
    cells = list(zip(*(each.to_pylist() for each in arrow.columns), strict=True))
    nested = {n for row in cells for n, cell in enumerate(row) if isinstance(cell, dict | list)}
    rows = [[_cell(cell, n in nested) for n, cell in enumerate(row)] for row in cells]
    names = [name(each) for each in frame.columns]
    source = session.create_dataframe(rows or [[None] * len(names)], names)
    variants = {each.name for each in fields if isinstance(each.datatype, VariantType)}  # COPY would convert
    source = source.select(
        [
            (parse_json if n in nested else to_variant if each in variants else col)(each).alias(each)
            for n, each in enumerate(source.columns)
        ]
    )
    replaces = "overwrite" if options["auto_create_table"] else "truncate"
    (source if rows else source.limit(0)).write.save_as_table(
        target,
        mode=replaces if options["overwrite"] else "append",
        column_order="name",
        table_type=options["table_type"],
    )
    return True, 1, len(rows), []


def _cell(value: Any, as_json: bool) -> object:
    if as_json and value is not None:
        return plain(value, "VARIANT")
    if isinstance(value, timedelta):  # Parquet has no such type, and keeps the nanoseconds
        return value // timedelta(microseconds=1) * 1000
    return value.to_pydatetime() if hasattr(value, "to_pydatetime") else value


if __name__ == "__main__":
    guest = SnowparkGuest()
    guest.host.serve(guest.run)

"""The REST calls on streams."""

from __future__ import annotations

from flake_orch.emulator.clients.server.api import Json
from flake_orch.emulator.clients.server.rest.resources import ResourceCall, Route, located
from flake_orch.model.names import quote, split_name
from flake_orch.sql.syntax.tokens import string_literal

_SOURCES = {"table": "TABLE", "view": "VIEW", "stage": "STAGE", "external_table": "EXTERNAL TABLE"}
_FLAGS = ("append_only", "insert_only", "show_initial_rows")


def _point(point: Json | None) -> str:
    if not point:
        return ""
    kind = point["point_of_time_type"]
    word = {"at": "AT", "before": "BEFORE"}[point["reference"].lower()]
    given = (
        point[kind] if kind in ("offset", "timestamp") else string_literal(point[kind].strip("'"))
    )  # those are SQL
    return f" {word} ({kind} => {given})"


def _create(call: ResourceCall) -> None:
    body = call.request.body
    source = body["stream_source"]
    place = call._replace(
        database=source.get("database_name") or call.database, schema=source.get("schema_name") or call.schema
    )
    flags = "".join(f" {key} = TRUE" for key in _FLAGS if source.get(key))
    comment = f" COMMENT = {string_literal(body['comment'])}" if body.get("comment") else ""
    call.run(
        f"{call.creation('STREAM', body['name'])}{' COPY GRANTS' * call.flag('copyGrants')} "
        f"ON {_SOURCES[source['src_type']]} {place.qualified(source['name'])}"
        f"{_point(source.get('point_of_time'))}{flags}{comment}"
    )


def _clone(call: ResourceCall) -> None:
    query = call.request.query
    target = call._replace(
        database=query.get("targetDatabase", call.database), schema=query.get("targetSchema", call.schema)
    )
    grants = " COPY GRANTS" * call.flag("copyGrants")
    call.run(f"{target.creation('STREAM', call.request.body['name'])} CLONE {call.qualified()}{grants}")


def _stream(shown: Json) -> Json:
    kind = shown["source_type"].lower().replace(" ", "_")
    parts = split_name(shown["table_name"]) if "." in shown["table_name"] else (shown["table_name"],)
    source = {
        "src_type": kind if kind in _SOURCES else "table",
        **dict(zip(("name", "schema_name", "database_name"), map(quote, reversed(parts)), strict=False)),
        **({shown["mode"].lower(): True} if shown["mode"] != "DEFAULT" else {}),
    }
    changed = {
        "stream_source": source,
        "table_name": source["name"],
        "stale": shown["stale"] == "true",
        "comment": shown["comment"] or None,
    }
    return shown | located(shown) | changed


ROUTES: dict[str, Route] = {
    "GET": lambda call: [_stream(each) for each in call.listed("STREAMS")],
    "POST": _create,
    "GET name": lambda call: _stream(call.shown("STREAM")),
    "DELETE name": lambda call: call.drop("STREAM"),
    "POST name:clone": _clone,
}

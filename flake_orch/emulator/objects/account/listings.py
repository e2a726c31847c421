"""SHOW for databases, schemas, tables and views, and DESCRIBE for the first two."""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core.catalog import DAY, Container, Schema
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.account.databases import Place
from flake_orch.emulator.objects.common.show import Entry, listing, page, read_like, scope, table_of
from flake_orch.emulator.objects.dynamic_tables.table import DynamicTable
from flake_orch.emulator.query.syntax import name_parts, parse_stored
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.storage.tables import Columnar, MaterializedView, Table, View
from flake_orch.sql.syntax.use import schema_name

_TERSE = "created_on name kind database_name schema_name"


def _yes(condition: object) -> str:
    return "Y" if condition else "N"


def _on(condition: object) -> str:
    return "ON" if condition else "OFF"


@listing(
    "TABLES",
    Table,
    """created_on name database_name schema_name kind comment cluster_by rows bytes owner retention_time
    automatic_clustering change_tracking search_optimization search_optimization_progress
    search_optimization_bytes is_external enable_schema_evolution owner_role_type is_event is_hybrid
    is_iceberg is_dynamic is_immutable is_interactive""",
)
def _table(request: Request, table: Table) -> Entry:
    rows = table.rows(request.session.snapshot())
    return dict.fromkeys(("is_event", "is_hybrid", "is_iceberg", "is_immutable", "is_interactive"), "N") | {
        "kind": "TEMPORARY" if table.temporary else "TRANSIENT" if table.transient else "TABLE",
        "cluster_by": f"LINEAR({table.cluster_by})" if table.cluster_by else "",
        "rows": request.session.storage.run(f"SELECT count(*) FROM ({rows})")[0][0],
        "retention_time": str(request.session.catalog.retention(table) // DAY),
        "automatic_clustering": _on(table.cluster_by),
        "change_tracking": _on(table.tracked_since),
        "search_optimization": "OFF",
        "enable_schema_evolution": _yes(table.parameters.get("ENABLE_SCHEMA_EVOLUTION")),
        "is_external": _yes(table.kind == "EXTERNAL TABLE"),
        "is_dynamic": _yes(isinstance(table, DynamicTable)),
    }


@listing(
    "DYNAMIC TABLES",
    DynamicTable,
    """created_on name database_name schema_name cluster_by rows bytes owner target_lag scheduler refresh_mode
    refresh_mode_reason warehouse comment text automatic_clustering scheduling_state last_suspended_on
    is_clone is_replica is_iceberg data_timestamp owner_role_type immutable_where execute_as_user
    initialization_warehouse""",
)
def _dynamic_table(request: Request, table: DynamicTable) -> Entry:
    return _table(request, table) | {
        "target_lag": table.target_lag,
        "scheduler": table.scheduler,
        "refresh_mode": table.refresh_mode,
        "refresh_mode_reason": table.refresh_mode_reason,
        "warehouse": table.warehouse,
        "text": table.text,
        "scheduling_state": "SUSPENDED" if table.suspended else "RUNNING",
        "last_suspended_on": instant(table.last_suspended),
        **dict.fromkeys(("is_clone", "is_replica", "is_iceberg"), "false"),
        "data_timestamp": instant(table.data_timestamp),
    }


@listing(
    "VIEWS",
    View,
    """created_on name reserved database_name schema_name owner comment text is_secure is_materialized
    owner_role_type change_tracking kind""",
)
def _view(request: Request, view: View) -> Entry:
    return {
        "kind": view.kind.replace(" ", "_"),
        "reserved": "",
        "text": view.text,
        "is_secure": str(view.secure).lower(),
        "is_materialized": str(isinstance(view, MaterializedView)).lower(),
        "change_tracking": _on(view.tracked),
    }


@listing(
    "MATERIALIZED VIEWS",
    MaterializedView,
    """created_on name reserved database_name schema_name cluster_by rows bytes source_database_name
    source_schema_name source_table_name refreshed_on compacted_on owner invalid invalid_reason behind_by
    comment text is_secure automatic_clustering owner_role_type""",
)
def _materialized_view(request: Request, view: MaterializedView) -> Entry:
    base = parse_stored(view.query).find(exp.Table)
    source = view.name.context.resolve(name_parts(base)) if base and base.name else ()
    return _view(request, view) | {
        **dict(
            zip(("source_database_name", "source_schema_name", "source_table_name"), source, strict=False)
        ),
        "cluster_by": "",
        "refreshed_on": instant(request.session.clock.now),
        "invalid": "false",
        "behind_by": "0s",
        "automatic_clustering": "OFF",
    }


@listing(
    "OBJECTS",
    Columnar,
    """created_on name database_name schema_name kind comment cluster_by rows bytes owner retention_time
    owner_role_type is_hybrid is_dynamic is_iceberg""",
)
def _object(request: Request, each: Columnar) -> Entry:
    return _table(request, each) | {"kind": "TABLE"} if isinstance(each, Table) else {"kind": "VIEW"}


@handles("SHOW", "DATABASES")
def show_databases(request: Request) -> Result:
    like, catalog = read_like(request.cursor), request.session.catalog
    if request.cursor.accept("IN"):
        request.cursor.expect("ACCOUNT")
    entries = [
        _container(request, Place(catalog, (name,))) | {"kind": "STANDARD", "origin": ""}
        for name in sorted(filter(like.fullmatch, catalog.databases))
        if request.session.rights.reaches(name)
    ]
    columns = """created_on name is_default is_current origin owner comment options retention_time kind
    owner_role_type object_visibility data_quality_monitoring_settings resharing_settings:object"""
    return _result(request, columns, entries)


@handles("SHOW", "SCHEMAS")
def show_schemas(request: Request) -> Result:
    cursor, catalog = request.cursor, request.session.catalog
    like = read_like(cursor)
    if cursor.at("IN") and cursor.peek(1).key not in ("ACCOUNT", "DATABASE"):
        cursor.next()
        chosen: str | None = cursor.identifier()
    else:
        chosen = scope(request)[0]
    entries, rights = [], request.session.rights
    rights.require_reach(chosen)
    for database in [chosen] if chosen else sorted(catalog.databases):
        schemas = catalog.database(database).schemas
        for name in sorted(filter(like.fullmatch, {*schemas, "INFORMATION_SCHEMA"})):
            if not rights.reaches(database, name):
                continue
            place = Place(catalog, (database, name) if name in schemas else (database,))
            built_in = (
                {} if name in schemas else {"name": name, "owner": "", "is_current": "N", "comment": ""}
            )
            entries.append(_container(request, place) | {"database_name": database} | built_in)
    columns = """created_on name is_default is_current database_name owner comment options retention_time
    owner_role_type object_visibility is_nested"""
    return _result(request, columns, entries)


@handles("DESCRIBE", "DATABASE")
def describe_database(request: Request) -> Result:
    request.cursor.finish()
    session, name = request.session, request.header.name[-1]
    session.rights.require_reach(name)
    database = session.catalog.database(name)
    created = {"INFORMATION_SCHEMA": database.created} | {n: s.created for n, s in database.schemas.items()}
    entries = [
        {"created_on": instant(created[each]), "name": each, "kind": "SCHEMA"}
        for each in sorted(created)
        if session.rights.reaches(name, each)
    ]
    return table_of(["created_on", "name", "kind"], entries)


@handles("DESCRIBE", "SCHEMA")
def describe_schema(request: Request) -> Result:
    def kind(each: Columnar) -> str:
        if each.temporary:
            return "TEMPORARY" if isinstance(each, Table) else "TEMP VIEW"
        return each.kind.replace(" ", "_")

    request.cursor.finish()
    session = request.session
    path = schema_name(request.header.name, session.context)
    session.rights.require_reach(*path)
    session.catalog.schema(*path)
    entries = [
        {"created_on": instant(each.created), "name": each.name.name, "kind": kind(each)}
        for each in sorted(session.each(Columnar, *path), key=lambda each: each.name)
    ]
    return table_of(["created_on", "name", "kind"], entries)


def _container(request: Request, place: Place) -> Entry:
    found: Container = place.get()
    managed = isinstance(found, Schema) and found.managed
    return {
        "created_on": instant(found.created),
        "name": found.name,
        "is_default": "N",
        "is_nested": "N",
        "is_current": _yes(request.session.context[: len(place.path)] == place.path),
        "comment": found.comment or "",
        "options": ", ".join(["TRANSIENT"] * found.transient + ["MANAGED ACCESS"] * managed),
        "retention_time": str(place.retention),
        **request.session.access.shown_owner(found.owner),
    }


def _result(request: Request, columns: str, entries: list[Entry]) -> Result:
    terse = request.cursor.tokens[1].key == "TERSE"
    return table_of((_TERSE if terse else columns).split(), page(request.cursor, entries))

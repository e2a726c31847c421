"""What the account holds now, in the schemas that a project deploys to."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache

from flake_orch.model import Name, Project
from flake_orch.model.project import Definition
from flake_orch.sql.syntax.datatypes import DataType, parse_type
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.connection import Connection, Record
from flake_orch.warehouse.objects import ROUTINES, Key, get_ddl, list_columns, list_objects
from flake_orch.warehouse.ownership import Records, read_records
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import ACCOUNT, Scope, scopes_in, show
from flake_orch.warehouse.streams import LiveStream, list_streams
from flake_orch.warehouse.tasks import LiveTask, list_tasks, with_parameters

CONTAINERS = ("WAREHOUSE", "DATABASE", "SCHEMA")
PRUNABLE = ("TASK", "STREAM", "VIEW", *ROUTINES)  # those that hold no rows or files
KINDS = (
    *("TABLE", "DYNAMIC TABLE", "EXTERNAL TABLE", "EVENT TABLE", "VIEW", "MATERIALIZED VIEW"),
    *("SEQUENCE", "STAGE", "FILE FORMAT", "PIPE", *ROUTINES),
)


def deployed_definitions(project: Project) -> dict[Key, Definition]:
    """The schema objects, other than tasks and streams, that a deployment looks after."""
    return {
        Key(each.kind, Name(*each.name), tuple(parse_type(written).name for written in each.signature)): each
        for each in project.definitions
        if each.kind in KINDS and not _is_temporary(each.create.text)
    }


@lru_cache(maxsize=8192)
def _is_temporary(create: str) -> bool:
    return read_header(Cursor(create)).temporary


def project_keys(project: Project) -> list[Key]:
    tasks = (Key("TASK", task.name) for task in project.tasks)
    return [*deployed_definitions(project), *(Key("STREAM", each.name) for each in project.streams), *tasks]


def project_scopes(project: Project) -> list[Scope]:
    named = (Scope(*each.name) for each in project.definitions if each.kind == "SCHEMA")
    return list(dict.fromkeys([*named, *(Scope.of(key.name) for key in project_keys(project))]))


@dataclass
class Survey:
    warehouses: set[str] = field(default_factory=set)
    # The databases and schemas that exist, each with the first role that saw it.
    scopes: dict[Scope, str | None] = field(default_factory=dict)
    tasks: dict[Name, LiveTask] = field(default_factory=dict)  # only the files' tasks have their parameters
    streams: dict[Name, LiveStream] = field(default_factory=dict)
    objects: dict[Key, Record] = field(default_factory=dict)
    columns: dict[Name, dict[str, DataType]] = field(default_factory=dict)
    not_null: set[tuple[Name, str]] = field(default_factory=set)  # tables and columns
    defaults: dict[tuple[Name, str], str] = field(default_factory=dict)
    routines: dict[Key, str] = field(default_factory=dict)  # their DDL
    records: Records = field(default_factory=Records)


def survey(session: Session, project: Project, roles: list[str | None]) -> Survey:
    """Look through the eyes of each role, since SHOW hides what a role has no privilege on."""
    live, scopes, definitions = Survey(), project_scopes(project), deployed_definitions(project)
    # The schema that the files end in may hold nothing of theirs now but what is left to prune.
    scopes = list(dict.fromkeys([*scopes, Scope(*project.context[:2])]))
    databases = {Scope(scope.database) for scope in scopes}
    databases |= {Scope(*each.name) for each in project.definitions if each.kind == "DATABASE"}
    for role in roles:
        connection = session.as_role(role)
        if any(each.kind == "WAREHOUSE" for each in project.definitions):
            live.warehouses |= {row["name"] for row in show(connection, "WAREHOUSES")}
        seen = [each for each in scopes_in(connection, ACCOUNT) if each in databases]
        seen += [schema for database in seen for schema in scopes_in(connection, database)]
        live.scopes = dict.fromkeys(seen, role) | live.scopes
        for scope in scopes:
            if scope in seen:
                read_records(connection, scope, live.records)
                live.streams = list_streams(connection, scope) | live.streams
                _read_tasks(connection, scope, project, live)
                _read_objects(connection, scope, [key for key in definitions if scope.holds(key.name)], live)
    return live


def _read_tasks(connection: Connection, scope: Scope, project: Project, live: Survey) -> None:
    found = {name: each for name, each in list_tasks(connection, scope).items() if name not in live.tasks}
    ours = [found[task.name].require_supported() for task in project.tasks if task.name in found]
    live.tasks |= found
    for task in with_parameters(connection, ours):
        live.tasks[task.name] = replace(found[task.name], task=task)


def _read_objects(connection: Connection, scope: Scope, keys: list[Key], live: Survey) -> None:
    manifests = (each for name, each in live.records.manifests.items() if scope.holds(name))
    recorded = {entry[0] for manifest in manifests for entry in manifest.objects}
    kinds = recorded | {key.kind for key in keys}
    found: dict[Key, Record] = {}
    for kind in KINDS:
        found |= list_objects(connection, kind, scope) if kind in kinds else {}
    new = [key for key in keys if key in found and key not in live.objects]
    live.objects = found | live.objects
    live.routines |= {key: get_ddl(connection, key) for key in new if key.kind in ROUTINES}
    if tables := [key.name for key in new if key.kind == "TABLE"]:
        columns, not_null, defaults = list_columns(connection, scope, tables)
        live.columns |= columns
        live.not_null |= not_null
        live.defaults |= defaults

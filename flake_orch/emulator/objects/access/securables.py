"""What privileges can be held on, and how a statement names it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.access import ACCOUNT, Securable, Target
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.objects.routines.procedure import read_signature
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.session import Session
from flake_orch.model import Name
from flake_orch.sql.syntax.header import namespace
from flake_orch.sql.syntax.tokens import END, STRING, Cursor
from flake_orch.sql.syntax.use import schema_name

_OF_ACCOUNT = ("DATABASE", "WAREHOUSE", "ROLE", "USER", "INTEGRATION", "MONITOR", "POOL", "VOLUME", "SHARE")
_CREATABLE = (
    "DYNAMIC TABLE,EXTERNAL TABLE,FILE FORMAT,FUNCTION,MASKING POLICY,MATERIALIZED VIEW,PIPE,PROCEDURE,"
    "ROW ACCESS POLICY,SEQUENCE,STAGE,STREAM,TABLE,TAG,TASK,VIEW"
)
LEVELS = {f"{kind}_LEVEL".replace(" ", "_"): kind for kind in ("LOG", "LOG EVENT", "METRIC", "TRACE")}
_ALL = {
    "ACCOUNT": "APPLY MASKING POLICY,APPLY ROW ACCESS POLICY,APPLY TAG,CREATE DATABASE,CREATE ROLE,"
    "CREATE USER,CREATE WAREHOUSE,EXECUTE MANAGED TASK,EXECUTE TASK,MANAGE GRANTS,MANAGE WAREHOUSES,"
    "MONITOR EXECUTION," + ",".join(f"MODIFY SESSION {kind} LEVEL" for kind in LEVELS.values()),
    "WAREHOUSE": "MODIFY,MONITOR,OPERATE,USAGE",
    "DATABASE": "CREATE DATABASE ROLE,CREATE SCHEMA,MODIFY,MONITOR,USAGE",
    "SCHEMA": "MODIFY,MONITOR,USAGE," + ",".join(f"CREATE {kind}" for kind in _CREATABLE.split(",")),
    "TABLE": "DELETE,INSERT,REFERENCES,SELECT,TRUNCATE,UPDATE",
    "DYNAMIC TABLE": "MONITOR,OPERATE,SELECT",
    "STREAM": "SELECT",
    "STAGE": "READ,USAGE,WRITE",
    **dict.fromkeys(("VIEW", "MATERIALIZED VIEW", "EXTERNAL TABLE"), "REFERENCES,SELECT"),
    **dict.fromkeys(("TASK", "PIPE"), "MONITOR,OPERATE"),
    **dict.fromkeys(("MASKING POLICY", "ROW ACCESS POLICY", "TAG"), "APPLY"),
}


def all_privileges(kind: str) -> list[str]:
    """What ALL stands for, as far as the emulator has a use for it."""
    return _ALL.get(kind, "USAGE").split(",")


def database_role(session: Session, parts: tuple[str, ...]) -> str:
    return ".".join(schema_name(parts, session.context))


def read_role(session: Session, cursor: Cursor, kind: str) -> str:
    parts = (cursor.string(),) if cursor.peek().kind == STRING else cursor.name()
    return database_role(session, parts) if kind == "DATABASE ROLE" else ".".join(parts)


def read_grantee(session: Session, cursor: Cursor) -> Securable:
    """A database role is a ROLE whose name holds its database."""
    words = []
    while (
        cursor.peek().key in ("DATABASE", "APPLICATION", "ROLE", "USER", "SHARE")
        and cursor.peek(1).kind != END
    ):
        words.append(cursor.next().key)
    kind = " ".join(words) or "ROLE"
    return Securable(kind.removeprefix("DATABASE "), (read_role(session, cursor, kind),))


def read_object(session: Session, cursor: Cursor) -> tuple[Securable, Target]:
    """What follows ON."""
    if cursor.accept("ACCOUNT"):
        return ACCOUNT, ACCOUNT
    words = []
    while cursor.peek(1).kind != END and cursor.peek(1).key not in (".", "(", "TO", "FROM", "LIMIT"):
        words.append(cursor.next().key)
    kind, parts = " ".join(words) or "TABLE", cursor.name()
    signature = read_signature(cursor) if cursor.at("(") else None
    return locate(session, kind, parts, signature)


def locate(
    session: Session, kind: str, parts: tuple[str, ...], signature: str | None = None
) -> tuple[Securable, Target]:
    """An object's full name, and the object, visible or not. One that does not exist is only its name."""
    catalog = session.catalog
    found: Target | None = None
    if kind == "DATABASE ROLE":
        named = Securable("ROLE", (database_role(session, parts),))
    elif kind == "SCHEMA":
        named = Securable(kind, schema_name(parts, session.context))
        database = catalog.databases.get(named.name[0])
        found = database.schemas.get(named.name[1]) if database else None
    elif kind.endswith(_OF_ACCOUNT):
        named = Securable(kind, parts[-1:])
        found = catalog.databases.get(parts[-1]) if kind == "DATABASE" else None
    else:
        named = Securable(kind, name := session.context.resolve(parts))
        found = find(session, signature or kind if kind == "PROCEDURE" else kind, name)
    return named, found or named


def find(session: Session, kind: str, name: Name) -> Object | None:
    space = "POLICY" if kind.endswith(" POLICY") else namespace(kind)
    return session.temporary.get((space, name)) or session.catalog.find(space, name)


def require_visible(session: Session, named: Securable, target: Target) -> None:
    rights = session.rights
    if rights.roles is None or named.kind in ("ACCOUNT", "ROLE", "USER"):
        return
    if named.kind == "DATABASE" or named.name[1:]:
        rights.require_reach(*named.name[:2])
    if not (rights.sees(target) or named.kind == "DATABASE"):
        raise errors.missing(named.kind, ".".join(named.name))


def everything(session: Session) -> Iterator[tuple[Securable, Target]]:
    access = session.access
    assumed = (each for each in access.grants if isinstance(each, Securable))
    warehouses = (Securable("WAREHOUSE", (name,)) for name in access.warehouses)
    roles = (Securable("ROLE", (name,)) for name in (*access.roles, *access.database_roles))
    yield from ((each, each) for each in dict.fromkeys([*assumed, *warehouses, *roles]))
    for database in session.catalog.databases.values():
        yield Securable("DATABASE", (database.name,)), database
        for schema in database.schemas.values():
            yield Securable("SCHEMA", (database.name, schema.name)), schema
            yield from ((Securable(each.kind, each.name), each) for each in schema.objects.values())


def give(session: Session, target: Target, role: str) -> None:
    if isinstance(target, Securable):
        access = session.access
        known = access.warehouses if target.kind == "WAREHOUSE" else access.roles | access.database_roles
        if target.kind in ("WAREHOUSE", "ROLE") and (found := known.get(target.name[0])):
            found.owner = role
        return
    target.owner = role
    if isinstance(target, TaskObject):
        target.define(replace(target.definition, owner=role))

"""What would stop a command half way for want of a privilege, found before it starts (T-PRIV, X-PRIV)."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from flake_orch.deploy.privileges.audit import Audit, unusable_role, usable
from flake_orch.deploy.privileges.needs import to_create, to_reach, to_read_source, to_run
from flake_orch.deploy.steps import PlanStep
from flake_orch.model import Context, Task
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.streams import read_stream
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.sql.syntax.use import schema_name
from flake_orch.warehouse.grants import OWNERSHIP, Need, Path
from flake_orch.warehouse.session import Session

__all__ = ["lacking_for_steps", "missing_privileges", "unusable_role", "unwatched_warehouses", "usable"]

_OWNED = ("TABLE", "VIEW", "STREAM", "TASK", "SEQUENCE")


def missing_privileges(
    session: Session, roles: Iterable[str], tasks: Iterable[Task], new_warehouses: set[str]
) -> Iterator[str]:
    """`tasks` have the owner and state that they are to be left with."""
    audit = Audit(session)
    yield from (unusable_role(role) for role in roles if not usable(session, Context(role=role)))
    needs = (need for task in tasks for need in to_run(task.owner or audit.role, task, bool(task.started)))
    yield from audit.refusals(each for each in needs if not (each.path and each.path[0] in new_warehouses))


def unwatched_warehouses(session: Session, role: str | None, warehouses: Iterable[str]) -> list[str]:
    """Those on which the role does not see other users' queries (X-PRIV-6)."""
    audit = Audit(session)
    session.as_role(role)
    return [need.path[0] for need in audit.grants.unwatched(role or audit.role, warehouses)]


def lacking_for_steps(session: Session, steps: Iterable[PlanStep]) -> Iterator[str]:
    """A refusal for each privilege that a plan's statements take and their roles lack."""
    audit, needs = Audit(session), list[Need]()
    for step in steps:
        if not step.sql or step.optional or step.refusal:
            continue
        header = read_header(cursor := Cursor(step.sql))
        role, kind = step.context.role or audit.role, header.kind
        if header.verb == "CREATE" and not header.temporary:
            path = _path(kind, header.name, step.context)
            needs += to_create(role, kind, path)
            if kind == "STREAM" and not cursor.at("CLONE"):
                stream = read_stream(cursor, name := step.context.resolve(header.name), name.context)
                needs += to_read_source(role, stream, audit.untracked(role, stream))
            audit.new.setdefault((kind, path), role)
        elif header.verb in ("ALTER", "DROP") and kind in _OWNED:
            name = step.context.resolve(header.name)
            enough = ("OPERATE",) if cursor.at("RESUME") or cursor.at("SUSPEND") else (OWNERSHIP,)
            need = Need(role, enough, kind, name, "it needs to change it")
            needs += to_reach(role, name[:2], f"it needs to change {name}")
            # What cannot be found gets its name from an earlier step.
            if (kind, name) not in audit.new and not audit.met(need) and audit.grants.holders(kind, name):
                needs.append(need)
    yield from audit.refusals(needs)


def _path(kind: str, parts: tuple[str, ...], context: Context) -> Path:
    if kind in ("WAREHOUSE", "DATABASE"):
        return parts[-1:]
    return schema_name(parts, context) if kind == "SCHEMA" else context.resolve(parts)

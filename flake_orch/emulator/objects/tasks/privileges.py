"""What a role needs in order to create, operate and watch a task (T-PRIV)."""

from __future__ import annotations

from flake_orch.emulator.core.access import ACCOUNT, Access, Securable
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.model import Task


def _insufficient(kind: str, name: str) -> SqlError:
    message = f"SQL access control error:\nInsufficient privileges to operate on {kind} '{name}'"
    return SqlError(message, 3001, "42501")


def require_create(session: Session, task: Task) -> None:
    """T-PRIV-1."""
    access, where = session.access, task.name[:2]
    owner = session.catalog.schema(*where).owner
    if not access.allows(session.role, Securable("SCHEMA", where), "CREATE TASK", owner=owner):
        raise _insufficient("schema", task.name.schema)
    if missing := _missing_compute(access, session.role, task):
        raise SqlError(
            f"SQL access control error:\nCannot create task, {missing} is required.", 3001, "42501"
        )


def require_runnable(access: Access, task: TaskObject) -> None:
    """T-PRIV-1: it is the owner who needs these, whoever resumes or executes."""
    missing = _missing_compute(access, task.owner, task.definition)
    if not access.allows(task.owner, ACCOUNT, "EXECUTE TASK"):
        missing = "EXECUTE TASK privilege"
    if missing:
        raise SqlError(f"Cannot execute task , {missing} must be granted to owner role", 91089, "23001")


def _missing_compute(access: Access, role: str, task: Task) -> str | None:
    if not task.warehouse:
        managed = access.allows(role, ACCOUNT, "EXECUTE MANAGED TASK")
        return None if managed else "EXECUTE MANAGED TASK privilege"
    return None if access.may_use(role, task.warehouse) else "USAGE privilege on the task's warehouse"


def require(session: Session, task: TaskObject, *privileges: str) -> None:
    """T-PRIV-2: ownership, or one of `privileges`."""
    if not session.access.allows(session.role, Securable("TASK", task.name), *privileges, owner=task.owner):
        raise _insufficient("task", task.name.name)


def may_monitor(session: Session, task: Task) -> bool:
    access, role = session.access, session.role
    watching = access.allows(role, Securable("TASK", task.name), "MONITOR", "OPERATE", owner=task.owner)
    return watching or access.allows(role, ACCOUNT, "MONITOR EXECUTION")

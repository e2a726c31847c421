"""What a role needs in order to create, operate and watch a task (T-PRIV)."""

from __future__ import annotations

from flake_orch.emulator.core.access import ACCOUNT, Access, warehouse
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.model import Task


def require_create(session: Session, task: Task) -> None:
    """T-PRIV-1."""
    access = session.access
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
    usable = access.allows(role, warehouse(task.warehouse), "USAGE")
    return None if usable else "USAGE privilege on the task's warehouse"


def may_monitor(session: Session, task: Object) -> bool:
    """T-PRIV-2."""
    rights = session.rights
    watching = rights.holds(task, "MONITOR", "OPERATE") or rights.holds(ACCOUNT, "MONITOR EXECUTION")
    return watching and rights.reaches(*task.name[:2])

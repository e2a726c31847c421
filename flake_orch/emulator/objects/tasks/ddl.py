"""CREATE, ALTER and DROP TASK, and what a started root forbids (T-VER, T-LINK)."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.objects.common import lifecycle
from flake_orch.emulator.objects.tasks import privileges
from flake_orch.emulator.objects.tasks.scheduler import Scheduler
from flake_orch.emulator.objects.tasks.task import TaskObject, new_task
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.sessions.functions import scalar
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name, Task
from flake_orch.model.links import check_links, check_resumable, check_task, unlink
from flake_orch.sql.syntax.tasks import alter_task, alters_tags, read_task


def _find(session: Session, names: Iterable[Name]) -> list[TaskObject]:
    found = (session.catalog.find(TaskObject.namespace, name) for name in names)
    return [task for task in found if isinstance(task, TaskObject)]


def _require_suspended_roots(tasks: Iterable[TaskObject]) -> None:
    """T-ERR-1, for the graphs that hold `tasks`."""
    for task in tasks:
        if root := task.started_root:
            message = (
                f"Unable to update graph with root task {root.name} since that root task is not suspended."
            )
            raise SqlError(message, 91421, "22000")


def _require_changeable(task: TaskObject) -> None:
    """T-VER-3. T-VER-4: a started standalone task may change."""
    if task.followers or not task.is_root:
        _require_suspended_roots([task])


def _check_links(session: Session, new: Task) -> None:
    parents, below = _find(session, new.links), session.service(Scheduler).links.below
    followers = below(new.name)
    near = [task.definition for task in followers + (below(new.finalizes) if new.finalizes else [])]
    finalizers = {task.finalizes: task.name for task in near if task.finalizes}
    check_links(new, {parent.name: parent.definition for parent in parents}, finalizers)
    if new.finalizes and followers:
        raise SqlError(f"Task {new.name.name} cannot have children as a finalizer task.")
    _require_suspended_roots(parents)
    if session.access.enforced and any(other.owner != new.owner for other in parents):  # T-DDL-6
        raise SqlError(f"Task {new.name.name} and its predecessors must have the same owner.", 91405, "22000")


def _redefine(session: Session, task: TaskObject, new: Task) -> None:
    old, scheduler = task.definition, session.service(Scheduler)
    if new.is_root and not old.is_root:  # T-LINK-1
        scheduler.suspend(task, "FINALIZER_BECAME_ROOT" if old.finalizes else "CHILD_BECAME_ROOT")
        new = replace(new, started=False)
    task.define(new)
    if task.started and old.is_root:
        if new.is_root:
            scheduler.fix_version(task)
        if new.schedule != old.schedule or not new.schedule:
            scheduler.resume(task)


def _alter(session: Session, task: TaskObject, new: Task) -> Result:
    session.rights.require(task)
    _require_changeable(task)
    _check_links(session, new)
    _redefine(session, task, new)
    return status()


@handles("CREATE", "TASK")
def create_task(request: Request) -> Result:
    session, cursor = request.session, request.cursor
    name = session.context.resolve(request.header.name)
    old = next(iter(_find(session, [name])), None)
    if cursor.accept("CLONE"):  # T-DDL-3
        source = session.get(TaskObject, cursor.name()).definition
        cursor.finish()
        kept = source.after if source.owner == session.role else ()
        new = replace(source, name=name, after=kept, finalizes=None, owner=session.role, started=None)
        check_task(new)
    else:
        new = read_task(cursor, name, session.context._replace(role=session.role))
    if old and request.header.or_alter:  # T-DDL-4
        return _alter(session, old, replace(new, started=old.definition.started, owner=old.owner))

    def build(name: Name) -> TaskObject:
        privileges.require_create(session, new)
        if old:
            session.rights.require(old)
            if not old.is_root:  # T-VER-5: a started root may be replaced
                _require_changeable(old)
        _check_links(session, new)
        if old:
            session.service(Scheduler).suspend(old, "USER_SUSPENDED")
        return new_task(session, new)

    return lifecycle.create(request, TaskObject, build)


@handles("ALTER", "TASK")
def alter(request: Request) -> Result:
    session, cursor = request.session, request.cursor
    if not (task := lifecycle.target(request, TaskObject)) or alters_tags(cursor):
        return status()
    action = cursor.peek().key
    new = alter_task(cursor, task.definition)
    if action not in ("RESUME", "SUSPEND"):
        return _alter(session, task, new)
    session.rights.require(task, "OPERATE")
    if action == "RESUME":
        resume(request.session, task, session.user)
    else:
        _require_suspended_roots([] if task.is_root else [task])
        request.session.service(Scheduler).suspend(task, "USER_SUSPENDED")
    return status()


def resume(session: Session, task: TaskObject, user: str | None = None) -> None:
    _require_suspended_roots([] if task.is_root else [task])
    check_resumable(task.definition)
    privileges.require_runnable(session.access, task)
    if not task.started:
        if task.is_root:
            session.service(Scheduler).fix_version(task, user)
        session.service(Scheduler).start(task)


@scalar("SYSTEM$TASK_DEPENDENTS_ENABLE")
def dependents_enable(session: Session, name: str) -> str:
    """T-DDL-9."""
    for task in reversed(session.get(TaskObject, name).descendants().values()):
        session.rights.require(task, "OPERATE")
        resume(session, task, session.user)
    return "OK"


def _cut_followers(session: Session, task: TaskObject) -> None:
    for other in task.followers:  # T-LINK-2: a join that keeps a parent stays started
        _redefine(session, other, unlink(other.definition, task.name))


@handles("DROP", "TASK")
def drop(request: Request) -> Result:
    if not (task := lifecycle.target(request, TaskObject)):
        return lifecycle.already_dropped(request)
    request.session.rights.require(task)
    _require_changeable(task)
    request.session.service(Scheduler).suspend(task, "USER_SUSPENDED")
    request.session.remove(task)
    _cut_followers(request.session, task)
    return status(f"{task.name.name} successfully dropped.")


def before_transfer(session: Session, task: TaskObject, whole_schema: bool) -> None:
    """What GRANT OWNERSHIP does to a task's state and links (T-LINK-1, T-LINK-3)."""
    if whole_schema:
        session.service(Scheduler).suspend(task, "GRANT_OWNERSHIP")
    else:
        _require_suspended_roots([task])
        _cut_followers(session, task)
        _redefine(session, task, replace(task.definition, after=(), finalizes=None))


@handles("CREATE", "TASK GRAPH")
@handles("ALTER", "TASK GRAPH")
@handles("DROP", "TASK GRAPH")
@handles("DESCRIBE", "TASK GRAPH")
@handles("EXECUTE", "TASK GRAPH")
def task_graph(request: Request) -> Result:
    """T-OBJ-1."""
    raise Unsupported(f"TASK GRAPH objects, such as {request.header.name[-1]}")

"""Tasks as they are defined: SHOW TASKS, TASK_DEPENDENTS and TASK_VERSIONS (M-TASKS, M-DEP, M-VER)."""

from __future__ import annotations

import json

from flake_orch.emulator.objects.common.listing import Entry, Table, columns, tabulate
from flake_orch.emulator.objects.common.show import listing
from flake_orch.emulator.objects.common.system_views import account_usage
from flake_orch.emulator.objects.tasks.scheduler import Scheduler
from flake_orch.emulator.objects.tasks.task import TaskObject
from flake_orch.emulator.sessions.dispatch import Request
from flake_orch.emulator.sessions.functions import instant, table_function
from flake_orch.emulator.sessions.session import Session
from flake_orch.model import OverlapPolicy, Task

VERSIONS_LAG = 3 * 3600  # M-HIST-6
_DEPENDENTS = columns(
    """CREATED_ON:time NAME DATABASE_NAME SCHEMA_NAME OWNER COMMENT WAREHOUSE SCHEDULE PREDECESSORS:array
    STATE DEFINITION CONDITION"""
)
_VERSIONS = columns(
    """ROOT_TASK_ID GRAPH_VERSION:int GRAPH_VERSION_CREATED_ON:time NAME ID DATABASE_ID:int DATABASE_NAME
    SCHEMA_ID:int SCHEMA_NAME OWNER COMMENT WAREHOUSE_NAME SCHEDULE PREDECESSORS:array STATE DEFINITION
    CONDITION_TEXT ALLOW_OVERLAPPING_EXECUTION:bool ERROR_INTEGRATION LAST_COMMITTED_ON:time
    LAST_SUSPENDED_ON:time TARGET_COMPLETION_INTERVAL SCHEDULING_MODE GRAPH_VERSION_CREATED_BY_USER
    GRAPH_ID"""
)


def _describe(found: TaskObject, task: Task) -> Entry:
    overlaps = str(task.overlap_policy is not OverlapPolicy.NO_OVERLAP).lower()
    mode = "FLEXIBLE" if task.target_completion_interval else "FIXED"
    return {
        "created_on": instant(found.created),
        "name": task.name.name,
        "id": found.uuid,
        "database_name": task.name.database,
        "schema_name": task.name.schema,
        "owner": task.owner,
        "comment": task.comment or "",
        "warehouse": task.warehouse,
        "schedule": task.schedule and task.schedule.text,
        "predecessors": json.dumps([str(parent) for parent in task.after], indent=2, ensure_ascii=False),
        "state": "started" if task.started else "suspended",
        "definition": task.body,
        "condition": task.when and task.when.text,
        "allow_overlapping_execution": overlaps if task.is_root else "null",
        "error_integration": task.error_integration or "null",
        "success_integration": task.success_integration or "null",
        "last_committed_on": instant(found.last_committed),
        "last_suspended_on": instant(found.last_suspended),
        "last_suspended_reason": found.suspended_reason,
        "config": task.config,
        "scheduling_mode": None if task.warehouse or not task.is_root else mode,
        "target_completion_interval": task.target_completion_interval,
        "execute_as_user": task.execute_as_user,
        "overlap_policy": task.overlap_policy.value if task.is_root else None,
        "created_by_user": found.created_by,
    }


def _upper(entry: Entry) -> Entry:
    return {key.upper(): value for key, value in entry.items()}


@listing(
    "TASKS",
    TaskObject,
    """created_on name id database_name schema_name owner comment warehouse schedule predecessors state
    definition condition allow_overlapping_execution error_integration last_committed_on last_suspended_on
    owner_role_type config task_relations last_suspended_reason success_integration scheduling_mode
    target_completion_interval execute_as_user overlap_policy created_by_user""",
    terse=("schedule",),
)
def _show(request: Request, found: TaskObject) -> Entry:
    task = found.definition
    relations: dict[str, object] = {"FinalizedRootTask": str(task.finalizes)} if task.finalizes else {}
    relations["Predecessors"] = [str(parent) for parent in task.after]
    if finalizer := next((each for each in found.followers if each.definition.finalizes), None):
        relations["FinalizerTask"] = str(finalizer.name)
    text = json.dumps(relations, separators=(",", ":"), ensure_ascii=False)
    return _describe(found, task) | {"task_relations": text, "root": task.is_root}


@table_function("TASK_DEPENDENTS")
def task_dependents(session: Session, task_name: str, recursive: bool = True) -> Table:
    top = session.get(TaskObject, task_name)
    members = top.descendants() if recursive else {each.name: each for each in (top, *top.followers)}
    ordered = [task for task in top.current_graph().tasks if task.name in members]
    return tabulate(_DEPENDENTS, (_upper(_describe(members[task.name], task)) for task in ordered))


@account_usage("TASK_VERSIONS")
def task_versions(session: Session) -> Table:
    entries = (
        _upper(_describe(version.members[task.name], task))
        | {
            "ROOT_TASK_ID": version.members[version.graph.root.name].uuid,
            "GRAPH_VERSION": version.number,
            "GRAPH_VERSION_CREATED_ON": instant(version.created),
            "GRAPH_VERSION_CREATED_BY_USER": version.created_by,
            "LAST_COMMITTED_ON": instant(version.created),
            "WAREHOUSE_NAME": task.warehouse,
            "CONDITION_TEXT": task.when and task.when.text,
            "ALLOW_OVERLAPPING_EXECUTION": task.overlap_policy is not OverlapPolicy.NO_OVERLAP,
            "ERROR_INTEGRATION": task.error_integration,
        }
        | ({"STATE": None} if task.is_root else {})
        for version in session.service(Scheduler).versions
        if version.created <= session.clock.now - VERSIONS_LAG
        for task in version.graph.tasks
    )
    return tabulate(_VERSIONS, entries)

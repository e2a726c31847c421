"""Translate a project's graphs into DAGs, or one of them into a task group."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from airflow.sdk import DAG, TaskGroup

from airflow_plugin import ids
from airflow_plugin.graph.lineage import Lineage
from airflow_plugin.graph.operators import SnowflakeTask
from airflow_plugin.graph.plan import DEFAULT_CONN_ID, Plan, log
from airflow_plugin.graph.wiring import new_dag, schedule, wire
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.model import Graph, Name, Project
from flake_orch.model.task import RETRY_ATTEMPTS
from flake_orch.runtime.notifications import Notify
from flake_orch.runtime.options import Options
from flake_orch.runtime.review import Change, accepted, require_translatable

Overrides = Mapping[str, Mapping[str, Any]]


def build_dags(
    project: Project,
    conn_id: str = DEFAULT_CONN_ID,
    *,
    dag_id: Callable[[Name], str] | Mapping[str, str] | None = None,
    overrides: Overrides | None = None,
    on_error: Notify | None = None,
    on_success: Notify | None = None,
    warehouse: str | None = None,
    role: str | None = None,
    accept: Iterable[str] = (),
    account: str | None = None,
    **dag_options: Any,
) -> dict[str, DAG]:
    """A paused DAG for each graph, by id. This opens no connection.

    :param dag_id: a function of the root's name, or ids by root. The default is `database.schema.root`.
    :param overrides: operator arguments, such as `pool`, by task name.
    :param on_error: called for each failed task, in place of ERROR_INTEGRATION.
    :param on_success: called for each graph run that succeeds, in place of SUCCESS_INTEGRATION.
    :param warehouse: for serverless tasks. The default is the connection's.
    :param role: to run as, in place of the tasks' owner.
    :param accept: changes of meaning to allow, each as `code` or `code:TASK`.
    :param account: the account identifier to put in the URIs of Assets.
    :param dag_options: passed to each DAG, such as `tags` and `default_args`.
    """
    options = checked_options(project, warehouse, role, accept, on_error, on_success)
    chosen = {} if callable(dag_id) else {project.task(k).name: v for k, v in (dag_id or {}).items()}
    lineage, by_name = Lineage(project, account), _by_name(project, overrides)
    dags: dict[str, DAG] = {}
    refusal = _refusal(project)
    for graph in project.graphs:
        root = graph.root
        name = dag_id(root.name) if callable(dag_id) else chosen.get(root.name, ids.default_dag_id(root.name))
        if name in dags:
            raise FlakeOrchError(
                f"two graphs would both be the DAG {name!r}; give {root.name} another dag_id"
            )
        dags[name] = dag = new_dag(name, {"description": root.comment, **dag_options})
        plan = Plan(graph, conn_id, options, on_error, on_success, refusal)
        wire(plan, _operators(graph, lineage, by_name, dag=dag), lineage.streams(graph), dag)
        schedule(plan, dag, dag_options)
    return dags


def build_task_group(
    project: Project,
    root: str | None = None,
    conn_id: str = DEFAULT_CONN_ID,
    *,
    group_id: str | None = None,
    overrides: Overrides | None = None,
    on_error: Notify | None = None,
    on_success: Notify | None = None,
    warehouse: str | None = None,
    role: str | None = None,
    accept: Iterable[str] = (),
    account: str | None = None,
    **group_options: Any,
) -> TaskGroup:
    """One graph inside the current DAG, which decides when it runs. Other arguments are as for `build_dags`.

    :param root: any task of the graph. It is needed only if the project has several graphs.
    """
    if root is None and len(project.graphs) != 1:
        roots = ", ".join(graph.root.name.name for graph in project.graphs) or "none"
        raise FlakeOrchError(f"say which graph with `root`; the project has: {roots}")
    graph = project.graph(root) if root else project.graphs[0]
    options = checked_options(
        replace(project, tasks=graph.tasks), warehouse, role, accept, on_error, on_success
    )
    if graph.root.number(RETRY_ATTEMPTS):
        message = f"a task group cannot start its graph again, so {RETRY_ATTEMPTS} would be lost"
        change = Change("group-retry", graph.root.name, message, graph.root.defined_at)
        if not accepted(change, project, options):
            raise Refused(f"{change}\nUse build_dags, or pass accept=[{change.code!r}].")
    group = TaskGroup(group_id or ids.identifier(graph.root.name.name), **group_options)
    if not group.prefix_group_id:
        raise FlakeOrchError("a graph's task group needs prefix_group_id=True")
    lineage = Lineage(project, account)
    operators = _operators(graph, lineage, _by_name(project, overrides), dag=group.dag, task_group=group)
    plan = Plan(graph, conn_id, options, on_error, on_success, _refusal(project))
    wire(plan, operators, lineage.streams(graph), group.dag, group)
    return group


def checked_options(
    project: Project,
    warehouse: str | None,
    role: str | None,
    accept: Iterable[str],
    on_error: Notify | None,
    on_success: Notify | None,
) -> Options:
    options = Options(warehouse, role, (accept,) if isinstance(accept, str) else tuple(accept))
    changes = require_translatable(project, options, on_error=bool(on_error), on_success=bool(on_success))
    # One line for each kind, since a DAG file is parsed again and again.
    for change in {change.code: change for change in reversed(changes)}.values():
        others = sum(each.code == change.code for each in changes) - 1
        log.warning("%s%s", change, f" (and {others} more)" if others else "")
    return options


def _refusal(project: Project) -> str | None:
    if not project.assumed_database:
        return None
    log.warning(message := "No DAG will run: the files name no database. Pass `database` to flake_orch.load.")
    return message


def _by_name(project: Project, overrides: Overrides | None) -> dict[Name, Mapping[str, Any]]:
    return {project.task(name).name: arguments for name, arguments in (overrides or {}).items()}


def _operators(
    graph: Graph, lineage: Lineage, overrides: Mapping[Name, Mapping[str, Any]], **place: Any
) -> dict[Name, SnowflakeTask]:
    operators = {}
    for task in graph.tasks:
        arguments = {"task_id": ids.identifier(task.name.name), "doc_md": task.comment, **lineage.of(task)}
        operators[task.name] = SnowflakeTask(
            sql=task.body,
            when=task.when.text if task.when else None,
            **{**arguments, **place, **overrides.get(task.name, {})},
        )
    return operators

"""What a DAG and a task group both need from a project."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from airflow_plugin import ids
from airflow_plugin.graph.lineage import Lineage
from airflow_plugin.graph.operators import SnowflakeTask
from airflow_plugin.graph.plan import log
from flake_orch.model import Graph, Name, Project, Task
from flake_orch.model.labels import split_labels
from flake_orch.runtime.notifications import Notify
from flake_orch.runtime.options import Options
from flake_orch.runtime.review import require_translatable
from flake_orch.sql.redaction import redact

Overrides = Mapping[str, Mapping[str, Any]]


def checked_options(
    project: Project,
    warehouse: str | None,
    role: str | None,
    accept: Iterable[str],
    on_error: Notify | None,
    on_success: Notify | None,
) -> Options:
    options = Options.of(project, warehouse, role, accept)
    changes = require_translatable(project, options, on_error=bool(on_error), on_success=bool(on_success))
    # One line for each kind, since a DAG file is parsed again and again.
    for change in {change.code: change for change in reversed(changes)}.values():
        others = sum(each.code == change.code for each in changes) - 1
        log.warning("%s%s", change, f" (and {others} more)" if others else "")
    return options


def refusal_of(project: Project) -> str | None:
    if not project.assumed_database:
        return None
    log.warning(message := "No DAG will run: the files name no database. Pass `database` to flake_orch.load.")
    return message


def by_name(project: Project, overrides: Overrides | None) -> dict[Name, Mapping[str, Any]]:
    return {project.task(name).name: arguments for name, arguments in (overrides or {}).items()}


def description(task: Task) -> str | None:
    text = task.comment and split_labels(task.comment)[0]
    return redact(text) if text else None


def operators_of(
    graph: Graph, lineage: Lineage, overrides: Mapping[Name, Mapping[str, Any]], **place: Any
) -> dict[Name, SnowflakeTask]:
    operators = {}
    for task in graph.tasks:
        arguments: dict[str, Any] = {
            "task_id": ids.identifier(task.name.name),
            "doc_md": description(task),
        }
        arguments |= lineage.of(task)
        operators[task.name] = SnowflakeTask(
            sql=task.body,
            when=task.when.text if task.when else None,
            **{**arguments, **place, **overrides.get(task.name, {})},
        )
    return operators

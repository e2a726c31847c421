"""Write a DAG file for each graph, on `task_graph` and `SnowflakeTask`. Airflow itself is not imported."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_plugin import ids
from flake_orch.migrate.exporting import SQL_FOLDER, Export, graph_settings, other_properties
from flake_orch.migrate.output import Stems
from flake_orch.migrate.python_code import Code, PythonCall, statement, variables
from flake_orch.model import Graph, Name
from flake_orch.model.labels import split_labels
from flake_orch.model.names import quote
from flake_orch.warehouse.show import Scope

_HEADING = '"""A Snowflake task graph as an Airflow DAG, from `flake-orch export`."""'


def export(job: Export) -> None:
    stems = Stems()
    for graph, folder in job.folders():
        job.files[f"{stems.take(graph.root.name.name)}_dag.py"] = _dag_file(job, graph, folder)


def _dag_file(job: Export, graph: Graph, folder: str) -> str:
    root, stems = graph.root, variables("dag", "task_graph")
    labels = {task.name: split_labels(task.comment)[1] for task in graph.tasks}
    owner = labels[root.name].get("dag_owner")
    names = {task.name: stems.take(task.name.name[:30]) for task in graph.tasks}
    settings = {
        "schema": Scope.of(root.name).path,
        **graph_settings(root),
        "conn_id": job.connection or "snowflake_default",
        "warehouse": job.options.warehouse,
        "role": job.options.role or root.owner,
        "accept": job.accept(graph.tasks),
        "description": split_labels(root.comment)[0] if labels[root.name] else None,
        "tags": labels[root.name].get("tags"),
        "default_args": {"owner": owner} if owner else None,
        "doc_md": labels[root.name].get("dag_docs"),
    }
    lines = [
        statement("with ", PythonCall("task_graph", [ids.default_dag_id(root.name)], settings), " as dag:")
    ]
    bodies = {task.name: job.body(task, folder, names[task.name]) for task in graph.tasks}
    groups: dict[tuple[str, ...], Code | None] = {(): None}
    for path in (tuple(each.get("groups", ())) for each in labels.values()):
        for inner in (path[: end + 1] for end in range(len(path))):
            if inner not in groups:
                variable = groups[inner] = Code(stems.take(f"{inner[-1][:30]}_group"))
                group = PythonCall("TaskGroup", [inner[-1]], {"parent_group": groups[inner[:-1]]})
                lines.append(statement(f"{variable.text} = ", group, depth=1))
    for task in graph.tasks:
        own, name = labels[task.name], quote(task.name.name)
        task_id = own.get("task_id") or ids.identifier(task.name.name)
        task_id += "_task" * ((*own.get("groups", ()), task_id) in groups)  # they share one namespace
        arguments = {
            "task_id": task_id,
            "name": None if name == task_id.upper() else name,
            "sql": bodies[task.name],
            "when": task.when and task.when.text,
            "warehouse": task.warehouse and quote(task.warehouse),
            "finalizer": True if task.finalizes else None,
            "started": None if (task.started if task.is_root else graph.started(task)) else False,
            "task_group": groups[tuple(own.get("groups", ()))],
            "owner": own.get("owner"),
            "doc_md": own.get("docs"),
            "properties": other_properties(task) or None,
        }
        linked = task.after or graph.children(task.name)
        lines.append(
            statement(
                f"{names[task.name]} = " * bool(linked), PythonCall("SnowflakeTask", (), arguments), depth=1
            )
        )
    edges = list(_edges(graph, names))
    imports = "from airflow_plugin import SnowflakeTask, task_graph"
    imports = "from airflow.sdk import TaskGroup\n\n" * (len(groups) > 1) + imports
    in_files = any(isinstance(body, Code) for body in bodies.values())
    opening = ["from pathlib import Path", imports, SQL_FOLDER] if in_files else [imports]
    return "\n\n".join(filter(None, [_HEADING, *opening, "\n".join(lines), "\n".join(edges)])) + "\n"


def _edges(graph: Graph, names: dict[Name, str]) -> Iterator[str]:
    for task in graph.tasks:
        parents, child = [names[parent] for parent in task.after], names[task.name]
        if len(parents) == 1:
            yield f"    {parents[0]} >> {child}"
        elif parents:
            yield statement("", [Code(parent) for parent in parents], f" >> {child}", depth=1)

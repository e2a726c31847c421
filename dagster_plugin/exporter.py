"""Write `definitions.py`: the tasks as Python objects, handed to `build_definitions`."""

from __future__ import annotations

from flake_orch.migrate.exporting import SQL_FOLDER, Export, graph_settings, other_properties
from flake_orch.migrate.python_code import Code, PythonCall, statement, variables
from flake_orch.model import Stream, StreamMode
from flake_orch.model.names import quote

_HEADING = '"""Snowflake task graphs as Dagster jobs, from `flake-orch export`."""'


def export(job: Export) -> None:
    stems = variables("build_definitions", "defs", "pipeline", "project", "stream", "task")
    blocks, members, in_files = [], [], False
    for stream in sorted(job.project.streams, key=lambda stream: stream.name):
        members.append(stems.take(stream.name.name[:30]))
        blocks.append(statement(f"{members[-1]} = ", _stream(stream)))
    for graph, folder in job.folders():
        names = {task.name: stems.take(task.name.name[:30]) for task in graph.tasks}
        members += names.values()
        for task in graph.tasks:
            body = job.body(task, folder, names[task.name])
            in_files |= isinstance(body, Code)
            arguments = {
                "after": [Code(names[parent]) for parent in task.after] or None,
                "finalize": task.finalizes and Code(names[task.finalizes]),
                **graph_settings(task),
                "when": task.when and task.when.text,
                "warehouse": task.warehouse and quote(task.warehouse),
                **{key.lower(): value for key, value in other_properties(task).items()},
                "execute_as_user": task.execute_as_user and quote(task.execute_as_user),
                "owner": task.owner and quote(task.owner),
                "started": task.started,
            }
            blocks.append(
                statement(f"{names[task.name]} = ", PythonCall("task", [str(task.name), body], arguments))
            )
    settings = {
        "resource": PythonCall(
            "SnowflakeTasksResource", (), {"connection_name": job.connection or "default"}
        ),
        "warehouse": job.options.warehouse,
        "role": job.options.role,
        "accept": job.accept(job.project.tasks),
    }
    blocks.append(statement("pipeline = ", PythonCall("project", map(Code, members))))
    blocks.append(statement("defs = ", PythonCall("build_definitions", [Code("pipeline")], settings)))
    imports = (
        "from dagster_plugin import SnowflakeTasksResource, build_definitions\n"
        f"from flake_orch import project, {'stream, ' * bool(job.project.streams)}task"
    )
    opening = ["from pathlib import Path", imports, SQL_FOLDER] if in_files else [imports]
    job.files["definitions.py"] = "\n\n".join([_HEADING, *opening, *blocks]) + "\n"


def _stream(stream: Stream) -> PythonCall:
    """Only for lineage: `objects.sql` is what creates it."""
    arguments = {
        "source_type": None if stream.source_type == "TABLE" else stream.source_type,
        "append_only": stream.mode is StreamMode.APPEND_ONLY or None,
    }
    return PythonCall("stream", [str(stream.name), str(stream.source)], arguments)

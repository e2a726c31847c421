"""A project as code for an orchestrator. Each plugin writes its own, through `flake_orch.exporters`."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.migrate.environments import (
    FOLDER,
    Given,
    loading,
    secrets_of,
    sources,
    varies,
    with_placeholders,
)
from flake_orch.migrate.output import Stems
from flake_orch.migrate.python_code import Code, PythonCall, statement
from flake_orch.migrate.replayable import OBJECTS, export_sql, objects_script
from flake_orch.migrate.report import Conversion, changed, exact
from flake_orch.migrate.scripts import task_notes
from flake_orch.model import Graph, Name, OverlapPolicy, Project, Task
from flake_orch.model.names import quote
from flake_orch.runtime.inherited import with_inherited
from flake_orch.runtime.options import INHERITED_RETRIES, UNSEEN_ROOT, Options
from flake_orch.runtime.review import Change, accepted, review

SQL_FOLDER = 'SQL = Path(__file__).parent / "sql"'
_LONGEST_INLINE = 70
_LOADERS = {  # a file's name, heading and imports
    "airflow": (
        "pipeline_dags.py",
        '"""Snowflake task graphs as Airflow DAGs, from `flake-orch export`."""',
        "from airflow_plugin import build_dags",
    ),
    "dagster": (
        "definitions.py",
        '"""Snowflake task graphs as Dagster jobs, from `flake-orch export`."""',
        "from dagster_plugin import SnowflakeTasksResource, build_definitions",
    ),
}


@dataclass
class Export:
    """What an exporter is given. It adds its code to `files`."""

    project: Project
    options: Options
    connection: str | None
    consents: dict[Name, list[str]]  # the accepted changes of each task, as `code:TASK`
    files: dict[str, str] = field(default_factory=dict)

    def accept(self, tasks: Iterable[Task]) -> list[str] | None:
        return [each for task in tasks for each in self.consents.get(task.name, ())] or None

    def body(self, task: Task, folder: str, stem: str) -> str | Code:
        """A short body itself. A long one goes in a file, which this expression reads from `SQL_FOLDER`."""
        if len(task.body) <= _LONGEST_INLINE and task.body.isprintable():
            return task.body
        self.files[f"sql/{folder}/{stem}.sql"] = task.body + "\n"
        read = "read_bytes().decode()" if "\r" in task.body else 'read_text("utf-8")'
        return Code(f'(SQL / "{folder}/{stem}.sql").{read}')

    def folders(self) -> list[tuple[Graph, str]]:
        """The graphs in a stable order, each with a folder for its bodies."""
        stems, graphs = Stems(), sorted(self.project.graphs, key=lambda graph: graph.root.name)
        return [(graph, stems.take(graph.root.name.name[:16])) for graph in graphs]


def graph_settings(root: Task) -> dict[str, object]:
    """What only a root has, as keyword arguments."""
    overlaps = root.overlap_policy is not OverlapPolicy.NO_OVERLAP
    return {
        "schedule": root.schedule and root.schedule.text,
        "overlap_policy": root.overlap_policy.value if overlaps else None,
        "config": root.config and json.loads(root.config),
    }


def other_properties(task: Task) -> dict[str, object]:
    """The properties of CREATE TASK that neither `graph_settings` nor an argument of their own covers."""
    found = {
        "COMMENT": task.comment,
        "TARGET_COMPLETION_INTERVAL": task.target_completion_interval,
        "ERROR_INTEGRATION": task.error_integration and quote(task.error_integration),
        "SUCCESS_INTEGRATION": task.success_integration and quote(task.success_integration),
        **dict(sorted(task.parameters.items())),
    }
    return {key: value for key, value in found.items() if value is not None}


def export(
    project: Project,
    to: str,
    options: Options | None = None,
    connection: str | None = None,
    given: Given | None = None,
) -> Conversion:
    """`to` is `sql` or an orchestrator. `connection` is the name by which its code is to reach Snowflake."""
    project.require_valid()
    if to == "sql":
        return _script(project)
    if not project.graphs:
        raise FlakeOrchError("the files define no task, so there is nothing to export")
    job, conversion = Export(project, options or Options(), connection, {}), Conversion()
    job.project, job.connection = with_inherited(project), connection or project.settings.connection
    for graph in project.graphs:
        for task in graph.tasks:
            conversion.add(f"task {task.name}", *task_notes(task))
    _review(job, conversion)
    _note_inherited(project, job.project, conversion)
    if project.assumed_database:
        message = (
            f"the files name none, so the code uses {project.graphs[0].root.name.database}; give --database"
        )
        conversion.add("project", changed("database", message))
    for graph in project.graphs:
        if graph.root.is_triggered:
            message = f"{to} polls the condition, so a run can start later and take a larger batch"
            conversion.add(f"task {graph.root.name}", changed("trigger", message))
    if varies(project):
        conversion.files = _loader(job, to, project, given or Given([Path(each) for each in project.files]))
        message = f"it loads its own files in {FOLDER}/, for the environment that it finds itself in"
        conversion.add("project", exact("environment", message))
    else:
        (entry,) = entry_points(group="flake_orch.exporters", name=to)
        entry.load()(job)
        conversion.files = job.files
        if script := objects_script(project, conversion):
            conversion.files[OBJECTS] = script
    conversion.add("project", exact("state", f"it arrives paused; hand it over with `cutover --to {to}`"))
    return conversion


def _script(project: Project) -> Conversion:
    conversion = export_sql(project)
    conversion.files = {name: with_placeholders(text, project) for name, text in conversion.files.items()}
    if secrets := secrets_of(project):
        message = f"it reads {', '.join(secrets)} with env_var(), so its client must render Jinja"
        conversion.add("project", changed("environment", message))
    return conversion


def _loader(job: Export, to: str, project: Project, given: Given) -> dict[str, str]:
    files, paths = sources(project, given)
    name, heading, imports = _LOADERS[to]
    # One environment's connection must not stand in for that of another.
    asked = None if job.connection in project.settings.environments.values() else job.connection
    fallback = asked or ("snowflake_default" if to == "airflow" else "default")
    overridden = asked and project.settings.connection not in (None, asked)
    connection = Code(
        statement("" if overridden else "project.settings.connection or ", fallback).replace("\n", "")
    )
    options = {
        "warehouse": job.options.warehouse,
        "role": job.options.role,
        "accept": job.accept(project.tasks),
    }
    if to == "airflow":
        call = PythonCall("build_dags", [Code("project")], {"conn_id": connection, **options})
        last = statement("dags = ", call) + "\nglobals().update(dags)"
    else:
        resource = PythonCall("SnowflakeTasksResource", (), {"connection_name": connection})
        last = statement("defs = ", PythonCall("build_definitions", [Code("project"), resource], options))
    opening = f"import os\nfrom pathlib import Path\n\nimport flake_orch\n{imports}"
    return {name: "\n\n".join([heading, opening, loading(project, given, paths), last]) + "\n", **files}


def _note_inherited(given: Project, written: Project, conversion: Conversion) -> None:
    for graph in written.graphs:
        for key in graph.root.parameters.keys() - given.task(graph.root.name).parameters.keys():
            message = (
                f"{graph.root.parameters[key]}, from its schema, database or account, is set on the task"
            )
            conversion.add(f"task {graph.root.name}", exact(key, message))


def _review(job: Export, conversion: Conversion) -> None:
    changes = review(job.project)
    if refused := [change for change in changes if not accepted(change, job.project, job.options)]:
        raise Refused(
            "nothing was written, since these would mean something else under an orchestrator:\n"
            + "".join(f"  {change}\n" for change in refused)
            + f"Change them, or accept each by name: --accept {_consent(refused[0])}, "
            "or [[accept]] in flake-orch.toml."
        )
    for change in changes:
        notes = conversion.notes[f"task {change.task}"]
        replaced = "body" if change.needs_consent and "task" in change.code else change.code.replace("-", "_")
        notes[:] = [note for note in notes if note.setting.lower() != replaced]
        notes.append(changed(change.code, change.message))
        consent = _consent(change)
        if change.needs_consent and consent not in job.consents.setdefault(change.task, []):
            job.consents[change.task].append(consent)
    options = Options.of(job.project, None, None, job.options.accept)
    for root in (graph.root.name for graph in job.project.graphs):  # of what only a run can find out
        for code in (code for code in (UNSEEN_ROOT, INHERITED_RETRIES) if options.accepts(code, root)):
            job.consents.setdefault(root, []).append(f"{code}:{quote(root.name)}")


def _consent(change: Change) -> str:
    return f"{change.code}:{quote(change.task.name)}"

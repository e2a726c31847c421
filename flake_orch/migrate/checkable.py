"""Imported tasks as the native side of a check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.importing import convert
from flake_orch.migrate.output import IMPORT_RECORD, write
from flake_orch.migrate.reading import read
from flake_orch.migrate.replayable import OBJECTS
from flake_orch.migrate.report import Conversion
from flake_orch.migrate.scripts import written
from flake_orch.model import Name, Project
from flake_orch.sql import references


def undefined(project: Project) -> str | None:
    """Why the files are not enough for a check. A DAG says nothing of the objects that it only uses."""
    project.require_valid()
    resolver = references.Resolver(project)
    steps = [step for task in project.tasks for step in resolver.task(task).steps]
    defined = {each.name for each in project.definitions} | {each.name for each in project.streams}
    defined |= {name for step in steps if step.header.verb == "CREATE" for name in _created(step)}
    used = [
        name
        for step in steps
        if step.header.verb != "DROP"
        for name in (*step.reads, *step.writes, *step.calls)
    ]
    used += [name for task in project.tasks for name in task.when_streams]
    missing = sorted(
        {
            n
            for n in used
            if n not in defined and n.database != "SNOWFLAKE" and n.schema != "INFORMATION_SCHEMA"
        }
    )
    listed = ", ".join(str(written(name)) for name in missing[:8]) + " and others" * (len(missing) > 8)
    return f"nothing defines {listed}. Give .sql files that do with --objects PATH." if missing else None


def _created(step: references.StatementUse) -> list[Name]:
    return [step.context.resolve(step.header.name)] if step.header.name else []


def tasks_of(orchestrator: str, code: Path, project: Project, version: int | None) -> Conversion:
    """What `import --record` would write, for a project that has only the objects."""
    variables = {key: str(value) for key, value in project.settings.variables.items()}
    reading = read(orchestrator, Request(code, variables, True, version))
    for flow in reading.flows:
        for step in flow.steps:
            if any(f".{flow.id}.{step.id}".endswith(f".{key}") for key in project.settings.pass_over):
                step.sql, step.assertions, step.obstacle = [], [], None
    places = Counter(each.name.context for each in project.streams).most_common(1)
    place = (places[0][0] if places else project.context)._replace(
        warehouse=project.context.warehouse, role=None
    )
    return convert(reading, code, place)


@contextmanager
def on_disk(conversion: Conversion) -> Iterator[list[Path]]:
    with TemporaryDirectory(prefix="flake-orch-imported-") as folder:
        write(Path(folder), conversion.files, IMPORT_RECORD)
        yield [Path(folder, name) for name in conversion.files if name.endswith(".sql") and name != OBJECTS]


def for_check(project: Project, conversion: Conversion) -> Project:
    """With the settings that tell a check which step each task was."""
    project = project.lenient()
    tasks = {**conversion.step_tasks, **project.settings.check_tasks}
    return replace(project, settings=replace(project.settings, check_tasks=tasks), reread=None)

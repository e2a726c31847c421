"""What `import --check` needs of the files that were written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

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


def for_check(project: Project, conversion: Conversion, variables: Mapping[str, str]) -> Project:
    """With the settings that tell a check which step each task was."""
    settings = project.settings
    tasks, values = {**conversion.step_tasks, **settings.check_tasks}, {**settings.variables, **variables}
    return replace(project, settings=replace(settings, check_tasks=tasks, variables=values))

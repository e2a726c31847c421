"""The task parameters that a root inherits from its schema, database or account (T-PROP-14)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from flake_orch.model import Project, Task, Value
from flake_orch.model.task import RETRY_ATTEMPTS, SUSPEND_AFTER, TASK_PARAMETERS, TIMEOUT_MS, TRIGGER_INTERVAL
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.parameters import like, read_value
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.sql.syntax.use import schema_name

# Those that decide how a graph runs. The others size serverless compute, which an orchestrator does not use.
OF_RUNS = (TIMEOUT_MS, RETRY_ATTEMPTS, SUSPEND_AFTER, TRIGGER_INTERVAL)


def unusual(values: Mapping[str, Value]) -> dict[str, Value]:
    """Those of `OF_RUNS` that are not at Snowflake's default."""
    return {key: values[key] for key in OF_RUNS if key in values and values[key] != TASK_PARAMETERS[key]}


def inheriting(root: Task, values: Mapping[str, Value]) -> Task:
    """The root, with these values for the parameters that it leaves unset."""
    return root.but(parameters={**found, **root.parameters}) if (found := unusual(values)) else root


def with_inherited(project: Project) -> Project:
    """The project with what its files set on schemas, databases and the account written on each root."""
    if not (levels := _levels(project)):
        return project

    def of(root: Task) -> Task:
        return inheriting(root, levels[()] | levels[root.name[:1]] | levels[root.name[:2]])

    return replace(project, tasks=tuple(of(task) if task.is_root else task for task in project.tasks))


def _levels(project: Project) -> defaultdict[tuple[str, ...], dict[str, Value]]:
    levels: defaultdict[tuple[str, ...], dict[str, Value]] = defaultdict(dict)
    for statement in project.script:
        if statement.kind not in ("ACCOUNT", "DATABASE", "SCHEMA"):
            continue
        header = read_header(Cursor(statement.text))
        place: tuple[str, ...] = ()
        if statement.kind == "SCHEMA":
            place = schema_name(header.name, statement.context)
        elif statement.kind == "DATABASE":
            place = header.name
        if header.verb == "DROP" or header.or_replace or header.or_alter:
            levels.pop(place, None)
        for key, value in _settings(Cursor(statement.text)):
            if value is None:
                levels[place].pop(key, None)
            else:
                levels[place][key] = value
    return levels


def _settings(cursor: Cursor) -> Iterator[tuple[str, Value | None]]:
    """None for one that is unset."""
    while not cursor.done:
        if (key := cursor.next().key) in OF_RUNS:
            yield key, like(0, read_value(cursor)) if cursor.accept("=") else None

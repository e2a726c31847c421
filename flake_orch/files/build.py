"""Build the model in Python, with the checks that SQL files get."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from flake_orch.errors import SqlError
from flake_orch.files.load import loads
from flake_orch.model import Name, Project, Stream, StreamMode, Task, Value
from flake_orch.model.graph import graphs_of
from flake_orch.model.names import quote, split_name
from flake_orch.sql.syntax.condition import parse_condition
from flake_orch.sql.syntax.parameters import render_value
from flake_orch.sql.syntax.render import render_stream, render_task
from flake_orch.sql.syntax.split import split, statement_text
from flake_orch.sql.syntax.tasks import read_task
from flake_orch.sql.syntax.tokens import Cursor


def task(
    name: str,
    body: str,
    *,
    after: str | Task | Iterable[str | Task] = (),
    finalize: str | Task | None = None,
    when: str | None = None,
    config: Mapping[str, object] | None = None,
    started: bool | None = None,
    owner: str | None = None,
    execute_as_user: str | None = None,
    **properties: Value,
) -> Task:
    """A task. `name` is fully qualified; `properties` are CREATE TASK's, such as `schedule="5 MINUTES"`."""
    qualified = Name.parse(name)

    def link(other: str | Task) -> Name:
        return other.name if isinstance(other, Task) else qualified.context.resolve(other)

    statements = [statement_text(cursor) for cursor in split(body)]
    if len(statements) != 1:
        raise SqlError(f"The body of task {qualified} must be one statement or one BEGIN ... END block.")
    if config is not None:
        properties["config"] = json.dumps(config)
    clauses = [f"{key} = {render_value(value)}" for key, value in properties.items()]
    if finalize is not None:
        clauses.append(f"FINALIZE = {link(finalize)}")
    if parents := [str(link(parent)) for parent in ([after] if isinstance(after, str | Task) else after)]:
        clauses.append("AFTER " + ", ".join(parents))
    if execute_as_user is not None:
        clauses.append(f"EXECUTE AS USER {quote(split_name(execute_as_user)[-1])}")
    if when is not None:
        clauses.append(f"WHEN {parse_condition(when).text}")
    cursor = Cursor("\n".join([*clauses, "AS", *statements]))
    context = qualified.context._replace(role=owner and split_name(owner)[-1])
    return replace(read_task(cursor, qualified, context), started=started)


def stream(
    name: str,
    source: str,
    *,
    source_type: str = "TABLE",
    append_only: bool = False,
    show_initial_rows: bool = False,
    comment: str | None = None,
) -> Stream:
    """A stream. `name` is fully qualified, and a bare `source` is beside it."""
    qualified = Name.parse(name)
    mode = StreamMode.APPEND_ONLY if append_only else StreamMode.DEFAULT
    source_name = qualified.context.resolve(source)
    return Stream(qualified, source_name, source_type.upper(), mode, show_initial_rows, comment=comment)


def project(*objects: Task | Stream, setup: str = "") -> Project:
    """A project of tasks and streams. `setup` is SQL for the tables and procedures that they use."""
    tasks = [each for each in objects if isinstance(each, Task)]
    rank = {each.name: n for graph in graphs_of(tasks) for n, each in enumerate(graph.tasks)}
    tasks.sort(key=lambda each: rank.get(each.name, 0))  # parents first
    script = [setup]
    script += [render_stream(each) for each in objects if isinstance(each, Stream)]
    script += [render_task(each) for each in tasks]
    script += [
        f"ALTER TASK {each.name} {'RESUME' if each.started else 'SUSPEND'}"
        for each in reversed(tasks)
        if each.started is not None
    ]
    context = objects[0].name.context if objects else None
    loaded = loads("\n;\n".join(script), context=context)
    owners = {each.name: each.owner for each in tasks}
    owned = tuple(replace(each, owner=owners.get(each.name) or each.owner) for each in loaded.tasks)
    return replace(loaded, tasks=owned)

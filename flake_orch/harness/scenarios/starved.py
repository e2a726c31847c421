"""Other rows for a task that wrote none in the first scenarios."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from flake_orch.errors import SqlError
from flake_orch.files.needs import words
from flake_orch.harness.inputs.reading.statements import Said
from flake_orch.harness.inputs.sources import Inputs
from flake_orch.harness.inputs.writers import Writer
from flake_orch.harness.scenario import During, Scenario
from flake_orch.harness.scenarios.generate import changes
from flake_orch.harness.trace import Trace
from flake_orch.model import Name, Project, Task
from flake_orch.sql.references import Resolver
from flake_orch.sql.syntax.scripting import read_routine

MAX_THRESHOLD = 1000  # rows that arrive at once, for a count to pass it


def for_starved(
    project: Project, resolver: Resolver, starved: Sequence[Writer], traces: Sequence[Trace]
) -> Iterator[Scenario]:
    """Ways to make some statements of one task write, to be tried in turn.

    Rows go straight into the tables that they read, as earlier runs might have left them.
    """
    inputs, said = starved[0].inputs, [each.statement.said for each in starved]
    task = project.task(said[0].task or "")
    own, graph = resolver.task(task).steps, project.graph(task.name)
    tables = {name for each in starved for name in each.reads}
    steps = [step for trace in traces for e in trace.executions if e.task == task.name for step in e.steps]
    ran = {step.text: step for step in steps if not step.error}.values()

    def filled(each: Said) -> str | None:
        return next((step.filled for step in ran if step.is_of(each.text)), None)

    def rows_for(only: list[Said], direct: set[Name], count: int = 3, as_run: bool = False) -> Scenario:
        new = {each: each._replace(text=filled(each) or each.text) if as_run else each for each in only}
        every = [new.get(each, each) for each in dict.fromkeys([*inputs.said, *only])]
        feeds = Inputs(project, every, direct, [*new.values()], earlier=inputs).feeds
        scenario = changes(project, feeds, resolver, everywhere=True, first=count, towards=graph)
        return replace(scenario, name=f"rows for {task.name.name}")

    def ways(only: list[Said], direct: set[Name], plainly: bool = True) -> Iterator[Scenario]:
        if plainly:
            yield rows_for(only, direct)
        if any(step.filled != step.text for each in only for step in ran if step.is_of(each.text)):
            yield rows_for(only, direct, as_run=True)  # with its variables' values

    subqueries = any(scope.inner for each in starved for scope in each.scopes)
    yield from ways(said, tables, bool(tables) or subqueries or any(each.moves_rows for each in starved))
    # A watermark in a target that others made, which is not empty in their account.
    marks = {name for each in starved for name in each.targets} & {n for step in own for n in step.reads}
    if marks := {name for name in marks if ("table", str(name)) in project.stand_ins}:
        yield rows_for(said, tables | marks)
    # One that was never reached waits for what a query finds, or for a failure.
    reached = all(map(filled, said))
    if queries := [step for step in own if (step.reads or step.stages) and not (step.writes or reached)]:
        texts = {step.text for step in queries}
        said = [*said, *(each for each in inputs.said if each.task == task.name and each.text in texts)]
        # An expression runs with its variables' values in its text.
        computed = (s for s in ran if s.text.startswith("SELECT (") and not any(map(s.is_of, texts)))
        said += [Said(step.filled, step.context, task.name) for step in computed]
        tables = tables.union(*(step.reads for step in queries))
        yield from ways(said, tables)
    if (queries or subqueries) and (most := _threshold(resolver, task)):
        yield rows_for(said, tables, most + 1)
    handlers = {step.text for step in own if step.handling}
    if steps and not reached and all(each.statement.said.text in handlers for each in starved):
        failure = During(task.name, next((s.number for s in steps if s.counts), 1), fail=True)
        scenario = changes(project, inputs.feeds, resolver, towards=graph)
        yield replace(scenario, name=f"a failure inside {task.name.name}", during=(failure,))


def _threshold(resolver: Resolver, task: Task) -> int:
    """The greatest number in the task's code that a count of rows might have to pass."""
    bodies = [task.body]
    for create in (each for name in resolver.task(task).calls for each in resolver.procedures.get(name, ())):
        with suppress(SqlError):
            bodies.append(read_routine(create.text).body or "")
    numbers = (int(word) for text in bodies for word in words(text) if word.isdecimal() and len(word) < 9)
    return max((each for each in numbers if 3 < each <= MAX_THRESHOLD), default=0)

"""Every way in which one backend's trace departs from the native one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import zip_longest

from flake_orch.harness.compare import causes
from flake_orch.harness.compare.data import table_differences
from flake_orch.harness.compare.polling import lagged_starts, trigger_differences
from flake_orch.harness.compare.runs import RunComparison
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.trace import Consumption, Execution, Trace
from flake_orch.harness.verdict import Difference
from flake_orch.model import Name, Project

ByTasks = tuple[Difference, list[Name | None]]


def compare(
    project: Project, scenario: Scenario, native: Trace, other: Trace, backend: str, strict: bool
) -> list[Difference]:
    """`strict` is for our own translation, which must also record skips and keep each task's context."""
    starts = lagged_starts(project, native, other)
    if starts:
        native = run_native(project, scenario, Variant(starts))
    twin = cache(lambda: run_native(project, scenario, Variant(starts, other_ids=True)))
    found: list[Difference] = []
    root_of = {task.name: graph.root.name for graph in project.graphs for task in graph.tasks}

    def add(differences: Iterable[Difference], tasks: Iterable[Name | None]) -> None:
        roots = tuple(sorted({root_of[task] for task in tasks if task in root_of and task}))
        found.extend(replace(each, roots=roots) for each in differences)

    for graph in project.graphs:
        add(RunComparison(graph, native, other, backend, strict).differences(), [graph.root.name])
        if graph.root.is_triggered:
            add(trigger_differences(graph.root, scenario, native, other, backend), [graph.root.name])
    for root in sorted(native.suspended ^ other.suspended):
        only = "in Snowflake" if root in native.suspended else f"on {backend}"
        add([causes.SUSPENDED.on(backend, None, f"{root} is suspended only {only}")], [root])
    for difference, tasks in (
        *_contexts(native, other, backend, strict),
        *_consumption(native, other, backend, twin),
    ):
        add([difference], tasks)
    for diff in table_differences(native, other, twin):
        difference = causes.DATA.on(backend, None, f"{diff.table} on {backend} {diff.summary}", diff.rows)
        add([difference], (task for task, table in [*native.written, *other.written] if table == diff.table))
    return sorted(found, key=lambda each: (each.at is None, each.at or 0))


def _contexts(native: Trace, other: Trace, backend: str, strict: bool) -> Iterator[ByTasks]:
    def settings(execution: Execution) -> dict[str, object]:
        # The user's own SQL may qualify its names, and then the current schema does not matter.
        context = execution.context._asdict() if strict else {"role": execution.context.role}
        return {**context, **execution.parameters}

    expected = {execution.task: settings(execution) for execution in reversed(native.executions)}
    for execution in other.executions:
        for key, value in expected.pop(execution.task, {}).items():
            if value is not None and (actual := settings(execution)[key]) != value:
                message = f"{execution.task} runs with {key} {actual} on {backend}, and {value} in Snowflake"
                yield causes.CONTEXT.on(backend, execution.start, message), [execution.task]


def _by_stream(trace: Trace) -> dict[Name, list[Consumption]]:
    found = defaultdict(list)
    for each in trace.consumptions():
        found[each.batch.stream].append(each)
    return found


def _consumption(native: Trace, other: Trace, backend: str, twin: Callable[[], Trace]) -> Iterator[ByTasks]:
    """For each stream, the first batch that differs. All later ones follow from it."""
    ours, theirs, twins = _by_stream(native), _by_stream(other), cache(lambda: _by_stream(twin()))
    for stream in sorted(ours.keys() | theirs.keys()):
        for index, (mine, yours) in enumerate(zip_longest(ours[stream], theirs[stream])):
            detail = ""
            if mine and yours and (mine.task, str(mine.batch)) == (yours.task, str(yours.batch)):
                # Other values in as many changes are a difference, unless they are generated ids.
                if mine.batch == yours.batch or mine.batch not in (
                    t.batch for t in twins()[stream][index:][:1]
                ):
                    continue
                detail = ", with other values"
            message = f"on {backend} {yours or f'nothing more was consumed from {stream}'}, "
            message += f"while in Snowflake {mine or 'nothing more was'}{detail}"
            both = [each for each in (mine, yours) if each]
            yield causes.CONSUMPTION.on(backend, min(e.at for e in both), message), [e.task for e in both]
            break

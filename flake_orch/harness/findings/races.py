"""Whether the order of concurrent tasks decides the result (T-SKIP-9)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from flake_orch.files.needs import words
from flake_orch.harness.compare.data import table_differences
from flake_orch.harness.finding import Finding
from flake_orch.harness.findings import cures
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.scenario import Scenario
from flake_orch.model import Graph, Name, Project
from flake_orch.sql.references import Resolver, StatementUse


def _order(project: Project, backwards: bool) -> dict[Name, int]:
    """Depth first. Taken from the left and from the right, it turns round every pair of branches."""
    order: dict[Name, int] = {}
    for graph in project.graphs:
        stack = [graph.root]
        while stack:
            if (task := stack.pop()).name not in order:
                order[task.name] = len(order)
                stack += graph.children(task.name)[:: 1 if backwards else -1]
        if graph.finalizer:
            order[graph.finalizer.name] = len(order)
    return order


def _only_loads(step: StatementUse) -> bool:
    """Each table has a load history of its own, so loads that leave their files do not meet."""
    return step.header.verb == "COPY" and bool(step.writes) and "PURGE" not in words(step.text)


def rivals(graph: Graph, resolver: Resolver) -> Iterator[tuple[Name, Name]]:
    """The pairs of unordered tasks of which one may write what the other uses."""
    users: dict[Name | None, list[Name]] = defaultdict(list)  # None: whatever cannot be seen into
    changes: dict[Name, list[Name | None]] = {}
    children = [task for task in graph.tasks if task.after]
    for task in children:
        found = resolver.task(task)
        reads = [*found.reads, *task.when_streams]
        streamed = resolver.sources(reads)
        for name in {None, *reads, *streamed, *found.writes, *found.stages}:
            users[name].append(task.name)
        stages = [name for step in found.steps if not _only_loads(step) for name in step.stages]
        changes[task.name] = [None] if found.unseen else [*found.writes, *found.consumed, *stages]
    above = cache(graph.ancestors)
    for writer, changed in changes.items():
        for user in (user for name in changed for user in users[name]):
            if user != writer and user not in above(writer) and writer not in above(user):
                yield writer, user


def races(project: Project, scenario: Scenario, resolver: Resolver) -> Iterator[Finding]:
    """Play the scenario in two orders with no time passing, so that only the order differs."""
    if not any(pair for graph in project.graphs for pair in rivals(graph, resolver)):
        return
    forwards, backwards = _order(project, False), _order(project, True)
    first, second = (run_native(project, scenario, Variant(order=order)) for order in (forwards, backwards))
    twin = cache(lambda: run_native(project, scenario, Variant(other_ids=True, order=forwards)))
    diffs = [*table_differences(first, second, twin)] if first.complete and second.complete else []
    # A table with the very same rows differs only in what refers to its keys.
    for diff in [d for d in diffs if first.tables.get(d.table) != second.tables.get(d.table)] or diffs:
        pairs = [pair for graph in project.graphs for pair in rivals(graph, resolver)]
        near = (
            pair for pair in pairs if any(diff.table in resolver.task(project.task(n)).writes for n in pair)
        )
        one, other = sorted(next(near, pairs[0]))
        message = (
            f"{diff.table} depends on the order of {one} and {other}: in the other order it {diff.summary}"
        )
        yield Finding("race", message, (diff.table, one, other), cures.IN_ORDER, needs="overlap")

"""Rules about how tasks write tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from flake_orch.lint.facts import Facts, setting
from flake_orch.model import Diagnostic, Name
from flake_orch.sql.references import StatementUse


def delete_then_insert(facts: Facts) -> Iterator[Diagnostic]:
    """S-TXN-1. A table that the same body then reads is its work table, which nobody else looks at."""
    for name, found in facts.references.items():
        emptied: dict[Name, StatementUse] = {}
        scratch = {table for step in found.steps if step.header.temporary for table in step.writes}
        for index, step in enumerate(found.steps):
            if step.header.verb in ("DELETE", "TRUNCATE"):
                emptied |= dict.fromkeys(step.writes, step)
            for table in step.writes if step.header.verb in ("INSERT", "COPY") else ():
                if not (first := emptied.pop(table, None)) or first.excludes(step) or table in scratch:
                    continue
                together = first.transaction is not None and first.transaction == step.transaction
                read_on = any(table in each.reads and each.writes for each in found.steps[index + 1 :])
                if not (together or read_on):
                    message = (
                        f"task {name.name} removes rows of {table} and then inserts, in no transaction: "
                        "a failure between the two leaves them missing until the next run"
                    )
                    yield Diagnostic("not-atomic", "warning", message, first.source)


def run_behind(facts: Facts) -> Iterator[Diagnostic]:
    """Unless the child works from what the parent wrote, as it does with a watermark or a previous state."""
    fillers: dict[Name, set[Name]] = defaultdict(set)
    for name, found in facts.references.items():
        for step in found.steps:
            for table in step.writes if step.header.verb not in ("DELETE", "TRUNCATE") else ():
                fillers[table].add(name)
    seeded = facts.seeded if fillers else ()
    for name, found in facts.references.items():
        graph = facts.graphs.get(name)
        for step in found.steps if graph and graph.children(name) and not facts.hidden else ():
            for table in (*step.reads, *facts.resolver.sources(step.streams)) if step.writes else ():
                below = fillers.get(table)
                if graph and below and all(e in graph.by_name and name in graph.ancestors(e) for e in below):
                    between = {*below, *(each for child in below for each in graph.ancestors(child))} - {name}
                    reads = [read for each in between for read in facts.references[each].reads]
                    if table not in seeded and set(found.writes).isdisjoint(
                        [*reads, *facts.resolver.sources(reads)]
                    ):
                        message = (
                            f"task {name.name} reads {table}, which only {min(below).name} fills, after it: "
                            "it is always a run behind"
                        )
                        yield Diagnostic("run-behind", "warning", message, step.source)


def replaced_base(facts: Facts) -> Iterator[Diagnostic]:
    """An incremental refresh needs change tracking, which a table that is made anew does not have."""
    above: dict[Name, Name] = {}
    for each in facts.project.definitions:
        if each.kind == "DYNAMIC TABLE" and setting(each.create.text, "REFRESH_MODE") != "FULL":
            name = Name(*each.name)
            above |= dict.fromkeys(facts.resolver.sql(each.create.text, name.context).reads, name)
    for task, found in facts.references.items():
        for step in found.steps if above else ():
            replaces = step.header[:2] == ("CREATE", "TABLE") and step.header.removes_source
            for table in step.writes if replaces and setting(step.text, "CHANGE_TRACKING") != "TRUE" else ():
                if table in above:
                    message = (
                        f"task {task.name} replaces {table} without CHANGE_TRACKING = TRUE, so the next "
                        f"incremental refresh of {above[table]} fails"
                    )
                    yield Diagnostic("replaced-source", "warning", message, step.source)

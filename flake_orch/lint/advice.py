"""Where something simpler would do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from sqlglot import exp

from flake_orch.lint.facts import Facts
from flake_orch.model import Diagnostic, StreamMode
from flake_orch.sql.references import References, StatementUse
from flake_orch.sql.references.changes import DELETED, INSERTED


def append_only(facts: Facts) -> Iterator[Diagnostic]:
    for name, consumers in facts.consumers.items():
        stream = facts.streams[name]
        standard = stream.mode is StreamMode.DEFAULT and stream.source_type in ("TABLE", "VIEW")
        if (
            consumers
            and standard
            and all(_wants_inserts(facts, step) for steps in consumers.values() for step in steps)
        ):
            message = f"stream {name} tracks updates and deletes, but its consumers only append its new rows"
            yield Diagnostic("use-append-only", "note", message, stream.defined_at)


def _wants_inserts(facts: Facts, step: StatementUse) -> bool:
    """It looks at the kind of a change, if at all, only to keep the inserts."""
    if step.header.verb != "INSERT" or not (reading := facts.reading(step)):
        return False
    columns = [
        each
        for tree in reading.trees
        for each in tree.find_all(exp.Column)
        if each.name.startswith("METADATA$")
    ]
    filters = all(each.find_ancestor(exp.Where) for each in columns)
    return not columns or (filters and bool(reading.passes(INSERTED)) and reading.passes(DELETED) is False)


def dynamic_table(facts: Facts) -> Iterator[Diagnostic]:
    """For a graph that does nothing but rebuild tables from queries, on a schedule."""
    writers = Counter(name for found in facts.references.values() for name in found.writes)
    for graph in facts.project.graphs:
        found = [facts.references[task.name] for task in graph.tasks]
        if graph.root.schedule and all(_rebuilds(each) and writers[each.writes[0]] == 1 for each in found):
            for task, each in zip(graph.tasks, found, strict=True):
                message = f"task {task.name.name} only rebuilds {each.writes[0]}, as a dynamic table would"
                yield Diagnostic("use-dynamic-table", "note", message, task.defined_at)


def _rebuilds(found: References) -> bool:
    if len(found.steps) != 1 or len(found.writes) != 1 or found.streams or found.stages or found.unseen:
        return False
    header, trees = found.steps[0].header, found.steps[0].mentions.trees
    if not (len(trees) == 1 and (tree := trees[0]) and found.reads and found.writes[0] not in found.reads):
        return False
    replaces = (header.kind == "TABLE" and header.or_replace and not header.temporary) or tree.args.get(
        "overwrite"
    )
    volatile = (exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.CurrentUser, exp.Rand, exp.Uuid)
    draws = any(kind == "SEQUENCE" for kind, _ in found.steps[0].mentions.others)
    return bool(replaces and not draws and not tree.find(*volatile, exp.Anonymous))

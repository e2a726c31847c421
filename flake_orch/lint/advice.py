"""Where something simpler would do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from flake_orch.lint.facts import Facts
from flake_orch.model import Diagnostic, StreamMode
from flake_orch.sql.references import References, StatementUse

_KEEPS_INSERTS = re.compile(r"""(?:\w+\.)?"?METADATA\$ACTION"?\s*=\s*'INSERT'""", re.IGNORECASE)
_DROPS_UPDATES = re.compile(
    r"""NOT\s+(?:\w+\.)?METADATA\$ISUPDATE|METADATA\$ISUPDATE"?\s*=\s*'?FALSE""", re.IGNORECASE
)
_REBUILDS = re.compile(
    r"INSERT\s+OVERWRITE\s|CREATE\s+OR\s+REPLACE\s+(?:TRANSIENT\s+)?TABLE\s", re.IGNORECASE
)
_VOLATILE = re.compile(
    r"\b(?:CURRENT_\w+|SYSDATE|GETDATE|RANDOM|UUID_STRING|NEXTVAL|CLONE|LIKE)\b", re.IGNORECASE
)


def append_only(facts: Facts) -> Iterator[Diagnostic]:
    for name, consumers in facts.consumers.items():
        stream = facts.streams[name]
        standard = stream.mode is StreamMode.DEFAULT and stream.source_type in ("TABLE", "VIEW")
        if (
            consumers
            and standard
            and all(_wants_inserts(step) for steps in consumers.values() for step in steps)
        ):
            message = f"stream {name} tracks updates and deletes, but its consumers only append its new rows"
            yield Diagnostic("use-append-only", "note", message, stream.defined_at)


def _wants_inserts(step: StatementUse) -> bool:
    rest = _DROPS_UPDATES.sub("", _KEEPS_INSERTS.sub("", step.text))
    return step.header.verb == "INSERT" and "METADATA$" not in rest.upper()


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
    text, derived = found.steps[0].text, found.reads and found.writes[0] not in found.reads
    return bool(derived and _REBUILDS.match(text) and not _VOLATILE.search(text))

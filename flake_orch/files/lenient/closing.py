"""Find the SUSPENDs and DROPs with which a worksheet tidies up after itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from flake_orch.files.needs import words
from flake_orch.files.paths import is_migration
from flake_orch.files.reading.entries import Entry, Key
from flake_orch.model import Diagnostic, Project


def closing_drops(entries: Sequence[Entry], tasks_left: bool) -> list[Entry]:
    """Those at the end of a file, of what the files made before and never make again.

    A migration's DROP is meant to last, unless no task would be left.
    """
    first: dict[Key, int] = {}
    named: set[str] = set()
    for place, entry in enumerate(entries):
        if made := entry.makes:
            for each in (made, *made.containers):
                first.setdefault(each, place)
            if entry.header.kind != "TABLE":
                named |= words(entry.statement.text) - {made.name[-1].upper()}
    found, made_later, building = [], set[Key](), set[str]()
    for place, entry in reversed(list(enumerate(entries))):
        file, key = entry.statement.source.file if entry.statement.source else "", entry.key
        if entry.makes or entry.header.verb == "UNDROP" or _resumes(entry):
            made_later.add(entry.makes or key or Key("", ()))
            building.add(file)
        elif entry.header.verb == "DROP" and key and first.get(key, place) < place:
            used = key.namespace in ("TASK", "SCHEMA", "DATABASE") or key.name[-1].upper() in named
            lasting = key in made_later or file in building or (tasks_left and is_migration(file))
            found += [entry] if used and not lasting else []
    return found[::-1]


def closing_suspends(entries: Sequence[Entry], project: Project) -> Iterator[Entry]:
    """In each graph whose root ends up suspended, those since it was last resumed."""
    stopped = [graph for graph in project.graphs if graph.root.started is False]
    roots = {
        Key("TASK", task.name): Key("TASK", graph.root.name) for graph in stopped for task in graph.tasks
    }
    settled: set[Key] = set()
    for entry in reversed(entries):
        if (key := entry.key) in roots and key not in settled and roots[key] not in settled:
            if _action(entry) == "SUSPEND":
                yield entry
            elif _resumes(entry):
                settled.add(key)


def closing_note(entries: Sequence[Entry]) -> Diagnostic:
    first = entries[0].statement
    others = f" and {len(entries) - 1} more" if len(entries) > 1 else ""
    opening = " ".join(first.text.split())[:80]
    message = f"the pipeline is taken as it stood before its closing SUSPENDs and DROPs: `{opening}`{others}"
    return Diagnostic("closing-statements", "note", message, first.source)


def _action(entry: Entry) -> str:
    return entry.cursor.tokens[-2].key if (entry.header.verb, entry.header.kind) == ("ALTER", "TASK") else ""


def _resumes(entry: Entry) -> bool:
    enables = entry.statement.kind == "TASK" and entry.header.verb in ("SELECT", "CALL")
    return enables or _action(entry) == "RESUME"

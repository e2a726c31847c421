"""What differs between two versions of a project, and which graphs that can reach."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from flake_orch.deploy.compare import same_sql, task_differences
from flake_orch.files.needs import Needs, words
from flake_orch.files.settings import read_settings
from flake_orch.model import Graph, Name, Project
from flake_orch.model.settings import Settings
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.views import Views
from flake_orch.sql.syntax.header import DML_VERBS
from flake_orch.sql.syntax.render import render_stream

BODY = "the body"
DERIVED = ("VIEW", "MATERIALIZED VIEW", "DYNAMIC TABLE")  # their rows are those of a query


class Edit(NamedTuple):
    kind: str
    name: tuple[str, ...]
    what: str  # added, removed, or the parts that changed

    def __str__(self) -> str:
        name = Name(*self.name) if len(self.name) == 3 else ".".join(self.name)
        return f"{self.kind.lower()} {name}: {self.what}"


def edits(old: Project, new: Project) -> list[Edit]:
    """Spacing, case and comments are no edit."""
    before, after = _texts(old.whole), _texts(new.whole)
    found = []
    for key in {**before, **after}:
        ours, theirs = before.get(key), after.get(key)
        if not (ours and theirs):
            found.append(Edit(*key, "removed" if ours else "added"))
        elif len(ours) != len(theirs) or not all(map(_same, ours, theirs)):
            found.append(Edit(*key, "changed"))
    return [*found, *_task_edits(old, new)]


def other_environments(old: Settings, new: Settings) -> Iterator[str]:
    """Those whose values were edited in a way that the chosen one does not show."""

    def values(settings: Settings) -> set[str]:
        pairs = [*settings.variables.items(), settings.database, settings.schema]
        return {repr(each) for each in pairs}

    for name in (name for name in new.environments if name in old.environments and old.file and new.file):
        before, after = (values(read_settings(Path(str(each.file)), name)) for each in (old, new))
        if (before ^ after) - (values(old) ^ values(new)):
            yield f"the values of the environment {name} were edited; pass --env {name} to play them"


def _same(one: str, other: str) -> bool:
    return same_sql(one, other, comments=False)


def _texts(project: Project) -> dict[tuple[str, tuple[str, ...]], list[str]]:
    """For each object, the statements that make it and that seed it."""
    found: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    resolver = Resolver(project)
    for each in project.definitions:
        found[each.kind, each.name] += [statement.text for statement in (each.create, *each.alters)]
    for stream in project.streams:
        found["STREAM", stream.name].append(render_stream(replace(stream, comment=None)))
    for statement in project.script:
        if statement.verb in (*DML_VERBS, "CALL", "BLOCK", "COPY"):
            for name in resolver.sql(statement.text, statement.context).writes:
                found["TABLE", name].append(statement.text)
    return found


def _task_edits(old: Project, new: Project) -> Iterator[Edit]:
    before, after = (
        {
            task.name: replace(task, started=graph.started(task))
            for graph in each.graphs
            for task in graph.tasks
        }
        for each in (old, new)
    )
    for name in {**before, **after}:
        ours, theirs = before.get(name), after.get(name)
        if not (ours and theirs):
            yield Edit("TASK", name, "removed" if ours else "added")
            continue
        parts = task_differences(replace(ours, body=theirs.body, comment=theirs.comment), theirs)
        parts += [BODY] * (not _same(ours.body, theirs.body)) + ["its state"] * (
            ours.started != theirs.started
        )
        if parts:
            yield Edit("TASK", name, ", ".join(parts))


class Reach:
    """The graphs that use what was edited, and those that take from them or share a stream with them."""

    def __init__(self, old: Project, new: Project, found: list[Edit]) -> None:
        self.tasks: set[Name] = {Name(*each.name) for each in found if each.kind == "TASK"}
        self.views: set[Name] = set()  # whose rows may change although no table's do
        self.unused = [each for each in found if each.kind != "TASK" and len(each.name) == 3]
        everywhere = any(each.kind in ("SCHEMA", "DATABASE") and each.what == "changed" for each in found)
        others, uses, beneath = list(self.unused), [], set[Name]()
        for project in (old, new):
            needs = Needs(project.whole)
            edited = {each.name for each in others}
            derived = (each for each in project.whole.definitions if each.kind in DERIVED)
            views = Views({Name(*each.name): each.create.text for each in derived})
            behind = {view: views.behind([view]) for view in views.texts}
            self.views |= {view for view, reads in behind.items() if edited & (set(reads) & behind.keys())}
            beneath |= {name for view in self.views for name in behind.get(view, ())}
            uses += [
                (graph, needs.of(graph.tasks), *_effects(graph, needs.resolver)) for graph in project.graphs
            ]
        touched, named, size = set[Name](), set[str](), -1
        for graph, needed, moves, _ in uses:
            used = [each for each in others if needed.includes(each.kind, Name(*each.name))]
            self.unused = [each for each in self.unused if each not in used]
            if used or everywhere or moves & beneath:
                self.tasks.update(graph.by_name)
        while size < len(self.tasks) + len(touched):
            size = len(self.tasks) + len(touched)
            for graph, needed, moves, said in uses:
                takes = any(needed.includes("TABLE", name) for name in touched)
                if takes or self.tasks & graph.by_name.keys() or graph.root.name.name.upper() in named:
                    self.tasks.update(graph.by_name)
                    touched, named = touched | moves, named | said

    def of(self, project: Project) -> Project:
        """With those graphs alone, and without its scenarios, which may name the others."""
        return replace(
            project, tasks=tuple(task for task in project.tasks if task.name in self.tasks), root=None
        )


def _effects(graph: Graph, resolver: Resolver) -> tuple[set[Name], set[str]]:
    """What it writes or consumes, and the names of the tasks that it acts on."""
    used = list(map(resolver.task, graph.tasks))
    steps = [step for each in used for step in each.steps if step.header.kind == "TASK"]
    moves = {name for each in used for name in (*each.writes, *each.consumed)}
    return moves, {word for step in steps for word in words(step.text)}

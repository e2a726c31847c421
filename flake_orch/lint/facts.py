"""What several rules need to know of a project, worked out once."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

from flake_orch.model import Graph, Name, Project, Task
from flake_orch.sql.references import Resolver, StatementUse
from flake_orch.sql.references.changes import ChangeReading
from flake_orch.sql.references.mentions import Mentions
from flake_orch.sql.syntax.parameters import read_value
from flake_orch.sql.syntax.tokens import Cursor


def setting(create: str, key: str) -> str | None:
    """A property in a CREATE statement, in upper case."""
    cursor = Cursor(create)
    cursor.until(key, "AS")
    return str(read_value(cursor)).upper() if cursor.accept(key, "=") else None


class Facts:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.resolver = Resolver(project.whole)
        self.references = {task.name: self.resolver.task(task) for task in project.tasks}
        self.graphs: dict[Name, Graph] = {
            task.name: graph for graph in project.graphs for task in graph.tasks
        }
        self.streams = {stream.name: stream for stream in project.whole.streams}
        self.hidden = any(found.unseen for found in self.references.values())
        self._any_started = any(task.started for task in project.tasks)
        # For each stream, the tasks that consume it, with the statements that do.
        self.consumers: dict[Name, dict[Name, list[StatementUse]]] = defaultdict(dict)
        for name, found in self.references.items():
            for step in found.steps:
                for stream in step.streams if step.consumes else ():
                    self.consumers[stream].setdefault(name, []).append(step)

    def is_retired(self, task: Task) -> bool:
        """Whether the files suspend it and leave other tasks running."""
        return task.started is False and self._any_started

    @cached_property
    def seeded(self) -> set[Name]:
        """The tables that the files themselves fill, or have a pipe fill."""
        loads = (
            each for each in self.project.script if each.verb in ("INSERT", "COPY") or each.kind == "PIPE"
        )
        return {name for each in loads for name in self.resolver.sql(each.text, each.context).writes}

    def reading(self, step: StatementUse) -> ChangeReading | None:
        """None if the statement, or a view through which it reads a stream, does not parse."""
        behind = self.resolver.behind
        views = [
            name
            for name in step.reads
            if name in behind.texts and self.streams.keys() & behind.behind([name])
        ]
        found = [step.mentions, *(Mentions(Cursor(behind.texts[name])) for name in views)]
        trees = [tree for each in found for tree in each.trees]
        return ChangeReading(list(filter(None, trees))) if trees and all(trees) else None

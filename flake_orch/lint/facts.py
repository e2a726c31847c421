"""What several rules need to know of a project, worked out once."""

from __future__ import annotations

from collections import defaultdict

from flake_orch.model import Graph, Name, Project, Task
from flake_orch.sql.references import Resolver, StatementUse


class Facts:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.resolver = Resolver(project)
        self.references = {task.name: self.resolver.task(task) for task in project.tasks}
        self.graphs: dict[Name, Graph] = {
            task.name: graph for graph in project.graphs for task in graph.tasks
        }
        self.streams = {stream.name: stream for stream in project.streams}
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

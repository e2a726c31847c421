"""What DDL does to a set of tasks. Replaying files and judging a script both follow it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from flake_orch.model.links import unlink
from flake_orch.model.names import Name
from flake_orch.model.task import Task
from flake_orch.model.walks import reached


def cloned(source: Task, name: Name, owner: str | None) -> Task:
    """T-DDL-3."""
    after = source.after if source.owner == owner else ()
    return source.but(name=name, after=after, finalizes=None, owner=owner, started=None)


def created(new: Task, old: Task | None, or_alter: bool) -> Task:
    """T-DDL-4: CREATE OR ALTER keeps the state and the owner, and any other CREATE starts afresh."""
    return new.but(started=old.started, owner=old.owner) if old and or_alter else new


class TaskSet:
    """It changes `tasks` in place."""

    def __init__(self, tasks: dict[Name, Task]) -> None:
        self.tasks = tasks
        self._linked: dict[Name, dict[Name, None]] = defaultdict(dict)  # whatever has ever followed each
        self._any_started = False  # spares a long file the search for a started root
        for task in list(tasks.values()):
            self.put(task)

    def put(self, task: Task) -> None:
        self.tasks[task.name] = task
        for parent in task.links:
            self._linked[parent][task.name] = None
        self._any_started |= bool(task.started) and task.is_root

    def followers(self, name: Name) -> list[Task]:
        linked = self._linked.get(name, ())
        return [task for each in linked if (task := self.tasks.get(each)) and name in task.links]

    def drop(self, name: Name) -> list[tuple[Task, Task]]:
        """T-LINK-1. Gives each task that loses its link, before and after."""
        del self.tasks[name]
        changes = [(task, unlink(task, name)) for task in self.followers(name)]
        for _, new in changes:
            self.put(new)
        return changes

    def below(self, name: Name) -> list[Task]:
        """That task and all that follow it, which SYSTEM$TASK_DEPENDENTS_ENABLE resumes (T-DDL-9)."""
        names = reached([name], lambda each: (task.name for task in self.followers(each)))
        return [self.tasks[each] for each in names if each in self.tasks]

    def started_root(self, changed: Iterable[Task]) -> Name | None:
        """The root above these tasks that makes Snowflake refuse any change to them (T-VER-3)."""
        if not self._any_started:
            return None
        tasks, links = self.tasks, [link for task in changed for link in task.links]
        above = reached(links, lambda each: tasks[each].links if each in tasks else ())
        return next((n for n in above if n in tasks and tasks[n].is_root and tasks[n].started), None)

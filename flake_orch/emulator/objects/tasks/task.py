"""A task in the catalog."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, ClassVar, NamedTuple

from flake_orch.emulator.core.catalog import Catalog, Object
from flake_orch.emulator.core.clock import Timer
from flake_orch.emulator.sessions.session import Session
from flake_orch.model import Graph, Name, Task
from flake_orch.model.graph import followers, graph_of
from flake_orch.model.walks import reached
from flake_orch.sql.syntax.render import render_task


class Version(NamedTuple):
    """A graph as a resume or execute fixed it (T-VER-1)."""

    graph: Graph
    members: Mapping[Name, TaskObject]
    number: int
    created: float
    created_by: str


class Success(NamedTuple):
    group_id: str
    first_scheduled: float


@dataclass(eq=False, kw_only=True)
class TaskObject(Object):
    kind: ClassVar[str] = "TASK"
    namespace: ClassVar[str] = "TASK"

    links: Links = field(repr=False)
    definition: Task
    uuid: str
    created_by: str
    last_committed: float | None = None
    last_suspended: float | None = None
    suspended_reason: str | None = None
    fixed_by: TaskObject | None = field(default=None, repr=False)  # the last root whose version held it

    # The rest concerns roots only.
    version: Version | None = field(default=None, repr=False)
    ticks: Iterator[datetime] | None = None
    next_run: Timer | None = None
    next_group_id: str = ""  # a tick's row has its id while it is still SCHEDULED
    last_triggered: float | None = None
    waiting: tuple[dict[str, Any], str | None] | None = None  # one manual run's config and user (T-EXEC-2)
    last_chained: float = float("-inf")  # when a task's body last executed it
    failures: int = 0
    streaks: dict[Name, int] = field(default_factory=dict)  # in how many of those each task failed last
    last_success: Success | None = None

    @property
    def is_root(self) -> bool:
        return self.definition.is_root

    @property
    def started(self) -> bool:
        return bool(self.definition.started)

    @property
    def started_root(self) -> TaskObject | None:
        """The root of its graph, if that is started. Such a graph cannot have changed since its version."""
        root = self.fixed_by
        if root and root.started and root.is_root and root.version and self.name in root.version.members:
            return root
        return None

    @property
    def followers(self) -> list[TaskObject]:
        """Its children and its finalizer."""
        return self.links.below(self.name)

    def descendants(self) -> dict[Name, TaskObject]:
        """Itself and every task below it."""
        return {task.name: task for task in reached([self], lambda each: each.followers)}

    def current_graph(self) -> Graph:
        return graph_of(self.definition, followers(t.definition for t in self.descendants().values()))

    def define(self, new: Task) -> None:
        self.definition, self.comment, self.owner = new, new.comment, new.owner or self.owner
        self.links.add(self)

    def ddl(self) -> str:
        return render_task(self.definition, "create or replace task") + ";"

    def clone(self, session: Session, name: Name) -> TaskObject:
        """As its schema is cloned: suspended, and linked to the clones of its neighbours."""
        return new_task(session, replace(_moved(self.definition, name), started=None))

    def rename(self, name: Name) -> None:
        """As its schema or database is renamed."""
        self.name = name
        self.define(_moved(self.definition, name))
        if old := self.version:
            graph = Graph(tuple(_moved(t, name._replace(name=t.name.name)) for t in old.graph.tasks))
            members = {name._replace(name=key.name): task for key, task in old.members.items()}
            self.version = old._replace(graph=graph, members=members)


def new_task(session: Session, definition: Task) -> TaskObject:
    task = TaskObject(
        name=definition.name,
        id=next(session.catalog.ids),
        links=session.service(Links),
        definition=definition,
        uuid=session.jobs.new_id(),
        created_by=session.user,
    )
    task.define(definition)
    return task


def _moved(task: Task, name: Name) -> Task:
    return replace(
        task,
        name=name,
        after=tuple(name._replace(name=parent.name) for parent in task.after),
        finalizes=task.finalizes and name._replace(name=task.finalizes.name),
    )


class Links:
    """Who follows each name. Going by names, a replaced parent keeps its children (T-VER-6)."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._below: dict[Name, dict[TaskObject, None]] = {}

    def add(self, task: TaskObject) -> None:
        for parent in task.definition.links:
            self._below.setdefault(parent, {})[task] = None

    def below(self, name: Name) -> list[TaskObject]:
        # Old entries stay, since UNDROP SCHEMA can bring a task back.
        linked = (task for task in self._below.get(name, ()) if name in task.definition.links)
        return [task for task in linked if self._catalog.find(task.namespace, task.name) is task]

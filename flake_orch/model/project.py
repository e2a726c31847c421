"""A whole pipeline: what a set of files leaves behind, and the script that builds it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from flake_orch.errors import FlakeOrchError, Source, SqlError, Unsupported
from flake_orch.model.graph import Graph, cycle_error, cyclic, graphs_of
from flake_orch.model.links import check_links
from flake_orch.model.names import Context, Name, find_name
from flake_orch.model.settings import Settings
from flake_orch.model.stream import Stream
from flake_orch.model.task import Task

# Valid SQL, so only a warning; but what we took for its value must not be deployed.
COMPUTED_VALUE = "computed-value"


@dataclass(frozen=True)
class Diagnostic:
    code: str
    severity: Literal["error", "warning", "note"]
    message: str
    source: Source | None = None
    fix: str | None = None

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message

    def to_json(self) -> dict[str, object]:
        file, line = self.source or (None, None)
        found = {"code": self.code, "severity": self.severity, "file": file, "line": line}
        return {**found, "message": self.message, **({"fix": self.fix} if self.fix else {})}


@dataclass(frozen=True)
class Statement:
    """One statement of the files, with its variables filled in."""

    text: str
    verb: str  # CREATE, ALTER, INSERT...
    kind: str  # TABLE, TASK, DYNAMIC TABLE...; empty unless DDL
    name: Name | None  # of the schema object that DDL acts on
    context: Context
    source: Source | None = None
    external: bool = False  # it is in an external file, or acts on an object of one


@dataclass(frozen=True)
class Definition:
    """An object, other than a task or stream, that the files leave in place."""

    kind: str  # TABLE, VIEW, PROCEDURE, FILE FORMAT, SCHEMA, WAREHOUSE...
    name: tuple[str, ...]  # a Name for a schema's objects; two parts for a schema, else one
    create: Statement  # the last one, under the object's last name
    alters: tuple[Statement, ...] = ()  # those since, without renames
    signature: tuple[str, ...] = ()  # the argument types of a procedure or function


@dataclass(frozen=True)
class External:
    """What others own: simulated, verified by `plan`, and never created or changed."""

    tasks: tuple[Task, ...] = ()
    streams: tuple[Stream, ...] = ()
    definitions: tuple[Definition, ...] = ()
    script: tuple[tuple[int, Statement], ...] = ()  # each with its place in the whole script


class StandIn(NamedTuple):
    """Something that a simulation made up."""

    kind: str  # table, stream, procedure, function, stub, placeholder...
    name: str

    def to_json(self) -> dict[str, object]:
        return self._asdict()


class LeftOut(NamedTuple):
    """A graph that a simulation cannot play."""

    root: Name  # or the task at fault, if it has no root
    reason: str  # with the file and line


@dataclass(frozen=True)
class Project:
    tasks: tuple[Task, ...] = ()
    streams: tuple[Stream, ...] = ()
    # DDL and seed data in replay order, without USE, SET, queries and EXECUTE TASK.
    script: tuple[Statement, ...] = field(default=(), compare=False)
    context: Context = field(default=Context(), compare=False)  # the one that the files end in
    # Neither the files nor the caller named a database. Fine for a simulation, never for a real account.
    assumed_database: bool = field(default=False, compare=False)
    diagnostics: tuple[Diagnostic, ...] = field(default=(), compare=False)
    definitions: tuple[Definition, ...] = field(default=(), compare=False)  # each after those that it needs
    settings: Settings = field(default=Settings(), compare=False)
    files: tuple[str, ...] = field(default=(), compare=False)
    root: Path | None = field(default=None, compare=False)  # the folder that holds scenarios/
    from_environment: Mapping[str, str] = field(default_factory=dict, compare=False)  # what env_var() read
    # Held apart from the fields above, so that whatever deploys or exports those cannot come upon it.
    external: External = field(default=External(), compare=False)
    # Reads the same text again, for `lenient`.
    reread: Callable[[Project, bool], Project] | None = field(default=None, compare=False, repr=False)
    left_out: tuple[LeftOut, ...] = field(default=(), compare=False)
    stand_ins: tuple[StandIn, ...] = field(default=(), compare=False)
    simulated: bool = field(default=False, compare=False)  # it is as `for_simulation` leaves it

    @cached_property
    def whole(self) -> Project:
        """With the external objects among its own: for analysis and simulation, never for deployment."""
        external = self.external
        if not external.script or any(each.external for each in self.script):
            return self
        script = list(self.script)
        for place, statement in external.script:
            script.insert(place, statement)
        return replace(
            self,
            tasks=external.tasks + self.tasks,
            streams=external.streams + self.streams,
            definitions=external.definitions + self.definitions,
            script=tuple(script),
        )

    def is_external(self, subject: Task | Stream | Definition) -> bool:
        external = self.external
        return subject in (*external.tasks, *external.streams, *external.definitions)

    def lenient(self, with_parents: bool = False) -> Project:
        """The whole pipeline, read past every fault that no task depends on. Never to be deployed.

        `with_parents` makes up the tasks that only an AFTER names.
        """
        return (self.reread(self, with_parents) if self.reread else self).whole

    @cached_property
    def graphs(self) -> tuple[Graph, ...]:
        return graphs_of(self.tasks)

    @cached_property
    def _tasks(self) -> dict[Name, Task]:
        return {task.name: task for task in self.tasks}

    def task(self, name: str | Name) -> Task:
        return self._tasks[name if isinstance(name, Name) else find_name(name, self._tasks, "task")]

    def stream(self, name: str | Name) -> Stream:
        streams = {stream.name: stream for stream in self.streams}
        return streams[name if isinstance(name, Name) else find_name(name, streams, "stream")]

    def graph(self, member: str | Name) -> Graph:
        name = self.task(member).name
        for graph in self.graphs:
            if name in graph.by_name:
                return graph
        raise FlakeOrchError(f"task {name} has no root")

    def require_valid(self) -> None:
        """Raise unless the files were understood in full. Whatever runs or deploys a project calls this."""
        refused = () if self.simulated else (COMPUTED_VALUE,)
        if errors := [
            str(each) for each in self.diagnostics if each.severity == "error" or each.code in refused
        ]:
            raise FlakeOrchError("\n".join(errors))

    def graph_errors(self) -> Iterator[Diagnostic]:
        finalizers = {task.finalizes: task.name for task in reversed(self.tasks) if task.finalizes}
        broken: set[Name] = set()
        for task in self.tasks:
            try:
                check_links(task, self._tasks, finalizers)
            except SqlError as error:
                broken.add(task.name)
                yield _graph_error(task, error)
        rooted: set[Name] = set()
        for graph in self.graphs:
            # A join of two roots is in both graphs: report it once.
            problems = [(t, e) for t, e in graph.problems() if t.name not in broken and t.name not in rooted]
            yield from (_graph_error(task, error) for task, error in problems)
            rooted.update(graph.by_name)
        for task in cyclic(task for task in self.tasks if task.name not in rooted):
            if task.name not in broken:
                yield _graph_error(task, cycle_error(task))
                break


_CODES = {
    **dict.fromkeys((91085, 91471), "unknown-parent"),
    **dict.fromkeys((91413, 91479), "cross-schema"),
    **dict.fromkeys((91402, 91445), "cycle"),
    91419: "two-roots",
    Unsupported.ERRNO: "unsupported",
}


def code_of(error: SqlError, otherwise: str = "invalid-sql") -> str:
    """The code of the diagnostic that reports `error`."""
    return _CODES.get(error.errno, otherwise)


def _graph_error(task: Task, error: SqlError) -> Diagnostic:
    code = code_of(error, "graph-limit" if "has more than" in error.message else "invalid-graph")
    return Diagnostic(code, "error", error.message, task.defined_at)

"""A DAG or a job as an importer reads it: what `flake_orch.importers` are asked, and what they answer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple

from flake_orch.errors import SqlError
from flake_orch.migrate.flows.run_dates import SCHEDULED
from flake_orch.migrate.report import Note, changed, exact
from flake_orch.model import Context, Graph, OverlapPolicy, Value
from flake_orch.model.names import split_name
from flake_orch.runtime.options import Options
from flake_orch.sql.syntax.tasks import task_parameter
from flake_orch.usercode.marks import NotConvertible, is_marked, known
from flake_orch.usercode.stand_ins import LoadContext

EVENTS = "its events"  # among the steps that one skips, since a step that is skipped updates no asset


class Request(NamedTuple):
    source: Path
    variables: Mapping[str, str] = {}
    record: bool = False  # whether Python steps may be run, to see what SQL they send
    airflow_version: int | None = None  # that the DAGs were written for; None to tell from each file


class Rule(Enum):
    """When a step runs. A step that was kept from running by a failure counts as failed itself."""

    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_SKIPPED = "all_skipped"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"


class Assertion(NamedTuple):
    query: str  # gives one value, TRUE if all is well
    message: str


@dataclass
class FlowStep:
    """With neither SQL nor an obstacle, it only joins other steps or gates them."""

    id: str
    upstream: list[str] = field(default_factory=list)
    sql: list[str] = field(default_factory=list)  # each may hold several statements, and marks
    # Scripting around them, if they are one statement each: lines by depth, with None for the next of `sql`.
    layout: list[tuple[int, str | None]] = field(default_factory=list)
    declared: dict[str, str] = field(default_factory=dict)  # the type of each name that the layout uses
    assertions: list[Assertion] = field(default_factory=list)
    obstacle: str | None = None  # why it cannot be converted
    autocommit: bool = True
    context: Context = field(default_factory=Context)  # the parts that it sets for itself
    parameters: dict[str, Value] = field(default_factory=dict)
    rule: Rule = Rule.ALL_SUCCESS
    when: str | None = None
    skips: dict[str, list[str]] = field(default_factory=dict)  # later steps, by its return value
    teardown: bool = False
    pinned: bool = False  # another step names it, so it cannot leave the orchestrator without that one
    returns: bool = False  # a value, which a later step may pull
    pulls: bool = False  # the value of a step above it
    reads_clock: bool = False  # its Python was seen to ask for the time
    outlets: list[str] = field(default_factory=list)  # the assets that it updates
    origin: str | None = None  # its DAG and id, if it has moved to another DAG's graph
    added: bool = False  # it is ours, and stands for no step
    labels: dict[str, Any] = field(default_factory=dict)
    retries: int = 0
    timeout: float | None = None  # in seconds
    connection: str | None = None
    interval_start: str = SCHEDULED  # SQL for the start of the data interval that its run's tick ends
    notes: list[Note] = field(default_factory=list)

    @property
    def idle(self) -> bool:
        return not (self.sql or self.assertions or self.obstacle)

    def set_session(self, parameters: Mapping[str, object]) -> None:
        """Its connection's session parameters become the task's."""
        for key, value in ((key.upper(), value) for key, value in parameters.items()):
            if key == "AUTOCOMMIT":
                self.autocommit |= str(value).upper() == "TRUE"
            elif key == "QUERY_TAG" and is_marked(value):
                self.notes.append(changed(key, "it depends on the run, and is left out"))
            else:
                try:
                    self.parameters[key] = task_parameter(key, known(value, key))
                except SqlError as error:
                    raise NotConvertible(error.message) from None
                self.notes.append(exact(key))


@dataclass
class Flow:
    kind: str  # DAG or job
    id: str
    file: Path
    steps: list[FlowStep] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)  # those that it runs on our own operators
    schedule: str | None = None
    continuous: bool = False  # a run starts as soon as the last one ends
    awaits: dict[str, str] = field(default_factory=dict)  # the URI of each asset whose events start it
    awaits_all: bool = True  # or any
    joined: str | None = None  # the flow that has taken its steps
    labels: dict[str, Any] = field(default_factory=dict)
    overlap_policy: OverlapPolicy = OverlapPolicy.ALLOW_ALL_OVERLAP
    suspend_after: int = 0
    comment: str | None = None
    notes: list[Note] = field(default_factory=list)
    written_in: list[Note] = field(default_factory=list)  # changes to its SQL, which hold for any part too
    trigger_obstacle: str | None = None  # why only the orchestrator can start it
    obstacle: str | None = None  # why not even a part of it can be trusted

    @property
    def whole(self) -> bool:
        """Whether nothing in it needs the orchestrator."""
        return not (self.obstacle or self.trigger_obstacle or any(step.obstacle for step in self.steps))


@dataclass
class Reading:
    flows: list[Flow] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # why each file did not load, by its place

    def add(self, flows: Iterable[Flow], around: LoadContext) -> None:
        """With what had to be supposed to load them."""
        for flow in list(flows):
            flow.written_in += [changed(*each) for each in around.notes]
            if around.steered:
                flow.obstacle = f"its code takes decisions by {', '.join(around.steered)}"
            self.flows.append(flow)


def context_of(settings: Mapping[str, object]) -> Context:
    """The parts of a context that a connection's settings name."""
    try:
        return Context(
            **{k: split_name(known(settings[k], k))[-1] for k in Context._fields if settings.get(k)}
        )
    except SqlError as error:
        raise NotConvertible(error.message) from None


def in_order(steps: list[FlowStep]) -> list[FlowStep]:
    """Each after those above it. A cycle raises `graphlib.CycleError`."""
    by_id = {step.id: step for step in steps}
    return [by_id[each] for each in TopologicalSorter({s.id: s.upstream for s in steps}).static_order()]


def own_graph(graph: Graph, options: Options) -> Graph:
    """A graph that runs on our own operators, with the role that they were told to use."""
    tasks = (
        replace(
            task,
            owner=options.role or task.owner,
            started=(task.started or None) if task.is_root else graph.started(task),
        )
        for task in graph.tasks
    )
    return Graph(tuple(tasks))

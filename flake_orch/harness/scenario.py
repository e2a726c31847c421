"""What happens to a pipeline, and when. Times are seconds from the start."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from flake_orch.errors import Source
from flake_orch.model import Name

DEFAULT_START = datetime(2027, 3, 1, tzinfo=UTC)
MAX_TICKS = 1_000_000
Verb = Literal["execute", "suspend", "resume"]


class Sql(NamedTuple):
    text: str


class Put(NamedTuple):
    stage: str
    name: str
    data: bytes


class Control(NamedTuple):
    verb: Verb
    root: Name
    config: Mapping[str, Any] | None = None


class Sheet(NamedTuple):
    """A CSV file."""

    columns: tuple[str, ...]
    rows: tuple[tuple[str | None, ...], ...]
    lines: tuple[int, ...]  # of the rows
    source: Source  # of the header
    delimiter: str = ","


class Load(NamedTuple):
    table: str
    sheet: Sheet


class Twisted(NamedTuple):
    """A change whose new rows get other values, to see which tables keep it. No file can hold one."""

    change: Sql | Load
    key: bool  # in the first column, or else in the rest
    row: int | None = None  # only in this one of them


Action = Sql | Put | Load | Twisted | Control


class Event(NamedTuple):
    at: float
    action: Action
    source: Source | None = None


class During(NamedTuple):
    """What happens when an execution of a task first reaches one of its statements, from `at` on."""

    task: Name
    statement: int  # as they run, counting from 1
    action: Action | None = None
    at: float = 0
    wait: float = 0  # how long the body stands there
    fail: bool = False  # the statement then fails
    inside: bool = False  # not before the statement, but between its work and its commit
    source: Source | None = None

    @property
    def place(self) -> tuple[Name, int, bool]:
        return self.task, self.statement, self.inside


@dataclass(frozen=True)
class Behaviour:
    """How long a task's executions take, and which fail. Executions count from 1."""

    takes: tuple[float, ...] = (1,)
    fails: frozenset[int] | Literal["always"] = frozenset()

    def duration(self, execution: int) -> float:
        return self.takes[min(execution, len(self.takes)) - 1]

    def failing(self, execution: int) -> bool:
        return self.fails == "always" or execution in self.fails


class Expectation(NamedTuple):
    sql: str
    rows: list[list[Any]]
    source: Source | None = None
    at: float | None = None  # None: at the end
    sheet: Sheet | None = None  # in place of `rows`


class States(NamedTuple):
    """How a task's runs are expected to end, in order."""

    task: Name
    states: tuple[str, ...]
    source: Source | None = None


@dataclass(frozen=True)
class Scenario:
    name: str
    duration: float
    start: datetime = DEFAULT_START
    events: tuple[Event, ...] = ()
    tasks: Mapping[Name, Behaviour] = field(default_factory=dict)
    expect: tuple[Expectation, ...] = ()
    generated: bool = False
    under_way: bool = False  # the user's own DAGs were running before the start, and are not unpaused at it
    experiment: bool = False  # played natively only, to show one fault
    during: tuple[During, ...] = ()
    states: tuple[States, ...] = ()


def span(seconds: float) -> str:
    """A duration as scenarios write it: 1h5m, 90ms."""
    rest, parts = round(seconds * 1000), []
    for unit, size in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)):
        count, rest = divmod(rest, size)
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts) or "0s"

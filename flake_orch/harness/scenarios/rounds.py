"""Build a scenario in rounds, each of which ends with a tick."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from flake_orch.harness.inputs.feed import Actions, Feed
from flake_orch.harness.inputs.files import FileFeed
from flake_orch.harness.scenario import DEFAULT_START, Behaviour, Control, Event, Scenario, Verb
from flake_orch.model import Cron, Graph, Name, Schedule
from flake_orch.model.task import TRIGGER_INTERVAL

ROUND = 180  # seconds, where no schedule sets the pace
MAX_ROUNDS = 40
DAY = 86_400


def _ticks(schedule: Schedule | None, start: datetime, count: int) -> list[float]:
    ticks = itertools.islice(schedule.ticks(start), count) if schedule else ()
    return [(tick - start).total_seconds() for tick in ticks]


def period(schedule: Schedule | None) -> float:
    """The usual time between ticks."""
    ticks = _ticks(schedule, DEFAULT_START, 9)
    return (ticks[-1] - ticks[0]) / 8 if ticks else math.inf


def has_trigger(graph: Graph) -> bool:
    return graph.root.is_triggered or period(graph.root.schedule) < math.inf


class Rounds:
    """Round k ends with the kth tick of `schedule`, counting from 0."""

    def __init__(
        self,
        schedule: Schedule | None,
        feeds: Sequence[Feed],
        start: datetime | None = None,
        gap: float = ROUND,
    ) -> None:
        self.start, self.feeds = start or DEFAULT_START, feeds
        if start is None and isinstance(schedule, Cron):  # no need to wait for a rare first tick
            wait = max(_ticks(schedule, self.start, 1), default=0)
            self.start += timedelta(seconds=max(wait - 600, 0))
        self.ticks = _ticks(schedule, self.start, MAX_ROUNDS) or [gap * (k + 1) for k in range(MAX_ROUNDS)]
        self._events: list[Event] = []
        self._rows = 0
        if any(isinstance(feed, FileFeed) for feed in feeds):  # a run that finds no file at all may fail
            self.insert(0)

    def during(self, k: int, share: float = 0.5) -> int:
        """An instant in round k, `share` of the way to its tick."""
        previous = self.ticks[k - 1] if k else 0
        return int(previous + (self.ticks[k] - previous) * share)

    def insert(self, at: float, count: int = 1) -> None:
        self.add(at, (feed.insert(*range(self._rows, self._rows + count)) for feed in self.feeds))
        self._rows += count

    def update(self, at: float, row: int, everywhere: bool = False) -> None:
        self.add(at, (feed.update(row) for feed in self.feeds if feed.changeable or everywhere))

    def delete(self, at: float, row: int, everywhere: bool = False) -> None:
        self.add(at, (feed.delete(row) for feed in self.feeds if feed.changeable or everywhere))

    def add(self, at: float, changes: Iterable[Actions]) -> None:
        self._events += [Event(at, action) for actions in changes for action in actions]

    def control(self, at: float, verb: Verb, graphs: Iterable[Graph]) -> None:
        self._events += [Event(at, Control(verb, graph.root.name)) for graph in graphs]

    def scenario(self, name: str, last: int, tasks: Mapping[Name, Behaviour] | None = None) -> Scenario:
        """Up to and including round `last`."""
        end = self.ticks[last]
        events = sorted((event for event in self._events if event.at <= end), key=lambda event: event.at)
        return Scenario(name, end, self.start, tuple(events), tasks or {}, generated=True)


class Together(Rounds):
    """All graphs at once, paced by the fastest. Those that are too slow to wait for are executed."""

    def __init__(self, graphs: Sequence[Graph], feeds: Sequence[Feed]) -> None:
        polled = [graph.root.number(TRIGGER_INTERVAL) for graph in graphs if graph.root.is_triggered]
        fastest = min((graph.root.schedule for graph in graphs), key=period)
        if period(fastest) > (900 if polled else DAY):  # every poll in between has to be played
            fastest = None
        super().__init__(fastest, feeds, gap=max(ROUND, 2 * max(polled, default=0)))
        pace = period(fastest) if fastest else 0
        self._executed = [g for g in graphs if not g.root.is_triggered and period(g.root.schedule) > pace]

    def leave_out(self, graphs: Sequence[Graph]) -> None:
        self.control(0, "suspend", filter(has_trigger, graphs))
        self._executed = [each for each in self._executed if each not in graphs]

    def execute_the_rest(self, rounds: int, fewer: Mapping[Name, int] | None = None) -> None:
        """A root that is in `fewer` runs only in so many of the first rounds, and in the last."""
        for k, (index, graph) in itertools.product(range(rounds), enumerate(self._executed)):
            if k < (fewer or {}).get(graph.root.name, rounds) or k == rounds - 1:
                self.control(self.during(k, 0.6 + 0.4 * index / len(self._executed)), "execute", [graph])

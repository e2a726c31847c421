"""Virtual time: one queue orders ticks, wake-ups, lock grants and timeouts."""

from __future__ import annotations

import heapq
import itertools
from collections import deque
from collections.abc import Callable
from enum import IntEnum


class Rank(IntEnum):
    """The order of things that happen at one instant."""

    WAKE = 1  # bodies end first, so a run that ends on a tick does not lose it
    START = 2
    TICK = 3


class Timer:
    __slots__ = ("action", "due")

    def __init__(self, due: float, action: Callable[[], object]) -> None:
        self.due = due
        self.action: Callable[[], object] | None = action

    def cancel(self) -> None:
        self.action = None

    def fire(self) -> None:
        if action := self.action:
            self.action = None
            action()


class Clock:
    def __init__(self, now: float) -> None:
        self.now = now  # seconds since the epoch
        self._timers: list[tuple[float, Rank, tuple[str, ...], int, Timer]] = []
        self._ready: deque[Callable[[], object]] = deque()
        self._order = itertools.count()

    def at(
        self, due: float, action: Callable[[], object], rank: Rank = Rank.WAKE, key: tuple[str, ...] = ()
    ) -> Timer:
        """Do `action` when the clock is advanced to `due`. `key` orders timers of one instant and rank."""
        timer = Timer(due, action)
        heapq.heappush(self._timers, (due, rank, key, next(self._order), timer))
        return timer

    def soon(self, action: Callable[[], object]) -> None:
        """Do `action` once the current statement ends or parks, even if the clock stands still."""
        self._ready.append(action)

    def run_ready(self) -> None:
        while self._ready:
            self._ready.popleft()()

    def next_due(self) -> float | None:
        while self._timers and self._timers[0][-1].action is None:
            heapq.heappop(self._timers)
        return self._timers[0][0] if self._timers else None

    def run_until(self, instant: float) -> None:
        while self.step(instant):
            pass

    def step(self, until: float) -> bool:
        """Fire the next timer that is due by `until`. With none left, move to `until` and say so."""
        due = self.next_due()
        if due is None or due > until:
            self.now = max(self.now, until)
            return False
        self.now = max(self.now, due)
        heapq.heappop(self._timers)[-1].fire()
        self.run_ready()
        return True

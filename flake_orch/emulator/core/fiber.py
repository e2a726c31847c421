"""Threads used as coroutines: a fiber runs only while the thread that resumed it waits.

Greenlets would be lighter, but a parked statement is resumed by whichever thread frees its lock.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from flake_orch.sql.syntax.parsing import parser_room

_WATCH_EVERY = 0.02  # seconds
_MAX_IDLE = 16


class Fibers:
    """Keeps finished fibers for reuse, since a new thread costs as much as a small statement."""

    def __init__(self) -> None:
        self.idle: list[Fiber] = []
        self._process = os.getpid()

    def of(self, work: Callable[[], None]) -> Fiber:
        """A fiber that starts `work` when it is first resumed."""
        if self._process != os.getpid():  # threads do not survive a fork
            self.idle, self._process = [], os.getpid()
        fiber = self.idle.pop() if self.idle else Fiber(self)
        fiber.work = work
        return fiber

    def close(self) -> None:
        while self.idle and self._process == os.getpid():
            self.idle.pop().end()


class Fiber:
    def __init__(self, pool: Fibers) -> None:
        self.work: Callable[[], None] | None = None
        self._pool = pool
        self._running = False
        self._crash: BaseException | None = None
        self._go, self._back = threading.Lock(), threading.Lock()
        self._go.acquire()
        self._back.acquire()
        self._thread = threading.Thread(target=self._serve, name="emulator-fiber", daemon=True)
        self._thread.start()

    def resume(self, watch: Callable[[bool], None]) -> None:
        """Run the fiber until it parks or ends, calling `watch` now and then while it takes long.

        Ctrl-C has to wait for that too, or two threads would run under one mutex. `watch` is told of it.
        """
        interruption: BaseException | None = None
        with parser_room():  # translation recurses as deeply as parsing does
            try:
                self._running = True
                self._go.release()
                while not self._back.acquire(timeout=_WATCH_EVERY):
                    watch(False)
            except BaseException as error:
                interruption = error
                self._outlast(watch)
        if self.work is None:
            interruption, self._crash = interruption or self._crash, None
            if len(self._pool.idle) < _MAX_IDLE:
                self._pool.idle.append(self)
            else:
                self.end()
        if interruption:
            raise interruption

    def _outlast(self, watch: Callable[[bool], None]) -> None:
        while True:
            try:
                watch(True)
                # The interruption may have come just after the hand-back was taken.
                if self._back.acquire(timeout=_WATCH_EVERY):
                    return
                if not self._running:
                    self._back.acquire(timeout=_WATCH_EVERY)
                    return
            except KeyboardInterrupt:
                continue

    def park(self) -> None:
        self._running = False
        self._back.release()
        self._go.acquire()

    def end(self) -> None:
        self._go.release()
        self._thread.join()

    def _serve(self) -> None:
        self._go.acquire()
        while self.work:
            try:
                self.work()
            except BaseException as error:
                self._crash = error
            self.work = None
            self.park()

"""Work done in order, on a thread of its own, for callers that cannot wait for the engine's mutex."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable

Action = Callable[[], object]
_LINGER = 2  # seconds without work after which the thread ends, so that it keeps no engine alive


class WorkQueue:
    def __init__(self, do: Callable[[Action], None]) -> None:
        self._do = do
        self._queue: queue.Queue[tuple[Action, threading.Event] | None] = queue.Queue()
        self._guard = threading.Lock()
        self._thread: threading.Thread | None = None

    def add(self, action: Action, done: threading.Event) -> None:
        with self._guard:
            self._queue.put((action, done))
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._serve, name="emulator-queue", daemon=True)
                self._thread.start()

    def drain(self) -> None:
        self._queue.join()

    def close(self) -> None:
        self.drain()
        with self._guard:
            if thread := self._thread:
                self._queue.put(None)
        if thread:
            thread.join()

    def _serve(self) -> None:
        while True:
            try:
                item = self._queue.get(timeout=_LINGER)
            except queue.Empty:
                item = None
            else:
                if item:
                    self._do(item[0])
                    item[1].set()
                self._queue.task_done()
            with self._guard:
                if item is None and self._queue.empty():
                    self._thread = None
                    return

"""The child process's end of the pipe."""

from __future__ import annotations

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import IO, Any, NamedTuple, NoReturn

from flake_orch.errors import SqlError

READY = ("ready", None)
INTERPRETER_ERROR = 100357


class _Abandoned(BaseException):
    """The call has already failed. Nothing that the body still does reaches the account."""


class Invocation(NamedTuple):
    name: str
    body: str
    arguments: Mapping[str, Any]
    returns: str  # the name of a type, or TABLE
    seed: str
    handler: str = ""


class Upload(NamedTuple):
    location: str
    name: str
    content: bytes
    auto_compress: bool
    source_compression: str
    overwrite: bool


class Download(NamedTuple):
    location: str
    whole_name: bool  # of one file, or else a prefix of any number


class Open(NamedTuple):
    url: str
    must_be_scoped: bool


class SqlNull:
    """What a Python function is given for a VARIANT that is SQL's NULL. None is JSON's."""

    is_sql_null = True


def listen(pipe: IO[bytes], on_close: Callable[[], object]) -> SimpleQueue[Any]:
    """The messages that come down a pipe, and then None."""
    messages: SimpleQueue[Any] = SimpleQueue()

    def read() -> None:
        with pipe:
            try:
                while True:
                    messages.put(pickle.load(pipe))
            except (EOFError, pickle.UnpicklingError):
                on_close()
            finally:
                messages.put(None)

    threading.Thread(target=read, name="procedure-pipe", daemon=True).start()
    return messages


class Host:
    """The emulator, as the child sees it."""

    def __init__(self, on_time: Callable[[float], object] = lambda _: None) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
        self._pipe = os.fdopen(os.dup(1), "wb")
        self._messages = listen(os.fdopen(os.dup(0), "rb"), lambda: os._exit(0))
        for descriptor in (0, 1, 2):  # what a body prints must reach neither the pipe nor the terminal
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
        self._turn = threading.Lock()  # a body may have threads
        self._on_time = on_time
        self._abandoned = False
        self.now = 0.0

    def serve(self, run: Callable[[Invocation], object]) -> NoReturn:
        message: tuple[str, object] = READY
        while True:
            invocation = self._exchange(*message)
            try:
                message = ("returned", run(invocation))
            except SqlError as error:
                message = ("failed", (error.message, error.errno, error.sqlstate))
            except BaseException:
                if not self._abandoned:
                    raise
            if self._abandoned:
                message, self._abandoned = READY, False

    def request(self, content: object) -> Any:
        return self._exchange("request", content)

    def unsupported(self, what: str) -> NoReturn:
        self._exchange("unsupported", what)
        raise _Abandoned

    def _exchange(self, kind: str, content: object) -> Any:
        with self._turn:
            if not self._abandoned:
                self._pipe.write(pickle.dumps((kind, content)))
                self._pipe.flush()
                self._abandoned = not (answer := self._messages.get())
            if self._abandoned:
                raise _Abandoned
            reply, self.now, zone = answer
        if os.environ.get("TZ") != zone and hasattr(time, "tzset"):
            os.environ["TZ"] = zone
            time.tzset()
        self._on_time(self.now)
        return reply

"""The one process in which an orchestrator and the user's code run: private home, scrubbed environment."""

from __future__ import annotations

import gc
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Self

from flake_orch.errors import FlakeOrchError
from flake_orch.usercode.sandbox import confine, scrubbed_environment

Serve = Callable[[str, Iterator[Any]], Iterator[Any]]  # from the orchestrator's name and requests, to answers


def orchestrators() -> dict[str, bool]:
    """Each orchestrator that has a driver, and whether it is installed."""
    names = sorted({entry.name for entry in entry_points(group="flake_orch.drivers")})
    # A folder called `airflow` in the working directory is a namespace package, not Airflow.
    return {name: bool((spec := find_spec(name)) and spec.origin) for name in names}


class Host:
    """`serve` runs in the process, and has to be importable there."""

    def __init__(self, name: str, serve: Serve, **environment: str) -> None:
        known = orchestrators()
        if name not in known:
            raise FlakeOrchError(f"there is no orchestrator {name!r}; choose from {', '.join(known)}")
        if not known[name]:
            raise FlakeOrchError(f"{name} is not installed; add flake-orch's [{name}] extra")
        self._folder = tempfile.TemporaryDirectory(prefix=f"flake-orch-{name}-", ignore_cleanup_errors=True)
        self.name, self.home = name, Path(self._folder.name)
        (self.home / ".aws").mkdir()  # files often make a boto3 client as they load, and that needs a region
        (self.home / ".aws" / "config").write_text("[default]\nregion = us-east-1\n")
        self._pipe, theirs = Pipe()
        with theirs, (self.home / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, name, str(theirs.fileno())],
                env=scrubbed_environment(self.home) | environment,
                cwd=self.home,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        self.send(serve)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._pipe.close()
        self._folder.cleanup()

    def send(self, request: object) -> None:
        with suppress(OSError):  # `answer` reports a dead process
            self._pipe.send(request)

    def answer(self, seconds: float | None = None) -> Any:
        """Raises ChildProcessError, with the reason, if none comes."""
        with suppress(EOFError, ConnectionError):
            if self._pipe.poll(seconds):
                return self._pipe.recv()
            raise ChildProcessError(f"its process did not answer within {seconds} seconds")
        raise ChildProcessError(f"its process ended unexpectedly:\n{self.log()[-2000:]}")

    def log(self) -> str:
        """What the orchestrator has printed."""
        return (self.home / "log").read_text(errors="replace")


def _main(name: str, pipe: Connection) -> None:
    serve, requests = pipe.recv(), SimpleQueue[object]()

    def listen() -> None:
        try:
            while True:
                requests.put(pipe.recv())
        finally:
            os._exit(0)  # the parent has gone, however it went

    threading.Thread(target=listen, daemon=True).start()
    confine()
    with ThreadPoolExecutor(1) as sender:  # so that the work goes on while the parent is busy
        sender.submit(int).result()  # starts its thread while there is room for one
        for answer in serve(name, iter(requests.get, None)):
            sender.submit(pipe.send_bytes, pickle.dumps(answer))


if __name__ == "__main__":
    gc.set_threshold(50_000)
    _main(sys.argv[1], Connection(int(sys.argv[2])))

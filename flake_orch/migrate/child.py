"""Load a user's code in a process of its own: `python -m flake_orch.migrate.child HOME`."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.flows import recording
from flake_orch.migrate.flows.flow import Reading, Request
from flake_orch.migrate.flows.stand_ins import forget_modules
from flake_orch.usercode.sandbox import confine, scrubbed_environment

TIME_LIMIT = 300
_LATER = timedelta(days=430, hours=1, minutes=1, seconds=1)  # so that every part of the date differs


def read(orchestrator: str, request: Request) -> Reading:
    if not request.source.exists():
        raise FlakeOrchError(f"{request.source}: no such file or folder")
    if not ((spec := find_spec(orchestrator)) and spec.origin):
        raise FlakeOrchError(f"{orchestrator} is not installed; add flake-orch's [{orchestrator}] extra")
    with tempfile.TemporaryDirectory(prefix="flake-orch-import-", ignore_cleanup_errors=True) as folder:
        home = Path(folder)
        try:
            ended = subprocess.run(
                [sys.executable, "-P", "-m", __name__, folder],
                input=pickle.dumps((orchestrator, request._replace(source=request.source.resolve()))),
                env=scrubbed_environment(home),
                cwd=home,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                timeout=TIME_LIMIT,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise FlakeOrchError(f"{request.source} did not load within {TIME_LIMIT} seconds") from None
        if not (home / "answer").exists():
            last = "".join(ended.stderr.decode(errors="replace").strip().splitlines()[-1:])
            raise FlakeOrchError(f"{request.source}: the process that loads it ended early. {last}")
        reading: Reading = pickle.loads((home / "answer").read_bytes())
    return reading


def _read_twice(read_once: Callable[[Request], Reading], request: Request) -> Reading:
    """SQL that was built from the clock, or by chance, would otherwise be frozen as it is today."""
    first = read_once(request)
    if not any(step.sql or step.assertions for flow in first.flows for step in flow.steps):
        return first
    import time_machine

    forget_modules()
    with time_machine.travel(datetime.now(UTC) + _LATER):
        later = read_once(request)
    second = {(flow.id, step.id): step for flow in later.flows for step in flow.steps}
    first.failures |= later.failures
    for flow in first.flows:
        for step in (each for each in flow.steps if not each.obstacle):
            again = second.get((flow.id, step.id))
            if not again or (again.sql, again.assertions) != (step.sql, step.assertions):
                step.obstacle = "Python builds its SQL from the clock, or by chance, so it differs each time"
    return first


def _main(home: Path) -> None:
    orchestrator, request = pickle.load(sys.stdin.buffer)
    (entry,) = entry_points(group="flake_orch.importers", name=orchestrator)
    confine(lambda: None, recording.notice)
    (home / "answer").write_bytes(pickle.dumps(_read_twice(entry.load(), request)))
    os._exit(0)  # without waiting for threads that the user's code started


if __name__ == "__main__":
    _main(Path(sys.argv[1]))

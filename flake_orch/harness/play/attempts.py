"""A user's own retries of a step, read as the attempts of a graph run."""

from __future__ import annotations

from collections.abc import Iterator

from flake_orch.harness.trace import FAILED, SKIPPED, SUCCEEDED, GraphRun, Run
from flake_orch.model import Name


def attempts(root: Name, state: str, start: float, end: float, runs: list[Run]) -> Iterator[GraphRun]:
    """Where the orchestrator tries a failed task again, the next attempt begins."""
    number, current = 1, list[Run]()
    for run in runs:
        if any(each.task == run.task and each.state == FAILED and each.end <= run.start for each in current):
            yield GraphRun(root, FAILED, start, max(each.end for each in current), tuple(current), number)
            number, start, current = number + 1, run.start, []
        current.append(run)
    if state == SUCCEEDED and all(each.state == SKIPPED for each in current):
        state = SKIPPED
    yield GraphRun(root, state, start, end, tuple(current), number)

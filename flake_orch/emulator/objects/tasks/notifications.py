"""What a real account would send out: it goes to the emulator's outbox (T-NOTIFY)."""

from __future__ import annotations

from typing import Any

from flake_orch.emulator.core.outbox import Message, Outbox
from flake_orch.emulator.objects.tasks.runs import GraphRun, TaskRun


def task_failed(row: TaskRun) -> None:
    """T-NOTIFY-1."""
    assert row.error
    content = {
        "taskName": str(row.task.name),
        "taskId": row.run.members[row.task.name].uuid,
        "queryId": row.query_id,
        "errorCode": f"{row.error.errno:06}",
        "errorMessage": row.error.message,
    }
    _send(row.run, row.run.graph.root.error_integration, "USER_TASK_FAILED", content)


def graph_succeeded(run: GraphRun) -> None:
    """T-NOTIFY-2."""
    if len(run.graph.tasks) > 1:
        _send(run, run.graph.root.success_integration, "GRAPH_SUCCEEDED", {})


def _send(run: GraphRun, integration: str | None, kind: str, content: dict[str, Any]) -> None:
    if integration:
        about = {
            "messageType": kind,
            "rootTaskName": str(run.root.name),
            "rootTaskId": run.root.uuid,
            "runId": round(run.first_scheduled * 1000),
            "attemptNumber": run.attempt,
        }
        run.engine.service(Outbox).append(Message(run.engine.clock.now, integration, kind, about | content))

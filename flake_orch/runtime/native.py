"""What both orchestrators need to start a native run and follow it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from flake_orch.errors import Refused
from flake_orch.model import Context, Name
from flake_orch.model.names import split_name
from flake_orch.runtime.session import TaskSession
from flake_orch.sql.redaction import redacted
from flake_orch.warehouse.native_run import RunHandle
from flake_orch.warehouse.tasks import describe_task


def use_history_warehouse(connection: Any, root: Name, given: str | None) -> str:
    """TASK_HISTORY needs one: the one given, else the connection's, else the root's own."""
    chosen: str | None = split_name(given)[-1] if given else connection.warehouse
    if not (chosen := chosen or describe_task(connection, root).task.warehouse):
        raise Refused(
            f"Following a run needs a warehouse, for TASK_HISTORY, and {root} is serverless. "
            "Pass `warehouse`, or set one in the connection."
        )
    TaskSession(connection).enter(Context(warehouse=chosen))
    return chosen


def shown_handle(handle: RunHandle) -> dict[str, Any]:
    """Without the secrets in its config. The rest of that still tells its run from others."""
    return replace(handle, config=_unmasked(handle.config, redacted(handle.config))).to_json()


def _unmasked(whole: Mapping[str, Any], masked: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _unmasked(value, masked[key]) if isinstance(value, Mapping) else value
        for key, value in whole.items()
        if isinstance(value, Mapping) or value == masked[key]
    }


def restored_handle(shown: Mapping[str, Any], config: Mapping[str, Any] | None) -> RunHandle:
    return replace(RunHandle.from_json(shown), config=dict(config or {}))

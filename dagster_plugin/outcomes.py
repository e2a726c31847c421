"""A run's attempt and outcomes, kept as metadata in Dagster's event log. No IO manager is involved."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from dagster import DagsterEventType, DagsterInstance

from flake_orch.runtime.attempt import Attempt, Outcome, State
from flake_orch.sql.redaction import redact

ATTEMPT, OUTCOME = "flake_orch/attempt", "flake_orch/outcome"
_TYPES = {DagsterEventType.STEP_OUTPUT, DagsterEventType.STEP_FAILURE}


def shown(outcome: Outcome) -> dict[str, Any]:
    value = outcome.value and redact(outcome.value)
    fields = {"query id": outcome.query_id, "rows changed": outcome.rows, "return value": value}
    return {key: value for key, value in (fields | {"message": outcome.message}).items() if value is not None}


def outcome_metadata(task: str, outcome: Outcome) -> dict[str, Any]:
    return shown(outcome) | {OUTCOME: json.dumps([task, outcome.to_json()])}


class RunLog:
    def __init__(self, instance: DagsterInstance, run_id: str) -> None:
        self._instance, self._run_id = instance, run_id
        self._cursor: str | None = None
        self.attempt: Attempt | None = None
        self.began: float | None = None
        self.outcomes: dict[str, Outcome] = {}
        self._broken: dict[str, str] = {}  # steps that failed with no outcome, and why

    def refresh(self) -> RunLog:
        found = self._instance.get_records_for_run(self._run_id, self._cursor, of_type=_TYPES)
        self._cursor = found.cursor
        for entry in (record.event_log_entry for record in found.records):
            data: Any = entry.get_dagster_event().event_specific_data
            holder = getattr(data, "user_failure_data", data)
            metadata = holder.metadata if holder else {}
            if ATTEMPT in metadata:
                self.attempt = Attempt.from_json(json.loads(metadata[ATTEMPT].value))
                self.began = entry.timestamp
            elif OUTCOME in metadata:
                task, outcome = json.loads(metadata[OUTCOME].value)
                self.outcomes[task] = Outcome.from_json(outcome)
            elif hasattr(data, "error"):
                self._broken[entry.step_key or ""] = data.error.message if data.error else "its process died"
        return self

    def with_lost(self, steps: Mapping[str, str]) -> dict[str, Outcome]:
        """The outcomes, with a failure for each task whose step died. `steps` goes by task."""
        lost = (
            {task: self._broken[step] for task, step in steps.items() if step in self._broken}
            if self._broken
            else {}
        )
        return self.outcomes | {task: Outcome(State.FAILED, why) for task, why in lost.items()}


@lru_cache(maxsize=32)
def _log(instance: DagsterInstance, run_id: str) -> RunLog:
    return RunLog(instance, run_id)


def run_log(instance: DagsterInstance, run_id: str) -> RunLog:
    """Steps that share a process read only what is new."""
    return _log(instance, run_id).refresh()

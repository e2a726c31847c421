"""A task's definition (T-PROP)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from flake_orch.errors import Source
from flake_orch.model.condition import Condition
from flake_orch.model.names import Name
from flake_orch.model.schedule import Schedule

Value = str | int | bool

TIMEOUT_MS = "USER_TASK_TIMEOUT_MS"
SUSPEND_AFTER = "SUSPEND_TASK_AFTER_NUM_FAILURES"
RETRY_ATTEMPTS = "TASK_AUTO_RETRY_ATTEMPTS"
TRIGGER_INTERVAL = "USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS"
INITIAL_SIZE = "USER_TASK_MANAGED_INITIAL_WAREHOUSE_SIZE"

MAX_TIMEOUT = 604_800  # seconds, for a task and for any statement (T-PROP-5)

# Of a task that an import adds only to join or gate others, and that no step of the original stands for.
IDLE_BODY = "SELECT 'nothing to do'"

# Parameters of tasks only, with Snowflake's defaults. Any other parameter is a session parameter.
TASK_PARAMETERS: Mapping[str, Value] = {
    TIMEOUT_MS: 3_600_000,
    SUSPEND_AFTER: 10,
    RETRY_ATTEMPTS: 0,
    TRIGGER_INTERVAL: 30,
    INITIAL_SIZE: "MEDIUM",
    "SERVERLESS_TASK_MIN_STATEMENT_SIZE": "XSMALL",
    "SERVERLESS_TASK_MAX_STATEMENT_SIZE": "XXLARGE",
}


class OverlapPolicy(StrEnum):
    NO_OVERLAP = "NO_OVERLAP"
    ALLOW_CHILD_OVERLAP = "ALLOW_CHILD_OVERLAP"
    ALLOW_ALL_OVERLAP = "ALLOW_ALL_OVERLAP"


class Label(NamedTuple):
    """A tag or a contact. Neither bears on what runs."""

    kind: str  # TAG or CONTACT
    name: tuple[str, ...]  # of the tag or contact; one part if it is beside its object
    value: str  # a tag's value, or a contact's purpose


@dataclass(frozen=True)
class Task:
    name: Name
    body: str
    after: tuple[Name, ...] = ()
    finalizes: Name | None = None
    schedule: Schedule | None = None
    when: Condition | None = None
    warehouse: str | None = None  # None: serverless
    overlap_policy: OverlapPolicy = OverlapPolicy.NO_OVERLAP
    config: str | None = None
    target_completion_interval: str | None = None
    error_integration: str | None = None
    success_integration: str | None = None
    execute_as_user: str | None = None
    comment: str | None = None
    parameters: Mapping[str, Value] = field(default_factory=dict)  # only those set on the task
    owner: str | None = None
    started: bool | None = None  # None: neither resumed nor suspended since it was created
    labels: tuple[Label, ...] = field(default=(), compare=False)
    defined_at: Source | None = field(default=None, compare=False)
    body_at: Source | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash(self.name)

    def but(self, **changes: Any) -> Task:
        """As `dataclasses.replace`, in a fifth of the time: loading a task takes several."""
        new = object.__new__(Task)
        object.__setattr__(new, "__dict__", self.__dict__ | changes)
        return new

    @property
    def is_root(self) -> bool:
        return not self.after and self.finalizes is None

    @property
    def links(self) -> tuple[Name, ...]:
        """The tasks that it follows: its predecessors, or the root that it finalizes."""
        return (self.finalizes,) if self.finalizes else self.after

    @property
    def is_idle(self) -> bool:
        return self.body == IDLE_BODY

    @property
    def when_streams(self) -> tuple[Name, ...]:
        return self.when.streams(self.name.context) if self.when else ()

    @property
    def is_triggered(self) -> bool:
        """T-TRIG-1."""
        return self.is_root and self.schedule is None and bool(self.when_streams)

    @property
    def session_parameters(self) -> dict[str, Value]:
        return {key: value for key, value in self.parameters.items() if key not in TASK_PARAMETERS}

    def number(self, parameter: str) -> int:
        """A numeric task parameter: as set on this task, else Snowflake's default."""
        return int(self.parameters.get(parameter, TASK_PARAMETERS[parameter]))

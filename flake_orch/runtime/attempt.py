"""What the steps of one graph run pass to each other. Both values travel as JSON; tasks go by bare name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from flake_orch.model import Value


class State(StrEnum):
    SUCCEEDED = "SUCCEEDED"
    FAILED = "FAILED"
    SKIPPED = "SKIPPED"
    CANCELLED = "CANCELLED"


@dataclass(frozen=True)
class Outcome:
    """How a task ended. A task that was never scheduled has none."""

    state: State
    message: str | None = None  # why it failed or was skipped
    value: str | None = None  # what it gave to SYSTEM$SET_RETURN_VALUE
    query_id: str | None = None
    rows: int | None = None  # changed by a DML body

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"state": self.state.value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Outcome:
        return cls(**{**data, "state": State(data["state"])})


Outcomes = Mapping[str, Outcome]
# The message of a success that was taken over when its result could no longer be read.
VALUE_GONE = "Its return value is no longer kept."


@dataclass(frozen=True)
class Attempt:
    """One attempt of a graph run (T-RETRY-1)."""

    group_id: str  # shared by the attempts of one run
    scheduled: str  # ISO 8601: when the first attempt was due
    number: int = 1
    config: Mapping[str, Any] | None = (
        None  # this run's, to go over the root's CONFIG, which may hold secrets
    )
    last_success: tuple[str, str] | None = None  # that run's group id and scheduled time
    role: str | None = None
    root_id: str | None = None
    defaults: Mapping[str, Value] = field(default_factory=dict)  # the parameters that the tasks inherit
    suspended: tuple[str, ...] = ()  # in the account, though not in the graph's definition
    began: str | None = None  # by the account's clock, which the orchestrator's may be ahead of
    # From earlier attempts: the outcomes that stand, and every return value.
    settled: Outcomes = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    # The tasks that failed with no word from the account, and the attempt since which they have.
    unheard: Mapping[str, int] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "last_success": self.last_success and list(self.last_success),
            "settled": {name: outcome.to_json() for name, outcome in self.settled.items()},
            "suspended": list(self.suspended),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Attempt:
        typed = {
            "last_success": data["last_success"] and tuple(data["last_success"]),
            "settled": {name: Outcome.from_json(outcome) for name, outcome in data["settled"].items()},
            # Version 0.1 stored only which tasks failed.
            "unheard": data.get("unheard", dict.fromkeys(data.get("failed", ()), data["number"] - 1)),
            "suspended": tuple(data["suspended"]),
        }
        return cls(**{key: value for key, value in data.items() if key != "failed"} | typed)

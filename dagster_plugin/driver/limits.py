"""What holds steps and runs back: a job's executor, and the run queue and pools of a dagster.yaml."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flake_orch.errors import Unsupported
from flake_orch.files.paths import MAX_SETTINGS_BYTES, find_above, read_text
from flake_orch.files.yaml_files import Document

DEFAULT_RUNS = 10  # at once, in Dagster's run queue


@dataclass(frozen=True)
class Execution:
    """How an executor runs one run's steps."""

    max_concurrent: int | None = None  # None: as many as there are CPUs, which are taken to be enough
    tag_limits: Sequence[Mapping[str, Any]] = ()
    retries: bool = True

    @classmethod
    def of(cls, job: str, kind: str, config: Mapping[str, Any]) -> Execution:
        """`kind` is the name of Dagster's function for the executor."""
        if kind == "multi_or_in_process_executor":
            ((name, config),) = config.items()
            kind = f"{name}_executor"
        if kind not in ("in_process_executor", "multiprocess_executor"):
            raise Unsupported(f"job {job} has the executor {kind}, whose limits on steps are unknown")
        if not (config.get("step_dependency_config") or {}).get("require_upstream_step_success", True):
            raise Unsupported(f"job {job} lets steps start before those above them have succeeded")
        steps = 1 if kind == "in_process_executor" else config.get("max_concurrent") or None
        return cls(
            steps, config.get("tag_concurrency_limits") or (), "disabled" not in config.get("retries", ())
        )


@dataclass(frozen=True)
class Deployment:
    """With no dagster.yaml, nothing is limited."""

    max_runs: int | None = None
    tag_limits: Sequence[Mapping[str, Any]] = ()
    pool_limit: int | None = None  # a pool's own limit is in the instance's database, which is not at hand
    pools_hold_runs: bool = False
    run_retries: int | None = None  # None: they are off, whatever a job's tags ask

    @classmethod
    def beside(cls, definitions: Path | None) -> Deployment:
        if not (file := definitions and find_above(definitions, "dagster.yaml")):
            return cls()
        top = _table(Document(read_text(file, MAX_SETTINGS_BYTES), file).data)
        concurrency, coordinator = _table(top.get("concurrency")), _table(top.get("run_coordinator"))
        queue = (
            _table(coordinator.get("config")) | _table(top.get("run_queue")) | _table(concurrency.get("runs"))
        )
        pools, retries = _table(concurrency.get("pools")), _table(top.get("run_retries"))

        def number(value: object) -> int | None:
            if value is not None and not isinstance(value, int):
                raise Unsupported(f"{file} takes a limit on concurrency from elsewhere: {value}")
            return None if value is None or value < 0 else value

        kind = coordinator.get("class", "QueuedRunCoordinator")
        if kind not in ("QueuedRunCoordinator", "DefaultRunCoordinator"):
            raise Unsupported(f"{file} has the run coordinator {kind}, whose rules are unknown")
        queued = kind == "QueuedRunCoordinator"
        return cls(
            number(queue.get("max_concurrent_runs", DEFAULT_RUNS)) if queued else None,
            queue.get("tag_concurrency_limits") or () if queued else (),
            number(pools.get("default_limit", concurrency.get("default_op_concurrency_limit"))),
            pools.get("granularity") == "run",
            number(retries.get("max_retries", 0)) if retries.get("enabled") else None,
        )

    def pool_is_full(self, pool: str, holders: int) -> bool:
        if holders and self.pool_limit is None:
            raise Unsupported(
                f"two steps or runs want the pool {pool} at once, and its limit is unknown: "
                "set concurrency.pools.default_limit in a dagster.yaml beside the definitions"
            )
        return self.pool_limit is not None and holders >= self.pool_limit


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

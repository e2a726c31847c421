"""What the scheduler and the UI must know of a graph. It travels in the serialized DAG, all that they see."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_plugin import ids
from flake_orch.model import Graph, Name, OverlapPolicy, Task
from flake_orch.model.task import SUSPEND_AFTER, TRIGGER_INTERVAL
from flake_orch.runtime.decisions import overlap_policy
from flake_orch.runtime.handover import fingerprint

if TYPE_CHECKING:
    from airflow_plugin.graph.plan import Plan

PARAM = "flake_orch"  # of the graph's first task


@dataclass(frozen=True)
class Rules:
    root: str
    root_task_id: str
    overlap: str
    suspend_after: int
    trigger_interval: int
    conn_id: str
    role: str | None
    streams: list[str]
    fingerprint: str  # by which a cutover sees that the DAG matches the files
    unset: list[str] = field(default_factory=list)  # of the two numbers above, those that the root inherits

    @classmethod
    def of(cls, plan: Plan, streams: tuple[Name, ...]) -> Rules:
        root = plan.graph.root
        automatic = root.schedule or root.is_triggered
        return cls(
            str(root.name),
            plan.task_ids[root.name.name],
            overlap_policy(plan.graph).value,
            root.number(SUSPEND_AFTER) if automatic else 0,
            root.number(TRIGGER_INTERVAL),
            plan.conn_id,
            plan.options.role or root.owner,
            [str(name) for name in streams],
            fingerprint(plan.graph),
            [key for key in (SUSPEND_AFTER, TRIGGER_INTERVAL) if automatic and key not in root.parameters],
        )

    @classmethod
    def of_dag(cls, dag: Any, start: str = ids.START) -> Rules | None:
        task = dag.task_dict.get(start) if dag else None
        return cls(**task.params[PARAM]) if task and PARAM in task.params else None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def graph(self, final: Mapping[str, Any] | None = None) -> Graph:
        """As much of the graph as the decisions about its runs read, with what a run found it to inherit."""
        inherited = (final or {}).get("inherited", {})
        parameters = {SUSPEND_AFTER: self.suspend_after, TRIGGER_INTERVAL: self.trigger_interval}
        parameters |= {key: inherited[key] for key in self.unset if key in inherited}
        root = Task(
            Name.parse(self.root), "", overlap_policy=OverlapPolicy(self.overlap), parameters=parameters
        )
        return Graph((root,))

"""What the parts of a translation share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from dagster_plugin.assets.lineage import Lineage
from dagster_plugin.resource import Account
from dagster_plugin.translator import Translator
from flake_orch.model import Graph
from flake_orch.runtime.notifications import Notify
from flake_orch.runtime.options import Options


@dataclass(frozen=True)
class Translation:
    graph: Graph
    translator: Translator
    account: Account
    options: Options
    lineage: Lineage | None = None
    on_error: Notify | None = None
    on_success: Notify | None = None

    @cached_property
    def job_name(self) -> str:
        return self.translator.job_name(self.graph)

    @cached_property
    def steps(self) -> dict[str, str]:
        """Each task's step, by its bare name."""
        return {task.name.name: self.translator.op_name(task) for task in self.graph.tasks}

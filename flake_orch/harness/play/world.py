"""An account with the project in it, and the steps that an orchestrator runs against it."""

from __future__ import annotations

from collections import Counter

from flake_orch.emulator.provision import provision
from flake_orch.emulator.storage.sequences import SequenceObject
from flake_orch.emulator.storage.tables import Table
from flake_orch.harness.play.pacing import Pacer
from flake_orch.harness.play.setting import Setting, Variant
from flake_orch.harness.play.steps import Steps
from flake_orch.harness.scenario import Scenario
from flake_orch.model import Context, Project

WAREHOUSE = "CHECK_WH"


class _HeadStart(Counter[int]):
    """Random values are seeded by how often a statement has run, so this gives others."""

    def __missing__(self, _: int) -> int:
        return 1_000_000


def login_context(project: Project) -> Context:
    """A user's own connection is unknown, so it gets the context that the first graph has natively."""
    root = project.graphs[0].root
    return Context(*root.name[:2], root.owner, root.warehouse or WAREHOUSE)


class World(Setting):
    def __init__(self, project: Project, scenario: Scenario, variant: Variant | None = None) -> None:
        super().__init__(project, scenario, variant)
        self.steps = Steps(self)
        self.pacer = Pacer(self, self.steps)

    def build(self) -> None:
        """Replay the files, and leave each root suspended and each child as the graph takes it."""
        for diagnostic in provision(self.engine, self.project):
            self.note(str(diagnostic))
        for graph in self.project.graphs:
            if graph.root.started:
                self.run_sql(f"ALTER TASK {graph.root.name} SUSPEND", graph.root.defined_at)
            for task in graph.tasks[1:]:
                if graph.started(task) and not task.started:
                    self.run_sql(f"ALTER TASK {task.name} RESUME", task.defined_at)
        if self.variant.other_ids:
            self._shift_ids()

    def _shift_ids(self) -> None:
        catalog = self.engine.catalog
        identities = [column.sequence for table in catalog.each(Table) for column in table.columns]
        sequences = filter(None, [*identities, *(each.stored for each in catalog.each(SequenceObject))])
        for index, sequence in enumerate(sequences):  # each by its own amount, so that no two coincide
            self.engine.storage.run(f"SELECT max(nextval('{sequence}')) FROM range({7 + 11 * index})")
        self.engine.jobs.new_id()
        self.engine.storage.runs = _HeadStart(self.engine.storage.runs)

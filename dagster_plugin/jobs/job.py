"""A task graph as a Dagster job."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

from dagster import (
    DependencyDefinition,
    ExecutorDefinition,
    GraphDefinition,
    JobDefinition,
    MultiDependencyDefinition,
    NodeInvocation,
    OpDefinition,
)

from dagster_plugin.jobs.admission import BEGIN
from dagster_plugin.jobs.ops import barrier_op, begin_op, success_op, task_op
from dagster_plugin.tags import FINGERPRINT_METADATA, ROOT_METADATA
from dagster_plugin.translation import Translation
from flake_orch.model import Task
from flake_orch.model.labels import split_labels
from flake_orch.runtime.decisions import parents, reachable
from flake_orch.runtime.handover import fingerprint
from flake_orch.sql.redaction import redact

_TRANSLATIONS: WeakKeyDictionary[GraphDefinition, Translation] = WeakKeyDictionary()


def translation_of(job: JobDefinition) -> Translation | None:
    """None for a job that `build_job` did not make. Dagster copies jobs, but never their graphs."""
    return _TRANSLATIONS.get(job.graph)


class _Wiring:
    def __init__(self, translation: Translation) -> None:
        self.wait = barrier_op(translation, "wait", ["after", "never"])
        self.armed = barrier_op(translation, "armed", ["after"])
        self.ops: dict[str, OpDefinition] = {}
        self.dependencies: dict[Any, Mapping[str, Any]] = {}

    def add(
        self, op: OpDefinition, alias: str, inputs: Mapping[str, Any], tags: Mapping[str, str] | None = None
    ) -> None:
        self.ops[op.name] = op
        self.dependencies[NodeInvocation(op.name, alias, tags)] = inputs

    def add_after_any_outcome(self, op: OpDefinition, alias: str, above: list[str]) -> None:
        """Run `op` once the steps above have ended, in whatever state.

        Dagster decides a step when all its inputs have settled, and tests for a skip before it tests for a
        failure. So `wait`, with an input that never comes, turns any outcome into a skip, and a fan-in
        runs if one source emitted. `armed` is that source. Its low priority makes it run late, for the
        in-process executor flushes skips only after running a step.
        """
        ended = MultiDependencyDefinition([DependencyDefinition(step, "succeeded") for step in above])
        self.add(self.wait, f"{alias}__wait", {"after": ended, "never": DependencyDefinition(BEGIN, "never")})
        late = {"dagster/priority": str(-len(self.dependencies))}
        self.add(self.armed, f"{alias}__armed", {"after": DependencyDefinition(BEGIN, "go")}, late)
        sources = [DependencyDefinition(f"{alias}__wait"), DependencyDefinition(f"{alias}__armed")]
        self.add(op, alias, {"after": MultiDependencyDefinition(sources)})


def build_job(translation: Translation, executor_def: ExecutorDefinition | None) -> JobDefinition:
    def step(task: Task) -> str:
        return translation.steps[task.name.name]

    graph, wiring = translation.graph, _Wiring(translation)
    wiring.add(begin_op(translation), BEGIN, {})
    leaves: dict[str, None] = {}
    for task in reachable(graph):
        above = list(leaves) if task.finalizes else [step(parent) for parent in parents(graph, task)]
        if task.is_root:
            wiring.add(
                task_op(translation, task, ["go"]), step(task), {"go": DependencyDefinition(BEGIN, "go")}
            )
        elif task.finalizes or graph.branching:
            wiring.add_after_any_outcome(task_op(translation, task, ["after"]), step(task), above)
        else:  # an input each, since a join needs every parent (T-SKIP-4)
            inputs = {f"after_{each}": DependencyDefinition(each, "succeeded") for each in above}
            wiring.add(task_op(translation, task, list(inputs)), step(task), inputs)
        for each in above:
            leaves.pop(each, None)
        leaves[step(task)] = None
    if translation.on_success and len(graph.tasks) > 1:
        wiring.add_after_any_outcome(success_op(translation), "flake_orch__notify", list(leaves))
    definition = GraphDefinition(
        translation.job_name, node_defs=list(wiring.ops.values()), dependencies=wiring.dependencies
    )
    _TRANSLATIONS[definition] = translation
    tags = translation.translator.job_tags(graph)
    return definition.to_job(
        description=redact(split_labels(graph.root.comment)[0] or "") or None,
        executor_def=executor_def,
        tags=tags,
        run_tags={"dagster/max_retries": "0", **tags},  # the instance's run retries would add attempts
        metadata={ROOT_METADATA: str(graph.root.name), FINGERPRINT_METADATA: fingerprint(graph)},
    )

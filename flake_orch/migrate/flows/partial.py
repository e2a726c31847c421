"""The parts of a DAG that can become graphs, while the rest stays and starts them."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import replace

from flake_orch.migrate.flows.bodies import ends_in_query
from flake_orch.migrate.flows.flow import Flow, FlowStep, Rule, in_order
from flake_orch.model import Graph
from flake_orch.sql.scheduled_time import SCHEDULED_TIME

# In Airflow 3, a run that an asset or a person starts may have no dates but `run_after`.
_RUN_DATE = "{{{{ (dag_run.{} or dag_run.run_after).isoformat() }}}}"


def split_flow(flow: Flow) -> tuple[list[list[FlowStep]], dict[str, str]]:
    """The parts, and why each convertible step that is in none has to stay.

    Steps that wait for the same staying steps form a part. So no path leaves a part and comes back to it.
    """
    steps = in_order(flow.steps)
    staying = {step.id: "" for step in steps if step.obstacle}
    staying |= {step.id: why for step in steps if not step.obstacle and (why := _tie(step))}
    while True:
        staying = _still_read(steps, staying) | staying
        waits: dict[str, frozenset[str]] = {}
        for step in steps:
            waits[step.id] = frozenset().union(
                *(waits[p] | {p} if p in staying else waits[p] for p in step.upstream)
            )
        more: dict[str, str] = {}
        for step in steps:
            outside = [
                p for p in step.upstream if step.id in staying or p in staying or waits[p] != waits[step.id]
            ]
            if outside and step.rule is not Rule.ALL_SUCCESS:
                more |= dict.fromkeys(
                    [step.id, *step.upstream], f"the trigger rule of {step.id} needs it there"
                )
        if not (more := {key: why for key, why in more.items() if key not in staying}):
            break
        staying |= more
    parts: dict[frozenset[str], list[FlowStep]] = defaultdict(list)
    for step in steps:
        if step.id not in staying:
            inside = [p for p in step.upstream if p not in staying and waits[p] == waits[step.id]]
            parts[waits[step.id]].append(replace(step, upstream=inside))
    working = [part for part in parts.values() if not all(step.idle for step in part)]
    return working, {key: why for key, why in staying.items() if why}


def _still_read(steps: list[FlowStep], staying: dict[str, str]) -> dict[str, str]:
    """A step can pull the result of any step above it, not only of a parent."""
    readers: dict[str, str] = {}  # for each step, one below it that stays and may pull
    for step in reversed(steps):
        reads = step.obstacle or (step.pulls and step.id in staying)
        if reader := step.id if reads else readers.get(step.id):
            readers |= dict.fromkeys(step.upstream, reader)
    return {
        step.id: f"{readers[step.id]} may read its result"
        for step in steps
        if step.id in readers and not step.obstacle and (step.returns or ends_in_query(step))
    }


def _tie(step: FlowStep) -> str | None:
    if step.pinned or step.when or step.teardown:
        return "it is part of a branch, gate or teardown"
    return None


def part_flow(flow: Flow, steps: list[FlowStep]) -> Flow:
    """The DAG still schedules it, and each of the DAG's runs waits for its own."""
    return Flow(flow.kind, flow.id, flow.file, steps, comment=flow.comment, labels=flow.labels)


def run_config(graph: Graph) -> dict[str, str] | None:
    """The templates that hand the graph the dates of the DAG run that starts it."""
    keys, fields = json.loads(graph.root.config or "{}"), {SCHEDULED_TIME: "data_interval_end"}
    return {key: _RUN_DATE.format(fields.get(key, key)) for key in keys} or None

"""Snowflake has no conditional DDL, so a statement of ours can land on what a rival apply has done."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from flake_orch.deploy.steps import GraphChange, Plan, PlanStep
from flake_orch.model import Name
from flake_orch.model.graph import graphs_of
from flake_orch.warehouse.connection import WarehouseError
from flake_orch.warehouse.ownership import NATIVE, read_ownership, read_records, record_sql
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import Scope
from flake_orch.warehouse.tasks import LiveTask, describe_task, list_tasks, state_sql


def overtaken(session: Session, plan: Plan, graph: GraphChange) -> bool:
    """Whether its tasks have changed since the plan. Our claim may have landed on a rival's finished work."""
    for scope in sorted({Scope.of(name) for name in graph.states}):
        found = list_tasks(session.as_role(graph.owner), scope)
        for name in filter(scope.holds, graph.states):
            if _facts(found.get(name)) != _facts(plan.surveyed.get(name)):
                return True
    return False


def _facts(live: LiveTask | None) -> object:
    return live and (live.id, live.suspended_on, replace(live.task, parameters={}))


def mend_root(session: Session, step: PlanStep, root: Name, resumed: bool) -> None:
    """Leave it as the winner did. One that is still at work checks its roots once it has closed."""
    connection = session.use(step.context)
    with suppress(WarehouseError):  # the winner may have dropped it
        record = read_ownership(connection, root)
        if record and (record.applying or record.fenced):
            if not resumed:
                return
            session.run(state_sql(root, False), step.context)
            if (record := read_ownership(connection, root)) and (record.applying or record.fenced):
                return
        start = not record or (record.scheduler == NATIVE and not record.stopped)
        if describe_task(connection, root).task.started != start:
            session.run(state_sql(root, start), step.context)


def mend_manifests(session: Session, plan: Plan, sent: list[PlanStep], lost: bool) -> None:
    """If ours overwrote the rival's, its new tasks would be nobody's, and never be retired.

    A loser's word on which streams are superseded is withdrawn too. The tasks then show which is current.
    """
    for sequence, step in {each.manifest: each for each in sent if each.manifest}.items():
        connection, scope = session.use(step.context), Scope.of(sequence)
        records = read_records(connection, scope)
        manifest = records.manifests.get(sequence)
        if manifest is None or any(each.applying for each in records.graphs.values() if lost):
            continue
        known = {*plan.surveyed, *records.deployed_tasks()}
        added = [
            ["TASK", name.name]
            for graph in graphs_of(each.task for each in list_tasks(connection, scope).values())
            for name in graph.by_name
            if name not in known and graph.root.name in records.graphs
        ]
        ours = step.sql == record_sql(sequence, manifest, exists=True)
        mended = replace(manifest, objects=sorted([*map(list, manifest.objects), *added]), superseded={})
        if ours and (added or (lost and manifest.superseded)):
            session.run(record_sql(sequence, mended, exists=True), step.context)

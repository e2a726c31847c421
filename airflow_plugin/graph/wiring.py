"""Join a graph's operators with the edges and trigger rules that give Snowflake's order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from airflow_plugin import ids
from airflow_plugin.compat import BaseOperator, TaskGroup, TriggerRule
from airflow_plugin.graph.operators import SnowflakeTask
from airflow_plugin.graph.plan import Plan
from airflow_plugin.graph.start_and_end import GraphEnd, GraphStart
from airflow_plugin.scheduling.rules import PARAM, Rules
from airflow_plugin.tries import recovery
from flake_orch.model import Name
from flake_orch.runtime.decisions import parents, reachable
from flake_orch.sql.redaction import redact


def wire(
    plan: Plan,
    operators: Mapping[Name, SnowflakeTask],
    streams: tuple[Name, ...],
    dag: Any,
    group: TaskGroup | None = None,
) -> None:
    graph = plan.graph
    inherited = {**dag.default_args, **(group.default_args if group else {})}
    common: dict[str, Any] = recovery(inherited) | {"dag": dag, "task_group": group}
    for task in graph.tasks:
        operator = operators[task.name]
        vars(operator).update(plan=plan, definition=task)
        plan.task_ids[task.name.name] = operator.task_id
    start = GraphStart(task_id=ids.START, params={PARAM: Rules.of(plan, streams).to_json()}, **common)
    end = GraphEnd(task_id=ids.END, trigger_rule=TriggerRule.ALL_DONE, **common)
    start.plan = end.plan = plan
    start.when = redact(graph.root.when.text) if graph.root.when else None
    plan.prefix = start.task_id.removesuffix(ids.START)

    running = {task.name: task for task in reachable(graph)}
    # A task is known to be over when a child that waits for it is. A classic join does not always wait:
    # Airflow settles it as soon as one parent fails or is skipped.
    unawaited = {name: operators[name] for name, task in running.items() if not task.finalizes}
    for task in graph.tasks:
        operator = operators[task.name]
        if task.name not in running or task.is_root:
            _follow(operator, [start])
        elif not task.finalizes:
            above = [parent.name for parent in parents(graph, task)]
            _follow(operator, [operators[name] for name in above])
            if graph.branching:
                operator.trigger_rule = TriggerRule.ALL_DONE
            for name in above if graph.branching or len(above) == 1 else ():
                unawaited.pop(name, None)
    last = list(unawaited.values())
    if graph.finalizer and graph.finalizer.name in running:
        finalizer = operators[graph.finalizer.name]
        finalizer.trigger_rule = TriggerRule.ALL_DONE
        _follow(finalizer, last)
        last = [finalizer]
    _follow(end, last + [operators[task.name] for task in graph.tasks if task.name not in running])


def _follow(operator: BaseOperator, upstream: Iterable[BaseOperator]) -> None:
    """`set_upstream` hashes the whole DAG for each edge, which is quadratic."""
    for each in upstream:
        operator.upstream_task_ids.add(each.task_id)
        each.downstream_task_ids.add(operator.task_id)

"""What a DAG that `import --partial` leaves behind calls, to hand some of its steps to a native graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_plugin.compat import DAG, BaseOperator, DagContext


def replace_steps(
    module: Mapping[str, Any], dag_id: str, steps: Sequence[str], operator: BaseOperator
) -> None:
    """Put `operator` in place of `steps`, with their outer edges. `module` is the file's `globals()`."""
    candidates = [*module.values(), *(dag for dag, _ in DagContext.autoregistered_dags)]
    dag = next((each for each in candidates if isinstance(each, DAG) and each.dag_id == dag_id), None)
    if dag is None:
        raise LookupError(f"this file has no DAG {dag_id!r}; assign it to a variable")
    removed = [dag.task_dict.pop(each) for each in steps]
    dag.add_task(operator)
    for step in removed:
        if step.task_group:
            step.task_group.children.pop(step.task_id)
        operator.outlets += step.outlets
        for parent in map(dag.get_task, step.upstream_task_ids - set(steps)):
            parent.downstream_task_ids.discard(step.task_id)
            parent.set_downstream(operator)
        for child in map(dag.get_task, step.downstream_task_ids - set(steps)):
            child.upstream_task_ids.discard(step.task_id)
            child.set_upstream(operator)
    for group in dag.task_group_dict.values():
        group.upstream_task_ids.difference_update(steps)
        group.downstream_task_ids.difference_update(steps)

"""A DAG's groups, tags, owners and docs, as the labels that `export` turns back into them."""

from __future__ import annotations

from typing import Any

from airflow.sdk import DAG

from airflow_plugin.graph.dags import PAUSING
from flake_orch.usercode.marks import readable

_NOBODY = "airflow"  # the default owner


def of_dag(dag: DAG) -> dict[str, Any]:
    docs = readable(dag.doc_md) if isinstance(dag.doc_md, str) and dag.doc_md != PAUSING else None
    return {
        "tags": sorted(readable(str(tag)) for tag in dag.tags),
        "dag_owner": _owner(dag),
        "dag_docs": docs,
    }


def of_step(operator: Any) -> dict[str, Any]:
    groups: list[str] = []
    group = operator.task_group
    while group and not group.is_root:
        groups.insert(0, group.label)
        group = group.parent_group
    owner, docs = readable(str(operator.owner)), operator.doc_md or operator.doc
    return {
        "groups": groups,
        "task_id": operator.label if groups else None,
        "owner": None if owner == (_owner(operator.dag) or _NOBODY) else owner,
        "docs": readable(docs) if isinstance(docs, str) else None,
    }


def _owner(dag: DAG) -> str | None:
    owner = readable(str(dag.default_args.get("owner", _NOBODY)))
    return None if owner == _NOBODY else owner

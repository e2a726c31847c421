"""Snowflake task graphs on Airflow.

Airflow imports this package in every process, so its names are loaded only when they are used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_plugin.graph.dags import build_dags
    from airflow_plugin.graph.group import build_task_group
    from airflow_plugin.graph.operators import SnowflakeTask
    from airflow_plugin.graph.written import graph_of_dag, task_graph
    from airflow_plugin.native import ExecuteTaskOperator
    from airflow_plugin.streams import StreamHasDataSensor, StreamStalenessCheck

_MODULES = {
    "ExecuteTaskOperator": "native",
    "SnowflakeTask": "graph.operators",
    "StreamHasDataSensor": "streams",
    "StreamStalenessCheck": "streams",
    "build_dags": "graph.dags",
    "build_task_group": "graph.group",
    "graph_of_dag": "graph.written",
    "task_graph": "graph.written",
}
_OF_WHOLE_GRAPHS = ("SnowflakeTask", "build_dags", "graph_of_dag", "task_graph")
__all__ = [
    "ExecuteTaskOperator",
    "SnowflakeTask",
    "StreamHasDataSensor",
    "StreamStalenessCheck",
    "build_dags",
    "build_task_group",
    "graph_of_dag",
    "task_graph",
]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    compat = import_module(f"{__name__}.compat")
    compat.require(compat.WHOLE_GRAPHS if name in _OF_WHOLE_GRAPHS else compat.OPERATORS, name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

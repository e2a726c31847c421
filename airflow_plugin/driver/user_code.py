"""Load a user's DAG files, and keep their steps from reaching anything but the emulator."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

from airflow.dag_processing.dagbag import DagBag
from airflow.sdk import DAG, BaseOperator

from airflow_plugin.driver.subject import new_bag
from airflow_plugin.hooks import TaskHook
from airflow_plugin.importer import legacy
from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.usercode.sandbox import Denied

# Airflow's own operators that only run Python, wait or send SQL. A user's own class runs in the sandbox.
_CONTAINED = re.compile(
    r"airflow\.(sdk\.|providers\.(common\.sql\.(operators\.sql|sensors|decorators)|snowflake\.(operators\.snowflake)"
    r"|standard\.(?!.*(bash|filesystem|hitl|virtualenv|external_python))))"
)
_SPAWNING = "_BasePythonVirtualenvOperator"
_FRAME = re.compile(r'File "(.+?)", line (\d+)')


def load(path: Path) -> DagBag:
    legacy.install(path)
    with patch.object(sys, "dont_write_bytecode", True):  # the folder is not ours
        bag = new_bag(path, collect=True)
    if bag.import_errors:
        problems = (
            _import_problem(Path(bag.bundle_path or path), *each) for each in bag.import_errors.items()
        )
        raise FlakeOrchError("\n".join(sorted(problems)))
    if not bag.dags:
        raise FlakeOrchError(f"{path}: Airflow finds no DAG here")
    return bag


def _import_problem(folder: Path, file: str, traceback: str) -> str:
    own = [f"{name}:{line}" for name, line in _FRAME.findall(traceback) if Path(name).is_relative_to(folder)]
    lines = traceback.strip().splitlines()
    last_frame = max((index for index, line in enumerate(lines) if _FRAME.search(line)), default=-1)
    cause = " ".join(line.strip() for line in _dropping_source(lines[last_frame + 1 :]))
    return f"{own[-1] if own else folder / file}: Airflow cannot load this file: {cause}"


def _dropping_source(lines: list[str]) -> list[str]:
    return lines[next((index for index, line in enumerate(lines) if not line.startswith(" ")), 0) :]


def operator_class(operator: Any) -> type:
    """Also of a mapped task."""
    kind = getattr(operator, "operator_class", None)
    return kind if isinstance(kind, type) else type(operator)


def reaches_out(operator: Any) -> bool:
    """Whether it is an operator for another system, such as a shell, HTTP or a cloud."""
    classes = operator_class(operator).__mro__
    stock = next(each for each in classes if each.__module__.startswith("airflow."))
    return not _CONTAINED.match(stock.__module__) or any(each.__name__ == _SPAWNING for each in classes)


class _NotExecuted(BaseOperator):
    def execute(self, context: Any) -> None:
        pass


def stand_in(operator: Any) -> BaseOperator:
    return _NotExecuted(task_id=operator.task_id, dag=DAG(operator.dag_id), outlets=operator.outlets)


def contained(execute: Callable[..., Any], note: Callable[[str], None]) -> Callable[..., Any]:
    """Wraps Airflow's call of a task's `execute`."""

    def wrapper(context: Any, ti: Any, log: Any) -> Any:
        try:
            if any(each.__name__ == "SnowflakeSqlApiOperator" for each in type(ti.task).__mro__):
                note(f"the SQL of step {ti.dag_id}.{ti.task_id} went through the connector, not the SQL API")
                return _send_by_connector(ti.task)
            return execute(context=context, ti=ti, log=log)
        except Exception as error:
            if not _denied(error):
                raise
            return None  # the harness has listed it; go on as if it had done its work elsewhere

    return wrapper


def _send_by_connector(operator: Any) -> None:
    if operator.bindings:
        raise Unsupported("bindings of the SQL API")
    hook = TaskHook(snowflake_conn_id=operator.conn_id, **operator.hook_params)
    hook.run(operator.sql, autocommit=True, split_statements=operator.statement_count != 1)


def _denied(error: BaseException | None) -> bool:
    while error and not isinstance(error, Denied):
        error = error.__cause__ or error.__context__
    return error is not None

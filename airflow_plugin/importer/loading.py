"""Execute DAG files for `import` and `check`, with stand-ins for what they expect of a deployment."""

from __future__ import annotations

import builtins
import io
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial, partialmethod
from pathlib import Path
from typing import Any
from unittest.mock import patch

from airflow.models import Connection
from airflow.models import Variable as StoredVariable
from airflow.sdk import DAG, BaseHook, BaseOperator, Variable, task
from airflow.sdk._shared.module_loading import find_path_from_directory
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.sdk.definitions.timetables.simple import NullTimetable
from airflow.triggers.base import BaseEventTrigger

from airflow_plugin.importer import legacy
from airflow_plugin.importer.layout import import_path, project_folder, relocated
from airflow_plugin.importer.templates import ConnectionFields, variable
from flake_orch.usercode import modules
from flake_orch.usercode.sandbox import notice, refuse
from flake_orch.usercode.stand_ins import LoadContext, absent

Use = Callable[[list[DAG], Path, LoadContext], None]
_OPERATOR = re.compile(r"(Operator|Sensor)(Async)?$")
_MAKES_STEPS = re.compile(r"group|dag|task|operator|sensor|^astro\.sql|^cosmos", re.IGNORECASE)


class _AbsentOperator(BaseOperator):
    absent = ""

    def __init__(self, *_: Any, **options: Any) -> None:
        kept = ("task_id", "dag", "task_group", "trigger_rule", "default_args", "params")
        super().__init__(**{key: value for key, value in options.items() if key in kept})

    def __call__(self, *_: Any, **__: Any) -> Any:
        """It was a decorator."""
        return _on_call(self.absent, {"task_id": self.task_id, "dag": self.dag})


class _AbsentTrigger(BaseEventTrigger):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}._AbsentTrigger", {}

    async def run(self) -> AsyncIterator[Any]:
        yield refuse("a trigger that is not installed")


class _AbsentTimetable(NullTimetable):
    absent = ""

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()


def _special(name: str) -> type | None:
    last = name.rpartition(".")[2]
    if last.endswith("Trigger"):
        return type(last, (_AbsentTrigger,), {})
    if last.endswith("Timetable"):
        return type(last, (_AbsentTimetable,), {"absent": name})
    return type(last, (_AbsentOperator,), {"absent": name}) if _OPERATOR.search(name) else None


def _on_call(name: str, options: dict[str, Any]) -> BaseOperator | DAG | None:
    """A missing package may have added steps, as dbt's task groups do. One step stands for them."""
    if "dag_id" in options and name.lower().endswith("dag"):
        made = DAG(options["dag_id"])
        _on_call(name, {"dag": made})
        return made
    dag = options.get("dag") or DagContext.get_current()
    if not isinstance(dag, DAG) or not (_MAKES_STEPS.search(name) or "task_id" in options):
        return None
    operator = _AbsentOperator(task_id=f"{name.rpartition('.')[2]}_{len(dag.task_dict)}", dag=dag)
    operator.absent = name
    return operator


def load(source: Path, variables: Mapping[str, object], version: int | None, use: Use) -> dict[str, str]:
    """Give `use` each file's DAGs, in its context. Returns why others did not load, by place."""
    legacy.install(version)
    modules.enter(project_folder(source))
    failures: dict[str, str] = {}

    def work(file: Path, around: LoadContext) -> None:
        dags = _dags(file)
        for dag in dags:
            _find_templates(dag, file, around)
        use(dags, file, around)

    for file in _dag_files(source):
        modules.extend_path(import_path(source) + import_path(file))
        with LoadContext(variables, _special, _on_call).active() as around, _deployment(file):
            around.attempt(file, partial(work, file, around), failures)
    return failures


def _dag_files(source: Path) -> list[Path]:
    """Those that Airflow would load: not in .airflowignore, and with its two words in them."""
    if not source.is_dir():
        return [source]
    files = (Path(each) for each in find_path_from_directory(source, ".airflowignore", "glob"))
    own = (each for each in files if each.suffix == ".py" and modules.is_users(str(each)))
    texts = ((each, each.read_bytes().lower()) for each in sorted(own))
    return [each for each, text in texts if b"airflow" in text and (b"dag" in text or b"asset" in text)]


def _dags(file: Path) -> list[DAG]:
    DagContext.autoregistered_dags.clear()
    DagContext._context.clear()
    with patch.object(DagContext, "current_autoregister_module_name", modules.name_of(file)):
        module = modules.run_file(file)
    found = [*vars(module).values(), *(dag for dag, _ in DagContext.autoregistered_dags)]
    return list({id(each): each for each in found if isinstance(each, DAG)}.values())


def _find_templates(dag: DAG, file: Path, around: LoadContext) -> None:
    """Files that a deployment mounts beside the DAG may lie anywhere above it in the checkout."""
    for operator in dag.tasks:
        values = [getattr(operator, field, None) for field in operator.template_fields]
        for name in (each for value in values for each in (value if isinstance(value, list) else [value])):
            if not (isinstance(name, str) and name.endswith(tuple(operator.template_ext))):
                continue
            known = [Path(each) for each in (dag.folder, *(dag.template_searchpath or ()))]
            holders = [
                each
                for each in (*known, *import_path(file))
                if os.path.isfile(f"{each}/{name}")  # noqa: PTH113  It may be SQL, and too long a name
            ]
            if holders and holders[0] not in known:
                dag.template_searchpath = list(map(str, [*known[1:], holders[0]]))
                how = f"{name} is not where Airflow would look for it, and is taken from {holders[0].name}/"
                around.notes["template file", how] = None


@contextmanager
def _deployment(file: Path) -> Iterator[None]:
    with ExitStack() as stack:
        for owner, name, value in (
            (Variable, "get", staticmethod(_get_variable)),
            (StoredVariable, "get", staticmethod(_get_variable)),
            (Variable, "set", staticmethod(_set_variable)),
            (StoredVariable, "set", staticmethod(_set_variable)),
            (StoredVariable, "setdefault", staticmethod(_get_variable)),
            (Connection, "get_connection_from_secrets", staticmethod(ConnectionFields)),
            (type(task), "__getattr__", partialmethod(_decorator, type(task).__getattr__)),
            (BaseHook, "get_connection", staticmethod(ConnectionFields)),
            (builtins, "open", partial(_open, file, open)),
            (io, "open", partial(_open, file, open)),
        ):
            stack.enter_context(patch.object(owner, name, value))
        yield


def _get_variable(key: str, *default: Any, deserialize_json: bool = False, **named: Any) -> Any:
    return variable(key, *default[:1], *named.values(), is_json=deserialize_json)


def _set_variable(key: str, *_: Any, **__: Any) -> None:
    if not notice(f"to set the Variable {key}"):
        LoadContext.current.notes["Variable", f"{key} is no longer set each time that the file is read"] = (
            None
        )


def _decorator(collection: Any, original: Any, name: str) -> Any:
    """Providers bring their own, such as `@task.docker`."""
    try:
        return original(collection, name)
    except AttributeError:
        if name.startswith("_"):
            raise
        return absent(f"task.{name}")


def _open(near: Path, original: Any, file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
    if isinstance(file, str | Path) and "r" in mode and not Path(file).exists():
        file = relocated(file, near, shortest=2) or file
    return original(file, mode, *arguments, **options)

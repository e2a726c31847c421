"""Let files written for Airflow 1 and 2 load on Airflow 3, and mean what they meant then."""

from __future__ import annotations

import ast
import datetime
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from airflow.providers.common.sql.operators.sql import BaseSQLOperator, SQLExecuteQueryOperator
from airflow.providers.snowflake.operators import snowflake
from airflow.providers.snowflake.transfers.copy_into_snowflake import CopyFromExternalStageToSnowflakeOperator
from airflow.sdk import DAG, BaseOperator, TriggerRule, timezone
from airflow.sdk.definitions import asset
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.sdk.definitions.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable

from airflow_plugin.importer.layout import pinned_version, project_folder, relocated

_HOOK_ARGUMENTS = ("warehouse", "database", "role", "schema", "authenticator", "session_parameters")
_GONE_FROM_DAG = ("default_view", "orientation", "sla_miss_callback", "full_filepath")
_GONE_FROM_OPERATOR = ("provide_context", "task_concurrency")
_SENDS_SQL = (BaseSQLOperator, CopyFromExternalStageToSnowflakeOperator)
_RULES = {"none_failed_or_skipped": "none_failed_min_one_success", "dummy": "always"}
# Words that no file for Airflow 3 has.
_OLD = re.compile(
    r"schedule_interval|provide_context|days_ago|Dataset|(Snowflake|Dummy|S3ToSnowflake)Operator"
    r"|airflow\.(contrib\..*|operators\.\w+_operator)"
)
_versions: dict[str, int | None] = {}  # the one that the user has stated, and each DAG's


class SnowflakeOperator(SQLExecuteQueryOperator):
    def __init__(
        self,
        *,
        snowflake_conn_id: str = "snowflake_default",
        warehouse: str | None = None,
        database: str | None = None,
        role: str | None = None,
        schema: str | None = None,
        authenticator: str | None = None,
        session_parameters: dict[str, Any] | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in _HOOK_ARGUMENTS and value}
        kwargs["hook_params"] = given | kwargs.get("hook_params", {})
        kwargs["default_args"] = {k: v for k, v in kwargs.get("default_args", {}).items() if k != "database"}
        super().__init__(**{"conn_id": snowflake_conn_id, **kwargs})
        self.database = None
        self.snowflake_conn_id, self.warehouse, self.role, self.schema = self.conn_id, warehouse, role, schema


class ContribSnowflakeOperator(SnowflakeOperator):
    def __init__(self, *, autocommit: bool = True, **kwargs: Any) -> None:
        super().__init__(autocommit=autocommit, **kwargs)


class S3ToSnowflakeOperator(CopyFromExternalStageToSnowflakeOperator):
    def __init__(self, *, s3_keys: list[str] | None = None, **kwargs: Any) -> None:
        super().__init__(files=s3_keys, **kwargs)


def days_ago(n: int, **time: int) -> datetime.datetime:
    today = timezone.utcnow().replace(hour=0, minute=0, second=0, microsecond=0)
    return today.replace(**time) - datetime.timedelta(days=n)  # type: ignore[arg-type]


_STANDARD, _SQL = "airflow.providers.standard", "airflow.providers.common.sql"
_EMPTY = {"DummyOperator": f"{_STANDARD}.operators.empty:EmptyOperator"}
_MOVED: dict[str, str | dict[str, Any]] = {
    "airflow": {"Dataset": "airflow.sdk:Asset"},
    "airflow.contrib.hooks.snowflake_hook": "airflow.providers.snowflake.hooks.snowflake",
    "airflow.contrib.operators.snowflake_operator": {"SnowflakeOperator": ContribSnowflakeOperator},
    "airflow.datasets": {"Dataset": "airflow.sdk:Asset"},
    "airflow.hooks.base_hook": {"BaseHook": "airflow.sdk:BaseHook"},
    "airflow.operators": {
        **_EMPTY,
        "BashOperator": f"{_STANDARD}.operators.bash:BashOperator",
        "PythonOperator": f"{_STANDARD}.operators.python:PythonOperator",
    },
    "airflow.operators.bash_operator": f"{_STANDARD}.operators.bash",
    "airflow.operators.check_operator": {"CheckOperator": f"{_SQL}.operators.sql:SQLCheckOperator"},
    "airflow.operators.dummy": _EMPTY,
    "airflow.operators.dummy_operator": _EMPTY,
    "airflow.operators.python_operator": f"{_STANDARD}.operators.python",
    "airflow.operators.sql": f"{_SQL}.operators.sql",
    "airflow.providers.snowflake.operators.snowflake": {"SnowflakeOperator": SnowflakeOperator},
    "airflow.providers.snowflake.transfers.s3_to_snowflake": {"S3ToSnowflakeOperator": S3ToSnowflakeOperator},
    "airflow.sensors.sql": f"{_SQL}.sensors.sql",
    "airflow.utils.dates": {
        "days_ago": days_ago,
        "datetime": datetime.datetime,
        "timedelta": datetime.timedelta,
    },
    "airflow.utils.helpers": {name: f"airflow.sdk:{name}" for name in ("chain", "cross_downstream")},
    "airflow.utils.decorators": {"apply_defaults": lambda function: function},
}


def install(version: int | None = None) -> None:
    """For the rest of this process. Without `version`, each file's words or its project's pins tell."""
    _versions.clear()
    _versions[""] = version
    _patch()


def version_of(dag_id: str) -> int | None:
    """None if nothing tells, and it is taken to be for Airflow 3."""
    return _versions.get(dag_id)


@cache
def _patch() -> None:
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    for name, contents in _MOVED.items():
        if isinstance(contents, str):
            source = importlib.import_module(contents)
            contents = {key: value for key, value in vars(source).items() if not key.startswith("_")}
        else:
            contents = {k: pkgutil.resolve_name(v) if isinstance(v, str) else v for k, v in contents.items()}
        vars(_module(name)).update(contents)
    for check in (
        snowflake.SnowflakeCheckOperator,
        snowflake.SnowflakeValueCheckOperator,
        snowflake.SnowflakeIntervalCheckOperator,
    ):
        check.__init__ = _check_init(check.__init__)  # type: ignore[method-assign]
    for old, new in _RULES.items():
        setattr(TriggerRule, old.upper(), TriggerRule(new))
    asset._get_uri_normalizer = lambda scheme: None  # Airflow 2 took any URI
    DAG.__init__ = _dag_init(DAG.__init__)  # type: ignore[method-assign]
    BaseOperator.__init__ = _operator_init(BaseOperator.__init__)  # type: ignore[method-assign]
    RuntimeTaskInstance.get_template_context = _context(RuntimeTaskInstance.get_template_context)  # type: ignore[method-assign]


def _module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        parent, _, last = name.rpartition(".")
        module = sys.modules[name] = ModuleType(name)
        module.__path__ = []
        setattr(_module(parent), last, module)
        return module


def _written_for(file: Path) -> int | None:
    words = set()
    for node in ast.walk(ast.parse(file.read_bytes())) if file.is_file() else ():
        if isinstance(node, ast.ImportFrom | ast.alias | ast.keyword | ast.Attribute):
            words |= {getattr(node, field, None) for field in ("module", "name", "arg", "attr")}
    names = [word for word in words if word]
    if any(word.startswith("airflow.sdk") for word in names):
        return 3
    return 2 if any(map(_OLD.fullmatch, names)) else pinned_version(project_folder(file))


def _dag_init(original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def init(dag: DAG, *arguments: Any, **options: Any) -> None:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("airflow."):
            frame = frame.f_back
        if frame.f_globals.get("__name__", "").startswith("airflow_plugin."):
            return original(dag, *arguments, **options)
        file = Path(frame.f_code.co_filename)
        version = _versions[""] or (2 if "schedule_interval" in options else _written_for(file))
        options = {key: value for key, value in options.items() if key not in _GONE_FROM_DAG}
        for old, new in (
            ("schedule_interval", "schedule"),
            ("timetable", "schedule"),
            ("concurrency", "max_active_tasks"),
        ):
            if old in options:
                options[new] = options.pop(old)
        if version == 2:
            dated = options.get("start_date") or (options.get("default_args") or {}).get("start_date")
            options = {"schedule": datetime.timedelta(days=1), "catchup": bool(dated), **options}
        if paths := options.get("template_searchpath"):
            options["template_searchpath"] = [
                str(
                    each
                    if Path(each).is_absolute() and Path(each).exists()
                    else relocated(each, file) or project_folder(file)
                )
                for each in ([paths] if isinstance(paths, str | Path) else paths)
            ]
        original(dag, *arguments, **options)
        dag.fileloc = str(file)  # Airflow takes it from its caller, which is now this function
        _versions[dag.dag_id] = version
        if version == 2:
            _use_data_intervals(dag, options["schedule"])
        return None

    return init


def _use_data_intervals(dag: DAG, schedule: object) -> None:
    if isinstance(schedule, str) and hasattr(dag.timetable, "expression"):
        dag.timetable = CronDataIntervalTimetable(schedule, dag.timezone)
    elif isinstance(schedule, datetime.timedelta):
        dag.timetable = DeltaDataIntervalTimetable(schedule)


def _operator_init(original: Callable[..., None]) -> Callable[..., None]:
    known = {*inspect.signature(original).parameters, "default_args"}

    @wraps(original)
    def init(operator: BaseOperator, *arguments: Any, **options: Any) -> None:
        options = {key: value for key, value in options.items() if key not in _GONE_FROM_OPERATOR}
        if not isinstance(operator, _SENDS_SQL) and type(operator).__module__.startswith(
            "airflow.providers."
        ):
            dag = options.get("dag") or DagContext.get_current()
            if dag and version_of(dag.dag_id) == 2:  # other arguments are of that version
                options = {key: value for key, value in options.items() if key in known or key[0] == "_"}
        if options.get("trigger_rule") in _RULES:
            options["trigger_rule"] = _RULES[options["trigger_rule"]]
        original(operator, *arguments, **options)

    return init


def _check_init(original: Callable[..., None]) -> Callable[..., None]:
    @wraps(original)
    def init(operator: BaseOperator, **options: Any) -> None:
        if "conn_id" in options:
            options["snowflake_conn_id"] = options.pop("conn_id")
        original(operator, **options)

    return init


def old_dates(start: Any, end: Any) -> dict[str, Any]:
    """The template variables that Airflow 3 dropped, for a run's interval."""
    day = datetime.timedelta(days=1)
    days = {"next": end, "yesterday": start - day, "tomorrow": start + day}
    found = {"execution_date": start, "next_execution_date": end}
    found |= {f"{name}_ds": instant.strftime("%Y-%m-%d") for name, instant in days.items()}
    return found | {f"{name}_ds_nodash": instant.strftime("%Y%m%d") for name, instant in days.items()}


def has_old_dates(operator: Any) -> bool:
    """In doubt it has, unless a function's own argument may have one of their names, which is an error."""
    version = version_of(operator.dag_id)
    return version == 2 or not (version or getattr(operator, "op_args", None))


def _context(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def get_template_context(instance: Any) -> Any:
        context = original(instance)
        if (start := context.get("logical_date")) and has_old_dates(instance.task):
            context.update(old_dates(start, context.get("data_interval_end") or start))
        return context

    return get_template_context

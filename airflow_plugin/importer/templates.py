"""Render an operator's templates once and for all. What changes from run to run is left as a mark."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any, ClassVar

import jinja2
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk import DAG, XComArg
from airflow.sdk.execution_time import macros
from jinja2.sandbox import SandboxedEnvironment

from airflow_plugin.importer.dates import DS, FORMATS, Moment, Symbol, Text, Unknown, day_of
from airflow_plugin.importer.legacy import has_old_dates, old_dates
from flake_orch.migrate.flows.run_dates import INTERVAL_START, LOGICAL_DATE, SCHEDULED
from flake_orch.usercode.marks import MARK, Mark, NotConvertible, is_marked, readable, require_computable
from flake_orch.usercode.stand_ins import Surroundings, Unset

OF_THE_RUN = (
    *("ti", "task_instance", "run_id", "task_instance_key_str", "triggering_asset_events", "conf", "prev_ds"),
    *("prev_ds_nodash", "prev_execution_date", "prev_data_interval_start_success", "prev_start_date_success"),
    *("prev_data_interval_end_success", "prev_end_date_success", "prev_execution_date_success"),
)
_OWN_SCHEMA = re.compile(rf"(?<![.\w\"])({MARK.pattern})\.")
_OTHER_DATABASES = re.compile(
    r"postgres|(?<![a-z])pg(?![a-z])|mysql|maria|mssql|sql_?server|oracle|redshift|bigquery|sqlite|duckdb|trino"
    r"|presto|databricks|teradata|clickhouse|hive|vertica|athena"
)
_KEEP_MARKS = ("default", "d", "string", "safe", "trim", "join", "indent")


def _unqualified(match: re.Match[str]) -> str:
    """The connection's schema is where a bare name resolves anyway."""
    return "" if re.search(r" conn\.\S+\.schema ", Mark.read(match[1]).label) else match[0]


def _symbolic(*values: object) -> bool:
    return any(isinstance(each, Symbol) or (isinstance(each, str) and is_marked(each)) for each in values)


def _refuse(what: str, values: tuple[object, ...]) -> None:
    require_computable("".join(str(each) for each in values if _symbolic(each)))
    raise NotConvertible(f"its template passes a run date through {what}")


class _Environment(SandboxedEnvironment):
    """Code that knows nothing of marks would silently work on the mark, not on its value."""

    def call(__self, __context: Any, __obj: Any, *arguments: Any, **keywords: Any) -> Any:
        owner = getattr(__obj, "__self__", __obj)
        aware = isinstance(owner, Symbol | _Macros | jinja2.runtime.Macro | dict)
        values = (owner, *arguments, *keywords.values())
        if not aware and _symbolic(*values) and getattr(__obj, "__name__", "") != "format":
            _refuse(getattr(__obj, "__name__", "a function"), values)
        return super().call(__context, __obj, *arguments, **keywords)


def _filter(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        value, *rest = arguments[hasattr(function, "jinja_pass_arg") :]
        if isinstance(value, Moment) and name in FORMATS:
            return value.strftime(FORMATS[name])
        if isinstance(value, Text) and name == "replace":
            return value.replace(*rest)
        if name not in _KEEP_MARKS and _symbolic(value, *rest):
            _refuse(f"the filter {name}", (value, *rest))
        return function(*arguments, **keywords)

    return guarded


class _Macros:
    def __init__(self) -> None:
        self.timedelta, self.dateutil = timedelta, vars(macros)["dateutil"]

    def ds_add(self, ds: Any, days: int) -> Any:
        if not isinstance(ds, Text):
            return ds if isinstance(ds, Unknown) else macros.ds_add(ds, days)
        return (day_of(ds) + timedelta(days=days)).strftime(DS, "day")

    def ds_format(self, ds: Any, input_format: str, output_format: str) -> Any:
        if not isinstance(ds, Text):
            return ds if isinstance(ds, Unknown) else macros.ds_format(ds, input_format, output_format)
        return day_of(ds).start_of("day").strftime(output_format, "day")

    def __getattr__(self, name: str) -> Unknown:
        return Unknown(f"macros.{name}, which a task does not have")


class _Lookup:
    """`var.value`, `var.json` or `conn`."""

    def __init__(self, get: Callable[..., Any]) -> None:
        self.get = get

    def __getitem__(self, name: str) -> Any:
        return self.get(name)


def require_snowflake(conn_id: str) -> None:
    if _OTHER_DATABASES.search(conn_id.lower()) and "snow" not in conn_id.lower():
        raise NotConvertible(f"its connection, {conn_id}, does not seem to be to Snowflake")


def variable(name: str, *default: Any, is_json: bool = False) -> Any:
    value = Surroundings.current.value("Variable", name, *default)
    return json.loads(value) if is_json and name in Surroundings.current.variables else value


class ConnectionFields:
    """No secret of a connection is ever written into SQL."""

    def __init__(self, conn_id: str, path: str = "") -> None:
        self._id, self._path = conn_id, f"{path or 'conn'}.{conn_id}"

    def __getattr__(self, field: str) -> Any:
        if field.startswith("_"):
            raise AttributeError(field)
        if field == "get_hook":
            require_snowflake(self._id)
            return lambda hook_params=None: SnowflakeHook(snowflake_conn_id=self._id, **hook_params or {})
        if field == "extra_dejson":
            return ConnectionFields(field, self._path)
        if re.search("pass|secret|token|key|uri|^extra$", field, re.IGNORECASE):
            return Unset(Mark(f"the secret {self._path}.{field}, which must not be written into a task"))
        return Surroundings.current.value("connection's field", f"{self._path}.{field}")

    def get(self, field: str, *_: object) -> Any:
        return getattr(self, field)

    __getitem__ = get


class Templates:
    """`interval_start` gives the SQL for the start of the interval that ends at an instant."""

    def __init__(self, dag: DAG, interval_start: Callable[[str], str], record: bool) -> None:
        self.record = record  # whether Python steps may be run
        own = dag.get_template_env()
        options = {"extensions": ["jinja2.ext.do"], **(dag.jinja_environment_kwargs or {})}
        self.environment = _Environment(**{"loader": own.loader, "undefined": own.undefined, **options})
        self.environment.filters = {name: _filter(name, each) for name, each in own.filters.items()}
        self.environment.globals |= dag.user_defined_macros or {}
        self.interval_start = SCHEDULED  # worked out when first used, since not every schedule has one

        def declared(variable: str) -> str:
            self.interval_start = interval_start(SCHEDULED)
            return variable

        start, end = Moment("start", partial(declared, LOGICAL_DATE)), Moment("end", lambda: SCHEDULED)
        opening = Moment("start", partial(declared, INTERVAL_START))
        dates = {"logical_date": start, "data_interval_start": opening, "data_interval_end": end}
        before = Moment("previous", lambda: interval_start(declared(LOGICAL_DATE)))
        previous = {f"prev_{name}": before.strftime(FORMATS[name]) for name in ("ds", "ds_nodash")}
        previous = previous if interval_start is not str else {}
        self.names = {
            **{name: Unknown(f"{name}, which only an Airflow run has") for name in OF_THE_RUN},
            **{name: start.strftime(pattern, name) for name, pattern in FORMATS.items()},
            **dates,
            "dag": dag,
            "dag_run": _DagRun(run_after=end, **dates),
            "macros": _Macros(),
            "conn": _Lookup(ConnectionFields),
            "var": SimpleNamespace(value=_Lookup(variable), json=_Lookup(partial(variable, is_json=True))),
        }
        self.dag, self._old = dag, old_dates(start, end) | previous

    def context(self, operator: Any) -> dict[str, Any]:
        params = {**self.dag.params.dump(), **operator.params.dump()}
        return {
            **self.names,
            **(self._old if has_old_dates(operator) else {}),
            "task": operator,
            "params": params,
        }

    def render(self, operator: Any, value: Any, field: str = "sql") -> Any:
        """As Airflow would render that field of the operator."""
        if field not in operator.template_fields:
            return value
        if isinstance(value, list | tuple):
            return [self.render(operator, each, field) for each in value]
        if isinstance(value, dict):
            return {key: self.render(operator, each, field) for key, each in value.items()}
        if type(value).__name__ == "LiteralValue":
            return value.value
        if isinstance(value, XComArg):
            return Unknown("another step's result")
        if callable(value) and not field.startswith("op_"):
            raise NotConvertible(f"a Python function makes its {field}")
        return self._text(operator, value) if isinstance(value, str) else value

    def _text(self, operator: Any, text: str) -> str:
        is_file = text.endswith(tuple(operator.template_ext))
        if not is_file and "{" not in text:
            return text
        try:
            template = self.environment.get_template(text) if is_file else self.environment.from_string(text)
            rendered = template.render(self.context(operator)).removeprefix("\ufeff")
            return _OWN_SCHEMA.sub(_unqualified, rendered)
        except jinja2.TemplateNotFound as error:
            raise NotConvertible(
                readable(f"its file {error.name} is not beside the DAG or in template_searchpath")
            ) from None
        except NotConvertible:
            raise
        except Exception as error:  # a template can call anything
            raise NotConvertible(readable(f"its template fails: {type(error).__name__}: {error}")) from None


class _DagRun(SimpleNamespace):
    conf: ClassVar[dict[str, Any]] = {}  # as in every scheduled run

    def __getattr__(self, name: str) -> Unknown:
        return Unknown(f"dag_run.{name}, which only an Airflow run has")

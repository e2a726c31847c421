"""Render an operator's templates once and for all. What changes from run to run is left as a mark."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import jinja2
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk import DAG, XComArg
from airflow.sdk.execution_time import macros
from jinja2.nativetypes import native_concat
from jinja2.sandbox import SandboxedEnvironment

from airflow_plugin.importer.legacy import has_old_dates, old_dates
from flake_orch.migrate.flows.dates import (
    DS,
    FORMATS,
    DateString,
    Moment,
    Symbol,
    Text,
    Unknown,
    day_of,
    for_python,
)
from flake_orch.migrate.flows.run_dates import INTERVAL_START, LOGICAL_DATE, SCHEDULED
from flake_orch.migrate.recording import values
from flake_orch.migrate.recording.values import Data
from flake_orch.usercode import looks
from flake_orch.usercode.marks import (
    MARK,
    Mark,
    NotConvertible,
    is_marked,
    readable,
    require_computable,
)
from flake_orch.usercode.sandbox import watching
from flake_orch.usercode.stand_ins import LoadContext, Unset

OF_THE_RUN = (
    *("ti", "task_instance", "run_id", "task_instance_key_str", "triggering_asset_events", "conf", "prev_ds"),
    *("prev_ds_nodash", "prev_execution_date", "prev_data_interval_start_success", "prev_start_date_success"),
    *("outlet_events", "inlet_events", "triggering_dataset_events", "try_number"),
    *("prev_data_interval_end_success", "prev_end_date_success", "prev_execution_date_success"),
)
RETURN_VALUE, PULLED = "return_value", "another step's result"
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


def _cannot_have(what: str) -> None:
    raise NotConvertible(f"it needs {what}")


def _refuse(what: str, values: tuple[object, ...]) -> None:
    require_computable("".join(str(each) for each in values if _symbolic(each)))
    raise NotConvertible(f"its template passes a run date through {what}")


class _Environment(SandboxedEnvironment):
    """Code that knows nothing of marks would silently work on the mark, not on its value."""

    def _compile(self, source: str, filename: str) -> Any:
        return looks.compiled(source, filename)

    def call(__self, __context: Any, __obj: Any, *arguments: Any, **keywords: Any) -> Any:
        owner = getattr(__obj, "__self__", __obj)
        aware = isinstance(owner, Symbol | _Macros | jinja2.runtime.Macro | dict)
        values = (owner, *arguments, *keywords.values())
        if not aware and _symbolic(*values) and getattr(__obj, "__name__", "") != "format":
            _refuse(getattr(__obj, "__name__", "a function"), values)
        return super().call(__context, looks.callee(__obj), *arguments, **keywords)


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
    value = LoadContext.current.value("Variable", name, *default)
    return json.loads(value) if is_json and name in LoadContext.current.variables else value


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
        return LoadContext.current.value("connection's field", f"{self._path}.{field}")

    def get(self, field: str, *_: object) -> Any:
        return getattr(self, field)

    __getitem__ = get


class Templates:
    """`interval_start` gives the SQL for the start of the interval that ends at an instant."""

    def __init__(self, dag: DAG, interval_start: Callable[[str], str], record: bool) -> None:
        self.record = record  # whether Python steps may be run
        self.xcoms: dict[str, dict[str, Any]] = {}  # by step and key, of the steps that were recorded
        self.pulling: set[str] = set()  # the steps that have asked for one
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
            **dict.fromkeys(("ti", "task_instance"), _Instance(self, operator)),
            "task": operator,
            "params": params,
        }

    def pull(self, operator: Any, task_ids: Any = None, key: str = RETURN_VALUE, **options: Any) -> Any:
        """A value is known if a step above gave the same on every way through it, and must have run."""
        self.pulling.add(operator.task_id)
        above = [operator, *operator.get_flat_relatives(upstream=True)]
        sure = all(each.trigger_rule.value == "all_success" for each in above)
        own = options.keys() <= {"dag_id", "default"} and options.get("dag_id") in (None, self.dag.dag_id)
        if sure and own and task_ids in [each.task_id for each in above[1:]]:
            found = self.xcoms.get(task_ids, {})
            if key in found:
                date = for_python(found[key])
                return date if values.paths or not isinstance(date, DateString) else date._text
        return Data(PULLED, f"{task_ids} {key}").or_none() if values.paths else Unknown(PULLED)

    def render(self, operator: Any, value: Any, field: str = "sql") -> Any:
        """As Airflow would render that field of the operator."""
        if field not in operator.template_fields:
            return value
        if isinstance(value, list | tuple):
            items = [self.render(operator, each, field) for each in value]
            return getattr(value, "_make", list if isinstance(value, list) else tuple)(items)
        if isinstance(value, dict):
            return {key: self.render(operator, each, field) for key, each in value.items()}
        if type(value).__name__ == "LiteralValue":
            return value.value
        if isinstance(value, XComArg):
            plain = type(value).__name__ == "PlainXComArg"
            return self.pull(operator, *((value.operator.task_id, value.key) if plain else ()))  # type: ignore[attr-defined]
        if callable(value) and not field.startswith("op_"):
            raise NotConvertible(f"a Python function makes its {field}")
        if not isinstance(value, str):
            return value
        native, text = getattr(operator, "render_template_as_native_obj", None), self._text(operator, value)
        return (
            native_concat([text])
            if (self.dag.render_template_as_native_obj if native is None else native)
            else text
        )

    def _text(self, operator: Any, text: str) -> str:
        is_file = text.endswith(tuple(operator.template_ext))
        if not is_file and "{" not in text:
            return text
        try:
            template = self.environment.get_template(text) if is_file else self.environment.from_string(text)
            with watching(_cannot_have):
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


class _Instance(Symbol):
    def __init__(self, templates: Templates, operator: Any) -> None:
        self.task, self.task_id, self.dag_id, self.map_index = operator, operator.task_id, operator.dag_id, -1
        self._templates, self.pushed = templates, dict[str, Any]()

    def xcom_pull(self, *arguments: Any, **options: Any) -> Any:
        return self._templates.pull(self.task, *arguments, **options)

    def xcom_push(self, key: str, value: Any, **_: object) -> None:
        if not values.paths:
            raise NotConvertible("its template pushes an XCom")
        self.pushed[key] = value

    def __getattr__(self, name: str) -> Any:
        what = f"ti.{name}, which only an Airflow run has"
        if name.startswith("_"):
            raise AttributeError(name)
        return Data(what) if values.paths else Unknown(what)


class _DagRun(SimpleNamespace):
    @property
    def conf(self) -> dict[str, Any]:
        how = "it is taken to be empty, as in a scheduled run, and a run cannot give one"
        LoadContext.current.notes["dag_run.conf", how] = None
        return {}

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, name: str) -> Any:
        what = f"dag_run.{name}, which only an Airflow run has"
        return Data(what).or_none() if values.paths else Unknown(what)

"""The SQL that a Python step sends through Snowflake's hook or connector, found by running it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from airflow.providers.common.sql.operators.sql import BaseSQLOperator
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk.bases.decorator import determine_kwargs
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.execution_time.context import set_current_context

from airflow_plugin.importer.templates import OF_THE_RUN, Templates, require_snowflake
from flake_orch.migrate.flows import recording
from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.report import changed
from flake_orch.model import Context
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.usercode.marks import Mark, NotConvertible, is_marked, settled
from flake_orch.usercode.sandbox import refuse

_SKIPPED = object()
_ONLY_LOGS = frozenset(
    {"print", "logging", "getLogger", "log", "logger", "info", "debug", "warning", "__name__"}
)


def read_python(operator: Any, step: FlowStep, templates: Templates) -> None:
    call = partial(_execute, operator, templates)
    with _hooks_recorded(step):
        run = recording.record(call)
        empty = recording.record(call, has_data=False) if run.conditions else None
    if run.effects or run.result is _SKIPPED:
        raise NotConvertible([*run.effects, "it skips itself"][0])
    if empty:
        stops = empty.result is _SKIPPED or not operator.downstream_task_ids
        if len(run.conditions) > 1 or empty.sql or empty.effects or not stops:
            raise NotConvertible(
                "it asks whether a stream has data, and does not simply skip its branch if not"
            )
        step.when, step.pinned = run.conditions[0], True
    elif not run.sql and not _only_logs(operator):
        raise NotConvertible("it sends no SQL, so whatever it does is Python")
    step.returns = run.result is not None
    step.notes += [changed("result", "what it returns is no longer kept")] * step.returns
    run.give(step)


def returned_sql(operator: Any, step: FlowStep, templates: Templates) -> Any:
    """What a function returns for its operator to send, rendered."""
    if not templates.record:
        raise NotConvertible("a Python function makes its SQL; --record runs it, with no account, to see it")

    def call(operator: Any, context: dict[str, Any]) -> Any:
        function, arguments = operator.python_callable, operator.op_args
        return function(*arguments, **determine_kwargs(function, arguments, context | operator.op_kwargs))

    with _hooks_recorded(step):
        run = recording.record(partial(_execute, operator, templates, call))
    if run.effects or run.sql or run.conditions or not isinstance(run.result, str | list):
        raise NotConvertible([*run.effects, "its function does more than return SQL"][0])
    step.reads_clock = run.reads_clock
    step.notes.append(changed("recorded", "this is what one call returned. Review it: another might differ"))
    made = [run.result] if isinstance(run.result, str) else run.result
    return templates.render(operator, [settled(str(each)) for each in made])


def probe(operator: Any) -> str | None:
    """The condition that a function asks, if its answer is the function's. Others are not run at all."""
    function: Callable[..., Any] = operator.python_callable
    with suppress(OSError, TypeError):
        text = f"{inspect.getsource(function)}{inspect.getclosurevars(function)[:2]}{operator.op_kwargs}"
        if STREAM_HAS_DATA not in text.upper():
            return None
        call = partial(function, *operator.op_args, **operator.op_kwargs)
        with _hooks_recorded(FlowStep("")):
            runs = [recording.record(call, has_data) for has_data in (True, False)]
        if all(
            len(r.conditions) == 1 and not (r.sql or r.effects) and bool(r.result) == r.has_data for r in runs
        ):
            return runs[0].conditions[0]
    return None


def _only_logs(operator: Any) -> bool:
    code = getattr(getattr(operator, "python_callable", None), "__code__", None)
    return code is not None and not code.co_freevars and _ONLY_LOGS.issuperset(code.co_names)


class _Instance(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        return refuse(f"ti.{name}, which only an Airflow run has")


def _execute(original: Any, templates: Templates, call: Callable[..., Any] | None = None) -> Any:
    operator = original.prepare_for_execution()
    if hasattr(operator, "_definition_name"):  # `@asset`, which asks Airflow's server for its arguments
        operator.determine_kwargs = partial(_asset_arguments, operator.python_callable)
    for name in operator.template_fields:
        setattr(operator, name, templates.render(original, getattr(original, name), name))
    instance = _Instance(task_id=operator.task_id, dag_id=operator.dag_id, task=operator, map_index=-1)
    context = templates.context(operator) | {"ti": instance, "task_instance": instance}
    context |= {
        name: recording.Withheld(f"{name}, which only an Airflow run has")
        for name in OF_THE_RUN
        if name not in ("ti", "task_instance", "prev_ds", "prev_ds_nodash")
    }
    with set_current_context(context), suppress(AirflowSkipException):  # type: ignore[arg-type]
        return call(operator, context) if call else operator.execute(context)
    return _SKIPPED


def _asset_arguments(function: Callable[..., Any], context: Any) -> dict[str, Any]:
    return {
        name: context if name == "context" else recording.Withheld(f"{name}, which only Airflow has")
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty or name == "context"
    }


@contextmanager
def _hooks_recorded(step: FlowStep) -> Iterator[None]:
    """The hook's other methods end in these."""

    def get_conn(hook: Any) -> recording.Connection:
        conn_id = hook.get_conn_id()
        step.connection = None if is_marked(conn_id) else conn_id
        keys = (*Context._fields, "session_parameters")
        return recording.Connection(**{key: getattr(hook, key, None) for key in keys})

    def run(
        hook: Any,
        sql: Any,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Any = None,
        *_: Any,
        **__: Any,
    ) -> Any:
        with get_conn(hook) as connection:
            connection.autocommit(
                autocommit or ("AUTOCOMMIT" in str(hook.session_parameters).upper() and connection.commits)
            )
            for each in [sql] if isinstance(sql, str) else sql:
                connection.execute(each, parameters)
            return handler(connection) if handler else None

    def get_db_hook(operator: Any) -> SnowflakeHook:
        require_snowflake(operator.conn_id)
        return SnowflakeHook(snowflake_conn_id=operator.conn_id, **operator.hook_params)

    with (
        patch.multiple(
            SnowflakeHook,
            get_conn=get_conn,
            run=run,
            get_first=lambda hook, sql, parameters=None: run(
                hook, sql, False, parameters, lambda c: c.fetchone()
            ),
            get_records=lambda hook, sql, parameters=None: run(
                hook, sql, False, parameters, lambda c: c.fetchall()
            ),
            get_df=lambda *_, **__: refuse("the result of its SQL"),
            get_pandas_df=lambda *_, **__: refuse("the result of its SQL"),
            get_sqlalchemy_engine=lambda *_, **__: refuse("SQLAlchemy"),
            insert_rows=lambda *_, **__: refuse("rows that Python makes"),
            get_uri=lambda _: str(Mark("the connection's address, which must not be written into a task")),
            create=True,
        ),
        patch.object(BaseSQLOperator, "get_db_hook", get_db_hook),
    ):
        yield

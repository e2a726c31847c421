"""The SQL that a Python step sends through Snowflake's hook or connector, found by running it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

from airflow.providers.common.sql.operators.sql import BaseSQLOperator
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from airflow.sdk.bases.decorator import determine_kwargs
from airflow.sdk.exceptions import AirflowSkipException, DownstreamTasksSkipped
from airflow.sdk.execution_time.context import set_current_context

from airflow_plugin.importer.templates import OF_THE_RUN, PULLED, RETURN_VALUE, Templates, require_snowflake
from flake_orch.migrate.flows.bodies import bound, literal
from flake_orch.migrate.flows.dates import for_python
from flake_orch.migrate.flows.flow import EVENTS, FlowStep
from flake_orch.migrate.recording.connection import Connection, Cursor, Session
from flake_orch.migrate.recording.recorder import Outcome, record, record_step
from flake_orch.migrate.recording.values import EARLIER_RUN, Data, Fails, Withheld, handed_on
from flake_orch.migrate.report import changed
from flake_orch.model import Context
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.usercode.marks import Mark, NotConvertible, is_marked, settled
from flake_orch.usercode.sandbox import refuse


def read_python(operator: Any, step: FlowStep, templates: Templates) -> None:
    with _hooks_recorded(step):
        run = record_step(partial(_execute, operator, templates), step, _below(operator))
    xcoms = handed_on(run.results, PULLED)
    templates.xcoms[operator.task_id] = xcoms if isinstance(xcoms, dict) else {}
    step.returns = any(run.results) and not step.skips
    step.notes += [changed("result", "what it returns or pushes is no longer kept")] * step.returns


def _below(operator: Any) -> set[str]:
    return {*operator.downstream_task_ids, *[EVENTS] * bool(operator.outlets)}


def read_branch(operator: Any, step: FlowStep, templates: Templates) -> None:
    """Of a `BranchSQLOperator`."""

    def call(operator: Any, context: dict[str, Any]) -> None:
        row = Connection().cursor().execute(operator.sql, operator.parameters).fetchone()
        if row is None or (cell := row[0]) is None:
            raise Fails("its query gave no row, or NULL")
        chosen = operator.follow_task_ids_if_true if cell.to_boolean() else operator.follow_task_ids_if_false
        operator.skip_all_except(context["ti"], chosen)

    record(partial(_execute, operator, templates, call), has_data=None).give(step)
    step.notes = [note for note in step.notes if note.setting != "recorded"]


def returned_sql(operator: Any, step: FlowStep, templates: Templates) -> Any:
    """What a function returns for its operator to send, rendered."""
    if not templates.record:
        raise NotConvertible("a Python function makes its SQL; --record runs it, with no account, to see it")

    def call(operator: Any, context: dict[str, Any]) -> Any:
        function, arguments = operator.python_callable, operator.op_args
        return function(*arguments, **determine_kwargs(function, arguments, context | operator.op_kwargs))

    with _hooks_recorded(step):
        run = record(partial(_execute, operator, templates, call))
    made = handed_on([each.get(RETURN_VALUE) for each in run.results], PULLED)
    if run.sends or run.conditions or len(run.program) > 1 or not isinstance(made, str | list):
        raise NotConvertible("its function does more than return SQL")
    step.reads_clock = run.reads_clock
    step.notes.append(changed("recorded", "this is what one call returned. Review it: another might differ"))
    return templates.render(
        operator, [settled(str(each)) for each in ([made] if isinstance(made, str) else made)]
    )


def probe(operator: Any) -> str | None:
    """The condition that a function asks, if its answer is the function's. Others are not run at all."""
    function: Callable[..., Any] = operator.python_callable

    def call() -> Outcome:
        return Outcome(bool(function(*operator.op_args, **operator.op_kwargs)))

    with suppress(OSError, TypeError, NotConvertible):
        text = f"{inspect.getsource(function)}{inspect.getclosurevars(function)[:2]}{operator.op_kwargs}"
        if STREAM_HAS_DATA not in text.upper():
            return None
        with _hooks_recorded(FlowStep("")):
            runs = {has_data: record(call, has_data) for has_data in (True, False)}
        if all(len(r.conditions) == 1 and not r.sends and r.results == [has] for has, r in runs.items()):
            return runs[True].conditions[0]
    return None


def _execute(original: Any, templates: Templates, call: Callable[..., Any] | None = None) -> Outcome:
    """Its value is the step's XComs."""
    operator = original.prepare_for_execution()
    if hasattr(operator, "_definition_name"):  # `@asset`, which asks Airflow's server for its arguments
        operator.determine_kwargs = partial(_asset_arguments, operator.python_callable)
    for name in operator.template_fields:
        value = templates.render(original, getattr(original, name), name)
        setattr(operator, name, for_python(value) if name in ("op_args", "op_kwargs") else value)
    context = for_python(templates.context(original))
    first_run = Data(EARLIER_RUN).or_none() is None
    for name in (
        each for each in OF_THE_RUN if each not in ("ti", "task_instance", "prev_ds", "prev_ds_nodash")
    ):
        absent = first_run and name.endswith("_success")
        context[name] = None if absent else Withheld(f"{name}, which only an Airflow run has")
    xcoms = context["ti"].pushed
    try:
        with set_current_context(context):
            result = call(operator, context) if call else operator.execute(context)
    except AirflowSkipException:
        return Outcome({}, frozenset(_below(original)))
    except DownstreamTasksSkipped as stop:
        return Outcome({}, frozenset(each if isinstance(each, str) else each[0] for each in stop.tasks))
    xcoms.pop("skipmixin_key", None)
    xcoms |= result if operator.multiple_outputs and isinstance(result, dict) else {}
    return Outcome(xcoms | ({} if result is None else {RETURN_VALUE: result}))


def _asset_arguments(function: Callable[..., Any], context: Any) -> dict[str, Any]:
    return {
        name: context if name == "context" else Withheld(f"{name}, which only Airflow has")
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty or name == "context"
    }


@contextmanager
def _hooks_recorded(step: FlowStep) -> Iterator[None]:
    """The hook's other methods end in these."""

    def get_conn(hook: Any) -> Connection:
        conn_id = hook.get_conn_id()
        step.connection = None if is_marked(conn_id) else conn_id
        keys = (*Context._fields, "session_parameters")
        return Connection(**{key: getattr(hook, key, None) for key in keys})

    def run(
        hook: Any,
        sql: Any,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Any = None,
        split_statements: bool = True,
        return_last: bool = True,
        **_: Any,
    ) -> Any:
        with get_conn(hook) as connection:
            own = "AUTOCOMMIT" in str(hook.session_parameters).upper() and connection.transactions.autocommit
            connection.autocommit(autocommit or own)
            texts = [bound(str(each), parameters) for each in ([sql] if isinstance(sql, str) else sql)]
            sent = connection.send(texts, then_commits=True)
            results = [handler and handler(Cursor(connection, rows)) for rows in sent]
        one = isinstance(sql, str) and (return_last or not split_statements)
        return handler and (results[-1] if one and results else results)

    def insert_rows(
        hook: Any, table: str, rows: Any, target_fields: Any = None, *more: Any, **options: Any
    ) -> None:
        if more or options:
            refuse("insert_rows with options")
        columns = f" ({', '.join(target_fields)})" if target_fields else ""
        run(hook, [f"INSERT INTO {table}{columns} VALUES ({literal(list(row))})" for row in rows])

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
            insert_rows=insert_rows,
            get_snowpark_session=lambda hook: Session(get_conn(hook)),
            get_uri=lambda _: str(Mark("the connection's address, which must not be written into a task")),
            create=True,
        ),
        patch.object(BaseSQLOperator, "get_db_hook", get_db_hook),
    ):
        yield

"""One operator as a step."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from airflow.providers.common.sql.operators import sql as common
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.providers.snowflake.operators.snowflake import SnowflakeSqlApiOperator
from airflow.providers.snowflake.transfers.copy_into_snowflake import CopyFromExternalStageToSnowflakeOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
from airflow.sdk import Asset, BaseSensorOperator, XComArg
from airflow.sdk.definitions.mappedoperator import MappedOperator

from airflow_plugin.importer import checks, labels, python
from airflow_plugin.importer.templates import Templates, require_snowflake
from airflow_plugin.streams import StreamHasDataSensor
from flake_orch.migrate.flows.bodies import bound, literal, stream_condition
from flake_orch.migrate.flows.flow import FlowStep, Rule, context_of
from flake_orch.migrate.report import changed, exact
from flake_orch.model import Context
from flake_orch.model.condition import STREAM_HAS_DATA
from flake_orch.usercode.marks import NotConvertible, is_marked, known

_CHECKS = {
    common.SQLCheckOperator: checks.row_check,
    common.SQLValueCheckOperator: checks.value_check,
    common.SQLThresholdCheckOperator: checks.threshold_check,
    common.SQLIntervalCheckOperator: checks.interval_check,
    common.SQLTableCheckOperator: checks.table_check,
    common.SQLColumnCheckOperator: checks.column_check,
}
_HOOKS = ("execute", "poke", "pre_execute", "post_execute", "prepare_template", "render_template_fields")
_LOST = {
    "depends_on_past": "it no longer waits for its last run to have succeeded",
    "wait_for_downstream": "it no longer waits for the last run's later steps",
    "outlets": "Airflow gets no event, so DAGs there that are scheduled on them will not start",
    "max_active_tis_per_dag": "nothing limits how many runs execute it at once",
    **{
        f"on_{event}_callback": "it is not called; see ERROR_INTEGRATION and SUCCESS_INTEGRATION"
        for event in ("failure", "success", "retry", "execute", "skipped")
    },
    "email": "no mail is sent; see ERROR_INTEGRATION",
}


def steps_of(operator: Any, templates: Templates) -> Iterator[FlowStep]:
    """A mapped operator gives a step for each item, and an empty one that joins them."""
    if not isinstance(operator, MappedOperator):
        yield _step(operator, operator.task_id, templates)
        return
    join, items = (
        FlowStep(operator.task_id, sorted(operator.upstream_task_ids), pinned=True),
        _items(operator),
    )
    join.outlets = _outlets(operator)
    if not items or not issubclass(operator.operator_class, common.BaseSQLOperator | PythonOperator):
        join.obstacle = (
            f"it maps {operator.operator_name} over values, or with code, that only Airflow can run"
        )
        yield join
        return
    members = [_step(_unmapped(operator, item), f"{join.id}_{n}", templates) for n, item in enumerate(items)]
    for member in members:
        member.pinned, member.outlets, member.labels = True, [], {}
    templates.xcoms.pop(operator.task_id, None)  # a later step gets a list of them
    if any(member.skips for member in members):
        join.obstacle = "one of its instances can skip later steps"
    join.upstream = [member.id for member in members]
    yield from (*members, join)


def _unmapped(operator: Any, item: dict[str, Any]) -> Any:
    return operator.unmap({"op_kwargs": item} if hasattr(operator, "op_kwargs_expand_input") else item)


def _pulled_by(operator: Any) -> list[Any]:
    if isinstance(operator, MappedOperator):
        arguments: list[Any] = [operator.partial_kwargs, operator._get_specified_expand_input().value]
    else:
        arguments = [getattr(operator, name, None) for name in operator.template_fields]
    return [each for each, _ in XComArg.iter_xcom_references(arguments)]


def _outlets(operator: Any) -> list[str]:
    return [each.name for each in operator.outlets or () if isinstance(each, Asset)]


def _items(operator: Any) -> list[dict[str, Any]]:
    given = operator._get_specified_expand_input().value
    if operator.get_closest_mapped_task_group() or any(True for _ in XComArg.iter_xcom_references(given)):
        return []
    if isinstance(given, dict):
        return [dict(zip(given, each, strict=True)) for each in itertools.product(*given.values())]
    return list(given)


def _step(operator: Any, step_id: str, templates: Templates) -> FlowStep:
    step = FlowStep(step_id, sorted(operator.upstream_task_ids), teardown=operator.is_teardown)
    step.pinned = operator.is_setup or any(
        getattr(up, "inherits_from_skipmixin", 0) for up in operator.upstream_list
    )
    step.labels, step.outlets = labels.of_step(operator), _outlets(operator)
    step.retries = operator.retries or 0
    step.timeout = operator.execution_timeout and operator.execution_timeout.total_seconds()
    rule = operator.trigger_rule.value
    step.rule = Rule.ALL_DONE if rule in ("always", "all_done_setup_success") else Rule(rule)
    step.notes = [changed("always", "it now waits for its parents")] if rule == "always" else []
    try:
        _read(operator, step, templates)
    except NotConvertible as error:
        step.obstacle = str(error)
    step.returns |= any(operator in _pulled_by(each) for each in operator.downstream_list)
    step.interval_start, step.pulls = templates.interval_start, operator.task_id in templates.pulling
    if not step.idle or operator.outlets:
        step.notes += [changed(name, how) for name, how in _LOST.items() if getattr(operator, name, None)]
        step.notes += [changed("pool", "no pool limits it")] if operator.pool != "default_pool" else []
    return step


def _read(operator: Any, step: FlowStep, templates: Templates) -> None:
    def field(name: str) -> Any:
        return templates.render(operator, getattr(operator, name, None), name)

    if absent := getattr(operator, "absent", None):
        raise NotConvertible(f"it is {absent}, which is not one of Airflow's SQL operators")
    if operator.get_closest_mapped_task_group():
        raise NotConvertible("its task group is mapped")
    own = (
        each
        for each in type(operator).__mro__
        if not each.__module__.startswith(("airflow.", "airflow_plugin."))
    )
    hooked = [f"{each.__name__}.{name}" for each in own for name in _HOOKS if name in vars(each)]
    hooked += (
        ["pre_execute or post_execute"] if operator._pre_execute_hook or operator._post_execute_hook else []
    )
    if not hooked and _read_gate(operator, step, field):
        return
    if _can_record(operator, hooked):
        if not templates.record:
            what = (
                f"it runs Python of its own, in {hooked[0]}"
                if hooked
                else f"{operator.operator_name} runs Python"
            )
            raise NotConvertible(f"{what}; --record runs it, with no account, to see what SQL it sends")
        python.read_python(operator, step, templates)
        return
    if hooked:
        raise NotConvertible(f"it runs Python of its own, in {hooked[0]}")
    if isinstance(operator, EmptyOperator):
        return
    if isinstance(operator, common.BranchSQLOperator):
        python.read_branch(operator, step, templates)
    elif isinstance(operator, CopyFromExternalStageToSnowflakeOperator):
        step.sql = [_copy(field)]
    elif isinstance(operator, common.SQLExecuteQueryOperator) and hasattr(operator, "python_callable"):
        made = python.returned_sql(operator, step, templates)  # by `@task.sql`
        _read_sql(operator, step, lambda name: made if name == "sql" else field(name))
    elif isinstance(operator, common.SQLExecuteQueryOperator):
        _read_sql(operator, step, field)
    elif check := next((each for kind, each in _CHECKS.items() if isinstance(operator, kind)), None):
        step.assertions = list(check(field))
        step.notes.append(exact("check", "the task fails if it does not hold"))
    else:
        what = "runs Python" if hasattr(operator, "python_callable") else "does more than run SQL"
        raise NotConvertible(f"{operator.operator_name} {what}")
    _read_connection(operator, step, field)


def _can_record(operator: Any, hooked: list[str]) -> bool:
    """Whether it is one function, which runs here and now."""
    apart = (
        hasattr(operator, "python_version")
        or hasattr(operator, "python")
        or getattr(operator, "is_async", False)
    )
    if apart or isinstance(operator, BaseSensorOperator):
        return False
    function = isinstance(operator, PythonOperator) or bool(hooked)
    return function and all(each.endswith(".execute") for each in hooked)


def _read_sql(operator: Any, step: FlowStep, field: checks.Field) -> None:
    sql, by_api = field("sql"), isinstance(operator, SnowflakeSqlApiOperator)
    if by_api and operator.bindings:
        raise NotConvertible("it has bindings of the SQL API")
    if not sql:
        raise NotConvertible("it has no SQL")
    values = None if by_api else field("parameters")
    step.sql = [bound(str(each), values) for each in (sql if isinstance(sql, list | tuple) else [sql])]
    step.autocommit = by_api or operator.autocommit  # the SQL API has no such switch
    if operator.handler.__module__.partition(".")[0] != "airflow" if operator.handler else False:
        step.notes.append(changed("handler", "its Python does not run, and the result is not kept"))


def _read_connection(operator: Any, step: FlowStep, field: checks.Field) -> None:
    conn_id = str(field("conn_id") or field("snowflake_conn_id") or "")
    require_snowflake(conn_id)
    step.connection = None if is_marked(conn_id) else conn_id
    settings = {key: field(key) for key in (*Context._fields, "session_parameters")}
    if isinstance(operator, common.BaseSQLOperator) and settings["database"]:
        step.notes.append(
            changed("database", "it is taken as the database, though Airflow passes it as the schema")
        )
    settings |= {key: value for key, value in (field("hook_params") or {}).items() if value}
    step.context = context_of(settings)
    step.notes += [exact(key) for key in Context._fields if settings[key]]
    step.set_session(settings["session_parameters"] or {})


def _copy(field: checks.Field) -> str:
    into = ".".join(str(each) for each in (field("schema"), field("table")) if each)
    into += f" ({', '.join(field('columns_array'))})" if field("columns_array") else ""
    clauses = [
        f"COPY INTO {into} FROM @{field('stage')}/{field('prefix') or ''}",
        field("files") and f"FILES = ({literal(field('files'))})",
        field("pattern") and f"PATTERN = '{field('pattern').replace(chr(39), chr(39) * 2)}'",
        f"FILE_FORMAT = {field('file_format')}",
        field("copy_options"),
        field("validation_mode"),
    ]
    return "\n  ".join(str(each) for each in clauses if each)


def _read_gate(operator: Any, step: FlowStep, field: checks.Field) -> bool:
    """Whether it only asks if streams have data."""
    how = "with no data, what follows is skipped at once, where it waited"
    if isinstance(operator, StreamHasDataSensor):
        calls = (f"{STREAM_HAS_DATA}({literal(known(each, 'stream'))})" for each in field("streams"))
        step.when = (" AND " if operator.match == "all" else " OR ").join(calls)
    elif isinstance(operator, ShortCircuitOperator) or operator.operator_name == "@task.short_circuit":
        step.when, how = python.probe(operator), "its function was run to see that it only asks about streams"
    elif isinstance(operator, SqlSensor) and not (operator.success or operator.failure):
        step.when = stream_condition(bound(field("sql"), field("parameters")))
    elif isinstance(operator, common.SQLCheckOperator):
        step.when = stream_condition(bound(field("sql"), field("parameters")))
        how = "with no data, what follows is skipped, where the check failed"
    elif isinstance(operator, common.BranchSQLOperator) and _only_gates(operator):
        step.when, how = (
            stream_condition(bound(field("sql"), field("parameters"))),
            "its empty branch is left out",
        )
    if step.when:
        step.timeout, step.pinned = None, True
        if any(each.trigger_rule.value != "all_success" for each in operator.get_flat_relatives()):
            how += "; unless it is the root's, a later step's trigger rule may run that step without data"
        step.notes.append(changed("stream check", f"it is now a WHEN: {how}"))
    return bool(step.when)


def _only_gates(branch: Any) -> bool:
    """Whether all that it does without data is to take an empty way to nowhere."""
    chosen = branch.follow_task_ids_if_true
    others = [
        each
        for each in branch.downstream_list
        if each.task_id not in ([chosen] if isinstance(chosen, str) else chosen)
    ]
    return all(isinstance(each, EmptyOperator) for top in others for each in (top, *top.get_flat_relatives()))

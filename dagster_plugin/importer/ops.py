"""The SQL of one op: a component's as it is written, and any other's by recording."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from dagster import AssetMaterialization, MaterializeResult, OpDefinition, Output, ResourceDefinition
from dagster.components.lib.sql_component.sql_component import SqlComponent

from dagster_plugin.loading.absent import Resource, Snowflake, SnowflakeResource
from flake_orch.migrate.flows import recording
from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.report import exact
from flake_orch.usercode.marks import Mark, NotConvertible
from flake_orch.usercode.sandbox import refuse


def read_op(op: OpDefinition, step: FlowStep, resources: Mapping[str, Any], record: bool) -> None:
    function = getattr(op.compute_fn, "decorated_fn", None)
    if function is None:
        raise NotConvertible("it is not made by a decorator, so it cannot be run alone")
    closure = inspect.getclosurevars(function).nonlocals
    if isinstance(component := closure.get("self"), SqlComponent):
        _read_component(component, closure["component_load_context"], step)
        return
    if not record:
        raise NotConvertible("it is Python; --record runs it, with no account, to see what SQL it sends")
    if inspect.iscoroutinefunction(function) or any(each.is_dynamic for each in op.output_defs):
        raise NotConvertible("it is asynchronous, or has dynamic outputs")
    call = partial(_call, function, op, resources)
    run = recording.record(call)
    outputs = run.result if isinstance(run.result, list) else [run.result]
    if run.effects:
        raise NotConvertible(run.effects[0])
    if not all(map(_carries_no_data, outputs)):
        raise NotConvertible("it hands data to an I/O manager")
    if run.conditions:
        step.when = _gate(run, recording.record(call, has_data=False), op)
    elif not run.sql:
        raise NotConvertible("it sends no SQL, so whatever it does is Python")
    if sum(not each.is_required for each in op.output_defs) > 1:
        raise NotConvertible("it chooses among several outputs")
    run.give(step)


def _carries_no_data(output: object) -> bool:
    plain = output is None or isinstance(output, MaterializeResult | AssetMaterialization)
    return plain or (isinstance(output, Output) and output.value is None)


def _gate(full: recording.Recording, empty: recording.Recording, op: OpDefinition) -> str:
    stops = empty.result == [] and not any(each.is_required for each in op.output_defs)
    if len(full.conditions) > 1 or empty.sql or empty.effects or not stops:
        raise NotConvertible(
            "it asks whether a stream has data, and does not simply stop the job's branch if not"
        )
    return full.conditions[0]


def _read_component(component: Any, load_context: Any, step: FlowStep) -> None:
    if type(component).execute is not SqlComponent.execute:
        raise NotConvertible(f"{type(component).__name__} runs Python of its own")
    run = recording.record(
        lambda: (
            Snowflake(component.connection).get_connection(),
            component.get_sql_content(_Context({}), load_context),
        )
    )
    if run.effects:
        raise NotConvertible(run.effects[0])
    step.sql, step.context, step.autocommit = [run.result[1]], run.context, run.autocommit
    step.set_session(run.parameters)
    step.notes.append(exact("SQL component"))


def _call(function: Any, op: OpDefinition, resources: Mapping[str, Any]) -> Any:
    context, arguments = _Context(resources), dict[str, Any]()
    for index, name in enumerate(inspect.signature(function).parameters):
        if index == 0 and name in ("context", "_context", "context_", "_"):
            arguments[name] = context
        elif name in op.required_resource_keys:
            arguments[name] = getattr(context.resources, name)
        else:
            arguments[name] = recording.Withheld(
                "its run's config" if name == "config" else f"the data of its input {name}"
            )
    return function(**arguments)


class _Context:
    def __init__(self, resources: Mapping[str, Any]) -> None:
        self.resources, self.log = _Resources(resources), logging.Logger("recorded", logging.CRITICAL + 1)
        self.run_id = str(Mark("the run's id, which a task does not have"))

    def add_output_metadata(self, *_: object, **__: object) -> None:
        pass

    log_event = add_asset_metadata = add_output_metadata

    def __getattr__(self, name: str) -> Any:
        return refuse(f"context.{name}")


class _Resources:
    def __init__(self, definitions: Mapping[str, Any]) -> None:
        self._definitions = definitions

    def __getattr__(self, key: str) -> Any:
        resource = self._definitions.get(key)
        kind = type(resource)
        if isinstance(resource, ResourceDefinition):
            made_by = f"{resource.resource_fn.__module__} {resource.description}".lower()
            config = getattr(resource.config_schema, "resolve_config", lambda _: None)({})
            if "snowflake" in made_by:
                return Snowflake(config.value.get("config", {}) if config and config.success else {})
        elif isinstance(resource, Resource) and not isinstance(resource, SnowflakeResource):
            return recording.Withheld(f"the resource {key}")
        elif kind.__module__.startswith(("dagster_snowflake", "dagster_plugin")):
            return Snowflake(resource)
        elif "snowflake" in f"{key} {kind.__name__}".lower() or hasattr(kind, "get_connection"):
            return resource  # the user's own wrapper: the connector that it reaches is the recorder
        return recording.Withheld(f"the resource {key}")

"""The SQL of one op: a component's as it is written, and any other's by recording."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dagster as dg
from dagster import OpDefinition, ResourceDefinition
from dagster._config import process_config
from dagster.components.lib.sql_component.sql_component import SqlComponent

from dagster_plugin.importer.schedules import Partition
from dagster_plugin.loading.absent import Resource, Snowflake, SnowflakeResource
from flake_orch.migrate.flows.dates import for_python
from flake_orch.migrate.flows.flow import FlowStep
from flake_orch.migrate.recording.recorder import Outcome, record, record_step
from flake_orch.migrate.recording.values import Data, Fails, Withheld, handed_on
from flake_orch.migrate.report import changed, exact
from flake_orch.usercode.marks import Mark, NotConvertible
from flake_orch.usercode.modules import is_users
from flake_orch.usercode.sandbox import refuse
from flake_orch.usercode.stand_ins import ENVIRONMENT, LoadContext

_PLAIN_MANAGERS = ("default_job_io_manager", "fs_io_manager", "mem_io_manager")  # only hand values on


@dataclass
class Given:
    """What a run of its job gives an op."""

    job: dg.JobDefinition
    resources: Mapping[str, Any]
    run_config: Mapping[str, Any]
    config: Any = None  # the op's own part of that
    partition: Partition | None = None
    assets: dg.AssetsDefinition | None = None
    inputs: dict[str, Any] = field(default_factory=dict)  # those that are known
    below: dict[str, set[str]] = field(default_factory=dict)  # the steps that need each output


def read_op(op: OpDefinition, step: FlowStep, given: Given, may_run: bool) -> Any:
    """Returns what later steps get of its outputs, by name."""
    function = getattr(op.compute_fn, "decorated_fn", None)
    if function is None:
        raise NotConvertible("it is not made by a decorator, so it cannot be run alone")
    closure = inspect.getclosurevars(function).nonlocals
    if isinstance(component := closure.get("self"), SqlComponent):
        _read_component(component, closure["component_load_context"], step)
        return {}
    if not may_run:
        raise NotConvertible("it is Python; --record runs it, with no account, to see what SQL it sends")
    if inspect.iscoroutinefunction(function) or any(each.is_dynamic for each in op.output_defs):
        raise NotConvertible("it is asynchronous, or has dynamic outputs")
    run = record_step(partial(_call, function, op, given, step), step, set().union(*given.below.values()))
    for output in op.output_defs:
        if any(each.get(output.name) is not None for each in run.results):
            manager = given.resources.get(output.io_manager_key)
            made_by = getattr(getattr(manager, "resource_fn", None), "__name__", "")
            if not made_by.startswith(_PLAIN_MANAGERS) or (given.assets and not run.sends):
                raise NotConvertible("it hands data to an I/O manager")
            step.notes.append(changed("result", "what it returns is no longer kept"))
    made = {each.name: [r[each.name] for r in run.results if each.name in r] for each in op.output_defs}
    return {name: handed_on(each, "the data of one of its inputs") for name, each in made.items() if each}


def _read_component(component: Any, load_context: Any, step: FlowStep) -> None:
    if type(component).execute is not SqlComponent.execute:
        raise NotConvertible(f"{type(component).__name__} runs Python of its own")

    def read() -> Outcome:
        session = Snowflake(component.connection).connect()
        return Outcome((session, component.get_sql_content(_Context(), load_context)))

    session, sql = record(read).results[0]
    step.sql, step.context, step.autocommit = [sql], session.settings[0], session.transactions.autocommit
    step.set_session(session.settings[1])
    step.notes.append(exact("SQL component"))


def _call(function: Any, op: OpDefinition, given: Given, step: FlowStep) -> Outcome:
    """Dagster tears resources down in the same way whether or not the op failed."""
    with closing(ExitStack()) as teardown:
        return _compute(function, op, given, _RunContext(op, given, step, teardown))


def _compute(function: Any, op: OpDefinition, given: Given, context: _RunContext) -> Outcome:
    arguments: dict[str, Any] = {}
    for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        if index == 0 and name in ("context", "_context", "context_", "_"):
            arguments[name] = context
        elif name in op.required_resource_keys:
            arguments[name] = getattr(context.resources, name)
        elif name == "config":
            kind = op.compute_fn.get_config_arg().annotation  # type: ignore[union-attr]
            structured = isinstance(kind, type) and issubclass(kind, dg.Config)
            arguments[name] = kind(**context.op_config) if structured else context.op_config
        elif name in given.inputs:
            arguments[name] = for_python(given.inputs[name])
        else:
            arguments[name] = Data(f"the data of its input {parameter.name}").or_none()
    made = function(**arguments)
    outputs = _outputs(
        list(made) if inspect.isgenerator(made) else made, inspect.isgenerator(made), op, given
    )
    missing = (each.name for each in op.output_defs if not (each.is_required or each.name in outputs))
    return Outcome(outputs, frozenset().union(*(given.below.get(name, ()) for name in missing)))


def _outputs(made: Any, yielded: bool, op: OpDefinition, given: Given) -> dict[str, Any]:
    names = [each.name for each in op.output_defs]
    events = (dg.Output, dg.MaterializeResult, dg.AssetCheckResult)
    if not yielded:
        made = (
            list(made) if isinstance(made, tuple) and not isinstance(made, events) and names[1:] else [made]
        )
    found: dict[str, Any] = {}
    for name, each in zip([*names, *[""] * len(made)], made, strict=False):
        if isinstance(each, dg.Output):
            found[each.output_name if yielded else name] = each.value
        elif isinstance(each, dg.MaterializeResult | dg.AssetCheckResult) and given.assets:
            found |= _reported(each, given.assets)
        elif not yielded:
            found[name] = each
    return found


def _reported(result: Any, assets: dg.AssetsDefinition) -> dict[str, Any]:
    """A check that blocks fails its step. Any other only shows in Dagster."""
    if isinstance(result, dg.MaterializeResult):
        keys = assets.keys_by_output_name
        value = getattr(result, "value", None)
        value = None if isinstance(value, type) else value  # Dagster's sign for no value
        found = {name: value for name, key in keys.items() if result.asset_key in (None, key)}
        return found | {k: v for each in result.check_results for k, v in _reported(each, assets).items()}
    specs = {
        name: spec
        for name, spec in assets.check_specs_by_output_name.items()
        if result.check_name in (None, spec.name) and result.asset_key in (None, spec.asset_key)
    }
    for spec in specs.values():
        if spec.blocking and not result.passed and result.severity is dg.AssetCheckSeverity.ERROR:
            raise Fails(f"the check {spec.name} failed")
    return dict.fromkeys(specs)


class _Context:
    log = logging.getLogger("recorded")

    def __init__(self, **known: Any) -> None:
        vars(self).update(known)

    def add_output_metadata(self, *_: object, **__: object) -> None:
        pass

    log_event = add_asset_metadata = add_output_metadata

    def __getattr__(self, name: str) -> Any:
        return refuse(f"context.{name}")


class _RunContext(_Context):
    def __init__(self, op: OpDefinition, given: Given, step: FlowStep, teardown: ExitStack) -> None:
        self.resources, self.op_def, self.job_name = _Resources(given, teardown), op, given.job.name
        self._given, self._step, self.op_execution_context = given, step, self
        self.run_id = str(Mark("the run's id, which a task does not have"))
        self.run = _Context(run_id=self.run_id, job_name=self.job_name)
        self.has_partition_key = bool(given.partition)
        if partition := given.partition:
            self.partition_key, self.partition_time_window = for_python(partition.key), partition.window
            self.asset_partition_key_for_output = lambda *_: self.partition_key
            self.asset_partitions_time_window_for_output = lambda *_: partition.window
        if assets := given.assets:
            self.assets_def, self.selected_asset_keys = assets, assets.keys
            self.selected_output_names = {*assets.keys_by_output_name, *assets.check_specs_by_output_name}
            if len(assets.keys) == 1:
                self.asset_key = assets.key

    @property
    def op_config(self) -> Any:
        self._step.notes.append(
            changed("config", "its values are written into the SQL, and a run cannot give others")
        )
        return _configured(self.op_def, self._given.config, "its run's config")


def _configured(definition: Any, config: Any, what: str) -> Any:
    """With its defaults."""
    given = {} if config is None else {"config": for_python(config)}
    shape = dg.Shape({"config": definition.config_schema.as_field()})  # type: ignore[no-untyped-call]
    found = process_config(shape, given)
    found = definition.apply_config_mapping(found.value) if found.success else found
    return (found.value or {}).get("config") if found.success else refuse(what)


class _Resources:
    def __init__(self, given: Given, teardown: ExitStack) -> None:
        self._definitions, self._configs = given.resources, given.run_config.get("resources") or {}
        self._teardown = teardown

    def __getattr__(self, key: str) -> Any:
        return vars(self).setdefault(key, self._made(key))

    def _made(self, key: str) -> Any:
        resource = self._definitions.get(key)
        kind, config = type(resource), (self._configs.get(key) or {}).get("config") or {}
        if isinstance(resource, ResourceDefinition):
            made_by = f"{resource.resource_fn.__module__} {resource.description}".lower()
            own = getattr(resource.config_schema, "resolve_config", lambda _: None)({})
            code = getattr(inspect.unwrap(resource.resource_fn), "__code__", None)
            if code and is_users(code.co_filename):
                return self._by_function(key, resource, config or None)
            if "snowflake" in made_by:
                return Snowflake(own.value.get("config", {}) if own and own.success else {}, config)
        elif isinstance(resource, Resource) and not isinstance(resource, SnowflakeResource):
            return Withheld(f"the resource {key}")
        elif kind.__module__.startswith(("dagster_snowflake", "dagster_plugin")):
            return Snowflake(resource, config)
        elif isinstance(resource, dg.ConfigurableResource) and not config:
            return _own(resource, self._teardown)  # the connector that it reaches is the recorder
        elif not config and (
            "snowflake" in f"{key} {kind.__name__}".lower() or hasattr(kind, "get_connection")
        ):
            return resource
        return Withheld(f"the resource {key}")

    def _by_function(self, key: str, resource: Any, config: Any) -> Any:
        context = _Context(
            resources=self, resource_config=_configured(resource, config, f"the config of {key}")
        )
        made = resource.resource_fn(*[context][: len(inspect.signature(resource.resource_fn).parameters)])
        made = contextmanager(lambda: made)() if inspect.isgenerator(made) else made
        wraps_generator = type(made).__module__ == "contextlib"
        return self._teardown.enter_context(made) if wraps_generator else made


def _own(resource: Any, teardown: ExitStack) -> Any:
    """A user's resource as a run has it: with its variables, and with the resources inside it."""
    fields = {}
    for name, value in resource:
        if isinstance(value, dg.EnvVar):
            fields[name] = LoadContext.current.value(ENVIRONMENT, value.env_var_name)
        elif type(value).__module__.startswith(("dagster_snowflake", "dagster_plugin")):
            stands_in = isinstance(value, Resource) and not isinstance(value, SnowflakeResource)
            fields[name] = Withheld(f"the resource {name}") if stands_in else Snowflake(value)
        elif isinstance(value, dg.ConfigurableResource):
            fields[name] = _own(value, teardown)
    return teardown.enter_context(resource.model_copy(update=fields).yield_for_execution(_Context()))

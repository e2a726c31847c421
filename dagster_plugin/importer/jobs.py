"""A repository's jobs as flows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from dagster import GraphDefinition, JobDefinition, OpDefinition, RepositoryDefinition

from dagster_plugin.importer.ops import Given, read_op
from dagster_plugin.importer.schedules import Partition, read_schedule
from dagster_plugin.jobs.job import translation_of
from dagster_plugin.loading import absent
from flake_orch.migrate.flows.flow import Flow, FlowStep, own_graph
from flake_orch.migrate.report import changed, exact
from flake_orch.usercode.marks import NotConvertible

_ALL_ASSETS = "__ASSET_JOB"


def flows_of(repository: RepositoryDefinition, file: Path, record: bool, first: bool) -> Iterator[Flow]:
    """Assets that no job selects form one more flow."""
    in_jobs: set[str] = set()
    loose = "assets" if first else f"{file.parent.name}_{file.stem}_assets"
    for job in sorted(repository.get_all_jobs(), key=lambda job: job.name == _ALL_ASSETS):
        if translation := translation_of(job):
            graph = own_graph(translation.graph, translation.options)
            lost = [changed("callbacks", "on_error and on_success are not called")]
            notifies = translation.on_error or translation.on_success
            yield Flow("job", job.name, file, graphs=[graph], notes=lost if notifies else [])
            continue
        implicit = job.name == _ALL_ASSETS
        nodes = [
            n for n in job.graph.nodes if not _ours(n.definition) and not (implicit and n.name in in_jobs)
        ]
        nodes.sort(key=lambda node: node.name)
        in_jobs.update(node.name for node in nodes if job.is_asset_job)
        if nodes:
            flow = Flow(
                "job", loose if implicit else job.name, file, comment=None if implicit else job.description
            )
            names, config = {node.name for node in nodes}, job.run_config or {}
            try:
                config = _read_trigger(repository, job, names, flow) or config
            except NotConvertible as error:
                flow.trigger_obstacle = str(error)
            resources = {**job.resource_defs, **repository.get_top_level_resources()}
            resources |= {} if job.is_asset_job else _own_resources(job)
            flow.steps = _steps(job, names, {k: _given(v) for k, v in resources.items()}, config, record)
            yield flow


def _ours(definition: Any) -> bool:
    """Such as the check of a stream's staleness, which is no part of the pipeline."""
    function = getattr(getattr(definition, "compute_fn", None), "decorated_fn", None)
    module = getattr(function, "__module__", "")
    return module.startswith("dagster_plugin.") and module != absent.__name__


def _given(resource: Any) -> Any:
    """The object that the user made, if the definition wraps one."""
    return getattr(resource.resource_fn, "__self__", resource)


def _own_resources(job: JobDefinition) -> dict[str, Any]:
    """A job's own resource comes before the repository's, unless it is still to be configured."""
    return {
        key: each
        for key, each in job.resource_defs.items()
        if _given(each) is not each or hasattr(each.config_schema, "resolve_config")
    }


def _ops(graph: Any, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    """Each op, as the nodes that lead to it through nested graphs. They come after those that they need."""
    for node in graph.nodes_in_topological_order:
        if isinstance(node.definition, OpDefinition):
            yield (*path, node)
        else:
            yield from _ops(node.definition, (*path, node))


def _sources(job: JobDefinition, path: tuple[Any, ...], name: str) -> list[tuple[str, str]]:
    """The steps, and their outputs, that an input of the last node in `path` waits for."""
    *outer, node = path
    graph = outer[-1].definition if outer else job.graph
    given = next((v for k, v in graph.dependencies.items() if (k.alias or k.name) == node.name), {})
    found = []
    for each in given[name].get_node_dependencies() if name in given else ():
        inner, output = [*outer, graph.node_named(each.node)], each.output
        while isinstance(holder := inner[-1].definition, GraphDefinition):
            source = holder.get_output_mapping(output).maps_from
            inner, output = [*inner, holder.node_named(source.node_name)], source.output_name
        found.append((_id(inner), output))
    for mapping in graph.input_mappings if outer else ():
        if (mapping.maps_to.node_name, mapping.maps_to.input_name) == (node.name, name):
            found += _sources(job, tuple(outer), mapping.graph_input_name)
    return found


def _id(path: Any) -> str:
    return ".".join(node.name for node in path)


def _steps(
    job: JobDefinition, names: set[str], resources: dict[str, Any], config: Mapping[str, Any], record: bool
) -> list[FlowStep]:
    paths = {_id(path): path for path in _ops(job.graph) if path[0].name in names}
    inputs = {
        key: {name: _sources(job, path, name) for name in path[-1].definition.input_dict}
        for key, path in paths.items()
    }
    below: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for key, sources in ((step, each) for step in inputs for each in inputs[step].values()):
        for source, output in sources if len(sources) == 1 else ():
            below[source][output].add(key)
    steps, outputs = [], dict[str, Any]()
    for key, path in paths.items():
        sources = [each for found in inputs[key].values() for each in found if each[0] in paths]
        steps.append(step := FlowStep(key, sorted({source for source, _ in sources})))
        given = Given(job, resources, config, below=below[key])
        for name, found in inputs[key].items():
            known = outputs.get(found[0][0]) if len(found) == 1 else None
            if isinstance(known, dict) and found[0][1] in known:
                given.inputs[name] = known[found[0][1]]
        try:
            joined = (each for found in inputs[key].values() if len(found) > 1 for each in found)
            if any(_optional(paths, *each) for each in joined if not job.is_asset_job):
                raise NotConvertible("it joins outputs that may be missing")
            outputs[key] = _read_step(path, step, given, record)
        except NotConvertible as error:
            step.obstacle = str(error)
    return sorted(steps, key=lambda step: step.id)


def _optional(paths: Mapping[str, Any], step: str, output: str) -> bool:
    return not paths[step][-1].definition.output_def_named(output).is_required


def _read_step(path: tuple[Any, ...], step: FlowStep, given: Given, record: bool) -> Any:
    job, node, own = given.job, path[-1], given.run_config
    for each in path:
        own = (own.get("ops") or {}).get(each.name) or {}
    if any(each.definition.has_config_mapping for each in path[:-1]) or own.get("inputs"):
        raise NotConvertible("its graph maps its config, or its run gives it inputs")
    given.config, partitions = own.get("config"), job.partitions_def
    if job.is_asset_job:
        every = job.asset_layer.asset_graph.assets_defs
        assets = next(each for each in every if each.is_executable and each.node_def is path[0].definition)
        given.assets, partitions = assets if len(path) == 1 else None, assets.partitions_def
        given.resources = {**given.resources, **{k: _given(v) for k, v in assets.resource_defs.items()}}
    if partitions:
        given.partition = Partition(partitions)
        step.interval_start = given.partition.interval_start
        how = "a run takes the last one that is complete, or the one that starts at CONFIG's logical_date"
        step.notes.append(changed("partitions", how))
    outputs = read_op(node.definition, step, given, record)
    policy = node.retry_policy or node.definition.retry_policy or job.op_retry_policy
    step.retries = policy.max_retries if policy else 0
    step.notes += [changed("hooks", "they are not called")] if node.hook_defs or job.hook_defs else []
    step.notes += [changed("pool", "no pool limits it")] if node.definition.pool else []
    if given.assets and not all(each.blocking for each in given.assets.check_specs):
        step.notes.append(changed("asset check", "it does not block, so its result is no longer kept"))
    return outputs


def _read_trigger(
    repository: RepositoryDefinition, job: JobDefinition, steps: set[str], flow: Flow
) -> Mapping[str, Any]:
    """Returns the config that it gives each run."""
    schedules = [each for each in repository.schedule_defs if each.job_name == job.name]
    sensors = [each.name for each in repository.sensor_defs if job.name in (t.job_name for t in each.targets)]
    assets = (job.asset_layer.asset_graph.get(key) for key in job.asset_layer.executable_asset_keys)
    if any(each.automation_condition and each.assets_def.node_def.name in steps for each in assets):
        raise NotConvertible("an automation condition starts its assets")
    if sensors:
        raise NotConvertible(f"the sensor {sensors[0]} starts it, and that is Python")
    if not schedules:
        flow.notes.append(exact("schedule"))
        return {}
    if len(schedules) > 1:
        raise NotConvertible("it has several schedules, and a task has one")
    config = read_schedule(schedules[0], job, flow)
    flow.notes += [
        changed(tag, "a task has no such setting") for tag in job.tags if tag.startswith("dagster/")
    ]
    return config

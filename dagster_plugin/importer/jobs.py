"""A repository's jobs as flows."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dagster import JobDefinition, OpDefinition, RepositoryDefinition, ScheduleDefinition

from dagster_plugin.importer.ops import read_op
from dagster_plugin.jobs.job import translation_of
from dagster_plugin.loading import absent
from flake_orch.migrate.flows.flow import Flow, FlowStep, own_graph
from flake_orch.migrate.flows.schedules import cron_schedule
from flake_orch.migrate.report import changed, exact
from flake_orch.usercode.marks import NotConvertible

_ALL_ASSETS = "__ASSET_JOB"
_WAYS_OUT = (ast.Return, ast.Raise, ast.Yield, ast.YieldFrom)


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
            resources = {**job.resource_defs, **repository.get_top_level_resources()}
            upstream, names = _upstream(job), {node.name for node in nodes}
            for node in nodes:
                step = FlowStep(node.name, sorted(upstream.get(node.name, set()) & names))
                flow.steps.append(
                    _read_step(job, node, step, {k: _given(v) for k, v in resources.items()}, record)
                )
            try:
                _read_trigger(repository, job, flow)
            except NotConvertible as error:
                flow.trigger_obstacle = str(error)
            yield flow


def _ours(definition: Any) -> bool:
    """Such as the check of a stream's staleness, which is no part of the pipeline."""
    function = getattr(getattr(definition, "compute_fn", None), "decorated_fn", None)
    module = getattr(function, "__module__", "")
    return module.startswith("dagster_plugin.") and module != absent.__name__


def _given(resource: Any) -> Any:
    """The object that the user made, if the definition wraps one."""
    return getattr(resource.resource_fn, "__self__", resource)


def _upstream(job: JobDefinition) -> dict[str, set[str]]:
    return {
        node.alias or node.name: {
            each.node for given in inputs.values() for each in given.get_node_dependencies()
        }
        for node, inputs in job.graph.dependencies.items()
    }


def _read_step(
    job: JobDefinition, node: Any, step: FlowStep, resources: dict[str, Any], record: bool
) -> FlowStep:
    try:
        if not isinstance(op := node.definition, OpDefinition):
            raise NotConvertible("it is a nested graph; use its ops in the job itself")
        if job.partitions_def:
            raise NotConvertible("it is partitioned, and a task has no partitions")
        read_op(op, step, resources, record)
    except NotConvertible as error:
        step.obstacle = str(error)
        return step
    policy = node.retry_policy or op.retry_policy or job.op_retry_policy
    step.retries = policy.max_retries if policy else 0
    step.notes += [changed("hooks", "they are not called")] if node.hook_defs or job.hook_defs else []
    step.notes += [changed("pool", "no pool limits it")] if op.pool else []
    return step


def _read_trigger(repository: RepositoryDefinition, job: JobDefinition, flow: Flow) -> None:
    schedules = [each for each in repository.schedule_defs if each.job_name == job.name]
    sensors = [each.name for each in repository.sensor_defs if job.name in (t.job_name for t in each.targets)]
    graph, steps = job.asset_layer.asset_graph, {step.id for step in flow.steps}
    assets = (graph.get(key) for key in job.asset_layer.executable_asset_keys)
    if any(each.automation_condition and each.assets_def.node_def.name in steps for each in assets):
        raise NotConvertible("an automation condition starts its assets")
    if sensors:
        raise NotConvertible(f"the sensor {sensors[0]} starts it, and that is Python")
    if not schedules:
        flow.notes.append(exact("schedule"))
        return
    schedule = schedules[0]
    if len(schedules) > 1 or not isinstance(schedule.cron_schedule, str):
        raise NotConvertible("it has several schedules, and a task has one")
    if _may_skip(schedule):
        raise NotConvertible(f"Python decides whether a tick of {schedule.name} starts a run")
    flow.schedule, note = cron_schedule(schedule.cron_schedule, schedule.execution_timezone or "UTC")
    flow.notes += [
        note,
        *(changed(tag, "a task has no such setting") for tag in job.tags if tag.startswith("dagster/")),
    ]


def _may_skip(schedule: Any) -> bool:
    """Whether any function of the user's, among those that Dagster has wrapped, could decide so."""
    pending, gates = [schedule], []
    for each in pending:
        function = getattr(each, "wrapped_fn", each)
        if isinstance(each, ScheduleDefinition):  # a repository's copy reaches the original by a closure
            gates.append(getattr(each, "_should_execute", None))
            inside = [each._execution_fn, gates[-1]]
        elif not inspect.isfunction(function):
            continue
        elif function.__module__.startswith("dagster."):
            names = inspect.getclosurevars(function).nonlocals
            gates.append(names.get("should_execute"))
            inside = [value for name, value in names.items() if name not in ("tags_fn", "run_config_fn")]
        elif function in gates or not _asks_for_one_run(function):
            return True
        else:
            continue
        pending += [inner for inner in inside if inner not in pending]
    return False


def _asks_for_one_run(function: Any) -> bool:
    """Whether it goes straight to its end, and there gives a RunRequest or a run's config."""
    lines, _ = inspect.findsource(function)
    found = [
        node
        for node in ast.walk(ast.parse("".join(lines)))
        if isinstance(node, ast.FunctionDef | ast.Lambda)
        and [*getattr(node, "decorator_list", ()), node][0].lineno == function.__code__.co_firstlineno
    ]
    if len(found) != 1:
        return False
    body = found[0].body
    steps: list[ast.stmt] = body if isinstance(body, list) else [ast.Return(body)]
    *before, last = steps
    if isinstance(last, ast.Try):  # what it does about an error is left out, as in an op
        *before, last = *before, *last.body
    if any(isinstance(node, _WAYS_OUT) for each in before for node in ast.walk(each)):
        return False
    giving = last.value if isinstance(last, ast.Expr) else last
    given = giving.value if isinstance(giving, ast.Return | ast.Yield) else None
    if isinstance(given, ast.Name) and before and isinstance(before[-1], ast.Assign):
        given = before[-1].value if ast.unparse(before[-1].targets[0]) == given.id else None
    made = ast.unparse(given.func).rpartition(".")[2] if isinstance(given, ast.Call) else None
    return isinstance(given, ast.Dict) or made in ("RunRequest", "RunConfig", "dict")

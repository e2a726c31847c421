"""Faults of the pipeline itself, which it would have on any scheduler."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from flake_orch.harness.finding import NEVER_CONSUMED, Finding
from flake_orch.harness.findings.flow import is_stubbed
from flake_orch.harness.findings.races import races
from flake_orch.harness.findings.task_errors import task_errors
from flake_orch.harness.scenario import Control, Scenario, span
from flake_orch.harness.trace import SUCCEEDED, Trace
from flake_orch.harness.verdict import NATIVE
from flake_orch.model import Name, Project
from flake_orch.sql.references import Resolver

_USE_DML = "only committed DML consumes a stream; a SELECT does not (S-CONSUME-1)"
_KEEP_FRESH = "consume it more often, or raise MAX_DATA_EXTENSION_TIME_IN_DAYS (S-STALE-1)"


def findings(project: Project, scenario: Scenario, native: Trace, resolver: Resolver) -> list[Finding]:
    found = list(task_errors(project, scenario, native, resolver))
    # After a gap in the emulator, the data proves nothing.
    if native.complete and not native.gaps:
        found += _never_consumed(project, native, resolver)
        found += _stale(project, scenario, native, resolver)
        if not (scenario.generated and scenario.tasks):
            found += races(project, scenario, resolver)
    once = {each.identity: each for each in reversed(found)}
    return [with_acceptance(project, each) for each in reversed(once.values())]


def with_acceptance(project: Project, finding: Finding) -> Finding:
    entry = project.settings.accepted(finding.kind, *finding.objects)
    return replace(finding, accepted=entry.reason) if entry else finding


def _never_consumed(project: Project, native: Trace, resolver: Resolver) -> Iterator[Finding]:
    moved: dict[Name, list[float]] = defaultdict(list)
    for write in native.writes:
        for batch in write.batches:
            if write.committed is not None:
                bisect.insort(moved[batch.stream], write.committed)
    headers = (step.header for task in project.tasks for step in resolver.task(task).steps)
    recreated = {header.name[-1] for header in headers if header[:2] == ("CREATE", "STREAM")}
    starts: dict[Name, list[float]] = defaultdict(list)
    for run in (run for graph in native.graph_runs for run in graph.runs):
        starts[run.task].append(run.start)
    seen = {graph.root.name for graph in project.graphs if not is_stubbed(project, resolver, graph)}
    succeeded = (graph for graph in native.graph_runs if graph.state == SUCCEEDED and graph.root in seen)
    for graph, run in ((g, run) for g in succeeded for run in g.runs):
        for stream in project.task(run.task).when_streams if run.state == SUCCEEDED else ():
            # Any task may do the consuming, as long as it is before this one's WHEN is asked again.
            until = max(_first(starts[run.task], run.end), graph.end)
            consumed = _first(moved[stream], run.start)
            in_time = consumed <= until and consumed < math.inf
            if native.pending(stream, run.start) and not in_time and stream.name not in recreated:
                message = (
                    f"{run.task} ran at {span(run.start)} because {stream} had data, and left it pending"
                )
                yield Finding(NEVER_CONSUMED, message, (run.task, stream), _USE_DML)


def _first(instants: list[float], since: float) -> float:
    index = bisect.bisect_left(instants, since)
    return instants[index] if index < len(instants) else math.inf


def _stale(project: Project, scenario: Scenario, native: Trace, resolver: Resolver) -> Iterator[Finding]:
    streams = native.stale
    if scenario.generated:  # only what went stale although its consumer was left to do its work
        hindered = {e.action.root for e in scenario.events if isinstance(e.action, Control)}
        hindered |= {project.graph(each.task).root.name for each in native.executions if each.caused}
        working = (
            task for graph in project.graphs if graph.root.name not in hindered for task in graph.tasks
        )
        consumed = {stream for task in working for stream in resolver.task(task).consumed}
        streams = [stream for stream in streams if stream in consumed]
    stubbed = (graph for graph in project.graphs if is_stubbed(project, resolver, graph))
    for stream in () if streams and any(stubbed) else streams:  # a body that we did not run may consume it
        message = f"{stream} has gone stale by the end, and its pending changes are lost"
        yield Finding("stale", message, (stream,), _KEEP_FRESH)


def expectations(project: Project, traces: Mapping[str, Trace]) -> list[Finding]:
    backends, native = defaultdict(list), traces[NATIVE]
    for name, trace in traces.items() if native.complete and not native.gaps else ():
        for problem in () if trace.gaps else trace.unmet:
            backends[problem].append(name)
    found = (Finding("expectation", f"{what} ({', '.join(names)})") for what, names in backends.items())
    return [with_acceptance(project, each) for each in dict.fromkeys(found)]

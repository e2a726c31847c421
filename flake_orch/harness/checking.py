"""The main job: play scenarios natively and on orchestrators, and judge the traces."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.harness.backend import Backend
from flake_orch.harness.compare import compare
from flake_orch.harness.compare.coverage import ASSUMED, coverage, exercised, succeeded
from flake_orch.harness.findings import findings
from flake_orch.harness.findings.experiments import experiment
from flake_orch.harness.inputs.sources import feeds
from flake_orch.harness.play.native import run_native
from flake_orch.harness.report import Report
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.scenarios.file import read_scenario
from flake_orch.harness.scenarios.generate import standard_scenarios
from flake_orch.harness.trace import SKIPPED, Trace
from flake_orch.harness.verdict import NATIVE, Outcome
from flake_orch.model import Project
from flake_orch.runtime.decisions import reachable
from flake_orch.sql.references import Resolver

Scenarios = Iterable[Scenario | str | Path] | None
Adjust = Callable[[list[Scenario]], list[Scenario]]
Progress = Callable[[str], object]


def check(
    project: Project,
    scenarios: Scenarios = None,
    on: Iterable[str | Backend] = ("airflow", "dagster"),
    *,
    user_code: Mapping[str, Path] | None = None,
    explore: int = 0,
    seed: int = 0,
    progress: Progress | None = None,
    adjust: Adjust = list,
    experiments: bool = True,
) -> Report:
    """Compare each orchestrator with native tasks. `user_code` replaces our translation, by orchestrator.

    Without `scenarios`, the project's `scenarios/*.yaml` are used, or else a standard set is made.
    `explore` tries that many random ones as well, and adds the smallest that shows a new fault.
    `adjust` may change the scenarios, wherever they came from, before they are played.
    """
    with ExitStack() as stack:
        backends = [stack.enter_context(Backend(each)) if isinstance(each, str) else each for each in on]
        checker = Checker(project, backends, user_code, progress)
        report = checker.report(scenarios, adjust, experiments)
        if explore and report.outcomes:
            from flake_orch.harness.scenarios.explore import search

            sources = feeds(project, checker.resolver)
            report.explored = search(
                project, sources, lambda each: checker.play([each])[0], explore, seed, report.outcomes
            )
            report.outcomes += filter(None, [report.explored])
        return report


def simulate(project: Project, scenarios: Scenarios = None) -> Report:
    """The native run alone."""
    return check(project, scenarios, ())


def scenario_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix.lower() in (".yaml", ".yml"))


class Checker:
    def __init__(
        self,
        project: Project,
        backends: Sequence[Backend],
        user_code: Mapping[str, Path] | None = None,
        progress: Progress | None = None,
    ) -> None:
        project.require_valid()
        self.project, self.backends, self.user_code = project, backends, user_code or {}
        self.progress = progress or (lambda _: None)
        self.resolver = Resolver(project)
        for backend in backends if project.graphs else ():
            backend.prepare(project, self.user_code.get(backend.name))

    def report(self, given: Scenarios = None, adjust: Adjust = list, experiments: bool = True) -> Report:
        try:
            scenarios = adjust(self._scenarios(given))
        except Unsupported as error:
            return self.summary([], [str(error)])
        outcomes = self.play(scenarios)
        unknown = self._unexercised(outcomes) if all(each.generated for each in scenarios) else []
        report = self.summary(list(outcomes), unknown)
        if experiments and self.project.graphs:
            sources = None if given else feeds(self.project, self.resolver)
            report.outcomes += experiment(self.project, self.resolver, outcomes, sources, self.progress)
        return report

    def summary(self, outcomes: list[Outcome], unknown: list[str]) -> Report:
        names = [NATIVE, *(backend.name for backend in self.backends)]
        return Report(self.project, names, outcomes, coverage(self.project, outcomes), unknown)

    def _scenarios(self, given: Scenarios) -> list[Scenario]:
        project = self.project
        own = [Path(os.path.relpath(project.root / "scenarios"))] if project.root else []
        chosen: list[Scenario | str | Path] = list(given or ()) or [
            folder for folder in own if folder.is_dir()
        ]
        found: list[Scenario] = []
        for each in chosen:
            if isinstance(each, Scenario):
                found.append(each)
            else:
                found += [
                    read_scenario(path, project)
                    for path in (scenario_files(Path(each)) if Path(each).is_dir() else [each])
                ]
        if given and not found:
            raise FlakeOrchError(f"there is no .yaml file in {', '.join(map(str, chosen))}")
        if found or not project.graphs:
            return found
        return standard_scenarios(project, feeds(project, self.resolver), self.resolver)

    def play(self, scenarios: Sequence[Scenario]) -> list[Outcome]:
        backends = self.backends if self.project.graphs else ()
        for backend in backends:
            backend.play(scenarios)
        natives = []
        for scenario in scenarios:  # while the orchestrators start
            self.progress(f"{scenario.name}: {NATIVE}")
            natives.append(run_native(self.project, scenario))
        outcomes = []
        for scenario, native in zip(scenarios, natives, strict=True):
            traces = {NATIVE: native}
            for backend in backends:
                self.progress(f"{scenario.name}: {backend.name}")
                traces[backend.name] = backend.receive()
            outcomes.append(self._judge(scenario, traces))
        return outcomes

    def _judge(self, scenario: Scenario, traces: dict[str, Trace]) -> Outcome:
        project, native = self.project, traces[NATIVE]
        outcome = Outcome(scenario, traces, findings=findings(project, scenario, traces, self.resolver))
        outcome.unknown += native.gaps
        for name, trace in list(traces.items())[1:]:
            outcome.unknown += [f"{name}: {gap}" for gap in trace.gaps if gap not in native.gaps]
            # SQL that only one side could not emulate would show as differences that are not real.
            unemulated = [
                {e.task for e in each.executions if e.errno == Unsupported.ERRNO} for each in (native, trace)
            ]
            if native.complete and trace.complete and unemulated[0] == unemulated[1]:
                outcome.differences += compare(
                    project, scenario, native, trace, name, name not in self.user_code
                )
        due = any(
            run.state != SKIPPED or not project.task(run.root).is_triggered for run in native.graph_runs
        )
        if native.complete and not due and not scenario.generated:
            outcome.unknown.append(f"no task was due in the scenario {scenario.name}")
        outcome.rules = exercised(project, scenario, native)
        outcome.assumptions = sorted(outcome.rules & ASSUMED)
        return outcome

    def _unexercised(self, outcomes: list[Outcome]) -> list[str]:
        """Generated scenarios vouch only for what they made happen."""
        if not self.project.graphs:
            return ["the files leave no task, so none was due"]
        tasks = [task for graph in self.project.graphs for task in reachable(graph)]
        ran = succeeded(outcomes)
        fed = {taken.batch.stream for each in outcomes for taken in each.traces[NATIVE].consumptions()}
        streams = dict.fromkeys(stream for task in tasks for stream in self.resolver.task(task).consumed)
        natives = [each.traces[NATIVE] for each in outcomes]
        # Some are named only as a body runs.
        streams |= dict.fromkeys(b.stream for native in natives for w in native.writes for b in w.batches)
        caught = {
            stream: f"; {each.task} caught an error: {' '.join(each.stumble.split())}"
            for each in (each for native in natives for each in native.executions)
            if each.stumble and not each.errno
            for stream in self.resolver.task(self.project.task(each.task)).consumed
        }
        return [
            *(
                f"{task.name} never succeeded in the generated scenarios"
                for task in tasks
                if task.name not in ran
            ),
            *(
                f"{stream} delivered no rows in the generated scenarios{caught.get(stream, '')}"
                for stream in streams
                if stream not in fed
            ),
        ]

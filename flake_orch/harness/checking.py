"""The main job: play scenarios natively and on orchestrators, and judge the traces."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.harness.backend import Backend
from flake_orch.harness.compare import compare
from flake_orch.harness.compare.coverage import ASSUMED, coverage, exercised
from flake_orch.harness.compare.starvation import Starvation
from flake_orch.harness.findings import expectations, findings
from flake_orch.harness.findings.experiments import experiment
from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.inputs.sources import Inputs
from flake_orch.harness.inputs.stand_ins import for_simulation
from flake_orch.harness.inputs.stand_ins.blame import rejects_rows
from flake_orch.harness.inputs.writers import Writer
from flake_orch.harness.play.branching import run_native_many
from flake_orch.harness.play.native import run_native
from flake_orch.harness.play.timetables import TIMETABLES
from flake_orch.harness.report import Report
from flake_orch.harness.scenario import Scenario
from flake_orch.harness.scenarios import extra
from flake_orch.harness.scenarios.file import read_scenario
from flake_orch.harness.scenarios.generate import affordable, standard_scenarios
from flake_orch.harness.scenarios.starved import for_starved
from flake_orch.harness.trace import SKIPPED, Trace
from flake_orch.harness.verdict import NATIVE, Outcome
from flake_orch.model import Project
from flake_orch.sql.references import Resolver

MAX_STARVED = 8  # tasks that get a scenario of their own
STARVED_BUDGET = 8000  # statements in all of those
Scenarios = Iterable[Scenario | str | Path] | None
Adjust = Callable[[list[Scenario]], list[Scenario]]
Progress = Callable[[str], object]


class Stage(str):
    """A text for `progress` that also says how many of the plays planned so far are done."""

    done: int
    due: int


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
    thorough: bool = False,
) -> Report:
    """Compare each orchestrator with native tasks. `user_code` replaces our translation, by orchestrator.

    Without `scenarios`, the project's `scenarios/*.yaml` are used, or else a standard set is made.
    `explore` tries that many random ones as well, and adds the smallest that shows a new fault.
    `adjust` may change the scenarios, wherever they came from, before they are played.
    Without `experiments`, lost and doubled changes are not looked for. With `thorough` they have no budget.
    """
    with ExitStack() as stack:
        backends = [stack.enter_context(Backend(each)) if isinstance(each, str) else each for each in on]
        scenarios = list(scenarios or ())
        checker = Checker(for_simulation(project, scenarios), backends, user_code, progress)
        report = checker.report(scenarios, adjust, experiments, thorough)
        if explore and report.outcomes:
            from flake_orch.harness.scenarios.explore import search

            report.explored = search(
                checker.project,
                checker.inputs.feeds,
                lambda each: checker.play([each])[0],
                explore,
                seed,
                report.outcomes,
            )
            report.outcomes += filter(None, [report.explored])
        return report


def simulate(project: Project, scenarios: Scenarios = None) -> Report:
    """The native run alone."""
    return check(project, scenarios, ())


def scenario_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.suffix.lower() in (".yaml", ".yml"))


def _written(project: Project, given: Scenarios) -> list[Scenario]:
    """Those given, or else the project's own."""
    own = [Path(os.path.relpath(project.root / "scenarios"))] if project.root else []
    chosen: list[Scenario | str | Path] = list(given or ()) or [folder for folder in own if folder.is_dir()]
    found: list[Scenario] = []
    for each in chosen:
        if isinstance(each, Scenario):
            found.append(each)
        else:
            paths = scenario_files(Path(each)) if Path(each).is_dir() else [Path(each)]
            found += [read_scenario(path, project) for path in paths]
    if given and not found:
        raise FlakeOrchError(f"there is no .yaml file in {', '.join(map(str, chosen))}")
    return found


class Checker:
    def __init__(
        self,
        project: Project,
        backends: Sequence[Backend],
        user_code: Mapping[str, Path] | None = None,
        progress: Progress | None = None,
    ) -> None:
        project = for_simulation(project)
        self.project, self.backends, self.user_code = project, backends, user_code or {}
        self.progress = progress or (lambda _: None)
        self.resolver = Resolver(project)
        self._done = self._due = 0
        self._remarks: list[str] = []
        self._unseen: list[str] = []
        self._cut: list[str] = []
        self._begun: list[tuple[Outcome, bool]] = []
        self._played: list[tuple[Scenario, Trace]] = []
        for backend in backends if project.graphs else ():
            backend.prepare(project, self.user_code.get(backend.name))

    @cached_property
    def inputs(self) -> Inputs:
        return extra.learnt_inputs(self.project, self.resolver, self._natively)

    def _natively(self, scenario: Scenario) -> Trace:
        """The trace is kept, since that scenario may well be chosen."""
        if not (trace := self._kept(scenario)):
            self._played.append((scenario, trace := run_native(self.project, scenario)))
        return trace

    def _kept(self, scenario: Scenario) -> Trace | None:
        return next((trace for each, trace in self._played if each == scenario), None)

    def report(
        self, given: Scenarios = None, adjust: Adjust = list, experiments: bool = True, thorough: bool = False
    ) -> Report:
        project, given = self.project, list(given or ())
        try:
            scenarios = adjust(self._scenarios(given, thorough))
            outcomes = self._begin(scenarios)
            generated = all(each.generated for each in scenarios)
            wanted = not given and (generated or self.user_code or experiments)
            inputs = self.inputs if project.graphs and wanted else None
            if inputs and generated:
                self._nourish(outcomes, adjust, math.inf if thorough else STARVED_BUDGET)
            if self.user_code:  # a mistake in it should not wait for the experiments
                self._collect()
            if inputs and self.user_code:
                self._tell_apart(outcomes, adjust)
            shown, left_out = list[Outcome](), list[str]()
            if experiments and project.graphs:
                feeds: list[Feed] | None = [*inputs.feeds] if inputs else None
                shown, left_out = experiment(project, self.resolver, outcomes, feeds, self.progress, thorough)
            self._collect()
        except Unsupported as error:
            return self.summary([], [str(error)])
        report = self.summary(outcomes, [])
        if generated and project.graphs:
            starvation = Starvation(project, self.resolver, self.inputs, outcomes, shown)
            for root, reason in starvation.reasons():
                report.doubt(root, reason)
            report.remarks += starvation.notes()
        elif generated and not project.left_out:
            report.unknown.append("the files leave no task, so none was due")
        report.invented += inputs.invented if inputs else ()
        report.outcomes += shown
        report.left_out = self._cut + left_out
        return report

    def summary(self, outcomes: list[Outcome], unknown: list[str]) -> Report:
        names = [NATIVE, *(backend.name for backend in self.backends)]
        report = Report(
            self.project, names, list(outcomes), coverage(self.project, outcomes), unknown + self._unseen
        )
        report.invented += self.project.stand_ins
        report.remarks += self._remarks
        for root, reason in self.project.left_out:
            report.doubt(root, reason)
        return report

    def _nourish(self, outcomes: list[Outcome], adjust: Adjust, budget: float) -> None:
        """Other rows for the tasks that wrote none. Only a scenario that helps is kept."""
        project, resolver = self.project, self.resolver
        refusing = {  # they raise, as on finding no rows
            each.task
            for outcome in outcomes[:1]
            for each in outcome.traces[NATIVE].executions
            if rejects_rows(project, outcome.scenario, each, resolver)
        }

        def starved(more: Sequence[Outcome] = ()) -> list[list[Writer]]:
            found = Starvation(project, resolver, self.inputs, [*outcomes, *more])
            tasks = (task for task in project.tasks if task.name in found.ran or task.name in refusing)
            return [own for task in tasks if (own := found.starved(task))]

        def attempt(scenario: Scenario) -> None:
            nonlocal budget
            self.progress(f"{scenario.name}: {NATIVE}")
            budget -= extra.cost(project, trace := self._natively(scenario))
            known = {gap for each in outcomes for gap in each.traces[NATIVE].gaps}
            left = starved([Outcome(scenario, {NATIVE: trace})])
            if known.issuperset(trace.gaps) and len(left) < len(starved()):
                outcomes.extend(self._begin(adjust([scenario]), plain=False))

        for own in starved()[:MAX_STARVED]:
            ways = for_starved(project, resolver, own, [each.traces[NATIVE] for each in outcomes])
            while budget > 0 and own[0].statement in (each[0].statement for each in starved()):
                if not (way := next(ways, None)):
                    break
                attempt(way)
        if budget <= 0 and starved():
            self._cut.append("scenarios left out for the budget: more rows for the tasks that wrote none")
        elif starved():
            trials = extra.affordable_trials(project, outcomes[0].traces[NATIVE])
            attempt(extra.near_misses(project, resolver, self.inputs, trials)[0])

    def _tell_apart(self, outcomes: list[Outcome], adjust: Adjust) -> None:
        """For the user's own code that has passed so far: its schedules over years, then near-miss rows."""
        project = self.project
        doubted = [b for b in self.backends if b.name in self.user_code]
        doubted = [b for b in doubted if all(each.traces[b.name].complete for each in outcomes)]
        diverged = {(d.backend, root) for each in outcomes for d in each.differences for root in d.roots}
        if all((b.name, graph.root.name) in diverged for b in doubted for graph in project.graphs):
            return
        for backend in doubted:
            backend.play([TIMETABLES])
        self.progress(f"{extra.NEAR_MISSES}: {NATIVE}")
        theirs = (each.traces[backend.name] for each in outcomes for backend in doubted)
        more = extra.sent(theirs, self.inputs.said, as_ours=False)
        inputs = Inputs(project, self.inputs.said, beside=more, earlier=self.inputs) if more else self.inputs
        near, left_out = extra.near_misses(project, self.resolver, inputs)
        if left_out:
            self._remarks.append(
                f"a body fails on some near-miss rows, which were left out: {', '.join(left_out)}"
            )
        answers = [backend.receive() for backend in doubted]
        self._unseen += [
            f"{b.name}: {gap}" for b, trace in zip(doubted, answers, strict=True) for gap in trace.gaps
        ]
        instants = {(root, at) for trace in answers for root, own in trace.departures.items() for at in own}
        scenarios = [
            s
            for root, at in sorted(instants)
            for s in extra.departure(project, inputs, project.graph(root), at)
        ]
        outcomes += self.play(adjust([*scenarios, near] if inputs.feeds else scenarios), plain=False)

    def _scenarios(self, given: Scenarios, thorough: bool) -> list[Scenario]:
        found = _written(self.project, given)
        if found or not self.project.graphs:
            return found
        found = standard_scenarios(self.project, self.inputs.feeds, self.resolver)
        count = len(found) if self.backends or thorough else affordable(self.project, found, self.resolver)
        if names := ", ".join(each.name for each in found[count:]):
            self._cut.append(f"scenarios left out for the budget: {names}")
        return found[:count]

    def play(self, scenarios: Sequence[Scenario], plain: bool = True) -> list[Outcome]:
        outcomes = self._begin(scenarios, plain)
        self._collect()
        return outcomes

    def _begin(self, scenarios: Sequence[Scenario], plain: bool = True) -> list[Outcome]:
        """The native side of the outcomes. The orchestrators work on the rest until `_collect`.

        Rows that are not `plain` may be ones that never come, so nothing is held against the pipeline.
        """
        backends = self.backends if self.project.graphs else ()
        for backend in backends:
            backend.play(scenarios)
        self._due += len(scenarios) * (1 + len(backends))
        self._announce(f"{len(scenarios)} scenario{'s' * (len(scenarios) != 1)}: {NATIVE}", len(scenarios))
        outcomes = []
        fresh = iter(run_native_many(self.project, [each for each in scenarios if not self._kept(each)]))
        for scenario in scenarios:
            native = self._kept(scenario) or next(fresh)
            found = findings(self.project, scenario, native, self.resolver) if plain else []
            outcomes.append(Outcome(scenario, {NATIVE: native}, findings=found))
        self._begun += [(each, plain) for each in outcomes]
        return outcomes

    def _collect(self) -> None:
        begun, self._begun = self._begun, []
        for outcome, plain in begun:
            for backend in self.backends if self.project.graphs else ():
                self._announce(f"{outcome.scenario.name}: {backend.name}", 1)
                outcome.traces[backend.name] = backend.receive()
            self._judge(outcome)
            outcome.findings += expectations(self.project, outcome.traces) if plain else ()
            outcome.unknown += [gap for gap in outcome.traces[NATIVE].gaps if gap not in outcome.unknown]

    def _announce(self, text: str, plays: int) -> None:
        stage = Stage(text)
        stage.done, stage.due = self._done, self._due
        self.progress(stage)
        self._done += plays

    def _judge(self, outcome: Outcome) -> None:
        project, scenario, traces = self.project, outcome.scenario, outcome.traces
        native = traces[NATIVE]
        outcome.compared = native.complete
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
            else:
                outcome.compared = False
        due = any(
            run.state != SKIPPED or not project.task(run.root).is_triggered for run in native.graph_runs
        )
        if native.complete and not due and not scenario.generated:
            outcome.unknown.append(f"no task was due in the scenario {scenario.name}")
        outcome.rules = exercised(project, scenario, native)
        outcome.assumptions = sorted(
            {*outcome.rules & ASSUMED, *(each for t in traces.values() for each in t.assumptions)}
        )

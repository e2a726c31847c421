"""Find lost and doubled changes by experiment, and report each cause once."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from flake_orch.harness.finding import (
    DOUBLED_CHANGES,
    LOST_CHANGES,
    NEVER_CONSUMED,
    TASK_ERROR,
    Evidence,
    Finding,
)
from flake_orch.harness.findings import cures, generated, given, with_acceptance
from flake_orch.harness.findings.flow import Flow, Lineage
from flake_orch.harness.findings.judging import Fault
from flake_orch.harness.findings.lab import BARE, OVERHEAD, Bench, Lab, OverBudget, cost
from flake_orch.harness.inputs.feed import Feed
from flake_orch.harness.play.branching import NativePlays
from flake_orch.harness.scenario import DEFAULT_START, Scenario
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.harness.trace import Trace
from flake_orch.harness.verdict import NATIVE, Outcome
from flake_orch.model import Name, Project
from flake_orch.sql.references import Resolver

# In statements played, and not in seconds, so that a report is the same on any machine.
BUDGET = 4000  # for the made-up changes of a project, and again for its own scenarios
FLOW_BUDGET = 2500
SMALL = 20_000  # characters of SQL. In a larger project each play and statement costs more
_FEWEST_PLAYS = 5  # that settle anything
_HARMS = {LOST_CHANGES: "never gets a row", DOUBLED_CHANGES: "gets a row twice", TASK_ERROR: "stops filling"}


def budget(project: Project) -> int:
    setup = (each.text for each in project.script if each.kind != "TASK")
    size = sum(map(len, [*setup, *(task.body for task in project.tasks)]))
    return max(BUDGET * SMALL // max(size, SMALL), BUDGET // 4 if size <= 8 * SMALL else 0)


def experiment(
    project: Project,
    resolver: Resolver,
    outcomes: Sequence[Outcome],
    feeds: Sequence[Feed] | None,
    progress: Callable[[str], object] = lambda _: None,
    thorough: bool = False,
) -> tuple[list[Outcome], list[str]]:
    """Adds findings to the outcomes of users' scenarios. Without `feeds` no changes are made up.

    Returns the experiments that show further faults, and a sentence on each that was left out.
    """
    if not (natives := [each.traces[NATIVE] for each in outcomes if each.traces[NATIVE].complete]):
        return [], []
    with NativePlays(project) as plays:
        inquiry = _Inquiry(Lineage(project, resolver, natives), plays, progress, thorough)
        earlier = [each for outcome in outcomes for each in outcome.findings]
        inquiry.known = {each.identity for each in earlier}
        inquiry.known |= {(each.kind, each.objects[0]) for each in earlier if each.kind == NEVER_CONSUMED}
        for outcome in (each for each in outcomes if not each.scenario.generated):
            inquiry.examine(outcome)
        inquiry.renew_budget()
        for flow in inquiry.flows if feeds else ():
            inquiry.make_up(flow, [feed for feed in feeds or () if feed.name in flow.names])
    return inquiry.shown, inquiry.left_out


class _Inquiry:
    def __init__(
        self, lineage: Lineage, plays: NativePlays, progress: Callable[[str], object], thorough: bool
    ) -> None:
        self.lineage, self.plays, self.progress, self.thorough = lineage, plays, progress, thorough
        self.flows = [flow for flow in lineage.flows() if any(each.fills for each in flow.statements)]
        self.flow_budget = sys.maxsize if thorough else FLOW_BUDGET
        self.renew_budget()
        self.known: set[object] = set()
        self.shown: list[Outcome] = []
        self.left_out: list[str] = []

    def renew_budget(self) -> None:
        self.budget = sys.maxsize if self.thorough else budget(self.plays.project)

    def _left_out(self, what: str, why: str = "for the budget, which --thorough lifts") -> None:
        self.left_out.append(f"experiments left out {why}: {what}")

    def _open(self, lab: Lab, what: str, size: int) -> bool:
        """Whether the calm play is affordable, and fit to judge others by."""
        if (
            max(size, len(lab.arrivals) * sum(len(g.tasks) for g in lab.flow.graphs)) * _FEWEST_PLAYS
            > lab.bench.budget
        ):
            self._left_out(what)
            return False
        self.progress(f"experiments: {what}")
        twists = (lab.twisted(lab.apart, lab.changes, way) for way in lab.ways(lab.changes) if not lab.given)
        lab.bench.play([(each, BARE) for each in (lab.apart, *twists)])
        # A gate that fails has written nothing. Any other failure leaves no right result to go by.
        failed = (e for e, _, each in lab.steps(lab.calm) if e.errno and each.use.writes)
        broken = next((f"{each.task} fails" for each in failed), None)
        if reason := broken or next(iter(lab.calm.gaps), None):
            self._left_out(f"{what}, where {reason}", "for want of a calm run")
        return not reason

    def examine(self, outcome: Outcome) -> None:
        scenario, trace = given.distinct(outcome.scenario), outcome.traces[NATIVE]
        usable = trace.complete and not trace.gaps
        if usable and cost(trace) + len(scenario.events) > self.flow_budget:
            self._left_out(f"all in the scenario {scenario.name}")
            return
        arrivals = given.arrivals(scenario, trace, self.lineage.resolver) if usable else ()
        if not any(change.twists for batch in arrivals for change in batch):
            return
        pending: set[object] = {
            (each.kind, each.objects[0]) for each in outcome.findings if each.kind == NEVER_CONSUMED
        }
        ran = {each.task for each in trace.executions}
        for flow in (flow for flow in self.flows if any(each.task in ran for each in flow.statements)):
            lab = Lab(
                flow, Bench(self.plays, min(self.flow_budget, self.budget)), arrivals, scenario.start, True
            )
            what = f"{flow.label} in the scenario {scenario.name}"
            own, derived = _Causes(flow, blamed := set(pending)), _Causes(flow, self.known)
            files: dict[str, Scenario] = {}
            try:
                if self._open(lab, what, cost(trace) + len(trace.graph_runs) // OVERHEAD):
                    own.add("", given.faults(lab, scenario, trace))
                    self.known |= blamed
                    for upset, moved in given.between_statements(lab, scenario, trace):
                        files[name := str(len(files))] = moved
                        derived.add(name, generated.tried(lab, [upset], self.known))
            except OverBudget:
                self._left_out(f"some on {what}")
            outcome.findings += [self._finding(flow, fault) for _, fault in own.faults.values()]
            for name, fault in derived.faults.values():
                self._show(flow, fault, files[name])
            self.budget -= lab.bench.spent

    def make_up(self, flow: Flow, feeds: Sequence[Feed]) -> None:
        if stage := next((feed.name for feed in feeds if feed.replaces), None):
            self._left_out(f"{flow.label}, as {stage} is read by one file name", "for want of changes")
            return
        bench = Bench(self.plays, min(self.flow_budget, self.budget))
        lab = Lab(flow, bench, generated.arrivals(feeds), DEFAULT_START)
        if not lab.changes or not self._open(lab, flow.label, OVERHEAD):
            return
        cut, causes = [], _Causes(flow, self.known)
        for name, run in generated.experiments(feeds, self.known).items():
            try:
                causes.add(name, run(lab))
            except OverBudget:
                cut.append(name)
        if cut:
            self._left_out(f"{', '.join(cut)}, in whole or in part, on {flow.label}")
        for name, fault in causes.faults.values():
            small = fault
            with suppress(OverBudget):
                small = generated.smallest(lab, name, fault, feeds)._replace(also=fault.also)
            self._show(flow, small, replace(small.scenario, name=f"{name}, for {fault.harm.table.name}"))
        self.budget -= bench.spent

    def _show(self, flow: Flow, fault: Fault, scenario: Scenario) -> None:
        scenario = replace(scenario, experiment=True)
        finding = replace(self._finding(flow, fault), scenario=scenario_text(scenario))
        traces: dict[str, Trace] = {NATIVE: self.plays.one(scenario)}
        self.shown.append(Outcome(scenario, traces, findings=[finding]))

    def _finding(self, flow: Flow, fault: Fault) -> Finding:
        (kind, table, row, blank), cause = fault.harm, fault.cause
        statement = cause.statement
        objects = (statement.task,) if kind == TASK_ERROR else _objects(flow, fault)
        evidence = Evidence(row, table, statement.shown, statement.source)
        harm = "loses a row" if cause.undone else _HARMS[kind]
        harm = f"keeps NULL in {', '.join(blank)} for want of a row to join," if blank else harm
        message = f"{table} {harm} {cause.how}"
        message += f". The same goes for {', '.join(map(str, fault.also))}" if fault.also else ""
        return with_acceptance(
            flow.project, Finding(kind, message, objects, cause.cure, None, cause.needs, evidence)
        )


class _Causes:
    """One fault for each cause: none for a table downstream of a reported one, or harmed in the same way."""

    def __init__(self, flow: Flow, known: set[object]) -> None:
        self._flow, self._known = flow, known
        self.faults: dict[object, tuple[str, Fault]] = {}  # each with the name of its experiment

    def add(self, name: str, faults: Iterable[Fault]) -> None:
        for fault in faults:
            (kind, table, *_), cause = fault.harm, fault.cause
            key = (
                (kind, (cause.statement.task,)) if kind == TASK_ERROR else (kind, cause.how, cause.statement)
            )
            if (
                cause.cure in (cures.RAISE, cures.COMMIT)
                and (NEVER_CONSUMED, cause.statement.task) in self._known
            ):
                continue
            if self._known.isdisjoint({key, *((kind, each) for each in self._flow.upstream(table))}):
                self.faults[key] = name, fault
            elif key in self.faults and (kind, table) not in self._known:
                shown_by, first = self.faults[key]
                self.faults[key] = shown_by, first._replace(also=(*first.also, table))
            self._known |= {key, (kind, table)}


def _objects(flow: Flow, fault: Fault) -> tuple[Name, ...]:
    """The tasks, the streams and the tables that a change passes on its way to the table, or should."""
    statements = [each for each in (fault.cause.statement, fault.cause.other) if each]
    upstream = flow.upstream(fault.harm.table)
    tasks = [
        each.task for each in (*statements, *(w for name in sorted(upstream) for w in flow.writers(name)))
    ]
    return tuple(dict.fromkeys([fault.harm.table, *fault.also, *tasks, *sorted(upstream)]))

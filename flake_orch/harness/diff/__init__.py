"""Play two versions of a project on the same scenarios, and rehearse the deployment between them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import islice, zip_longest
from pathlib import Path

from flake_orch.deploy.compare import same_sql
from flake_orch.errors import FlakeOrchError
from flake_orch.harness.checking import Checker, Progress, scenario_files
from flake_orch.harness.diff.comparison import SAME, Comparison, RunChange, TableChange
from flake_orch.harness.diff.pieces import pieces
from flake_orch.harness.diff.reach import BODY, DERIVED, Edit, Reach, edits, other_environments
from flake_orch.harness.diff.traces import VIEW_ROWS, run_changes, table_changes
from flake_orch.harness.diff.untested import FILES_FIT, Played, untested
from flake_orch.harness.finding import Finding
from flake_orch.harness.inputs.reading.statements import Said
from flake_orch.harness.inputs.sources import Inputs, statements
from flake_orch.harness.inputs.stand_ins import for_simulation
from flake_orch.harness.play.branching import NativePlays
from flake_orch.harness.play.setting import Variant
from flake_orch.harness.rehearsal.deployment import Version, rehearse
from flake_orch.harness.report import Report
from flake_orch.harness.scenario import DEFAULT_START, Control, Event, Scenario, Sql
from flake_orch.harness.scenarios import extra
from flake_orch.harness.scenarios.file import read_scenario
from flake_orch.harness.scenarios.generate import in_order
from flake_orch.harness.trace import Trace
from flake_orch.harness.verdict import NATIVE
from flake_orch.model import Name, Project

__all__ = ["Comparison", "diff"]
_TICKS_COMPARED = 20_000
_TICKS_AWAITED = 1000


def diff(
    old: Project, new: Project, scenarios: Sequence[Path] = (), progress: Progress | None = None
) -> Comparison:
    """`scenarios` are played besides generated ones. By default they are the new version's own."""
    whole = [for_simulation(each) for each in (old, new)]
    found = Comparison(edits(*whole))
    found.unknown += dict.fromkeys(
        f"{root} was left out: {why}" for each in whole for root, why in each.left_out
    )
    if not any(each.tasks for each in whole):
        found.unknown.append("neither version has a task")
    found.unknown += other_environments(old.settings, new.settings)
    found.runs += _root_states(old, new)
    if not found.edits:
        return found
    reach = Reach(whole[0], whole[1], found.edits)
    found.unknown += [
        f"{each}, but no task uses it, so it was not run"
        for each in reach.unused
        if not each.kind.endswith(("TABLE", "VIEW")) and each.what == "changed"
    ]
    sides = before, after = [_Side(reach.of(each), reach.views, found.edits, progress) for each in whole]
    found.graphs += sorted({str(graph.root.name) for side in sides for graph in side.project.graphs})
    timing = any(each.kind in ("TASK", "SCHEMA", "DATABASE") and each.what != BODY for each in found.edits)
    made = [
        *after.examine(before, timing),
        *before.examine(after, timing),
        *_departures(before, after, found.edits),
    ]
    paths = scenarios or [each / "scenarios" for each in [new.root] if each and (each / "scenarios").is_dir()]
    files = [file for path in paths for file in (scenario_files(path) if path.is_dir() else [path])]
    given = [read_scenario(file, whole[1]) for file in files]
    _compare(found, before, after, [*given, *made] or [Scenario("as deployed", 1, generated=True)])
    found.appeared += [each for key, each in after.findings.items() if key not in before.findings]
    found.gone += [each for key, each in before.findings.items() if key not in after.findings]
    found.unknown += dict.fromkeys(why for side in sides if side.report for why in side.report.reasons)
    if found.verdict == SAME:
        found.unknown += dict.fromkeys([*after.untested(before), *before.untested(after)])
        loaders = (
            e for e in found.edits if e.kind in ("FILE FORMAT", "STAGE", "PIPE") and e.what == "changed"
        )
        found.unknown += [f"{each}, but {FILES_FIT}" for each in loaders]
    found.invented += [each.to_json() for each in (after.report.invented if after.report else ())]
    (progress or str)("the deployment")
    feeds = before.checker.inputs.feeds if before.project.graphs else []
    depth = max(
        (in_order(side.project, side.checker.resolver)[1] for side in sides if side.project.graphs), default=0
    )
    found.deployment = rehearse(Version(old, before.project), Version(new, after.project), feeds, depth)
    return found


class _Side:
    """One version, with the graphs that the change can reach."""

    def __init__(
        self, project: Project, views: set[Name], found: list[Edit], progress: Progress | None
    ) -> None:
        self.project, self.checker = project, Checker(project, (), progress=progress)
        # Each comes after those that it reads.
        self.views = [e for e in project.whole.definitions if e.kind in DERIVED and e.name in views]
        self.pieces, self.played = list(pieces(project, found)), list[Played]()
        self.report: Report | None = None
        self.findings: dict[object, Finding] = {}

    def examine(self, other: _Side, timing: bool) -> Iterator[Scenario]:
        """Simulate it, and give scenarios for both: its own, and rows that tell its SQL from the other's."""
        if not self.project.graphs:
            return

        def bearing(made: list[Scenario]) -> list[Scenario]:
            return [each for each in made if timing or not (each.tasks or _suspends(each))]

        checker = self.checker
        self.report = report = checker.report(adjust=bearing)
        self.findings = {each.identity: each for outcome in report.outcomes for each in outcome.findings}
        if report.outcomes:
            yield from (each.scenario for each in report.outcomes if not each.scenario.experiment)
            said = checker.inputs.said
            texts = {each.text for each in said}
            beside = [
                e._replace(task=None)
                for e in statements(other.project, other.checker.resolver)
                if e.text not in texts
            ]
            beside += [
                Said(each.text, Name(*each.edit.name).context)
                for each in (*self.pieces, *other.pieces)
                if each.edit.kind in DERIVED
            ]
            inputs = Inputs(self.project, said, beside=beside) if beside else checker.inputs
            yield extra.near_misses(self.project, checker.resolver, inputs)[0]

    def fitted(self, scenario: Scenario, other: _Side) -> Scenario:
        """As this version can play it: a root may have another name here, and a task may be missing."""
        own, events = {task.name for task in self.project.tasks}, list[Event]()
        for event in scenario.events:
            if isinstance(event.action, Control):
                events += [
                    event._replace(action=event.action._replace(root=root))
                    for root in self._roots(event.action.root, other)
                ]
            else:
                events.append(event)
        for each in self.views:
            view = Name(*each.name)
            copy = view._replace(name=view.name + VIEW_ROWS)
            show = f"CREATE TABLE {copy} AS SELECT * FROM {view}"
            refresh = f"ALTER DYNAMIC TABLE {view} REFRESH"
            events.append(Event(scenario.duration, Sql(refresh if each.kind == "DYNAMIC TABLE" else show)))
        return replace(
            scenario,
            events=tuple(events),
            tasks={name: each for name, each in scenario.tasks.items() if name in own},
            during=tuple(each for each in scenario.during if each.task in own),
            expect=(),
            states=(),
            generated=True,
        )

    def _roots(self, root: Name, other: _Side) -> list[Name]:
        theirs = {graph.root.name: graph for graph in other.project.graphs}
        ours = [graph.root.name for graph in self.project.graphs]
        return [root] if root in ours else [name for name in ours if name not in theirs] * (root in theirs)

    def trace(self, plays: NativePlays, scenario: Scenario) -> Trace:
        played = self.report.outcomes if self.report else []
        known = next((each.traces[NATIVE] for each in played if each.scenario == scenario), None)
        self.played.append(Played(scenario, known or plays.one(scenario)))
        return self.played[-1].trace

    def untested(self, other: _Side) -> Iterator[str]:
        """Why equal results may not mean an equal meaning."""
        likeliest = sorted(self.played, key=lambda each: each.scenario.name != extra.NEAR_MISSES)
        yield from untested(self.project, likeliest, self.pieces, other.pieces)
        heads = {each.edit: each.body[: each.offset] for each in other.pieces}
        for each in (each for each in self.pieces if each.edit.kind == "DYNAMIC TABLE"):
            if each.edit in heads and not same_sql(
                each.body[: each.offset], heads[each.edit], comments=False
            ):
                yield f"{each.edit}, but when it refreshes is not compared"


def _root_states(old: Project, new: Project) -> Iterator[RunChange]:
    """A simulation starts every root, so no scenario shows one that the files now suspend or resume."""
    words = {True: "started", False: "suspended", None: "left as it is"}
    before = {graph.root.name: graph.root.started for graph in old.graphs}
    for root in (graph.root for graph in new.graphs):
        if root.started not in (None, was := before.get(root.name, root.started)):
            yield RunChange(str(root.name), "as deployed", words[was], words[root.started])


def _suspends(scenario: Scenario) -> bool:
    return any(isinstance(each.action, Control) and each.action.verb == "suspend" for each in scenario.events)


def _departures(before: _Side, after: _Side, found: list[Edit]) -> Iterator[Scenario]:
    """Two schedules may agree for days, so one is played where they first do not."""
    for name in (Name(*each.name) for each in found if each.kind == "TASK" and "SCHEDULE" in each.what):
        schedules = [side.project.task(name).schedule for side in (before, after)]
        ticks = [islice(each.ticks(DEFAULT_START), _TICKS_COMPARED) for each in schedules if each]
        odd: tuple[datetime | None, ...] = next((p for p in zip_longest(*ticks) if len(set(p)) > 1), ())
        if odd and after.report and after.report.outcomes:
            graph, instant = after.project.graph(name), min(filter(None, odd))
            yield from extra.departure(after.project, after.checker.inputs, graph, instant)


def _time_to_catch_up(scenario: Scenario, moved: list[RunChange], *sides: _Side) -> float:
    """Twice as long, or past the next tick of each graph whose runs moved if that takes few runs."""
    start, length = scenario.start, timedelta(seconds=scenario.duration)
    names = {each.task for each in moved}
    roots = (graph.root for side in sides for graph in side.project.graphs)
    schedules = [root.schedule for root in roots if root.schedule and str(root.name) in names]
    due = [tick for each in schedules for tick in islice(each.ticks(start + length, start), 1)]
    end = max(due, default=start + length) + length
    soon = all(max(islice(each.ticks(start), _TICKS_AWAITED), default=end) >= end for each in schedules)
    return (end - start if soon else 2 * length).total_seconds()


def _compare(found: Comparison, before: _Side, after: _Side, scenarios: list[Scenario]) -> None:
    """A scenario that only one version can play, as when a source gains a column, is passed over."""
    passed_over: list[str] = []

    def play(scenario: Scenario) -> tuple[Trace, Trace]:
        ours, theirs = before.fitted(scenario, after), after.fitted(scenario, before)
        return before.trace(old_plays, ours), after.trace(new_plays, theirs)

    def further_tables(scenario: Scenario, old: Trace, new: Trace) -> list[TableChange]:
        twin = cache(partial(old_plays.one, before.fitted(scenario, after), Variant(other_ids=True)))
        known = {each.name for each in found.tables}
        return [each for each in table_changes(scenario.name, old, new, twin) if each.name not in known]

    with ExitStack() as stack:
        old_plays, new_plays = (stack.enter_context(NativePlays(each.project)) for each in (before, after))
        for scenario in (each for n, each in enumerate(scenarios) if each not in scenarios[:n]):
            before.checker.progress(f"{scenario.name}: both versions")
            try:
                old, new = play(scenario)
            except FlakeOrchError as error:
                passed_over.append(str(error))
                continue
            if old.gaps or new.gaps:
                passed_over += [*old.gaps, *new.gaps]
                continue
            found.scenarios.append(scenario.name)
            tasks = {each.task for each in found.runs}
            moved = list(run_changes(scenario.name, old, new))
            found.runs += [each for each in moved if each.task not in tasks]
            if moved and scenario.tasks:  # its failures hit other runs in each version
                continue
            changes = further_tables(scenario, old, new)
            if changes and found.runs and scenario.generated:
                # Rows that the next run would bring are late, which the runs show, and not missing.
                longer = replace(scenario, duration=_time_to_catch_up(scenario, moved, before, after))
                with suppress(FlakeOrchError):
                    old, new = play(longer)
                    changes = changes if old.gaps or new.gaps else further_tables(longer, old, new)
            found.tables += changes
    found.unknown += dict.fromkeys(passed_over)

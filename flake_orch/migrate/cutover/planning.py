"""Find who drives a graph, check that it can be handed over, and say how. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from flake_orch.deploy.planning import SCHEDULERS
from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.cutover import checks
from flake_orch.migrate.cutover.account import CATCH_UP, Account, Journal
from flake_orch.migrate.cutover.native import NativeSide, has_trigger, was_submitted
from flake_orch.migrate.cutover.remote import Deployed, Remote, caught_up_tick
from flake_orch.migrate.cutover.result import Cutover
from flake_orch.migrate.cutover.sides import ManualSide
from flake_orch.model import Graph, Interval, Name, Project
from flake_orch.runtime.handover import still_suspended
from flake_orch.runtime.inherited import with_inherited
from flake_orch.runtime.options import Options
from flake_orch.runtime.review import accepted, review
from flake_orch.warehouse.connection import Connection
from flake_orch.warehouse.ownership import NATIVE
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.tasks import read_graph

_STOP = {
    "airflow": "In Airflow, wait until no run of the graph's DAG is running, "
    "then pause it and delete its queued runs.",
    "dagster": "In Dagster, stop the schedule or sensor of the graph's job, cancel its queued runs, "
    "and wait until no run or retry of it is under way.",
}
_START = {
    "airflow": "In Airflow, unpause the graph's DAG.",
    "dagster": "In Dagster, start the schedule or sensor of the graph's job.",
}


def plan(
    connection: Connection,
    project: Project,
    graph: str | Name,
    to: str,
    *,
    remotes: Mapping[str, Remote] | None = None,
    assume_idle: bool = False,
) -> Cutover:
    """`remotes` are the orchestrators whose APIs may be used, by name. A refusal is part of the plan.

    `assume_idle` is the user's word that none of an orchestrator's statements is running unseen.
    """
    project.require_valid()
    if project.assumed_database:
        raise FlakeOrchError("the files name no database: give --database, or set one in the connection")
    if to not in (NATIVE, *SCHEDULERS):
        raise FlakeOrchError(f"the scheduler is {', '.join(SCHEDULERS)} or {NATIVE}, not {to!r}")
    chosen = project.graph(graph)
    if (named := project.task(graph).name) != chosen.root.name:
        raise FlakeOrchError(f"{named} is not a root task; its graph is {chosen.root.name}")
    with Session(connection) as session:
        return _Planner(Account(session, chosen), project, to, remotes or {}, assume_idle).plan()


def by_hand_after(scheduler: str, graph: Graph, catch_up: str | None) -> Iterator[str]:
    """For an orchestrator that is to drive the graph, and whose API was not given."""
    late = (
        " Ticks until then are dropped; if one passes, start one manual run." if graph.root.schedule else ""
    )
    yield _START[scheduler] + ("" if catch_up else late)
    if catch_up:
        yield f"The tick of {caught_up_tick(catch_up)} fell in the gap: start a manual run, if you have not."


class _Planner:
    def __init__(
        self, account: Account, project: Project, to: str, remotes: Mapping[str, Remote], assume_idle: bool
    ) -> None:
        self.assume_idle = assume_idle
        self.account, self.project, self.to, self.remotes = account, project, to, remotes
        self.graph, self.record = account.graph, account.record
        self.started = bool(account.live and account.live.task.started)
        self.looks: dict[str, Deployed | None] = {}
        self.notes: list[str] = []

    def plan(self) -> Cutover:
        account, to, graph = self.account, self.to, self.graph
        live = read_graph(account.connection, account.root) if account.live else None
        journal = self._resumed() or self._fresh()
        states = self._states(live, journal.sources if journal else [to])
        found = Cutover(graph, to, self.remotes, self.record, journal, states)
        if self._by_hand(to):
            catch_up = None if journal else account.handover.get(CATCH_UP)
            found = replace(found, after=tuple(by_hand_after(to, graph, catch_up)))
        if journal is None:
            return found
        # Once the fence is down, all that is left is to make up for the gap.
        closing = bool(journal.tick and self.record and not self.record.fenced)
        refusals = () if closing else tuple(self._refusals(journal, live, states))
        self._remark(journal, states)
        steps, before = tuple(self._steps(journal)), tuple(self._before(journal))
        return replace(found, steps=steps, before=before, notes=tuple(self.notes), refusals=refusals)

    def _by_hand(self, scheduler: str) -> bool:
        return scheduler != NATIVE and scheduler not in self.remotes

    def _label(self, scheduler: str) -> str:
        return (
            self.remotes[scheduler].label
            if scheduler in self.remotes
            else f"the native root {self.account.root}"
        )

    def _look(self, scheduler: str) -> Deployed | None:
        if scheduler not in self.looks:
            self.looks[scheduler] = self.remotes[scheduler].look()
        return self.looks[scheduler]

    def _active(self, scheduler: str) -> bool:
        """An orchestrator that cannot be asked is taken to be."""
        if scheduler == NATIVE:
            return self.started
        return self._by_hand(scheduler) or bool((found := self._look(scheduler)) and found.active)

    def _resumed(self) -> Journal | None:
        """The cutover that was cut short, turned towards this destination."""
        if not (self.record and (journal := Journal.of(self.record))):
            return None
        self.notes.append(f"a cutover to {journal.to} was cut short; this one carries on from there")
        holder = self.record.scheduler
        if journal.to == self.to == holder:
            return journal
        if self.record.fenced:
            return replace(journal, to=self.to, sources=list(dict.fromkeys([*journal.sources, holder])))
        ran = journal.request and was_submitted(self.account, journal.request)
        serving = [holder] * self._active(holder)
        return Journal(self.to, [holder], serving, holder, due=None if ran else journal.tick)

    def _fresh(self) -> Journal | None:
        """None if the destination alone drives the graph, and the account knows it."""
        was = self.record.scheduler if self.record else None
        sources = [NATIVE] * self.started + ([was] if was else [])
        # With no record, any orchestrator may be driving it.
        sources += [name for name in self.remotes if not was and self._active(name)]
        sources = list(dict.fromkeys(sources)) or [NATIVE] * bool(self.account.live)
        serving = [name for name in sources if self._active(name)]
        idle = not serving and has_trigger(self.graph.root)
        if sources == [self.to] and (was or self.started) and not idle:
            return None
        return Journal(self.to, sources, serving, was)

    def _states(self, live: Graph | None, sources: Sequence[str]) -> dict[Name, bool]:
        """As the scheduler that has been driving the graph has them."""
        graph, root = self.graph, self.account.live
        # Tasks that were only ever created say nothing by being suspended.
        if (
            live
            and root
            and sources[0] == NATIVE
            and (root.committed_on or any(t.started for t in live.tasks))
        ):
            started = {task.name for task in live.tasks if task.started}
            return {task.name: task.name in started for task in graph.tasks[1:]}
        held = still_suspended(self.account.connection, graph, self.record)
        return {task.name: graph.started(task) and task.name.name not in held for task in graph.tasks[1:]}

    def _refusals(self, journal: Journal, live: Graph | None, states: Mapping[Name, bool]) -> Iterator[str]:
        account, graph, to = self.account, self.graph, self.to
        if self.record and self.record.applying:
            yield f"an apply of {account.root} is under way or was cut short; finish it first"
        # Cutting back from half way must stay possible, whatever has changed since.
        if not (journal.since and to in journal.in_service):
            yield from checks.streams(account, self.project, self.notes)
            if NATIVE in (to, *journal.sources) or not journal.sources:
                driver = next((name for name in journal.sources if name != NATIVE), None)
                option = f" --scheduler {driver}" if driver and to == NATIVE else ""
                yield from checks.definitions(live, graph, f"Run `flake-orch apply{option}` first.")
            if to in self.remotes:
                yield from checks.destination(
                    self._label(to), self._look(to), with_inherited(self.project).graph(graph.root.name)
                )
            if not self.assume_idle and (leaving := [n for n in journal.sources if n not in (to, NATIVE)]):
                yield from checks.sight(account, leaving[0])
        yield from checks.privileges(account, to == NATIVE)
        if to != NATIVE:
            yield from checks.states(graph, states)
        for name in journal.sources:
            if name != to and name in self.remotes:
                if (found := self._look(name)) is None:
                    yield f"{checks.not_loaded(self._label(name))} If it is gone, leave out its address."
                elif found.frozen and name not in journal.in_service:
                    yield f"{self._label(name)} is paused during a run. Let that run end, or fail it."

    def _steps(self, journal: Journal) -> Iterator[str]:
        yield "fence the graph against new runs, in its record in the account"
        for name in journal.sources:
            if name == self.to:
                continue
            if name == NATIVE:
                yield f"suspend {self._label(name)}, and let any run under way end"
            elif name in self.remotes:
                yield f"let any run of {self._label(name)} end, switch it off, and clear its queued runs"
            else:
                yield f"let any statement that {name} has sent end"
        if self.to == NATIVE:
            root = "then resume" if has_trigger(self.graph.root) else "and leave for EXECUTE TASK"
            yield f"give the children their states, {root} {self._label(NATIVE)}"
        elif self.to in self.remotes:
            yield f"switch on {self._label(self.to)}"
        yield f"record that its scheduler is {self.to}, and lift the fence"
        if self.graph.root.schedule and not self._by_hand(self.to):
            yield "if a tick fell in the gap, run the graph once"

    def _before(self, journal: Journal) -> Iterator[str]:
        yield from (_STOP[name] for name in journal.sources if name != self.to and self._by_hand(name))
        if self._by_hand(self.to):
            yield f"See that {self.to.title()} has loaded these very files, and can reach this account."
        if not (journal.was or journal.in_service or self.remotes.keys() - {self.to}):
            yield "This graph has no record. If an orchestrator runs it, let its run end and stop it."

    def _remark(self, journal: Journal, states: Mapping[Name, bool]) -> None:
        graph, notes, schedule = self.graph, self.notes, self.graph.root.schedule
        others = [name for name in journal.sources if name != self.to]
        unseen = [name for name in others if self._by_hand(name)]
        if others and not journal.in_service and has_trigger(graph.root):
            notes.append(f"the graph is switched off under {others[0]}; under {self.to} it will run")
        elif isinstance(schedule, Interval):
            notes.append(
                f"the interval starts afresh: the next tick is {schedule.text} after {self.to} takes over"
            )
        if unseen and ManualSide(self.account).in_doubt():
            notes.append(
                f"the account does not show whether {unseen[0]} ran its latest tick before this command. "
                "If it did not, start one manual run."
            )
        if others and any("LAST_SUCCESSFUL_" in task.body.upper() for task in graph.tasks):
            notes += [
                f"{why}: until a run succeeds under {self.to}, "
                "the LAST_SUCCESSFUL keys give an older one, or NULL"
                for why in self._last_success_lost(others[0])
            ]
        for name in others:
            if name in self.remotes and (found := self._look(name)) and not found.fingerprint:
                notes.append(
                    f"{self._label(name)} reads no record: nothing stops it if it is switched on again"
                )
        for change in review(self.project) if self._by_hand(self.to) else ():
            if change.task in graph.by_name and not accepted(change, self.project, Options()):
                notes.append(f"{self.to} will not load the graph unless this is accepted there: {change}")
        if self.to != NATIVE and (held := held_back(graph, states)):
            notes.append(f"stay suspended until they are resumed in the account: {', '.join(held)}")

    def _last_success_lost(self, source: str) -> Iterator[str]:
        if self.to == NATIVE:
            yield "Snowflake cannot be told of the last successful run"
        elif self._by_hand(source):
            yield f"the last successful run cannot be read without {source}'s address"
        elif source == NATIVE and self.account.live and not NativeSide(self.account, {}).last_success():
            yield "TASK_HISTORY's seven days hold no successful run"


def held_back(graph: Graph, states: Mapping[Name, bool]) -> list[str]:
    """The children that are to stay suspended, though the files start them."""
    return [task.name.name for task in graph.tasks[1:] if graph.started(task) and not states[task.name]]

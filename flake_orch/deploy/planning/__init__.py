"""Compare a project with the account, and put the steps in order. Nothing is changed here."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from flake_orch.deploy.planning.assumed import Assumed
from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.drivers import double_drives
from flake_orch.deploy.planning.groups import Group, find_groups, settle
from flake_orch.deploy.planning.manifests import Manifests
from flake_orch.deploy.planning.objects import ObjectSteps, container_steps
from flake_orch.deploy.planning.remarks import remark
from flake_orch.deploy.planning.renames.heirs import Heirs
from flake_orch.deploy.planning.renames.offsets import Offsets
from flake_orch.deploy.planning.survey import CONTAINERS, KINDS, project_keys, survey
from flake_orch.deploy.planning.tasks import GroupSteps
from flake_orch.deploy.privileges import lacking_for_steps, missing_privileges, unusable_role, usable
from flake_orch.deploy.steps import Checkout, GraphChange, Options, Phase, Plan, PlanStep
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.model import Context, Name, Project
from flake_orch.model.graph import graphs_of
from flake_orch.sql.redaction import redact
from flake_orch.sql.syntax.render import render_task
from flake_orch.warehouse.connection import Connection, query
from flake_orch.warehouse.objects import Key
from flake_orch.warehouse.ownership import NATIVE
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.tasks import list_tasks

SCHEDULERS = ("airflow", "dagster")


def plan(
    connection: Connection,
    project: Project,
    *,
    prune: bool = False,
    discard_streams: Iterable[str] = (),
    scheduler: str | None = None,
    assume_idle: bool = False,
) -> Plan:
    """What `apply` would do. A refusal is part of the plan; a failed read raises."""
    return plan_with(connection, project, Options(prune, tuple(discard_streams), scheduler, assume_idle))


def plan_with(
    connection: Connection, project: Project, options: Options, checkout: Checkout | None = None
) -> Plan:
    project.require_valid()
    if project.assumed_database:
        raise FlakeOrchError("the files name no database: give --database, or set one in the connection")
    if options.scheduler not in (None, *SCHEDULERS):
        raise FlakeOrchError(f"the scheduler is {' or '.join(SCHEDULERS)}, not {options.scheduler!r}")
    with Session(connection) as session:
        roles = _roles(session, project)
        draft = Draft(session, project, options, roles, survey(session, project, roles))
        return replace(_Planner(draft, checkout).plan(), checkout=checkout)


def _roles(session: Session, project: Project) -> list[str | None]:
    named = [each.owner for each in project.tasks] + [each.owner for each in project.streams]
    named += [each.create.context.role for each in project.definitions if each.kind in (*KINDS, *CONTAINERS)]
    roles = list(dict.fromkeys([session.home.role, *filter(None, named)]))
    for role in roles:
        if role and not usable(session, Context(role=role)):
            raise Refused(f"the files USE a role that cannot be used: {unusable_role(role)}")
    return roles


class _Planner:
    def __init__(self, draft: Draft, checkout: Checkout | None) -> None:
        self.draft = draft
        self.manifests = Manifests(draft, checkout)
        draft.leftovers = self.manifests.leftovers()
        gone = self.manifests.coverage.surely_gone([key for key in draft.leftovers if key.kind == "TASK"])
        self.heirs = Heirs(draft, {key.name for key in gone})
        self.offsets = Offsets(draft, self.heirs, self.manifests.superseded)
        self.graphs: list[GraphChange] = []

    def plan(self) -> Plan:
        draft, manifests, offsets = self.draft, self.manifests, self.offsets
        draft.obstacles += [*manifests.conflicts(), *manifests.strays()]
        containers, (changes, drops) = container_steps(draft), ObjectSteps(draft, offsets).steps()
        recording = manifests.opening(offsets.opening)
        handover = [
            replace(step, alters=tuple(offsets.moved)) for step in manifests.handover(offsets.closing)
        ]
        objects = [*changes, *handover, *drops]
        altered, new = {name for step in objects for name in step.alters}, offsets.wanted
        streams = sorted(name for name in altered if name in new or name in draft.all_streams)
        groups = self._groups(streams, altered, objects)
        draft.obstacles += double_drives(self.heirs, [each.group for each in groups])
        steps = [*containers, *recording, *self._ordered(objects, groups, streams)]
        steps += manifests.closing(self.heirs.retiring)
        draft.obstacles += Assumed(draft, self.heirs).obstacles()
        self._check_privileges(steps, groups)
        remark(draft, self.heirs, [each.group for each in groups], manifests.elsewhere)
        who = query(draft.session.connection, "SELECT CURRENT_ACCOUNT() AS account")[0]
        owners = {
            n: each.group.owners.get(n) or draft.session.home.role
            for each in groups
            for n in each.group.wanted
        }
        return Plan(
            draft.project,
            draft.options,
            who["account"],
            draft.session.home.role,
            self._fingerprint(steps, groups),
            tuple(steps),
            tuple(self.graphs),
            owners,
            tuple(dict.fromkeys(draft.notes)),
            tuple(dict.fromkeys(draft.obstacles)),
            draft.live.tasks,
            manifests=manifests.as_found,
        )

    def _groups(self, streams: list[Name], altered: set[Name], objects: list[PlanStep]) -> list[GroupSteps]:
        """Another project's graph is stopped only for a stream that it reads."""
        draft, found = self.draft, []
        recorded = {key.name for key in self.manifests.ours - self.manifests.elsewhere if key.kind == "TASK"}
        for group in find_groups(draft, self.heirs, recorded):
            tasks = [
                task
                for name, task in group.live.items()
                if name not in group.retiring or self.heirs.active(name)
            ]
            reads = bool(streams) and any(draft.before.uses(task, streams, group.ours) for task in tasks)
            own = group.ours or any(Key("TASK", name) in self.manifests.ours for name in group.live)
            uses = own and bool(altered) and any(draft.before.uses(task, altered, True) for task in tasks)
            if (
                group.ours
                or reads
                or uses
                or any(each.applying == draft.name for each in group.records.values())
            ):
                self._check_free(group)
                settle(group, draft, self.heirs)
                must_wait = reads or uses or self._hands_over(group)
                found.append(GroupSteps(draft, group, must_wait, objects, set(self.offsets.closing)))
        return found

    def _hands_over(self, group: Group) -> bool:
        """Whether a run under way could do work that the first run of another graph does too."""
        heirs = self.heirs
        roots = {name: graph.root.name for graph in group.graphs for name in graph.by_name}
        if any(
            old in group.live and roots.get(new) != heirs.root_of.get(old) for new, old in heirs.handovers
        ):
            return True
        arriving = not set(heirs.wanted) <= set(
            heirs.live
        )  # it may do their work in a way that we cannot tell
        if arriving and any(name in group.live_roots and heirs.active(name) for name in group.retiring):
            return True
        kept = [name for name in group.wanted if name in group.live]
        edited = [name for name in kept if group.live[name].body != group.wanted[name].body]
        return any(roots.get(name) != heirs.root_of.get(name) for name in kept) or any(
            heirs.gives_up(name, stream) and heirs.still_read(stream)
            for name in edited
            for stream in self.draft.live.streams
        )

    def _check_free(self, group: Group) -> None:
        for name in group.live:
            self.draft.live.tasks[name].require_supported()
        for root, record in group.records.items():
            if record.fenced and not record.applying:
                self.draft.obstacles.append(
                    f"a cutover of {root} is under way or was cut short; finish it first"
                )

    def _ordered(
        self, objects: list[PlanStep], groups: list[GroupSteps], streams: list[Name]
    ) -> list[PlanStep]:
        """A graph is out of service for as short a time as it can be."""
        bearing: dict[int, frozenset[int]] = {}
        for position, step in enumerate(objects):
            if step.alters:
                stopped = ((i, each.group) for i, each in enumerate(groups) if each.stops)
                bearing[position] = frozenset(
                    i
                    for i, group in stopped
                    if any(self.draft.before.uses(task, step.alters, True) for task in group.live.values())
                )
        early = frozenset(i for i, each in enumerate(groups) if each.waits).union(*bearing.values())
        first = min(bearing, default=len(objects))
        self.graphs = [each.change() for each in groups]

        def of(index: int, *parts: list[PlanStep]) -> list[PlanStep]:
            return [replace(step, graphs=frozenset({index})) for part in parts for step in part]

        steps = objects[:first]
        steps += [step for i in sorted(early) for step in of(i, groups[i].opening)]
        steps += [step for i in sorted(early) for step in of(i, groups[i].waits)]
        steps += self._wait_for_outsiders(streams)
        steps += [
            replace(step, graphs=bearing.get(at, frozenset()))
            for at, step in enumerate(objects)
            if at >= first
        ]
        for i, each in sorted(enumerate(groups), key=lambda pair: pair[0] not in early):
            steps += [] if i in early else of(i, each.opening, each.waits)
            steps += of(i, each.changes, each.resumes)
        if any(not step.bookkeeping and step.graphs for step in steps):
            steps.append(PlanStep("tasks", "verify the state of every task", phase=Phase.VERIFY))
        return steps + [step for i, each in enumerate(groups) for step in of(i, each.closing)]

    def _wait_for_outsiders(self, streams: list[Name]) -> list[PlanStep]:
        """Graphs in other schemas are not ours to suspend, but their runs are waited for."""
        if not streams:
            return []
        steps = []
        tasks = list_tasks(self.draft.session.as_role(None))
        for graph in graphs_of(
            each.task for name, each in tasks.items() if name not in self.draft.live.tasks
        ):
            if any(self.draft.before.uses(task, streams) for task in graph.tasks):
                root, reason = (
                    graph.root.name,
                    "wait for any run under way to end, as it may read a stream that changes",
                )
                steps.append(
                    PlanStep(f"task {root}", reason, phase=Phase.WAIT, graphs=frozenset({len(self.graphs)}))
                )
                self.graphs.append(GraphChange({}, (), None, [(graph, NATIVE)], ()))
        return steps

    def _check_privileges(self, steps: list[PlanStep], groups: list[GroupSteps]) -> None:
        draft = self.draft
        tasks = [
            replace(task, owner=each.group.owners[task.name], started=each.group.states[task.name])
            for each in groups
            if each.changes or each.resumes
            for graph in each.group.graphs
            for task in graph.tasks
        ]
        new = {
            each.name[0] for each in draft.project.definitions if each.kind == "WAREHOUSE"
        } - draft.live.warehouses
        roles = dict.fromkeys(step.context.role for step in steps if step.context.role)
        created = {task.name for task in tasks} - set(draft.live.tasks)
        draft.obstacles += missing_privileges(draft.session, roles, tasks, new, created)
        draft.obstacles += lacking_for_steps(draft.session, steps)

    def _fingerprint(self, steps: list[PlanStep], groups: list[GroupSteps]) -> str:
        """Rows come and go, so neither counts nor times are part of it."""
        live, keys = self.draft.live, [*project_keys(self.draft.project), *self.draft.leftovers]
        tasks = [live.tasks[name] for each in groups for name in each.group.live]
        streams = [
            live.streams[key.name] for key in keys if key.kind == "STREAM" and key.name in live.streams
        ]
        facts = (
            [(step.identity, step.risk, step.context, step.phase) for step in steps if step.identity != ""],
            [(each.id, each.task.started, each.task.owner, redact(render_task(each.task))) for each in tasks],
            [(each.stream, each.created_on and each.created_on.timestamp()) for each in streams],
            [(key, live.objects[key]["created_on"].timestamp()) for key in keys if key in live.objects],
            live.columns,
            [redact(ddl) for ddl in live.routines.values()],
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()

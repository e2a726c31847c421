"""Compare a project with the account, and put the steps in order. Nothing is changed here."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import replace

from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.groups import Group, find_groups, settle
from flake_orch.deploy.planning.manifests import Manifests
from flake_orch.deploy.planning.objects import ObjectSteps, container_steps
from flake_orch.deploy.planning.renames import Succession
from flake_orch.deploy.planning.survey import CONTAINERS, KINDS, project_keys, survey
from flake_orch.deploy.planning.tasks import GroupSteps
from flake_orch.deploy.privileges import missing_privileges, unusable_role, usable
from flake_orch.deploy.steps import GraphChange, Options, Phase, Plan, PlanStep
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.files.reading.reader import ENABLE
from flake_orch.model import Context, Name, Project
from flake_orch.model.graph import graphs_of
from flake_orch.sql.redaction import redact
from flake_orch.sql.syntax.render import render_task
from flake_orch.warehouse.connection import Connection, query
from flake_orch.warehouse.ownership import NATIVE
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.tasks import list_tasks

SCHEDULERS = ("airflow", "dagster")
_MAY_HIDE_OBJECTS = ("invalid-sql", "unsupported", "placeholder", "not-sql", "unseen-definition")


def plan(
    connection: Connection,
    project: Project,
    *,
    prune: bool = False,
    discard_streams: Iterable[str] = (),
    scheduler: str | None = None,
) -> Plan:
    """What `apply` would do. A refusal is part of the plan; a failed read raises."""
    project.require_valid()
    if project.assumed_database:
        raise FlakeOrchError("the files name no database: give --database, or set one in the connection")
    if scheduler not in (None, *SCHEDULERS):
        raise FlakeOrchError(f"the scheduler is {' or '.join(SCHEDULERS)}, not {scheduler!r}")
    options = Options(prune, tuple(discard_streams), scheduler)
    with Session(connection) as session:
        roles = _roles(session, project)
        draft = Draft(session, project, options, roles, survey(session, project, roles))
        return _Planner(draft).plan()


def _roles(session: Session, project: Project) -> list[str | None]:
    named = [each.owner for each in project.tasks] + [each.owner for each in project.streams]
    named += [each.create.context.role for each in project.definitions if each.kind in (*KINDS, *CONTAINERS)]
    roles = list(dict.fromkeys([session.home.role, *filter(None, named)]))
    for role in roles:
        if role and not usable(session, Context(role=role)):
            raise Refused(f"the files USE a role that cannot be used: {unusable_role(role)}")
    return roles


class _Planner:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.manifests = Manifests(draft)
        self.graphs: list[GraphChange] = []

    def plan(self) -> Plan:
        draft = self.draft
        draft.leftovers = self.manifests.leftovers()
        draft.obstacles += self.manifests.conflicts()
        containers, objects = container_steps(draft), ObjectSteps(draft).steps()
        altered = {name for step in objects for name in step.alters}
        new = {stream.name for stream in draft.project.streams}
        streams = [name for name in altered if name in new or name in draft.all_streams]
        groups = self._groups(streams, objects)
        draft.obstacles += Succession(draft).double_drives([each.group for each in groups])
        recording, closing = self.manifests.steps()
        steps = [*containers, *recording, *self._ordered(objects, groups, streams), *closing]
        self._check_privileges(steps, groups)
        self._remark()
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
        )

    def _groups(self, streams: list[Name], objects: list[PlanStep]) -> list[GroupSteps]:
        draft, found = self.draft, []
        for group in find_groups(draft, {key.name for key in self.manifests.ours if key.kind == "TASK"}):
            reads = any(
                streams and draft.before.uses(task, streams, group.ours) for task in group.live.values()
            )
            if group.ours or reads or any(each.applying == draft.name for each in group.records.values()):
                self._check_free(group)
                settle(group, draft)
                found.append(GroupSteps(draft, group, reads, objects))
        return found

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
                hidden = not set(step.alters).isdisjoint(streams)
                stopped = ((i, each.group) for i, each in enumerate(groups) if each.stops)
                bearing[position] = frozenset(
                    i
                    for i, group in stopped
                    if any(self.draft.before.uses(task, step.alters, hidden) for task in group.live.values())
                )
        early = frozenset().union(*bearing.values())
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
        draft.obstacles += missing_privileges(draft.session, roles, tasks, new)

    def _remark(self) -> None:
        draft, deployed = self.draft, ("TASK", "STREAM", *KINDS, *CONTAINERS)
        if draft.leftovers and not draft.options.prune:
            draft.notes.append(
                f"no longer in the files, and kept without --prune: {', '.join(map(str, draft.leftovers))}"
            )
            kept = (draft.live.tasks[key.name].task for key in draft.leftovers if key.kind == "TASK")
            if running := ", ".join(str(task.name) for task in kept if task.started):
                draft.notes.append(f"still started, and so still consuming any stream they read: {running}")
        doubts = [each for each in draft.project.diagnostics if each.code in _MAY_HIDE_OBJECTS]
        if draft.leftovers and draft.options.prune and doubts:
            draft.obstacles.append(f"--prune needs the files to be understood in full: {doubts[0]}")
        passed_over: dict[str, list[str]] = {}
        defined = {key.name for key in project_keys(draft.project)}
        for each in draft.project.script:
            foreign = each.verb == "ALTER" and each.name and each.name not in defined
            if (foreign or each.kind not in deployed) and ENABLE not in each.text.upper():
                passed_over.setdefault(f"{each.verb} {each.kind}".strip(), []).append(str(each.source))
        for what, places in passed_over.items():
            more = f" and {len(places) - 3} more" if len(places) > 3 else ""
            draft.notes.append(f"{what} is not deployed: {', '.join(places[:3])}{more}")

    def _fingerprint(self, steps: list[PlanStep], groups: list[GroupSteps]) -> str:
        """Rows come and go, so neither counts nor times are part of it."""
        live, keys = self.draft.live, [*project_keys(self.draft.project), *self.draft.leftovers]
        tasks = [live.tasks[name] for each in groups for name in each.group.live]
        streams = [
            live.streams[key.name] for key in keys if key.kind == "STREAM" and key.name in live.streams
        ]
        facts = (
            [(step.sql and redact(step.sql), step.risk, step.context, step.phase) for step in steps],
            [(each.id, each.task.started, each.task.owner, redact(render_task(each.task))) for each in tasks],
            [(each.stream, each.created_on and each.created_on.timestamp()) for each in streams],
            [(key, live.objects[key]["created_on"].timestamp()) for key in keys if key in live.objects],
            live.columns,
            [redact(ddl) for ddl in live.routines.values()],
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()

"""Steps for one group of tasks: record, suspend, wait, change, resume, and close the record."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.deploy.compare import diff, task_differences
from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.drivers import watcher
from flake_orch.deploy.planning.groups import Group
from flake_orch.deploy.steps import GraphChange, Held, Phase, PlanStep, Risk
from flake_orch.model import Context, Name, Task
from flake_orch.model.graph import graphs_of
from flake_orch.model.schedule import Interval
from flake_orch.sql.redaction import redact
from flake_orch.sql.syntax.render import render_task
from flake_orch.warehouse.fit import version_of
from flake_orch.warehouse.ownership import NATIVE, Ownership, digest, publish_sql, record_name, record_sql
from flake_orch.warehouse.show import Scope
from flake_orch.warehouse.tasks import state_sql

MAX_OUTDATED = 2000  # versions of tasks in one record


class GroupSteps:
    """`must_wait`: something that the group uses changes, or its work changes hands.

    `objects`: the plan's steps for everything but tasks. `superseded`: the streams to be read no more.
    """

    def __init__(
        self, draft: Draft, group: Group, must_wait: bool, objects: list[PlanStep], superseded: set[Name]
    ) -> None:
        self.draft, self.group, self.objects, self.superseded = draft, group, objects, superseded
        self.stored = dict(group.records)  # as the steps so far leave them
        self.started = {name for name, task in group.live.items() if task.started}
        self.changes = self._changes()
        children = [task.name for graph in group.graphs for task in graph.tasks[1:]]
        roots = [root for root in group.live_roots if root in self.started]
        # A run of the old root, or under the old scheduler, must not overlap the first of the new.
        unfinished = [
            root for root, each in group.records.items() if each.fenced and each.scheduler != NATIVE
        ]
        handed_over = [
            root
            for root in group.live_roots
            if group.schedulers.get(root) != group.scheduler(root) or root in unfinished
        ]
        self.wait_for = {
            root: group.scheduler(root) for root in (group.live_roots if must_wait else handed_over)
        }
        flips = any(group.states[name] != (name in self.started) for name in children)
        self.stops = bool(group.live) and bool(self.changes or self.wait_for or flips)  # T-VER-3
        self.suspends = roots if self.stops else []
        self.opening = self._open()
        self.waits = [
            PlanStep(f"task {root}", "wait for any run under way to end", phase=Phase.WAIT)
            for root in self.wait_for
        ]
        self.resumes = self._resumes()
        self.closing = self._close()

    def change(self) -> GraphChange:
        group, undo = self.group, None
        if not group.interrupted:
            undo = [self._state(root, True, "put it back in service") for root in self.suspends]
            self.stored = {root: Ownership("") for root in self._recorded_roots()} if self.stops else {}
            undo += [
                step
                for root in list(self.stored)
                for step in self._record(root, group.records.get(root), Phase.CLOSE)
            ]
        owner = next(iter([*group.owners.values(), *(task.owner for task in group.live.values())]), None)
        in_service = tuple(
            name
            for name in dict.fromkeys([*group.restore, *self.suspends])
            if group.states.get(name) or name in self.suspends
        )
        live = graphs_of(group.live.values()) if self.wait_for else ()
        waits = [
            (graph, self.wait_for[graph.root.name]) for graph in live if graph.root.name in self.wait_for
        ]
        first = group.live_roots[:1] if self.stops else []  # any other apply of the group writes this one too
        held = next((self._held(root, group.records.get(root)) for root in first), None)
        undone = None if undo is None else tuple(undo)
        return GraphChange(
            group.states, in_service, owner, waits, undone, held, watcher(self.draft, waits, owner)
        )

    def _held(self, root: Name, record: Ownership | None) -> Held:
        draft = self.draft
        return Held(
            root, record, draft.live.records.owners.get(record_name(root)) or draft.scopes.get(Scope.of(root))
        )

    def _step(self, name: Name, reason: str, sql: str, phase: Phase = Phase.CHANGE) -> PlanStep:
        owner = self.group.live[name].owner if name in self.group.live else self.group.owners[name]
        return PlanStep(f"task {name}", reason, sql, context=Context(role=owner), phase=phase)

    def _changes(self) -> list[PlanStep]:
        """In an order in which Snowflake accepts every link (T-ERR-2, T-ERR-19, T-ERR-20)."""
        group, steps = self.group, []
        for name, live in group.live.items():
            moves = name in group.wanted and group.wanted[name].finalizes != live.finalizes
            if live.finalizes and (moves or name in group.retiring):
                steps.append(self._step(name, "detach it from its root", f"ALTER TASK {name} UNSET FINALIZE"))
                self.started.discard(name)  # T-LINK-1
        tasks = [task for graph in group.graphs for task in graph.tasks if task.name in group.wanted]
        steps += [step for task in tasks if not task.finalizes for step in self._define(task)]
        # A task that is to be a finalizer may still have children, which may be such tasks themselves.
        for task in tasks:
            if task.finalizes and task.name in group.live and (parents := group.live[task.name].after):
                sql = f"ALTER TASK {task.name} REMOVE AFTER {', '.join(map(str, parents))}"
                steps.append(self._step(task.name, "detach it from its predecessors", sql))
        for name in group.pruned:
            drop = self._step(name, "drop it, since the files no longer define it", f"DROP TASK {name}")
            steps.append(replace(drop, risk=Risk.DESTRUCTIVE))
        return steps + [step for task in tasks if task.finalizes for step in self._define(task)]

    def _define(self, task: Task) -> list[PlanStep]:
        if (live := self.group.live.get(task.name)) is None:
            return [self._step(task.name, "create", render_task(task))]
        if not (differences := task_differences(live, task)):
            return []
        # In place, so that its id, history, owner and grants stay (T-DDL-4).
        step = self._step(
            task.name, f"change {', '.join(differences)}", render_task(task, "CREATE OR ALTER TASK")
        )
        return [replace(step, diff=diff(render_task(live), render_task(task)))]

    def _state(self, name: Name, start: bool, reason: str, phase: Phase = Phase.RESUME) -> PlanStep:
        step = self._step(name, reason, state_sql(name, start), phase)
        root = name in self.group.schedulers or (phase is Phase.SUSPEND)
        return replace(step, starts=(name, start)) if root else step

    def _resumes(self) -> list[PlanStep]:
        """Children first and roots last (T-VER-7)."""
        group, steps = self.group, []
        children = [task for graph in group.graphs for task in reversed(graph.tasks[1:])]
        for task in (*children, *(graph.root for graph in group.graphs)):
            name, start, live = task.name, group.states[task.name], group.live.get(task.name)
            # A change of links may suspend a task by itself (T-LINK), so its state is then restated.
            moved = live and (set(live.after), live.finalizes) != (set(task.after), task.finalizes)
            relinked = live and live.started and name not in self.suspends and moved
            if start == (name in self.started and name not in self.suspends) and not relinked:
                continue
            reason = "resume" if start else "suspend"
            reason += ", since the files no longer define it" if name in group.retiring else ""
            if start and live and not live.started:
                why = self.draft.live.tasks[name].suspended_reason
                drift = f"drift: it should be started, but is suspended{f' ({why})' if why else ''}"
                reason += f" ({'an earlier apply was cut short' if group.interrupted else drift})"
            if start and isinstance(task.schedule, Interval):
                reason += f"; its interval starts afresh, so the next run is {task.schedule.text} from then"
            steps.append(self._state(name, start, reason))
        return steps

    def _recorded_roots(self) -> list[Name]:
        return list(dict.fromkeys([*self.group.live_roots, *self.group.schedulers]))

    def _settled(self, root: Name) -> Ownership | None:
        """The record that the root is to be left with."""
        group = self.group
        old = group.records.get(root, Ownership(root.name))
        project = (
            self.draft.name
            if group.ours and (self.draft.project.settings.name or not old.project)
            else old.project
        )
        if root not in group.schedulers and old.scheduler == NATIVE:
            return None
        scheduler = group.schedulers.get(root, old.scheduler)
        was_started = root in self.started or old.stopped or old.restore.get(root.name, False)
        stopped = scheduler == NATIVE and was_started and not group.states[root]
        new = Ownership(root.name, project, scheduler, handover=old.handover, stopped=stopped)
        new = self._with_misfits(root, new)
        return None if new == Ownership(root.name) else replace(new, revision=old.revision + self.stops)

    def _with_misfits(self, root: Name, record: Ownership) -> Ownership:
        """An orchestrator runs what it has loaded, so the record says what it must not."""
        group, old = self.group, self.group.records.get(root, record)
        if record.scheduler == NATIVE and not (old.outdated or old.superseded or old.retired):
            return record
        was = [
            task for each in graphs_of(group.live.values()) if each.root.name == root for task in each.tasks
        ]
        now = [task for each in group.graphs if each.root.name == root for task in each.tasks]
        current = {version_of(task) for task in now if task.name not in group.retiring}
        outdated = [
            each for each in dict.fromkeys([*old.outdated, *map(version_of, was)]) if each not in current
        ]
        revived = {str(each.name) for each in self.draft.project.streams if each.name not in self.superseded}
        read = [name for name in self.superseded if any(self.draft.before.reads(task, name) for task in was)]
        streams = {*old.superseded, *map(str, read)} - revived
        return replace(
            record,
            retired=record.scheduler != NATIVE and (not now or root in group.retiring),
            outdated=tuple(outdated[-MAX_OUTDATED:]),
            superseded=tuple(sorted(streams)),
        )

    def _open(self) -> list[PlanStep]:
        group = self.group
        if not self.stops:  # a new graph's scheduler is on record before its tasks exist
            roots = [root for root in group.schedulers if root not in group.records]
            return [step for root in roots for step in self._record(root, self._settled(root), Phase.RECORD)]
        steps, restore = [], {name.name: started for name, started in sorted(group.restore.items())}
        work = [redact(step.sql or "") for step in (*self.objects, *self.changes)]
        intent = digest(repr((work, sorted(group.states.items()))))
        for root in self._recorded_roots():
            old = group.records.get(root, Ownership(root.name))
            scheduler = group.schedulers.get(root, old.scheduler)
            record = replace(
                old,
                scheduler=scheduler,
                fenced=bool(self.wait_for),
                restore=restore,
                applying=self.draft.name,
                intent=intent,
                takeovers=old.takeovers + bool(old.applying),  # so that the other, if alive, notices
            )
            steps += self._record(root, self._with_misfits(root, record), Phase.RECORD)
        reason = "suspend the root, since a running graph cannot be changed"
        return steps + [self._state(root, False, reason, Phase.SUSPEND) for root in self.suspends]

    def _close(self) -> list[PlanStep]:
        roots = dict.fromkeys([*self.stored, *self.group.schedulers])
        return [step for root in roots for step in self._record(root, self._settled(root), Phase.CLOSE)]

    def _record(self, root: Name, record: Ownership | None, phase: Phase) -> list[PlanStep]:
        name, old = record_name(root), self.stored.pop(root, None)
        if record:
            self.stored[root] = record
        if record == old:
            return []
        held = self._held(root, record)
        step = PlanStep(f"graph {root}", "", context=Context(role=held.role), phase=phase, leaves=held)
        if record is None:
            return [replace(step, reason="remove its record", sql=f"DROP SEQUENCE IF EXISTS {name}")]
        reason = (
            "record the states to restore"
            if record.applying
            else f"record that its scheduler is {record.scheduler}"
        )
        reason += ", and fence it against new runs" if record.fenced else ""
        known = old or Ownership(root.name)
        only_project = known == replace(
            record,
            project=known.project,
            stopped=known.stopped,
            outdated=known.outdated,
            superseded=known.superseded,
        )
        sql, gist = (record_sql(name, record, bool(old), details) for details in (True, False))
        step = replace(step, reason=reason, sql=sql, gist=gist, bookkeeping=only_project)
        step = replace(step, hands_over=record.scheduler != known.scheduler)
        publish = replace(
            step,
            reason="let every scheduler's role read the record",
            sql=publish_sql(name),
            gist=None,
            optional=True,
        )
        return [step] if old else [step, publish]

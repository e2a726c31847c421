"""Statements about tasks: which are left stopped, and which Snowflake would refuse half way."""

from __future__ import annotations

import re
from dataclasses import replace

from flake_orch.deploy.guarding.findings import HARMLESS, Finding, Label
from flake_orch.deploy.guarding.world import Files, World
from flake_orch.deploy.steps import Risk
from flake_orch.files.replay.grants import Transfer
from flake_orch.model import Context, Name, Task
from flake_orch.model.graph import followers, graph_of
from flake_orch.sql.syntax.header import Header
from flake_orch.sql.syntax.tasks import alter_task, alters_tags, read_task
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.ownership import NATIVE


def _alone(task: Task, tasks: dict[Name, Task]) -> bool:
    return task.is_root and task.name not in followers(tasks.values())


class Tasks:
    def __init__(self, world: World) -> None:
        self.world = world
        self.stopped: dict[Name, tuple[Finding, str]] = {}  # each with the statement that stopped it, and how
        self.changed = False
        self.running: set[Name] = set()  # those that were started, among the tasks that the script names
        self._named: set[Name] = set()

    def _note(self, name: Name) -> None:
        """Before the script first changes a task. Files do not say what is started now."""
        task = None if name in self._named or isinstance(self.world, Files) else self.world.tasks.get(name)
        if task and task.started:
            self.running.add(name)
        self._named.add(name)

    def judge(self, finding: Finding, header: Header, cursor: Cursor, name: Name, context: Context) -> Label:
        tasks = self.world.tasks
        self._note(name)
        old, action = tasks.get(name), cursor.peek().key
        if header.verb == "CREATE" and (not old or header.or_replace or header.or_alter):
            new = (
                tasks.get(context.resolve(cursor.name()))
                if cursor.accept("CLONE")
                else read_task(cursor, name, context)
            )
            new = replace(
                new or Task(name, ""), name=name, started=bool(old and old.started and header.or_alter)
            )
        elif header.verb == "ALTER" and old and not alters_tags(cursor):
            new = alter_task(cursor, old)
        elif header.verb == "DROP" and old:
            new = None
        else:
            return HARMLESS
        self.changed |= header.verb != "ALTER" or action not in ("SUSPEND", "RESUME")
        if root := self._started_root(old, new):
            return Label(
                Risk.DESTRUCTIVE,
                f"Snowflake refuses it while the root {root} is started, so the script stops half done",
                True,
            )
        if old and old.started and not (new and new.started):
            how = "replaces" if header.verb == "CREATE" else "drops" if header.verb == "DROP" else "suspends"
            self.stopped[name] = (finding, how)
        if new:
            tasks[name] = new
            return HARMLESS
        del tasks[name]
        self._unlink(name, finding)
        return Label(Risk.DESTRUCTIVE, f"it drops task {name}")

    def _unlink(self, dropped: Name, finding: Finding) -> None:
        """T-LINK-1: a task that loses its last link becomes a suspended root."""
        tasks = self.world.tasks
        for task in [each for each in tasks.values() if dropped in each.links]:
            self._note(task.name)
            after = tuple(parent for parent in task.after if parent != dropped)
            tasks[task.name] = replace(
                task, after=after, finalizes=None, started=bool(after and task.started)
            )
            if task.started and not after:
                self.stopped[task.name] = (finding, "cuts off")

    def _started_root(self, old: Task | None, new: Task | None) -> Name | None:
        """T-VER-3, for a task below the root. Files do not say what is started now."""
        tasks, queue = self.world.tasks, [link for task in (old, new) if task for link in task.links]
        for each in () if isinstance(self.world, Files) else queue:
            if task := tasks.get(each):
                if task.is_root and task.started:
                    return each
                queue += [parent for parent in task.after if parent not in queue]
        return None

    def transfer(self, finding: Finding, transfer: Transfer) -> Label:
        """T-LINK-1, T-LINK-3."""
        tasks = self.world.tasks
        moved = [
            task for task in tasks.values() if transfer.covers(task.name) and task.owner != transfer.role
        ]
        for task in moved:
            self._note(task.name)
            if task.started:
                self.changed, self.stopped[task.name] = True, (finding, "gives away")
                tasks[task.name] = replace(task, started=False)
        if len(transfer.path) == 3 and moved and not _alone(moved[0], tasks):
            return Label(Risk.DESTRUCTIVE, f"a new owner for task {moved[0].name} alone cuts its links", True)
        return HARMLESS

    def drop_warehouse(self, warehouse: str) -> Label | None:
        users = [str(t.name) for t in self.world.tasks.values() if t.started and t.warehouse == warehouse]
        return (
            Label(Risk.DESTRUCTIVE, f"it drops the warehouse of {', '.join(users)}", True) if users else None
        )

    def revoke(self, cursor: Cursor) -> Label:
        """T-PRIV-1."""
        privileges = cursor.until("ON").upper()
        if cursor.accept("ON", "ACCOUNT") and re.search(
            r"\bALL\b|\bEXECUTE\s+(?:MANAGED\s+)?TASK", privileges
        ):
            warehouse, serverless = None, not re.search(r"\bALL\b|\bEXECUTE\s+TASK", privileges)
        elif cursor.accept("ON", "WAREHOUSE") and re.search(r"\b(?:ALL|USAGE)\b", privileges):
            warehouse, serverless = cursor.identifier(), False
        else:
            return HARMLESS
        if privileges.startswith("GRANT") or not cursor.accept("FROM"):  # only the grant option goes
            return HARMLESS
        cursor.accept("ROLE")
        role = cursor.identifier()
        users = [
            str(task.name)
            for task in self.world.tasks.values()
            if task.started and task.owner == role and warehouse in (None, task.warehouse)
            if not (serverless and task.warehouse)
        ]
        reason = f"it takes from {role} a privilege that it needs to run {', '.join(users)}"
        return Label(Risk.DESTRUCTIVE, reason, True) if users else HARMLESS

    def graph(self, name: Name) -> tuple[Task, ...]:
        tasks = self.world.tasks
        return graph_of(tasks[name], followers(tasks.values())).tasks if name in tasks else ()

    def enable(self, name: Name) -> list[Task]:
        """T-DDL-9."""
        for task in (tasks := list(self.graph(name))):
            self._note(task.name)
            self.world.tasks[task.name] = replace(task, started=True)
        return tasks

    def second_scheduler(self, tasks: list[Task]) -> Label | None:
        for root in (task.name for task in tasks if task.is_root):
            if (scheduler := self.world.scheduler(root)) != NATIVE:
                return Label(
                    Risk.DESTRUCTIVE, f"it starts {root} natively, though {scheduler} drives it", True
                )
        return None

    def finish(self) -> None:
        for name, (finding, how) in self.stopped.items():
            stays = name in self.world.tasks and not self.world.tasks[name].started
            if stays and finding.label.risk is not Risk.UNRECOVERABLE:
                reason = f"it {how} task {name}, and nothing resumes it, so it stays suspended"
                # A script that only suspends is meant to.
                finding.label = Label(Risk.DESTRUCTIVE, reason, self.changed)

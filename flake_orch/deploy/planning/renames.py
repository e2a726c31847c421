"""What takes over from what. Snowflake renames no task or stream, so a new name is a new object."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from flake_orch.deploy.compare import same_sql
from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.groups import Group
from flake_orch.model import Name, Stream, Task
from flake_orch.model.graph import graphs_of
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.warehouse.ownership import NATIVE
from flake_orch.warehouse.streams import LiveStream


class Succession:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.live = {name: each.task for name, each in draft.live.tasks.items()}
        self.wanted = {task.name: task for task in draft.project.tasks}
        self.gone = {key.name for key in draft.leftovers if key.kind in ("TASK", "STREAM")}

    def forerunners(self, stream: Stream) -> list[LiveStream]:
        """The live streams on its source that a new stream stands in for, by the best evidence there is."""
        alike = [
            live
            for live in self.draft.live.streams.values()
            if live.stream and live.stream.source == stream.source and live.readable(self.draft.now)
        ]
        readers = [name for name, task in self.wanted.items() if alike and self._reads(task, stream.name)]
        return (
            [live for live in alike if live.name == self._clones.get(stream.name)]
            or [live for live in alike if any(self._gives_up(name, live.name) for name in readers)]
            or [live for live in alike if live.name in self.gone and not self._retired(live, alike)]
        )

    def _retired(self, old: LiveStream, alike: list[LiveStream]) -> bool:
        """No task reads it, and an earlier deployment made the stream that took its place."""
        made = [live.created_on for live in alike if live.name not in self.gone and live.created_on]
        superseded = bool(made and old.created_on and max(made) >= old.created_on)
        return superseded and not any(self._reads(task, old.name) for task in self.live.values())

    def deserted(self) -> list[LiveStream]:
        """The streams that tasks read now, and that none will."""
        edited = [
            name
            for name, task in self.wanted.items()
            if name in self.live and self.live[name].body != task.body
        ]
        return [
            live
            for name, live in self.draft.live.streams.items()
            if any(self._gives_up(task, name) for task in (*edited, *self.gone))
            and not any(self._reads(task, name) for task in self.wanted.values())
        ]

    def double_drives(self, groups: Sequence[Group]) -> Iterator[str]:
        """An orchestrator heeds only its root's record, so it goes on with work that leaves its graph."""
        drivers = {
            name: group.schedulers[graph.root.name]
            for group in groups
            for graph in group.graphs
            for name in graph.by_name
            if name in self.wanted
        }
        for group in groups:
            for graph in graphs_of(group.live.values()):
                root = graph.root.name
                old = group.scheduler(root)
                if old == NATIVE or group.schedulers.get(root, old) != old:
                    continue
                others = [self.wanted[name] for name, driver in drivers.items() if driver != old]
                for task in graph.tasks:
                    if heir := next((each.name for each in others if self._succeeds(each, task)), None):
                        work = "it" if heir == task.name else f"{heir}, which takes over its work,"
                        yield (
                            f"{old} runs {task.name} in the graph of {root}, and would go on doing so while "
                            f"the {drivers[heir]} scheduler runs {work} too. First hand that graph over with "
                            f"`flake-orch cutover`; or take the task out of the files, apply with --prune, "
                            f"reload {old}, and then add it."
                        )

    def _succeeds(self, new: Task, old: Task) -> bool:
        before = self.live.get(new.name)
        if new.name == old.name:
            return True
        if before and before.body == new.body:
            return False
        if old.name in self.gone and not before and same_sql(old.body, new.body, comments=False):
            return True
        return any(
            self._gives_up(old.name, stream) and self._reads(new, stream) and not self._reads(before, stream)
            for stream in self.draft.live.streams
        )

    def _gives_up(self, task: Name, stream: Name) -> bool:
        leaves = task in self.gone or (task in self.wanted and not self._reads(self.wanted[task], stream))
        return leaves and self._reads(self.live.get(task), stream)

    def _reads(self, task: Task | None, stream: Name) -> bool:
        usage = self.draft.after if task and task is self.wanted.get(task.name) else self.draft.before
        return task is not None and usage.reads(task, stream)

    @cached_property
    def _clones(self) -> dict[Name, Name]:
        found = {}
        for each in self.draft.project.script:
            if (each.verb, each.kind) == ("CREATE", "STREAM") and each.name:
                read_header(cursor := Cursor(each.text))
                if cursor.accept("CLONE"):
                    found[each.name] = each.context.resolve(cursor.name())
        return found

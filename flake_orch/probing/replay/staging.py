"""The scenario of a history, and the project to play it on."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest

from flake_orch.files.load import loads
from flake_orch.harness.scenario import Behaviour, Control, Event, Scenario, Sql
from flake_orch.model import Graph, Name, Project, Task
from flake_orch.model.condition import RETURN_VALUE, STREAM_HAS_DATA, ConditionCall, Constant, Expression
from flake_orch.model.task import RETRY_ATTEMPTS, SUSPEND_AFTER, TIMEOUT_MS, TRIGGER_INTERVAL
from flake_orch.probing.replay.layout import STEP, Slot
from flake_orch.probing.replay.timeline import Timeline, instant
from flake_orch.sql.syntax.render import render_task
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.history import FAILED


class Stage:
    def __init__(self, timelines: Sequence[Timeline], idle: Sequence[Graph]) -> None:
        """`idle` are the graphs that have no run in the history."""
        self.timelines, self.idle = timelines, idle
        self.zero = math.floor(min(each.opening for each in timelines))
        self.end = math.ceil(max(slot.start for each in timelines for run in each.runs for slot in run.slots))
        self.slots: dict[Name, list[Slot]] = defaultdict(list)  # each task's executions, in order
        for each in timelines:
            each.control(self.zero, self.end)
            for slot in sorted((s for run in each.runs for s in run.slots if s.ran), key=lambda s: s.start):
                self.slots[slot.row.task].append(slot)
        self.answers: dict[tuple[float, Name], bool] = {}  # of the has-data check
        self.disputed: set[tuple[float, Name]] = set()  # where two tasks want different answers at once
        self._find_answers()

    def scenario(self) -> Scenario:
        events = [Event(0, Control("suspend", graph.root.name)) for graph in self.idle]
        events += self._pins()
        events += [Event(at - self.zero, action) for each in self.timelines for at, action in each.events]
        tasks = {
            name: Behaviour(
                tuple(slot.end - slot.start for slot in slots),
                frozenset(number for number, slot in enumerate(slots, 1) if slot.row.state == FAILED),
            )
            for name, slots in self.slots.items()
        }
        duration = max([self.end - self.zero, *(each.at for each in events)])
        return Scenario(
            "replay", duration, instant(self.zero), tuple(sorted(events, key=lambda e: e.at)), tasks
        )

    def _find_answers(self) -> None:
        for timeline in self.timelines:
            for slot in (slot for run in timeline.runs for slot in run.slots):
                task = timeline.graph.by_name[slot.row.task]
                for call, answer in _wishes(task.when.tree, slot.ran) if task.when else ():
                    key = slot.start, task.name.context.resolve(call.argument or "")
                    if self.answers.setdefault(key, answer) != answer:
                        self.answers[key] = True
                        self.disputed.add(key)
            if timeline.root.is_triggered:
                self._hold_back(timeline)

    def _hold_back(self, timeline: Timeline) -> None:
        """A trigger stays true for as long as it can without firing again, so that a poller sees it too."""
        root, runs = timeline.root, timeline.runs
        for run, following in zip_longest(runs, runs[1:]):
            until = max(run.free, run.start + root.number(TRIGGER_INTERVAL) * (not run.manual))
            for stream in root.when_streams if not (following and following.start <= until) else ():
                self.answers.setdefault((until, stream), False)

    def _pins(self) -> Iterator[Event]:
        tasks = (task for each in self.timelines for task in each.graph.tasks)
        initial = {(self.zero, stream): False for task in tasks for stream in task.when_streams}
        current: dict[Name, bool] = {}
        for (at, stream), answer in sorted((initial | self.answers).items()):
            if current.get(stream) != answer:
                current[stream] = answer
                arguments = f"{string_literal(str(stream))}, {str(answer).upper()}"
                yield Event(at - self.zero, Sql(f"SELECT SYSTEM$EMULATOR_PIN_HAS_DATA({arguments})"))

    def skeleton(self) -> Project:
        """The graphs without their bodies, whose durations and outcomes are the history's."""
        graphs = [*(each.graph for each in self.timelines), *self.idle]
        streams = dict.fromkeys(
            stream for graph in graphs for task in graph.tasks for stream in task.when_streams
        )
        lines = []
        for stream in streams:
            source = stream._replace(name="FLAKE_ORCH_REPLAY")
            lines += [
                f"CREATE TABLE IF NOT EXISTS {source} (n INT)",
                f"CREATE STREAM {stream} ON TABLE {source}",
            ]
        for graph in graphs:
            asks = any(task.when and task.when.calls(RETURN_VALUE) for task in graph.tasks)
            lines += [render_task(self._hollow(task, asks)) for task in graph.tasks]
            lines += [
                f"ALTER TASK {t.name} {'RESUME' if graph.started(t) else 'SUSPEND'}" for t in graph.tasks[1:]
            ]
        return loads(";\n".join(lines), context=graphs[0].root.name.context, file="<replay>")

    def _hollow(self, task: Task, returning: bool) -> Task:
        kept = {
            k: v for k, v in task.parameters.items() if k in (RETRY_ATTEMPTS, SUSPEND_AFTER, TRIGGER_INTERVAL)
        }
        return replace(
            task,
            body=self._returning(task) if returning else "SELECT 1",
            parameters=kept | {TIMEOUT_MS: 0},  # a duration includes the time in the queue
            warehouse=task.warehouse or "REPLAY",
            target_completion_interval=None,
            error_integration=None,
            success_integration=None,
            execute_as_user=None,
            labels=(),
        )

    def _returning(self, task: Task) -> str:
        """A body that returns what the account's did at that time."""
        spells = [
            (value, next(slots))
            for value, slots in groupby(self.slots.get(task.name, ()), lambda s: s.row.return_value)
        ]
        if not any(value for value, _ in spells):
            return "SELECT 1"
        arms = " ".join(
            f"WHEN DATE_PART(EPOCH_MILLISECOND, CURRENT_TIMESTAMP()) >= {(slot.start - STEP / 2) * 1000:.0f} "
            f"THEN {'NULL' if value is None else string_literal(value)}"
            for value, slot in reversed(spells)
        )
        return f"BEGIN LET v STRING := (SELECT CASE {arms} END); CALL SYSTEM$SET_RETURN_VALUE(:v); END"


def _wishes(node: Expression, truth: bool) -> Iterator[tuple[ConditionCall, bool]]:
    """The answers of the has-data check that lean a condition towards `truth`."""
    if isinstance(node, ConditionCall):
        yield from [(node, truth)] if node.function == STREAM_HAS_DATA else ()
    elif not isinstance(node, Constant):
        against = any(
            isinstance(each, Constant) and str(each.value).upper() == "FALSE" for each in node.operands
        )
        flipped = node.operator == "NOT" or (
            node.operator in ("=", "<>") and against == (node.operator == "=")
        )
        for operand in node.operands:
            yield from _wishes(operand, truth != flipped)

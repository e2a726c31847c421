"""The steps of a DAG or job as one task graph."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from dataclasses import replace

from flake_orch.errors import SqlError
from flake_orch.files.build import task as build_task
from flake_orch.migrate.flows.bodies import Body
from flake_orch.migrate.flows.flow import Flow, FlowStep, Rule, in_order
from flake_orch.migrate.flows.rules import Conditions
from flake_orch.migrate.report import Conversion, Note, changed, exact
from flake_orch.migrate.scripts import written
from flake_orch.model import Context, Graph, Name, OverlapPolicy, Project, Task, Value
from flake_orch.model.condition import RETURN_VALUE
from flake_orch.model.labels import labelled
from flake_orch.model.names import quote
from flake_orch.model.task import IDLE_BODY, RETRY_ATTEMPTS, SUSPEND_AFTER, TIMEOUT_MS
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.usercode.marks import MARK, Mark, NotConvertible

_MOST_EDGES = 64  # that may take the place of one empty step
_MOST_RETRIES, _LONGEST_MS = 30, 604_800_000  # T-PROP-7, T-PROP-5


def task_name(step_id: str) -> str:
    name = re.sub(r"[^A-Z0-9_]+", "_", step_id.upper())[-200:]
    return name if quote(name) == name else f"T_{name}"


class GraphBuilder:
    """`place` is where the tasks go. Their names start with `prefix`, and are added to those `taken`."""

    def __init__(
        self, flow: Flow, place: Context, prefix: str, taken: set[Name], conversion: Conversion
    ) -> None:
        self.flow, self.place, self.prefix = flow, place, prefix
        self.taken, self.conversion = taken, conversion
        self.steps = {step.id: replace(step, upstream=list(step.upstream)) for step in in_order(flow.steps)}
        self._labels = {step.id: step.origin or f"{flow.id}.{step.id}" for step in flow.steps}
        self.below: dict[str, list[str]] = defaultdict(list)
        for step in self.steps.values():
            for parent in step.upstream:
                self.below[parent].append(step.id)

    def _note(self, step_id: str | None, *notes: Note) -> None:
        about = f"step {self._labels[step_id]}" if step_id else f"{self.flow.kind} {self.flow.id}"
        self.conversion.add(about, *notes)

    def build(self) -> Graph:
        for step in self.steps.values():
            self._pass_on_choices(step)
        finalizer = self._take_finalizer()
        for step in reversed(list(self.steps.values())):
            self._simplify(step)
        root = self._root()
        steps = [root, *(each for each in self.steps.values() if each is not root)]
        steps += filter(None, [finalizer])
        names = {step.id: self._name(step.id or self.flow.id) for step in steps}
        bodies = {step.id: Body(step, self.place) for step in steps if not step.idle}
        roles = {body.context.role for body in bodies.values()} - {None} or {self.place.role}
        if len(roles) > 1:  # T-DDL-6
            raise NotConvertible(
                f"its steps run as {' and '.join(sorted(map(str, roles)))}, and a graph has one owner"
            )
        owner = roles.pop()
        conditions = Conditions(self.steps, {key: name.name for key, name in names.items()})
        dates = {key: "" for body in bodies.values() for key in body.dates}
        tasks = []
        try:
            for step in steps:
                body, rule = bodies.get(step.id), None if step is finalizer else conditions.of(step)
                warehouse = (body and body.context.warehouse) or self.place.warehouse
                properties: dict[str, Value] = {"WAREHOUSE": quote(warehouse)} if warehouse else {}
                # Empty, since Snowflake does not say what a key that is missing gives.
                properties |= {"CONFIG": json.dumps(dates)} if dates and step is root else {}
                if comment := self._comment(step, root):
                    properties["COMMENT"] = comment
                if (
                    step is root and root.when and not (warehouse or self.flow.schedule)
                ):  # or it cannot resume
                    properties["TARGET_COMPLETION_INTERVAL"] = "15 MINUTES"
                when = step.when and MARK.sub(lambda mark: names[Mark.read(mark[0]).label].name, step.when)
                task = build_task(
                    str(names[step.id]),
                    body.text if body else IDLE_BODY,
                    after=[] if step is finalizer else [str(names[each]) for each in step.upstream],
                    finalize=str(names[root.id]) if step is finalizer else None,
                    when=f"{rule} AND ({when})" if rule and when else rule or when,
                    started=None if step is root else True,
                    **properties | step.parameters | self._timeout(step, root) | self._of_root(step, root),  # type: ignore[arg-type]
                )
                tasks.append(replace(task, owner=owner))
                if step.id:
                    self.conversion.step_tasks[self._labels[step.id]] = str(written(task.name))
                    self._note(
                        step.id,
                        exact("task", str(task.name.name)),
                        *step.notes,
                        *(body.notes if body else ()),
                    )
                    self._note(step.id, *(conditions.notes(step) if rule else ()))
        except SqlError as error:
            raise NotConvertible(f"step {step.id or 'at the root'}: {error.message}") from None
        return self._checked(tasks)

    def _checked(self, tasks: list[Task]) -> Graph:
        project = Project(tuple(tasks))
        for error in project.graph_errors():
            raise NotConvertible(error.message)
        if any(task.warehouse is None and not task.is_idle for task in tasks):
            how = "steps that took the connection's are now serverless; give --warehouse to choose one"
            self._note(None, changed("warehouse", how))
        return project.graphs[0]

    def _pass_on_choices(self, step: FlowStep) -> None:
        """A mark stands for its task's name, which is not chosen yet."""
        for value, skipped in step.skips.items():
            test = f"{RETURN_VALUE}('{Mark(step.id)}') <> {string_literal(value)}"
            for child in (self.steps[each] for each in skipped if each in self.steps):
                if child.rule is not Rule.ALL_SUCCESS:
                    raise NotConvertible(
                        f"{step.id} can skip {child.id}, which has a trigger rule of its own"
                    )
                if step.id in child.upstream:
                    child.when = f"{test} AND ({child.when})" if child.when else test

    def _take_finalizer(self) -> FlowStep | None:
        last = [s for s in self.steps.values() if s.teardown and not s.idle and not self.below[s.id]]
        if len(last) != 1 or not last[0].upstream:
            for step in filter(lambda each: each.teardown, self.steps.values()):
                self._note(
                    step.id, changed("teardown", "it runs once its parents end, even if its setup failed")
                )
            return None
        how = "as the finalizer, it waits for every task, runs even if its setup failed, and can fail the run"
        self._note(last[0].id, changed("teardown", how))
        self._remove(last[0])
        return last[0]

    def _simplify(self, step: FlowStep) -> None:
        """Leave out an empty step where edges can say the same. A gate's WHEN goes to its only child."""
        children = [self.steps[each] for each in self.below[step.id]]
        if not step.idle or any(child.rule is not Rule.ALL_SUCCESS for child in children):
            return
        if children and (step.when or step.rule is not Rule.ALL_SUCCESS):
            if len(children) > 1 or children[0].upstream != [step.id] or children[0].when:
                return
            children[0].when, children[0].rule = step.when, step.rule
            self._note(step.id, exact("step", f"its condition is now that of {children[0].id}"), *step.notes)
        elif min(len(children), len(step.upstream)) > 1 and len(children) * len(step.upstream) > _MOST_EDGES:
            return
        else:
            self._note(step.id, exact("step", "it does nothing, and needs no task"), *step.notes)
        self._remove(step)

    def _remove(self, step: FlowStep) -> None:
        children = self.below.pop(step.id, [])
        for child in map(self.steps.__getitem__, children):
            child.upstream = [*dict.fromkeys(e for e in (*child.upstream, *step.upstream) if e != step.id)]
        for parent in step.upstream:
            self.below[parent] = [*dict.fromkeys(e for e in (*self.below[parent], *children) if e != step.id)]
        del self.steps[step.id]

    def _root(self) -> FlowStep:
        roots = [step for step in self.steps.values() if not step.upstream]
        if len(roots) == 1:
            return roots[0]
        self._note(None, changed("root", "its first steps now follow a new task, since a graph has one root"))
        for step in roots:
            step.upstream, step.rule = [""], Rule.ALL_SUCCESS
        return self.steps.setdefault("", FlowStep(""))

    def _name(self, step_id: str) -> Name:
        bare = task_name(
            step_id if step_id == self.flow.id else self.prefix * (self._labels[step_id] != step_id) + step_id
        )
        name, number = self.place.resolve([bare]), 1
        while name in self.taken:
            name = name._replace(name=f"{bare}_{(number := number + 1)}")
        self.taken.add(name)
        return name

    def _comment(self, step: FlowStep, root: FlowStep) -> str | None:
        flow = self.flow
        return (
            labelled(flow.comment, flow.labels | step.labels) if step is root else labelled(None, step.labels)
        )

    def _timeout(self, step: FlowStep, root: FlowStep) -> dict[str, Value]:
        """Snowflake's default is an hour, 0 is its longest, and a child takes the root's (T-TIME-2)."""
        milliseconds = min(max(round(step.timeout * 1000), 1), _LONGEST_MS) if step.timeout else 0
        if step.timeout:
            self._note(step.id, exact("timeout"))
        return {TIMEOUT_MS: milliseconds} if step.timeout or root.timeout or step is root else {}

    def _of_root(self, step: FlowStep, root: FlowStep) -> dict[str, Value]:
        if step is not root:
            return {}
        flow = self.flow
        found: dict[str, Value] = {SUSPEND_AFTER: flow.suspend_after}
        found |= {"SCHEDULE": flow.schedule} if flow.schedule else {}
        if flow.continuous and not root.when:
            raise NotConvertible("it runs continuously, and its first step does not wait for a stream")
        if root.when and not flow.schedule:
            self._note(None, changed("trigger", "once resumed, the root runs whenever its WHEN is true"))
        elif flow.overlap_policy is not OverlapPolicy.NO_OVERLAP:
            found["OVERLAP_POLICY"] = flow.overlap_policy.value
        retries = Counter(each.retries for each in flow.steps if not (each.idle or each.added))
        if most := min(max(retries, default=0), _MOST_RETRIES):
            found[RETRY_ATTEMPTS] = most
            how = f"the graph has {most} in all, not each step; they start at once, at the failed tasks"
            self._note(None, changed("retries", how + ", even those that had fewer" * (len(retries) > 1)))
        return found

"""A user's own DAGs as the subject of a check."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from airflow.models import DagRun
from airflow.sdk import BaseSensorOperator
from airflow.sdk.execution_time import task_runner
from croniter import croniter

from airflow_plugin.driver import user_code
from airflow_plugin.driver.executor import set_aside
from airflow_plugin.driver.subject import STATES, Subject, launch_own, plans_of, read_own
from airflow_plugin.graph.operators import Verbatim
from airflow_plugin.graph.start_and_end import GraphEnd, GraphStart
from airflow_plugin.importer.legacy import version_of
from airflow_plugin.scheduling.records import session_of
from flake_orch.errors import FlakeOrchError, Unsupported
from flake_orch.harness.play.attempts import attempts
from flake_orch.harness.play.driver import Setup
from flake_orch.harness.play.matching import match_step, passed_over
from flake_orch.harness.play.world import World
from flake_orch.harness.trace import FAILED, SKIPPED, SUCCEEDED, GraphRun, Run
from flake_orch.model import Name
from flake_orch.runtime.decisions import reachable
from flake_orch.usercode import modules

_execute_task = task_runner._execute_task
_AIRFLOW_2 = (
    "written for Airflow 2, and played on Airflow 3 with Airflow 2's defaults: catch-up, a daily schedule "
    "if none is given, and data intervals"
)


@dataclass
class _Try:
    """One try of a task instance, as its runner reported it. Deferring or rescheduling does not end it."""

    task: Name | None
    start: float
    end: float = 0
    state: str | None = None
    executed: bool = False
    message: str | None = None


def _label(operator: Any) -> str:
    return f"{operator.dag_id}.{operator.task_id}"


class UserDags(Subject):
    def __init__(self, setup: Setup) -> None:
        assert setup.user_code
        self.project = project = setup.project
        os.environ.update({f"AIRFLOW_VAR_{k.upper()}": str(v) for k, v in project.settings.variables.items()})
        loaded = user_code.Loaded(setup, setup.user_code)
        self.bag, self._failures = loaded.bag, loaded.failures
        dags, self._names = self.bag.dags, {task.name for task in project.tasks}
        self._matches = {_label(each): self._match(each) for dag in dags.values() for each in dag.tasks}
        found = {dag_id: [self._matches[_label(each)] for each in dag.tasks] for dag_id, dag in dags.items()}
        roots = [graph.root.name for graph in project.graphs]
        self.roots = {dag_id: root for dag_id in dags for root in roots if root in found[dag_id]}
        for dag_id in sorted(dags.keys() - self.roots.keys()):  # `import` may have added an idle root
            for root in {project.graph(each).root for each in found[dag_id] if each}:
                if root.is_idle and root.name not in self.roots.values():
                    self.roots[dag_id] = root.name
        wanted = {task.name for graph in project.graphs for task in reachable(graph) if not task.is_idle}
        if not dags or (self._failures and wanted - set(self._matches.values())):
            raise FlakeOrchError("\n".join(self._failures) or f"{setup.user_code}: Airflow finds no DAG here")
        self._left_out: list[str] = []
        if set(self.roots.values()) == set(roots):
            self._left_out = [
                key for key, dag in dags.items() if not any(found[key]) and not _starts_others(dag)
            ]
        elif len(roots) == 1 and len(likely := [key for key in dags if any(found[key])] or list(dags)) == 1:
            self.roots = {likely[0]: roots[0]}  # its root's step will be known by the SQL that it sends
        for dag_id in self._left_out:
            del dags[dag_id]
        modules.supposed[:] = dict.fromkeys(loaded.contexts[dag_id] for dag_id in dags)

    def _match(self, operator: Any) -> Name | None:
        if isinstance(operator, GraphStart | GraphEnd):
            return None
        if (own := getattr(operator, "definition", None)) and own.name in self._names:
            return self.project.task(own.name).name
        sql = getattr(operator, "sql", None)
        statements = [each for each in (sql if isinstance(sql, list) else [sql]) if isinstance(each, str)]
        return match_step(self.project, _label(operator), statements)

    def start(self, world: World) -> None:
        super().start(world)
        for dag in self.bag.dags.values() if world.scenario.under_way else ():
            _begin_after(dag, world.scenario.start)
        self._tries: dict[tuple[str, str], dict[tuple[str, int, int], _Try]] = defaultdict(dict)
        task_runner._execute_task = user_code.contained(_execute_task, world.note)
        for failure in self._failures:
            world.trace.assumptions.append(f"{failure}; that file is taken not to matter")
        if old := [dag_id for dag_id in self.bag.dags if version_of(dag_id) == 2]:
            world.trace.assumptions.append(f"{', '.join(old)}: {_AIRFLOW_2}")
        if self._left_out:
            world.note(f"these DAGs match no task, and were left paused: {', '.join(self._left_out)}")
        for operator in (each for dag in self.bag.dags.values() for each in dag.tasks):
            label = _label(operator)
            if user_code.reaches_out(operator) and not passed_over(self.project, label):
                what = f"step {label} ({operator.task_type}) reaches another system, and was not executed"
                if task := self._matches[label]:
                    raise Unsupported(f"{what}, but it stands for {task}")
                world.gap(f"{what}; if that is safe, list it under [check] pass_over")

    def launch(self, instance: Any, run: Callable[[Any], Any]) -> None:
        operator = self.bag.dags[instance.dag_id].get_task(instance.task_id)
        label = _label(operator)
        if isinstance(operator, Verbatim):
            return launch_own(self.world, operator, self._matches[label], run)
        if user_code.reaches_out(operator) or passed_over(self.project, label):
            operator = user_code.stand_in(operator)
        key = (instance.task_id, instance.map_index or 0, instance.try_number)
        tries = self._tries[instance.dag_id, instance.run_id]
        # `import` makes a task of each instance of a mapped step.
        own = match_step(self.project, f"{label}_{key[1]}") if operator.is_mapped else None
        attempt = tries.setdefault(key, _Try(own or self._matches[label], self.world.offset()))
        self.world.steps.spawn(partial(self._work, run, operator, attempt), label, attempt.task, set_aside)
        return None

    def _work(self, run: Callable[[Any], Any], operator: Any, attempt: _Try) -> None:
        step, result = self.world.steps.current, run(operator)
        assert step
        attempt.task, attempt.end = step.task, self.world.offset()
        attempt.executed |= step.executed
        attempt.state = {**STATES, "up_for_retry": FAILED}.get(result.state)
        if attempt.task and not self.project.task(attempt.task).when:
            attempt.executed |= getattr(operator, "inherits_from_skipmixin", False)  # its work is to choose
        if attempt.executed and attempt.state == SKIPPED:  # a task that has run can only skip those below it
            attempt.state = SUCCEEDED
        attempt.message = f"{type(result.error).__name__}: {result.error}" if result.error else None
        if isinstance(result.error, Unsupported):
            raise result.error
        if "VARIABLE_NOT_FOUND" in (attempt.message or ""):
            raise FlakeOrchError(
                f"step {step.label} needs a Variable; set it in flake-orch.toml's [vars]: {result.error}"
            )

    def only_waits(self, run: DagRun) -> bool:
        began = any(each.task for each in self._tries[run.dag_id, run.run_id].values())
        return not began and any(
            isinstance(each, BaseSensorOperator) for each in self.bag.dags[run.dag_id].tasks
        )

    def graph_runs(self, runs: list[DagRun]) -> Iterator[GraphRun]:
        found: list[GraphRun] = []
        for run in runs:
            if plans := plans_of(self.bag.dags[run.dag_id]):
                for plan in plans:
                    names = {key: self._matches[f"{run.dag_id}.{key}"] for key in plan.task_ids.values()}
                    found += read_own(self.world, plan, run, names)
            elif run.start_date:
                self._read(run, found)
        self._note_unmatched()
        yield from found

    def _read(self, run: DagRun, found: list[GraphRun]) -> None:
        by_root: dict[Name, list[Run]] = defaultdict(list)
        for each in sorted(self._task_runs(run), key=lambda each: (each.start, each.end)):
            by_root[self.project.graph(each.task).root.name].append(each)
        if run.dag_id in self.roots and run.end_date:
            by_root.setdefault(self.roots[run.dag_id], [])
        state, end = STATES.get(run.state, FAILED), self.world.offset(run.end_date)
        for root, runs in by_root.items():
            earlier = [index for index, each in enumerate(found) if each.root == root]
            if earlier and self.roots.get(run.dag_id) != root and all(each.task != root for each in runs):
                first = found[earlier[-1]]  # the rest of a graph that another DAG began
                worst = FAILED if state == FAILED else first.state
                found[earlier[-1]] = first._replace(state=worst, end=end, runs=(*first.runs, *runs))
                continue
            polled = runs and self.project.task(root).is_triggered
            start = runs[0].start if polled else self.world.offset(run.start_date)
            found += attempts(root, state, start, end, runs)

    def _task_runs(self, run: DagRun) -> Iterator[Run]:
        tries = self._tries[run.dag_id, run.run_id]
        for each in tries.values():
            if each.task and each.state:
                idle = each.state == SUCCEEDED and not each.executed  # it chose not to send the body
                yield Run(each.task, SKIPPED if idle else each.state, each.start, each.end, each.message)
        # A gate's skip has no try. It reads as a false WHEN, except below a task that did not succeed.
        states = {each.task: each.state for each in tries.values()}
        for instance in run.get_task_instances(session=session_of(run)):
            name = self._matches[f"{run.dag_id}.{instance.task_id}"]
            if name and name not in states and instance.state == "skipped":
                task = self.project.task(name)
                if not task.finalizes and all(states.get(parent) == SUCCEEDED for parent in task.after):
                    at = self.world.offset(instance.end_date)
                    yield Run(name, SKIPPED, at, at)

    def _note_unmatched(self) -> None:
        matches = {label: task for label, task in self._matches.items() if task}
        for (dag_id, _), tries in self._tries.items():
            matches |= {f"{dag_id}.{key[0]}": each.task for key, each in tries.items() if each.task}
        steps = (
            each for dag in self.bag.dags.values() for each in dag.tasks if not isinstance(each, Verbatim)
        )
        if unmatched := sorted(set(map(_label, steps)) - matches.keys()):
            self.world.note(f"these steps match no task: {', '.join(unmatched)}")
        tasks = {task.name for graph in self.project.graphs for task in reachable(graph)}
        tried = {each.task for tries in self._tries.values() for each in tries.values()}  # mapped steps too
        if missing := sorted(tasks - tried - set(matches.values())):
            self.world.note(f"no step matches these tasks: {', '.join(map(str, missing))}")


def _begin_after(dag: Any, start: datetime) -> None:
    """So that its first run is that of the first tick after `start`, as if none had been missed."""
    timetable = dag.timetable
    in_arrears = "DataInterval" in type(timetable).__name__
    if isinstance(delta := getattr(timetable, "delta", None), timedelta):
        first = start if in_arrears else start + delta
    elif expression := getattr(timetable, "expression", None):
        first = start + timedelta(seconds=1)
        first = (
            croniter(expression, first.astimezone(dag.timezone)).get_prev(datetime) if in_arrears else first
        )
    else:
        return
    for each in (dag, *dag.tasks):
        each.start_date = first.astimezone(UTC)


def _starts_others(dag: Any) -> bool:
    return any(each.outlets or hasattr(each, "trigger_dag_id") for each in dag.tasks)

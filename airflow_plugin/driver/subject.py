"""The DAGs under test, and how their records read as runs of the project's tasks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow.dag_processing.dagbag import BundleDagBag, DagBag
from airflow.models import DagRun
from airflow.sdk.exceptions import AirflowFailException
from greenlet import GreenletExit

from airflow_plugin import ids
from airflow_plugin.driver.executor import set_aside
from airflow_plugin.driver.scheduler import BUNDLE
from airflow_plugin.graph.dags import build_dags
from airflow_plugin.graph.plan import Plan
from airflow_plugin.scheduling import records
from flake_orch.errors import Refused, Unsupported
from flake_orch.harness.play.driver import Setup
from flake_orch.harness.play.world import World
from flake_orch.harness.trace import CANCELLED, FAILED, SKIPPED, SUCCEEDED, GraphRun, Run
from flake_orch.model import Name
from flake_orch.runtime.options import Options
from flake_orch.runtime.review import require_translatable

STATES = {"success": SUCCEEDED, "failed": FAILED, "skipped": SKIPPED}


class Subject(ABC):
    bag: DagBag
    roots: dict[str, Name]  # the graph that each DAG starts, by DAG id
    world: World

    def start(self, world: World) -> None:
        self.world = world

    @abstractmethod
    def launch(self, instance: Any, run: Callable[[Any], Any]) -> None:
        """Spawn a step that calls `run` with the instance's operator."""

    @abstractmethod
    def graph_runs(self, runs: list[DagRun]) -> Iterator[GraphRun]: ...

    def only_waits(self, run: DagRun) -> bool:
        """Whether an unfinished run has done nothing but wait for data."""
        return False


class Translation(Subject):
    def __init__(self, setup: Setup) -> None:
        try:
            self._notes = require_translatable(setup.project, Options(), on_error=True, on_success=True)
            dags = build_dags(replace(setup.project, assumed_database=False), on_error=id, on_success=id)
        except Refused as error:
            raise Unsupported(f"Airflow cannot run this project as it stands. {error}") from None
        folder = setup.home / "airflow" / "dags"
        folder.mkdir(parents=True, exist_ok=True)
        (file := folder / "translation.py").write_text("# build_dags(project)")
        self.bag = new_bag(folder, collect=False)
        for dag in dags.values():
            dag.fileloc, dag.relative_fileloc = str(file), file.name
            for task in dag.tasks:  # these only feed the UI, and each costs a call to Airflow's API
                task.inlets, task.outlets, task.template_fields, task.operator_extra_links = [], [], (), ()
            self.bag.bag_dag(dag)
        self._plans = {dag_id: plans_of(dag)[0] for dag_id, dag in dags.items()}
        self._names = {
            dag_id: {plan.task_ids[name.name]: name for name in plan.graph.by_name}
            for dag_id, plan in self._plans.items()
        }
        self.roots = {dag_id: plan.graph.root.name for dag_id, plan in self._plans.items()}

    def start(self, world: World) -> None:
        super().start(world)
        for note in self._notes:
            world.note(str(note))

    def launch(self, instance: Any, run: Callable[[Any], Any]) -> None:
        operator = self.bag.dags[instance.dag_id].get_task(instance.task_id)
        launch_own(self.world, operator, self._names[instance.dag_id].get(instance.task_id), run)

    def graph_runs(self, runs: list[DagRun]) -> Iterator[GraphRun]:
        for run in runs:
            yield from read_own(self.world, self._plans[run.dag_id], run, self._names[run.dag_id])


def new_bag(folder: Path, collect: bool) -> DagBag:
    bundle = folder if folder.is_dir() else folder.parent
    return BundleDagBag(dag_folder=folder, bundle_path=bundle, bundle_name=BUNDLE, collect_dags=collect)


def plans_of(dag: Any) -> list[Plan]:
    return [task.plan for task in dag.tasks if task.task_id.endswith(ids.START) and hasattr(task, "plan")]


def launch_own(world: World, operator: Any, task: Name | None, run: Callable[[Any], Any]) -> None:
    def work() -> None:
        error = run(operator).error
        if isinstance(error, SystemExit):  # only the user's code can raise it, and Airflow deals with it
            world.note(f"step {label} lost its worker")
        elif error and not isinstance(error, AirflowFailException | GreenletExit):
            world.gap(f"step {label} broke: {type(error).__name__}: {error}")

    label = f"{operator.dag_id}.{operator.task_id}"
    world.steps.spawn(work, label, task, set_aside)


def read_own(world: World, plan: Plan, run: DagRun, names: Mapping[str, Name | None]) -> Iterator[GraphRun]:
    """A run of this plugin's operators. One that was never admitted, such as a lost tick, is no graph run."""
    instances = {each.task_id: each for each in run.get_task_instances(session=records.session_of(run))}
    gate, last = instances[plan.prefix + ids.START], instances[plan.prefix + ids.END]
    root = names[plan.task_ids[plan.graph.root.name.name]]
    if root is None or gate.state not in ("success", "failed"):
        return
    start, end = world.offset(gate.start_date), world.offset(last.end_date)
    attempt = records.xcoms(run, ids.ATTEMPT, gate.task_id).get(gate.task_id)
    if gate.state == "success" and not attempt:
        yield GraphRun(root, SKIPPED, start, end, (Run(root, SKIPPED, start, end),))
        return
    outcomes, found = records.xcoms(run, ids.OUTCOME), []
    for task_id, name in names.items():
        instance, outcome = instances[task_id], outcomes.get(task_id)
        if name and instance.state in STATES and (outcome or instance.state == "failed"):
            state = CANCELLED if outcome and outcome["state"] == CANCELLED else STATES[instance.state]
            message = outcome["message"] if outcome and state == FAILED else None
            times = world.offset(instance.start_date), world.offset(instance.end_date)
            body = outcome and instance.try_number > 1 and world.engine.jobs.queries.get(outcome["query_id"])
            if body and world.offset(body.start) < times[0]:  # this try only took over an earlier one's
                times = world.offset(body.start), world.offset(body.end)
            found.append(Run(name, state, *times, message))
    state = STATES.get(last.state or "", FAILED)
    if not plan.prefix and state != SKIPPED:
        state = STATES.get(run.state, FAILED)
    yield GraphRun(root, state, start, end, tuple(found), attempt["number"] if attempt else 1)

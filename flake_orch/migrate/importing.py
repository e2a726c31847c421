"""DAGs or Dagster definitions as `.sql` files. Each plugin reads its own, through `flake_orch.importers`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from graphlib import CycleError
from pathlib import Path

from flake_orch.errors import FlakeOrchError
from flake_orch.files.paths import EXPORT_RECORD, read_text
from flake_orch.migrate.flows.assets import Links
from flake_orch.migrate.flows.bodies import Body
from flake_orch.migrate.flows.converting import GraphBuilder, task_name
from flake_orch.migrate.flows.flow import Flow, FlowStep, Reading, in_order
from flake_orch.migrate.flows.partial import part_flow, run_config, split_flow
from flake_orch.migrate.output import Stems
from flake_orch.migrate.python_code import Code, PythonCall, statement
from flake_orch.migrate.replayable import OBJECTS
from flake_orch.migrate.report import Conversion, changed, exact, not_convertible
from flake_orch.migrate.scripts import UNPLACED, Script, task_notes, written
from flake_orch.model import Context, Graph
from flake_orch.model.names import did_you_mean, split_name
from flake_orch.sql.syntax.use import given_context
from flake_orch.usercode.marks import NotConvertible

_OF_ITS_OWN_RUNS = ("max_active_runs", "no overlap", "max_consecutive_failed_dag_runs")
_REMAINDER = """

# Added by `flake-orch import --partial`: these steps now run as native tasks.
from airflow_plugin import ExecuteTaskOperator  # noqa: E402
from airflow_plugin.importer.remainder import replace_steps  # noqa: E402
"""


def place_of(database: str | None, schema: str | None, warehouse: str | None) -> Context:
    return given_context(database, schema)._replace(warehouse=warehouse and split_name(warehouse)[-1])


def convert(
    reading: Reading, source: Path, place: Context, *, partial: bool = False, only: Iterable[str] = ()
) -> Conversion:
    """`place` is the database, schema and warehouse for steps that name none.

    The files leave out what is not convertible, so unless `partial` they are not to be used if anything is.
    """
    reading, only = deepcopy(reading), list(only)
    flows = _chosen(reading, source, only)
    importer = _Importer(
        flows, [flow for flow in reading.flows if only and flow.id not in only], place, partial
    )
    conversion = importer.conversion
    for where, why in reading.failures.items() if not only else ():
        conversion.add(f"file {where}", not_convertible("file", why))
    for flow in flows:
        importer.add(flow)
    objects = (source if source.is_dir() else source.parent) / OBJECTS
    if conversion.files and objects.with_name(EXPORT_RECORD).exists() and objects.exists():
        conversion.files[OBJECTS] = read_text(objects)
    return conversion


def _chosen(reading: Reading, source: Path, only: list[str]) -> list[Flow]:
    if not reading.flows:
        failures = "\n".join(f"{where}: {why}" for where, why in reading.failures.items())
        raise FlakeOrchError(failures or f"{source}: there is no DAG or job here")
    known = Counter(flow.id for flow in reading.flows)
    for name in only:
        if name not in known:
            raise FlakeOrchError(f"there is no DAG or job {name!r}{did_you_mean(name, known)}")
    flows = sorted((flow for flow in reading.flows if not only or flow.id in only), key=lambda flow: flow.id)
    if twice := [flow for flow in flows if known[flow.id] > 1]:
        raise FlakeOrchError(
            f"{twice[0].file} and {twice[1].file} both define {twice[0].id}; import one of them"
        )
    return flows


class _Importer:
    def __init__(self, flows: list[Flow], others: list[Flow], place: Context, partial: bool) -> None:
        self.place, self.partial = place, partial
        self.conversion, self.stems = Conversion(), Stems()
        for step in (step for flow in flows for step in flow.steps if not (step.idle or step.obstacle)):
            try:
                Body(step, UNPLACED)
            except NotConvertible as error:
                step.obstacle = str(error)
        for flow in flows:
            if flow.whole and (flow.awaits or any(step.outlets for step in flow.steps)):
                try:  # others are linked to it only if it will be there
                    GraphBuilder(flow, self._place_of(flow.steps), "", set(), Conversion()).build()
                except (NotConvertible, CycleError) as error:
                    flow.obstacle = str(error) if not all(step.idle for step in flow.steps) else None
        links = Links(flows, others, self._place_of)
        self.places = links.places
        if links.objects:
            script = Script("A row here stands for an event of one of Airflow's assets.")
            script.add(*links.objects)
            self.conversion.files["asset_events.sql"] = script.text()
        self.conversion.files |= {f"dags/{name}.py": text for name, text in links.relays.items()}
        self.taken = {name for flow in flows for graph in flow.graphs for name in graph.by_name}
        self.uses = Counter(name for flow in flows for name in _names(flow))
        self.remainders: dict[Path, str] = {}

    def add(self, flow: Flow) -> None:
        about, conversion = f"{flow.kind} {flow.id}", self.conversion
        conversion.add(about, *flow.written_in)
        for graph in flow.graphs if not (flow.steps or flow.trigger_obstacle or flow.obstacle) else ():
            self._write(graph, graph.root.name.name)
            for task in graph.tasks:
                conversion.add(f"task {task.name}", *task_notes(task))
        for step in flow.steps:
            if step.obstacle:
                conversion.add(f"step {flow.id}.{step.id}", not_convertible("step", step.obstacle))
        if flow.trigger_obstacle:
            conversion.add(about, not_convertible("schedule", flow.trigger_obstacle))
        try:
            if flow.obstacle:
                raise NotConvertible(flow.obstacle)
            if flow.graphs:
                conversion.add(about, exact("graph"), *flow.notes)
            elif flow.joined:
                conversion.add(about, *(note for note in flow.notes if note.setting not in _OF_ITS_OWN_RUNS))
            else:
                self._convert(flow)
        except NotConvertible as error:
            conversion.add(about, not_convertible(flow.kind, str(error)))

    def _convert(self, flow: Flow) -> None:
        about = f"{flow.kind} {flow.id}"
        try:
            in_order(flow.steps)
        except CycleError as error:
            raise NotConvertible(f"its steps form a cycle: {' > '.join(error.args[1])}") from None
        if all(step.idle for step in flow.steps):
            raise NotConvertible("it runs no SQL")
        if flow.whole:
            self.conversion.add(about, *flow.notes)
            self._write(self._build(flow), flow.id)
            self.conversion.add(
                about, changed("state", "the root is left suspended, for `cutover --to native`")
            )
        elif self.partial and flow.kind == "DAG":
            self._convert_parts(flow)
        else:
            for step in flow.steps:
                if not step.obstacle:
                    self.conversion.add(f"step {flow.id}.{step.id}", exact("step", "it could be converted"))

    def _convert_parts(self, flow: Flow) -> None:
        parts, staying = split_flow(flow)
        graphs = [self._build(part_flow(flow, steps)) for steps in parts]
        for step_id, why in staying.items():
            self.conversion.add(f"step {flow.id}.{step_id}", not_convertible("step", f"it stays, as {why}"))
        for steps, graph in zip(parts, graphs, strict=True):
            self._write(graph, flow.id)
            if flow.file not in self.remainders:
                self.remainders[flow.file] = f"dags/{self.stems.take(flow.file.stem + '_rest')}.py"
                self.conversion.files[self.remainders[flow.file]] = (
                    read_text(flow.file).rstrip() + "\n" + _REMAINDER
                )
            path, root = self.remainders[flow.file], graph.root.name
            settings = {
                "task_id": f"execute_{root.name.lower()}",
                "root": str(written(root)),
                "conn_id": next((step.connection for step in steps if step.connection), None),
                "config": run_config(graph),
            }
            arguments = [
                Code("globals()"),
                flow.id,
                [step.id for step in steps],
                PythonCall("ExecuteTaskOperator", (), settings),
            ]
            self.conversion.files[path] += f"\n{statement('', PythonCall('replace_steps', arguments))}\n"
            how = (
                f"{path} starts {root.name} and waits for all its tasks; put it in place of {flow.file.name}"
            )
            self.conversion.add(f"{flow.kind} {flow.id}", changed("start", how))

    def _build(self, flow: Flow) -> Graph:
        place = self.places.get(flow.id) or self._place_of(flow.steps)
        if place[:2] == UNPLACED[:2]:
            how = "names resolve in the schema that the files are applied to; give --database and --schema"
            self.conversion.add(f"{flow.kind} {flow.id}", changed("schema", how))
        if len(connections := sorted({step.connection for step in flow.steps if step.connection})) > 1:
            how = f"{' and '.join(connections)} are taken to be one account, role and schema"
            self.conversion.add(f"{flow.kind} {flow.id}", changed("connections", how))
        shared = any(self.uses[name] > 1 for name in _names(flow))
        return GraphBuilder(flow, place, f"{flow.id}_" * shared, self.taken, self.conversion).build()

    def _place_of(self, steps: list[FlowStep]) -> Context:
        """What was asked for; else where most of the steps run, if they all say."""
        given = self.place
        contexts = [step.context for step in steps if not step.idle]
        if not given.database and all(each.database for each in contexts):
            (database, schema), _ = Counter(each[:2] for each in contexts).most_common(1)[0]
            given = given._replace(database=database, schema=given.schema or schema)
        return given._replace(database=given.database or UNPLACED.database, schema=given.schema or "PUBLIC")

    def _write(self, graph: Graph, name: str) -> None:
        script = Script()
        script.add_graph(graph)
        # A USE ROLE lasts into later files, so the graphs that have an owner are read last.
        folder = "tasks_with_owners" if graph.root.owner else "tasks"
        self.conversion.files[f"{folder}/{self.stems.take(name)}.sql"] = script.text()


def _names(flow: Flow) -> set[str]:
    return {task_name(step.id) for step in flow.steps if not step.idle}

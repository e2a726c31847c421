"""Time our definitions beside the same ops written by hand, and `check` beside `execute_in_process`.

python benchmarks/dagster_speed.py
"""

import gc
import os
import time
import warnings
from collections.abc import Callable
from contextlib import closing

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"

import dagster as dg
import psutil
import snowflake.connector

from dagster_plugin import SnowflakeTasksResource, build_definitions
from flake_orch import Project
from flake_orch.emulator import Emulator
from flake_orch.files.load import loads
from flake_orch.harness.backend import Backend
from flake_orch.harness.scenario import Scenario
from flake_orch.model import Context

RUNS, ROUNDS = 20, 3


def chain(tasks: int) -> Project:
    script = ["CREATE TABLE t0 (n INT)"]
    for n in range(1, tasks + 1):
        trigger = f"AFTER task{n - 1}" if n > 1 else "SCHEDULE = '1 MINUTE'"
        script += [f"CREATE TABLE t{n} (n INT)"]
        script += [f"CREATE TASK task{n} WAREHOUSE = wh {trigger} AS INSERT INTO t{n} SELECT n FROM t{n - 1}"]
    return loads(";\n".join(script), context=Context("LAB", "S"))


def by_hand(project: Project, params: dict, assets: bool) -> dg.Definitions:
    def op(name: str, body: str) -> dg.OpDefinition:
        @dg.op(name=name, ins={"after": dg.In(dg.Nothing)}, out=dg.Out(dg.Nothing))
        def run() -> None:
            with closing(snowflake.connector.connect(**params, database="LAB", schema="S")) as connection:
                connection.cursor().execute(body)

        return run

    @dg.job
    def job() -> None:
        last = []
        for task in project.graphs[0].tasks:
            last = [op(task.name.name, task.body)(*last)]

    tables = range(len(project.tasks) + 1) if assets else ()
    specs = [
        dg.AssetSpec(["lab", "s", f"t{n}"], deps=[["lab", "s", f"t{n - 1}"]] if n else []) for n in tables
    ]
    return dg.Definitions(specs, jobs=[job])


def compare(label: str, ours: Callable[[], object], theirs: Callable[[], object], each: int = 1) -> None:
    """The least CPU time of some alternating rounds, child processes included."""

    def used() -> float:
        return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())

    def cost(work: Callable[[], object]) -> float:
        gc.collect()
        before = used()
        work()
        return (used() - before) * 1000 / each

    mine, other = map(min, zip(*[(cost(ours), cost(theirs)) for _ in range(ROUNDS)], strict=True))
    print(f"{label}: {mine:.0f} ms beside {other:.0f} ms, {mine / other:.2f}x", flush=True)


def loading(assets: bool) -> None:
    project, resource = chain(1000), SnowflakeTasksResource(account="unused")
    compare(
        f"1,000 tasks, {'with' if assets else 'without'} assets",
        lambda: (
            build_definitions(project, resource, assets=assets).get_repository_def().load_all_definitions()
        ),
        lambda: by_hand(project, {}, assets).get_repository_def().load_all_definitions(),
    )


def checking() -> None:
    project = chain(5)
    scenario = Scenario("bench", 60 * RUNS)
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    with Backend("dagster") as backend, Emulator() as account, account.serve() as params:
        backend.prepare(project)
        account.load(project)
        job, instance = by_hand(project, params, False).resolve_job_def("job"), dg.DagsterInstance.ephemeral()

        def play() -> None:
            backend.play([scenario])
            assert len(backend.receive().executions) == 5 * RUNS

        def in_process() -> None:
            for _ in range(RUNS):
                job.execute_in_process(quiet, instance=instance)

        compare("check, a five-op run", play, in_process, RUNS)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    loading(assets=False)
    loading(assets=True)
    checking()

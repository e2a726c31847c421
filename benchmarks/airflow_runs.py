"""What one run of the orders example costs: under `check`, under `dag.test()`, and on a real local Airflow.

python benchmarks/airflow_runs.py
"""

import os
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import mean

from airflow_standalone import cpu_seconds, run, standalone

import flake_orch
from airflow_plugin.driver import drive
from flake_orch.emulator.sessions.session import Observer
from flake_orch.harness.play.driver import Setup
from flake_orch.harness.play.loop import play
from flake_orch.harness.play.world import World
from flake_orch.harness.scenario import Event, Scenario, Sql
from flake_orch.warehouse.bodies import BODY_TAG

os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
RUNS, STANDALONE_RUNS = 10, 2
ORDERS = Path(__file__).parents[1] / "examples" / "orders"
INSERT = "INSERT INTO raw_orders VALUES (1, 'ada', 9.50)"
DAG_ID = "shop.etl.load"
DAG_FILE = f"""
import flake_orch
from airflow_plugin import build_dags

globals().update(build_dags(flake_orch.load({str(ORDERS.resolve())!r})))
"""
project = flake_orch.load(ORDERS)
scenario = Scenario("runs", 600 * RUNS, events=tuple(Event(600 * k + 60, Sql(INSERT)) for k in range(RUNS)))


class Traffic(Observer):
    def __init__(self):
        self.statements, self.bodies = Counter(), set()

    def starting(self, job):
        self.statements[job.session] += 1
        if job.query.tag.startswith(BODY_TAG):
            self.bodies.add(job.session)


def timed(work):
    """Seconds of wall and CPU time for each of its runs."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return (time.perf_counter() - wall) / RUNS, (time.process_time() - cpu) / RUNS


@contextmanager
def served():
    world = World(project, replace(scenario, events=()))
    world.build()
    with world.account, world.account.serve() as params:
        yield world, params


def stepped():
    world = World(project, scenario)
    world.engine.observers.append(traffic)
    assert [run.state for run in play(world, driver, served=True).graph_runs] == ["SUCCEEDED"] * RUNS


def tested():
    from airflow.dag_processing.dagbag import BundleDagBag

    from airflow_plugin.driver import database

    database.reset()
    folder = Path(home, "airflow", "dags")
    (folder / "translation.py").write_text(DAG_FILE)
    (dag,) = BundleDagBag(folder, bundle_path=folder, bundle_name="dags-folder").dags.values()
    with served() as (world, params), world.steps.intercepting(params):
        for _ in range(RUNS):
            world.run_sql(INSERT)
            assert dag.test().state == "success"


def on_standalone():
    """Wall time is from a run's start to its end, by Airflow's records: without the wait to start."""
    Path(home, "standalone").mkdir()
    with served() as (world, params), standalone(Path(home, "standalone"), params, DAG_FILE) as airflow:
        airflow.set_paused(DAG_ID, False)
        times = []
        for _ in range(1 + STANDALONE_RUNS):
            world.run_sql(INSERT)
            cpu = cpu_seconds(airflow) + time.process_time()
            ended = run(airflow, DAG_ID)
            times.append((ended["duration"], cpu_seconds(airflow) + time.process_time() - cpu))
            assert ended["state"] == "success"
        done = airflow.api("GET", f"/dags/{DAG_ID}/dagRuns/~/taskInstances?task_id=load&state=success")
        assert done["total_entries"] == len(times)
    return times[1:]


with tempfile.TemporaryDirectory() as home:
    driver, traffic = drive(Setup(project, None, Path(home))), Traffic()
    stepped(), tested()  # to warm up
    turns = [(timed(stepped), timed(tested))]
    real = on_standalone()
    turns += [(timed(stepped), timed(tested))]

sides = dict(zip(("stepped", "dag.test()", "standalone"), (*zip(*turns, strict=True), real), strict=True))
means = {name: [mean(each) for each in zip(*times, strict=True)] for name, times in sides.items()}
for name, (wall, cpu) in means.items():
    ratios = f"{wall / means['stepped'][0]:.1f}x and {cpu / means['stepped'][1]:.1f}x ours"
    print(f"{name:<12} {wall:5.2f} s a run, and {cpu:5.2f} s of CPU: {ratios}")
extra = sorted({traffic.statements[session] - 1 for session in traffic.bodies})
print(f"a body takes one login and {extra} statements beyond itself")

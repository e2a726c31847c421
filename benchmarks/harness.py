"""Time `simulate`, the HTML report and the demo, at growing sizes.

python benchmarks/harness.py [FLAKE_ORCH]

FLAKE_ORCH is the command of another version, to time `simulate` and `check` against.
"""

from __future__ import annotations

import gc
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from flake_orch.files.load import loads
from flake_orch.harness import Scenario, simulate
from flake_orch.harness.report.page import html_page
from flake_orch.harness.scenario import Event, Sql
from flake_orch.model import Project

T = TypeVar("T")
DAY = 86_400
ORDERS = Path(__file__).parents[1] / "examples" / "orders"
ACME = Path(__file__).parent / "acme"  # 18 tasks in five graphs


def timed(label: str, work: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = work()
    print(f"{label:58}{time.perf_counter() - start:7.2f} s")
    return result


def pipeline(tasks: int) -> Project:
    """A gated one-minute root, with the other tasks in a tree below it."""
    root = """CREATE TABLE src (n INT); CREATE TABLE sink (n INT); CREATE STREAM s ON TABLE src;
        CREATE TASK t0 SCHEDULE = '1 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('s')
        AS INSERT INTO sink SELECT n FROM s;"""
    below = (f"CREATE TASK t{i} AFTER t{i // 4} AS SELECT SUM(n) + {i} FROM sink;" for i in range(1, tasks))
    return loads(root + "\n".join(below))


def arrivals(duration: int, every: int) -> list[Scenario]:
    events = (Event(at, Sql(f"INSERT INTO src VALUES ({at})")) for at in range(5, duration, every))
    return [Scenario("arrivals", duration, events=tuple(events))]


def command(label: str, *arguments: object) -> tuple[float, float]:
    """Wall time, and CPU time with that of its children."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    subprocess.run(list(map(str, arguments)), check=True, capture_output=True)
    wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - used
    print(f"{label:58}{wall:7.2f} s{cpu:7.2f} s of CPU")
    return wall, cpu


def main() -> None:
    this = sys.executable, "-m", "flake_orch.cli"
    for verb in ("simulate", "check"):
        ours = command(f"{verb} acme, with the experiments", *this, verb, ACME)
        for other in sys.argv[1:]:
            theirs = command("  the other version", other, verb, ACME)
            print(f"{'  ratio':58}{ours[0] / theirs[0]:7.2f}  {ours[1] / theirs[1]:7.2f}")
    gc.set_threshold(100_000)  # as the command does
    one = pipeline(1)
    simulate(one, arrivals(60, 60))
    for days in (3, 30, 300):
        label = f"simulate {days} days of a one-minute task, one row a day"
        timed(label, lambda days=days: simulate(one, arrivals(days * DAY, DAY)))
    for tasks in (10, 100, 1000):
        project = pipeline(tasks)
        label = f"simulate two runs of {tasks} tasks"
        report = timed(label, lambda project=project: simulate(project, arrivals(3600, 1800)))
        timed("  its HTML report", lambda report=report: html_page(report))
    command("the demo", *this, "check", ORDERS)


if __name__ == "__main__":
    main()

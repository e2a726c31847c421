"""Score `flake-orch simulate` on repositories as they stand: no option, no edit, and a CPU minute each.

python benchmarks/repositories.py CHECKOUT... [--list FILE] [--out FOLDER]

Each line of a list is a checkout, relative to the list. Folders of its pipeline may follow, after tabs, and
are tried in turn if the checkout as a whole gets no verdict.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

SECONDS = 60
NO_PIPELINE = "no task"


class Score(NamedTuple):
    outcome: str  # "verdict", "task-error", or why there is none
    detail: str
    output: str

    @property
    def passes(self) -> bool:
        return self.outcome in ("verdict", "task-error")


def findings(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [each for scenario in report.get("scenarios", ()) for each in scenario.get("findings", ())]


def score(folder: Path, seconds: int) -> Score:
    command = [sys.executable, "-m", "flake_orch.cli", "simulate", str(folder), "--json"]
    limit = partial(resource.setrlimit, resource.RLIMIT_CPU, (seconds, seconds))  # fair on a busy machine too
    before = os.times()
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=20 * seconds, check=False, preexec_fn=limit
        )
    except subprocess.TimeoutExpired:
        return Score("too slow", "it hangs", "")
    if done.returncode < 0:
        return Score("too slow", f"ended by signal {-done.returncode}", done.stderr)
    output, after = done.stdout + done.stderr, os.times()
    if min(after.elapsed - before.elapsed, after.children_user - before.children_user) > seconds:
        return Score("too slow", "with its forks", output)
    if not done.stdout.startswith("{"):
        return Score("refused", done.stderr.strip().rpartition("\n")[2], output)
    report = json.loads(done.stdout)
    errors = [each["message"] for each in findings(report) if each["kind"] == "task-error"]
    rows, graphs = sum(report["written"].values()), Counter(each["verdict"] for each in report["graphs"])
    if not graphs:
        return Score(NO_PIPELINE, "", output)
    if errors and not (rows and not graphs["inconclusive"]):
        return Score("task-error", errors[0], output)  # read it: it counts only if it is true
    if graphs["inconclusive"]:
        why = next(iter(report["inconclusive"]), "")
        return Score("inconclusive", f"{graphs['inconclusive']} of {graphs.total()} graphs: {why}", output)
    return Score(
        "verdict" if rows else "no rows", f"{rows} rows, {len(report['invented'])} stand-ins", output
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--list", type=Path)
    parser.add_argument("--out", type=Path, help="keep each report here, to read its findings")
    parser.add_argument("--seconds", type=int, default=SECONDS)
    options = parser.parse_args()
    rows = [[each] for each in options.checkouts]
    if options.list:
        lines = filter(None, options.list.read_text().splitlines())
        rows += [[options.list.parent / each for each in line.split("\t")] for line in lines]
    outcomes = Counter[str]()
    for folders in rows:
        scores, before = [], os.times().children_user
        for folder in folders:
            scores.append((score(folder, options.seconds), folder))
            if scores[-1][0].passes:
                break
        result, folder = next(
            (each for each in reversed(scores) if each[0].outcome != NO_PIPELINE), scores[0]
        )
        outcomes[result.outcome] += 1
        shown = folder.relative_to(folders[0].parent)
        spent = os.times().children_user - before
        print(
            f"{result.outcome:13}{spent:4.0f} s  {shown}  {' '.join(result.detail.split())[:200]}", flush=True
        )
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / f"{folders[0].name}.txt").write_text(result.output)
    passed, tried = outcomes["verdict"] + outcomes["task-error"], outcomes.total() - outcomes[NO_PIPELINE]
    print(
        f"\n{passed} of {tried} with a task: "
        + ", ".join(f"{n} {each}" for each, n in outcomes.most_common())
    )


if __name__ == "__main__":
    main()

from collections import Counter

import pytest

from flake_orch.harness import check
from tests.support.random_pipelines import random_case


def divergence(seed, backends):
    case = random_case(seed)
    report = check(case.project, [case.scenario], map(backends, ("airflow", "dagster")), experiments=False)
    gaps = [reason for reason in report.reasons if "no task was due" not in reason]
    return f"seed {seed}\n{case.sql}\n{report.text()}" if report.verdict == "diverged" or gaps else None


@pytest.mark.parametrize("seed", [*range(6), 354, 363])
def test_a_random_graph_runs_alike_everywhere(seed, backends):
    assert divergence(seed, backends) is None


@pytest.mark.long
def test_five_hundred_random_graphs_run_alike_everywhere(backends, capsys):
    diverged = list(filter(None, (divergence(seed, backends) for seed in range(500))))
    with capsys.disabled():
        print(Counter(feature for seed in range(500) for feature in random_case(seed).features).most_common())
    assert diverged == []

"""Pipelines as people write them. The first line of a faulty one names the finding and its table."""

from pathlib import Path

import pytest

from flake_orch import load
from flake_orch.harness import read_scenario, simulate

FOLDER = Path(__file__).parent / "pipelines"
QUICK = {"forced-copy", "total-overwritten", "insert-only-new-keys", "last-seen", "load-status"}


def files(kind):
    found = sorted((FOLDER / kind).glob("*.sql"))
    return [pytest.param(f, id=f.stem, marks=() if f.stem in QUICK else pytest.mark.long) for f in found]


def found(report):
    return {(f.kind, f.objects[0].name): f for outcome in report.outcomes for f in outcome.findings}


@pytest.mark.parametrize("file", files("faulty"))
def test_a_fault_is_found_in_its_table_and_no_other_and_its_scenario_replays(file, tmp_path):
    _, kind, _, table = file.read_text().partition(":")[0].split()
    report = simulate(project := load(file, database="LAB"))
    first = found(report)
    assert (kind, table) in first and {name for _, name in first} == {table}, report.text()
    if kind == "race":  # it shows in an ordinary scenario
        return
    (saved := tmp_path / "shown.yaml").write_text(first[kind, table].scenario)
    again = simulate(project, [read_scenario(saved, project)])
    assert (kind, table) in found(again), saved.read_text() + again.text()


def test_the_evidence_is_the_row_that_passes_the_filter():
    report = simulate(load(FOLDER / "faulty" / "split-by-kind.sql", database="LAB"))
    assert "KIND = REFUND" in found(report)["lost-changes", "REFUNDS"].evidence.row


@pytest.mark.parametrize("file", files("sound"))
def test_a_sound_one_is_clear(file):
    report = simulate(load(file, database="LAB"))
    assert (report.exit_code, report.left_out) == (0, []), report.text()

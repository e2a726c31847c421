"""Pipelines as people write them. The first line of a faulty one names the finding and its table."""

from pathlib import Path

import pytest

from flake_orch import load
from flake_orch.harness import simulate

FOLDER = Path(__file__).parent / "pipelines"
QUICK = {"forced-copy", "total-overwritten", "insert-only-new-keys", "last-seen"}


def files(kind):
    found = sorted((FOLDER / kind).glob("*.sql"))
    return [pytest.param(f, id=f.stem, marks=() if f.stem in QUICK else pytest.mark.long) for f in found]


@pytest.mark.parametrize("file", files("faulty"))
def test_a_fault_is_found_in_its_table_and_no_other(file):
    _, kind, _, table = file.read_text().partition(":")[0].split()
    report = simulate(load(file, database="LAB"))
    found = {(f.kind, f.objects[0].name) for outcome in report.outcomes for f in outcome.findings}
    assert (kind, table) in found and {name for _, name in found} == {table}, report.text()


@pytest.mark.parametrize("file", files("sound"))
def test_a_sound_one_is_clear(file):
    report = simulate(load(file, database="LAB"))
    assert (report.exit_code, report.left_out) == (0, []), report.text()

"""Users' own code that is nearly right must diverge, and code that is right must not."""

import random

import pytest

from flake_orch.harness import check
from tests.support.own_code import SOUND, mutants

MUTANTS = mutants()
BOTH = ("airflow", "dagster")
SAMPLE = {
    (name, "dagster") for name in [*random.Random(7).sample(sorted(MUTANTS), 1), "copy: */10 * * * 1-5"]
}


def cases(names, sample):
    marks = {True: (), False: pytest.mark.long}
    return [pytest.param(n, on, marks=marks[(n, on) in sample]) for on in BOTH for n in names]


def checked(sound, written, backend, folder):
    """The scenarios about failures and overruns are left out, so that they cannot be what finds a mutant."""
    (file := folder / "p.py").write_text(written.code(backend.name))
    code = {backend.name: folder if backend.name == "airflow" else file}
    skipped = ("failures", "overrun", "slow child", "suspend and resume")
    return check(
        sound.project(),
        on=[backend],
        user_code=code,
        adjust=lambda found: [each for each in found if each.name not in skipped],
        experiments=False,
    )


@pytest.mark.parametrize(("name", "on"), cases(SOUND, {("keys", "dagster")}))
def test_sound_code_is_equivalent(name, on, backends, tmp_path):
    report = checked(SOUND[name], SOUND[name], backends(on), tmp_path)
    assert report.verdict == "equivalent", report.text()
    assert report.outcomes[-1].scenario.name == "near misses"


@pytest.mark.parametrize(("name", "on"), cases(MUTANTS, SAMPLE))
def test_a_mutant_diverges(name, on, backends, tmp_path):
    report = checked(*MUTANTS[name], backends(on), tmp_path)
    assert report.verdict == "diverged", report.text()
    assert list(report.graphs.values()) == ["diverged"]

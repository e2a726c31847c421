"""Sound pipelines raise no alarm, and those of their mutants that misbehave are found."""

import random

import pytest

from flake_orch.harness import simulate
from tests.support.mutations import misbehaves, mutants
from tests.support.pipelines import SOUND

MUTANTS = mutants()


def findings(pipeline):
    return [each for outcome in simulate(pipeline.project()).outcomes for each in outcome.findings]


@pytest.mark.parametrize("name", random.Random(1).sample(sorted(SOUND), 2))
def test_a_sample_of_sound_pipelines_raises_no_alarm(name):
    assert findings(SOUND[name]) == []


@pytest.mark.parametrize("key", random.Random(1).sample(sorted(MUTANTS), 2), ids=str)
def test_a_sample_of_mutants_is_found_if_it_misbehaves(key):
    assert findings(MUTANTS[key]) or not misbehaves(key[0], MUTANTS[key])


@pytest.mark.long
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_pipeline_behaves_and_raises_no_alarm(name):
    assert not misbehaves(name, SOUND[name])
    assert findings(SOUND[name]) == []


@pytest.mark.long
def test_nineteen_in_twenty_mutants_that_misbehave_are_found():
    changed = [key for key, mutant in MUTANTS.items() if misbehaves(key[0], mutant)]
    missed = [key for key in changed if not findings(MUTANTS[key])]
    print(f"{len(MUTANTS)} mutants, {len(changed)} misbehave, {len(missed)} missed: {missed}")
    assert len(changed) > 100 and len(missed) <= len(changed) / 20

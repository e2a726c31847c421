"""The fuzzer's seeds are valid, and what it has found stays mended."""

import pytest

from flake_orch.files.load import loads
from tests.fuzz import targets


@pytest.mark.parametrize("target", targets.SEEDS, ids=lambda target: target.__name__)
def test_the_first_seed_passes_through_its_target(target):
    assert target(targets.SEEDS[target][0]) is None


def test_nextval_needs_no_sequence_before_it():
    text = "CREATE VIEW v AS SELECT .NEXTVAL"
    assert [each.text for each in loads(text).script] == [text]

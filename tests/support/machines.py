"""Play random histories of a state machine."""

from random import Random

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

SEEDS = st.integers(0, 2**32)


class Machine(RuleBasedStateMachine):
    batch = 0

    def dice(self, drawn):
        """Hypothesis favours the first choices and repeats its draws, so they only seed a step's dice."""
        self.drawn = f"{getattr(self, 'drawn', self.batch)}/{drawn}"
        return Random(self.drawn)


def batches(quick):
    """A few histories in CI, and 5,000 in seeded batches: a breach stops only one, and is soon rerun."""
    long = (pytest.param(50, n, marks=pytest.mark.long, id=f"batch{n:03}") for n in range(1, 101))
    return pytest.mark.parametrize(("histories", "batch"), [pytest.param(quick, 0, id="quick"), *long])


def play_histories(machine, histories, tally, batch=0):
    """`tally` is what the machine counts into. It is printed even if a history fails."""
    tally.clear()
    machine.batch = batch
    search = settings(
        max_examples=histories,
        stateful_step_count=4,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    try:
        run_state_machine_as_test(seed(batch)(machine), settings=search)
    finally:
        print(dict(tally))

"""Play random histories of a state machine."""

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test


def play_histories(machine, histories, tally):
    """`tally` is what the machine counts into. It is printed even if a history fails."""
    tally.clear()
    search = settings(
        max_examples=histories,
        stateful_step_count=4,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    try:
        run_state_machine_as_test(machine, settings=search)
    finally:
        print(dict(tally))

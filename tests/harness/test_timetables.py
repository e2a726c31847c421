from datetime import UTC, datetime

import pytest

from flake_orch.harness.play.timetables import unshared
from flake_orch.harness.scenario import DEFAULT_START
from flake_orch.model.schedule import parse_schedule


def cron(text):
    return f"USING CRON {text} UTC"


@pytest.mark.parametrize(
    ("ours", "theirs", "day"),
    [
        (cron("*/10 * * * *"), cron("0,10,20,30,40,50 * * * *"), None),
        ("10 MINUTE", cron("*/10 * * * *"), None),
        ("10 MINUTE", "600 SECONDS", None),
        ("1 MINUTE", cron("* * * * 1-5"), (2027, 3, 6)),
        (cron("* * * * *"), cron("* * * 1-11 *"), (2027, 12, 1)),
        (cron("0 0 L 2 *"), cron("0 0 28 2 *"), (2028, 2, 28)),
        (cron("0 6 * * *"), "USING CRON 0 6 * * * Europe/London", (2027, 3, 28)),
    ],
)
def test_the_first_instant_that_only_one_schedule_has(ours, theirs, day):
    first = next(unshared(parse_schedule(ours), parse_schedule(theirs).ticks, DEFAULT_START), None)
    assert (first and first.date()) == (day and datetime(*day, tzinfo=UTC).date())

import itertools
from datetime import UTC, datetime

import pytest

from flake_orch.migrate.flows.run_dates import previous_tick
from flake_orch.migrate.flows.schedules import cron_schedule
from flake_orch.model.schedule import parse_schedule
from flake_orch.usercode.marks import NotConvertible


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
@pytest.mark.parametrize(
    "expression",
    [
        "@hourly",
        "@daily",
        "@weekly",
        "@monthly",
        "@quarterly",
        "@yearly",
        "*/7 * * * *",
        "30 6,18 * * 1-5",
        "0 9 5 1,2,8 *",
    ],
)
def test_the_sql_for_the_tick_before_agrees_with_the_schedule(expression, zone, sql):
    schedule = parse_schedule(cron_schedule(expression, zone)[0])
    # Across the spring clock change.
    ticks = itertools.islice(schedule.ticks(datetime(2027, 3, 13, 20, tzinfo=UTC)), 20)
    instants = [tick.replace(tzinfo=None) for tick in ticks]
    values = ", ".join(f"('{each}'::TIMESTAMP_NTZ)" for each in instants[1:])
    found = sql(f"SELECT {previous_tick('column1', schedule)} FROM VALUES {values} ORDER BY column1")
    assert [each for (each,) in found] == instants[:-1]


@pytest.mark.parametrize(
    ("expression", "written"),
    [("0 0 * * 7", "0 0 * * 0"), ("0 0 ? * 5-7", "0 0 * * 5-6,0"), ("0 0 * * L5", "0 0 * * 5L")],
)
def test_cron_is_respelt_for_snowflake(expression, written):
    assert cron_schedule(expression, "UTC")[0] == f"USING CRON {written} UTC"


def test_what_snowflake_cannot_say_is_refused():
    with pytest.raises(NotConvertible, match="refuses its schedule"):
        cron_schedule("0 0 * * 1#2", "UTC")
    with pytest.raises(NotConvertible, match="too uneven"):
        previous_tick("t", parse_schedule("USING CRON 0 0 1,15 * * UTC"))

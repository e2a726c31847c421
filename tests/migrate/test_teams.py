"""Projects as teams write them: handlers, branches, XComs, mapped steps, config, partitions and graphs."""

import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

TEAMS = Path(__file__).parent / "teams"
PLACE = ("--database", "lab", "--schema", "s", "--warehouse", "wh", "--record", "--out", "out")


@pytest.mark.long
@pytest.mark.parametrize(
    ("kind", "source", "only"),
    [
        ("airflow", "airflow_project/dags", ("--only", "two", "--only", "three")),
        ("dagster", "dagster_project", ()),
    ],
)
def test_a_conversion_behaves_as_its_source_does(cli, kind, source, only):
    checked = ("--check", "--objects", TEAMS / "objects.sql", "--scenario", TEAMS / f"{kind}.yaml")
    result = cli("import", "--from", kind, TEAMS / source, *only, *PLACE, *checked)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"equivalent: native, {kind}" in result.stdout


def test_a_partition_is_the_one_that_dagsters_schedule_takes(sql):
    import dagster as dg

    from dagster_plugin.importer.schedules import Partition
    from flake_orch.usercode.marks import Mark

    chance, start = random.Random(0), {"start_date": datetime(2020, 1, 1)}
    for partitions in (
        dg.HourlyPartitionsDefinition(**start, minute_offset=15),
        dg.DailyPartitionsDefinition(**start, hour_offset=5, timezone="America/New_York"),
        dg.DailyPartitionsDefinition(**start, end_offset=1),
        dg.WeeklyPartitionsDefinition(**start),
        dg.WeeklyPartitionsDefinition(**start, day_offset=3, hour_offset=4),
        dg.MonthlyPartitionsDefinition(**start, day_offset=5, fmt="%Y%m%d"),
    ):
        own = Partition(partitions)
        key = Mark.read(own.key).sql.replace(":logical_date", own.interval_start)
        for _ in range(4):
            due = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(minutes=chance.randrange(500_000))
            with dg.partition_loading_context(effective_dt=due):
                expected = partitions.get_last_partition_key()
            assert sql("SELECT " + key.replace(":scheduled_time", f"'{due:%F %T}'::TIMESTAMP_NTZ")) == [
                (expected,)
            ]

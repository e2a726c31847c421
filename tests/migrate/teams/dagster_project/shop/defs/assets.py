import dagster as dg
from dagster_snowflake import SnowflakeResource

from shop.lib import Warehouse

hourly = dg.HourlyPartitionsDefinition(start_date="2024-01-01-00:00")


class Limits(dg.Config):
    least: int = 3


@dg.asset(partitions_def=hourly)
def staged(
    context: dg.AssetExecutionContext, snowflake: SnowflakeResource, config: Limits
) -> dg.MaterializeResult:
    _, end = context.partition_time_window
    text = f"{context.partition_key} {end.strftime('%H:%M')} {config.least}"
    with snowflake.get_connection() as c:
        cur = c.cursor()
        cur.execute(f"INSERT INTO {snowflake.database}.s.log VALUES ('{text}')")
        n, most = cur.execute("SELECT COUNT(*), MAX(text) FROM log").fetchone()
    return dg.MaterializeResult(metadata={"n": dg.MetadataValue.int(n), "most": most})


@dg.asset_check(asset=staged, blocking=True)
def not_empty(dwh: Warehouse):
    return dg.AssetCheckResult(passed=dwh.run("SELECT COUNT(*) FROM orders")[0][0] > 0)


@dg.asset(deps=[staged], partitions_def=hourly)
def marts(dwh: Warehouse):
    dwh.run("INSERT INTO mart SELECT * FROM orders")


job = dg.define_asset_job("hourly", selection=[staged, marts])
schedule = dg.build_schedule_from_partitioned_job(job)

import dagster as dg
from dagster_snowflake import SnowflakeResource

from shop.lib import Warehouse


@dg.definitions
def resources():
    sf = SnowflakeResource(
        account=dg.EnvVar("A"), user="u", password=dg.EnvVar("P"), database="lab", schema="s", warehouse="wh"
    )
    return dg.Definitions(resources={"snowflake": sf, "dwh": Warehouse(inner=sf)})

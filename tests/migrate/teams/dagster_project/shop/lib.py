import dagster as dg
from dagster_snowflake import SnowflakeResource


class Warehouse(dg.ConfigurableResource):
    inner: SnowflakeResource

    def run(self, sql):
        with self.inner.get_connection() as c:
            return c.cursor().execute(sql).fetchall()

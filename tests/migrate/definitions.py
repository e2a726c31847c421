"""Dagster definitions for each thing that an import has to get right."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
from dagster.components.core.component_tree import ComponentTree
from dagster.components.lib.sql_component.sql_client import SQLClient
from dagster_snowflake import SnowflakeResource
from dagster_snowflake_pandas import SnowflakePandasIOManager
from snowflake import connector


def send(snowflake, *arguments):
    with snowflake.get_connection() as connection:
        return connection.cursor().execute(*arguments).fetchall()


@dg.op(out=dg.Out(dg.Nothing, is_required=False))
def load(snowflake: SnowflakeResource):
    if send(snowflake, "SELECT SYSTEM$STREAM_HAS_DATA('s')")[0][0]:
        send(snowflake, "INSERT INTO t VALUES (%s)", ["it's"])
        yield dg.Output(None)


@dg.op(ins={"after": dg.In(dg.Nothing)}, required_resource_keys={"snowflake"}, retry_policy=dg.RetryPolicy(2))
def summarize(context):
    context.log.info("summarizing")
    send(context.resources.snowflake, "CALL summarize()")


@dg.job
def nightly():
    summarize(load())


@dg.op
def reads(snowflake: SnowflakeResource):
    with suppress(Exception):
        send(snowflake, f"DROP TABLE {send(snowflake, 'SELECT name FROM t')[0][0]}")


@dg.op
def dated(snowflake: SnowflakeResource):
    send(snowflake, f"SELECT '{datetime.now(UTC):%B}'")


@dg.op
def run_id(context, snowflake: SnowflakeResource):
    send(snowflake, f"SELECT '{context.run_id}'")


@dg.op
def writes():
    Path(__file__).with_name("written").write_text("")


@dg.op(out=dg.Out(io_manager_key="tables"))
def returns(snowflake: SnowflakeResource):
    return send(snowflake, "SELECT 1")


@dg.job
def hazards():
    for op in (reads, dated, run_id, writes, returns):
        op()


@dg.op
def atomic(snowflake: SnowflakeResource):
    with snowflake.get_connection() as connection:
        connection.autocommit(False)
        connection.cursor().execute("DELETE FROM t")
        connection.cursor().execute("INSERT INTO t VALUES (CURRENT_DATE)")
        connection.commit()
        connection.autocommit(True)


@dg.op
def two_databases():
    for database in ("east", "west"):
        connector.connect(database=database).cursor().execute("DELETE FROM t")


@dg.job
def session():
    atomic()


@dg.job
def gated():
    two_databases()


class SnowflakeClient(SQLClient):
    def connect_and_execute(self, sql):
        raise AssertionError("a component is only read")


def component(table, *deps):
    return dg.TemplatedSqlComponent(
        connection=SnowflakeClient(),
        sql_template="DELETE FROM {{ table }}",
        sql_template_vars={"table": table},
        assets=[dg.AssetSpec(table, deps=deps)],
    ).build_defs(ComponentTree.for_test().load_context)


defs = dg.Definitions.merge(
    component("staged"),
    component("mart", "staged"),
    dg.Definitions(
        jobs=[nightly, hazards, session, gated],
        schedules=[
            dg.ScheduleDefinition(job=nightly, cron_schedule="0 5 * * 7", execution_timezone="Europe/Oslo"),
            dg.ScheduleDefinition(job=gated, cron_schedule="0 5 * * *", should_execute=lambda _: False),
        ],
        resources={
            "snowflake": SnowflakeResource(
                account="a", user="u", password="p", warehouse="etl", timezone="Asia/Tokyo"
            ),
            "tables": SnowflakePandasIOManager(),
        },
    ),
)

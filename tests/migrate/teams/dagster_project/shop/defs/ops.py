import dagster as dg
from dagster_snowflake import SnowflakeResource


def send(s, sql):
    with s.get_connection() as c:
        return c.cursor().execute(sql).fetchone()


@dg.op(config_schema={"day": str})
def first(context, snowflake: SnowflakeResource):
    send(snowflake, f"INSERT INTO audit (step) VALUES ('{context.op_config['day']}')")
    return "audit"


@dg.op(out={"some": dg.Out(is_required=False), "none": dg.Out(is_required=False)})
def pick(snowflake: SnowflakeResource, table):
    yield dg.Output(table, "some" if send(snowflake, "SELECT COUNT(*) FROM audit")[0] > 1 else "none")


@dg.op
def some(snowflake: SnowflakeResource, table):
    send(snowflake, f"INSERT INTO {table} (step) VALUES ('some')")


@dg.op
def empty(snowflake: SnowflakeResource, table):
    send(snowflake, f"INSERT INTO {table} (step) VALUES ('none')")


@dg.graph
def rest(table):
    a, b = pick(table)
    some(a)
    empty(b)


@dg.job
def nightly():
    rest(first())


@dg.schedule(job=nightly, cron_schedule="0 * * * *", execution_timezone="Europe/Oslo")
def each_hour(context):
    day = context.scheduled_execution_time.strftime("%Y-%m-%d %H")
    return dg.RunRequest(run_key=day, run_config={"ops": {"first": {"config": {"day": day}}}})

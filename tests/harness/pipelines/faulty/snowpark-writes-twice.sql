-- lost-changes in SMALL_ORDERS: a DataFrame is lazy, so the second write reads the stream again.
create table orders (order_id int, total number(10,2));
create stream orders_stream on table orders append_only = true;
create table large_orders (order_id int, total number(10,2));
create table small_orders (order_id int, total number(10,2));
create procedure route_orders() returns string language python runtime_version = '3.11'
packages = ('snowflake-snowpark-python') handler = 'main' as $$
from snowflake.snowpark.functions import col

def main(session):
    changes = session.table("orders_stream").select("order_id", "total")
    changes.filter(col("total") >= 1000).write.mode("append").save_as_table("large_orders")
    changes.filter(col("total") < 1000).write.mode("append").save_as_table("small_orders")
    return "ok"
$$;
create task route warehouse = etl schedule = '5 minute' when system$stream_has_data('orders_stream') as call route_orders();

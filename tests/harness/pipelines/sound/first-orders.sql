-- Later batches are meant to change nothing.
CREATE TABLE orders (order_id INT, customer_id INT, amount NUMBER(10,2), placed_at TIMESTAMP_NTZ);
CREATE STREAM orders_s ON TABLE orders APPEND_ONLY=TRUE;
CREATE TABLE first_orders (customer_id INT, first_at TIMESTAMP_NTZ, biggest NUMBER(10,2));
CREATE TASK firsts WAREHOUSE=w SCHEDULE='10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('orders_s') AS
MERGE INTO first_orders t USING (SELECT customer_id, MIN(placed_at) first_at, MAX(amount) biggest FROM orders_s GROUP BY 1 HAVING COUNT(*) > 0) s ON t.customer_id=s.customer_id
WHEN NOT MATCHED THEN INSERT VALUES (s.customer_id,s.first_at,s.biggest);

-- lost-changes in REFUNDS: the task for sales has consumed the refunds too.
CREATE TABLE txns (txn_id INT, kind STRING, amount NUMBER(10,2)); CREATE STREAM txns_s ON TABLE txns APPEND_ONLY=TRUE;
CREATE TABLE sales (txn_id INT, amount NUMBER(10,2)); CREATE TABLE refunds (txn_id INT, amount NUMBER(10,2));
CREATE TASK t_sales WAREHOUSE=w SCHEDULE='5 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('txns_s') AS INSERT INTO sales SELECT txn_id,amount FROM txns_s WHERE kind='SALE';
CREATE TASK t_refunds WAREHOUSE=w AFTER t_sales AS INSERT INTO refunds SELECT txn_id,amount FROM txns_s WHERE kind='REFUND';

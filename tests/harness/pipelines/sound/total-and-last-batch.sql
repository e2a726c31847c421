-- Beside the running total stands the latest batch's own.
CREATE TABLE payments (payment_id INT PRIMARY KEY, customer_id INT, amount NUMBER(10,2));
CREATE STREAM payments_s ON TABLE payments APPEND_ONLY=TRUE;
CREATE TABLE customer_totals (customer_id INT, total NUMBER(14,2), last_batch_amount NUMBER(14,2), updated_at TIMESTAMP_LTZ);
CREATE TASK roll WAREHOUSE=w SCHEDULE='10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('payments_s') AS
MERGE INTO customer_totals t USING (SELECT customer_id, SUM(amount) amt FROM payments_s GROUP BY 1) s ON t.customer_id=s.customer_id
WHEN MATCHED THEN UPDATE SET total=t.total+s.amt, last_batch_amount=s.amt, updated_at=CURRENT_TIMESTAMP()
WHEN NOT MATCHED THEN INSERT VALUES (s.customer_id,s.amt,s.amt,CURRENT_TIMESTAMP());

-- doubled-changes in BALANCES: a customer's whole sum is added to the stored one.
CREATE TABLE payments (payment_id INT, customer_id INT, amount NUMBER(10,2));
CREATE STREAM payments_s ON TABLE payments APPEND_ONLY=TRUE;
CREATE TABLE balances (customer_id INT, total NUMBER(14,2));
CREATE TASK roll WAREHOUSE=w SCHEDULE='10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('payments_s') AS
MERGE INTO balances t USING (SELECT customer_id, SUM(amount) amt FROM payments WHERE customer_id IN (SELECT customer_id FROM payments_s) GROUP BY 1) s ON t.customer_id=s.customer_id
WHEN MATCHED THEN UPDATE SET total=t.total+s.amt WHEN NOT MATCHED THEN INSERT VALUES (s.customer_id,s.amt);

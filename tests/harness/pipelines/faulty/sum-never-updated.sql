-- lost-changes in ACCOUNT_USAGE: only the first batch of each account is stored.
CREATE TABLE usage_events (event_id INT, account_id INT, units INT);
CREATE STREAM usage_s ON TABLE usage_events APPEND_ONLY=TRUE;
CREATE TABLE account_usage (account_id INT, units INT);
CREATE TASK agg WAREHOUSE=w SCHEDULE='10 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('usage_s') AS
MERGE INTO account_usage t USING (SELECT account_id, SUM(units) units FROM usage_s GROUP BY 1) s ON t.account_id=s.account_id
WHEN NOT MATCHED THEN INSERT VALUES (s.account_id,s.units);

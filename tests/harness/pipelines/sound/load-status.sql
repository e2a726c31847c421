-- One row says how much the latest run loaded.
CREATE TABLE clicks (click_id INT PRIMARY KEY, page STRING);
CREATE STREAM clicks_s ON TABLE clicks APPEND_ONLY=TRUE;
CREATE TABLE fct_clicks (click_id INT, page STRING);
CREATE TABLE load_status (job STRING, rows_loaded INT, last_run TIMESTAMP_LTZ);
CREATE TASK load WAREHOUSE=w SCHEDULE='5 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('clicks_s') AS
BEGIN
 BEGIN TRANSACTION;
 INSERT INTO fct_clicks SELECT click_id, page FROM clicks_s;
 MERGE INTO load_status t USING (SELECT 'clicks' job, COUNT(*) n FROM clicks_s) s ON t.job=s.job
 WHEN MATCHED THEN UPDATE SET rows_loaded=s.n, last_run=CURRENT_TIMESTAMP()
 WHEN NOT MATCHED THEN INSERT VALUES (s.job,s.n,CURRENT_TIMESTAMP());
 COMMIT;
END;

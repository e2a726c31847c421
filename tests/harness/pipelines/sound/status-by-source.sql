-- A count of runs, and the rows of the latest one.
CREATE TABLE events (event_id INT, source_system STRING, payload STRING);
CREATE STREAM events_s ON TABLE events APPEND_ONLY=TRUE; CREATE TABLE fct (event_id INT, payload STRING);
CREATE TABLE source_status (source_system STRING, runs INT, last_rows INT, last_seen TIMESTAMP_LTZ);
CREATE TASK load WAREHOUSE=w SCHEDULE='5 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('events_s') AS
BEGIN BEGIN TRANSACTION;
 INSERT INTO fct SELECT event_id, payload FROM events_s;
 MERGE INTO source_status t USING (SELECT source_system, COUNT(*) n FROM events_s GROUP BY 1) s ON t.source_system=s.source_system
 WHEN MATCHED THEN UPDATE SET runs=t.runs+1, last_rows=s.n, last_seen=CURRENT_TIMESTAMP() WHEN NOT MATCHED THEN INSERT VALUES (s.source_system,1,s.n,CURRENT_TIMESTAMP());
COMMIT; END;

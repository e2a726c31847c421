-- doubled-changes in FCT_EVENTS: each hourly run copies a whole day.
CREATE TABLE events (event_id INT, kind STRING, created_at TIMESTAMP_NTZ DEFAULT CURRENT_TIMESTAMP());
CREATE TABLE fct_events (event_id INT, kind STRING, loaded_at TIMESTAMP_NTZ);
CREATE TASK load WAREHOUSE=w SCHEDULE='USING CRON 0 * * * * UTC' AS
INSERT INTO fct_events SELECT event_id, kind, CURRENT_TIMESTAMP() FROM events WHERE created_at >= DATEADD(hour,-24,CURRENT_TIMESTAMP());

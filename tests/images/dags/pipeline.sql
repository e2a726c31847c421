CREATE DATABASE shop; CREATE SCHEMA etl;
CREATE TABLE log (note STRING);
CREATE TABLE src (n INT); CREATE STREAM changes ON TABLE src;
CREATE TABLE events (n INT); CREATE STREAM new_events ON TABLE events;

-- In a task group.
CREATE TASK load WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('changes') AS
BEGIN
  INSERT INTO log SELECT 'load' FROM changes;
  CALL SYSTEM$SET_RETURN_VALUE('handed down');
END;
CREATE TASK publish WAREHOUSE = wh AFTER load AS INSERT INTO log SELECT SYSTEM$GET_PREDECESSOR_RETURN_VALUE();

-- Run by Snowflake.
CREATE TASK native WAREHOUSE = wh AS
BEGIN
  CALL SYSTEM$WAIT(4);
  INSERT INTO log SELECT SYSTEM$GET_TASK_GRAPH_CONFIG('token');
END;

-- Whole graphs. The child fails until the finalizer has run once, so the retry succeeds.
CREATE TASK triggered WAREHOUSE = wh TASK_AUTO_RETRY_ATTEMPTS = 1 WHEN SYSTEM$STREAM_HAS_DATA('new_events')
  AS INSERT INTO log SELECT 'triggered' FROM new_events;
CREATE TASK shaky WAREHOUSE = wh AFTER triggered
  AS INSERT INTO log SELECT 'shaky ' || (1 / COUNT_IF(note = 'tidy'))::INT FROM log;
CREATE TASK tidy WAREHOUSE = wh FINALIZE = triggered AS INSERT INTO log VALUES ('tidy');
CREATE TASK failing WAREHOUSE = wh SCHEDULE = '10 SECOND' SUSPEND_TASK_AFTER_NUM_FAILURES = 1 AS SELECT 1 / 0;

INSERT INTO events VALUES (1);

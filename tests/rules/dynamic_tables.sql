-- case: a dynamic table catches up within its lag, upstream first [X-DYN-1]
CREATE TABLE t (n INT); INSERT INTO t VALUES (1);
CREATE DYNAMIC TABLE mid TARGET_LAG = DOWNSTREAM WAREHOUSE = wh AS SELECT n * 2 AS n FROM t;
CREATE DYNAMIC TABLE lonely TARGET_LAG = 'DOWNSTREAM' WAREHOUSE = wh AS SELECT n FROM t;
CREATE DYNAMIC TABLE top (total) TARGET_LAG = '5 minutes' WAREHOUSE = wh COMMENT = 'x' AS SELECT SUM(n) FROM mid;
INSERT INTO t VALUES (4);
SELECT total FROM top;  -- => (2)
-- advance 5m
SELECT total, (SELECT COUNT(*) FROM lonely) FROM top;  -- => (10, 1)
ALTER DYNAMIC TABLE lonely REFRESH;
SELECT n FROM lonely;  -- => (1) (4)
ALTER DYNAMIC TABLE mid SUSPEND; DELETE FROM t WHERE n = 1;  -- advance 1h
SELECT total FROM top;  -- => (10)
ALTER DYNAMIC TABLE mid RESUME;  -- advance 5m
SELECT total FROM top;  -- => (8)
INSERT INTO top VALUES (1);  -- => error: DML is not allowed
DELETE FROM top;  -- => error: DML is not allowed

-- case: limits on the lag [X-DYN-1]
CREATE TABLE t (n INT);
CREATE DYNAMIC TABLE a TARGET_LAG = '59 seconds' WAREHOUSE = wh AS SELECT n FROM t;  -- => error: at least 60
CREATE DYNAMIC TABLE a WAREHOUSE = wh AS SELECT n FROM t;  -- => error: TARGET_LAG
CREATE DYNAMIC TABLE a TARGET_LAG = '1 hour' WAREHOUSE = wh AS SELECT n FROM t;
CREATE DYNAMIC TABLE b TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM a;  -- => error: at least that of
CREATE DYNAMIC TABLE b LAG = '2 hours' WAREHOUSE = wh AS SELECT n FROM a;
ALTER DYNAMIC TABLE a SET TARGET_LAG = '1 day';  -- => error: at least that of
CREATE OR REPLACE DYNAMIC TABLE a TARGET_LAG = '2 hours' WAREHOUSE = wh AS SELECT n FROM b;  -- => error: itself

-- case: it is unreadable until initialized, and follows a filter on the clock [X-DYN-1]
CREATE TABLE t AS SELECT CURRENT_TIMESTAMP() AS seen;
CREATE DYNAMIC TABLE recent TARGET_LAG = '1 minute' WAREHOUSE = wh INITIALIZE = ON_SCHEDULE
  AS SELECT seen FROM t WHERE seen > DATEADD(minute, -2, CURRENT_TIMESTAMP());
SELECT COUNT(*) FROM recent;  -- => error: is not initialized
-- advance 1m
SELECT COUNT(*) FROM recent;  -- => (1)
-- advance 1m
SELECT COUNT(*) FROM recent;  -- => (0)

-- case: its stream gets real differences, after a refresh [X-DYN-2]
CREATE TABLE t (k STRING, n INT, noise INT); CREATE TABLE names (k STRING, name STRING);
INSERT INTO t VALUES ('a', 1, 0), ('a', 1, 0), ('b', 2, 0), ('c', 3, 0);
CREATE DYNAMIC TABLE sums TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT k, SUM(n) AS n FROM t GROUP BY 1;
CREATE DYNAMIC TABLE named TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n, name FROM t LEFT JOIN names USING (k);
CREATE STREAM s ON DYNAMIC TABLE sums; CREATE STREAM sn ON DYNAMIC TABLE named;
UPDATE t SET noise = 1;  -- advance 1m
SELECT SYSTEM$STREAM_HAS_DATA('s'), SYSTEM$STREAM_HAS_DATA('sn');  -- => (false, false)
UPDATE t SET n = 5 WHERE k = 'b'; DELETE FROM t WHERE k = 'c'; INSERT INTO t VALUES ('d', 4, 0);
SELECT * FROM s;  -- => none
-- advance 1m
SELECT k, n, ACT, UPD FROM s;  -- => (b, 2, DELETE, true) (b, 5, INSERT, true) (c, 3, DELETE, false) (d, 4, INSERT, false)
SELECT n, ACT, UPD FROM sn;  -- => (2, DELETE, true) (5, INSERT, true) (3, DELETE, false) (4, INSERT, false)
SELECT n FROM named;  -- => (1) (1) (5) (4)

-- case: after reinitialization, surviving rows are deleted and inserted [X-DYN-2]
CREATE TABLE t AS SELECT 1 AS n;
CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n, COUNT(*) AS c FROM t GROUP BY n;
CREATE STREAM s ON DYNAMIC TABLE d;
CREATE OR REPLACE TABLE t CHANGE_TRACKING = TRUE AS SELECT 1 AS n;  -- advance 1m
SELECT n, ACT, UPD FROM s;  -- => (1, DELETE, false) (1, INSERT, false)

-- case: streams that a dynamic table refuses [X-DYN-2 X-DYN-3]
CREATE TABLE t (n INT);
CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM t;
CREATE STREAM s ON TABLE d;  -- => error 2203: Object found is of type 'DYNAMIC_TABLE', not specified type 'TABLE'.
CREATE STREAM s ON DYNAMIC TABLE d APPEND_ONLY = TRUE;  -- => error: APPEND_ONLY
CREATE DYNAMIC TABLE f TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM t LIMIT 3;
CREATE STREAM s ON DYNAMIC TABLE f;  -- => error: 'FULL' REFRESH_MODE
CREATE DYNAMIC TABLE i TARGET_LAG = '1 minute' WAREHOUSE = wh REFRESH_MODE = INCREMENTAL
  AS SELECT n FROM t WHERE n IN (SELECT 1);  -- => error: subqueries

-- case: a refresh triggers a task [X-DYN-2 T-TRIG-6]
CREATE TABLE t (n INT); CREATE TABLE sink (n INT);
CREATE DYNAMIC TABLE d TARGET_LAG = '2 minutes' WAREHOUSE = wh AS SELECT n FROM t;
CREATE STREAM s ON DYNAMIC TABLE d;
CREATE TASK drain WAREHOUSE = wh WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO sink SELECT n FROM s;
ALTER TASK drain RESUME; INSERT INTO t VALUES (1);  -- advance 1m
SELECT n FROM sink;  -- => none
-- advance 2m
SELECT n FROM sink;  -- => (1)

-- case: failed refreshes are recorded, and five in a row suspend it [X-DYN-1]
CREATE TABLE t AS SELECT 1 AS n;
CREATE DYNAMIC TABLE d TARGET_LAG = '60 seconds' WAREHOUSE = wh AS SELECT 1 / n AS share FROM t;  -- advance 1m
UPDATE t SET n = 0;  -- advance 1h
SELECT state, refresh_action, COUNT(*) FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(NAME => 'd'))
GROUP BY 1, 2;  -- => (SUCCEEDED, INCREMENTAL, 1) (SUCCEEDED, NO_DATA, 1) (FAILED, NULL, 5)
SHOW DYNAMIC TABLES;
SELECT "target_lag", "scheduling_state", "rows" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));  -- => (1 minute, SUSPENDED, 1)

-- case: a failure counts against the table that failed, once [X-DYN-1]
CREATE TABLE t AS SELECT 1 AS n;
CREATE DYNAMIC TABLE up TARGET_LAG = DOWNSTREAM WAREHOUSE = wh AS SELECT 1 / n AS share FROM t;
CREATE DYNAMIC TABLE a TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT share FROM up;
CREATE DYNAMIC TABLE b TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT share FROM up;
UPDATE t SET n = 0;  -- advance 3m
SELECT name FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(ERROR_ONLY => TRUE));  -- => (UP) (UP) (UP)
UPDATE t SET n = 2;  -- advance 1m
SELECT share * 2 = 1 FROM b;  -- => (true)

-- case: FLATTEN and QUALIFY in a dynamic table [X-DYN-2]
CREATE TABLE t (id INT, version INT, tags ARRAY); INSERT INTO t SELECT 1, 1, ARRAY_CONSTRUCT('a', 'b');
CREATE DYNAMIC TABLE latest TARGET_LAG = DOWNSTREAM WAREHOUSE = wh
  AS SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY version DESC) = 1;
CREATE DYNAMIC TABLE tags TARGET_LAG = '1 minute' WAREHOUSE = wh
  AS SELECT id, f.value::STRING AS tag FROM latest, LATERAL FLATTEN(INPUT => tags) f;
CREATE STREAM s ON DYNAMIC TABLE tags; INSERT INTO t SELECT 1, 2, ARRAY_CONSTRUCT('b', 'c');  -- advance 1m
SELECT tag, ACT FROM s;  -- => (a, DELETE) (c, INSERT)

-- case: CREATE OR ALTER reinitializes only for another query, and a clone waits to be resumed [X-DYN-2]
CREATE TABLE t (n INT); INSERT INTO t VALUES (1), (2);
CREATE OR ALTER DYNAMIC TABLE d TARGET_LAG = '1 hour' WAREHOUSE = wh AS SELECT n FROM t;
CREATE STREAM s ON DYNAMIC TABLE d; CREATE DYNAMIC TABLE twin CLONE d;
CREATE OR ALTER DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM t;  -- advance 1m
SELECT n FROM s;  -- => none
CREATE OR ALTER DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM t WHERE n = 2;
INSERT INTO t VALUES (3);  -- advance 2h
SELECT n, ACT, UPD FROM s;  -- => (1, DELETE, false) (2, DELETE, false) (2, INSERT, false)
SELECT n FROM twin;  -- => (1) (2)
ALTER DYNAMIC TABLE twin RESUME;  -- advance 1h
SELECT n FROM twin;  -- => (1) (2) (3)

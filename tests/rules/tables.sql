-- case: a table as people write it []
CREATE OR REPLACE TRANSIENT TABLE orders COMMENT = 'first' (
  id NUMBER(10) AUTOINCREMENT START 100 INCREMENT 10 ORDER,
  line INT IDENTITY(1, 1) NOT NULL,
  state VARCHAR(8) DEFAULT 'new' NOT NULL COMMENT 'where it is' WITH TAG (pii = 'no'),
  note STRING DEFAULT NULL,
  size INT DEFAULT CASE WHEN 1 IS NULL THEN NULL ELSE 3 END,
  customer INT CONSTRAINT fk REFERENCES customers (id) ON DELETE SET NULL NOT ENFORCED,
  CONSTRAINT pk PRIMARY KEY (id, line) RELY,
  UNIQUE (note), FOREIGN KEY (size) REFERENCES other.sizes (n) NOT ENFORCED
) CLUSTER BY (state, id) DATA_RETENTION_TIME_IN_DAYS = 0 CHANGE_TRACKING = TRUE COPY GRANTS
  WITH TAG (team = 'x') COMMENT 'second';  -- => (Table ORDERS successfully created.)
INSERT INTO orders (note) VALUES ('a'), ('a');
SELECT * FROM orders;  -- => (100, 1, new, a, 3, NULL) (110, 2, new, a, 3, NULL)
INSERT INTO orders (id) VALUES (NULL);  -- => error 100072: non-nullable

-- case: what would change results is refused by name []
CREATE SCHEMA x DEFAULT_DDL_COLLATION = 'en-ci';  -- => error: unsupported
CREATE TABLE t (a INT, A INT);  -- => error 2025: duplicate column name 'A'
CREATE TABLE t (a INT, PRIMARY KEY (b));  -- => error 904: 'B'
CREATE TABLE t (a, b);  -- => error 1003: syntax error
CREATE TABLE t (a INT) DATA_RETENTION_TIME_IN_DAYS = 91;  -- => error 1008: invalid value

-- case: CTAS takes names and types from its column list []
CREATE TABLE a (x, y) AS SELECT 1, 'one';
SELECT x, y FROM a;  -- => (1, one)
CREATE TABLE b (x NUMBER(5,1), y INT NOT NULL) COMMENT = 'c' AS (SELECT '1.26', '7');
SELECT x, y + 1 FROM b;  -- => (1.3, 8)
CREATE OR REPLACE TABLE b (x) AS SELECT 1, 2;  -- => error 2026: Invalid column definition list
CREATE OR REPLACE TABLE b (x INT NOT NULL) AS SELECT NULL;  -- => error 100072: non-nullable
CREATE OR REPLACE TABLE b AS SELECT y + 1 AS y FROM b;
SELECT * FROM b;  -- => (8)

-- case: LIKE starts afresh, and a clone goes on alone []
CREATE TABLE t (id INT AUTOINCREMENT, v STRING DEFAULT 'd'); INSERT INTO t (v) VALUES ('a'), ('b');
CREATE TABLE l LIKE t; CREATE TABLE c CLONE t;
INSERT INTO l (v) VALUES (DEFAULT); INSERT INTO c (v) VALUES ('c'); DELETE FROM t WHERE id = 1;
SELECT * FROM l;  -- => (1, d)
SELECT * FROM c;  -- => (1, a) (2, b) (3, c)
SELECT * FROM t;  -- => (2, b)

-- case: a temporary table hides a permanent one from its session only []
A: CREATE TABLE t AS SELECT 1 AS n; CREATE TEMPORARY TABLE t AS SELECT 2 AS n;
A: SELECT n FROM t;  -- => (2)
B: SELECT n FROM t;  -- => (1)
A: ALTER TABLE t RENAME TO u;
A: SELECT t.n, u.n FROM t, u;  -- => (1, 2)
B: SELECT n FROM u;  -- => error 2003: does not exist

-- case: columns are added, dropped, renamed and altered []
CREATE TABLE t (a INT, b VARCHAR(2)); INSERT INTO t VALUES (500, NULL);
ALTER TABLE t ADD COLUMN c STRING DEFAULT 'x' NOT NULL, d INT;
ALTER TABLE t ADD COLUMN IF NOT EXISTS c INT;
ALTER TABLE t ADD (e INT, c INT);  -- => error 1430: column 'C' already exists
ALTER TABLE t ADD e INT NOT NULL;  -- => error: Non-nullable column 'E'
ALTER TABLE t ADD e TIMESTAMP DEFAULT CURRENT_TIMESTAMP();  -- => error: Invalid column default expression
SELECT * FROM t;  -- => (500, NULL, x, NULL)
ALTER TABLE t ALTER COLUMN b SET NOT NULL;  -- => error: contains null values
ALTER TABLE t ALTER COLUMN b SET DATA TYPE VARCHAR(1);  -- => error: cannot change column B
ALTER TABLE t MODIFY a VARCHAR;  -- => error: cannot change column A
ALTER TABLE t MODIFY a NUMBER(2,0);  -- => error: cannot change column A
ALTER TABLE t ALTER d SET DEFAULT 1;  -- => error: Alter Column Set Default
ALTER TABLE t ALTER (b TYPE VARCHAR(5), a NUMBER(3,0), c DROP DEFAULT, c DROP NOT NULL, d COMMENT 'z');
ALTER TABLE t RENAME COLUMN a TO id; ALTER TABLE t DROP COLUMN IF EXISTS d, nothing;
ALTER TABLE t ADD d STRING; ALTER TABLE t ADD CONSTRAINT pk PRIMARY KEY (id); ALTER TABLE t DROP PRIMARY KEY;
INSERT INTO t (id, b, d) VALUES (1, 'fifth', 'new'); UPDATE t SET d = 'old' WHERE id = 500;
SELECT * FROM t;  -- => (500, NULL, x, old) (1, fifth, NULL, new)
ALTER TABLE t DROP id, b, c, d;  -- => error: cannot drop all
ALTER TABLE t CLUSTER BY (id); ALTER TABLE t SUSPEND RECLUSTER; ALTER TABLE t SET TAG a = 'b';
ALTER TABLE IF EXISTS nothing ADD x INT;

-- case: CREATE OR ALTER TABLE keeps rows and streams []
CREATE OR ALTER TABLE t (a INT, b VARCHAR(1), c INT); CREATE STREAM s ON TABLE t; INSERT INTO t VALUES (1, 'x', 2);
CREATE OR ALTER TABLE t (a INT NOT NULL, b VARCHAR(9), d INT DEFAULT 4);
SELECT a, b, d, ACT FROM s;  -- => (1, x, 4, INSERT)
CREATE OR ALTER TABLE t (b VARCHAR(9), a INT);  -- => error: cannot be reordered
CREATE OR ALTER TABLE t (a STRING);  -- => error: cannot change column A
SELECT * FROM t;  -- => (1, x, 4)

-- case: a dropped table can be restored while it is retained []
CREATE TABLE t AS SELECT 1 AS n; CREATE OR REPLACE TABLE t AS SELECT 2 AS n;
UNDROP TABLE t;  -- => error 2002: already exists
ALTER TABLE t RENAME TO newer; UNDROP TABLE t;
SELECT n FROM t;  -- => (1)
DROP TABLE t CASCADE;  -- advance 25h
UNDROP TABLE t;  -- => error: did not exist or was purged

-- case: views []
CREATE TABLE t AS SELECT 1 AS n;
CREATE SECURE VIEW v (m COMMENT 'doubled') COPY GRANTS COMMENT = 'c' AS SELECT n * 2 FROM t;
CREATE MATERIALIZED VIEW mv CLUSTER BY (total) AS SELECT SUM(n) AS total FROM t;
CREATE MATERIALIZED VIEW bad AS SELECT a.n FROM t a JOIN t b ON TRUE;  -- => error: Invalid materialized view
INSERT INTO t VALUES (4); ALTER VIEW v RENAME TO w; ALTER VIEW w UNSET SECURE; ALTER VIEW w UNSET COMMENT;
SELECT m, total FROM w, mv;  -- => (2, 5) (8, 5)
CREATE OR ALTER VIEW w AS SELECT 7 AS m;
SELECT m FROM w;  -- => (7)
CREATE OR REPLACE VIEW w AS SELECT m FROM w;  -- => error: refers to view being defined
DROP TABLE w;  -- => error 2203: 'VIEW'
DROP MATERIALIZED VIEW mv;  -- => (MV successfully dropped.)

-- case: schemas are renamed, swapped, dropped and restored with all that is in them [S-SRC-2]
CREATE SCHEMA a WITH MANAGED ACCESS COMMENT = 'x'; CREATE TABLE t (n INT); CREATE STREAM s ON TABLE t;
INSERT INTO t VALUES (1); CREATE TRANSIENT SCHEMA b; CREATE TABLE t AS SELECT 2 AS n;
ALTER SCHEMA a SWAP WITH b; ALTER SCHEMA b RENAME TO c;
SELECT n, CURRENT_SCHEMA() FROM a.t;  -- => (2, C)
DROP SCHEMA c;
SELECT n FROM c.s;  -- => error 2003: Schema 'LAB.C' does not exist
UNDROP SCHEMA c; ALTER DATABASE lab RENAME TO lab2;
SELECT n FROM lab2.c.s;  -- => (1)
DROP DATABASE lab2;
SELECT CURRENT_DATABASE();  -- => (NULL)
UNDROP DATABASE lab2; ALTER DATABASE lab2 RENAME TO lab; USE DATABASE lab;
SELECT n FROM lab.c.s;  -- => (1)
CREATE OR ALTER SCHEMA c COMMENT = 'kept';
SELECT n FROM t;  -- => (1)

-- case: transactions []
A: CREATE TABLE t (n INT); ALTER SESSION SET TRANSACTION_ABORT_ON_ERROR = TRUE;
A: BEGIN; INSERT INTO t VALUES (1);
A: INSERT INTO t SELECT 1 / 0;  -- => error: Division by zero
A: INSERT INTO t VALUES (2);  -- => error: transaction is aborted
A: COMMIT;
A: SELECT n FROM t;  -- => none

-- case: time travel []
CREATE TABLE t (n INT); CREATE VIEW v AS SELECT n * 10 AS m FROM t; INSERT INTO t VALUES (1);  -- advance 10m
UPDATE t SET n = 2;
SET change = LAST_QUERY_ID();  -- advance 10m
DELETE FROM t;
SELECT a.n, b.m FROM t AT (OFFSET => -60) a, v AT (OFFSET => -15 * 60) b;  -- => (2, 10)
SELECT n FROM t AT (TIMESTAMP => DATEADD(minute, -10, CURRENT_TIMESTAMP()));  -- => (2)
SELECT n FROM t BEFORE (STATEMENT => $change);  -- => (1)
CREATE TABLE c CLONE t AT (STATEMENT => $change);
SELECT n FROM c;  -- => (2)
SELECT n FROM c AT (OFFSET => -1);  -- => error 707: Time travel data is not available
SELECT n FROM t AT (OFFSET => 1);  -- => error: Future data
-- advance 2d
SELECT n FROM t AT (STATEMENT => $change);  -- => error 707: Time travel data is not available

-- case: what SHOW and DESCRIBE say of tables and views []
CREATE TRANSIENT TABLE t (id INT IDENTITY PRIMARY KEY, v VARCHAR(3) DEFAULT 'x') CLUSTER BY (v);
CREATE TEMP TABLE scratch (n INT); CREATE SECURE VIEW v AS SELECT id FROM t; CREATE STREAM s ON TABLE t;
INSERT INTO t (v) VALUES ('a'), ('b'); COMMENT ON TABLE t IS 'it''s'; COMMENT ON COLUMN t.v IS 'value';
COMMENT IF EXISTS ON VIEW nothing IS 'x'; SHOW TABLES;
SELECT "name", "kind", "rows", "comment", "cluster_by", "change_tracking" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));
-- => (T, TRANSIENT, 2, it's, LINEAR(v), ON) (SCRATCH, TEMPORARY, 0, , , OFF)
SHOW VIEWS IN SCHEMA lab.s;
SELECT "text", "is_secure" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));  -- => (CREATE SECURE VIEW v AS SELECT id FROM t, true)
SHOW TERSE OBJECTS;
SELECT "name", "kind" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));  -- => (T, TABLE) (SCRATCH, TABLE) (V, VIEW)
DESCRIBE TABLE t;
-- => (ID, NUMBER(38,0), COLUMN, N, IDENTITY START 1 INCREMENT 1 NOORDER, Y, N, NULL, NULL, NULL, NULL, NULL)
-- => (V, VARCHAR(3), COLUMN, Y, 'x', N, N, NULL, NULL, value, NULL, NULL)
SHOW COLUMNS LIKE 'v' IN t;
SELECT "data_type" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));
-- => ({"type":"TEXT","length":3,"byteLength":12,"nullable":true,"fixed":false})
SHOW COLUMNS LIKE 'id' IN SCHEMA;
SELECT "table_name" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));  -- => (T) (V)
SHOW PRIMARY KEYS IN TABLE t;
SELECT "column_name", "key_sequence" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));  -- => (ID, 1)

-- case: what SHOW says of databases and schemas []
CREATE TRANSIENT DATABASE d DATA_RETENTION_TIME_IN_DAYS = 0 COMMENT = 'c'; CREATE SCHEMA m WITH MANAGED ACCESS;
COMMENT ON SCHEMA m IS 'mine'; SHOW DATABASES;
SELECT "name", "is_current", "retention_time", "options" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));
-- => (D, Y, 0, TRANSIENT) (LAB, N, 1, )
SHOW SCHEMAS IN DATABASE d LIMIT 2;
SELECT "name", "comment" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));  -- => (INFORMATION_SCHEMA, ) (M, mine)

-- case: virtual columns are computed when read, in streams too []
CREATE TABLE t (n INT, total NUMBER(6,1) AS (n * price), price NUMBER(6,2)); CREATE STREAM s ON TABLE t;
INSERT INTO t VALUES (2, 1.25); INSERT INTO t (n) VALUES (1);
SELECT * FROM t;  -- => (2, 2.5, 1.25) (1, NULL, NULL)
ALTER TABLE t ADD COLUMN big BOOLEAN GENERATED ALWAYS AS (total > 3) VIRTUAL; UPDATE t SET n = 4 WHERE total = 2.5;
SELECT total, big, ACT FROM s;  -- => (5.0, true, INSERT) (NULL, NULL, INSERT)
ALTER TABLE t DROP COLUMN price;  -- => error: Virtual column 'TOTAL' depends on column 'PRICE'
ALTER TABLE t DROP COLUMN big; CREATE TABLE c CLONE t; DELETE FROM c WHERE n = 1;
SELECT * FROM c;  -- => (4, 5.0, 1.25)
CREATE TABLE bad (n INT, seen DATE AS (CURRENT_DATE));  -- => error: deterministic

-- case: a procedure cannot end its caller's transaction with DDL []
CREATE TABLE t (n INT);
CREATE PROCEDURE p() RETURNS INT LANGUAGE SQL AS $$ BEGIN CREATE TABLE u (n INT); INSERT INTO t VALUES (2); END $$;
BEGIN; INSERT INTO t VALUES (1); CALL p(); ROLLBACK;
SELECT n FROM t UNION ALL SELECT n FROM u;  -- => none

-- case: sequences []
CREATE SEQUENCE ids START WITH 10 INCREMENT BY 5 ORDER COMMENT = 'c'; CREATE SEQUENCE down START = -1 INCREMENT = -1;
CREATE TABLE t (id INT DEFAULT ids.NEXTVAL, v INT); INSERT INTO t (v) VALUES (down.NEXTVAL), (down.NEXTVAL);
CREATE SEQUENCE twin CLONE ids; ALTER SEQUENCE ids SET INCREMENT = 1; INSERT INTO t (v) VALUES (0), (0);
SELECT * FROM t;  -- => (10, -1) (15, -2) (20, 0) (21, 0)
ALTER SEQUENCE twin RENAME TO other; SHOW SEQUENCES;
SELECT "name", "next_value", "interval" FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()));
-- => (IDS, 22, 1) (OTHER, 20, 5) (DOWN, -3, -1)
CREATE SEQUENCE still INCREMENT = 0;  -- => error 1008: INCREMENT
SELECT GET_DDL('sequence', 'other');  -- => (create or replace sequence OTHER start with 10 increment by 5 order;)

-- case: every type survives a stream, a view's stream, a dynamic table and a new column's default []
CREATE TABLE t (v VARIANT, z TIMESTAMP_TZ, b BINARY, f FLOAT); CREATE VIEW w AS SELECT * FROM t;
INSERT INTO t SELECT PARSE_JSON('{"a": 1}'), '2027-01-01 00:00 +02:00', TO_BINARY('ff', 'HEX'), 'NaN';
CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT DISTINCT * FROM t;
CREATE STREAM s ON TABLE t; CREATE STREAM sw ON VIEW w; CREATE STREAM sd ON DYNAMIC TABLE d;
UPDATE t SET f = f;  -- advance 1m
SELECT ACT FROM s UNION ALL SELECT ACT FROM sw UNION ALL SELECT ACT FROM sd;  -- => none
UPDATE t SET v = PARSE_JSON('{"a": 2}');  -- advance 1m
SELECT v:a::INT FROM s UNION ALL SELECT v:a::INT FROM sw UNION ALL SELECT v:a::INT FROM sd;
-- => (1) (1) (1) (2) (2) (2)
ALTER TABLE t ADD y TIMESTAMP_TZ DEFAULT '2027-01-01 00:00 +03:00'::TIMESTAMP_TZ;
SELECT y, z FROM t;  -- => (2027-01-01 00:00:00+03:00, 2027-01-01 00:00:00+02:00)

-- case: rarer forms of DDL and DML
CREATE TABLE t (n INT) IF NOT EXISTS;
CREATE TABLE t (n INT) IF NOT EXISTS;  -- => (T already exists, statement succeeded.)
INSERT INTO t VALUES (1), (2);
DELETE FROM t USING (SELECT 1 n) a, (SELECT 1 n) b WHERE t.n = a.n AND a.n = b.n;  -- => (1)
DELETE FROM t USING (SELECT 7 n) a WHERE t.n = a.n;  -- => (0)
MERGE INTO t USING (SELECT 7 n) a ON t.n = a.n WHEN MATCHED THEN DELETE;  -- => (0)
CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM t;
ALTER DYNAMIC TABLE d ALTER COLUMN n COMMENT 'key';
ALTER TABLE d ADD PRIMARY KEY (n);
ALTER TABLE d ADD COLUMN m INT;  -- => error: cannot be altered
SELECT comment FROM information_schema.columns WHERE table_name = 'D';  -- => (key)

-- case: a parameter that would change results is not silently forgotten
ALTER SESSION SET ROWS_PER_RESULTSET = 1 DEFAULT_NULL_ORDERING = 'LAST';
SELECT * FROM VALUES (1), (2) ORDER BY 1;           -- => (1)
ALTER SESSION SET DEFAULT_NULL_ORDERING = 'FIRST';  -- => error 999001

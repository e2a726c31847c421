-- Results that were recorded on Snowflake or that its reference prints, retyped with other values.

-- case: count skips json null []
SELECT COUNT(PARSE_JSON(column1):k) FROM VALUES ('{"k":null}'), ('{"k":8}');  -- => (1)

-- case: count distinct skips json null []
SELECT COUNT(DISTINCT PARSE_JSON(column1)) FROM VALUES ('null'), ('8');  -- => (1)

-- case: count star exclude []
CREATE TABLE pets (age INT, tag VARCHAR);
INSERT INTO pets VALUES (3, NULL), (NULL, 'k'), (5, 'm');
SELECT COUNT(* EXCLUDE age) FROM pets;  -- => (2)

-- case: count star ilike []
CREATE TABLE pets (age INT, tag VARCHAR);
INSERT INTO pets VALUES (3, NULL), (NULL, 'k'), (5, 'm');
SELECT COUNT(* ILIKE 'ag%') FROM pets;  -- => (2)

-- case: changes since a timestamp taken just before []
CREATE TABLE log (n INT) CHANGE_TRACKING = TRUE;
SET mark = (SELECT CURRENT_TIMESTAMP());
INSERT INTO log VALUES (7);
SELECT n FROM log CHANGES (INFORMATION => DEFAULT) AT (TIMESTAMP => $mark);  -- => (7)

-- case: round float by its binary value []
SELECT ROUND(1.005::FLOAT, 2), ROUND(-1.005::FLOAT, 2);  -- => (1.0, -1.0)

-- case: float to wide number []
SELECT 1.1::FLOAT::NUMBER(38, 18);  -- => (1.100000000000000089)

-- case: running avg keeps six decimals []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
SELECT AVG(m) OVER (ORDER BY m) FROM marks ORDER BY n;  -- => (4.000000) (4.666667) (4.666667)

-- case: sliding avg truncates []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
SELECT AVG(m) OVER (ORDER BY n ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING) FROM marks ORDER BY n;  -- => (4.666) (5.000) (5.000)

-- case: rank obeys a rows frame []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
SELECT RANK() OVER (ORDER BY m ROWS BETWEEN CURRENT ROW AND 2 FOLLOWING) FROM marks;  -- => (1) (1) (1)

-- case: corr of one row []
SELECT CORR(column1, column2) FROM VALUES (4, 9);  -- => (NULL)

-- case: regr slope of one row []
SELECT REGR_SLOPE(column1, column2) FROM VALUES (4, 9);  -- => (NULL)

-- case: stddev is the root of the rounded variance []
SELECT ROUND(STDDEV_POP(column1), 8)::NUMBER(12, 8) FROM VALUES (21), (25), (29);  -- => (3.26598637)

-- case: as integer of a decimal []
SELECT AS_INTEGER(6.25::VARIANT);  -- => (6)

-- case: trailing comma is an element []
SELECT ARRAY_SIZE(PARSE_JSON('[4,5,]'));  -- => (3)

-- case: date plus typed day interval []
SELECT '2031-06-10'::DATE + INTERVAL '2' DAY;  -- => (2031-06-12 00:00:00)

-- case: initcap leaves a leading delimiter []
SELECT INITCAP('open', 'o');  -- => (oPen)

-- case: nanoseconds are kept []
SELECT DATE_PART(nanosecond, '2031-06-10 01:02:03.987654321'::TIMESTAMP);  -- => (987654321)

-- case: convert timezone needs ntz []
SELECT CONVERT_TIMEZONE('UTC', 'Asia/Tokyo', '2031-06-10 01:00 +03:00'::TIMESTAMP_TZ);  -- => error: Invalid argument types

-- case: convert timezone takes the wall clock of an ltz []
SELECT HOUR(CONVERT_TIMEZONE('UTC', 'Asia/Tokyo', '2031-06-10 01:00'::TIMESTAMP_LTZ));  -- => (10)

-- case: values rows share a type []
CREATE TABLE notes (s VARCHAR);
INSERT INTO notes VALUES (8), ('q');  -- => error: Numeric value 'q' is not recognized

-- case: merge clause that cannot be reached []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
MERGE INTO marks USING (SELECT 1 k) ON n = k WHEN MATCHED THEN DELETE WHEN MATCHED AND m = 4 THEN UPDATE SET m = 0;  -- => error: Unreachable

-- case: let cannot infer from a cursor row []
EXECUTE IMMEDIATE $$ DECLARE c CURSOR FOR SELECT 4 qty; BEGIN FOR r IN c DO LET q := r.qty; END FOR; END $$;  -- => error: cannot have its type inferred

-- case: handler cannot see let variables []
EXECUTE IMMEDIATE $$ BEGIN LET step := 2; SELECT 1 / 0; EXCEPTION WHEN OTHER THEN RETURN step; END $$;  -- => error: invalid identifier 'STEP'

-- case: copy cannot aggregate []
CREATE STAGE box;
COPY INTO @box FROM (SELECT 'z');
CREATE TABLE notes (s VARCHAR);
COPY INTO notes FROM (SELECT MAX($1) FROM @box);  -- => error: not allowed in a COPY

-- case: hex format too short []
SELECT TO_DECIMAL('b07', 'XX');  -- => error: Can't parse

-- case: format space must be there []
SELECT TO_TIMESTAMP('2031-06-1011:12:13', 'YYYY-MM-DD HH24:MI:SS');  -- => error: Can't parse

-- case: show in a missing schema []
SHOW OBJECTS IN lab.absent;  -- => error 2043

-- case: dynamic pivot of a cte []
WITH s AS (SELECT * FROM VALUES (1, 'n', 5), (1, 'w', 6) v (shop, zone, qty)) SELECT * FROM s PIVOT (SUM(qty) FOR zone IN (ANY ORDER BY zone));  -- => (1, 5, 6)

-- case: copy with a quoted position []
CREATE STAGE box;
COPY INTO @box FROM (SELECT 'y', 'z');
CREATE TABLE notes (s VARCHAR);
COPY INTO notes FROM (SELECT "$2" FROM @box);
SELECT s FROM notes;  -- => (z)

-- case: parse json allows duplicates []
SELECT PARSE_JSON('{"k":1,"k":2}', 'd'):k::INT;  -- => (2)

-- case: space after the sign []
SELECT TO_DECIMAL('- 4.5', '99.9', 4, 1);  -- => (-4.5)

-- case: extra space in a timestamp []
SELECT TO_TIMESTAMP('2031-06-10 11:12:13', 'YYYY-MM-DDHH24:MI:SS');  -- => (2031-06-10 11:12:13)

-- case: insert overwrite deleting where []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
INSERT OVERWRITE INTO marks DELETING WHERE (m = 5) VALUES (9, 9);
SELECT n FROM marks ORDER BY n;  -- => (1) (9)

-- case: bitand of binary []
SELECT HEX_ENCODE(BITAND(X'0F', X'3C'));  -- => (0C)

-- case: dynamic table scheduler []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
CREATE DYNAMIC TABLE peak TARGET_LAG = '9 minutes' WAREHOUSE = w SCHEDULER = 'ENABLE' AS SELECT MAX(m) m FROM marks;
SELECT m FROM peak;  -- => (5)

-- case: conditional true event []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
SELECT CONDITIONAL_TRUE_EVENT(m > 4) OVER (ORDER BY n) FROM marks ORDER BY n;  -- => (0) (1) (2)

-- case: conditional change event []
CREATE TABLE marks (n INT, m INT);
INSERT INTO marks VALUES (1, 4), (2, 5), (3, 5);
SELECT CONDITIONAL_CHANGE_EVENT(m) OVER (ORDER BY n) FROM marks ORDER BY n;  -- => (0) (1) (1)

-- case: round with named arguments []
SELECT ROUND(EXPR => 6.5, SCALE => 0);  -- => (7)

-- case: substr of binary []
SELECT HEX_ENCODE(SUBSTR(X'A1B2C3', 2, 1));  -- => (B2)

-- case: year to month interval []
SELECT '2031-06-10'::DATE + INTERVAL '2-3' YEAR TO MONTH;  -- => (2033-09-10)

-- case: getnextval []
CREATE SEQUENCE ids;
SELECT g.nextval FROM VALUES ('a'), TABLE(GETNEXTVAL(ids)) g;  -- => (1)

-- case: a database role is in session through the system roles []
CREATE DATABASE ROLE readers;
GRANT DATABASE ROLE readers TO ROLE SYSADMIN;
SELECT IS_DATABASE_ROLE_IN_SESSION('READERS');  -- => (true)
REVOKE DATABASE ROLE readers FROM ROLE SYSADMIN;
SELECT IS_DATABASE_ROLE_IN_SESSION('READERS');  -- => (false)
SELECT IS_ROLE_IN_SESSION(name) FROM (SELECT 'PUBLIC' AS name);  -- => error 999001

-- case: the definition of a schema ends with a line break []
CREATE SCHEMA shelf;
SELECT GET_DDL('SCHEMA', 'shelf') = 'create or replace schema SHELF;\n';  -- => (true)
SELECT GET_DDL('WAREHOUSE', 'any');  -- => error 999001

-- case: the size of a number goes by the values of its column []
CREATE TABLE sizes (n NUMBER(9, 3), t VARCHAR);
INSERT INTO sizes VALUES (2.5, '7');
SELECT SYSTEM$TYPEOF(n::INT), SYSTEM$TYPEOF(t::NUMBER(6, 1)) FROM sizes;  -- => (NUMBER(38,0)[SB1], NUMBER(6,1)[SB4])
INSERT INTO sizes VALUES (-300, '7');
SELECT DISTINCT SYSTEM$TYPEOF(n::INT) FROM sizes;  -- => (NUMBER(38,0)[SB2])
SELECT SYSTEM$TYPEOF(n * n) FROM sizes;  -- => error 999001

-- case: json follows its output parameters []
ALTER SESSION SET JSON_INDENT = 0;
SELECT [1, NULL, 'inf'::FLOAT];  -- => ([1,undefined,Infinity])
ALTER SESSION SET STRICT_JSON_OUTPUT = TRUE;
SELECT [1, NULL, 'inf'::FLOAT], TO_JSON([NULL]);  -- => ([1,null,"Infinity"], [null])

-- case: the longest alternative wins however far it reaches []
SELECT LENGTH(REGEXP_SUBSTR(REPEAT('x', 500), 'x|x+')), REGEXP_SUBSTR('up-to date', '(up|up-to)\\b');  -- => (500, up-to)
SELECT REGEXP_SUBSTR('ab', 'a?(ab)?'), REGEXP_REPLACE('no.1 no', 'no|no.1|zz$', '#');  -- => (ab, # #)

-- case: a percentile is between 0 and 1 []
SELECT APPROX_PERCENTILE($1, -0.5) FROM VALUES (1), (5);  -- => error 001008
SELECT PERCENTILE_DISC(-1) WITHIN GROUP (ORDER BY $1) FROM VALUES (1), (5);  -- => error 001008
SELECT PERCENTILE_DISC(0) WITHIN GROUP (ORDER BY $1 DESC) FROM VALUES (1), (5);  -- => (5)

-- case: kurtosis of exact numbers is exact []
SELECT KURTOSIS($1) FROM VALUES (2), (4), (6), (8);  -- => (-1.200000000000)

-- case: arguments that snowflake refuses []
SELECT IS_OBJECT($1) FROM VALUES ('{}');  -- => error 001044
SELECT RANDOM('seed');  -- => error 100038
SELECT NTILE(0) OVER (ORDER BY $1) FROM VALUES (1);  -- => error 100044
SELECT GROUPING($1) FROM VALUES (1);  -- => error 002035

-- case: a variant string converts to the object that it spells []
SELECT TO_OBJECT(TO_VARIANT('{"k": 4}')):k::INT;  -- => (4)
SELECT TO_OBJECT(TO_VARIANT('4'));  -- => error 100071

-- case: a strict update has one count []
CREATE TABLE counted AS SELECT 1 AS n;
ALTER SESSION SET ERROR_ON_NONDETERMINISTIC_UPDATE = TRUE;
UPDATE counted SET n = 2;  -- => (1)

-- case: a sample has limits []
CREATE TABLE sampled AS SELECT 1 AS n;
SELECT n FROM sampled SAMPLE (100);  -- => (1)
SELECT n FROM sampled SAMPLE (101);  -- => error 001008
SELECT n FROM sampled SAMPLE (1000001 ROWS);  -- => error 001008

-- case: a year of five digits is a gap of ours []
SELECT TRY_TO_DATE('10500-03-04');  -- => error 999001

-- Queries, DML and users' functions.

-- case: names are resolved as Snowflake resolves them []
CREATE TABLE t (a INT, "a" INT);
INSERT INTO t VALUES (1, 2);
SELECT a, "a", "A", t.$2 FROM t;  -- => (1, 2, 1, 2)
SELECT "b" FROM t;  -- => error 904: invalid identifier '"b"'
SELECT u.a FROM t;  -- => error 904: invalid identifier 'U.A'
SELECT a FROM t, t u;  -- => error 2028: ambiguous column name 'A'
SELECT a + 10 AS b, b * 2 AS a FROM t WHERE b = 11 AND a = 1;  -- => (11, 22)
SELECT "A+1", "COUNT(*)" FROM (SELECT a+1, count(*) FROM t GROUP BY 1);  -- => (2, 1)
SELECT * EXCLUDE a REPLACE (5 AS "a") FROM t;  -- => (5)

-- case: tables of one name in two schemas can be joined []
CREATE TABLE t AS SELECT 1 id, 'here' s;
CREATE TABLE public.t AS SELECT 1 id, 'there' s;
SELECT s.t.s, public.t.* FROM t JOIN public.t ON s.t.id = lab.public.t.id;  -- => (here, 1, there)
SELECT 1 FROM t, t;  -- => error 2027: duplicate alias 'T'

-- case: a mistake is Snowflake's error, and a gap is unsupported []
CREATE TABLE t (a INT, b INT);
SELECT a, COUNT(*) FROM t;  -- => error 979: [A] is not a valid group by expression
SELECT UPPER();  -- => error 938: not enough arguments
SELECT LPAD('a', 1, 'b', 2);  -- => error 939: too many arguments
SELECT ROW_NUMBER() OVER () FROM t;  -- => error: requires ORDER BY
SELECT a FROM t WHERE SUM(a) > 1;  -- => error 2035
SELECT a FROM t UNION SELECT a, b FROM t;  -- => error 1789
SELECT (SELECT $1 FROM VALUES (1), (2));  -- => error 90150
SELECT s.nothing(1);  -- => error 2141
SELECT a FROM t WHERE;  -- => error 1003: syntax error
SELECT ST_X(a) FROM t;  -- => error 999001: the function ST_X
SELECT 'a' COLLATE 'en-fu' = 'A';  -- => error 999001

-- case: nothing of DuckDB's can be reached []
CREATE TABLE t AS SELECT 1 a;
SELECT * FROM "t1";  -- => error 2003
SELECT * FROM duckdb_tables();  -- => error 999001
SELECT * FROM TABLE(read_text('pyproject.toml'));  -- => error 999001
SELECT current_setting('threads');  -- => error 999001
SELECT "$row" FROM t /* sqlglot.meta identity=true */;  -- => error 904
SELECT HEX_ENCODE('\x010\x01' || a), LENGTH('\0''' || a) FROM t;  -- => (01300131, 3)
SELECT $1::INT FROM VALUES ('SNOWFLAKE 604 57014 x');  -- => error 100038

-- case: joins and set operations []
CREATE TABLE a AS SELECT * FROM VALUES (1, 'x'), (2, 'y') v(id, p);
CREATE TABLE b AS SELECT * FROM VALUES (2, 'q'), (3, 'r') v(id, q);
SELECT * FROM a FULL JOIN b USING (id);  -- => (1, x, NULL) (2, y, q) (3, NULL, r)
SELECT * FROM a NATURAL JOIN b;  -- => (2, y, q)
SELECT a.id, n FROM a, LATERAL (SELECT COUNT(*) n FROM b WHERE b.id > a.id);  -- => (1, 2) (2, 1)
SELECT b.id, p FROM b ASOF JOIN a MATCH_CONDITION (b.id > a.id);  -- => (2, x) (3, y)
SELECT id FROM a UNION SELECT 2.5 MINUS SELECT 1;  -- => (2.0) (2.5)
SELECT id, p FROM a WHERE id = 1 UNION ALL BY NAME SELECT q, id FROM b WHERE id = 3;  -- => (1, x, NULL) (3, NULL, r)
SELECT id FROM a WHERE (id, 'q') IN (SELECT * FROM b) AND id >= ALL (SELECT id FROM a);  -- => (2)

-- case: aggregates []
CREATE TABLE t (i INT, d DECIMAL(10, 5), s STRING);
SELECT SUM(i), COUNT(i), LISTAGG(s) = '', ARRAY_AGG(s) FROM t;  -- => (NULL, 0, true, [])
INSERT INTO t VALUES (1, 1.1, '1.1'), (1, 10, '10'), (2, 2.4, '2.4'), (2, NULL, NULL), (3, NULL, NULL), (NULL, 9.9, '9.9');
SELECT AVG(i), AVG(d), SUM(s), MEDIAN(i), COUNT(DISTINCT i, d), MAX_BY(s, d) FROM t;  -- => (1.800000, 5.85000000000, 23.4, 2.000, 3, 10)
SELECT LISTAGG(DISTINCT i, '|') WITHIN GROUP (ORDER BY i DESC), PERCENTILE_DISC(0.2) WITHIN GROUP (ORDER BY i DESC) FROM t;  -- => (3|2|1, 3)
SELECT i, 'k', COUNT(*) n FROM t GROUP BY ALL HAVING n > 1;  -- => (1, k, 2) (2, k, 2)
SELECT i, GROUPING(i), COUNT(*) FROM t WHERE i < 2 GROUP BY ROLLUP (i);  -- => (1, 0, 2) (NULL, 1, 2)

-- case: windows, and NULLs sort as the highest values []
CREATE TABLE t AS SELECT * FROM VALUES (1, 'a'), (2, NULL), (4, 'c') v(n, s);
SELECT n, LAST_VALUE(s) OVER (ORDER BY n), LAG(s) IGNORE NULLS OVER (ORDER BY n), AVG(n) OVER (ORDER BY n) FROM t;
-- => (1, c, NULL, 1.000000) (2, c, a, 1.500000) (4, c, a, 2.333333)
SELECT n FROM t QUALIFY ROW_NUMBER() OVER (ORDER BY s DESC) = 1;  -- => (2)
SELECT n FROM t QUALIFY "row_number"() OVER (ORDER BY s) = 1;  -- => (1)
SELECT n FROM t ORDER BY s LIMIT 1 OFFSET 2;  -- => (2)
SELECT TOP 1 -n AS n FROM t ORDER BY n;  -- => (-4)

-- case: recursion, PIVOT and UNPIVOT []
WITH r (n, path) AS (SELECT 9, '9' UNION ALL SELECT n + 1, path || '>' || (n + 1) FROM r WHERE n < 11) SELECT MAX(path) FROM r;
-- => (9>10>11)
CREATE TABLE sales AS SELECT * FROM VALUES (1, 'jan', 10), (1, 'jan', 5), (2, 'feb', 7) v(id, month, amount);
SELECT id, "'jan'", f FROM sales PIVOT (SUM(amount) FOR month IN ('jan', 'feb' AS f) DEFAULT ON NULL (0));  -- => (1, 15, 0) (2, 0, 7)
SELECT * FROM sales PIVOT (SUM(amount) FOR month IN (ANY ORDER BY month));  -- => (1, NULL, 15) (2, 7, NULL)
SELECT * FROM (SELECT 1 id, 2 jan, NULL feb) UNPIVOT (amount FOR month IN (jan, feb));  -- => (1, JAN, 2)
SELECT COUNT(*) FROM sales SAMPLE (2 ROWS);  -- => (2)

-- case: sequences, with a default's sequence found in its table's schema []
CREATE SEQUENCE q;
CREATE TABLE t (id INT DEFAULT q.NEXTVAL, s STRING);
INSERT INTO t VALUES (DEFAULT, 'a'), (q.NEXTVAL, 'b');
SELECT q.NEXTVAL AS n, n + 1;  -- => error 999001
SELECT nothing.NEXTVAL;  -- => error 904
USE SCHEMA public;
INSERT INTO s.t (s) SELECT 'c';
SELECT * FROM s.t;  -- => (1, a) (2, b) (3, c)

-- case: a multi-table insert reads its stream once, and fails as a whole [S-CONSUME-5]
CREATE TABLE src (n INT);
CREATE STREAM changes ON TABLE src;
CREATE TABLE small (n INT);
CREATE TABLE large (n INT, s VARCHAR(1));
INSERT INTO src VALUES (1), (5), (NULL);
BEGIN;
INSERT ALL INTO small VALUES (n) INTO large VALUES (n, 'too long') SELECT n FROM changes;  -- => error 100078
COMMIT;
INSERT FIRST WHEN n < 2 THEN INTO small WHEN n < 9 THEN INTO large (n) INTO small VALUES (-n) ELSE INTO large VALUES (0, 'e')
  SELECT n FROM changes;  -- => (2, 2)
SELECT * FROM small;  -- => (1) (-5)
SELECT * FROM large;  -- => (5, NULL) (0, e)
SELECT * FROM changes;  -- => none
CREATE SEQUENCE q;
INSERT OVERWRITE ALL INTO small VALUES (k) INTO large (n) VALUES (k) SELECT q.NEXTVAL k FROM small;
SELECT * FROM small JOIN large USING (n);  -- => (1, NULL) (2, NULL)

-- case: several source rows for one target row []
CREATE TABLE t AS SELECT 1 id, 0 v;
CREATE TABLE s AS SELECT * FROM VALUES (1, 1), (1, 2), (2, 3), (2, 4) v(id, v);
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v;  -- => error 100090: Duplicate row detected
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND s.v = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 9;  -- => error 100090
SELECT * FROM t;  -- => (1, 0)
UPDATE t SET v = s.v FROM s WHERE t.id = s.id;  -- => (1, 1)
MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (id, v);  -- => (2, 1)
SELECT * FROM t;  -- => (2, 3) (2, 4)
MERGE INTO t USING (SELECT 7 v, 2 id) s ON t.id = s.id WHEN MATCHED THEN UPDATE ALL BY NAME;  -- => (2)
MERGE INTO t USING s ON FALSE WHEN NOT MATCHED THEN INSERT VALUES (t.id, 0);  -- => error 904
DELETE FROM t USING s WHERE t.id = s.id AND t.v = 7;  -- => (2)

-- case: a table made from a query has the query's types []
CREATE TABLE t AS SELECT 'abc' s, 1 / 3 q, NULL nothing, OBJECT_CONSTRUCT() o;
INSERT INTO t (s) VALUES ('abcd');  -- => error 100078
INSERT INTO t (q, nothing) VALUES (0.1234567, 'text');
SELECT q FROM t;  -- => (0.333333) (0.123457)
INSERT INTO t (q) VALUES (TRUE);  -- => error 2023
INSERT INTO t (s, s) VALUES ('a', 'b');  -- => error 2025

-- case: SQL functions []
CREATE TABLE t AS SELECT * FROM VALUES (1), (2) v(x);
CREATE FUNCTION scaled(x INT, factor INT DEFAULT 2) RETURNS INT AS 'x * factor';
CREATE FUNCTION scaled(x DATE) RETURNS STRING AS $$ SELECT 'a date' $$;
CREATE FUNCTION upto(n INT) RETURNS TABLE (y INT) AS $$ SELECT x FROM t WHERE x <= n $$;
CREATE FUNCTION above(n INT) RETURNS INT MEMOIZABLE AS $$ SELECT COUNT(*) FROM t WHERE x > n $$;
SELECT scaled(SUM(x)), s.scaled(1, factor => 5), scaled(CURRENT_DATE) FROM t;  -- => (6, 5, a date)
USE SCHEMA public;
SELECT x, y, s.above(x) FROM s.t, TABLE(s.upto(x));  -- => (1, 1, 1) (2, 1, 0) (2, 2, 0)
SELECT s.scaled();  -- => error 1044
SELECT GET_DDL('FUNCTION', 's.upto(INT)') LIKE 'CREATE OR REPLACE FUNCTION LAB.S.UPTO(n INT) RETURNS %';  -- => (true)
CREATE FUNCTION broken() RETURNS INT AS 'nothing';  -- => error 904
CREATE FUNCTION jvm() RETURNS FLOAT LANGUAGE JAVA HANDLER = 'A.b' AS 'class A {}';
SELECT jvm();  -- => error 999001: JAVA
DROP FUNCTION s.above(INT);
SELECT s.above(1);  -- => error 2141

-- case: a chain of statements [M-SHOW-1]
CREATE TASK a AS SELECT 1;
SHOW TASKS ->> SELECT 5 AS n ->> SELECT "name", (SELECT n FROM $1) FROM $2;  -- => (A, 5)
SHOW TASKS ->> SELECT * FROM $2;  -- => error: invalid pipe reference

-- case: constants mean the same in INSERT as in a query []
CREATE TABLE t (n NUMBER(5, 2), f FLOAT, s STRING, "b" BOOLEAN);
INSERT INTO t (s, n, f, "b") VALUES ('it''s\x21', -1.005, -1e2, TRUE), ($$\n$$, - .5, 1., NULL);
SELECT * FROM t;  -- => (-1.01, -100.0, it's!, true) (-0.50, 1.0, \n, NULL)
INSERT OVERWRITE INTO t VALUES (-0, 1 + 1, 5, 'no');
SELECT * FROM t;  -- => (0.00, 2.0, 5, false)
INSERT INTO t VALUES (1, 2);  -- => error 2020
INSERT INTO t (n) VALUES (1000);  -- => error 100046

-- case: hierarchies []
CREATE TABLE parts AS SELECT * FROM VALUES (1, NULL, 'bike'), (2, 1, 'wheel'), (3, 2, 'spoke'), (4, 1, 'bell'),
  (5, 9, 'stray') v(id, parent, name);
SELECT LEVEL, SYS_CONNECT_BY_PATH(name, '/'), CONNECT_BY_ROOT name AS top FROM parts p
  START WITH parent IS NULL CONNECT BY p.parent = PRIOR p.id;
-- => (1, /bike, bike) (2, /bike/wheel, bike) (3, /bike/wheel/spoke, bike) (2, /bike/bell, bike)
SELECT * FROM parts WHERE name <> 'wheel' START WITH id = 3 CONNECT BY PRIOR parent = id;
-- => (3, 2, spoke) (1, NULL, bike)
SELECT CONNECT_BY_ROOT id, MAX(LEVEL) FROM parts START WITH id IN (1, 2) CONNECT BY parent = PRIOR id
  GROUP BY CONNECT_BY_ROOT id;  -- => (1, 3) (2, 2)
SELECT LEVEL FROM parts;  -- => error 904

-- case: HAVING with nothing to group filters rows []
SELECT $1 * 2 AS twice FROM VALUES (1), (2), (3) WHERE $1 < 3 HAVING twice > 2;  -- => (4)
SELECT 1 FROM VALUES (1), (2) HAVING COUNT(*) = 2;  -- => (1)
SELECT UNIFORM(1, 9, $1) FROM VALUES (NULL::INT);  -- => (NULL)

-- case: more aggregates, and functions on sounds and arrays []
SELECT BOOLXOR_AGG($1 > 1), BOOLXOR_AGG($1 > 2), REGR_COUNT($1, $2), REGR_AVGX($1, $2)
  FROM VALUES (1, 4), (2, NULL), (3, 6);  -- => (false, true, 2, 5.0)
SELECT TO_JSON(ARRAY_UNION_AGG(PARSE_JSON($1))) FROM VALUES ('[7,7,8]'), ('[8,9,7]'), (NULL);  -- => ([7,7,8,9])
SELECT ARRAYS_ZIP([1, 2], ['a']) = [{'$1': 1, '$2': 'a'}, {'$1': 2, '$2': PARSE_JSON('null')}];  -- => (true)
SELECT SOUNDEX('Pfister'), SOUNDEX('Ashcraft'), SOUNDEX('Tymczak'), SOUNDEX('lee'), RTRIMMED_LENGTH(' a  ');
-- => (P236, A261, T522, l000, 2)
CREATE FUNCTION twice(n INT) RETURNS INT AS 'n * 2';
SELECT argument_signature, data_type, function_definition FROM information_schema.functions
  WHERE function_schema = CURRENT_SCHEMA();  -- => ((N NUMBER), NUMBER(38,0), n * 2)

-- case: what other databases take and Snowflake refuses []
CREATE TABLE t AS SELECT 1 n, '2024-01-15' s, PARSE_JSON('true') v;
SELECT n FROM t EXCEPT ALL SELECT 2;  -- => error 2: Unsupported feature 'MINUS ALL'
SELECT n FROM t INTERSECT ALL SELECT 2;  -- => error 2: Unsupported feature 'INTERSECT ALL'
SELECT DISTINCT s FROM t ORDER BY n;  -- => error 2024: is not a valid order by expression
SELECT DISTINCT n AS m FROM t ORDER BY t.n, m + 1;  -- => (1)
SELECT LISTAGG(DISTINCT s) WITHIN GROUP (ORDER BY n) FROM t;  -- => error 2024
SELECT ARRAY_AGG(s ORDER BY n) FROM t;  -- => error 1003: unexpected 'ORDER'
SELECT n FROM t WHERE n;  -- => error 1038: for predicate
DELETE FROM t WHERE v;  -- => error 1038: for predicate
SELECT n FROM t WHERE n AND v;  -- => (1)
SELECT DATE_TRUNC(month, s) FROM t;  -- => error 2016: Function DATE_TRUNC does not support VARCHAR(10)
SELECT YEAR(s) FROM t;  -- => error 2016: Function EXTRACT does not support VARCHAR(10)
SELECT LPAD(X'AB', 3);  -- => error 1044
SELECT LPAD(NULLIF(s, s), n * 1e12) FROM t;  -- => (NULL)
SELECT 'NaN'::FLOAT::BOOLEAN;  -- => error 100037

-- case: a subquery as the argument of a SQL function that names it often []
CREATE TABLE sizes (id INT, size STRING);
INSERT INTO sizes VALUES (1, 'S'), (2, 'L');
CREATE FUNCTION credits(size STRING) RETURNS INT AS $$ CASE WHEN size = 'S' THEN 1 WHEN size = 'L' THEN 8 END $$;
CREATE FUNCTION rank_of(s STRING) RETURNS INT AS $$ (SELECT COUNT(*) FROM sizes WHERE size <= s) + LENGTH(s) $$;
SELECT credits((SELECT ANY_VALUE(size) FROM sizes WHERE id = column1)) FROM VALUES (1), (2), (3) ORDER BY column1;  -- => (1) (8) (NULL)
SELECT rank_of((SELECT MAX(size) FROM sizes));  -- => (3)

-- case: columns may be called INTERVAL, LIMIT or OFFSET
CREATE TABLE t (interval INT, limit INT, offset INT); INSERT INTO t VALUES (1, 2, 3);
SELECT interval + 1, interval - 1, PARSE_JSON('{"limit": 4}'):limit::INT, limit FROM t
  WHERE interval IS NOT NULL AND interval IN (1) GROUP BY interval, offset, limit ORDER BY offset LIMIT NULL OFFSET 0;
-- => (2, 0, 4, 2)

-- case: a table like a view []
CREATE VIEW v AS SELECT 1::NUMBER(5, 2) AS n, 'a'::VARCHAR(3) AS word;
CREATE TABLE t LIKE v;
SELECT COUNT(*) FROM t;  -- => (0)
INSERT INTO t (n, word) VALUES (1.234, 'abc');
SELECT n::VARCHAR, word FROM t;  -- => (1.23, abc)

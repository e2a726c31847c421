-- case: a collation decides what is equal, wherever rows are compared []
CREATE TABLE c (s VARCHAR(9) COLLATE 'en-ci', n INT, t STRING COLLATE 'fr');
INSERT INTO c VALUES ('ab', 1, 'é'), ('AB', 2, 'e'), ('b', 3, 'f'), ('Áb', 4, NULL);
SELECT UPPER(s), SUM(n), LISTAGG(s) WITHIN GROUP (ORDER BY n) FROM c GROUP BY s HAVING s <> 'B';  -- => (AB, 3, abAB) (ÁB, 4, Áb)
SELECT LOWER(s), COUNT(*), GROUPING(s) FROM c GROUP BY ROLLUP (s);  -- => (ab, 2, 0) (áb, 1, 0) (b, 1, 0) (NULL, 4, 1)
SELECT COUNT(DISTINCT s), MAX(t), (SELECT COUNT(*) FROM (SELECT DISTINCT s FROM c)) FROM c;  -- => (3, f, 3)
SELECT COUNT(*) FROM (SELECT s FROM c UNION SELECT 'B');  -- => (3)
SELECT s FROM c EXCEPT SELECT 'aB';  -- => (b) (Áb)
SELECT s FROM c INTERSECT SELECT 'B';  -- => (b)
SELECT n FROM c WHERE s LIKE 'a%' AND CONTAINS(s, 'B') AND s IN ('Ab');  -- => (1) (2)
SELECT REPLACE(s, 'a', 'z'), SPLIT_PART(s || 'c', 'b', 2), COLLATION(s || 'x') FROM c WHERE n = 2;  -- => (zB, c, en-ci)
SELECT s = t FROM c;  -- => error 2322: Incompatible collations
SELECT n FROM c WHERE s COLLATE 'en-ai-ci' = t || 'x' OR COLLATE(s, 'en-ai-ci') = 'ab';  -- => (1) (2) (4)
SELECT ' a' COLLATE 'trim' = 'a', 'a-b' COLLATE 'en-pi' = 'ab', 'É' COLLATE 'fr-ai' = 'E', 'é' COLLATE 'fr-ai' = 'E';
-- => (true, true, true, false)
SELECT 'ą' COLLATE 'en-ai' = 'a', 'ą' COLLATE 'pl-ai' = 'a', 'a' COLLATE 'en' < 'B', 'a' < 'B', LOWER('I' COLLATE 'tr');
-- => (true, false, true, false, ı)
SELECT 'a' COLLATE 'en-xx';  -- => error: Unknown collation
ALTER TABLE c ALTER COLUMN s SET DATA TYPE VARCHAR(20);  -- => error 40053
ALTER TABLE c ALTER COLUMN s SET DATA TYPE VARCHAR(20) COLLATE 'en-ci';
CREATE TABLE d AS SELECT s FROM c; DESCRIBE TABLE d;
SELECT "type" FROM SHOWN;  -- => (VARCHAR(20) COLLATE 'en-ci')

-- case: one instant is one group, whatever its offset []
CREATE TABLE z AS SELECT $1::TIMESTAMP_TZ AS t FROM VALUES ('2030-01-01 01:00 +01:00'), ('2030-01-01 00:00 +00:00');
SELECT COUNT(*) FROM (SELECT DISTINCT t FROM z);  -- => (1)
SELECT DATE_PART(epoch, t), COUNT(t) FROM z GROUP BY t;  -- => (1893456000, 2)

-- case: a constant keeps its nanoseconds, and a table refuses them []
SELECT TO_CHAR(DATEADD(ns, 5, '2031-06-10 01:02:03.987654321'::TIMESTAMP_TZ), 'FF9'), TO_CHAR(TO_TIMESTAMP(1000000007, 9), 'FF');
-- => (987654326, 000000007)
CREATE TABLE t (at_ts TIMESTAMP, short TIMESTAMP(6));
INSERT INTO t (at_ts) VALUES ('2031-06-10 01:02:03.000000100');  -- => error 999001: nanoseconds
INSERT INTO t (at_ts) SELECT $1 FROM VALUES ('2031-06-10 01:02:03.000000100');  -- => error 999001: nanoseconds
INSERT INTO t VALUES ('9999-12-31 23:59:59.999999999', '2031-06-10 01:02:03.000001900');
SELECT short >= '2031-06-10 01:02:03.000001001', short >= '2031-06-10 01:02:03.000001' FROM t;  -- => (false, true)

-- case: times that were read sort between the commits of one instant []
CREATE TABLE l (n INT) CHANGE_TRACKING = TRUE;
SET a = CURRENT_TIMESTAMP(); INSERT INTO l VALUES (1); SET b = CURRENT_TIMESTAMP(); INSERT INTO l VALUES (2);
SELECT n FROM l CHANGES (INFORMATION => DEFAULT) AT (TIMESTAMP => $a) END (TIMESTAMP => $b);  -- => (1)
SELECT n FROM l CHANGES (INFORMATION => DEFAULT) AT (TIMESTAMP => $b) END (TIMESTAMP => CURRENT_TIMESTAMP());  -- => (2)
-- advance 1m
CREATE TABLE marks AS SELECT CURRENT_TIMESTAMP() AS t; INSERT INTO l VALUES (3);
SET w = (SELECT t FROM marks);
SELECT n FROM l CHANGES (INFORMATION => DEFAULT) AT (TIMESTAMP => $w);  -- => (3)

-- case: interval types []
SELECT '2030-01-01 08:00:00.5'::TIMESTAMP + INTERVAL '1 01:01:01.25' DAY TO SECOND, '2030-01-03'::DATE - INTERVAL '2 days';
-- => (2030-01-02 09:01:01.750000, 2030-01-01)
SELECT ('2030-03-05 01:02:03'::TIMESTAMP - '2030-03-01 11:00:00'::TIMESTAMP)::INTERVAL DAY(2) TO SECOND(2)::VARCHAR;
-- => (+3 14:02:03.00)
CREATE TABLE t (m INTERVAL YEAR(2) TO MONTH, h INTERVAL HOUR(2) TO SECOND(0));
INSERT INTO t VALUES ('12-5', '00:10:00'), ('-0-3', '1:00:00');
SELECT m::VARCHAR, YEAR(m), MONTH(m), h > INTERVAL '20' MINUTE, HOUR(h * 7) FROM t;
-- => (+12-05, 12, 5, false, 1) (-0-03, 0, -3, true, 7)
SELECT MINUTE(SUM(h)), MINUTE(AVG(h)) FROM t;  -- => (10, 35)
INSERT INTO t (m) VALUES ('100-0');  -- => error: out of representable range
SELECT m + h FROM t;  -- => error 1044

-- case: structured types []
SELECT [1, '2']::ARRAY(NUMBER)[1] + 1, {'a': 1, 'b': 'x'}::OBJECT(a NUMBER, b VARCHAR):b;  -- => (3, x)
SELECT {'a': 1}::OBJECT(b NUMBER);  -- => error 220000
CREATE TABLE t (m MAP(NUMBER, VARCHAR), a ARRAY(VARCHAR));
INSERT INTO t SELECT {'1': 'x'}::MAP(NUMBER, VARCHAR), ['p', 'q']::ARRAY(VARCHAR);
SELECT MAP_KEYS(m), MAP_CONTAINS_KEY(1, m), MAP_INSERT(m, 2, 'y')[2], MAP_SIZE(MAP_DELETE(m, 1)), MAP_CAT(m, m)[1] FROM t;
-- => ([1], true, y, 0, x)
SELECT value FROM t, LATERAL FLATTEN(a);  -- => (p) (q)

-- case: XML []
CREATE TABLE x AS SELECT PARSE_XML('<a id="1"><b>2</b><b k="v">t &amp; u</b><c/></a>') AS v;
SELECT TYPEOF(v), v:"@id", XMLGET(v, 'b', 1):"$"::STRING, TO_JSON(XMLGET(v, 'b')) FROM x;  -- => (XML, 1, t & u, {"$":2,"@":"b"})
SELECT TO_XML(v) FROM x;  -- => (<a id="1"><b>2</b><b k="v">t &amp; u</b><c></c></a>)
SELECT f.value:"@"::STRING FROM x, LATERAL FLATTEN(v:"$") f;  -- => (b) (b) (c)
SELECT CHECK_XML('<a>') IS NULL, CHECK_XML('<a/>');  -- => (false, NULL)
SELECT PARSE_XML('<!DOCTYPE a [<!ENTITY e "x">]><a>&e;</a>');  -- => error: Error parsing XML

-- case: encryption, compression and functions on BINARY []
SELECT TO_VARCHAR(DECRYPT(ENCRYPT('hi', 'p'), 'p'), 'utf-8'), TRY_DECRYPT(ENCRYPT('hi', 'p'), 'q');  -- => (hi, NULL)
SELECT HEX_ENCODE(ENCRYPT_RAW(X'00112233445566778899AABBCCDDEEFF', X'000102030405060708090A0B0C0D0E0F', NULL, NULL,
  'AES-ECB/pad:none'):ciphertext::BINARY);  -- => (69C4E0D86A7B0430D8CDB78070B4C55A)
SELECT DECOMPRESS_STRING(COMPRESS('abc', $1), $1) FROM VALUES ('zlib(1)'), ('snappy'), ('zstd'), ('bz2');
-- => (abc) (abc) (abc) (abc)
SELECT HEX_ENCODE(LPAD(X'AB', 3, X'01')), CHARINDEX(X'BC', X'ABCD'), HEX_ENCODE(BITOR(X'01', X'1000', 'LEFT'));
-- => (0101AB, 0, 1001)
SELECT BASE64_ENCODE(X'FBFF', 0, '$%'), SOUNDEX_P123('Pfeil'), SOUNDEX('Pfeil'), PARSE_IP('10.0.0.7/24', 'INET'):ipv4_range_end;
-- => ($%8=, P140, P400, 167772415)

-- case: states of estimates, REDUCE and events []
CREATE TABLE t AS SELECT $1::INT AS n FROM VALUES (1), (2), (2), (5);
SELECT HLL_ESTIMATE(HLL_IMPORT(HLL_EXPORT(HLL_ACCUMULATE(n)))), APPROX_TOP_K(n),
  APPROX_PERCENTILE_ESTIMATE(APPROX_PERCENTILE_ACCUMULATE(n), 0.5), BITMAP_COUNT(BITMAP_CONSTRUCT_AGG(BITMAP_BIT_POSITION(n)))
FROM t;  -- => (3, [[2,2]], 2.0, 3)
SELECT REDUCE([1, 2, 3], 0, (a INT, v INT) -> a + v), REDUCE([1, 2], [], (a, v) -> ARRAY_PREPEND(a, v));  -- => (6, [2,1])
SELECT n, CONDITIONAL_TRUE_EVENT(LAG(n) OVER (ORDER BY n) > 1) OVER (ORDER BY n) FROM t WHERE n > 1;  -- => (2, 0) (2, 1) (5, 2)
INSERT OVERWRITE INTO t AS o USING (SELECT 2 AS k) d DELETING WHERE (o.n IN (SELECT k FROM d)) (n) SELECT k + 10 FROM d;
SELECT n FROM t;  -- => (1) (5) (12)
SELECT n, LEVEL FROM t CONNECT BY n = PRIOR n + 4;  -- => (1, 1) (5, 1) (12, 1) (5, 2)
SELECT n FROM t CONNECT BY n = PRIOR n;  -- => error 100189

-- case: an incremental refresh fails once its base is replaced without change tracking [X-DYN-2]
CREATE TABLE t AS SELECT 1 AS n;
CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh REFRESH_MODE = INCREMENTAL AS SELECT n FROM t;
CREATE OR REPLACE TABLE t AS SELECT 2 AS n;
ALTER DYNAMIC TABLE d REFRESH;  -- => error 91930
ALTER TABLE t SET CHANGE_TRACKING = TRUE; ALTER DYNAMIC TABLE d REFRESH;
SELECT n FROM d;  -- => (2)

-- case: a dynamic table without a scheduler refreshes only when told to []
CREATE TABLE t AS SELECT 1 AS n;
CREATE DYNAMIC TABLE d SCHEDULER = 'DISABLE' WAREHOUSE = wh AS SELECT n FROM t;
CREATE DYNAMIC TABLE e TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT n FROM d;
INSERT INTO t VALUES (2);  -- advance 5m
SELECT n FROM e;  -- => (1)
ALTER DYNAMIC TABLE d REFRESH;  -- advance 1m
SELECT n FROM e;  -- => (1) (2)

-- case: CHECK constraints hold for every kind of write []
CREATE TABLE t (n INT CHECK (n > 0), low INT, CONSTRAINT ordered CHECK (low <= n));
INSERT INTO t VALUES (2, 1), (NULL, 1);
INSERT INTO t VALUES (0, NULL);  -- => error 1185: n > 0
UPDATE t SET low = 3;  -- => error 1185: ORDERED
MERGE INTO t USING (SELECT 7 AS k) ON n = k WHEN NOT MATCHED THEN INSERT VALUES (k, 8);  -- => error 1185
CREATE TABLE u (n INT CHECK (n > 5)) AS SELECT n FROM t;  -- => error 1185
CREATE STAGE box; COPY INTO @box FROM (SELECT * FROM VALUES (4, 5), (6, 5));
COPY INTO t FROM @box ON_ERROR = CONTINUE;
SELECT n FROM t;  -- => (2) (NULL) (6)
ALTER TABLE t ADD CHECK (n > 2);  -- => error: ENABLE VALIDATE
ALTER TABLE t ADD CONSTRAINT large CHECK (n > 2) ENABLE NOVALIDATE;
INSERT INTO t VALUES (2, 1);  -- => error 1185: LARGE
ALTER TABLE t DROP COLUMN low;  -- => error: cannot drop
ALTER TABLE t DROP CONSTRAINT large; INSERT INTO t VALUES (2, 1);
SELECT check_clause FROM information_schema.check_constraints;  -- => (n > 0) (low <= n)

-- case: INFORMATION_SCHEMA describes identities, keys and the last write []
CREATE TABLE p (id INT IDENTITY (5, 2) PRIMARY KEY, s VARCHAR(3));
CREATE TABLE c (p INT CONSTRAINT to_p REFERENCES p);
SELECT identity_start, numeric_precision_radix, character_octet_length FROM information_schema.columns WHERE table_name = 'P';
-- => (5, 10, NULL) (NULL, NULL, 12)
SHOW IMPORTED KEYS IN TABLE c;
SELECT "pk_table_name", "pk_column_name", "fk_name" FROM SHOWN;  -- => (P, ID, TO_P)
-- advance 1m
INSERT INTO p (s) VALUES ('a');
SELECT table_name, last_altered > created FROM information_schema.tables WHERE table_schema = CURRENT_SCHEMA();  -- => (P, true) (C, false)

-- case: a VARIANT keeps nanoseconds []
CREATE TABLE t AS SELECT TO_VARIANT('20:57:01.123456789'::TIME) AS v;
SELECT TYPEOF(v), v = TO_VARIANT('20:57:01.123456788'::TIME), v::TIME(3) FROM t;  -- => (TIME, false, 20:57:01.123000)

-- case: the longest alternative wins, and capitals are never half made []
SELECT REGEXP_SUBSTR('Mrs X', 'Mr|Mrs'), REGEXP_REPLACE('abc ab', 'a|ab|abc', '-'), UPPER('oﬃce');  -- => (Mrs, - -, OFFICE)
SELECT UPPER($1) FROM VALUES ('oﬃce');  -- => error 999001

-- case: a function in Snowflake Scripting []
CREATE FUNCTION steps(n INT) RETURNS VARCHAR LANGUAGE SQL AS $$
DECLARE s VARCHAR DEFAULT ''; BEGIN FOR i IN 1 TO n DO s := s || LPAD(LOWER(i), 2, '0'); END FOR; RETURN s;
EXCEPTION WHEN OTHER THEN RETURN 'none'; END $$;
CREATE TABLE t AS SELECT steps($1) AS s FROM VALUES (1), (3);
SELECT s FROM t;  -- => (01) (010203)
CREATE FUNCTION writes() RETURNS INT AS $$ BEGIN DELETE FROM t; RETURN 1; END $$;  -- => error: cannot run SQL

-- case: a table from the schema of staged files, and the errors of a load []
CREATE STAGE box; CREATE FILE FORMAT headed PARSE_HEADER = TRUE; CREATE FILE FORMAT docs TYPE = JSON;
COPY INTO @box/c/ FROM (SELECT $1 n, $2 d, $3 s FROM VALUES ('1.5', '2030-01-02', 'x'), ('120', NULL, '7')) HEADER = TRUE;
CREATE TABLE t USING TEMPLATE (SELECT ARRAY_AGG(OBJECT_CONSTRUCT(*)) WITHIN GROUP (ORDER BY order_id)
  FROM TABLE(INFER_SCHEMA(LOCATION => '@box/c/', FILE_FORMAT => 'headed')));
DESCRIBE TABLE t; SELECT "name", "type" FROM SHOWN;  -- => (N, NUMBER(4,1)) (D, DATE) (S, VARCHAR(16777216))
COPY INTO @box/j/ FROM (SELECT {'a': TRUE, 'b': [1], 't': '2030-01-02 03:04:05'}) FILE_FORMAT = docs;
SELECT column_name, type FROM TABLE(INFER_SCHEMA(LOCATION => '@box/j/', FILE_FORMAT => 'docs', IGNORE_CASE => TRUE));
-- => (A, BOOLEAN) (B, ARRAY) (T, TIMESTAMP_NTZ)
COPY INTO t FROM @box/c/ ON_ERROR = CONTINUE;
SELECT line, rejected_record FROM TABLE(VALIDATE(t, JOB_ID => '_last'));  -- => (1, N,D,S)

-- case: rarer forms of query []
CREATE TABLE a AS SELECT $1 AS n, $2 AS s FROM VALUES (1, 'x'), (2, NULL), (3, 'z');
CREATE TABLE b AS SELECT 1 AS n;
SELECT * FROM b, a WHERE a.n = b.n(+);  -- => (1, 1, x) (NULL, 2, NULL) (NULL, 3, z)
SELECT n, NTH_VALUE(n, 1) FROM LAST OVER (ORDER BY n), INTERPOLATE_FFILL(s) OVER (ORDER BY n), INTERPOLATE_BFILL(s) OVER (ORDER BY n)
FROM a;  -- => (1, 3, x, x) (2, 3, x, z) (3, 3, z, z)
SELECT * FROM a PIVOT (SUM(n) AS total, COUNT(n) AS seen FOR s IN ('x', 'z'));  -- => (1, 1, 3, 1)
SELECT * FROM TABLE(TO_QUERY('SELECT s FROM a WHERE n = :k', k => '3'));  -- => (z)
SELECT TO_CHAR(1234.5, 'FM9.00EEEE'), TO_CHAR(0.0996, 'FM9.0EE'), TO_NUMBER('1.2E+03', '9.9EEEE');  -- => (1.23E+03, 1.0E-1, 1200)
SELECT SUM(n) OVER w FROM a WINDOW w AS (ORDER BY n);  -- => error 999001
SELECT * FROM a RESAMPLE (USING n INCREMENT BY 1);  -- => error 999001

-- case: a table evolves with the files that it loads []
CREATE STAGE box; CREATE TABLE t (id INT, old INT NOT NULL) ENABLE_SCHEMA_EVOLUTION = TRUE;
COPY INTO @box FROM (SELECT {'id': 1, 'day': '2030-01-02'}) FILE_FORMAT = (TYPE = JSON);
COPY INTO t FROM @box FILE_FORMAT = (TYPE = JSON) MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE;
SELECT id, old, day + 1 FROM t;  -- => (1, NULL, 2030-01-03)

-- case: words that are types elsewhere, and spaces that a format does not need []
SELECT * FROM VALUES (1, 2) AS map (a, b);  -- => (1, 2)
SELECT TO_TIMESTAMP('2030-01-01 1:02PM+01:00', 'YYYY-MM-DD HH12:MI AM TZH:TZM');  -- => (2030-01-01 13:02:00)
SELECT CONVERT_TIMEZONE('utc', 'ASIA/TOKYO', '2030-01-01 01:00'), CONVERT_TIMEZONE('UTC', 'UTC', CURRENT_TIMESTAMP()) IS NULL;
-- => (2030-01-01 10:00:00, false)

-- Types, casts and scalar functions. Most expected values are the examples in Snowflake's reference.

-- case: arithmetic has Snowflake's precision and scale []
SELECT 2 / 7, 10.1 / 2.1, 10.001 / .001, 10.01 * 1.1;  -- => (0.285714, 4.8095238, 10001.000000000, 11.011)
CREATE TABLE t (i INT, n NUMBER(10, 2), f FLOAT);
INSERT INTO t VALUES (2, 1.005, 2.5);
SELECT i / 3, n * n, n + i, -7 % i, f / i, '5' + i FROM t;  -- => (0.666667, 1.0201, 3.01, -1, 1.25, 7)
SELECT 99999999999999999999999999999999999997 + i, 12345678901234567890123456789 / i FROM t;
-- => (99999999999999999999999999999999999999, 6172839450617283945061728394.500000)
SELECT 99999999999999999999999999999999999998 + i FROM t;  -- => error 100046
SELECT SYSTEM$TYPEOF(1), SYSTEM$TYPEOF(1e10), SYSTEM$TYPEOF(12.3), SYSTEM$TYPEOF('every' || 'body');
-- => (NUMBER(1,0)[SB1], NUMBER(11,0)[SB8], NUMBER(3,1)[SB1], VARCHAR(9)[LOB])

-- case: dividing by zero fails, but only in a row that needs the result []
SELECT 1 / 0;  -- => error 100051: Division by zero
SELECT column1::FLOAT / 0 FROM VALUES (1);  -- => error 100051
SELECT MOD(1, column1) FROM VALUES (0);  -- => error 100051
SELECT IFF(column1 = 0, NULL, 1 / column1), DIV0(1, column1), DIV0NULL(1, NULL) FROM VALUES (0), (2);
-- => (NULL, 0.000000, 0.000000) (0.500000, 0.500000, 0.000000)
SELECT IFF(FALSE, 1 / 0, 2), CASE WHEN FALSE THEN 'x'::INT END;  -- => (2.000000, NULL)

-- case: halves round away from zero []
SELECT ROUND(2.5), ROUND(-2.5), ROUND(2.5, 0, 'HALF_TO_EVEN'), ROUND(2.5::FLOAT), ROUND(135.135, -2);
-- => (3, -3, 2, 3.0, 100)
SELECT column1::INT, column1::FLOAT::INT, column1::VARCHAR::INT FROM VALUES (2.5), (-0.5);  -- => (3, 3, 3) (-1, -1, -1)
SELECT CEIL(-975.975, 1), FLOOR(-975.975), TRUNC(-975.975, 2), ABS(-1.5), SIGN(-1.5);  -- => (-975.9, -976, -975.97, 1.5, -1)
SELECT TO_VARCHAR(LOG(3, 4)), 5.000::FLOAT::VARCHAR, POWER(2, 3), BITXOR(5, 1);  -- => (1.261859507, 5, 8.0, 4)

-- case: a bad cast is Snowflake's error, and TRY_ gives NULL []
SELECT 'abc'::INT;  -- => error 100038: Numeric value 'abc' is not recognized
SELECT column1::INT FROM VALUES ('1_0');  -- => error 100038
SELECT ''::FLOAT;  -- => error 100038
SELECT '2019/01/02'::DATE;  -- => error 100040: Date '2019/01/02' is not recognized
SELECT '2019-02-30'::TIMESTAMP;  -- => error 100035
SELECT 'maybe'::BOOLEAN;  -- => error 100037
SELECT 'abc'::VARCHAR(2);  -- => error 100078: too long
SELECT 12.3::FLOAT::NUMBER(3, 2);  -- => error 100046
SELECT CURRENT_DATE::INT;  -- => error 1007
SELECT TRY_CAST('x' AS INT), TRY_TO_NUMBER('1.25', 10, 1), TRY_TO_DATE('x'), TRY_TO_BOOLEAN('on'), TRY_CAST('abc' AS CHAR);
-- => (NULL, 1.3, NULL, true, NULL)
SELECT TRY_CAST(1.5 AS INT);  -- => error 1065

-- case: strings, numbers and dates are coerced where they meet []
SELECT 17 || '76', COALESCE('17', 1), '1.0' = 1, TRUE || '', '2024-01-31'::DATE = '2024-01-31';  -- => (1776, 17, true, true, true)
SELECT COALESCE(column1, 1) FROM VALUES ('17');  -- => (17.00000)
SELECT COALESCE('foo', 1);  -- => error 100038
SELECT CURRENT_DATE = 1;  -- => error 1790
SELECT CURRENT_TIMESTAMP + 1;  -- => error 1044: Invalid argument types for function '+'

-- case: NULL spreads through CONCAT and GREATEST []
SELECT CONCAT('a', NULL), CONCAT_WS('-', 'a', NULL), GREATEST(1, NULL), GREATEST_IGNORE_NULLS(1, NULL), LEAST(2, 1.5);
-- => (NULL, NULL, NULL, 1, 1.5)
SELECT DECODE(NULL, 1, 'a', NULL, 'b'), NVL2(NULL, 1, 2), NULLIF(1, 1), ZEROIFNULL(NULL), EQUAL_NULL(NULL, NULL), 1 IN (2, NULL);
-- => (b, 2, NULL, 0, true, NULL)

-- case: string functions []
SELECT SUBSTR('abcde', 0, 2), SUBSTR('abcde', -2), LEFT('abc', -1) = '', RIGHT('abc', 2), LPAD(5, 3, '0'), RPAD('abc', 2);
-- => (ab, de, true, bc, 005, ab)
SELECT SPLIT_PART('a.b.c', '.', -1), SPLIT_PART('a.b', '.', 0), SPLIT_PART('a', '.', 3) = '', STRTOK('a..b', '.', 2);
-- => (c, a, true, b)
SELECT INITCAP('tHE quick-fox'), TRANSLATE('abc', 'ab', 'x'), INSERT('abc', 2, 1, 'XY'), CHARINDEX('an', 'banana', 3), REPLACE('aba', 'a');
-- => (The Quick-Fox, xc, aXYc, 4, b)
SELECT TRIM('*a*', '*'), LENGTH(TRIM('\ta ')), LENGTH('é'), OCTET_LENGTH('é'), '\d\x41', EDITDISTANCE('kitten', 'sitting');
-- => (a, 2, 1, 2, dA, 3)
SELECT 'a_' LIKE 'a!_' ESCAPE '!', 'ab' LIKE 'a!_' ESCAPE '!', 'AB' ILIKE ANY ('x', 'a%'), 'ab' LIKE ALL ('a%', 'x');
-- => (true, false, true, false)
SELECT MD5('Snowflake'), SHA1('Snowflake'), BASE64_ENCODE('Snowflake'), HEX_DECODE_STRING('536E6F77'), TRY_HEX_DECODE_STRING('x');
-- => (edf1439075a83a447fb8b630ddc9c8de, fda76b0bcc1e87cf259b1d1e3271d76f590fb5dd, U25vd2ZsYWtl, Snow, NULL)
SELECT UUID_STRING('fe971b24-9572-4005-b22f-351e9c09274d', 'foo'), HASH(10) = HASH(10.0::FLOAT), HASH(NULL) IS NULL;
-- => (dc0b6f65-fca6-5b4b-9d37-ccc3fde1f3e2, true, false)

-- case: regular expressions match the whole string in RLIKE []
SELECT 'abc' RLIKE 'b', 'abc' REGEXP '.b.', REGEXP_LIKE('ABC', 'a.*', 'i'), REGEXP_COUNT('a1b22', '[[:digit:]]+');
-- => (false, true, true, 2)
SELECT REGEXP_SUBSTR('the best, the worst', 'the\\W+(\\w+)', 1, 2, 'e'), REGEXP_SUBSTR('a', 'b'), REGEXP_INSTR('a1b2', '\\d', 1, 2);
-- => (worst, NULL, 4)
SELECT REGEXP_REPLACE('a b c', '(\\w) (\\w)', '\\2 \\1'), REGEXP_REPLACE('aaa', 'a', 'b', 1, 2), REGEXP_REPLACE('a1b2', '[^0-9]');
-- => (b a c, aba, 12)
SELECT REGEXP_LIKE('a', '(');  -- => error 100048

-- case: number formats []
SELECT TO_CHAR(column1, '">"$99.0"<"'), TO_CHAR(column1, '">"B9,999.0"<"'), TO_CHAR(column1, 'TME'), TO_CHAR(column1, 'S0XXX')
  FROM VALUES (-12.391), (0.01), (3987);
-- => (>-$12.4<, >   -12.4<, -1.2391E1, -000C) (>  $0.0<, >      .0<, 1E-2, +0000) (> $##.#<, > 3,987.0<, 3.987E3, +0F93)
SELECT TO_CHAR(-7, 'MI99'), TO_CHAR(12, '99S'), TO_CHAR(-7, 'FM99'), TO_CHAR(5, 'FM000');  -- => (- 7, 12+, -7, 005)
SELECT TO_NUMBER('$3,741.72', '$9,999.99', 6, 2), TO_NUMBER('ae5', 'XXX'), TRY_TO_NUMBER('1234', '99');  -- => (3741.72, 2789, NULL)
SELECT TO_CHAR(1, 'FX9.9');  -- => error 999001

-- case: dates to text and back []
SELECT TO_VARCHAR('2024-04-05 01:02:03'::TIMESTAMP, 'mm/dd/yyyy, hh24:mi hours'), TO_CHAR('03-April-2024'::DATE, 'DY DD MON YY');
-- => (04/05/2024, 01:02 hours, Wed 03 Apr 24)
SELECT '2024-04-05 01:02:03'::TIMESTAMP::VARCHAR, '2024-04-05T01:02:03Z'::TIMESTAMP_LTZ::VARCHAR, '4:01 PM'::TIME;
-- => (2024-04-05 01:02:03.000, 2024-04-04 18:02:03.000 -0700, 16:01:00)
SELECT TO_DATE('05/10/2024', 'DD/MM/YYYY'), '05/10/2024'::DATE, TO_DATE('20240510', 'YYYYMMDD'), TO_DATE('69', 'YY');
-- => (2024-10-05, 2024-05-10, 2024-05-10, 2069-01-01)
SELECT TO_DATE('2024-05-10', 'DD/MM/YYYY');  -- => error: Can't parse '2024-05-10' as date with format 'DD/MM/YYYY'
SELECT TO_TIMESTAMP(1000000000, 3), TO_TIMESTAMP('31536000000'), 0::TIMESTAMP_NTZ, PARSE_JSON(0)::TIMESTAMP_NTZ;
-- => (1970-01-12 13:46:40, 1971-01-01 00:00:00, 1970-01-01 00:00:00, 1969-12-31 16:00:00)
SELECT '2024-01-01 00:00:00.789'::TIMESTAMP(0);  -- => (2024-01-01 00:00:00)

-- case: date arithmetic []
CREATE TABLE t AS SELECT '2024-01-31'::DATE d, '2016-01-01 01:59:59'::TIMESTAMP ts;
SELECT DATEADD(month, 1, d), DATEADD('hour', 2, d), d + 1, d - '2023-12-31'::DATE, ADD_MONTHS('2016-02-29'::DATE, 1) FROM t;
-- => (2024-02-29, 2024-01-31 02:00:00, 2024-02-01, 31, 2016-03-31)
SELECT DATEDIFF(hour, ts, '2016-01-01 02:00:00'), DATEDIFF(year, '2015-12-31', ts), ts - INTERVAL '1 day, 2 hours' FROM t;
-- => (1, 1, 2015-12-30 23:59:59)
SELECT DATE_TRUNC(quarter, d), DATE_TRUNC('week', d), LAST_DAY(d, 'year'), NEXT_DAY(d, 'Friday'), TIME_SLICE(ts, 15, 'minute') FROM t;
-- => (2024-01-01, 2024-01-29, 2024-12-31, 2024-02-02, 2016-01-01 01:45:00)
SELECT DAYNAME(d), MONTHNAME(d), DAYOFWEEK(d), WEEK(ts), YEAROFWEEK(ts), EXTRACT(epoch_second FROM ts), DATE_FROM_PARTS(2004, 0, 0) FROM t;
-- => (Wed, Jan, 3, 53, 2015, 1451613599, 2003-11-30)
SELECT DATEADD(fortnight, 1, d) FROM t;  -- => error 2151

-- case: a session's parameters change the next run of the same text []
CREATE TABLE t AS SELECT '2024-01-31'::DATE d;
SELECT DATE_TRUNC(week, d), d::VARCHAR, '2024-01-01'::TIMESTAMP_LTZ FROM t;  -- => (2024-01-29, 2024-01-31, 2024-01-01 00:00:00-08:00)
ALTER SESSION SET WEEK_START = 7, DATE_OUTPUT_FORMAT = 'DD-MON-YYYY', TIMEZONE = 'UTC';
SELECT DATE_TRUNC(week, d), d::VARCHAR, '2024-01-01'::TIMESTAMP_LTZ FROM t;  -- => (2024-01-28, 31-Jan-2024, 2024-01-01 00:00:00+00:00)

-- case: TIMESTAMP_TZ keeps its offset, and compares by its instant []
CREATE TABLE t (z TIMESTAMP_TZ, l TIMESTAMP_LTZ, n TIMESTAMP_NTZ);
INSERT INTO t SELECT $1, $1, $1 FROM VALUES ('2024-03-10 12:00:00 +05:30');
SELECT * FROM t;  -- => (2024-03-10 12:00:00+05:30, 2024-03-09 22:30:00-08:00, 2024-03-10 12:00:00)
SELECT z = l, z = '2024-03-10 06:30:00Z', HOUR(z), z::DATE, l::DATE, n > l FROM t;  -- => (true, true, 12, 2024-03-10, 2024-03-09, true)
SELECT CONVERT_TIMEZONE('UTC', l)::TIMESTAMP_NTZ, CONVERT_TIMEZONE('Asia/Tokyo', 'UTC', n) FROM t;
-- => (2024-03-10 06:30:00, 2024-03-10 03:00:00)
SELECT DATEADD(day, 1, l), DATEADD(hour, 24, l) FROM t;  -- => (2024-03-10 22:30:00-07:00, 2024-03-10 23:30:00-07:00)
SELECT CONVERT_TIMEZONE('Mars/Olympus', l) FROM t;  -- => error: Unknown timezone

-- case: the last second of the year 9999 works in every kind of timestamp []
CREATE TABLE t AS SELECT $1::TIMESTAMP_LTZ l, $1::TIMESTAMP_TZ z FROM VALUES ('9999-12-31 23:59:59');
SELECT l, z = l, DATEADD(second, -1, z), TO_VARIANT(l)::DATE FROM t;
-- => (9999-12-31 23:59:59-08:00, true, 9999-12-31 23:59:58-08:00, 9999-12-31)

-- case: the clock is the account's, also in views and defaults []
CREATE TABLE t (n INT, at_time TIMESTAMP_NTZ DEFAULT CURRENT_TIMESTAMP());
CREATE VIEW v AS SELECT CURRENT_TIMESTAMP AS now;
INSERT INTO t (n) VALUES (1);
-- advance 90m
SELECT DATEDIFF(minute, at_time, now), SYSDATE() = CONVERT_TIMEZONE('UTC', now)::TIMESTAMP_NTZ, CURRENT_DATE = now::DATE FROM t, v;
-- => (90, true, true)

-- case: a random value is one value, however often its row uses it []
CREATE TABLE t AS SELECT SEQ4() n, UNIFORM(1, 3, RANDOM()) r, r * 10 AS tens, UUID_STRING() u FROM TABLE(GENERATOR(ROWCOUNT => 300));
SELECT MIN(n), MAX(n), MIN(r), MAX(r), COUNT_IF(tens = r * 10), COUNT(DISTINCT u) FROM t;  -- => (0, 299, 1, 3, 300, 300)
SELECT COUNT(*) FROM t WHERE u RLIKE '[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}';  -- => (300)
SELECT COUNT(DISTINCT id) FROM (SELECT UUID_STRING() id, COUNT(*) FROM t GROUP BY r);  -- => (3)
SELECT RANDOM() = RANDOM(), RANDOM(1) = RANDOM(1);  -- => (false, true)

-- case: TIMESTAMP_TYPE_MAPPING decides what a plain TIMESTAMP is []
ALTER SESSION SET TIMESTAMP_TYPE_MAPPING = 'TIMESTAMP_TZ';
CREATE TABLE t (a TIMESTAMP, b TIMESTAMP WITHOUT TIME ZONE);
INSERT INTO t SELECT $1, $1 FROM VALUES ('2024-01-01 10:00 +01:00');
SELECT *, b::TIMESTAMP FROM t;  -- => (2024-01-01 10:00:00+01:00, 2024-01-01 10:00:00, 2024-01-01 10:00:00-08:00)

-- case: a misspelt function is the user's mistake, and one that Snowflake has is the emulator's gap
SELECT UPPPER('a');          -- => error 2140: Unknown function UPPPER
SELECT ST_MAKEPOINT(1, 2);   -- => error 999001

-- case: VALUES takes only what Snowflake computes while compiling
CREATE TABLE t (v VARIANT, s STRING);
INSERT INTO t (v) VALUES (PARSE_JSON('1'));       -- => error 2014: in VALUES clause
INSERT INTO t (s) VALUES (UPPER(UUID_STRING()));  -- => error 2014
SELECT * FROM VALUES ({'a': 1});                  -- => error 2014
MERGE INTO t USING (SELECT 1) ON FALSE WHEN NOT MATCHED THEN INSERT (v) VALUES (PARSE_JSON('1'));  -- => (1)

-- case: capitals and dates that need care
SELECT UPPER('Straße'), TRY_CAST('2027-02-29' AS DATE), YEAR(TRY_CAST('2027-02-28' AS DATE));
-- => (STRASSE, NULL, 2027)
SELECT TRY_CAST('yes' AS BOOLEAN), TRY_CAST('so' AS BOOLEAN), TRY_CAST('abc' AS VARCHAR(2));
-- => (true, NULL, NULL)

-- case: a hyphen after a class begins no range, and undocumented escapes are unsupported
SELECT REGEXP_REPLACE('a-b.c!', '[\\w-.]', ''), REGEXP_REPLACE('a-b c', '[[:space:]-a]', '');  -- => (!, bc)
SELECT REGEXP_LIKE('a', '\\p{L}');  -- => error: unsupported
SELECT REGEXP_LIKE('a', '[\\p{L} ]');  -- => error: unsupported

-- Semi-structured values. Most expected values are the examples in Snowflake's reference.

-- case: paths are case-sensitive, and give variants []
CREATE TABLE t AS SELECT PARSE_JSON('{"b": [1, {"x": 2.50}], "a": "q", "two words": true}') v;
SELECT v FROM t;  -- => ({"a": "q","b": [1,{"x": 2.5}],"two words": true})
SELECT v:a, v:a::STRING, v:A, v:b[1].x, v['b'][1].x::NUMBER(5, 2), v:"two words", v:b[9], GET_PATH(v, 'b[0]') FROM t;
-- => ("q", q, NULL, 2.5, 2.50, true, NULL, 1)
SELECT v:a = 'q', v:b[0] = 1, v:b[1].x > 2, v:b[0] + 1, UPPER(v:a), v:b::STRING FROM t;  -- => (true, true, true, 2.0, Q, [1,{"x":2.5}])
SELECT v:a::INT FROM t;  -- => error 100071: Failed to cast variant value "q" to FIXED
SELECT column1:a FROM VALUES ('{}');  -- => error 1044: Invalid argument types for function 'GET'

-- case: JSON's null is not SQL's []
CREATE TABLE t AS SELECT PARSE_JSON('{"n": null}') v;
SELECT v:n, v:n IS NULL, v:n::STRING, v:missing IS NULL, IS_NULL_VALUE(v:n), TYPEOF(v:n), STRIP_NULL_VALUE(v:n) FROM t;
-- => (null, false, NULL, true, true, NULL_VALUE, NULL)
SELECT OBJECT_CONSTRUCT('a', NULL, 'b', v:n, NULL, 1), OBJECT_CONSTRUCT_KEEP_NULL('a', NULL), ARRAY_CONSTRUCT(NULL, v:n) FROM t;
-- => ({"b": null}, {"a": null}, [undefined,null])

-- case: a variant keeps its type and all its digits []
SELECT TYPEOF(value) FROM TABLE(FLATTEN([1, 1.5, 1::FLOAT, 'a', TRUE, [], {}, CURRENT_DATE, SYSDATE()]));
-- => (INTEGER) (DECIMAL) (DOUBLE) (VARCHAR) (BOOLEAN) (ARRAY) (OBJECT) (DATE) (TIMESTAMP_NTZ)
SELECT PARSE_JSON(column1):n::NUMBER(38, 10) FROM VALUES ('{"n": 12345678901234567890.0123456789}');
-- => (12345678901234567890.0123456789)
SELECT PARSE_JSON('1e2'), TO_JSON({'d': '2024-01-02'::DATE}), AS_INTEGER(PARSE_JSON('"1"')), AS_NUMBER(PARSE_JSON('1.25'), 3, 1);
-- => (1.000000000000000e+02, {"d":"2024-01-02"}, NULL, 1.3)

-- case: PARSE_JSON is as lenient as Snowflake's []
SELECT PARSE_JSON('{ name: {first: \'A "B"\'}, list: [1, ,2,], }'), PARSE_JSON(''), TRY_PARSE_JSON('{');
-- => ({"list": [1,undefined,2,undefined],"name": {"first": "A \"B\""}}, NULL, NULL)
SELECT PARSE_JSON('{"a": 1');  -- => error 100069: Error parsing JSON
SELECT PARSE_JSON('{"a": 1, "a": 2}');  -- => error 100069: duplicate object attribute "a"

-- case: variants are equal and ordered by value []
CREATE TABLE t AS SELECT PARSE_JSON($1) v FROM VALUES ('10'), ('9'), ('-1.5'), ('{"a":1,"b":2}'), ('{"b": 2, "a": 1.0}');
SELECT COUNT(DISTINCT v), COUNT(*) FROM t;  -- => (4, 5)
SELECT ARRAY_AGG(v) WITHIN GROUP (ORDER BY v), MAX(v) FROM t WHERE NOT IS_OBJECT(v);  -- => ([-1.5,9,10], 10)

-- case: a string is not a variant until it is parsed []
CREATE TABLE t (v VARIANT, s STRING, o OBJECT);
INSERT INTO t (v) VALUES ('{}');  -- => error 2023: expecting VARIANT but got VARCHAR(2) for column V
INSERT INTO t (s) SELECT [1];  -- => error 2023
INSERT INTO t (o) SELECT PARSE_JSON('[1]');  -- => error 100071
INSERT INTO t SELECT 1, PARSE_JSON('"a"'), PARSE_JSON('{}');
SELECT * FROM t;  -- => (1, a, {})

-- case: FLATTEN []
SELECT path, index, value FROM TABLE(FLATTEN(INPUT => PARSE_JSON('[1, ,77]')));  -- => ([0], 0, 1) ([2], 2, 77)
SELECT path, this FROM TABLE(FLATTEN(INPUT => PARSE_JSON('{"a":1, "b":[77,88]}'), PATH => 'b'));  -- => (b[0], [77,88]) (b[1], [77,88])
SELECT seq, key, value, this FROM TABLE(FLATTEN(INPUT => PARSE_JSON('[]'), OUTER => TRUE));  -- => (1, NULL, NULL, [])
SELECT key, path FROM TABLE(FLATTEN(PARSE_JSON('{"b":[77], "c": {"d":"X"}}'), RECURSIVE => TRUE, MODE => 'OBJECT'));
-- => (b, b) (c, c) (d, c.d)
CREATE TABLE t AS SELECT $1 id, PARSE_JSON($2) v FROM VALUES (1, '[{"x": [1, 2]}, {"x": [3]}]'), (2, NULL);
SELECT id, a.index, b.value FROM t, LATERAL FLATTEN(v) a, LATERAL FLATTEN(INPUT => a.value:x) b;  -- => (1, 0, 1) (1, 0, 2) (1, 1, 3)
SELECT id, COUNT(value) FROM t, TABLE(FLATTEN(v, OUTER => TRUE)) GROUP BY id;  -- => (1, 2) (2, 0)
SELECT * FROM TABLE(FLATTEN('[1]'));  -- => error 1007
SELECT index, value FROM (SELECT 'a,b' s), LATERAL SPLIT_TO_TABLE(s, ',');  -- => (1, a) (2, b)

-- case: functions on objects and arrays []
SELECT OBJECT_CONSTRUCT(*) FROM (SELECT 1 a, 'x' "b", NULL c);  -- => ({"A": 1,"b": "x"})
SELECT OBJECT_INSERT({'a': 1}, 'a', 2, TRUE), OBJECT_DELETE({'a': 1, 'b': 2}, 'a'), OBJECT_KEYS({'b': 1, 'a': 2});
-- => ({"a": 2}, {"b": 2}, ["a","b"])
SELECT OBJECT_INSERT({'a': 1}, 'a', 2);  -- => error 100103: Duplicate field key 'a'
SELECT ARRAY_SIZE([1, 2]), ARRAY_CONTAINS(2, [1, 2]), ARRAY_POSITION(2, [1, 2]), ARRAY_SLICE([0, 1, 2], -2, 3), ARRAY_TO_STRING([1, NULL, 'a'], '-');
-- => (2, true, 1, [1,2], 1--a)
SELECT ARRAY_EXCEPT(['a', 'a', 'b'], ['a']), ARRAY_SORT([2, NULL, 10, 1]), ARRAY_GENERATE_RANGE(5, 0, -2), TO_ARRAY(1);
-- => (["a","b"], [1,2,10,undefined], [5,3,1], [1])
SELECT FILTER([1, 2, 3], x -> x > 1), TRANSFORM([{'n': 1}], x -> x:n::INT * 2), FILTER(NULL, x -> TRUE);  -- => ([2,3], [2], NULL)
SELECT OBJECT_AGG($1, $2), ARRAY_AGG($2) WITHIN GROUP (ORDER BY $1 DESC) FROM VALUES ('a', 1), ('b', 2), ('c', NULL);
-- => ({"a": 1,"b": 2}, [2,1])

-- case: URLs, and a left join to FLATTEN
SELECT u:host::STRING, u:port::STRING, u:path::STRING, u:parameters.a::STRING, IS_NULL_VALUE(u:fragment)
FROM (SELECT PARSE_URL('http://shop.example:81/cart/x?a=1') AS u);  -- => (shop.example, 81, cart/x, 1, true)
SELECT PARSE_URL('shop.example');  -- => error 100139
SELECT t.n, f.value FROM (SELECT 1 AS n, [] AS a) t LEFT JOIN LATERAL FLATTEN(t.a, OUTER => TRUE) f;  -- => (1, NULL)
SELECT t.n FROM (SELECT 1 AS n, [] AS a) t LEFT JOIN LATERAL FLATTEN(t.a) f;  -- => error 999001

-- case: a variant is compared with a number by all its digits []
CREATE TABLE t AS SELECT $1 id, PARSE_JSON($2) v FROM VALUES (1, '0.00000000000001'), (2, '-1e-20'), (3, '0'),
  (4, '0.1234567890123456789'), (5, '1e30'), (6, '"0.0"'), (7, 'null'), (8, '-2.04');
SELECT id FROM t WHERE v > 0;  -- => (1) (4) (5)
DELETE FROM t WHERE id = 5;
SELECT id FROM t WHERE v IN (0, 0.123456789012, -2);  -- => (3) (6)
SELECT id FROM t WHERE v = 0.1234567890123456789;  -- => (4)
SELECT id FROM t WHERE v BETWEEN -2.1 AND -2.0;  -- => (8)
SELECT PARSE_JSON('1.24') IN (PARSE_JSON('1.23'), 1), PARSE_JSON('1e-20') = 0;  -- => (false, false)
SELECT PARSE_JSON('1e300') > 0;  -- => error 999001: unsupported

-- case: variants are ordered by all their digits []
CREATE TABLE t AS SELECT $1 id, PARSE_JSON($2) v FROM VALUES (1, '-inf'), (2, '-9007199254740993'),
  (3, '-9007199254740992'), (4, '-1.25'), (5, '-1.2e0'), (6, '0'), (7, '0.1234567890123456788'),
  (8, '0.1234567890123456789'), (9, '1e300'), (10, 'NaN');
SELECT COUNT(*) FROM t a JOIN t b ON (a.v < b.v) = (a.id < b.id) AND (a.v = b.v) = (a.id = b.id);  -- => (100)

-- case: variants that are equal are one group, however they were written []
CREATE TABLE t AS SELECT PARSE_JSON($1) v FROM VALUES ('{"a": 1}'), ('{"a": 1e0}'), ('{"a": "1"}'), ('{}');
SELECT v:a::INT, COUNT(*) FROM t GROUP BY v:a;  -- => (1, 2) (1, 1) (NULL, 1)
SELECT COUNT(*) FROM (SELECT DISTINCT v:a FROM t);  -- => (3)
SELECT COUNT(*) FROM (SELECT v:a FROM t MINUS SELECT 1::VARIANT);  -- => (2)
SELECT 1::VARIANT, COUNT(*) FROM t GROUP BY 1;  -- => (1, 4)
SELECT ARRAY_SIZE(ARRAY_AGG(DISTINCT v:a)) FROM t;  -- => (2)
SELECT COUNT(*), GROUPING(v:a) FROM t GROUP BY ROLLUP(v:a);  -- => (2, 0) (1, 0) (1, 0) (4, 1)

-- case: a parsed constant is what a column would hold []
SELECT PARSE_JSON('1.10')::STRING, PARSE_JSON('100.0')::STRING, PARSE_JSON('-0.0')::STRING;  -- => (1.1, 100, 0)
SELECT TYPEOF(PARSE_JSON($$[{"\u0000":["UNDEFINED",""]},]$$)[0]);  -- => (OBJECT)

-- case: a number in a variant is no date or time []
SELECT PARSE_JSON('20240304')::DATE;  -- => error 100071: Failed to cast variant value 20240304 to DATE
SELECT TO_VARIANT('10:00'::TIME)::TIMESTAMP;  -- => error 100071
SELECT PARSE_JSON('"86400"')::DATE;  -- => (1970-01-02)

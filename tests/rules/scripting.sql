-- case: a block is no transaction [T-DDL-2 T-CTX-2]
CREATE TABLE t (n INT);
CREATE TASK loose AS BEGIN INSERT INTO t VALUES (1); SELECT 1 / 0; END;
CREATE TASK wrapped AS BEGIN BEGIN TRANSACTION; INSERT INTO t VALUES (2); SELECT 1 / 0; COMMIT; END;
EXECUTE TASK loose; EXECUTE TASK wrapped;  -- settle
SELECT n FROM t;  -- => (1)
SELECT name, state FROM HIST;  -- => (LOOSE, FAILED) (WRAPPED, FAILED)

-- case: variables have types and scopes [T-DDL-2]
BEGIN NULL; END;  -- => (NULL)
DECLARE margin NUMBER(38, 2) DEFAULT 0.0; BEGIN LET cost NUMBER(38, 2) := 100; margin := 110 - cost; RETURN margin; END;
-- => (10.00)
BEGIN LET x := 12.5; RETURN x; END;  -- => (12.5)
BEGIN LET n INT := 0; n := 5 / 2; RETURN n; END;  -- => (3)
DECLARE day DATE; n := -2; BEGIN day := '2027-03-05'; RETURN DATEADD(day, n, day)::DATE || '/' || n::STRING; END;
-- => (2027-03-03/-2)
DECLARE x INT := 1; BEGIN DECLARE x INT := x + 1; BEGIN x := x * 10; END; RETURN x; END;  -- => (1)
BEGIN LET "mixed" := 'it''s \\'; RETURN (SELECT :"mixed" || '!'); END;  -- => (it's \!)
BEGIN LET n INT; RETURN CASE WHEN n IS NULL THEN 'unset' END; END;  -- => (unset)
BEGIN x := 1; EXCEPTION WHEN OTHER THEN RETURN 'caught'; END;  -- => error 904: invalid identifier 'X'
BEGIN LET n INT := 0; n := 'many'; END;  -- => error: Uncaught exception of type 'EXPRESSION_ERROR'

-- case: statements bind variables with a colon [T-DDL-2]
CREATE TABLE t (n INT, s STRING);
DECLARE n INT := 7; name STRING := 't'; s STRING;
BEGIN
  INSERT INTO IDENTIFIER(:name) VALUES (:n, ':n'), (:n + 1, 'b');
  SELECT n, s INTO :n, :s FROM t WHERE n > :n;
  RETURN s || n || (SELECT MIN(s) FROM t);
END;  -- => (b8:n)
BEGIN LET m := 1; INSERT INTO t (n) VALUES (m); END;  -- => error 904: invalid identifier 'M'
DECLARE n INT := 1; BEGIN SELECT n INTO n FROM t WHERE FALSE; RETURN n; END;  -- => (NULL)
DECLARE n INT; BEGIN SELECT n INTO :n FROM t; END;  -- => error: expects exactly 1 returned row, but got 2
BEGIN UPDATE t SET n = 0; RETURN SQLROWCOUNT || ' ' || SQLFOUND || ' ' || SQLNOTFOUND; END;  -- => (2 true false)
BEGIN UPDATE t SET n = 0; SELECT 1; RETURN SQLROWCOUNT; END;  -- => (NULL)
BEGIN SELECT * FROM t; RETURN ACTIVITY_COUNT; END;  -- => (2)
BEGIN
  SELECT 41 AS a;
  LET id := UPPER('x') || SQLID;
  RETURN (SELECT a + 1 FROM TABLE(RESULT_SCAN(LAST_QUERY_ID()))) || (id = 'X' || LAST_QUERY_ID());
END;  -- => (42true)

-- case: branches [T-DDL-2]
BEGIN LET n := 2; IF (n = 1) THEN RETURN 'a'; ELSEIF (n = NULL) THEN RETURN 'b'; ELSE RETURN 'c'; END IF; END;
-- => (c)
BEGIN LET s := 'y'; CASE (s) WHEN 'x' THEN RETURN 1; WHEN 'y' THEN RETURN 2; END CASE; END;  -- => (2)
BEGIN CASE WHEN CASE WHEN 1 > 2 THEN TRUE ELSE FALSE END THEN RETURN 1; ELSE RETURN 2; END; END;  -- => (2)
BEGIN IF (NOT EXISTS (SELECT 1 WHERE FALSE)) THEN RETURN 'none'; END IF; END;  -- => (none)

-- case: loops [T-DDL-2]
DECLARE s := ''; BEGIN FOR i IN REVERSE 1 TO 3 DO s := s || i; END FOR; FOR i IN 2 TO 1 LOOP s := 'x'; END LOOP; RETURN s; END;
-- => (321)
DECLARE n := 0; BEGIN WHILE (n < 5) DO n := n + 2; END WHILE; REPEAT n := n * 10; UNTIL (TRUE) END REPEAT; RETURN n; END;
-- => (60)
DECLARE s := '';
BEGIN
  FOR i IN 1 TO 9 DO
    LET j := 0;
    LOOP
      j := j + 1;
      IF (j = 2) THEN CONTINUE; END IF;
      IF (i = 3) THEN BREAK rounds; END IF;
      IF (j > 3) THEN ITERATE rounds; END IF;
      s := s || i || j || '.';
    END LOOP;
    s := 'unreached';
  END FOR rounds;
  RETURN s;
END;  -- => (11.13.21.23.)

-- case: cursors and result sets [T-DDL-2]
CREATE TABLE t (id INT, price NUMBER(12, 2)); INSERT INTO t VALUES (1, 11.11), (2, 22.22);
DECLARE total NUMBER(12, 2) := 0; c CURSOR FOR SELECT price FROM t;
BEGIN FOR r IN c DO total := total + r.price; END FOR; FOR r IN c DO total := total + r.price; END FOR; RETURN total; END;
-- => (66.66)
DECLARE a INT; b INT := 9; low := 20; c CURSOR FOR SELECT id, price FROM t WHERE price > ?;
BEGIN OPEN c USING (low); FETCH c INTO a; FETCH c INTO b; CLOSE c; RETURN a || ':' || NVL(b, 0); END;  -- => (2:0)
DECLARE a INT; c CURSOR FOR SELECT id FROM t; BEGIN FETCH c INTO a; END;  -- => error: is not open
DECLARE a INT; c CURSOR FOR SELECT id FROM t; BEGIN OPEN c; FETCH c INTO a; RETURN TABLE(RESULTSET_FROM_CURSOR(c)); END;
-- => (1) (2)
DECLARE rs RESULTSET DEFAULT (SELECT id FROM t); c CURSOR FOR rs; n := 0;
BEGIN DELETE FROM t WHERE id = 1; FOR r IN c DO n := n + r.id; END FOR; FOR r IN rs DO n := n + r."ID"; END FOR; RETURN n; END;
-- => (6)
BEGIN LET q := 'SELECT id + ? FROM t'; LET k := 5; LET rs RESULTSET := (EXECUTE IMMEDIATE :q USING (k)); RETURN TABLE(rs); END;
-- => (7)
BEGIN FOR r IN (SELECT 4 AS n) DO RETURN r.m; END FOR; END;  -- => error 904: R.M

-- case: EXECUTE IMMEDIATE [T-DDL-2]
EXECUTE IMMEDIATE 'SELECT 1; /* SELECT 1 */';  -- => (1)
SET q = 'SELECT 2';
EXECUTE IMMEDIATE $q;  -- => (2)
EXECUTE IMMEDIATE $$ BEGIN EXECUTE IMMEDIATE 'CREATE TABLE t AS ' || $q || ' AS n'; RETURN (SELECT n FROM t); END; $$;  -- => (2)
EXECUTE IMMEDIATE 'SELECT 1; SELECT 2';  -- => error 8
BEGIN CREATE TASK inner_task AS BEGIN SELECT 1; SELECT 2; END; RETURN 'made'; END;  -- => (made)

-- case: exceptions [T-DDL-2]
EXECUTE IMMEDIATE $$
DECLARE late EXCEPTION (-20002, 'Too late.');
BEGIN
    RAISE late;
END $$;  -- => error: Uncaught exception of type 'LATE' on line 4 at position 4 : Too late.
DECLARE e EXCEPTION (-20001, 'no'); BEGIN RAISE e; EXCEPTION WHEN STATEMENT_ERROR OR e THEN RETURN SQLCODE || SQLERRM || SQLSTATE; END;
-- => (-20001noP0001)
BEGIN SELECT 1 / 0; EXCEPTION WHEN EXPRESSION_ERROR THEN RETURN 1; WHEN STATEMENT_ERROR THEN RETURN (SELECT :sqlcode); END;
-- => (100051)
BEGIN LET x := 1 / 0; EXCEPTION WHEN STATEMENT_ERROR THEN RETURN 1; WHEN EXPRESSION_ERROR THEN RETURN 2; END;  -- => (2)
BEGIN SELECT 1 / 0; EXCEPTION WHEN OTHER THEN RAISE; END;
-- => error 100051: Uncaught exception of type 'STATEMENT_ERROR' on line 1 at position 6 : Division by zero
DECLARE x := 1 / 0; BEGIN RETURN 1; EXCEPTION WHEN OTHER THEN RETURN 2; END;  -- => error 100051
DECLARE s := '';
BEGIN
  BEGIN SELECT 1 / 0; s := 'skipped'; EXCEPTION WHEN OTHER THEN s := 'inner'; END;
  BEGIN SELECT 1 / 0; EXCEPTION WHEN OTHER THEN RAISE; END;
EXCEPTION WHEN OTHER THEN RETURN s || ' outer';
END;  -- => (inner outer)
DECLARE e EXCEPTION (-20001, 'outer');
BEGIN DECLARE e EXCEPTION (-20002, 'inner'); BEGIN RAISE e; END; EXCEPTION WHEN e THEN RETURN 1; WHEN OTHER THEN RETURN 2; END;
-- => (2)
DECLARE s := '';
BEGIN
  FOR i IN 1 TO 3 DO
    BEGIN FOR j IN 0 TO 1 DO SELECT 1 / :j; END FOR; EXCEPTION WHEN OTHER THEN s := s || i; BREAK; END;
  END FOR;
  RETURN s;
END;  -- => (1)
DECLARE x INT := 0; failures := 0;
BEGIN FOR i IN 0 TO 5 DO x := 10 / i; END FOR; RETURN x || ' ' || failures;
EXCEPTION WHEN EXPRESSION_ERROR CONTINUE THEN failures := failures + 1;
END;  -- => (2 1)

-- case: asynchronous child jobs [T-DDL-2]
CREATE TABLE t (n INT);
BEGIN
  FOR i IN 1 TO 2 DO ASYNC (INSERT INTO t VALUES (:i)); END FOR;
  AWAIT ALL;
  LET rs RESULTSET := ASYNC (SELECT SUM(n) FROM t);
  AWAIT rs;
  RETURN TABLE(rs);
END;  -- => (3)
DECLARE s := 'launching'; BEGIN ASYNC (SELECT 1 / 0); s := 'awaiting'; AWAIT ALL; EXCEPTION WHEN OTHER THEN RETURN s; END;
-- => (awaiting)

-- case: semi-structured values, and system functions as statements [T-DDL-2]
BEGIN LET what := 'x'; SYSTEM$LOG_INFO('did ' || :what); SYSTEM$LOG('info', what); RETURN what; END;  -- => (x)
BEGIN LET a ARRAY := [1, 2]; a := ARRAY_APPEND(a, 3); LET n := 1; RETURN {'second': a[n], 'n': n}; END;  -- => ({"n": 1,"second": 2})
BEGIN SELECT :nowhere; END;  -- => error: nowhere
BEGIN LET t := '2027-01-02 03:04:05 +0530'::TIMESTAMP_TZ; RETURN TO_CHAR(t, 'HH24:MI TZHTZM'); END;  -- => (03:04 +0530)
BEGIN LET n := 3; LET v := PARSE_JSON('{"n": [7, 8]}'); RETURN v:n[1]::INT + :v:n[0]::INT + n; END;  -- => (18)

-- case: EXECUTE IMMEDIATE takes a branch or a loop without a block
CREATE TABLE t (a INT);
EXECUTE IMMEDIATE 'IF (TRUE) THEN INSERT INTO t VALUES (10); END IF';
EXECUTE IMMEDIATE 'FOR i IN 1 TO 2 DO INSERT INTO t VALUES (:i); END FOR;';
SELECT SUM(a) FROM t;  -- => (13)
EXECUTE IMMEDIATE 'SELECT 1; SELECT 2';  -- => error: statement count

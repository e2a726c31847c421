from contextlib import suppress

import pytest

from flake_orch.errors import SqlError
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.scripting import read_procedure, sql_statements
from flake_orch.sql.syntax.tokens import Cursor


def test_statements_are_listed_in_order_with_their_offsets():
    body = """EXECUTE IMMEDIATE $$
    DECLARE c CURSOR FOR SELECT 1; -- a comment; with a semicolon
    BEGIN
      IF ((SELECT 2) > 1) THEN DELETE FROM t; ELSE LET r RESULTSET := (CALL p(';')); END IF;
      CREATE TASK t AS BEGIN SELECT 3; END;
    EXCEPTION WHEN OTHER THEN ROLLBACK;
    END $$"""
    found = sql_statements(body)
    assert [each.text for each in found] == [
        "SELECT 1",
        "SELECT 2",
        "DELETE FROM t",
        "CALL p(';')",
        "CREATE TASK t AS BEGIN SELECT 3; END",
        "ROLLBACK",
    ]
    assert all(body.startswith(each.text, each.offset) for each in found)


def test_into_is_set_apart():
    [found] = sql_statements("BEGIN SELECT a, b INTO :x, y FROM t; END")
    assert (found.text.split(), found.into) == (["SELECT", "a,", "b", "FROM", "t"], ("X", "Y"))


def test_a_syntax_error_points_at_its_place():
    body = "BEGIN WHILE (TRUE) DO SELECT 1; END FOR; END"
    with pytest.raises(SqlError, match="expected WHILE") as caught:
        sql_statements(body)
    assert caught.value.offset == body.index("FOR")


def test_a_damaged_block_gives_only_syntax_errors():
    words = """DECLARE c CURSOR FOR SELECT 1 ; e EXCEPTION ( -20001 , 'x' ) ; BEGIN LET r RESULTSET :=
        ( EXECUTE IMMEDIATE q USING ( a ) ) ; FOR i IN 1 TO 2 DO CASE ( i ) WHEN 1 THEN BREAK ; END ;
        END FOR ; REPEAT SELECT 1 INTO : a ; UNTIL ( CASE WHEN a THEN b END ) END REPEAT ;
        CREATE TASK t AS BEGIN NULL ; END ; RETURN TABLE ( r ) ; EXCEPTION WHEN e THEN RAISE ; END"""
    pieces = words.split()
    assert len(sql_statements(words)) == 3
    for index in range(len(pieces)):
        for kept in (pieces[:index], pieces[:index] + pieces[index + 1 :]):
            with suppress(SqlError):
                sql_statements(" ".join(kept))


def test_a_procedure():
    text = """CREATE PROCEDURE s.p(a NUMBER(5, 2), b STRING DEFAULT 'x,y') RETURNS TABLE (n INT)
        LANGUAGE PYTHON PACKAGES = ('a', 'b'), HANDLER = 'run' EXECUTE AS CALLER AS $$pass$$"""
    cursor = Cursor(text)
    found = read_procedure(cursor, read_header(cursor).name)
    assert [each[:3] for each in found.parameters] == [("A", "NUMBER(5, 2)", None), ("B", "STRING", "'x,y'")]
    assert (found.language, found.execute_as, found.settings["HANDLER"]) == ("PYTHON", "CALLER", "run")
    assert text[found.body_offset :] == found.body + "$$"

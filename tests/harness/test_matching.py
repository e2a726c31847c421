import pytest

from flake_orch.files.load import loads
from flake_orch.harness.play.matching import is_part_of, match_sql, match_step, role_of, writes_in

BLOCK = """BEGIN BEGIN TRANSACTION; DELETE FROM t; INSERT INTO t SELECT n FROM s; COMMIT;
EXCEPTION WHEN OTHER THEN ROLLBACK; INSERT INTO errors VALUES (1); END"""
PROJECT = loads(f"""
CREATE TASK stage_load AS INSERT INTO dst SELECT a.n FROM src a WHERE n = 'x';
CREATE TASK load AS INSERT INTO dst SELECT a.n FROM src a WHERE n = 'X';
CREATE TASK t_1st AS CALL p(1);
CREATE TASK swap AS {BLOCK};
""")


@pytest.mark.parametrize(
    ("step", "task"),
    [("d.stage.load", "STAGE_LOAD"), ("d.other.load", "LOAD"), ("d.1st", "T_1ST"), ("d.nothing", None)],
)
def test_a_step_is_matched_by_as_much_of_its_id_as_fits(step, task):
    found = match_step(PROJECT, step)
    assert (found and found.name) == task


@pytest.mark.parametrize(
    ("text", "task"),
    [
        (
            "USE SCHEMA s; insert into d.s.\"DST\" -- rows\nselect n from d.s.src AS a where a.n='x';",
            "STAGE_LOAD",
        ),
        ("INSERT INTO dst SELECT a.n FROM src a WHERE n = 'X'", "LOAD"),
        ("INSERT INTO dst SELECT DISTINCT a.n FROM src a WHERE n = 'X'", None),
        ("call d.s.p( 1 )", "T_1ST"),
        ("COMMIT", None),
    ],
)
def test_sql_is_matched_whatever_its_layout_and_qualifiers(text, task):
    found = match_sql(PROJECT, text)
    assert (found and found.name) == task


def test_a_part_is_a_whole_statement_and_only_sure_writes_count():
    assert is_part_of("delete from d.s.t", BLOCK)
    assert not is_part_of("INSERT INTO t SELECT n", BLOCK)
    assert writes_in(BLOCK) == 2


@pytest.mark.parametrize(
    ("text", "role"),
    [
        ("select system$stream_has_data('s')", "setting"),
        ("ALTER SESSION UNSET timezone; SHOW TABLES", "setting"),
        ("SELECT 'SYSTEM$STREAM_HAS_DATA'", "read"),
        (
            "WITH p AS PROCEDURE () RETURNS INT LANGUAGE SQL AS $$ BEGIN DELETE FROM t; END $$ CALL p()",
            "write",
        ),
        ("nonsense '", "write"),
    ],
)
def test_roles(text, role):
    assert role_of(text) == role

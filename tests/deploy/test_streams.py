"""No deployment resets a stream, or misses a broken one."""

from datetime import timedelta

import pytest
from snowflake.connector.errors import OperationalError

from flake_orch import deploy
from flake_orch.deploy import Risk
from flake_orch.errors import FlakeOrchError, Refused
from tests.support.deploying import PIPELINE, RESUME, STARTED

pytestmark = pytest.mark.usefixtures("least_privilege")

ON_VIEW = """CREATE TABLE raw (id INT); CREATE VIEW inner_v AS SELECT id FROM raw;
CREATE VIEW v AS SELECT id FROM inner_v WHERE id > 0; CREATE STREAM changes ON VIEW v;"""
PENDING = "SELECT id FROM changes ORDER BY id"


def stream_with(clause):
    return PIPELINE.replace("ON TABLE raw", clause)


def test_a_comment_edit_keeps_the_offset_and_stops_nothing(served_site, sql):
    served_site.apply(PIPELINE + RESUME)
    sql("INSERT INTO raw (id) VALUES (1)")
    plan = served_site.apply(stream_with("ON TABLE raw COMMENT = 'it''s; new'"))
    assert [step.sql for step in plan.steps] == ["ALTER STREAM LAB.S.CHANGES SET COMMENT = 'it''s; new'"]
    assert sql(PENDING) == [(1,)]


@pytest.mark.parametrize(
    "option", ["SHOW_INITIAL_ROWS = TRUE", "AT (OFFSET => -60)", "AT (STREAM => 'changes')"]
)
def test_creation_only_options_are_no_difference(site, option):
    site.apply(PIPELINE)
    assert site.plan(stream_with(f"ON TABLE raw {option}")).steps == ()


@pytest.mark.parametrize(
    "files",
    [
        ON_VIEW,
        "CREATE TABLE t (a INT); CREATE STREAM x ON TABLE t APPEND_ONLY = TRUE SHOW_INITIAL_ROWS = TRUE",
        "CREATE STAGE public.files DIRECTORY = (ENABLE = TRUE); CREATE STREAM x ON STAGE public.files",
        """CREATE TABLE t (a INT);
        CREATE DYNAMIC TABLE d TARGET_LAG = '1 minute' WAREHOUSE = wh AS SELECT a FROM t;
        CREATE STREAM x ON DYNAMIC TABLE d""",
    ],
    ids=["view", "table", "stage", "dynamic table"],
)
@pytest.mark.usefixtures("administrator")
def test_every_kind_of_source_settles(site, files):
    assert site.apply(files).pending


def test_a_new_mode_keeps_the_offset_and_the_grants(served_site, sql):
    served_site.apply(PIPELINE + RESUME)
    sql("CREATE ROLE reader; GRANT SELECT ON STREAM changes TO ROLE reader; INSERT INTO raw (id) VALUES (1)")
    served_site.apply(stream_with("ON TABLE raw APPEND_ONLY = TRUE"))
    assert sql(PENDING) == [(1,)]
    assert served_site.states() == STARTED
    assert any("READER" in row for row in sql("SHOW GRANTS ON STREAM changes"))


@pytest.mark.parametrize("then", ["; DELETE FROM raw", "SHOW_INITIAL_ROWS = TRUE"])
@pytest.mark.usefixtures("administrator")
def test_a_new_mode_that_would_hide_pending_changes_is_refused(site, sql, then):
    sql(f"CREATE TABLE raw (id INT); INSERT INTO raw VALUES (1); CREATE STREAM changes ON TABLE raw {then}")
    (refusal,) = site.plan("CREATE STREAM changes ON TABLE raw APPEND_ONLY = TRUE").refusals
    assert "hides 1 of its changes" in refusal


def test_a_new_source_needs_consent_for_that_very_stream(site, sql):
    site.apply(PIPELINE + "CREATE STREAM other ON TABLE raw;" + RESUME)
    sql("INSERT INTO raw (id) VALUES (1), (2), (3)")
    moved = stream_with("ON TABLE landed") + "CREATE STREAM other ON TABLE raw;"
    site.connection.sent.clear()
    for consent in ((), ("other",)):
        with pytest.raises(Refused, match=r"3 pending changes.*drain.*--discard-stream LAB\.S\.CHANGES"):
            deploy.apply(site.connection, site.plan(moved, discard_streams=consent))
    assert site.connection.writes == []
    plan = site.apply(moved, discard_streams=["Changes"])
    assert [step.pending for step in plan.steps if step.risk is Risk.UNRECOVERABLE] == [3]
    assert (sql(PENDING), sql("SELECT count(*) FROM other")) == ([], [(3,)])


def test_rows_that_arrive_after_a_stream_was_drained_stop_the_apply(site, sql):
    site.apply(PIPELINE + RESUME)
    assert site.plan(stream_with("ON TABLE landed")).refusals  # empty now, but not for long
    plan = site.plan(stream_with("ON TABLE landed"), discard_streams=["changes"])
    sql("INSERT INTO raw (id) VALUES (1)")
    with pytest.raises(deploy.ApplyFailed, match="have arrived since") as failure:
        deploy.apply(site.connection, plan)
    assert (failure.value.exit_code, sql(PENDING), site.states()) == (4, [(1,)], STARTED)


def test_a_stale_stream_is_reported_and_recreated_only_by_name(account, site, sql):
    site.apply(PIPELINE)
    sql("INSERT INTO raw (id) VALUES (1)")
    account.advance(timedelta(days=13))
    assert any("goes stale at 2027-03-15" in note for note in site.plan(PIPELINE).notes)
    account.advance(timedelta(days=2))
    (refusal,) = site.plan(PIPELINE).refusals
    assert "is stale" in refusal
    site.apply(PIPELINE, discard_streams=["changes"])
    assert sql(PENDING) == []


def test_a_streamed_table_is_never_replaced_and_no_seed_runs(site, sql):
    site.apply(PIPELINE + "INSERT INTO raw (id) VALUES (9);")
    sql("INSERT INTO raw (id) VALUES (1)")
    plan = site.apply(
        PIPELINE.replace("(id INT, note VARCHAR(10))", "(id TEXT, note VARCHAR(20), added DATE)")
    )
    assert [step.reason for step in plan.steps if "table" in step.object] == [
        "widen column NOTE",
        "add column ADDED",
    ]
    assert any("column ID of table LAB.S.RAW stays NUMBER(38,0)" in note for note in plan.notes)
    assert sql("SELECT id, added FROM changes") == [(1, None)]


@pytest.mark.parametrize("edit", [("id > 0", "id > 1"), ("id FROM raw", "id + 1 AS id FROM raw")])
@pytest.mark.usefixtures("administrator")
def test_replacing_a_view_under_a_stream_is_refused(site, sql, edit):
    site.apply(ON_VIEW)
    sql("CREATE DATABASE far; CREATE STREAM remote ON VIEW lab.s.v; USE lab.s; INSERT INTO raw VALUES (5)")
    edited = ON_VIEW.replace(*edit)
    assert (
        "FAR.PUBLIC.REMOTE has 1 pending change" in site.plan(edited, discard_streams=["changes"]).refusals[0]
    )
    site.apply(edited, discard_streams=["changes", "remote"])
    sql("INSERT INTO raw VALUES (7)")
    assert len(sql(PENDING)) == 1


def test_a_views_comment_changes_without_breaking_its_stream(site, sql):
    site.apply(ON_VIEW)
    sql("INSERT INTO raw VALUES (5)")
    site.apply(ON_VIEW.replace("VIEW v AS SELECT id", "VIEW v COMMENT = 'new' AS -- why\n select \"ID\""))
    assert sql(PENDING) == [(5,)]


@pytest.mark.parametrize("source", ["changes", "over_it"])
def test_a_table_made_from_a_stream_is_refused(site, source):
    site.apply(PIPELINE)
    files = (
        f"{PIPELINE} CREATE VIEW over_it AS SELECT id FROM changes; CREATE TABLE c AS SELECT * FROM {source};"
    )
    assert "would consume stream LAB.S.CHANGES" in site.plan(files, discard_streams=["changes"]).refusals[0]


def test_a_failed_read_never_means_absent(site):
    files = PIPELINE + ON_VIEW.replace("raw", "more").replace("changes", "watch") + RESUME
    site.apply(files)
    site.connection.sent.clear()
    site.plan(files)
    for failing in list(site.connection.sent):

        def fail(sql, failing=failing):
            if sql == failing:
                raise OperationalError("503 Service Unavailable")

        site.connection.before = fail
        with pytest.raises(FlakeOrchError, match="503"):
            site.plan(files)


def test_a_run_under_way_ends_before_its_stream_is_touched(account, site, sql):
    files = PIPELINE.replace("AS SELECT 1", "AS SELECT SYSTEM$WAIT(120)")
    site.apply(files + RESUME)
    sql("INSERT INTO raw (id) VALUES (1)")
    account.advance(timedelta(minutes=11))
    plan = site.plan(files.replace("ON TABLE raw", "ON TABLE raw APPEND_ONLY = TRUE"))
    with pytest.raises(deploy.ApplyFailed, match="still under way"):
        deploy.apply(site.connection, plan, timeout=0)
    assert site.states() == STARTED
    landed = []
    site.connection.after = lambda sent: "TASK_GRAPHS" in sent and account.advance(timedelta(seconds=40))
    site.connection.before = lambda sent: (
        "REPLACE STREAM" in sent and landed.extend(sql("SELECT * FROM landed"))
    )
    deploy.apply(site.connection, plan)
    assert (landed, sql(PENDING)) == ([(1,)], [])


def test_a_renamed_table_is_not_made_anew(site, sql):
    site.apply(PIPELINE)
    files = PIPELINE + "ALTER TABLE landed RENAME TO between_names; ALTER TABLE between_names RENAME TO kept;"
    (refusal,) = site.plan(files).refusals
    sql(refusal.partition("First run: ")[2])
    assert not site.apply(files).pending


def test_a_table_that_would_consume_a_stream_through_functions_is_refused(site):
    files = f"""{PIPELINE} CREATE FUNCTION top() RETURNS INT AS 'SELECT MAX(id) FROM changes';
        CREATE FUNCTION above() RETURNS INT AS 'top() + 1'; CREATE TABLE t AS SELECT above() AS id"""
    assert "would consume stream LAB.S.CHANGES" in site.plan(files).refusals[0]


def test_a_function_is_created_updated_and_pruned(site, sql):
    files = PIPELINE + "CREATE FUNCTION f(a NUMBER(5, 2), b STRING) RETURNS TEXT COMMENT = 'c' AS 'b || 1';"
    site.apply(files)
    site.apply(files.replace("|| 1", "|| 2"))
    assert sql("SELECT f(1, 'x')") == [("x2",)]
    site.apply(PIPELINE, prune=True)
    assert sql("SHOW USER FUNCTIONS") == []


THROUGH_A_CALL = (
    PIPELINE.replace("INSERT INTO landed (id) SELECT id FROM changes", "CALL land()").replace(
        "WHEN SYSTEM$STREAM_HAS_DATA('changes')", ""
    )
    + "CREATE PROCEDURE land() RETURNS INT AS $$ BEGIN INSERT INTO landed SELECT id FROM changes; END $$;"
)
RENAMED = PIPELINE.replace("changes", "fresh")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PIPELINE, RENAMED),
        (PIPELINE, RENAMED.replace("ON TABLE raw", "ON TABLE raw APPEND_ONLY = TRUE")),
        (PIPELINE, RENAMED.replace("ON TABLE raw", "ON TABLE raw COMMENT = 'new'")),
        (PIPELINE, RENAMED + "CREATE STREAM changes ON TABLE raw;"),
        (THROUGH_A_CALL, THROUGH_A_CALL.replace("changes", "fresh")),
    ],
    ids=["renamed", "another mode", "a comment", "the old one stays", "through a call"],
)
def test_a_reader_that_moves_to_a_new_stream_misses_nothing(account, site, sql, before, after):
    site.apply(before + RESUME)
    sql("INSERT INTO raw (id) VALUES (1)")
    site.apply(after)
    sent = site.connection.writes
    assert sent.index("ALTER TASK LAB.S.ROOT SUSPEND") < [each[:13] for each in sent].index("CREATE STREAM")
    sql("INSERT INTO raw (id) VALUES (2)")
    account.advance(timedelta(minutes=11))
    assert sql("SELECT id FROM landed ORDER BY id") == [(1,), (2,)]


def test_a_clone_has_its_originals_changes_and_a_mere_neighbour_has_none(site, sql):
    site.apply(PIPELINE)
    sql("INSERT INTO raw (id) VALUES (1)")
    site.apply(RENAMED)
    site.apply(RENAMED + "CREATE STREAM twin CLONE fresh; CREATE STREAM neighbour ON TABLE raw;")
    assert (sql("SELECT id FROM twin"), sql("SELECT id FROM neighbour")) == ([(1,)], [])


def test_one_stream_in_place_of_two_takes_a_choice(site, sql):
    table = "CREATE TABLE raw (id INT);"
    site.apply(table + "CREATE STREAM a ON TABLE raw; CREATE STREAM b ON TABLE raw;")
    sql("INSERT INTO raw VALUES (1); CREATE TABLE drained AS SELECT id FROM a")
    merged = table + "CREATE STREAM changes ON TABLE raw;"
    assert "takes the place of LAB.S.A, LAB.S.B" in site.plan(merged).refusals[0]
    site.apply(merged, discard_streams=["a"])
    assert sql(PENDING) == [(1,)]


@pytest.mark.usefixtures("administrator")
def test_a_table_is_not_filled_from_a_stream_behind_a_live_function(site, sql):
    site.apply(PIPELINE)
    sql("CREATE FUNCTION peek() RETURNS TABLE (id INT) AS 'SELECT id FROM lab.s.changes'")
    files = PIPELINE + "CREATE VIEW v AS SELECT id FROM TABLE(peek()); CREATE TABLE t AS SELECT id FROM v;"
    assert "would consume stream LAB.S.CHANGES" in site.plan(files).refusals[0]


def test_a_renamed_column_is_not_taken_for_a_match(site, sql):
    site.apply(PIPELINE)
    files = PIPELINE + "ALTER TABLE raw RENAME COLUMN note TO remark;"
    (refusal,) = site.plan(files).refusals
    sql(refusal.partition("First run: ")[2])
    assert (site.plan(files).refusals, site.plan(files).steps) == ((), ())


@pytest.mark.parametrize(
    ("query", "breaks"),
    [
        ("SELECT * FROM raw", True),
        ("SELECT r.* FROM lab.s.raw r JOIN other o ON r.id = o.n", True),
        ("WITH c AS (SELECT * FROM raw) SELECT * FROM c UNION ALL SELECT n FROM other", True),
        ("SELECT * FROM whole", True),
        ("SELECT o.*, r.id * 2 AS twice FROM raw r JOIN other o ON r.id = o.n", False),
        ("SELECT * FROM (SELECT id FROM (SELECT * FROM raw))", False),
    ],
)
def test_a_new_column_breaks_a_view_that_selects_them_all(site, tmp_path, query, breaks):
    files = f"""CREATE TABLE raw (id INT); CREATE TABLE other (n INT);
    {"CREATE VIEW whole AS SELECT * FROM raw;" * ("whole" in query)}
    CREATE VIEW v AS {query}; CREATE STREAM changes ON VIEW v;"""
    site.apply(files)
    assert bool(site.plan(files.replace("(id INT)", "(id INT, more INT)")).refusals) is breaks
    (script := tmp_path / "V2.sql").write_text("ALTER TABLE lab.s.raw ADD COLUMN more INT")
    assert deploy.guard(script, site.connection).verdict == ("refused" if breaks else "passed")


@pytest.mark.usefixtures("administrator")
def test_a_view_that_selects_all_is_renewed_with_its_table(site, sql):
    files = "CREATE TABLE raw (id INT); CREATE VIEW v AS SELECT * FROM raw;"
    site.apply(files)
    sql("CREATE VIEW by_hand AS SELECT * FROM raw; CREATE STREAM theirs ON VIEW by_hand")
    wider = files.replace("id INT", "id INT, more INT")
    assert "LAB.S.THEIRS breaks" in site.plan(wider).refusals[0]
    plan = site.apply(wider, discard_streams=["theirs"])
    assert [step.object for step in plan.steps] == ["table LAB.S.RAW", "view LAB.S.V"]
    assert "view LAB.S.BY_HAND selects *" in plan.notes[0]


def test_changes_that_no_task_will_read_are_pointed_out(site, sql):
    site.apply(PIPELINE)
    sql("INSERT INTO raw (id) VALUES (1), (2)")
    elsewhere = RENAMED.replace("ON TABLE raw", "ON TABLE landed")
    assert "stream LAB.S.CHANGES, so what is pending in it (2)" in " ".join(site.plan(elsewhere).notes)
    assert "pending in it" not in " ".join(site.plan(RENAMED).notes)

"""After any edit, each change reaches its target once and in the right columns, or the edit is refused."""

from datetime import timedelta

import pytest

import flake_orch
from flake_orch import deploy
from flake_orch.errors import Refused
from flake_orch.model import Name
from flake_orch.warehouse.fit import require_fit
from flake_orch.warehouse.ownership import read_ownership
from tests.support.deploying import PIPELINE, RESUME, STARTED, Site

V1 = """CREATE TABLE src (id INT, v INT); CREATE TABLE dst (id INT, v INT);
CREATE STREAM st ON TABLE src APPEND_ONLY = TRUE;
CREATE TASK t WAREHOUSE = w SCHEDULE = '1 MINUTE' AS INSERT INTO dst SELECT id, v FROM st;
ALTER TASK t RESUME;"""
STREAM = V1.replace(" st ", " st2 ").replace(" st;", " st2;")
BOTH = STREAM.replace("TASK t ", "TASK t2 ")
INITIAL = "APPEND_ONLY = TRUE SHOW_INITIAL_ROWS = TRUE"
OTHER = "CREATE TASK other SCHEDULE = '1 HOUR' AS SELECT 9; ALTER TASK other RESUME;"


def silent(files):
    return files.partition("ALTER TASK")[0]


@pytest.mark.parametrize("prune", [False, True], ids=["kept", "pruned"])
@pytest.mark.parametrize(
    "versions",
    [
        (V1, STREAM, V1),
        (V1, BOTH, V1),
        (V1, silent(BOTH), silent(V1)),
        (V1, V1.replace("TASK t ", "TASK t2 "), STREAM),
        [each.replace("APPEND_ONLY = TRUE", INITIAL) for each in (V1, STREAM, V1)],
        (V1, STREAM, STREAM.replace("st2", "st3"), V1),
        (V1, STREAM + "CREATE STREAM st ON TABLE src APPEND_ONLY = TRUE;", V1),
    ],
    ids=["stream", "with its task", "no RESUME", "task", "initial rows", "twice", "the old one stays"],
)
def test_renaming_and_reverting_delivers_each_row_once(account, site, sql, versions, prune):
    for n, files in enumerate(versions):
        site.apply(files, prune=prune)
        sql(f"INSERT INTO src VALUES ({2 * n}, 0)")
        account.advance(timedelta(minutes=2))
        sql(f"INSERT INTO src VALUES ({2 * n + 1}, 0)")  # pending at the next apply
    account.advance(timedelta(minutes=2))
    assert sql("SELECT id FROM dst ORDER BY id") == [(n,) for n in range(2 * len(versions))]
    assert sum(site.states().values()) == 1


def test_a_rename_that_was_never_recorded_is_reverted_safely(account, site, sql):
    sql(STREAM + "CREATE STREAM st ON TABLE src APPEND_ONLY = TRUE; INSERT INTO src VALUES (1, 0)")
    account.advance(timedelta(minutes=2))
    site.apply(V1)
    account.advance(timedelta(minutes=2))
    assert sql("SELECT id FROM dst") == [(1,)]


def test_initial_rows_are_delivered_to_a_new_target(account, site, sql):
    site.apply(V1)
    sql("INSERT INTO src VALUES (1, 0)")
    account.advance(timedelta(minutes=2))
    site.apply(STREAM.replace("dst", "rebuilt").replace("APPEND_ONLY = TRUE", INITIAL))
    account.advance(timedelta(minutes=2))
    assert sql("SELECT id FROM rebuilt") == [(1,)]


def test_a_move_to_a_stream_on_a_view_takes_draining(account, site, sql):
    site.apply(V1)
    sql("INSERT INTO src VALUES (1, 0)")
    on_view = STREAM.replace("CREATE STREAM", "CREATE VIEW vw AS SELECT id, v FROM src; CREATE STREAM")
    on_view = on_view.replace("TABLE src APPEND_ONLY = TRUE", f"VIEW vw {INITIAL}")
    assert "LAB.S.ST has 1 pending change" in site.plan(on_view).refusals[0]
    account.advance(timedelta(minutes=2))
    site.apply(on_view, discard_streams=["st"])
    sql("INSERT INTO src VALUES (2, 0)")
    account.advance(timedelta(minutes=2))
    assert sql("SELECT id FROM dst ORDER BY id") == [(1,), (2,)]
    assert site.plan(V1).refusals


def test_a_task_cannot_join_a_stream_at_another_offset(site):
    second = "CREATE STREAM b ON TABLE src; CREATE TASK u AS INSERT INTO dst SELECT -id, v FROM b;"
    site.apply(V1 + second)
    assert "at another offset" in site.plan(V1.replace("FROM st", "FROM b") + second).refusals[0]


@pytest.mark.parametrize(
    ("columns", "body", "refused"),
    [
        ("id INT, x INT, v INT", "INSERT INTO dst SELECT id, 5, v FROM st", True),
        ("v INT, id INT", "INSERT INTO dst SELECT v, id FROM st", True),
        ("id INT", "INSERT INTO dst SELECT id FROM st", True),
        ("id INT, w INT", "INSERT INTO dst SELECT id, v FROM st", True),
        (
            "v INT, id INT",
            "MERGE INTO dst USING st ON FALSE WHEN NOT MATCHED THEN INSERT VALUES (1, 2)",
            True,
        ),
        ("v INT, id INT", "COPY INTO dst FROM @files", True),
        ("v INT, id INT", "EXECUTE IMMEDIATE 'INSERT INTO dst ' || 'SELECT 1, 2'", True),
        (
            "v INT, id INT",
            "BEGIN INSERT INTO dst (v) VALUES (1); INSERT INTO src (v, id) SELECT * FROM dst; END",
            True,
        ),
        ("id INT, v NUMBER(10, 2)", "INSERT INTO dst SELECT id, v / 3 FROM st", True),
        ("id INT, x INT, v INT", "INSERT INTO dst (id, x, v) SELECT id, 5, v FROM st", False),
        (
            "v INT, id INT",
            "MERGE INTO dst USING st ON FALSE WHEN NOT MATCHED THEN INSERT (id) VALUES (1)",
            False,
        ),
        ("id INT", "INSERT INTO dst (id) SELECT id FROM st", False),
        ("id INT, v INT, x INT", "INSERT INTO dst SELECT id, v, 5 FROM st", False),
    ],
)
def test_values_never_land_in_other_columns(site, columns, body, refused):
    site.apply(V1)
    edited = V1.replace("dst (id INT, v INT)", f"dst ({columns})")
    assert bool(site.plan(edited.replace("INSERT INTO dst SELECT id, v FROM st", body)).refusals) is refused


@pytest.mark.parametrize(
    ("column", "empty", "filled"),
    [
        ("x INT NOT NULL", True, False),
        ("x INT AUTOINCREMENT", True, False),
        ("x TIMESTAMP DEFAULT CURRENT_TIMESTAMP()", False, False),
        ("x INT NOT NULL DEFAULT -1", True, True),
        ("x TEXT DEFAULT 'a' COMMENT 'NOT NULL'", True, True),
    ],
)
def test_a_column_that_cannot_be_added_is_refused_first(site, sql, column, empty, filled):
    site.apply("CREATE TABLE t (id INT)")
    wider = f"CREATE TABLE t (id INT, {column})"
    assert (site.plan(wider).refusals == ()) is empty
    sql("INSERT INTO t VALUES (1)")
    assert site.apply(wider).pending if filled else "cannot add column X" in site.plan(wider).refusals[0]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ("CREATE VIEW dst AS SELECT 1 AS a", "table LAB.S.DST has that name"),
        ("CREATE TABLE st (a INT)", "stream LAB.S.ST has that name"),
        ("CREATE STREAM x ON TABLE nowhere", "LAB.S.NOWHERE does not exist"),
        ("CREATE VIEW x AS SELECT a FROM far.away.t", "FAR.AWAY.T does not exist"),
    ],
)
def test_what_cannot_be_created_is_refused_first(site, sql, files, cause):
    sql(V1)
    assert cause in site.plan(files).refusals[0]


def test_a_table_is_not_altered_under_a_run(account, site, sql):
    files = """CREATE TABLE src (id INT); CREATE TABLE wk (id INT); CREATE TABLE dst (id INT);
    CREATE STREAM st ON TABLE src; CREATE TASK t SCHEDULE = '1 HOUR' AS
      BEGIN INSERT OVERWRITE INTO wk SELECT id FROM st; CALL SYSTEM$WAIT(15); END;
    CREATE TASK c AFTER t AS INSERT INTO dst SELECT id FROM wk; SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('t');"""
    site.apply(files)
    sql("INSERT INTO src VALUES (1); EXECUTE TASK t")
    account.advance(timedelta(seconds=4))
    wider = files.replace("dst (id INT)", "dst (id INT, v INT)").replace("id FROM wk", "id, 7 FROM wk")
    site.connection.after = lambda sent: "TASK_GRAPHS" in sent and account.advance(timedelta(seconds=15))
    deploy.apply(site.connection, site.plan(wider))
    assert sql("SELECT * FROM dst") == [(1, None)]


@pytest.mark.parametrize("name", ["root", "load", "tidy"])
@pytest.mark.parametrize("resume", [RESUME, ""], ids=["RESUME", "silent"])
def test_a_renamed_task_takes_the_old_ones_place(site, name, resume):
    site.apply(PIPELINE + RESUME)
    site.apply((PIPELINE + resume).replace(name, "renamed"))
    assert site.states() == STARTED | {name.upper(): False, "RENAMED": True}
    site.apply(PIPELINE + resume)
    assert site.states() == STARTED | {"RENAMED": False}


@pytest.mark.parametrize("named", [False, True], ids=["unnamed", "named"])
@pytest.mark.parametrize("second", ["b.sql", "more/b.sql"])
def test_a_task_that_leaves_stops_but_not_one_of_a_file_that_was_not_read(site, named, second):
    def apply(path, **options):
        plan = deploy.plan(site.connection, flake_orch.load(path, database="LAB", schema="S"), **options)
        deploy.apply(site.connection, plan)

    one, other = site.folder / "main" / "a.sql", site.folder / "main" / ".." / second
    for file, text in ((one, V1), (other, OTHER)):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    if named:
        (site.folder / "flake-orch.toml").write_text('name = "shop"')
    apply(site.folder)
    apply(one)
    apply(one.parent, prune=True)
    one.write_text(BOTH)
    apply(one)
    assert site.states() == {"T": False, "T2": True, "OTHER": True}
    other.unlink()
    apply(site.folder)
    assert site.states() == {"T": False, "T2": True, "OTHER": False}


def test_a_task_added_by_hand_is_named_and_not_broken(site, sql):
    site.apply(V1)
    sql("""ALTER TASK t SUSPEND; CREATE TASK extra AFTER t AS INSERT INTO dst VALUES (1, 2);
        ALTER TASK extra RESUME; ALTER TASK t RESUME""")
    assert "in no project's files: LAB.S.EXTRA" in " ".join(site.plan(V1).notes)
    wider = V1.replace("dst (id INT, v INT)", "dst (id INT, v INT, x INT)").replace("v FROM", "v, 1 FROM")
    assert "LAB.S.EXTRA goes by the position" in site.plan(wider).refusals[0]


@pytest.mark.parametrize("edited", [STREAM, BOTH, V1.replace("id, v FROM", "id, -v FROM")])
@pytest.mark.parametrize("prune", [False, True])
def test_an_orchestrators_old_code_no_longer_fits(site, edited, prune):
    def run(files):
        (graph,) = site.load(files).graphs
        record = read_ownership(site.connection, graph.root.name)
        require_fit(record, graph.root.name, graph.tasks)
        assert record.scheduler == "dagster"

    site.apply(V1, scheduler="dagster")
    for new, old in ((edited, V1), (V1, edited)):
        site.apply(new, prune=prune)
        run(new.replace("INSERT INTO", "insert /* reworded */ into"))
        with pytest.raises(Refused, match="no longer fit"):
            run(old)
    assert not any(site.states().values())


def test_code_that_was_edited_by_hand_may_not_read_a_superseded_stream(site):
    site.apply(V1, scheduler="airflow")
    site.apply(STREAM)
    root = Name("LAB", "S", "T")
    with pytest.raises(Refused, match=r"reads stream LAB\.S\.ST,"):
        require_fit(
            read_ownership(site.connection, root), root, site.load(V1.replace("id, v F", "id, 0 F")).tasks
        )


def test_a_kill_between_a_column_and_its_view_is_repaired(site, sql):
    files = "CREATE TABLE dst (id INT); CREATE VIEW vw AS SELECT * FROM dst;"
    site.apply(files)
    sql("ALTER TABLE dst ADD COLUMN z INT")
    site.apply(files.replace("id INT", "id INT, z INT"))
    assert sql("SELECT z FROM vw") == []


@pytest.mark.parametrize("late", ["ROOT SUSPEND", "ROOT RESUME"])
@pytest.mark.parametrize("started", [True, False])
def test_the_loser_of_two_applies_leaves_the_root_as_the_winner_did(account, site, late, started):
    site.apply(PIPELINE + RESUME)
    mine = PIPELINE.replace("SELECT 2", "SELECT 3")
    theirs = mine + ("" if started else "ALTER TASK root SUSPEND")
    rivals = [Site(site.folder, account.connect())]
    site.connection.before = lambda sql: sql.endswith(late) and rivals and rivals.pop().apply(theirs)
    with pytest.raises(deploy.ApplyFailed, match="taken over"):
        site.apply(mine)
    assert site.states() == STARTED | {"ROOT": started}


def test_a_run_that_empties_a_table_ends_before_a_stream_takes_its_initial_rows(account, site, sql):
    tables = "CREATE TABLE src (id INT, v INT); CREATE TABLE dst (id INT, v INT);"
    site.apply(f"""{tables} CREATE TASK t SCHEDULE = '1 MINUTE' AS BEGIN
        INSERT INTO dst SELECT * FROM src; CALL SYSTEM$WAIT(15); TRUNCATE TABLE src; END;
        ALTER TASK t RESUME""")
    sql("INSERT INTO src VALUES (1, 1)")
    account.advance(timedelta(seconds=65))
    site.connection.after = lambda sent: "TASK_GRAPHS" in sent and account.advance(timedelta(seconds=15))
    deploy.apply(site.connection, site.plan(V1.replace("APPEND_ONLY = TRUE", INITIAL)))
    account.advance(timedelta(minutes=2))
    assert sql("SELECT id FROM dst") == [(1,)]


def test_a_task_that_moves_to_another_schema_does_not_leave_its_old_self_running(account, site, sql):
    def files(schema):
        qualified = V1.replace("TABLE src APP", "TABLE s.src APP").replace("INTO dst", "INTO s.dst")
        return qualified.replace("CREATE STREAM", f"CREATE SCHEMA {schema}; CREATE STREAM")

    site.apply(files("old"))
    sql("INSERT INTO src VALUES (1, 1)")
    assert "Add `CREATE SCHEMA LAB.OLD`" in site.plan(files("new")).refusals[0]
    site.apply(files("new") + "CREATE SCHEMA lab.old;")
    sql("INSERT INTO src VALUES (2, 2)")
    account.advance(timedelta(minutes=2))
    assert sql("SELECT id FROM dst ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("write", ["FLAKE_ORCH$PROJECT", '"restore": {"'])
def test_a_rival_that_comes_and_goes_early_is_noticed(account, site, sql, write, moment):
    site.apply(V1)
    rivals = [Site(site.folder, account.connect())]
    setattr(site.connection, moment, lambda sent: write in sent and rivals and rivals.pop().apply(BOTH))
    with pytest.raises(deploy.ApplyFailed, match="taken over"):
        site.apply(STREAM)
    assert site.states() == {"T": False, "T2": True}
    site.apply(BOTH.replace("t2", "t3"))
    sql("INSERT INTO src VALUES (1, 1)")
    account.advance(timedelta(minutes=2))
    assert (sql("SELECT id FROM dst"), site.states()) == ([(1,)], {"T": False, "T2": False, "T3": True})


def test_a_new_child_that_relieves_a_started_task_is_started(account, site, sql):
    site.apply(V1)
    staged = silent(V1).replace("INSERT INTO dst", "INSERT OVERWRITE INTO wk")
    site.apply(f"""CREATE TABLE wk (id INT, v INT); {staged}
        CREATE TASK c AFTER t AS INSERT INTO dst SELECT * FROM wk""")
    sql("INSERT INTO src VALUES (1, 1)")
    account.advance(timedelta(minutes=3))
    assert sql("SELECT id FROM dst") == [(1,)]


def test_a_child_that_comes_back_to_relieve_a_started_task_is_started_again(site):
    staged = silent(V1).replace("INSERT INTO dst", "INSERT OVERWRITE INTO wk")
    staged = f"""CREATE TABLE wk (id INT, v INT); {staged}
        CREATE TASK c AFTER t AS INSERT INTO dst SELECT * FROM wk"""
    for files in (V1, staged, V1, staged):
        site.apply(files)
    assert site.states() == {"T": True, "C": True}


@pytest.mark.parametrize("late", ["CREATE TASK LAB.S.MORE", "MORE RESUME"])
def test_a_loser_starts_no_new_graph_that_the_winner_does_not_know(account, site, late):
    site.apply(V1)
    rivals = [Site(site.folder, account.connect())]
    site.connection.before = lambda sql: late in sql and rivals and rivals.pop().apply(V1)
    with pytest.raises(deploy.ApplyFailed, match="taken over"):
        site.apply(V1 + "CREATE TASK more SCHEDULE = '1 HOUR' AS SELECT 1; ALTER TASK more RESUME")
    assert not site.states().get("MORE")

"""What only the connection in process does. Its interface is tested beside the real connector's."""

import signal
import subprocess
import sys
import threading

import pytest
from snowflake.connector.errors import DatabaseError, InterfaceError, ProgrammingError

from flake_orch.emulator import Emulator
from tests.support.clients import ENDLESS, eventually, make_digits


def test_the_connector_is_not_imported():
    script = (
        "import sys; from flake_orch.emulator import Emulator;"
        "assert Emulator().connect().cursor().execute('SELECT %s', [1]).fetchall() == [(1,)];"
        "assert not {'snowflake.connector', 'pyarrow', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


@pytest.mark.parametrize("query", [ENDLESS, "SELECT SYSTEM$WAIT(1000)"], ids=["computing", "waiting"])
def test_ctrl_c_cancels_the_statement_and_no_more(account, query):
    cursor = account.connect(database="LAB", schema="S").cursor()
    make_digits(cursor)
    cursor.execute("BEGIN")
    cursor.execute("DELETE FROM digits WHERE n = 0")

    def press():
        eventually(lambda: account.engine.jobs.running)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, press).start()
        cursor.execute(query)
    assert cursor.execute("SELECT count(*) FROM digits").fetchall() == [(499,)]
    assert not account.engine.jobs.running


def test_closing_ends_running_queries_and_their_threads():
    before = set(threading.enumerate())
    with Emulator() as account:
        connection = account.connect()
        cursor = connection.cursor()
        cursor.execute("CREATE DATABASE lab")
        make_digits(cursor)
        for query in ("SELECT SYSTEM$WAIT(1000)", ENDLESS, ENDLESS):
            cursor.execute_async(query)
    assert set(threading.enumerate()) <= before
    with pytest.raises(InterfaceError, match="Cursor is closed"):
        cursor.execute("SELECT 1")
    with pytest.raises(DatabaseError, match="Connection is closed"):
        connection.cursor()


def test_bound_values_stay_values(account):
    cursor = account.connect().cursor()
    assert cursor.execute("SELECT 5-%s, %s", [-1, "'); --\\"]).fetchall() == [(6, "'); --\\")]
    with pytest.raises(ProgrammingError, match=r"type \(dict\) is not supported"):
        cursor.execute("SELECT %s", [{}])


def test_large_results_do_not_pile_up(account, monkeypatch):
    monkeypatch.setattr("flake_orch.emulator.core.kept_results.KEPT_VALUES", 1500)
    cursor = account.connect(database="LAB", schema="S").cursor()
    make_digits(cursor)
    first, _, last = (cursor.execute("SELECT n, -n FROM digits").sfqid for _ in range(3))
    scan = "SELECT count(*) FROM TABLE(RESULT_SCAN(%s))"
    assert cursor.execute(scan, [last]).fetchall() == [(500,)]
    with pytest.raises(ProgrammingError, match="unsupported: reading a result again"):
        cursor.execute(scan, [first])


def test_loading_every_handler_needs_no_optional_package():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['snowflake.snowpark', 'quickjs', 'pandas']));"
        "from flake_orch.emulator.sessions.loading import load_all; load_all()"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

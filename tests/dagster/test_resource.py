import base64
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import timedelta

import dagster as dg
import pytest
import snowflake.connector

from dagster_plugin import SnowflakeTasksResource
from flake_orch.errors import FlakeOrchError
from tests.support.clients import eventually, with_connections
from tests.support.proxy import proxied

STREAMS = (
    "CREATE TABLE t (n INT); CREATE STREAM a ON TABLE t; INSERT INTO t VALUES (1); CREATE STREAM b ON TABLE t"
)
ROOT = "CREATE TASK root WAREHOUSE = wh AS "


def in_an_op(resource, action, **options):
    @dg.op(**options)
    def act(context, db: SnowflakeTasksResource):
        return action(context, db)

    return dg.GraphDefinition("g", node_defs=[act]).execute_in_process(
        resources={"db": resource}, raise_on_error=False
    )


@pytest.fixture
def ticking(account):
    """The emulator's clock runs, many times faster than the wall's."""
    stop = threading.Event()

    def advance():
        while not stop.wait(0.02):
            account.advance(timedelta(seconds=1))

    thread = threading.Thread(target=advance)
    thread.start()
    yield
    stop.set()
    thread.join()


def test_an_unknown_field_is_an_error():
    with pytest.raises(FlakeOrchError, match="no field 'pasword'; did you mean password") as caught:
        SnowflakeTasksResource(account="a", pasword="hunter2")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(FlakeOrchError, match="'role' would be ignored"):
        SnowflakeTasksResource(wraps=object(), role="r")


def test_a_literal_secret_is_in_no_repr_or_config(served, resource):
    job = dg.GraphDefinition("g", node_defs=[dg.op(name="o", required_resource_keys={"db"})(lambda: None)])
    stored = dg.serialize_value(job.to_job(resource_defs={"db": resource}).get_job_snapshot())
    assert served["account"] in stored
    assert served["password"] not in f"{stored} {resource!r} {resource} {resource.model_dump()}"


def test_environment_variables_are_read_inside_and_outside_a_run(served, monkeypatch):
    monkeypatch.setenv("SECRET", served["password"])
    monkeypatch.setenv("PORT", str(served["port"]))
    resource = SnowflakeTasksResource(
        **served | {"password": dg.EnvVar("SECRET"), "port": dg.EnvVar.int("PORT")}
    )
    result = in_an_op(resource, lambda _, db: (db.run_body("SELECT 1").state, repr(db)))
    state, shown = result.output_for_node("act")
    assert (state, served["password"] in shown) == ("SUCCEEDED", False)
    assert resource.run_body("SELECT 1").state == "SUCCEEDED"
    monkeypatch.delenv("SECRET")
    with pytest.raises(FlakeOrchError, match="SECRET is not set"):
        resource.run_body("SELECT 1")


def test_an_entry_of_connections_toml(served, tmp_path):
    environment = with_connections(tmp_path, lab=served)
    code = """
from dagster_plugin import SnowflakeTasksResource
with SnowflakeTasksResource(connection_name="lab", schema="PUBLIC").get_connection() as connection:
    print(*connection.cursor().execute("SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()").fetchone())
"""
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"LAB PUBLIC\n"


@pytest.mark.parametrize("given", ["as text", "as a file"])
def test_the_connector_signs_its_login_with_an_encrypted_pem_key(served, tmp_path, given):
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    key = rsa.generate_private_key(65537, 2048)
    locked = formats.BestAvailableEncryption(b"pw")
    pem = key.private_bytes(formats.Encoding.PEM, formats.PrivateFormat.PKCS8, locked)
    (tmp_path / "key.p8").write_bytes(pem)
    fields = {
        "as text": {"private_key": pem.decode(), "private_key_passphrase": "pw"},
        "as a file": {"private_key_file": str(tmp_path / "key.p8"), "private_key_file_pwd": "pw"},
    }[given]
    sent = []
    with (
        proxied(served | {"password": None}, sent.append) as params,
        pytest.raises(snowflake.connector.DatabaseError, match="Incorrect"),
    ):  # the emulator takes no keys
        SnowflakeTasksResource(**params, **fields).get_connection()
    claims, _, signature = sent[0].request["data"]["TOKEN"].encode().rpartition(b".")
    expected = key.sign(claims, padding.PKCS1v15(), hashes.SHA256())
    assert signature == base64.urlsafe_b64encode(expected).rstrip(b"=")


def test_streams(resource, sql, account):
    sql(STREAMS)
    assert (resource.has_data("a"), resource.has_data("b"), resource.has_data(["b", "a"])) == (
        True,
        False,
        True,
    )
    account.advance(timedelta(days=13))
    assert resource.stream_health("a").health == "stale-soon"


def test_a_failed_body_leaves_its_stream_reads_pending(resource, sql):
    sql(f"{STREAMS}; CREATE TABLE out (n INT)")
    with pytest.raises(dg.Failure, match="Division by zero"):
        resource.run_body("BEGIN BEGIN TRANSACTION; INSERT INTO out SELECT n FROM a; SELECT 1 / 0; END")
    assert resource.run_body("INSERT INTO out SELECT n FROM a").rows == 1


def test_a_body_times_out(resource, ticking):
    with pytest.raises(dg.Failure, match="timeout"):
        resource.run_body("CALL SYSTEM$WAIT(100000)", timeout=timedelta(seconds=3))


class Careless:
    """As dagster-snowflake is: no autocommit, a commit on exit, and a session left open by an error."""

    def __init__(self, params):
        self.params, self.opened = params, []

    @contextmanager
    def get_connection(self):
        self.opened.append(connection := snowflake.connector.connect(**self.params, autocommit=False))
        yield connection
        connection.commit()
        connection.close()


def official(params):
    extra = {key: params[key] for key in ("host", "port", "protocol")}
    fields = {key: value for key, value in params.items() if key not in extra}
    module = pytest.importorskip("dagster_snowflake")
    return module.SnowflakeResource(**fields, additional_snowflake_connection_args=extra)


@pytest.mark.parametrize("wrapped", [Careless, official])
def test_a_bare_resource_commits_only_what_a_task_would(wrapped, served, build, run, sql):
    body = "BEGIN INSERT INTO log VALUES ('kept');"
    body += "BEGIN TRANSACTION; INSERT INTO log VALUES ('open'); SELECT 1 / 0; END"
    assert not run(build(ROOT + body, wrapped(served))).success
    assert sql("SELECT * FROM log") == [("kept",)]


def test_a_wrapped_connection_is_closed_after_an_error(served):
    careless = Careless(served)
    with pytest.raises(dg.Failure):
        SnowflakeTasksResource(wraps=careless).run_body("SELECT 1 / 0")
    assert [each.is_closed() for each in careless.opened] == [True]


def test_sigterm_cancels_the_query_and_the_finalizer_still_runs(build, run, account, sql):
    defs = build(
        f"{ROOT} SELECT 1; CREATE TASK slow WAREHOUSE = wh AFTER root AS CALL SYSTEM$WAIT(500);"
        "CREATE TASK last WAREHOUSE = wh FINALIZE = root AS INSERT INTO log VALUES ('last')"
    )
    account.engine.follows_wall_clock = True

    def waiting():
        return [job for job in list(account.engine.jobs.running.values()) if "WAIT(500)" in job.query.text]

    killer = threading.Thread(target=lambda: (eventually(waiting, 60), os.kill(os.getpid(), signal.SIGTERM)))
    killer.start()
    result = run(defs)
    killer.join()
    assert (result.success, waiting(), sql("SELECT * FROM log")) == (False, [], [("last",)])


def test_a_native_graph_is_waited_for_to_its_end(resource, sql, ticking):
    sql(
        f"CREATE TABLE log (note STRING); {ROOT} CALL SYSTEM$WAIT(5);"
        "CREATE TASK child WAREHOUSE = wh AFTER root AS "
        "INSERT INTO log SELECT SYSTEM$GET_TASK_GRAPH_CONFIG('n')::INT; ALTER TASK child RESUME"
    )
    assert in_an_op(resource, lambda context, db: db.execute_task(context, "root", config={"n": 7})).success
    assert sql("SELECT * FROM log") == [("7",)]
    failed = in_an_op(resource, lambda context, db: db.execute_task(context, "root", config={"n": "x"}))
    assert "FAILED    LAB.S.CHILD" in failed.failure_data_for_node("act").error.message


def test_a_retried_op_finds_its_native_run_again(resource, sql, ticking, monkeypatch):
    from flake_orch.warehouse import native_run
    from flake_orch.warehouse.connection import WarehouseError

    def lose_touch(connection, handle, **_):
        eventually(lambda: sql("SELECT * FROM log"))
        monkeypatch.undo()
        raise WarehouseError("lost")

    sql(f"CREATE TABLE log (n INT); {ROOT} INSERT INTO log VALUES (1)")
    monkeypatch.setattr(native_run, "wait_for_run", lose_touch)
    result = in_an_op(
        resource, lambda context, db: db.execute_task(context, "root"), retry_policy=dg.RetryPolicy()
    )
    assert (result.success, result.retry_attempts_for_node("act"), sql("SELECT * FROM log")) == (
        True,
        1,
        [(1,)],
    )


def test_a_native_run_that_takes_too_long_is_cancelled(resource, sql, ticking):
    sql(f"{ROOT} CALL SYSTEM$WAIT(3000)")
    result = in_an_op(
        resource, lambda context, db: db.execute_task(context, "root", timeout=timedelta(seconds=0.5))
    )
    assert "took too long" in result.failure_data_for_node("act").error.message
    eventually(lambda: sql("SELECT state FROM TABLE(information_schema.task_history())") == [("CANCELLED",)])

"""An orchestrator's processes, for the live tests."""

import itertools
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import requests

from flake_orch.emulator import Emulator
from tests.support.privileges import lock_down

PATIENCE = 900  # seconds; a wait ends as soon as its condition holds, so this only matters on a failure
BIN = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def every_second(action):
    stop = threading.Event()

    def repeat():
        for count in itertools.takewhile(lambda _: not stop.wait(1), itertools.count()):
            action(count)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def running_account(project, locked_down=False):
    """A served emulator on the wall clock: it, the connector's arguments, and a function that runs SQL.

    If it is `locked_down`, the users of docs/guides/privileges.md are its `logins`, and own the project.
    """
    with Emulator() as account:
        account.load(project)
        if locked_down:
            account.engine.access.enforced = True
            account.logins = lock_down(account, warehouse=project.tasks[0].warehouse)
            for kind in ("TABLES", "STREAMS", "TASKS"):
                account.connect().cursor().execute(
                    f"GRANT OWNERSHIP ON ALL {kind} IN SCHEMA shop.etl TO pipeline"
                )
        account.engine.follows_wall_clock = True

        def sql(text):
            with account.connect(database="SHOP", schema="ETL") as connection:
                return connection.cursor().execute(text).fetchall()

        # Its clock catches up only when it is given a statement.
        with account.serve() as params, every_second(lambda _: sql("SELECT 1")):
            yield account, params, sql


class Services:
    def __init__(self, home, environment):
        self.home, self.environment, self.processes = home, environment, {}

    def spawn(self, name, command, **options):
        with (self.home / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )

    def family(self, name):
        parent = psutil.Process(self.processes[name].pid)
        return [parent, *parent.children(recursive=True)]

    def kill(self, name):
        """A service and all its processes, with no chance to clean up."""
        for process in self.family(name) if self.processes[name].poll() is None else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.processes.pop(name).wait()

    def wait(self, what, condition):
        """Until `condition()` gives something true, which is returned."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for name, process in self.processes.items():
                assert process.poll() is None, f"{name} ended:\n{self.log(name)}"
            with suppress(requests.RequestException):
                if found := condition():
                    return found
            time.sleep(1)
        raise AssertionError(f"gave up waiting for {what}:\n" + "\n".join(map(self.log, self.processes)))

    def log(self, name):
        return f"--- {name}\n" + (self.home / f"{name}.log").read_text(errors="replace")[-3000:]

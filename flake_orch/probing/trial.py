"""Try the probes on an account, and leave nothing of them behind."""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from snowflake.connector.errors import Error

from flake_orch.deploy.privileges.audit import Audit
from flake_orch.deploy.privileges.needs import to_reach
from flake_orch.errors import FlakeOrchError, Refused
from flake_orch.model import Context
from flake_orch.probing.cases import play
from flake_orch.probing.probes import Probe
from flake_orch.sql.syntax.tokens import string_literal
from flake_orch.warehouse.connection import Connection, WarehouseError, query
from flake_orch.warehouse.grants import Need
from flake_orch.warehouse.history import history_function
from flake_orch.warehouse.session import Session
from flake_orch.warehouse.show import Scope, row_name, show

_ALWAYS = ("CREATE TABLE", "CREATE STREAM", "CREATE TASK", "CREATE SEQUENCE", "EXECUTE TASK")
_KINDS = (
    "TASK",
    "STREAM",
    "DYNAMIC TABLE",
    "VIEW",
    "TABLE",
    "SEQUENCE",
    "FILE FORMAT",
)  # in the order to drop them
LONGEST_RUN = 300  # seconds


class Finding(NamedTuple):
    id: str
    holds: bool | None  # None: it was not tried
    observed: str
    assumption: str
    expected: str = ""


@dataclass(frozen=True)
class Findings:
    probes: Sequence[Finding]

    @property
    def differing(self) -> list[Finding]:
        return [each for each in self.probes if each.holds is False]

    def to_json(self) -> dict[str, Any]:
        return {"probes": [each._asdict() for each in self.probes]}

    def describe(self) -> Iterator[str]:
        for each in self.probes:
            verdict = {True: "holds", False: "DIFFERS", None: "not tried"}[each.holds]
            yield f"{verdict:<9} {each.id:<17} {each.assumption}"
            if not each.holds:
                yield f"{'':<28}{each.observed}" + (f"; expected {each.expected}" if each.expected else "")
        tried = sum(each.holds is not None for each in self.probes)
        yield f"{tried - len(self.differing)} of {tried} assumptions hold. Nothing here names your data."


class Trial:
    """`connect()` opens a new session. `sleep` lets the account's time pass."""

    def __init__(
        self,
        connect: Callable[[], Connection],
        scope: Scope,
        warehouse: str,
        probes: Sequence[Probe],
        sleep: Callable[[float], object] = time.sleep,
    ) -> None:
        self._connect, self.scope, self.warehouse, self.probes, self._sleep = (
            connect,
            scope,
            warehouse,
            probes,
            sleep,
        )
        self.prefix = f"FLAKE_ORCH_PROBE_{secrets.token_hex(4).upper()}"
        with closing(connect()) as connection, Session(connection) as session:
            audit = Audit(session)
            needs = [
                *to_reach(audit.role, (str(scope.database), str(scope.schema)), "the probes need"),
                Need(audit.role, ("USAGE",), "WAREHOUSE", (warehouse,), "the probes need"),
                *(self._need(audit.role, each) for each in _ALWAYS),
            ]
            if refusals := list(audit.refusals(needs)):
                raise Refused("\n".join(["nothing was created:", *refusals]))
            wanted = {each for probe in probes for each in probe.needs}
            self.lacking = {each for each in wanted if not audit.met(self._need(audit.role, each))}

    def _need(self, role: str, privilege: str) -> Need:
        if privilege.startswith("EXECUTE"):
            return Need(role, (privilege,), "ACCOUNT", (), "the probes need")
        return Need(
            role,
            (privilege,),
            "SCHEMA",
            (str(self.scope.database), str(self.scope.schema)),
            "the probes need",
        )

    def intent(self) -> str:
        minutes = math.ceil(sum(each.seconds for each in self.probes) / 60)
        return (
            f"{len(self.probes)} probes will create small tables, streams, views, tasks, sequences, "
            f"a file format and a dynamic table in {self.scope.path}, all named {self.prefix}_..., "
            f"and drop them again. That takes about {minutes} minute{'s' * (minutes != 1)}, "
            f"and keeps warehouse {self.warehouse} running."
        )

    def run(self, progress: Callable[[str], object] = lambda line: None) -> Findings:
        found = []
        with closing(self._session()) as keeper:
            for number, probe in enumerate(self.probes, 1):
                progress(f"probe {number} of {len(self.probes)}: {probe.id}")
                try:
                    found.append(self._try(keeper, probe, f"{self.prefix}_{number:02}_"))
                except Error as error:
                    raise WarehouseError(error.raw_msg or str(error), error.errno) from error
                finally:
                    self._clean()
        return Findings(found)

    def _session(self) -> Connection:
        connection = self._connect()
        Session(connection).use(Context(*self.scope, warehouse=self.warehouse))
        return connection

    def _try(self, keeper: Connection, probe: Probe, prefix: str) -> Finding:
        if lacking := [each for each in probe.needs if each in self.lacking]:
            return Finding(probe.id, None, f"the role lacks {', '.join(lacking)}", probe.case.title)
        script = probe.script(prefix, self.warehouse)
        results = play(script, self._session, partial(self._advance, keeper, prefix), f"{prefix}BODY")
        if (last := results[-1]).met:
            return Finding(probe.id, True, "; ".join(map(probe.observed, results)), probe.case.title)
        observed = f"{probe.observed(last)} at {script.file}:{last.line}"
        return Finding(probe.id, False, observed, probe.case.title, last.expected or "no error")

    def _advance(self, keeper: Connection, prefix: str, span: timedelta) -> None:
        if span:
            self._sleep(span.total_seconds())
            return
        busy = (
            f"SELECT 1 FROM {history_function(self.scope, 'CURRENT_TASK_GRAPHS', ['RESULT_LIMIT => 10000'])} "
            f"WHERE STARTSWITH(root_task_name, {string_literal(prefix)}) "
            "AND scheduled_time <= CURRENT_TIMESTAMP()"
        )
        for _ in range(LONGEST_RUN):
            if not query(keeper, busy):
                return
            self._sleep(1)

    def _clean(self) -> None:
        """In a new session, since an interrupt may have broken the others."""
        # A thread, because a Ctrl-C reaches only the main one, which meanwhile waits.
        with ThreadPoolExecutor(1) as pool:
            dropping, interrupted = pool.submit(self._drop_all), False
            while not dropping.done():
                try:
                    wait([dropping])
                except KeyboardInterrupt:
                    interrupted = True
        if error := dropping.exception():
            left = f"objects named {self.prefix}_... may be left in {self.scope.path}; drop them, tasks first"
            raise FlakeOrchError(f"{left}: {error}") from error
        if interrupted:
            raise KeyboardInterrupt

    def _drop_all(self) -> None:
        with closing(self._connect()) as connection:
            for kind in _KINDS:
                rows = show(connection, f"{kind}S", self.scope, like=f"{self.prefix}%")
                names = [row_name(row) for row in rows if row["name"].startswith(f"{self.prefix}_")]
                for name in names if kind == "TASK" else ():
                    cancel = f"SYSTEM$USER_TASK_CANCEL_ONGOING_EXECUTIONS({string_literal(str(name))})"
                    for sql in (f"ALTER TASK {name} SUSPEND", f"SELECT {cancel}"):
                        with suppress(WarehouseError):  # a child refuses while its root is started
                            query(connection, sql)
                for name in names:
                    query(connection, f"DROP {kind} IF EXISTS {name}")

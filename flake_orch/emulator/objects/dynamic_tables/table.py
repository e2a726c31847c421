"""Dynamic tables. A refresh runs the whole query, and writes only the rows that differ (X-DYN)."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.clock import Timer
from flake_orch.emulator.objects.dynamic_tables.query import DynamicQuery
from flake_orch.emulator.objects.streams.feeds import Feed
from flake_orch.emulator.objects.tables.maintained import MaintainedTable
from flake_orch.emulator.sessions.session import Read, Session
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.snapshot import Snapshot
from flake_orch.emulator.storage.tables import Table, comment_ddl
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name
from flake_orch.model.names import quote

MAX_FAILURES = 5  # scheduled refreshes in a row, after which Snowflake suspends the table
KEPT_REFRESHES = 1000
LAG_UNITS = {"DAY": 86_400, "HOUR": 3600, "MINUTE": 60, "SECOND": 1}


class Refresh(NamedTuple):
    time: float
    trigger: str  # CREATION, SCHEDULED or MANUAL
    action: str  # NO_DATA, REINITIALIZE, FULL or INCREMENTAL
    inserted: int = 0
    deleted: int = 0
    error: SqlError | None = None


@dataclass(eq=False, kw_only=True)
class DynamicTable(MaintainedTable):
    kind: ClassVar[str] = "DYNAMIC TABLE"

    session: Session  # the system's, in which it refreshes
    query: str
    text: str  # the statement that made it
    lag: int | None = None  # in seconds; None is DOWNSTREAM
    scheduler: str = "ENABLE"  # with DISABLE it refreshes only when told to, and then alone
    warehouse: str = ""
    refresh_mode: str = "INCREMENTAL"
    refresh_mode_reason: str | None = None
    suspended: bool = False
    last_suspended: float | None = None
    data_timestamp: float | None = None
    refreshes: deque[Refresh] = field(default_factory=lambda: deque(maxlen=KEPT_REFRESHES))
    _bound: DynamicQuery | None = None
    _versions: dict[Table, int] | None = None  # of its sources, at the last refresh
    _initializations: int = 0
    _failures: int = 0
    _timer: Timer | None = None

    @property
    def target_lag(self) -> str | None:
        if self.lag is None:
            return "DOWNSTREAM" if self.scheduler == "ENABLE" else None
        unit, size = next((unit, size) for unit, size in LAG_UNITS.items() if self.lag % size == 0)
        return f"{self.lag // size} {unit.lower()}{'s' * (self.lag != size)}"

    def ddl(self) -> str:
        names = ",\n\t".join(quote(column.name) for column in self.columns)
        when = f"target_lag = '{self.target_lag}'" if self.target_lag else "scheduler = DISABLE"
        return (
            f"create or replace {'transient ' * self.transient}dynamic table {quote(self.name.name)}"
            f"(\n\t{names}\n) {when} refresh_mode = {self.refresh_mode} "
            f"warehouse = {quote(self.warehouse)}{comment_ddl(self.comment)}\n as {self.query};"
        )

    def check_readable(self) -> None:
        if self.refreshes and isinstance(gap := self.refreshes[-1].error, Unsupported):
            raise gap  # Snowflake's would be up to date, so old rows would be a wrong answer
        if self.data_timestamp is None:
            raise SqlError(
                f"Dynamic Table '{self.name}' is not initialized. Please run a manual refresh or wait for a "
                "scheduled refresh before querying.",
                2741,
                "55000",
            )

    def check_trackable(self) -> None:
        if self.refresh_mode == "FULL":  # X-DYN-2
            raise errors.compilation(
                f"Change tracking is not supported on dynamic tables with 'FULL' REFRESH_MODE: '{self.name}'."
            )

    def copy(self, storage: Storage, rows: str, born: Snapshot, name: Name, number: int) -> Table:
        """Clones are suspended."""
        new = super().copy(storage, rows, born, name, number)
        assert isinstance(new, DynamicTable)
        new.suspended, new.refreshes, new._timer, new._bound = True, deque(maxlen=KEPT_REFRESHES), None, None
        return new

    def release(self, storage: Storage) -> None:
        self.suspend()
        super().release(storage)

    def redefine(self, query: str, text: str) -> None:
        """With another query, the next refresh reinitializes it."""
        if query != self.query:
            self.query, self.text, self._bound, self._versions = query, text, None, None

    def bound(self) -> DynamicQuery:
        if not self._bound or self._bound.version != self.session.catalog.version:
            with self.session.within(self.name):
                self._bound = DynamicQuery(self.session, self.query)
        return self._bound

    def upstream(self) -> list[DynamicTable]:
        """The dynamic tables that it depends on, directly or not, in the order in which they refresh."""
        found: dict[DynamicTable, None] = {}

        def visit(table: DynamicTable, path: tuple[DynamicTable, ...]) -> None:
            for source in table.bound().tables:
                if source in path:
                    raise errors.compilation(f"Dynamic table '{source.name}' depends on itself.")
                if isinstance(source, DynamicTable) and source not in found:
                    visit(source, (*path, source))
                    found[source] = None

        visit(self, (self,))
        return list(found)

    def _pipeline(self) -> list[DynamicTable]:
        """Those that refresh when it does, in order."""
        joined = {self} if self.scheduler == "ENABLE" else set()
        for each in reversed(order := [*self.upstream(), self]):
            if each in joined:
                joined |= {
                    t for t in each.bound().tables if isinstance(t, DynamicTable) and t.scheduler == "ENABLE"
                }
        return [each for each in order if each in joined or each is self]

    # Scheduling

    def suspend(self) -> None:
        self.suspended, self.last_suspended = True, self.session.clock.now
        self.schedule()

    def resume(self) -> None:
        self.suspended, self._failures = False, 0
        self.schedule()

    def schedule(self) -> None:
        """A target lag is only a goal (X-DYN-1). We meet it as late as it allows."""
        if self._timer:
            self._timer.cancel()
        if self.lag and not self.suspended:
            clock = self.session.clock
            self._timer = clock.at(clock.now + self.lag, self._tick, key=self.name)

    def _tick(self) -> None:
        self.schedule()
        if self.dropped is not None:
            return
        table, now = self, self.session.clock.now
        try:
            order = self._pipeline()
            for table in [] if any(each.suspended for each in order) else order:
                last = table.refreshes[-1] if table.refreshes else None
                if not (last and last.time == now and last.trigger == "SCHEDULED"):
                    table._record(table._refresh(Refresh(now, "SCHEDULED", "NO_DATA")))
                elif last.error:  # it has had its turn, for another table downstream
                    return
        except SqlError as error:
            table._record(Refresh(now, "SCHEDULED", "NO_DATA", error=error))

    # Refreshing

    def refresh(self, trigger: str) -> Refresh:
        """Those upstream go first. No statement can run in between, so all see one snapshot (X-DYN-1)."""
        for each in self._pipeline():
            each._record(each._refresh(Refresh(self.session.clock.now, trigger, "NO_DATA")))
        return self.refreshes[-1]

    def _record(self, refresh: Refresh) -> None:
        self.refreshes.append(refresh)
        self._failures = self._failures + 1 if refresh.error else 0
        if not refresh.error:
            self.data_timestamp = refresh.time
        elif self._failures >= MAX_FAILURES:
            self.suspend()

    def _refresh(self, nothing: Refresh) -> Refresh:
        query, transactions = self.bound(), self.session.transactions
        versions = {table: table.changed for table in query.tables}
        anew = self._versions is None or versions.keys() != self._versions.keys()
        if self._versions is not None and self.refresh_mode != "FULL":  # X-DYN-2
            Feed(self, [t for t in query.tables if t.kind == Table.kind]).check_tracked(
                transactions.snapshot()
            )
        if not anew and versions == self._versions and not query.follows_clock:
            return nothing
        transaction = transactions.begin(self.session.id, self.session.user)
        try:
            plan = self._differences(query, Read(self.session, transaction.began, transaction), anew)
            inserted, deleted = self.apply(self.session.storage, plan, transaction)
        except BaseException:
            transactions.rollback(transaction)
            raise
        self._versions, self._initializations = versions, self._initializations + anew
        transactions.commit(transaction)
        action = "REINITIALIZE" if anew and self.data_timestamp is not None else self.refresh_mode
        return nothing._replace(action=action, inserted=inserted, deleted=deleted)

    def _differences(self, query: DynamicQuery, read: Read, anew: bool) -> str:
        """A row's id is a hash of its key. Reinitializing gives every row a new one (X-DYN-2)."""
        columns = [column.stored for column in self.columns]
        repeat = f"row_number() OVER (PARTITION BY _key ORDER BY {self.stored})"
        row = f"(hash(_key, {repeat}, {self._initializations + anew}) >> 2)::BIGINT + 1"
        differs = " OR ".join(f"n.{each} IS DISTINCT FROM o.{each}" for each in columns)
        return (
            "SELECT coalesce(n._id, abs(o._rid)), "
            "CASE WHEN n._id IS NULL THEN 'D' WHEN o._rid IS NULL THEN 'I' ELSE 'U' END, "
            f"{', '.join(f'n.{each}' for each in columns)} "
            f"FROM (SELECT {row} AS _id, * FROM ({query.rows(read, columns)})) n "
            f"FULL JOIN t{self.id} o ON n._id = abs(o._rid) "
            f"WHERE n._id IS NULL OR o._rid IS NULL OR {differs}"
        )

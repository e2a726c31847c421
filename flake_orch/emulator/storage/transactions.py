"""Transactions and their locks. COMMIT is bookkeeping; ROLLBACK restores superseded versions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from flake_orch.emulator.core.catalog import Catalog, Object
from flake_orch.emulator.core.job import Job, Jobs
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.history import History
from flake_orch.emulator.storage.snapshot import Snapshot
from flake_orch.emulator.storage.stored import Offset
from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import SqlError


@dataclass(eq=False)
class Transaction:
    id: int
    session_id: int
    user: str
    began: Snapshot
    started: float
    written: dict[Table, bool] = field(default_factory=dict)  # True if append-only streams will notice
    consumed: dict[Offset, Snapshot] = field(default_factory=dict)  # the offsets to move to
    locks: list[Object] = field(default_factory=list)
    on_end: list[Callable[[bool], object]] = field(default_factory=list)  # told whether it committed
    aborted: bool = False  # by TRANSACTION_ABORT_ON_ERROR

    # For each CALL under way in it: the id that marks the call's row versions, and the tables that have any.
    calls: dict[int, set[Table]] = field(default_factory=dict)

    @property
    def stamp(self) -> int:
        """What marks the row versions that it writes now."""
        return next(reversed(self.calls), self.id)

    def check(self) -> None:
        if self.aborted:
            message = "Current transaction is aborted, commands ignored until end of transaction block."
            raise SqlError(message, 646, "25P02")

    def wrote(self, table: Table, appended: bool = True) -> None:
        self.written[table] = appended or self.written.get(table, False)
        table.writers.add(self.id)
        if self.calls:
            self.calls[self.stamp].add(table)


class TransactionObserver:
    def undone(self, transaction: Transaction, stamp: int) -> None:
        """A CALL failed, and what the transaction wrote with this `stamp` or a higher one is taken back."""

    def committing(self, transaction: Transaction) -> None:
        """A transaction is about to commit: offsets have not moved yet."""

    def ended(self, transaction: Transaction, committed: bool) -> None:
        """A transaction has committed or rolled back."""


class Transactions:
    def __init__(
        self, catalog: Catalog, storage: Storage, jobs: Jobs[Any], observers: Sequence[TransactionObserver]
    ) -> None:
        self._clock, self._storage, self._jobs, self._observers = catalog.clock, storage, jobs, observers
        self.commits = 0
        self.highest = 0
        self.open: dict[int, Transaction] = {}
        self.history = History(catalog, storage, lambda: (each.started for each in self.open.values()))
        self.locks: dict[Object, tuple[Transaction, list[tuple[Transaction, Job[Any]]]]] = {}

    def snapshot(self) -> Snapshot:
        return Snapshot(self.commits, self.highest, self.stamps(self.open))

    def stamps(self, ids: Collection[int]) -> frozenset[int]:
        """All that mark the row versions of some open transactions."""
        return frozenset(ids).union(*(self.open[each].calls for each in ids))

    def mark(self) -> Snapshot:
        """A commit of nothing, so that points before some DDL can be told from those after it."""
        self.commits += 1
        self.history.committed(self.snapshot(), ())
        return self.snapshot()

    def begin(self, session_id: int, user: str) -> Transaction:
        began = self.snapshot()
        self.highest += 1
        self.open[self.highest] = transaction = Transaction(
            self.highest, session_id, user, began, self._clock.now
        )
        return transaction

    def commit(self, transaction: Transaction) -> None:
        for observer in self._observers:
            observer.committing(transaction)
        self.commits += 1
        for table, appended in transaction.written.items():
            table.changed = self.commits
            if appended:
                table.appended = self.commits
        for stream, offset in transaction.consumed.items():
            stream.offset, stream.initial, stream.renewed = offset, False, self._clock.now
        self._end(transaction, committed=True)

    def rollback(self, transaction: Transaction) -> None:
        while transaction.calls:
            self._undo(*transaction.calls.popitem())
        self._undo(transaction.id, transaction.written)
        self._end(transaction, committed=False)

    def _undo(self, stamp: int, tables: Iterable[Table]) -> None:
        for table in tables:
            self._storage.run(table.undo(stamp))

    @contextmanager
    def call(self, transaction: Transaction) -> Iterator[None]:
        """A CALL that fails takes back what it did in its caller's transaction, which keeps its locks."""
        written, consumed, callbacks = (
            dict(transaction.written),
            dict(transaction.consumed),
            transaction.on_end[:],
        )
        self.highest += 1
        stamp = self.highest
        tables = transaction.calls.setdefault(stamp, set())
        try:
            yield
        except BaseException:
            if transaction.calls.pop(stamp, None) is not None:  # or all of it has been rolled back
                self._undo(stamp, tables)
                for table in tables - written.keys():
                    table.writers.discard(transaction.id)
                for callback in [each for each in transaction.on_end if each not in callbacks]:
                    callback(False)
                transaction.written, transaction.consumed, transaction.on_end = written, consumed, callbacks
                for observer in self._observers:
                    observer.undone(transaction, stamp)
            raise
        if transaction.calls.pop(stamp, None):
            for table in tables:
                self._storage.run(table.restamp(stamp, transaction.stamp))
                transaction.wrote(table, appended=False)

    def _end(self, transaction: Transaction, committed: bool) -> None:
        del self.open[transaction.id]
        for table in transaction.written:
            table.writers.discard(transaction.id)
        for target in transaction.locks:
            if waiting := self.locks.pop(target)[1]:
                heir, job = waiting.pop(0)
                self.locks[target] = (heir, waiting)
                heir.locks.append(target)
                job.wake()
        if committed and transaction.written:
            self.history.committed(self.snapshot(), transaction.written)
        for callback in transaction.on_end:
            callback(committed)
        for observer in self._observers:
            observer.ended(transaction, committed)

    def _waits_for(self, waiter: Transaction, other: Transaction) -> bool:
        """Directly or through others. No cycle exists, as the wait that would close one is refused."""
        for holder, waiting in self.locks.values():
            if any(each is waiter for each, _ in waiting):
                return holder is other or self._waits_for(holder, other)
        return False

    def lock(self, transaction: Transaction, target: Object, timeout: int) -> None:
        """Hold `target` until the transaction ends, waiting for it in turn (S-LOCK-2)."""
        if target not in self.locks:
            self.locks[target] = (transaction, [])
            transaction.locks.append(target)
        holder, waiting = self.locks[target]
        if holder is transaction:
            return
        job = self._jobs.job
        if self._waits_for(holder, transaction):  # the latest statement is the victim
            message = f"Statement '{job.query.id}' was aborted to end a deadlock on '{target.name.name}'."
            raise SqlError(message, 625, "57014")
        if timeout:
            waiting.append((transaction, job))
            job.held_up = True
            try:
                job.wait(timeout)
            finally:
                if (transaction, job) in waiting:
                    waiting.remove((transaction, job))
        if target not in transaction.locks:
            raise SqlError(
                f"Another statement has locked {target.kind.lower()} '{target.name.name}' in transaction "
                f"{self.locks[target][0].id} and this lock has not yet been released. Your statement "
                f"'{job.query.id}' was aborted because waiting for this lock is currently not allowed.",
                625,
                "57014",
            )

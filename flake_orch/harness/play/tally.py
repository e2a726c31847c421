"""How many rows each task inserted or updated in each table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from flake_orch.emulator.sessions.session import Observer, Read, Session
from flake_orch.emulator.storage.duck import Storage
from flake_orch.emulator.storage.stored import Offset
from flake_orch.emulator.storage.transactions import Transaction
from flake_orch.harness.trace import Execution
from flake_orch.model import Name


class Tally(Observer):
    """Counts the row versions that a body commits, whatever statement or language wrote them."""

    def __init__(
        self, storage: Storage, executions: Mapping[Session, Execution], rows: Counter[tuple[Name, Name]]
    ) -> None:
        self._storage, self._executions, self._rows = storage, executions, rows
        self._tasks: dict[Transaction, Name] = {}
        self._names: dict[Transaction, dict[int, Name]] = {}  # a SWAP may come before a held commit lands

    def wrote(self, read: Read, streams: Sequence[Offset]) -> None:
        if read.transaction and (execution := self._executions.get(read.session)):
            self._tasks[read.transaction] = execution.task
            self._names[read.transaction] = {table.id: table.name for table in read.transaction.written}

    def committing(self, transaction: Transaction) -> None:
        names = self._names.pop(transaction, {})
        if task := self._tasks.pop(transaction, None):
            for table in (each for each in transaction.written if not each.released):
                counts = (
                    f"(SELECT count(*) FROM {k}{table.id} WHERE _from = {transaction.id})" for k in "th"
                )
                ((count,),) = self._storage.run(f"SELECT {' + '.join(counts)}")
                self._rows[task, names.get(table.id, table.name)] += count

"""Tables that Snowflake fills by itself, and that DML cannot write."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Field, Result, Row
from flake_orch.emulator.objects.stages.files import StagedFile
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.duck import Storage, rows_sql
from flake_orch.emulator.storage.tables import Table
from flake_orch.emulator.storage.transactions import Transaction
from flake_orch.errors import SqlError


class MaintainedTable(Table):
    def insertion(self, rows: str | list[str], transaction: int) -> str:
        raise self._read_only()

    def rewrite(self, plan: str, transaction: int, report: str, operations: Collection[str] = "") -> str:
        raise self._read_only()

    def _read_only(self) -> SqlError:
        return errors.compilation(f"DML is not allowed on {self.kind.lower()} '{self.name}'.", 2, "0A000")

    def apply(self, storage: Storage, plan: str, transaction: Transaction) -> tuple[int, int]:
        """Carry out a plan of the kind that `rewrite` takes. Returns how many versions came and went."""
        report = "SELECT count(*) FILTER (_op <> 'D'), count(*) FILTER (_op <> 'I') FROM p"
        ((came, went),) = storage.run(super().rewrite(plan, transaction.stamp, report))
        if came or went:
            transaction.wrote(self, appended=bool(came))
        return came, went

    def register(
        self,
        session: Session,
        listed: dict[str, StagedFile],
        files: dict[str, StagedFile],
        prefix: str,
        rows: Callable[[str, StagedFile], Iterable[Row]],
    ) -> Result:
        """Bring a table of files, and what is `listed` in it, into line with the `files` under a prefix.

        Its first column is the path. A file that has changed is deleted and inserted anew.
        """
        with session.writing(locks=[self]) as read:
            assert read.transaction
            before = dict(listed)
            gone = [
                path for path in before if path.startswith(prefix) and files.get(path) is not before[path]
            ]
            come = [path for path in files if path.startswith(prefix) and before.get(path) is not files[path]]
            paths = rows_sql([Field("path")], [(path,) for path in gone])
            fields = [Field(column.name, column.type) for column in self.columns]
            new = rows_sql(fields, [row for path in come for row in rows(path, files[path])])
            self.apply(
                session.storage,
                f"SELECT abs(_rid), 'D', {self.stored} FROM t{self.id} "
                f"WHERE {self.columns[0].stored} IN ({paths}) UNION ALL SELECT NULL, 'I', * FROM ({new})",
                read.transaction,
            )
            for path in gone:
                del listed[path]
            listed.update((path, files[path]) for path in come)

            def undo(committed: bool) -> None:
                if not committed:
                    listed.clear()
                    listed.update(before)

            read.transaction.on_end.append(undo)
        changes = dict.fromkeys(gone, "UNREGISTERED")
        changes |= {path: "REGISTERED_UPDATE" if path in before else "REGISTERED_NEW" for path in come}
        report = [
            (path, how, f"File {how.split('_')[0].lower()} successfully.") for path, how in changes.items()
        ]
        return Result([Field("file"), Field("status"), Field("description")], report)

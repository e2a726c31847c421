"""Give other values to the rows that an event inserts, whatever its SQL, before anyone can see them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from flake_orch.emulator.sessions.session import Observer, Read, Session
from flake_orch.emulator.storage.columns import Column
from flake_orch.emulator.storage.stored import Offset
from flake_orch.errors import SqlError
from flake_orch.harness.scenario import Twisted

# The last digit of each value becomes 7, or 6 if it is 7, so that texts still cast as they did.
_DIGITS = r"""CASE WHEN {0} = {1} THEN regexp_replace({0}, '7(["}},\]]|$)', '6\1', 'g') ELSE {1} END"""
# The key that marks a VARIANT's typed value ends in a digit too, and must stay.
_SEVENS = r"""replace(regexp_replace({0}, '\d(["}},\]]|$)', '7\1', 'g'), '"\u0007":[', '"\u0000":[')"""
_REAL_DAYS = r"regexp_replace({0}, '(\d{{4}}-\d\d-)37', '\127', 'g')"


class Twister(Observer):
    def __init__(self) -> None:
        self.of_session: dict[Session, Twisted | None] = {}

    def wrote(self, read: Read, streams: Sequence[Offset]) -> None:
        if not (twist := self.of_session.get(read.session)) or not (transaction := read.transaction):
            return
        for table in transaction.written:
            new = f"SELECT _rid FROM t{table.id} WHERE _from = {transaction.stamp} AND _rid > 0 ORDER BY 1"
            rows = new if twist.row is None else f"{new} LIMIT 1 OFFSET {twist.row}"
            given = [column for column in table.columns if not column.sequence]
            for column in given[:1] if twist.key else given[1:]:
                if value := _other(column, twist.key):
                    with suppress(SqlError):  # the column has no room for it
                        read.session.storage.run(
                            f"UPDATE t{table.id} SET {column.stored} = {value} WHERE _rid IN ({rows})"
                        )


def _other(column: Column, key: bool) -> str | None:
    kind, name = column.type.name, column.stored
    if kind in ("NUMBER", "FLOAT"):
        return f"{name} + {1000 if key else 2}"
    if kind == "VARCHAR" and key:
        return f"{name} || '7'"
    if kind in ("VARCHAR", "VARIANT", "OBJECT", "ARRAY"):
        return _REAL_DAYS.format(_DIGITS.format(name, _SEVENS.format(name)))
    if kind in ("TIMESTAMP_NTZ", "TIMESTAMP_LTZ"):
        return f"{name} + INTERVAL 1 MILLISECOND"
    return f"{name} + 1" if kind == "DATE" and key else None

"""A point between commits."""

from __future__ import annotations

from typing import NamedTuple


class Snapshot(NamedTuple):
    commits: int  # how many had happened, which puts snapshots in order
    highest: int  # the last transaction id handed out
    open: frozenset[int]  # those not yet committed

    def sees(self, column: str) -> str:
        """SQL: the transaction in `column` had committed."""
        others = f" AND {column} NOT IN ({self._open})" if self.open else ""
        return f"({column} <= {self.highest}{others})"

    def misses(self, column: str) -> str:
        """The opposite, as a range that zone maps can use."""
        if not self.open:
            return f"({column} > {self.highest})"
        return f"({column} >= {min(self.open)} AND ({column} > {self.highest} OR {column} IN ({self._open})))"

    @property
    def _open(self) -> str:
        return ", ".join(map(str, sorted(self.open)))


class Point(NamedTuple):
    """What AT or BEFORE names."""

    time: float
    snapshot: Snapshot


BEGINNING = Point(float("-inf"), Snapshot(0, 0, frozenset()))

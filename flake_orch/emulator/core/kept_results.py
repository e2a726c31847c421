"""Results stay at hand for RESULT_SCAN and async clients, but large ones must not pile up."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from flake_orch.emulator.core.query import Query
from flake_orch.emulator.core.result import Row
from flake_orch.errors import Unsupported

_LARGE = 1000  # values in a result
KEPT_VALUES = 10_000_000


class _Dropped(Sequence[Row]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, _: Any) -> NoReturn:
        raise Unsupported(f"reading a result again after {KEPT_VALUES:,} values of later ones")


class KeptResults:
    def __init__(self) -> None:
        self._large: deque[tuple[Query[Any], int]] = deque()
        self._values = 0

    def add(self, query: Query[Any]) -> None:
        if not query.result or (size := len(query.result.rows) * len(query.result.fields)) < _LARGE:
            return
        self._large.append((query, size))
        self._values += size
        while self._values - self._large[0][1] > KEPT_VALUES:
            old, size = self._large.popleft()
            self._values -= size
            old.result = old.result and replace(old.result, rows=_Dropped(len(old.result.rows)))

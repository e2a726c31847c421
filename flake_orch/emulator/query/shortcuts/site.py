"""What a shortcut is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from flake_orch.emulator.core.types import SqlType
from flake_orch.emulator.query.library import (
    Settings,
)
from flake_orch.emulator.query.values import Value


class Site(NamedTuple):
    """One call. Its arguments are cheap to repeat."""

    settings: Settings
    returns: SqlType
    library: Callable[[], str]  # SQL that asks the library

    def where(self, sure: str, sql: str) -> str:
        """`sql` must give NULL if `sure` does."""
        return f"CASE WHEN NOT ({sure}) THEN {self.library()} ELSE CAST({sql} AS {self.returns.storage}) END"

    def tried(self, sql: str, *given: Value) -> str:
        """`sql`, unless it fails or gives NULL although all of `given` have values."""
        present = " AND ".join(f"{each.sql} IS NOT NULL" for each in given)
        attempt = f"try(CAST({sql} AS {self.returns.storage}))"
        return f"CASE WHEN {present} THEN coalesce({attempt}, {self.library()}) END"


Shortcut = Callable[..., str | None]  # from the site and the arguments; None if it has no way
F = TypeVar("F", bound=Shortcut)
SHORTCUTS: dict[Callable[..., object], Shortcut] = {}

UNZONED = ("DATE", "TIMESTAMP_NTZ")


def shortcut_for(function: Callable[..., object]) -> Callable[[F], F]:
    def register(shortcut: F) -> F:
        SHORTCUTS[function] = shortcut
        return shortcut

    return register


def small(value: Value, lowest: int = 0) -> int | None:
    """A whole constant in a range where nothing overflows."""
    return value.constant if type(value.constant) is int and lowest <= value.constant < 10**6 else None

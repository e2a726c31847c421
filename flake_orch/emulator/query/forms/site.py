"""What a form is given."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from flake_orch.emulator.core.settings import Settings
from flake_orch.emulator.core.types import SqlType
from flake_orch.emulator.query.values import Value


class Site(NamedTuple):
    """One call. Its arguments are cheap to repeat."""

    settings: Settings
    returns: SqlType
    library: Callable[[], str]  # SQL that asks the library

    def unless(self, unusual: str, sql: str) -> str:
        """`sql` must give NULL if `unusual` does."""
        return f"CASE WHEN {unusual} THEN {self.library()} ELSE {self.typed(sql)} END"

    def tried(self, sql: str, present: str) -> str:
        """`sql`, unless it does not convert or gives NULL although a value is `present`."""
        asked = f"CASE WHEN {present} THEN {self.library()} END"
        return f"coalesce(TRY_CAST({sql} AS {self.returns.storage}), {asked})"

    def typed(self, sql: str) -> str:
        return f"CAST({sql} AS {self.returns.storage})"


# From the site and the arguments, SQL of the result's type; None if these arguments are for the library.
Form = Callable[..., str | None]
F = TypeVar("F", bound=Form)
FORMS: dict[Callable[..., object], Form] = {}

UNZONED = ("DATE", "TIMESTAMP_NTZ")


def form_of(function: Callable[..., object]) -> Callable[[F], F]:
    def register(form: F) -> F:
        FORMS[function] = form
        return form

    return register


def small(value: Value) -> int | None:
    """A whole constant in a range where nothing overflows."""
    return value.constant if type(value.constant) is int and 0 <= value.constant < 10**6 else None

"""A table or stage that a pipeline is fed through, and the actions that feed it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from flake_orch.harness.scenario import Put, Sql
from flake_orch.model import Name

Actions = list[Sql | Put]


@dataclass(frozen=True, eq=False, kw_only=True)
class Feed(ABC):
    """Row `n` is always the same row. Keys rise with `n`, and it joins row `n` of every other feed.

    A `twist` above 0 gives the same key with other values, which pass the same filters.
    """

    name: Name  # of the table, or of the stage
    streamed: bool = False  # a stream watches it, or what it loads
    changeable: bool = False  # a standard stream watches it, so updates and deletes flow on
    replaces: bool = False  # it is read by one file name, so each insert takes the place of the last

    @abstractmethod
    def insert(self, *numbers: int, twist: int = 0) -> Actions:
        """Rows that get through, with no NULL unless a filter asks for one."""

    @abstractmethod
    def show(self, number: int, twist: int = 0) -> list[dict[str, str]]:
        """Each row that the number stands for, by column, for a message."""

    def update(self, number: int, twist: int = 1) -> Actions:
        """Makes the row what `insert(number, twist=twist)` gives. Empty if it cannot be updated."""
        return []

    def delete(self, number: int) -> Actions:
        return []

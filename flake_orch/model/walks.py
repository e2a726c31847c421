"""A walk over any graph, for those that `graphlib` does not make."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def reached(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> list[T]:
    """`starts` and all that they lead to, each once, nearest first."""
    seen = dict.fromkeys(starts)
    for each in (queue := list(seen)):
        fresh = dict.fromkeys(other for other in following(each) if other not in seen)
        seen |= fresh
        queue += fresh
    return queue

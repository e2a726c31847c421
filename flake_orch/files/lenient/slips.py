"""Tell a mistyped name from that of an object which is defined elsewhere."""

from __future__ import annotations

from collections.abc import Iterable

from flake_orch.model import Name

_SHORTEST = 3  # any two shorter names are a slip apart


class Slips:
    def __init__(self, defined: Iterable[Name]) -> None:
        self._defined = list(defined)

    def near(self, name: Name, bare: bool) -> bool:
        """`bare` says that it was written with no schema, so that leaving one out may be the slip."""
        for other in self._defined:
            differing = [(a, b) for a, b in zip(name, other, strict=True) if a != b]
            if (bare and name.name == other.name) or (len(differing) == 1 and _one_slip(*differing[0])):
                return True
        return False


def _one_slip(first: str, second: str) -> bool:
    """A wrong case, or one letter added, lost, changed or moved. Other digits make another name."""
    first, second = first.upper(), second.upper()
    if max(len(first), len(second)) < _SHORTEST:
        return first == second
    while first and first[:1] == second[:1]:
        first, second = first[1:], second[1:]
    while first and first[-1:] == second[-1:]:
        first, second = first[:-1], second[:-1]
    if first.isdecimal() and second.isdecimal():
        return False
    return max(len(first), len(second)) < 2 or (len(first) == 2 and first == second[::-1])

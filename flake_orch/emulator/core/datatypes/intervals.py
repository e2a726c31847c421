"""Interval values, which are a number of months or of nanoseconds, to text and back."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

SIZES = {
    "YEAR": 12,
    "MONTH": 1,
    "DAY": 86_400 * 10**9,
    "HOUR": 3600 * 10**9,
    "MINUTE": 60 * 10**9,
    "SECOND": 10**9,
}
_BEFORE = {"MONTH": "-", "HOUR": " ", "MINUTE": ":", "SECOND": ":"}


def read(text: str, units: Sequence[str]) -> int | None:
    later = "".join(rf"{_BEFORE[each]}(\d\d?)" for each in units[1:])
    fraction = r"(?:\.(\d{1,9}))?" if units[-1] == "SECOND" else "()"
    if not (match := re.fullmatch(rf"\s*([-+]?)(\d{{1,18}}){later}{fraction}\s*", text)):
        return None
    sign, *fields, digits = match.groups("")
    amounts = {unit: int(each) * SIZES[unit] for unit, each in zip(units, fields, strict=True)}
    if any(amounts[unit] >= SIZES[larger] for larger, unit in pairwise(units)):
        return None
    return (sum(amounts.values()) + int(digits.ljust(9, "0"))) * (-1 if sign == "-" else 1)


def fields(value: int, units: Sequence[str]) -> dict[str, int]:
    """Without their sign."""
    rest, found = abs(value), {}
    for unit in units:
        found[unit], rest = divmod(rest, SIZES[unit])
    return found


def write(value: int, units: Sequence[str], scale: int) -> str:
    (_, first), *later = fields(value, units).items()
    text = f"{'-' if value < 0 else '+'}{first}" + "".join(
        f"{_BEFORE[unit]}{each:02}" for unit, each in later
    )
    return f"{text}.{abs(value) % 10**9:09}"[: len(text) + 1 + scale] if scale else text

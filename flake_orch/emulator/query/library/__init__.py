"""Snowflake's scalar functions, as Python. They know nothing of SQL text, sessions or DuckDB."""

from flake_orch.emulator.core.settings import Settings, settings_of
from flake_orch.emulator.query.library import (
    arrays,
    binary,
    conversions,
    dates,
    markup,
    numbers,
    objects,
    patterns,
    strings,
)
from flake_orch.emulator.query.library.registry import FUNCTIONS, Function

__all__ = [
    "FUNCTIONS",
    "Function",
    "Settings",
    "arrays",
    "binary",
    "conversions",
    "dates",
    "markup",
    "numbers",
    "objects",
    "patterns",
    "settings_of",
    "strings",
]

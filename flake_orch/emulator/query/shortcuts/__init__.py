"""DuckDB's own way to the library's result, for the common uses of the commonest functions.

They take longer to plan than a call into Python, but far less for each row. The library stays the
definition: it computes constants, takes every row that a shortcut is unsure of, and raises the errors.
"""

from flake_orch.emulator.query.shortcuts import scalars  # noqa: F401  (they register themselves)
from flake_orch.emulator.query.shortcuts.casts import cast, cast_at_path
from flake_orch.emulator.query.shortcuts.documents import flatten, json_path
from flake_orch.emulator.query.shortcuts.site import SHORTCUTS, Shortcut, Site

__all__ = ["SHORTCUTS", "Shortcut", "Site", "cast", "cast_at_path", "flatten", "json_path"]

"""Statements, functions and views register themselves on import, and are imported when first needed."""

from __future__ import annotations

import importlib
import threading
from functools import cache

_EMULATOR = __name__.rsplit(".", 2)[0]
# The modules for what nearly every session begins with. Any other statement loads them all.
COMMON = {
    ("SELECT", ""): "query.select",
    ("INSERT", ""): "objects.tables.insert",
    **{(verb, ""): "objects.tables.merge" for verb in ("UPDATE", "DELETE", "MERGE")},
    **dict.fromkeys([("CREATE", "DATABASE"), ("CREATE", "SCHEMA"), ("USE", "")], "objects.account.databases"),
    ("CREATE", "TABLE"): "objects.tables.ddl",
}
_importing = threading.RLock()  # emulators in several threads must not see half-made modules


@cache
def _load(module: str) -> None:
    with _importing:
        importlib.import_module(f"{_EMULATOR}.{module}")


@cache
def load_all() -> None:
    import pkgutil

    objects = importlib.import_module(f"{_EMULATOR}.objects")
    with _importing:
        for module in pkgutil.walk_packages(objects.__path__, f"{objects.__name__}."):
            if not module.name.endswith("guest"):  # those are for child processes
                importlib.import_module(module.name)
    _load("query.select")
    _load("scripting.blocks")


def load_handler(verb: str, kind: str) -> None:
    if module := COMMON.get((verb, kind)):
        _load(module)
    else:
        load_all()

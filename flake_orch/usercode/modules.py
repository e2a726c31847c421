"""Which modules are the user's. One process loads project after project, each with its own `utils`."""

from __future__ import annotations

import importlib
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from flake_orch.usercode import looks

LOAD_SECONDS = 120
_OURS = ("flake_orch", "airflow_plugin", "dagster_plugin", "__main__")  # may lie in the user's folder too
_folders: list[Path] = []
_added: list[str] = []  # to the import path
supposed: list[Any] = []  # the `LoadContext` that this project's files have had
_get_code = SourceFileLoader.get_code


def enter(folder: Path) -> None:
    """Take the code in `folder` as the user's. What was theirs before runs again when next imported."""
    packages = {
        name
        for name, module in list(sys.modules.items())
        for known in [getattr(module, "__dict__", {})]
        if "." not in name
        and (
            "__stand_in__" in known
            or any(is_users(str(each), name) for each in [known.get("__file__"), *known.get("__path__", ())])
        )
    }
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
    sys.path[:] = [each for each in sys.path if each not in _added]
    _folders[:], _added[:] = [folder], []
    supposed.clear()
    sys.dont_write_bytecode = True  # the folder is not ours
    SourceFileLoader.get_code = _code_of  # type: ignore[method-assign, assignment]
    importlib.invalidate_caches()


def _code_of(loader: SourceFileLoader, name: str) -> Any:
    theirs = is_users(loader.path, name)
    return looks.compiled(loader.get_data(loader.path), loader.path) if theirs else _get_code(loader, name)


def extend_path(folders: Iterable[Path], first: bool = False) -> None:
    new = [each for each in dict.fromkeys(map(str, folders)) if each not in sys.path]
    sys.path[:] = [*new, *sys.path] if first else [*sys.path, *new]
    _added.extend(new)


def is_users(file: str, module: str = "") -> bool:
    """A virtual environment, or Python itself, may lie inside the user's folder."""
    theirs = "site-packages" not in file and module.partition(".")[0] not in (
        *_OURS,
        *sys.stdlib_module_names,
    )
    return theirs and any(file.startswith(f"{folder}/") for folder in _folders)


def importable(file: Path) -> bool:
    """Whether its own name leads to it."""
    with suppress(ImportError, ValueError):
        return file.stem.isidentifier() and getattr(find_spec(file.stem), "origin", None) == str(file)
    return False


def name_of(file: Path) -> str:
    """Not its own, since it may be called `airflow.py`."""
    return f"file_{file.stem.replace('.', '_')}"


def run_file(file: Path) -> ModuleType:
    spec = spec_from_file_location(name_of(file), file)
    if not (spec and spec.loader):
        raise ImportError("it is not a .py file")
    module = sys.modules[spec.name] = module_from_spec(spec)
    with limited():
        spec.loader.exec_module(module)
    return module


@contextmanager
def limited() -> Iterator[None]:
    """So that a file which waits for something at import is one that fails."""

    def expire(*_: object) -> None:
        raise TimeoutError(f"it did not finish within {LOAD_SECONDS} seconds")

    before = signal.signal(signal.SIGALRM, expire)
    signal.alarm(LOAD_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)

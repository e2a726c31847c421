"""What a user's code expects around it and does not find here: packages, variables and files.

Each gets a stand-in that lets the code load, and that is noticed if it reaches the SQL or steers the code.
"""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self
from unittest.mock import patch

from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.flows import recording
from flake_orch.migrate.flows.flow import Flow
from flake_orch.migrate.flows.marks import Mark, readable
from flake_orch.migrate.report import Note, changed

_ENVIRONMENT = "environment variable"
_folders: list[Path] = []  # that hold the user's code


def _is_users(file: str) -> bool:
    return "site-packages" not in file and any(file.startswith(f"{folder}{os.sep}") for folder in _folders)


def _called_by_user() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        # `from package import name` tries the name as a module too, and must then fail as it would have.
        if code.co_name == "_handle_fromlist":
            return False
        if not code.co_filename.startswith((__file__, "<frozen", os.__file__)):
            return _is_users(code.co_filename) and not _is_ours(frame.f_globals.get("__name__"))
    return False


def _is_ours(module: object) -> bool:
    """flake-orch itself may be checked out in the user's folder."""
    return str(module).partition(".")[0] in ("flake_orch", "airflow_plugin", "dagster_plugin")


def forget_modules() -> None:
    """So that the user's own modules run again when next imported."""
    files = {
        name: str(getattr(each, "__dict__", {}).get("__file__")) for name, each in list(sys.modules.items())
    }
    packages = {name.partition(".")[0] for name, file in files.items() if _is_users(file)} - {"__main__"}
    for name in files:
        if name.partition(".")[0] in packages and not _is_ours(name):
            del sys.modules[name]


class Surroundings(MetaPathFinder, Loader):
    """`special` gives the stand-in for a dotted name that needs a better one than the usual."""

    current: ClassVar[Surroundings]

    def __init__(
        self,
        folder: Path,
        variables: Mapping[str, str],
        special: Callable[[str], Any] = lambda _: None,
        on_call: Callable[[str, dict[str, Any]], Any] = lambda *_: None,
    ) -> None:
        self.folder, self.variables, self.special, self.on_call = folder, variables, special, on_call
        self.notes: dict[Note, None] = {}
        self.unset: dict[str, None] = {}  # what the code has asked for in vain
        self.steered: dict[str, None] = {}  # those of them that it has looked into

    @contextmanager
    def active(self) -> Iterator[Self]:
        Surroundings.current = self
        _folders.append(self.folder)
        os.environ.__class__ = _Environment
        with (
            patch.object(sys, "meta_path", [*sys.meta_path, self]),
            patch.object(sys, "dont_write_bytecode", True),
        ):
            yield self

    def value(self, kind: str, name: str, *default: Any) -> Any:
        """From `--var`, else the code's own default, else a stand-in."""
        if name in self.variables:
            return self.variables[name]
        if default:
            self.notes[
                changed(kind, f"{name} has the code's default; give any other with --var {name}=VALUE")
            ] = None
            return default[0]
        need = f"the {kind} {name} (give --var {name}=VALUE)"
        self.unset[need] = None
        return Unset(Mark(need))

    def failure(self, file: Path, error: BaseException) -> tuple[str, str]:
        """Where and why a file did not load."""
        error = error.__cause__ or error if isinstance(error, FlakeOrchError) else error
        frames = [each for each in traceback.extract_tb(error.__traceback__) if _is_users(each.filename)]
        where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else str(file)
        if isinstance(error, SyntaxError):
            where = f"{error.filename}:{error.lineno}"
        hint = f"; it may need {', '.join(self.unset)}" if self.unset else ""
        cause = " ".join(readable(str(error)).split())[:500]
        return where, f"it does not load: {type(error).__name__}: {cause}{hint}"

    def annotated(self, flow: Flow) -> Flow:
        flow.notes += self.notes
        if self.steered:
            flow.obstacle = f"its code takes decisions by {', '.join(self.steered)}"
        return flow

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        parent = sys.modules.get(name.rpartition(".")[0])
        wanted = isinstance(parent, _Module) or _called_by_user()
        return ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


def _steer(need: str) -> None:
    if _called_by_user() and not recording.notice(need):
        Surroundings.current.steered[need] = None


class Unset(str):
    """The value of a variable that was not given."""

    def _steer(self) -> None:
        _steer(Mark.read(self).label)

    def __eq__(self, other: object) -> bool:
        self._steer()
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __bool__(self) -> bool:
        """Code that asks whether an environment variable is set can do without it."""
        need = Mark.read(self).label
        if need.startswith(f"the {_ENVIRONMENT}") and _called_by_user():
            Surroundings.current.notes[changed(_ENVIRONMENT, f"{need} is taken to be unset")] = None
            return False
        self._steer()
        return True

    def __iter__(self) -> Iterator[str]:
        self._steer()
        return iter([self])

    def __getitem__(self, _: object) -> Self:
        return self

    def _same(self, *_: object, **__: object) -> Any:
        return self

    def _listed(self, *_: object, **__: object) -> Any:
        return list(self)

    def items(self) -> list[tuple[str, str]]:
        return [(each, each) for each in self]

    __hash__ = str.__hash__
    get = lower = upper = strip = replace = _same
    split = keys = values = _listed


class _Environment(type(os.environ)):  # type: ignore[misc]
    def _lookup(self, name: str, *default: Any) -> Any:
        return Surroundings.current.value(_ENVIRONMENT, name, *default)

    def __getitem__(self, name: str) -> Any:
        if self.encodekey(name) in self._data or not _called_by_user():
            return super().__getitem__(name)
        return self._lookup(name)

    def __contains__(self, name: str) -> bool:
        return self.encodekey(name) in self._data or name in Surroundings.current.variables

    def get(self, name: str, default: Any = None) -> Any:
        if self.encodekey(name) in self._data or not _called_by_user():
            return super().__getitem__(name) if self.encodekey(name) in self._data else default
        return self._lookup(name) if default is None else self._lookup(name, default)


class _Module(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return stand_in(f"{self.__name__}.{name}")


class Absent(type):
    """Anything from a package that is not installed. A class, so as to serve as a base or annotation."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return stand_in(f"{cls.__qualname__}.{name}")

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        recording.notice(cls._need())
        return Surroundings.current.on_call(cls.__qualname__, keywords) or cls

    def __iter__(cls) -> Iterator[Any]:
        _steer(cls._need())
        return iter(())

    def __str__(cls) -> str:
        return str(Mark(cls._need()))

    def _need(cls) -> str:
        return f"{cls.__qualname__}, which is not installed"

    def _same(cls, *_: object) -> Any:
        return cls

    def __exit__(cls, *_: object) -> None:
        pass

    __getitem__ = __enter__ = __add__ = __radd__ = __sub__ = __truediv__ = __rshift__ = __rrshift__ = _same


def stand_in(name: str) -> Any:
    return Surroundings.current.special(name) or Absent(name.rpartition(".")[2], (), {"__qualname__": name})

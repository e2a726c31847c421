"""What a user's code expects around it and does not find here: packages, variables and files.

Each gets a stand-in that lets the code load, and that is noticed if it reaches the SQL or steers the code.
"""

from __future__ import annotations

import builtins
import io
import json
import logging
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self
from unittest.mock import patch

from flake_orch.usercode import looks, modules
from flake_orch.usercode.marks import Mark, readable
from flake_orch.usercode.sandbox import notice

ENVIRONMENT = "environment variable"
_NAMED_IN_YAML = "dagster_snowflake"  # so that Dagster imports it, not the user
_MISSPELT = ("airflow", "airflow.sdk", "dagster", "airflow_plugin", "dagster_plugin")  # if they lack a name


def _called_by_user() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        code = frame.f_code
        # `from package import name` tries the name as a module too, and must then fail as it would have.
        if code.co_name == "_handle_fromlist":
            return False
        on_behalf = code.co_qualname == "EnvVar.get_value"  # Dagster's
        if not on_behalf and not code.co_filename.startswith(
            (__file__, looks.__file__, "<frozen", os.__file__)
        ):
            template = "__jinja_template__" in frame.f_globals
            return template or modules.is_users(code.co_filename, frame.f_globals.get("__name__", ""))
    return False


class LoadContext(MetaPathFinder, Loader):
    """`special` gives the stand-in for a dotted name that needs a better one than the usual."""

    current: ClassVar[LoadContext]

    def __init__(
        self,
        variables: Mapping[str, object],
        special: Callable[[str], Any] = lambda _: None,
        on_call: Callable[[str, dict[str, Any]], Any] = lambda *_: None,
    ) -> None:
        self.variables, self.special, self.on_call = variables, special, on_call
        self.notes: dict[tuple[str, str], None] = {}  # what was supposed: a setting, and how
        self.unset: dict[str, None] = {}  # what the code has asked for in vain
        self.steered: dict[str, None] = {}  # those of them that it has looked into
        self.absent: dict[str, None] = {}  # the modules that it has imported in vain

    @contextmanager
    def active(self) -> Iterator[Self]:
        """Packages go on getting stand-ins afterwards, since steps import them as they run."""
        LoadContext.current, looks.steered = self, self.steered
        modules.supposed.append(self)
        sys.meta_path[:] = [*(each for each in sys.meta_path if not isinstance(each, LoadContext)), self]
        plain, os.environ.__class__ = os.environ.__class__, _Environment
        handlers = list(logging.root.handlers)
        loads = json.loads
        try:
            with (
                patch("json.loads", lambda s, **how: s if isinstance(s, Unset) else loads(s, **how)),
                patch.object(builtins, "open", partial(self._open, open)),
                patch.object(io, "open", partial(self._open, open)),
            ):
                yield self
        finally:
            logging.root.handlers[:] = handlers  # one that stands in would break other files' logging
            os.environ.__class__ = plain

    def _open(self, original: Any, file: Any, *arguments: Any, **options: Any) -> Any:
        """A `.env` file holds the secrets of the environment, which is empty here."""
        name = Path(file).name if isinstance(file, str | Path) else ""
        if name.startswith(".env") or name.endswith(".env"):
            self.notes[ENVIRONMENT, f"{name} is not read; give what matters with --var NAME=VALUE"] = None
            file = os.devnull
        return original(file, *arguments, **options)

    def value(self, kind: str, name: str, *default: Any) -> Any:
        """From `--var`, else the code's own default, else a stand-in."""
        if name in self.variables:
            return str(self.variables[name])
        if default:
            self.notes[kind, f"{name} has the code's default; give any other with --var {name}=VALUE"] = None
            return default[0]
        need = f"the {kind} {name} (give --var {name}=VALUE)"
        self.unset[need] = None
        return Unset(Mark(need))

    def attempt(self, file: Path, work: Callable[[], object], failures: dict[str, str]) -> bool:
        """Whether it went well. A name from another version of an installed package gets a stand-in."""
        while True:
            try:
                work()
                return True
            except (Exception, SystemExit) as error:
                if not _supplied(error):
                    failures.update([self._failure(file, error)])
                    return False

    def _failure(self, file: Path, error: BaseException) -> tuple[str, str]:
        """Where and why a file did not load."""
        while type(error).__name__ == "ComponentTreeException" and error.__cause__:  # it only draws a tree
            error = error.__cause__
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if modules.is_users(each.filename)
        ]
        where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else str(file)
        if isinstance(error, SyntaxError):
            where = f"{error.filename}:{error.lineno}"
        hint = f"; it may need {', '.join(self.unset)}" if self.unset else ""
        packages = dict.fromkeys(_package(name) for name in self.absent)
        if packages and not isinstance(error, SyntaxError | NameError | ImportError | OSError):
            hint += f"; a stand-in may be the cause, so install {', '.join(packages)}"
        cause = " ".join(readable(str(error)).split())[:500]
        return where, f"it does not load: {type(error).__name__}: {cause}{hint}"

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        parent = sys.modules.get(name.rpartition(".")[0])
        wanted = isinstance(parent, _Module) or name == _NAMED_IN_YAML or _called_by_user()
        return ModuleSpec(name, self, is_package=True) if wanted else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self.absent[spec.name] = None
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__stand_in__"] = True


def _package(module: str) -> str:
    parts = module.split(".")
    if parts[:2] == ["airflow", "providers"]:
        return "-".join(
            ["apache", *parts[: 3 + (parts[2:3] in (["common"], ["apache"], ["microsoft"], ["cncf"]))]]
        )
    return parts[0].replace("_", "-") if parts[0].startswith("dagster_") else parts[0]


def _supplied(error: BaseException) -> bool:
    lacking = re.match(r"cannot import name '(\w+)'", str(error)) if isinstance(error, ImportError) else None
    name, path = getattr(error, "name", None) or "", getattr(error, "path", None) or ""
    module = sys.modules.get(name) if "site-packages" in path and name not in _MISSPELT else None
    asker = traceback.extract_tb(error.__traceback__)[-1].filename
    if not (lacking and module and modules.is_users(asker)) or lacking[1] in vars(module):
        return False
    setattr(module, lacking[1], stand_in(f"{name}.{lacking[1]}"))
    return True


def _steer(need: str) -> None:
    if _called_by_user():
        looks.steer(need)


class Unset(str, looks.Watched):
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
        if need.startswith(f"the {ENVIRONMENT}") and _called_by_user():
            LoadContext.current.notes[ENVIRONMENT, f"{need} is taken to be unset"] = None
            return False
        self._steer()
        return True

    def _identical(self, constant: bool | None) -> bool:
        """Code that asks this mostly goes on to raise, and would not load."""
        if constant is None and (need := Mark.read(self).label).startswith(f"the {ENVIRONMENT}"):
            LoadContext.current.notes[ENVIRONMENT, f"{need} is taken to be set"] = None
        return False

    def _converted(self, kind: Any) -> Any:
        self._steer()
        return kind(self)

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
        return LoadContext.current.value(ENVIRONMENT, name, *default)

    def __getitem__(self, name: str) -> Any:
        if self.encodekey(name) in self._data or not _called_by_user():
            return super().__getitem__(name)
        return self._lookup(name)

    def __contains__(self, name: str) -> bool:
        there = self.encodekey(name) in self._data or name in LoadContext.current.variables
        if not there and _called_by_user():
            how = f"{name} is taken to be unset; give any value with --var {name}=VALUE"
            LoadContext.current.notes[ENVIRONMENT, how] = None
        return there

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
        notice(cls.need())
        return LoadContext.current.on_call(cls.__qualname__, keywords) or cls

    def __iter__(cls) -> Iterator[Any]:
        _steer(cls.need())
        return iter(())

    def __str__(cls) -> str:
        return str(Mark(cls.need()))

    def need(cls) -> str:
        return cls.__qualname__ if " " in cls.__qualname__ else f"{cls.__qualname__}, which is not installed"

    def _same(cls, *_: object) -> Any:
        return cls

    def __exit__(cls, *_: object) -> None:
        pass

    __getitem__ = __enter__ = __add__ = __radd__ = __sub__ = __truediv__ = __rshift__ = __rrshift__ = _same


def stand_in(name: str) -> Any:
    return LoadContext.current.special(name) or absent(name)


def absent(name: str) -> Absent:
    return Absent(name.rpartition(".")[2], (), {"__qualname__": name})

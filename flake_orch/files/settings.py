"""Find and read `flake-orch.toml`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flake_orch.errors import FlakeOrchError, Source, SqlError
from flake_orch.files.paths import MAX_SETTINGS_BYTES, find_above, read_text
from flake_orch.model.names import did_you_mean
from flake_orch.model.settings import Acceptance, Settings
from flake_orch.sql.syntax.characters import stray_character
from flake_orch.sql.syntax.use import given_context

FILE_NAME = "flake-orch.toml"
_DEEP_KEY = re.compile(r"^[ \t\[]*+(?:[\w \t\"'-]++\.){50}", re.MULTILINE)
# A list holds the shape of its items. The key * stands for any key.
_KEYS = {
    "name": str,
    "paths": [str],
    "exclude": [str],
    "database": str,
    "schema": str,
    "vars": {"*": object},
    "stages": {"*": str},
    "accept": [{"kind": str, "object": str, "reason": str}],
    "check": {"tasks": {"*": str}, "pass_over": [str]},
    "lint": {"ignore": [str]},
    "external": [str],
    "stubs": {"*": str},
    "connection": str,
}
_SHAPE = {**_KEYS, "env": {"*": _KEYS}}


class _Mistake(Exception):
    """Its arguments are the key and what is wrong with it."""


def find_settings(path: Path, env: str | None = None) -> Settings:
    """The settings in or nearest above `path`, else the defaults. The keys of `[env.NAME]` win."""
    if file := find_above(path, FILE_NAME):
        return read_settings(file, env)
    if env is not None:
        raise FlakeOrchError(f"there is no environment {env!r}: no {FILE_NAME} is in or above {path}")
    return Settings()


def read_settings(file: Path, env: str | None = None) -> Settings:
    import tomllib

    text = read_text(file, MAX_SETTINGS_BYTES)
    if deep := _DEEP_KEY.search(text):  # tomllib's memory grows with the square of a key's parts
        line = text.count("\n", 0, deep.start()) + 1
        raise FlakeOrchError("this key has more than the limit of 50 parts", Source(str(file), line))
    try:
        found = _conform(tomllib.loads(text), _SHAPE, "")
        environments = found.pop("env", {})
        for each in (found, *environments.values()):
            _check(each)
    except RecursionError:
        raise FlakeOrchError("its values are nested too deeply", Source(str(file), 0)) from None
    except ValueError as error:
        raise _invalid(str(error), text, file) from None
    except _Mistake as mistake:
        key, message = mistake.args
        place = re.search(rf"^[ \t\[]*{re.escape(key.rpartition('.')[2])}\b", text, re.MULTILINE)
        line = text.count("\n", 0, place.start()) + 1 if place else 0
        raise FlakeOrchError(message, Source(str(file), line)) from None

    connections = {name: (found | keys).get("connection") for name, keys in environments.items()}
    if env is not None:
        if env not in environments:
            known = f"; it has {', '.join(environments)}" if environments else ""
            hint = did_you_mean(env, environments) or known
            raise FlakeOrchError(f"there is no environment {env!r}{hint}", Source(str(file), 0))
        found = _overridden(found, environments[env])

    def beside(path: str) -> Path:
        return file.parent / path.replace("\\", "/")

    check = found.get("check", {})
    return Settings(
        file=file,
        name=found.get("name"),
        paths=tuple(map(beside, found.get("paths", ()))),
        exclude=found.get("exclude", ()),
        database=found.get("database"),
        schema=found.get("schema"),
        variables=found.get("vars", {}),
        stages={name: beside(path) for name, path in found.get("stages", {}).items()},
        accept=tuple(Acceptance(**entry) for entry in found.get("accept", ())),
        check_tasks=check.get("tasks", {}),
        pass_over=check.get("pass_over", ()),
        lint_ignore=found.get("lint", {}).get("ignore", ()),
        external=tuple(map(beside, found.get("external", ()))),
        stubs=found.get("stubs", {}),
        environments=connections,
        env=env,
        connection=found.get("connection"),
    )


def _overridden(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """Tables such as `vars` are merged key by key. Anything else is replaced."""
    tables = {
        key for key, value in over.items() if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | over | {key: _overridden(base[key], over[key]) for key in tables}


def _invalid(cause: str, text: str, file: Path) -> FlakeOrchError:
    line = 0
    if place := re.search(r"at line (\d+), ", cause):
        cause, line = cause.replace(place[0], "at "), int(place[1])
    if stray := line and stray_character(text.split("\n")[line - 1]):
        cause += stray
    elif cause.startswith(("Unescaped '\\'", "Invalid hex value")):
        cause += "; write a path with forward slashes"
    elif cause.startswith("Invalid value"):
        cause += "; text goes in quotes"
    return FlakeOrchError(f"this is not valid TOML: {cause}", Source(str(file), line))


def _check(found: Mapping[str, Any]) -> None:
    for entry in found.get("accept", ()):
        for key in ("kind", "reason"):
            if not entry.get(key, "").strip():
                raise _Mistake("accept", f"each [[accept]] needs a {key}")
    for key in ("database", "schema"):
        try:
            given_context(**{key: found.get(key)})
        except SqlError as error:
            raise _Mistake(key, error.message) from None


def _conform(value: Any, shape: Any, key: str) -> Any:
    if isinstance(shape, list):
        return tuple(
            _conform(item, shape[0], key) for item in (value if isinstance(value, list) else [value])
        )
    if not isinstance(value, dict if isinstance(shape, dict) else shape):
        raise _Mistake(key, f"{key} must be {'a table' if isinstance(shape, dict) else 'a string'}")
    if not isinstance(shape, dict):
        return value
    table = {}
    for name, item in (_dotted(value) if shape.get("*") is str else value).items():
        path = f"{key}.{name}".lstrip(".")
        if name not in shape and "*" not in shape:
            hint = did_you_mean(name, shape) or f"; the keys here are {', '.join(shape)}"
            raise _Mistake(path, f"unknown key {path!r}{hint}")
        table[name] = _conform(item, shape.get(name, shape.get("*")), path)
    return table


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads the key `db.schema.stage` as nested tables."""
    flat: dict[str, Any] = {}
    for name, item in table.items():
        flat |= (
            {f"{name}.{k}": v for k, v in _dotted(item).items()} if isinstance(item, dict) else {name: item}
        )
    return flat

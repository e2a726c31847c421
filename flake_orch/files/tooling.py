"""What the configuration of a schemachange or DCM project says about its scripts."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import MAX_SETTINGS_BYTES, find_above, read_text
from flake_orch.files.templates.tags import MACROS
from flake_orch.model.config import merged

_MACRO = re.compile(r"\{%[-+]?\s*macro\s.*?\{%[-+]?\s*endmacro\s*[-+]?%\}", re.DOTALL)


class Config(NamedTuple):
    variables: Mapping[str, object] = {}
    database: str | None = None
    schema: str | None = None
    modules: tuple[Path, ...] = ()
    from_environment: Mapping[str, str] = {}


def find_config(path: Path) -> Config:
    """From the nearest such file in or above `path`."""
    if file := find_above(path, "schemachange-config.yml"):
        return _schemachange(file)
    file = find_above(path, "manifest.yml")
    # Other tools have manifests too.
    return _dcm(file) if file and "DCM_PROJECT" in read_text(file).upper() else Config()


def _yaml(file: Path, expand: Callable[[str], str] = str) -> dict[str, object]:
    from flake_orch.files.yaml_files import Document

    text = read_text(file, MAX_SETTINGS_BYTES)
    try:
        text = expand(text)
    except FlakeOrchError as error:
        raise FlakeOrchError(
            error.message, Source(str(file), error.source.line if error.source else 0)
        ) from None
    return _table(Document(text, file).data)


def _table(value: object) -> dict[str, object]:
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else {}


def _dcm(file: Path) -> Config:
    """The variables of the default or only target, and the global macros."""

    def entry(table: object, name: object) -> dict[str, object]:
        return _table({key.upper(): each for key, each in _table(table).items()}.get(str(name).upper()))

    manifest = _yaml(file)
    targets, templating = entry(manifest, "targets"), entry(manifest, "templating")
    target = entry(targets, next(iter(targets)) if len(targets) == 1 else manifest.get("default_target"))
    chosen = entry(templating.get("configurations"), target.get("templating_config"))
    variables = merged(entry(templating, "defaults"), chosen)
    files = sorted((file.parent / "sources" / "macros").rglob("*.sql"))
    macros = "".join(macro for each in files for macro in _MACRO.findall(read_text(each)))
    return Config(variables | ({MACROS: macros} if macros else {}))


def _schemachange(file: Path) -> Config:
    """What needs an unset variable is left out."""
    from flake_orch.files.templates.jinja import Sandbox

    sandbox = Sandbox()
    found = _yaml(file, lambda text: sandbox.expand(text, {}))

    def known(table: object) -> dict[str, object]:
        return {
            key: value
            for key, value in _table(table).items()
            if not (isinstance(value, str) and any(name in value for name in sandbox.unnamed))
        }

    top = known(found)
    own, account = top | known(top.get("schemachange")), known(top.get("snowflake"))
    database, schema = (top.get(f"snowflake-{key}") or account.get(key) for key in ("database", "schema"))
    return Config(
        known(own.get("vars")),
        str(database) if database else None,
        str(schema) if schema else None,
        (file.parent / str(own["modules-folder"]),) if own.get("modules-folder") else (),
        sandbox.from_environment,
    )

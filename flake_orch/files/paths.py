"""Which files make up a project, in which order, and their text."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path

from flake_orch.errors import FlakeOrchError, NoSql, Source
from flake_orch.model.settings import Settings

MAX_FILE_BYTES = 20_000_000
MAX_SETTINGS_BYTES = 1_000_000  # YAML and TOML are read far more slowly
MAX_LINES = 1_000_000
EXPORT_RECORD = ".flake-orch-export.json"  # marks a folder whose .sql files repeat the project's
EXTERNAL_MARKER = "-- flake-orch: external"  # on a line of its own, it makes its file external
_MIGRATION = re.compile(r"(?:V(?P<version>\d.*?)|(?P<kind>[RA]))__", re.IGNORECASE)
_SUFFIXES = (".sql", ".sql.jinja", ".sql.j2")
_NOT_SOURCE = ("node_modules", "site-packages", "__MACOSX")
_DBT_FOLDERS = ("models", "macros", "snapshots", "tests", "analyses", "target", "dbt_packages")


def read_text(file: Path, limit: int = MAX_FILE_BYTES) -> str:
    """A file that a person wrote, with its line ends as they are."""

    def refused(message: str, line: int = 0) -> FlakeOrchError:
        return FlakeOrchError(message, Source(str(file), line))

    try:
        with file.open("rb") as stream:
            content = stream.read(limit + 1)
        if len(content) > limit:
            raise refused(f"this file is over the limit of {limit:,} bytes")
        text = content.decode(json.detect_encoding(content))  # by its byte-order mark
    except OSError as error:
        raise refused(error.strerror or "cannot be read") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refused("this file is not UTF-8 text; save it in that encoding", line) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise refused("this file is not UTF-8 text; save it in that encoding, with no NUL bytes", line)
    if "\n" not in text:
        text = text.replace("\r", "\n")  # so that its lines can be counted
    if text.count("\n") > MAX_LINES:
        raise refused(f"this file is over the limit of {MAX_LINES:,} lines")
    return text


def is_marked_external(text: str) -> bool:
    return bool(re.search(r"^[ \t]*--[ \t]*flake-orch:[ \t]*external\b", text, re.MULTILINE | re.IGNORECASE))


def find_above(path: Path, name: str) -> Path | None:
    start = path.resolve()
    return next((folder / name for folder in (start, *start.parents) if (folder / name).is_file()), None)


def is_migration(file: str) -> bool:
    """Whether it is named as schemachange and Flyway want."""
    return bool(_MIGRATION.match(Path(file).name))


def sql_files(paths: Iterable[Path], settings: Settings) -> list[Path]:
    """The files in replay order. One that is named outright is read whatever the settings exclude."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise FlakeOrchError(f"{path}: no such file or folder")
        whole = settings.file and path.resolve() in (settings.file, settings.file.parent)
        if not (path.is_dir() or whole):
            found.append(path)
            continue
        folder = path if path.is_dir() else path.parent
        parts = [folder]
        if whole and settings.paths:
            parts = [folder / os.path.relpath(each, folder.resolve()) for each in settings.paths]
        files = [file for part in parts for file in _expand(part) if not _excluded(file, settings)]
        if not files:
            raise NoSql(f"{path}: there is no .sql file to read here")
        found += files
    return list({os.path.abspath(file): file for file in found}.values())  # noqa: PTH100


def external_files(settings: Settings) -> list[Path]:
    """A pattern that matches nothing is an error, or a slip in it would have those objects deployed."""
    try:
        return [file for pattern in settings.external for file in _expand(pattern)]
    except FlakeOrchError as error:
        raise FlakeOrchError(f"external: {error.message}", Source(str(settings.file), 0)) from None


def _expand(path: Path) -> Iterator[Path]:
    import glob

    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not (ordered := sorted(matches, key=_order)):
        raise FlakeOrchError(f"{path}: no such file or folder")
    for match in ordered:
        yield from sorted(_walk(match), key=_order) if match.is_dir() else [match]


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        passed_over = _NOT_SOURCE + (_DBT_FOLDERS if "dbt_project.yml" in files else ())
        passed_over += ("out",) if "manifest.yml" in files and "sources" in folders else ()  # DCM's output
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and name not in passed_over and not Path(folder, name, EXPORT_RECORD).exists()
        ]
        yield from (
            Path(folder, name) for name in files if name[0] != "." and name.lower().endswith(_SUFFIXES)
        )


def _excluded(file: Path, settings: Settings) -> bool:
    """As in .gitignore, a pattern with no slash matches at any depth."""
    if not (settings.file and settings.exclude):
        return False
    relative = Path(os.path.relpath(file.parent.resolve() / file.name, settings.file.parent))
    names = [*relative.parts, *(each.as_posix() for each in (relative, *relative.parents[:-1]))]
    patterns = [Path(each.replace("\\", "/")).as_posix().removeprefix("**/") for each in settings.exclude]
    return any(fnmatch(name, pattern) for name in names for pattern in patterns)


def _order(path: Path) -> tuple[object, ...]:
    """Plain files by path, then versions across all folders, then repeatable and always scripts."""
    whole = [_natural(part) for part in (*path.parent.parts, path.stem)], str(path)
    if not (match := _MIGRATION.match(path.name)):
        return 0, *whole
    if match["version"]:
        return 1, _natural(match["version"].replace("_", ".")), *whole
    return 2 + (match["kind"].upper() == "A"), _natural(path.name), *whole


def _natural(text: str) -> list[str | int]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text.lower())]

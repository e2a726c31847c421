"""Where a DAG's project lies, and where the paths that it names on a worker are in this checkout."""

from __future__ import annotations

import re
from pathlib import Path

_PIN = re.compile(rb"apache[-/]airflow(?:\[.*\])? *(?:==|~=|:|:slim-) *([123])\.|astro-runtime:\d+\.\d+\.")
_PINNING = ("requirements*.txt", "pyproject.toml", "Dockerfile", "*compose.y*ml")


def project_folder(source: Path) -> Path:
    """The folder around `dags/`, if its checkout has one."""
    folder = source if source.is_dir() else source.parent
    for each in (folder, *folder.parents):
        if (each / ".git").exists() and each.name.lower() != "dags":
            break
        if each.name.lower() == "dags":
            return each.parent
    return folder


def _bases(source: Path) -> list[Path]:
    folder, top = source if source.is_dir() else source.parent, project_folder(source)
    return [each for each in (folder, *folder.parents) if each.is_relative_to(top)]


def import_path(source: Path) -> list[Path]:
    """As Airflow and its usual images have it."""
    return [*_bases(source), project_folder(source) / "plugins"]


def relocated(path: str | Path, source: Path, shortest: int = 1) -> Path | None:
    """The longest end of a path, such as /opt/airflow/include/sql, that is in the project."""
    parts = Path(path).relative_to(Path(path).anchor).parts
    ends = (Path(*parts[start:]) for start in range(max(len(parts) - shortest, 0) + 1))
    return next((base / end for end in ends for base in _bases(source) if (base / end).exists()), None)


def pinned_version(folder: Path) -> int | None:
    """The Airflow that a project installs, if its files agree. `astro-runtime` images hold Airflow 2."""
    files = (file for pattern in _PINNING for file in folder.glob(pattern) if file.is_file())
    found = {3 if major == b"3" else 2 for file in files for major in _PIN.findall(file.read_bytes())}
    return found.pop() if len(found) == 1 else None

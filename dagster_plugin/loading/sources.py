"""Which files of a project, a package or a `defs/` tree to load, and how to import each."""

from __future__ import annotations

import importlib
import re
import tomllib
from contextlib import nullcontext, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from dagster import ComponentTree, Definitions
from dagster.components.core import decl

from flake_orch.usercode import modules

_NOT_CODE = re.compile(
    r"^\.|^(build|venv|site-packages|node_modules|setup\.py|conftest\.py)$|(^|_)tests?$|^test_"
)
_BUILDS = re.compile(rb"\bDefinitions\b|\brepository\b|\bdefinitions\b\s*\n\s*def ")
_IN_YAML = re.compile(r"""\benv(?:\.|\(["'])(\w+)""")
_ENTRIES = ("definitions.py", "__init__.py", "repository.py", "repo.py")


def project_folder(source: Path) -> Path:
    """The nearest one that is no package, nor inside a `defs/` tree."""
    folder = source if source.is_dir() else source.parent
    tree = next((each for each in (folder, *folder.parents[:4]) if each.name == "defs"), None)
    if tree and not (tree / "definitions.py").exists():
        folder = tree.parent.parent if (tree.parent / "definitions.py").exists() else tree.parent
    while (folder / "__init__.py").exists():
        folder = folder.parent
    return folder


def files_in(folder: Path, patterns: tuple[str, ...] = ("*.py", "defs.yaml")) -> list[Path]:
    """Those that speak of Dagster, and components' YAML."""
    found = (each for pattern in patterns for each in folder.rglob(pattern))
    code = (each for each in found if not any(map(_NOT_CODE.search, each.relative_to(folder).parts)))
    return sorted(each for each in code if each.suffix == ".yaml" or b"dagster" in each.read_bytes())


def variables_in_yaml(folder: Path) -> set[str]:
    """The environment variables that components name. Dagster looks these up itself, and insists on them."""
    files = files_in(folder, ("defs.yaml",))
    return {name for file in files for name in _IN_YAML.findall(file.read_text(errors="replace"))}


def entries(folder: Path) -> list[Path]:
    """The files that Dagster would be pointed at: pyproject.toml's, or the outermost usual ones."""
    if (settings := folder / "pyproject.toml").is_file():
        tools = tomllib.loads(settings.read_text(encoding="utf-8-sig")).get("tool", {})
        project = tools.get("dg", {}).get("project", {})
        name = tools.get("dagster", {}).get("module_name") or project.get("code_location_target_module")
        for path in (base / name.replace(".", "/") for base in (folder, folder / "src") if name):
            for file in filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py")):
                return [file]
    if (folder / "definitions.py").is_file():
        return [folder / "definitions.py"]
    if folder.name == "defs":
        return list(filter(Path.is_file, [folder.parent / "definitions.py"]))
    usual = [each for each in files_in(folder) if each.name in _ENTRIES and _BUILDS.search(each.read_bytes())]
    outermost = {
        each.parent: each
        for each in sorted(usual, key=lambda each: -_ENTRIES.index(each.name))
        if not any(other.parent in each.parents[1:] for other in usual)
    }
    return sorted(outermost.values())


def binder_of(file: Path) -> Path | None:
    """The project's definitions, which bind the resources of its other modules."""
    top = project_folder(file)
    near = (each / name for each in file.parents if each.is_relative_to(top) for name in _ENTRIES)
    return next(
        (each for each in near if each != file and each.is_file() and _BUILDS.search(each.read_bytes())), None
    )


def imported(path: Path) -> ModuleType:
    """As a part of its package, so that its relative imports work and other modules share its objects."""
    root = project_folder(path)
    modules.extend_path([root], first=True)
    modules.extend_path([path.parent, *[root.parent] * (root.name == "src")])  # wherever `dagster dev` is run
    parts = [each for each in path.relative_to(root).with_suffix("").parts if each != "__init__"]
    if len(parts) == 1 and path.is_file() and path.stem != "__init__" and not modules.importable(path):
        return modules.run_file(path)
    with modules.limited():
        return importlib.import_module(".".join(parts))


def component(file: Path) -> Definitions:
    """Within its whole `defs/` tree, since it may name the others there."""
    root = next((each for each in file.parents[:5] if each.name == "defs"), file.parent)
    tree = ComponentTree(defs_module=imported(root), project_root=project_folder(file))
    declare = decl.build_filesystem_component_decl_from_context

    def past_others_faults(context: Any) -> Any:
        with nullcontext() if file.is_relative_to(context.path) else suppress(Exception):
            return declare(context)
        return None

    with patch.object(decl, declare.__name__, past_others_faults):
        return tree.build_defs(file.parent.relative_to(root))

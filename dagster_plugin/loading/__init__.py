"""Load a user's own Dagster definitions from a file."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from dagster import Definitions, RepositoryDefinition, load_definitions_from_module

from dagster_plugin.loading import absent
from flake_orch.errors import FlakeOrchError
from flake_orch.usercode import modules
from flake_orch.usercode.stand_ins import Surroundings

Use = Callable[[RepositoryDefinition, Path, Surroundings], None]


def load_file(path: Path) -> RepositoryDefinition:
    found: list[RepositoryDefinition] = []
    for where, why in load(path, {}, lambda repository, *_: found.append(repository)).items():
        raise FlakeOrchError(f"{where}: {why}")
    if not found[0].get_all_jobs():
        raise FlakeOrchError(f"{path}: Dagster finds no job or asset here")
    return found[0]


def load(path: Path, variables: Mapping[str, str], use: Use) -> dict[str, str]:
    """Give `use` what Dagster would find in a file, or in a folder's definitions.py. Else say why not."""
    file = path / "definitions.py" if path.is_dir() else path
    package, root = [] if file.stem == "__init__" else [file.stem], file.parent
    while (root / "__init__.py").exists():  # so that its relative imports work
        package, root = [root.name, *package], root.parent
    modules.enter(root)
    modules.extend_path([root], first=True)
    modules.extend_path([file.parent])  # as `dagster dev` run from there does
    with Surroundings(variables, absent.special).active() as around:
        try:
            module = (
                modules.run_file(file) if root == file.parent else importlib.import_module(".".join(package))
            )
            use(_repository_in(module), file, around)
        except (Exception, SystemExit) as error:
            return dict([around.failure(file, error)])
    return {}


def _repository_in(module: ModuleType) -> RepositoryDefinition:
    values: list[Any] = list(vars(module).values())
    values += [each() for each in values if type(each).__name__ == "LazyDefinitions"]  # `@definitions`
    found = [each for each in values if isinstance(each, Definitions | RepositoryDefinition)]
    last = found[-1] if found else load_definitions_from_module(module)
    return last.get_repository_def() if isinstance(last, Definitions) else last

"""Load a user's own Dagster definitions, for `import` and `check`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import dagster as dg
from dagster import Definitions, RepositoryDefinition

from dagster_plugin.loading import absent, sources
from flake_orch.errors import FlakeOrchError
from flake_orch.usercode import modules
from flake_orch.usercode.stand_ins import ENVIRONMENT, LoadContext

Use = Callable[[RepositoryDefinition, Path, LoadContext], None]
Found = Definitions | RepositoryDefinition


def load_file(path: Path) -> RepositoryDefinition:
    """The one code location in a file or folder. Like Dagster, it takes all of it or nothing."""
    found: dict[Path, RepositoryDefinition] = {}
    if failures := load(path, {}, lambda repository, file, _: found.update({file: repository})):
        raise FlakeOrchError("\n".join(f"{where}: {why}" for where, why in failures.items()))
    found = {file: each for file, each in found.items() if each.get_all_jobs()}
    if len(found) > 1:
        raise FlakeOrchError(f"{path} has several code locations; give one of {', '.join(map(str, found))}")
    if not found:
        raise FlakeOrchError(f"{path}: Dagster finds no job or asset here")
    return found.popitem()[1]


def load(source: Path, variables: Mapping[str, object], use: Use) -> dict[str, str]:
    """Give `use` each code location, in its context. Returns why files did not load, by place."""
    modules.enter(sources.project_folder(source))
    failures: dict[str, str] = {}
    around = LoadContext(variables, absent.special, absent.on_call)
    named = sources.variables_in_yaml(source if source.is_dir() else source.parent / "defs") - set(os.environ)
    supplied = {name: str(around.value(ENVIRONMENT, name)) for name in sorted(named)}
    around.unset.clear()  # most are passwords, and no cause of a failure
    with patch.dict(os.environ, supplied) if supplied else nullcontext(), around.active(), absent.tolerated():

        def attempt(file: Path, work: Callable[[], object]) -> bool:
            return around.attempt(file, work, failures)

        def whole(file: Path) -> None:
            module = sources.imported(file)
            use(_repository((_built(module) or [_bound([module], file)])[-1]), file, around)

        def piece_by_piece(folder: Path, broken: Path | None = None) -> None:
            pieces: list[ModuleType | Definitions] = []
            one_tree = "defs" in folder.parts[-3:] or (folder / "defs").is_dir()

            def add(file: Path) -> None:
                if file.suffix == ".yaml":
                    pieces.append(sources.component(file))
                    return
                found = _built(module := sources.imported(file))
                if not one_tree and any(map(_stands_alone, found)):
                    use(_repository(found[-1]), file, around)
                else:
                    pieces.extend([each for each in found if isinstance(each, Definitions)] or [module])

            for file in (each for each in sources.files_in(folder) if each != broken):
                attempt(file, partial(add, file))
            attempt(folder, lambda: use(_repository(_bound(pieces, None)), folder, around))

        if not (entries := sources.entries(source) if source.is_dir() else [source]):
            piece_by_piece(source)
        for file in entries:
            if not attempt(file, partial(whole, file)) and source.is_dir():
                piece_by_piece(file.parent, file)
    return failures


def _built(module: ModuleType) -> list[Found]:
    values: list[Any] = list(vars(module).values())
    values += [each() for each in values if type(each).__name__ == "LazyDefinitions"]  # `@definitions`
    return [each for each in values if isinstance(each, Found)]


def _stands_alone(found: Found) -> bool:
    return isinstance(found, RepositoryDefinition) or bool(found.assets or found.jobs)


def _repository(found: Found) -> RepositoryDefinition:
    repository = found.get_repository_def() if isinstance(found, Definitions) else found
    repository.get_all_jobs()  # which are resolved lazily
    return repository


def _bound(pieces: list[ModuleType | Definitions], file: Path | None) -> Definitions:
    """What the modules hold, with each resource that they need: the project's own, or else a stand-in."""
    built = {id(each): each for each in pieces if isinstance(each, Definitions)}
    loose = [each for each in pieces if isinstance(each, ModuleType)]
    merged = Definitions.merge(
        *built.values(), _unique(dg.load_definitions_from_modules(loose), built.values())
    )
    needed = _needed(merged)
    theirs: Mapping[str, Any] = {}
    if needed and file and (binder := sources.binder_of(file)):
        with suppress(Exception):  # the module is to load whatever else is broken
            theirs = _repository(_built(sources.imported(binder))[-1]).get_top_level_resources()
    for key in sorted(needed.keys() - theirs.keys()):
        how = f"nothing here binds {key}, so its database, schema, role and warehouse are not known"
        LoadContext.current.notes |= (
            {("resource", how): None} if type(needed[key]) is absent.SnowflakeResource else {}
        )
    return Definitions.merge(merged, Definitions(resources={k: theirs.get(k, v) for k, v in needed.items()}))


def _unique(loose: Definitions, built: Iterable[Definitions]) -> Definitions:
    """Without what some `Definitions` already has."""
    kinds = ("assets", "asset_checks", "jobs", "schedules", "sensors")
    held = {id(each) for whole in built for kind in kinds for each in getattr(whole, kind) or ()}
    return Definitions(**{k: [e for e in getattr(loose, k) or () if id(e) not in held] for k in kinds})  # type: ignore[arg-type]


def _needed(found: Definitions) -> dict[str, Any]:
    """A stand-in for each resource that is required and not bound."""
    parts: list[Any] = [*(found.assets or ()), *(found.asset_checks or ()), *(found.jobs or ())]
    instigators: list[Any] = [*(found.schedules or ()), *(found.sensors or ())]
    parts += [t.resolvable_to_job for e in instigators for t in _targets(e) if t.has_job_def]
    keys = {key for each in (*parts, *instigators) for key in getattr(each, "required_resource_keys", ())}
    ops = [
        op
        for each in parts
        if getattr(each, "is_executable", isinstance(each, dg.JobDefinition))
        for op in (each.graph if isinstance(each, dg.JobDefinition) else each.node_def).iterate_op_defs()
    ]
    managers = {each.io_manager_key for op in ops for each in op.output_defs}
    managers |= {each.input_manager_key for op in ops for each in op.input_defs if each.input_manager_key}
    kinds = {
        key: str(kind)
        for op in ops
        for key, kind in getattr(getattr(op.compute_fn, "decorated_fn", None), "__annotations__", {}).items()
    }
    keys |= managers | {key for op in ops for key in op.required_resource_keys}
    keys -= {"io_manager", *(found.resources or ())}
    keys -= {key for each in parts if isinstance(each, dg.AssetsDefinition) for key in each.resource_defs}

    def stand_in(key: str) -> Any:
        if key in managers:
            return absent.IOManager()
        return (
            absent.SnowflakeResource()
            if "snowflake" in f"{key} {kinds.get(key)}".lower()
            else absent.Resource()
        )

    return {key: stand_in(key) for key in sorted(keys)}


def _targets(instigator: Any) -> list[Any]:
    return list(getattr(instigator, "targets", None) or filter(None, [getattr(instigator, "target", None)]))

"""Directory tables (S-KIND-2)."""

from __future__ import annotations

from functools import partial

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.common.listing import columns
from flake_orch.emulator.objects.stages import urls
from flake_orch.emulator.objects.stages.files import StagedFile, Store
from flake_orch.emulator.objects.stages.locations import stage_location
from flake_orch.emulator.objects.stages.stage import Stage
from flake_orch.emulator.objects.stages.staging import LISTENERS, Staging
from flake_orch.emulator.objects.tables.maintained import MaintainedTable
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.columns import Column

FIELDS = columns("RELATIVE_PATH SIZE:int LAST_MODIFIED:time MD5 ETAG FILE_URL")


def directory_of(stage: Stage) -> MaintainedTable:
    if not stage.directory:
        raise errors.compilation(f"DIRECTORY not enabled for the stage {stage.name.name}.")
    return stage.directory


def enable(session: Session, stage: Stage) -> None:
    stage.directory = MaintainedTable(
        name=stage.name, id=next(session.catalog.ids), columns=[Column(*f) for f in FIELDS]
    )
    stage.directory.created = session.clock.now
    stage.directory.allocate(session.storage)
    stage.listed = {}


def refresh(session: Session, stage: Stage, subpath: str = "") -> Result:
    table, location = directory_of(stage), stage_location(session, stage)
    files = {location.relative(file): file for file in location.files()}
    return table.register(session, stage.listed, files, subpath, lambda path, file: [_row(stage, path, file)])


def _row(stage: Stage, path: str, file: StagedFile) -> tuple[object, ...]:
    return path, file.size, instant(file.modified), file.md5, file.md5, urls.url(urls.FILE, stage.name, path)


def _auto_refresh(engine: Engine, store: Store, landed: list[StagedFile]) -> None:
    for stage in engine.catalog.each(Stage):
        follows = stage.store is store or f"{stage.url.lower()}/".startswith(f"{store.name}/")
        if follows and stage.directory and stage.options["DIRECTORY"].get("AUTO_REFRESH"):
            work = partial(refresh, stage=stage)
            engine.service(Staging).in_background(stage.name, f"ALTER STAGE {stage.name} REFRESH", work)


LISTENERS.append(_auto_refresh)

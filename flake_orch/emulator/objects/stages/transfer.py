"""PUT and GET. They move a client's own files, so only a client may send them."""

from __future__ import annotations

import glob
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result, Row, StatementType
from flake_orch.emulator.objects.common.listing import columns
from flake_orch.emulator.objects.stages.files import read_file
from flake_orch.emulator.objects.stages.formats.compression import EXTENSIONS, compress, detect
from flake_orch.emulator.objects.stages.locations import Location, locate, read_location
from flake_orch.emulator.objects.stages.options import Options, all_options, checked
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.errors import SqlError

_OPTIONS: dict[str, Options] = {
    "PUT": {"PARALLEL": 4, "AUTO_COMPRESS": True, "SOURCE_COMPRESSION": "AUTO_DETECT", "OVERWRITE": False},
    "GET": {"PARALLEL": 10, "PATTERN": ""},
}
_PUT = columns(
    "source target source_size:int target_size:int source_compression target_compression status message"
)
_GET = columns("file size:int status message")


@dataclass(frozen=True, kw_only=True)
class Transfer(Result):
    """What a remote client is told to do."""

    upload: bool
    local: str
    location: Location
    options: Options

    def skipped(self, name: str) -> Result | None:
        """The answer to a PUT of that one file, if the stage has it already."""
        packed = name.endswith((".parquet", *filter(None, EXTENSIONS.values())))
        target = f"{name}.gz" if self.options["AUTO_COMPRESS"] and not packed else name
        if self.options["OVERWRITE"] or self.location.key(target) not in self.location.store.files:
            return None
        return Result(_PUT, [(name, target, None, 0, None, None, "SKIPPED", "")], StatementType.OTHER)


@handles("PUT")
@handles("GET")
def _inside_another(request: Request) -> Result:
    raise errors.compilation(f"Unsupported statement type '{request.header.verb}_FILES'.", 90236, "42601")


def transfer(request: Request, folder: Path | None, stream: IO[bytes] | None) -> Result:
    """With a `folder` the client is this process, and relative paths start there."""
    cursor, verb = request.cursor, request.header.verb
    places = read_location(cursor), read_location(cursor)
    local, remote = places if verb == "PUT" else reversed(places)
    options = _OPTIONS[verb] | checked(all_options(cursor), _OPTIONS[verb])
    if not local.lower().startswith("file://"):
        raise errors.compilation(f"invalid URL prefix found in: '{local}'", 1011, "42601")
    location = locate(request.session, remote)
    if location.external:
        raise errors.compilation("GET and PUT commands are not supported with external stage", 91003, "22000")
    local = local[len("file://") :]
    if folder is None:
        return Transfer(
            [], [], StatementType.OTHER, upload=verb == "PUT", local=local, location=location, options=options
        )
    path = Path(local).expanduser() if local.startswith("~/") else Path(local)
    if verb == "GET":
        return Result(_GET, _download(location, folder / path, options["PATTERN"]))
    now = request.session.clock.now
    if stream:
        return Result(_PUT, [_upload(location, path.name, stream.read(), options, now)])
    names = sorted(glob.glob(str(path), root_dir=folder))  # noqa: PTH207
    if not (files := [folder / name for name in names if (folder / name).is_file()]):
        raise SqlError(f"File doesn't exist: ['{folder / path}']", 253006, "22000")
    return Result(_PUT, [_upload(location, file.name, read_file(file), options, now) for file in files])


def _upload(location: Location, name: str, data: bytes, options: Options, now: float) -> Row:
    packed = options["SOURCE_COMPRESSION"].upper()
    if packed == "AUTO_DETECT":
        packed = "PARQUET" if data.startswith(b"PAR1") else detect(data)
    gzipped = options["AUTO_COMPRESS"] and packed == "NONE"
    target, content = (f"{name}.gz", compress(data, "GZIP")) if gzipped else (name, data)
    skipped = location.key(target) in location.store.files and not options["OVERWRITE"]
    if not skipped:
        location.store.put(location.key(target), content, now)
    outcome = "SKIPPED" if skipped else "UPLOADED"
    return (
        name,
        target,
        len(data),
        0 if skipped else len(content),
        packed,
        "GZIP" if gzipped else packed,
        outcome,
        "",
    )


def _download(location: Location, folder: Path, pattern: str) -> list[Row]:
    if not (files := location.files(pattern)):
        raise SqlError("While getting file(s) there was an error: the file does not exist.", 253006, "22000")
    rows: list[Row] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            name = PurePosixPath(file.key).name  # never a path, which could lead out of the folder
            (folder / name).write_bytes(file.read())
            rows.append((name, file.size, "DOWNLOADED", ""))
    except OSError as error:
        raise SqlError(f"Cannot write '{error.filename}': {error.strerror}.", 253002, "22000") from None
    return rows

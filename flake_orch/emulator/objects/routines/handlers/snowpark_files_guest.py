"""`session.file` in a Python procedure. Only contents cross the pipe, so the emulator opens no path."""

from __future__ import annotations

import glob
import gzip
from io import BytesIO
from pathlib import Path
from typing import IO, Any

from snowflake.snowpark import FileOperation, GetResult, PutResult
from snowflake.snowpark.exceptions import SnowparkSQLException

from flake_orch.emulator.objects.routines.handlers.guest import Download, Host, Upload


class Files:
    """In place of Snowpark's methods, which would send PUT and GET."""

    def __init__(self, host: Host) -> None:
        self._host = host
        for name in ("put", "put_stream", "get", "get_stream"):
            setattr(FileOperation, name, getattr(self, name))

    def _ask(self, request: Upload | Download) -> Any:
        if isinstance(answer := self._host.request(request), dict):
            raise SnowparkSQLException(
                answer["message"], error_code="1304", sql_error_code=int(answer["code"])
            )
        return answer

    def _upload(
        self,
        content: bytes,
        location: str,
        name: str,
        *,
        auto_compress: bool = True,
        source_compression: str = "AUTO_DETECT",
        overwrite: bool = False,
        parallel: int = 4,
        statement_params: object = None,
    ) -> PutResult:
        request = Upload(location, name, content, bool(auto_compress), source_compression, bool(overwrite))
        return PutResult(*self._ask(request)[0])

    def put(self, local_file_name: str, stage_location: str, **options: Any) -> list[PutResult]:
        names = sorted(glob.glob(_local(local_file_name)))  # noqa: PTH207
        if not (files := [Path(each) for each in names if Path(each).is_file()]):
            raise SnowparkSQLException(f"File doesn't exist: ['{local_file_name}']", sql_error_code=253006)
        return [
            self._upload(each.read_bytes(), _staged(stage_location), each.name, **options) for each in files
        ]

    def put_stream(self, input_stream: IO[bytes], stage_location: str, **options: Any) -> PutResult:
        folder, _, name = _staged(stage_location).rpartition("/")
        if not (folder and name):
            raise ValueError(f"stage_location should end with a file's name: {stage_location}")
        input_stream.seek(0)
        return self._upload(input_stream.read(), folder, name, **options)

    def get(
        self, stage_location: str, target_directory: str, *, pattern: str | None = None, **_: Any
    ) -> list[GetResult]:
        if pattern is not None:
            self._host.unsupported("session.file.get with a pattern, which Snowflake's procedures lack too")
        files, folder = (
            self._ask(Download(_staged(stage_location), whole_name=False)),
            Path(_local(target_directory)),
        )
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files:
            (folder / name).write_bytes(content)
        return [GetResult._make((name, len(content), "DOWNLOADED", "")) for name, content in files]

    def get_stream(self, stage_location: str, *, decompress: bool = False, **_: Any) -> IO[bytes]:
        [(_, content)] = self._ask(Download(_staged(stage_location), whole_name=True))
        return BytesIO(gzip.decompress(content) if decompress else content)


def _local(path: str) -> str:
    return path.strip("'").removeprefix("file://")


def _staged(location: str) -> str:
    location = location.strip().strip("'")
    return location if location.startswith("@") or "://" in location else f"@{location}"

"""The files of stages. A user's folder is only ever read: changes are kept in memory."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from stat import S_ISREG

from flake_orch.errors import SqlError, Unsupported

MAX_FILE = 2**27  # bytes, before and after decompression


def too_large(name: str) -> SqlError:
    """Snowflake would take the file, so ON_ERROR must not pass it off as a bad one."""
    return Unsupported(f"the file '{name}', which is past the limit of {MAX_FILE >> 20} MB")


def read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE:
            raise too_large(str(path))
        return path.read_bytes()
    except OSError as error:
        raise SqlError(f"Cannot read '{path}': {error.strerror}.", 100112, "22000") from None


@dataclass(eq=False)
class StagedFile:
    key: str  # its path in the store
    size: int
    modified: float
    content: bytes | Path

    def read(self) -> bytes:
        return read_file(self.content) if isinstance(self.content, Path) else self.content

    @cached_property
    def md5(self) -> str:
        return hashlib.md5(self.read(), usedforsecurity=False).hexdigest()


class Store:
    """An internal stage's files, or those of a bucket, which external stages may share."""

    def __init__(self, name: str, changed: Callable[[Store, StagedFile | None], None]) -> None:
        """`changed` is told of each file that lands, and with None of each that goes."""
        self.name = name
        self.files: dict[str, StagedFile] = {}
        self.written = False
        self.mounts: dict[str, Path] = {}  # by the prefix under which a folder's files appear
        self._changed = changed
        self._on_disk: dict[str, tuple[Path, int, int]] = {}

    def put(self, key: str, data: bytes, now: float) -> StagedFile:
        if len(data) > MAX_FILE:
            raise too_large(key)
        self.files[key] = landed = StagedFile(key, len(data), now, data)
        self.written = True
        self._changed(self, landed)
        return landed

    def remove(self, key: str) -> None:
        if self.files.pop(key, None):
            self._changed(self, None)

    def mount(self, prefix: str, folder: Path, now: float) -> None:
        if prefix not in self.mounts:
            if not folder.is_dir():
                raise SqlError(
                    f"The folder that stands in for a stage does not exist: {folder}", 100112, "22000"
                )
            self.scan(now)
            self.mounts[prefix] = folder.resolve()
            self.scan(now, announce=False)

    def scan(self, now: float, announce: bool = True, quiet: float = 0) -> None:
        """Take in what has changed in the folders, but no file written in the last `quiet` real seconds."""
        before, self._on_disk = self._on_disk, {}
        for key, seen in self._walk():
            known = before.pop(key, None)
            if known != seen and not (quiet and abs(time.time() - seen[2] / 1e9) < quiet):
                known, self.files[key] = seen, StagedFile(key, seen[1], now, seen[0])
                if announce:
                    self._changed(self, self.files[key])
            if known:
                self._on_disk[key] = known
        for key in before:
            if key in self.files and isinstance(self.files[key].content, Path):
                self.remove(key)

    def _walk(self) -> Iterator[tuple[str, tuple[Path, int, int]]]:
        """Hidden files, such as .gitkeep, are no data, and links may not lead out of the folder."""
        for prefix, folder in self.mounts.items():
            for parent, folders, names in os.walk(folder):
                folders[:] = [name for name in folders if not name.startswith(".")]
                for path in (Path(parent, name) for name in names if not name.startswith(".")):
                    with suppress(OSError):  # it has just been removed
                        stat = path.stat()
                        if S_ISREG(stat.st_mode) and (
                            not path.is_symlink() or path.resolve().is_relative_to(folder)
                        ):
                            key = prefix + path.relative_to(folder).as_posix()
                            yield key, (path, stat.st_size, stat.st_mtime_ns)

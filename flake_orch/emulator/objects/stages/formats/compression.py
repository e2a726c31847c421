"""Compressed files."""

from __future__ import annotations

import bz2
import gzip
import io
import zlib

from flake_orch.emulator.objects.stages.files import MAX_FILE, too_large
from flake_orch.emulator.objects.stages.options import invalid
from flake_orch.errors import SqlError

EXTENSIONS = {"NONE": "", "GZIP": ".gz", "BZ2": ".bz2", "BROTLI": ".br", "ZSTD": ".zst"}
EXTENSIONS |= {"DEFLATE": ".deflate", "RAW_DEFLATE": ".raw_deflate"}
_MAGIC = {b"\x1f\x8b": "GZIP", b"\x28\xb5\x2f\xfd": "ZSTD", b"\x78\x9c": "DEFLATE"}
_WINDOWS = {"DEFLATE": 15, "RAW_DEFLATE": -15}


def detect(data: bytes) -> str:
    """What COMPRESSION = AUTO finds."""
    if data.startswith(b"BZh") and data[4:7] in (b"1AY", b"\x17rE"):
        return "BZ2"
    return next((kind for magic, kind in _MAGIC.items() if data.startswith(magic)), "NONE")


def decompress(data: bytes, kind: str, name: str) -> bytes:
    kind = detect(data) if kind.upper() == "AUTO" else kind.upper()
    if kind not in EXTENSIONS:
        raise invalid("COMPRESSION", kind)
    try:
        found = data if kind == "NONE" else _expand(data, kind)
    except (OSError, EOFError, zlib.error) as error:
        raise SqlError(f"Invalid data encountered during decompression: {error}", 100076, "22000") from None
    if len(found) > MAX_FILE:
        raise too_large(name)
    return found


def _expand(data: bytes, kind: str) -> bytes:
    if kind in _WINDOWS:
        stream = zlib.decompressobj(_WINDOWS[kind])
        found = stream.decompress(data, MAX_FILE + 1)
        if not stream.eof and len(found) <= MAX_FILE:
            raise EOFError("the file is cut short")
        return found
    if kind in ("GZIP", "BZ2"):
        file = gzip.open(io.BytesIO(data)) if kind == "GZIP" else bz2.open(io.BytesIO(data))  # noqa: SIM115
    else:
        import pyarrow as pa

        file = pa.CompressedInputStream(pa.BufferReader(data), kind.lower())
    with file:
        whole = bytearray()
        while len(whole) <= MAX_FILE and (piece := file.read(2**20)):
            whole += piece
    return bytes(whole)


def compress(data: bytes, kind: str) -> bytes:
    if kind not in EXTENSIONS:
        raise invalid("COMPRESSION", kind)
    if kind in _WINDOWS:
        return zlib.compress(data, wbits=_WINDOWS[kind])
    if kind in ("BROTLI", "ZSTD"):
        import pyarrow as pa

        return bytes(pa.compress(data, kind.lower()))
    return (
        gzip.compress(data, 1, mtime=0) if kind == "GZIP" else bz2.compress(data) if kind == "BZ2" else data
    )

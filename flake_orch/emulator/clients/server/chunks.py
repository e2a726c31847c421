"""The storage service from which a client fetches all but the first rows of a large result."""

from __future__ import annotations

import json
import secrets
import threading
from typing import Any

from flake_orch.emulator.clients.server.wire import (
    as_arrow,
    as_texts,
    chunk_bounds,
    encode_result,
    takes_arrow,
)
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.storage.duck import MAX_ROWS

PREFIX = "/chunks-"


class Chunks:
    """Each result has a secret address. The oldest go once there are more rows than one result may have."""

    def __init__(self, address: str) -> None:
        self._address = address
        self._results: dict[str, tuple[Result, bool]] = {}
        self._guard = threading.Lock()

    def encode(self, result: Result, arrow: bool) -> dict[str, Any]:
        first, *others = chunk_bounds(len(result.rows))
        data = encode_result(result, arrow, first)
        if not others:
            return data
        with self._guard:
            self._results[folder := PREFIX + secrets.token_hex(16)] = (result, takes_arrow(result, arrow))
            while sum(len(each.rows) for each, _ in self._results.values()) > MAX_ROWS:
                del self._results[next(iter(self._results))]
        sizes = [len(range(len(result.rows))[part]) for part in others]
        chunks = [
            {
                "url": f"{self._address}{folder}/{n}",
                "rowCount": size,
                "uncompressedSize": size,
                "compressedSize": size,
            }
            for n, size in enumerate(sizes, 1)
        ]
        return data | {"chunks": chunks, "chunkHeaders": {"x-emulator-chunk": "true"}}

    def read(self, path: str) -> bytes:
        folder, _, number = path.rpartition("/")
        result, arrow = self._results[folder]
        part = chunk_bounds(len(result.rows))[int(number)]
        return as_arrow(result, part) if arrow else json.dumps(as_texts(result, part))[1:-1].encode()

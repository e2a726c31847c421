"""The storage service behind PUT and GET. The connector takes it for Google's, at our own address."""

from __future__ import annotations

import secrets
from collections import OrderedDict
from http import HTTPStatus
from pathlib import PureWindowsPath
from typing import Any
from urllib.parse import quote, unquote

from flake_orch.emulator.clients.server.wire import encode_result
from flake_orch.emulator.objects.stages.transfer import Transfer
from flake_orch.emulator.sessions.engine import Engine

PREFIX = "/blobs-"
_KEPT = 1000


class Blobs:
    """Each transfer gets a secret bucket, which reaches only the location that its statement named."""

    def __init__(self, engine: Engine, address: str) -> None:
        self._engine = engine
        self._address = address
        self._grants: OrderedDict[str, Transfer] = OrderedDict()

    def grant(self, transfer: Transfer, presigned: bool) -> dict[str, Any]:
        """The instructions for the connector.

        Connector 4 reaches a plain HTTP address only by a presigned URL, which it asks for by sending PUT
        again for each file. It then never checks whether the file exists, so we do.
        """
        bucket = PREFIX[1:] + secrets.token_hex(16)
        self._grants[bucket] = transfer
        if len(self._grants) > _KEPT:
            self._grants.popitem(last=False)
        options = transfer.options
        stage = {"locationType": "GCS", "location": f"{bucket}/", "path": "", "region": "local"}
        stage_info: dict[str, Any] = stage | {
            "creds": {} if presigned else {"GCS_ACCESS_TOKEN": bucket},
            "endPoint": self._address,
            "isClientSideEncrypted": False,
        }
        data = {"stageInfo": stage_info, "parallel": options["PARALLEL"], "threshold": 2**40}
        if transfer.upload and presigned:
            name = PureWindowsPath(transfer.local).name  # either kind of slash
            stage_info["presignedUrl"] = f"{self._address}/{bucket}/{quote(name)}"
            if skipped := transfer.skipped(name):
                return data | encode_result(skipped)
        if transfer.upload:
            return data | {
                "command": "UPLOAD",
                "statementTypeId": 0x7102,
                "src_locations": [transfer.local],
                "autoCompress": options["AUTO_COMPRESS"],
                "sourceCompression": options["SOURCE_COMPRESSION"].lower(),
                "overwrite": options["OVERWRITE"],
            }
        with self._engine.turn():
            keys = [file.key for file in transfer.location.files(options["PATTERN"])]
        return data | {
            "command": "DOWNLOAD",
            "statementTypeId": 0x7101,
            "src_locations": keys,
            "presignedUrls": [f"{self._address}/{bucket}/{quote(key)}" for key in keys],
            "localLocation": transfer.local,
        }

    def allows(self, method: str, path: str) -> bool:
        transfer = self._grants.get(path.split("/")[1])
        return transfer is not None and (method == "HEAD" or transfer.upload == (method == "PUT"))

    def answer(self, method: str, path: str, body: bytes) -> tuple[HTTPStatus, bytes]:
        bucket, _, name = unquote(path[1:]).partition("/")
        transfer = self._grants[bucket]
        location = transfer.location
        key = location.key(name) if transfer.upload else name
        with self._engine.turn():
            if method == "PUT":
                if transfer.options["OVERWRITE"] or key not in location.store.files:
                    location.store.put(key, body, self._engine.clock.now)
                return HTTPStatus.OK, b""
            file = location.store.files.get(key) if key.startswith(location.prefix) else None
            return (HTTPStatus.OK, file.read()) if file else (HTTPStatus.NOT_FOUND, b"")

"""The loopback HTTP server."""

from __future__ import annotations

import json
import logging
import os
import socket
import threading
import zlib
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from flake_orch.emulator.clients.server.api import Api, ApiRequest, UnknownEndpoint, failure
from flake_orch.emulator.clients.server.blobs import PREFIX as BLOBS
from flake_orch.emulator.clients.server.chunks import PREFIX as CHUNKS
from flake_orch.emulator.clients.server.rest.routing import Rest
from flake_orch.emulator.objects.stages.files import MAX_FILE
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.errors import FlakeOrchError, SqlError

HOST = "127.0.0.1"
MAX_REQUEST = 64 * 2**20  # bytes, before and after decompression
_BAD_REQUEST = 390400


class Server(ThreadingTCPServer):  # ThreadingHTTPServer would only add a lookup of the host's name
    daemon_threads, allow_reuse_address, request_queue_size = True, os.name == "posix", socket.SOMAXCONN

    def __init__(self, engine: Engine, port: int = 0, *, pending: bool = False) -> None:
        """With `pending`, a statement that has to wait is answered with the error PENDING.

        Sent again in the same session, it gets its result once it has one. That lets a harness park
        its clients on the virtual clock.
        """
        try:
            super().__init__((HOST, port), _Handler)
        except (OSError, OverflowError) as error:
            raise FlakeOrchError(f"cannot listen on port {port}: {error}") from None
        self.port: int = self.server_address[1]
        self.api = Api(engine, f"http://{HOST}:{self.port}", pending)
        self.rest = Rest(self.api)
        self.connections: set[socket.socket] = set()

    @property
    def params(self) -> dict[str, str | int]:
        return {
            "account": "emulator",
            "user": "admin",
            "password": self.api.password,
            "host": HOST,
            "port": self.port,
            "protocol": "http",
        }

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, name="emulator-server", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        for each in (self.socket, *self.connections.copy()):  # wakes the threads that wait on them
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.shutdown()
        self.server_close()
        self.api.close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each query takes 44 ms
    server: Server

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # a client may die at any moment
            super().handle()
        self.server.connections.remove(self.connection)

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        if path.startswith((BLOBS, CHUNKS)):
            self._send(*self._storage(path), "application/octet-stream")
        else:
            status, reply = self._call()
            self._send(status, json.dumps(reply).encode(), "application/json")

    do_POST = do_PUT = do_HEAD = do_DELETE = do_PATCH = do_GET

    def _call(self) -> tuple[HTTPStatus, object]:
        url, api = urlsplit(self.path), self.server.api
        credentials = self.headers.get("Authorization", "")
        token = credentials.partition('"')[2].rstrip('"') or credentials.partition(" ")[2]
        try:
            body = json.loads(self._body(MAX_REQUEST) or "{}")
            call = ApiRequest(url.path, dict(parse_qsl(url.query)), token, body, self.command)
            if url.path.startswith("/api/"):
                return self.server.rest.answer(call)
            return HTTPStatus.OK, api.answer(call)
        except UnknownEndpoint as error:
            return HTTPStatus.NOT_FOUND, failure(error)
        except SqlError as error:
            reply = failure(error)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, zlib.error) as error:
            logging.getLogger(__name__).debug("bad request", exc_info=True)
            self.close_connection = True
            reply = failure(SqlError(f"The request is malformed ({error!r}).", _BAD_REQUEST, "08004"))
        # The connector reads its errors from the body; other clients go by the status.
        return HTTPStatus.BAD_REQUEST if url.path.startswith("/api/") else HTTPStatus.OK, reply

    def _storage(self, path: str) -> tuple[HTTPStatus, bytes]:
        api = self.server.api
        with suppress(SqlError, ValueError, LookupError, zlib.error):
            if self.command == "GET" and path.startswith(CHUNKS):
                return HTTPStatus.OK, api.chunks.read(path)
            if self.command in ("GET", "PUT", "HEAD") and api.blobs.allows(self.command, path):
                return api.blobs.answer(self.command, path, self._body(MAX_FILE))
        self.close_connection = True
        return HTTPStatus.METHOD_NOT_ALLOWED, b""

    def _body(self, limit: int) -> bytes:
        if "Transfer-Encoding" in self.headers:
            raise ValueError("a body needs a Content-Length")
        length = int(self.headers.get("Content-Length") or 0)
        if 0 <= length <= limit:
            if len(body := self.rfile.read(length)) < length:
                raise ValueError("the body is cut short")
            if self.command == "POST" and self.headers.get("Content-Encoding") == "gzip":
                body = zlib.decompressobj(wbits=31).decompress(body, limit + 1)
            if len(body) <= limit:
                return body
        self.close_connection = True
        raise SqlError(f"The request is larger than the limit of {limit >> 20} MB.", _BAD_REQUEST, "54000")

    def _send(self, status: HTTPStatus, body: bytes, kind: str) -> None:
        closing = "Connection: close\r\n" if self.close_connection else ""
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: {kind}\r\n{closing}"
        self.wfile.write(
            f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body * (self.command != "HEAD")
        )

    def log_message(self, *_: object) -> None:
        pass

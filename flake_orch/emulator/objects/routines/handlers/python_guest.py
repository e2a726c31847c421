"""Runs Python handlers. On its own it serves functions, which need no Snowpark.

This is no sandbox. It only keeps a well-meant body from reaching the outside world by accident.
"""

from __future__ import annotations

import builtins
import json
import linecache
import logging
import random
import sys
import textwrap
import time
import traceback
import types
import uuid
from datetime import date
from datetime import time as time_of_day
from decimal import Decimal
from functools import lru_cache
from io import BytesIO, TextIOWrapper
from typing import IO, Any, NoReturn

import time_machine

from flake_orch.emulator.objects.routines.handlers.guest import (
    INTERPRETER_ERROR,
    Host,
    Invocation,
    Open,
    SqlNull,
)
from flake_orch.errors import SqlError

_FILE = "_udf_code.py"
_WRITING = "writing a SnowflakeFile"
_NETWORK = frozenset({"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"})


class Guest:
    def __init__(self) -> None:
        clock = time_machine.travel(0, tick=False).start()
        self.host = host = Host(clock.move_to)
        self._loaded = lru_cache(maxsize=32)(
            self.handler
        )  # a function's module is not run again for each row
        logging.lastResort = logging.NullHandler()
        logging.getLogger().addHandler(logging.NullHandler())
        time.sleep = lambda seconds: host.request(float(seconds))
        sys.addaudithook(lambda event, _: event in _NETWORK and host.unsupported("network access in Python"))

    def _import(self, name: str, *arguments: Any, **named: Any) -> Any:
        try:
            module = __import__(name, *arguments, **named)
        except ImportError as error:
            self._lacking(error)
        if files := sys.modules.get("snowflake.snowpark.files"):  # its own would take a URL for a local path
            files.SnowflakeFile.open = self._open
            files.SnowflakeFile.open_new_result = lambda *_, **__: self.host.unsupported(_WRITING)
        return module

    def _lacking(self, error: ImportError) -> NoReturn:
        self.host.unsupported(f"a Python import ({error}); install it beside flake-orch if you can")

    def _open(
        self,
        file_location: str,
        mode: str = "r",
        is_owner_file: bool = False,
        *,
        require_scoped_url: bool = True,
    ) -> IO[Any]:
        if mode not in ("r", "rb"):
            self.host.unsupported(_WRITING)
        content = self.host.request(Open(str(file_location), require_scoped_url and not is_owner_file))
        file = BytesIO(content) if mode == "rb" else TextIOWrapper(BytesIO(content), "utf-8", newline="")
        vars(file)["readall"] = file.read
        return file

    def run(self, invocation: Invocation) -> object:
        random.seed(invocation.seed)
        numbers = random.Random(invocation.seed)
        uuid.uuid4 = lambda: uuid.UUID(int=numbers.getrandbits(128), version=4)
        try:
            return self.call(invocation)
        except ImportError as error:  # a library's own, as when pandas needs openpyxl
            self._lacking(error)
        except (Exception, SystemExit) as error:
            raise _interpreter_error(error, invocation) from None

    def call(self, invocation: Invocation) -> object:
        handler = self._loaded(invocation.body, invocation.handler)
        if hasattr(handler, "_sf_vectorized_input"):
            self.host.unsupported("a vectorized Python function")
        value = handler(*invocation.arguments.values())
        if value is None and invocation.returns == "VARIANT":
            return "null"
        return plain(None if isinstance(value, SqlNull) else value, invocation.returns)

    def handler(self, body: str, name: str) -> Any:
        source = textwrap.dedent(body)
        linecache.cache[_FILE] = (len(source), None, source.splitlines(keepends=True), _FILE)
        module = sys.modules["_udf_code"] = types.ModuleType("_udf_code")
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(source, _FILE, "exec", dont_inherit=True), vars(module))
        return getattr(module, name)


def plain(value: Any, returns: str) -> object:
    """What a handler returned, in types that the emulator knows. A semi-structured value is JSON."""
    if value is None:
        return None
    if returns in ("VARIANT", "OBJECT", "ARRAY"):
        return json.dumps(value, default=lambda each: float(each) if isinstance(each, Decimal) else str(each))
    value = value.item() if type(value).__module__ == "numpy" else value
    known = isinstance(value, int | float | Decimal | bytes | date | time_of_day)
    return value if known and returns != "VARCHAR" else str(value)


def _interpreter_error(error: BaseException, invocation: Invocation) -> SqlError:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _FILE]
    trace = "".join([*traceback.format_list(frames), *traceback.format_exception_only(error)])
    where = f" in function {invocation.name} with handler {invocation.handler}"
    message = f"Python Interpreter Error:\nTraceback (most recent call last):\n{trace}{where}"
    return SqlError(message, INTERPRETER_ERROR, "P0000")


if __name__ == "__main__":
    guest = Guest()
    guest.host.serve(guest.run)

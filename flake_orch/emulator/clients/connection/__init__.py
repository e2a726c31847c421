"""The connector's interface, in process. The connector itself is imported only for its errors."""

from flake_orch.emulator.clients.connection.connection import Connection
from flake_orch.emulator.clients.connection.cursor import Cursor, DictCursor

__all__ = ["Connection", "Cursor", "DictCursor"]

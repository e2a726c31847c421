"""The emulator over HTTP, for the real connector."""

from flake_orch.emulator.clients.server.api import PENDING
from flake_orch.emulator.clients.server.http import Server

__all__ = ["PENDING", "Server"]

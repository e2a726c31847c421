"""How much a project may be, counting a text again each time that it is included or expanded."""

from __future__ import annotations

from flake_orch.errors import FlakeOrchError, Source

MAX_STATEMENTS = 100_000
MAX_TOKENS = 5_000_000
MAX_CHARACTERS = 100_000_000


class SizeLimit:
    def __init__(self) -> None:
        self._statements = self._tokens = self._characters = 0

    def statement(self, tokens: int, source: Source | None) -> None:
        self._statements += 1
        self._tokens += tokens
        if self._statements > MAX_STATEMENTS:
            raise _exceeded(f"{MAX_STATEMENTS:,} statements", source)
        if self._tokens > MAX_TOKENS:
            raise _exceeded(f"{MAX_TOKENS:,} tokens", source)

    def text(self, characters: int, source: Source | None) -> None:
        self._characters += max(characters, 0)
        if self._characters > MAX_CHARACTERS:
            raise _exceeded(f"{MAX_CHARACTERS:,} characters", source)


def _exceeded(limit: str, source: Source | None) -> FlakeOrchError:
    return FlakeOrchError(f"here the project passes the limit of {limit}; put bulk data in a stage", source)

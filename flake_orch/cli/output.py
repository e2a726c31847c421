"""The one exit that everything a command prints passes through, to have its secrets masked."""

from __future__ import annotations

import io
import sys


class _Masked(io.TextIOWrapper):
    def write(self, text: str) -> int:
        from flake_orch.sql.redaction import redact

        super().write(redact(text))
        return len(text)


def mask_streams() -> None:
    for name in ("stdout", "stderr"):
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            setattr(
                sys, name, _Masked(stream.buffer, stream.encoding, "backslashreplace", line_buffering=True)
            )


def print_whole(text: str) -> None:
    """For what has been masked in its own way, as JSON is, and for what the user must paste."""
    write = io.TextIOWrapper.write if isinstance(sys.stdout, _Masked) else type(sys.stdout).write
    write(sys.stdout, text + "\n")  # type: ignore[arg-type]
    sys.stdout.flush()

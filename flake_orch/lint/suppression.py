"""`-- flake-orch: ignore[code]` comments, and `[lint] ignore`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import read_text
from flake_orch.lint.codes import FIXES
from flake_orch.model import Diagnostic, Settings
from flake_orch.model.names import did_you_mean

_COMMENT = re.compile(
    r"(?:--|//|/\*)\s*(?:flake-orch:\s*ignore\b[\s\[=]*|noqa:\s*(?=\w))(?P<codes>[\w-]+(?:\s*,\s*[\w-]+)*)?"
)


def unsuppressed(diagnostics: Iterable[Diagnostic], settings: Settings) -> Iterator[Diagnostic]:
    for code in settings.lint_ignore:
        if code not in FIXES:
            message = f"[lint] ignore names no such code as {code!r}{did_you_mean(code, FIXES)}"
            raise FlakeOrchError(message, Source(str(settings.file), 0))
    comments = cache(_comments)
    for each in diagnostics:
        ignored = comments(each.source.file).get(each.source.line, ()) if each.source else ()
        if each.code not in (*settings.lint_ignore, *ignored):
            yield each


def _comments(file: str) -> dict[int, list[str]]:
    """The codes to ignore, by line. A comment alone on its line is about the next one."""
    found: dict[int, list[str]] = {}
    with suppress(FlakeOrchError):
        for number, line in enumerate(read_text(Path(file)).split("\n"), 1):
            if match := _COMMENT.search(line):
                codes = re.split(r"\s*,\s*", match["codes"]) if match["codes"] else FIXES
                found.setdefault(number + (not line[: match.start()].strip()), []).extend(codes)
    return found

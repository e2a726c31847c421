"""Names that popular write-ups get wrong. They are sought in the files' text, since many stand in queries."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flake_orch.errors import FlakeOrchError, Source
from flake_orch.files.paths import read_text
from flake_orch.files.templates.placeholders import TEXT
from flake_orch.lint.facts import Facts
from flake_orch.model import Diagnostic

_WRONG = {
    r"SYSTEM\$TASK_DEPENDENTS_ENABLED": "SYSTEM$TASK_DEPENDENTS_ENABLE, which resumes the graph",
    r"SUSPEND_TASK_AFTER_FAILURES": "SUSPEND_TASK_AFTER_NUM_FAILURES",
    r"SHOW\s+STREAMS\s+ON\s+TABLE": "SHOW STREAMS IN SCHEMA, and read its table_name column",
}
_DEPRECATED = {
    r"ALLOW_OVERLAPPING_EXECUTION\s*=\s*TRUE": "OVERLAP_POLICY = ALLOW_CHILD_OVERLAP, which is the same",
}
_NAMES = re.compile(rf"\b(?:{'|'.join([*_WRONG, *_DEPRECATED])})\b", re.IGNORECASE)
_TEXT = re.compile(TEXT, re.VERBOSE | re.DOTALL)


def wrong_names(facts: Facts) -> Iterator[Diagnostic]:
    for file in facts.project.files:
        with suppress(FlakeOrchError):
            if _NAMES.search(text := read_text(Path(file))):
                yield from _in_code(_TEXT.sub(_blanked, text), file)


def _blanked(match: re.Match[str]) -> str:
    """Comments and strings hold no code, but a `$$` body does."""
    return match[0] if match[0].startswith("$$") else "\n" * match[0].count("\n")


def _in_code(code: str, file: str) -> Iterator[Diagnostic]:
    for number, line in enumerate(code.split("\n"), 1):
        for written in _NAMES.findall(line):
            pattern = next(
                each for each in (*_WRONG, *_DEPRECATED) if re.fullmatch(each, written, re.IGNORECASE)
            )
            name, source = " ".join(written.upper().split()), Source(file, number)
            if pattern in _WRONG:
                yield Diagnostic(
                    "wrong-name", "error", f"Snowflake has no {name}", source, f"use {_WRONG[pattern]}"
                )
            else:
                yield Diagnostic(
                    "deprecated", "note", f"{name} is deprecated", source, f"use {_DEPRECATED[pattern]}"
                )

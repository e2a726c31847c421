"""Collation specifications, and what each makes of a text before it is compared."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from flake_orch.emulator.core import errors
from flake_orch.errors import Unsupported

_LOCALE = re.compile(r"[a-z]{2,3}(_\w+)*")
_CONVERSIONS = ("trim", "ltrim", "rtrim", "upper", "lower")
_SENSITIVITIES = ("cs", "ci", "as", "ai", "ps", "pi", "fl", "fu")
_LEVELS = "'^((?:..)*?)01((?:..)*?)01(.*)$'"  # of an ICU sort key: letters, accents, case


class Collation(NamedTuple):
    locale: str  # empty for UTF-8's order
    specifiers: frozenset[str]

    def converted(self, text: str) -> str:
        """DuckDB SQL, as `text` is."""
        for each in filter(self.specifiers.__contains__, _CONVERSIONS):
            text = f"{each}({text}, ' ')" if each.endswith("trim") else f"{each}({text})"
        return text

    def key(self, text: str) -> str:
        """DuckDB SQL for a text that sorts, and is equal, as `text` is under this collation."""
        text = self.converted(text)
        if not self.locale:
            return text
        if "pi" in self.specifiers:
            text = rf"regexp_replace({text}, '[\pP\pZ\s]', '', 'g')"

        def levels(of: str, kept: str) -> str:
            return f"regexp_replace(icu_sort_key({of}, '{self.locale}'), {_LEVELS}, '{kept}')"

        key = levels(text, r"\1 " if "ai" in self.specifiers else r"\1 \2 ")
        return (
            key
            if "ci" in self.specifiers
            else f"({key} || {levels(f'strip_accents({text})', chr(92) + '3')})"
        )

    def folded(self, text: str) -> str:
        """DuckDB SQL for the text in which LIKE and CONTAINS search."""
        if "pi" in self.specifiers:
            raise Unsupported("searching in a text whose collation ignores punctuation")
        text = self.converted(text)
        text = f"strip_accents({text})" if "ai" in self.specifiers else text
        return f"lower({text})" if "ci" in self.specifiers else text


@cache
def collation(written: str) -> Collation:
    first, *rest = written.lower().split("-")
    is_locale = first not in (*_CONVERSIONS, *_SENSITIVITIES)
    specifiers = frozenset(rest if is_locale else [first, *rest])
    locale = first if is_locale and first not in ("", "utf8", "bin") else ""
    if not specifiers <= {*_CONVERSIONS, *_SENSITIVITIES * bool(locale)} or (
        locale and not _LOCALE.fullmatch(locale)
    ):
        raise errors.compilation(f"Unknown collation: '{written}'", 2320, "42601")
    if "fu" in specifiers and "ci" not in specifiers:
        raise Unsupported("the collation specifier fu")
    return Collation(locale, specifiers)

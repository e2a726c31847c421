"""What comes along when text is pasted from a web page or a word processor."""

from __future__ import annotations

import re
import unicodedata

_STRAY = re.compile("```|[\xa0\u2000-\u2014\u2018-\u201f\u2028-\u202f\u2060\u3000\ufeff\uff01-\uff5e]")


def stray_character(text: str) -> str:
    """The end of a message that names the first character that is not what it looks like, or nothing."""
    if not (match := _STRAY.search(text)):
        return ""
    if match[0] == "```":
        return "; remove the Markdown fence"
    return f"; remove or retype the {unicodedata.name(match[0]).lower()} (U+{ord(match[0]):04X})"

"""CSV by Snowflake's rules, in which nothing is guessed: by default, even quotes are plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from flake_orch.emulator.core import errors
from flake_orch.emulator.objects.stages.formats.records import Record
from flake_orch.emulator.objects.stages.options import Options
from flake_orch.errors import SqlError, Unsupported

_CODE = re.compile(r"0x((?:[0-9a-f]{2})+)|\\x([0-9a-f]{2})|\\([0-7]{3})|\\([ntr\\])", re.IGNORECASE)
_NAMED = {"n": "\n", "t": "\t", "r": "\r"}
_NEVER = "(?!)"


def characters(option: str) -> str:
    """A delimiter or escape, which may be spelt in hex or octal. NONE is empty."""

    def spelt(match: re.Match[str]) -> str:
        if match[4]:
            return _NAMED.get(match[4], match[4])
        return chr(int(match[3], 8)) if match[3] else bytes.fromhex(match[1] or match[2]).decode("latin-1")

    text = "" if option.upper() == "NONE" else _CODE.sub(spelt, option)
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()  # the codes are bytes of UTF-8
    return text


class Dialect:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.comma, self.newline = (
            characters(options["FIELD_DELIMITER"]),
            characters(options["RECORD_DELIMITER"]),
        )
        self.quote = characters(options["FIELD_OPTIONALLY_ENCLOSED_BY"])
        self.escape = characters(options["ESCAPE"])
        self.bare_escape = characters(options["ESCAPE_UNENCLOSED_FIELD"])
        if self.comma and self.newline and (self.comma in self.newline or self.newline in self.comma):
            raise errors.compilation("FIELD_DELIMITER and RECORD_DELIMITER must not overlap.", 1019, "22023")
        self.nulls = frozenset(options["NULL_IF"])
        self.bare_nulls = self.nulls | ({""} if options["EMPTY_FIELD_AS_NULL"] else set())
        self._spaces = "".join(each for each in " \t" if each != self.comma) if options["TRIM_SPACE"] else ""
        comma, quote, escape, bare = (
            re.escape(each) or _NEVER for each in (self.comma, self.quote, self.escape, self.bare_escape)
        )
        newline = r"\r?\n" if self.newline == "\n" else re.escape(self.newline) or _NEVER
        escape = _NEVER if escape == quote else escape
        space = f"[{self._spaces}]*+" if self._spaces else ""
        self._newline = re.compile(newline)
        self._field = re.compile(
            rf"(?:{space}{quote}(?P<enclosed>(?:{escape}.|{quote}{quote}|(?!{quote}).)*+)(?P<closed>{quote})?{space})?"
            rf"(?P<bare>(?:{bare}(?:{comma}|{newline}|{bare})|(?!{comma}|{newline}).)*+)"
            rf"(?:(?P<more>{comma})|{newline}|\Z)",
            re.DOTALL,
        )
        self._escaped = re.compile(rf"{escape}(.)|{quote}({quote})", re.DOTALL)
        self._bare_escaped = re.compile(rf"{bare}({comma}|{newline}|{bare})")

    def read(self, text: str) -> Iterator[Record]:
        counts_lines = self.newline == "\n" or self.options["SKIP_HEADER"]
        if counts_lines and "\n" not in text and "\r" in text.rstrip("\r"):  # it would pass for one header
            raise Unsupported("a file whose lines end in CR alone. Save it with LF or CRLF")
        skipped, start = 0, 0
        while skipped < self.options["SKIP_HEADER"] and start < len(text):
            skipped, start = skipped + 1, text.find("\n", start) + 1 or len(text)
        text = text[start:]
        special = any(each and each in text for each in (self.quote, self.bare_escape))
        return (self._parse if special else self._split)(text, skipped + 1)

    def _split(self, text: str, first: int) -> Iterator[Record]:
        """Several times faster, for a file with no quote or escape in it."""
        lines, nulls, spaces = self._newline.split(text), self.bare_nulls, self._spaces
        for number, line in enumerate(lines if lines[-1] else lines[:-1], first):
            if line or not self.options["SKIP_BLANK_LINES"]:
                fields = line.split(self.comma) if self.comma else [line]
                fields = [each.strip(spaces) for each in fields] if spaces else fields
                yield Record(number, [None if each in nulls else each for each in fields])

    def _parse(self, text: str, line: int) -> Iterator[Record]:
        position = 0
        while position < len(text):
            start, values, error, more = position, [], None, True
            while more:
                match = self._field.match(text, position)
                assert match
                position, more = match.end(), match["more"] is not None
                if match["enclosed"] is None:
                    values.append(self._bare(match["bare"]))
                else:
                    value = self._escaped.sub(lambda found: found[1] or found[2], match["enclosed"])
                    values.append(None if value in self.nulls else value)
                    error = error or self._misquoted(match)
            if not (self.options["SKIP_BLANK_LINES"] and self._newline.fullmatch(text, start, position)):
                yield Record(line, values, error)
            line += text.count("\n", start, position) or 1

    def _bare(self, text: str) -> str | None:
        text = text.strip(self._spaces)
        value = self._bare_escaped.sub(r"\1", text) if self.bare_escape and self.bare_escape in text else text
        return None if text in self.bare_nulls else value

    def _misquoted(self, match: re.Match[str]) -> SqlError | None:
        if not match["closed"]:
            message = f"matching enclosing character '{self.quote}' not found before end of file"
            return SqlError(message, 100063, "22000")
        if match["bare"]:
            message = f"Found character '{match['bare'][0]}' instead of field delimiter '{self.comma}'"
            return SqlError(message, 100065, "22000")
        if not self.options["MULTI_LINE"] and self._newline.search(match["enclosed"]):
            return SqlError("Found a record delimiter in a field, but MULTI_LINE is FALSE", 100065, "22000")
        return None

    def write(self, rows: Iterable[Sequence[str | None]], enclose: Sequence[bool]) -> str:
        """`enclose` tells the columns that take quotes, if the format has them."""
        null = next(iter(self.options["NULL_IF"]), "")
        escape = self.escape or self.bare_escape
        marks = [each for each in (escape, self.comma, self.newline) if each]
        special = re.compile("|".join(map(re.escape, marks)) or _NEVER)

        def field(value: str | None, enclosed: bool) -> str:
            if value is None:
                return null
            if self.quote and enclosed:
                if self.escape and self.escape != self.quote:
                    value = value.replace(self.escape, self.escape * 2)
                return (
                    self.quote
                    + value.replace(self.quote, (self.escape or self.quote) + self.quote)
                    + self.quote
                )
            if not escape and special.search(value):
                message = (
                    "Cannot unload a value that holds a delimiter, with no escape or enclosing character."
                )
                raise SqlError(message, 100093, "22000")
            return special.sub(lambda found: escape + found[0], value)

        return "".join(self.comma.join(map(field, row, enclose)) + self.newline for row in rows)

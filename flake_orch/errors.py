"""The errors that users are meant to read. Anything else that escapes is a bug."""

from __future__ import annotations

from typing import NamedTuple

CANCELLED_ERRNO = 604  # Snowflake's, for a statement that someone cancelled


class Source(NamedTuple):
    """A place in a user's file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class FlakeOrchError(Exception):
    exit_code = 1

    def __init__(self, message: str, source: Source | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}: {self.message}" if self.source else self.message


class Refused(FlakeOrchError):
    """The request is understood, but carrying it out would be unsafe."""

    exit_code = 4


class NoSql(FlakeOrchError):
    """A folder holds no file to read."""


class SqlError(FlakeOrchError):
    """A statement that Snowflake refuses, with Snowflake's error number."""

    def __init__(self, message: str, errno: int = 1003, sqlstate: str = "42000", offset: int = 0) -> None:
        super().__init__(message)
        self.errno = errno
        self.sqlstate = sqlstate
        self.offset = offset  # into the statement's text, to find the line


class Unsupported(SqlError):
    """Possibly valid in Snowflake, but not modelled here."""

    ERRNO = 999001

    def __init__(self, what: str, offset: int = 0) -> None:
        super().__init__(f"unsupported: {what}", self.ERRNO, "0A000", offset)

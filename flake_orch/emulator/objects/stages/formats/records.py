"""What the readers of files give."""

from __future__ import annotations

from typing import Any, NamedTuple

from flake_orch.emulator.objects.stages.options import Options, invalid
from flake_orch.errors import SqlError


class Record(NamedTuple):
    line: int
    values: list[Any]  # a text or None for each field of CSV; otherwise one VARIANT
    error: SqlError | None = None


def decode(data: bytes, options: Options) -> str:
    lenient = options["REPLACE_INVALID_CHARACTERS"] or options.get("IGNORE_UTF8_ERRORS")
    name = options.get("ENCODING", "UTF8").upper().replace("-", "")
    codec = name.replace("ISO8859", "ISO8859_").replace("WINDOWS", "CP").replace("KOI8", "KOI8_")
    codec = codec.replace("UTF", "UTF_").replace("BE", "_BE").replace("LE", "_LE").replace("2022", "2022_")
    try:
        text = data.decode(codec, "replace" if lenient else "strict")
    except LookupError:
        raise invalid("ENCODING", name) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        found = f"0x{data[error.start : error.end].hex().upper()}"
        message = (
            f"Invalid {name} detected in string '{found}' on line {line}. Is the file in another encoding?"
        )
        raise SqlError(message, 100144, "22000") from None
    return text.removeprefix("\ufeff") if options["SKIP_BYTE_ORDER_MARK"] else text

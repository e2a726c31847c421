"""The URLs of staged files."""

from __future__ import annotations

from urllib.parse import quote, unquote

from flake_orch.emulator.objects.stages.files import StagedFile
from flake_orch.emulator.objects.stages.locations import locate
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Name

FILE, SCOPED, PRESIGNED = (f"https://emulator.invalid/api/{each}/" for each in ("files", "scoped", "signed"))


def url(base: str, stage: Name, path: str = "") -> str:
    return base + "/".join(quote(part, safe="") for part in (*stage, path))


def file_at(session: Session, address: str, must_be_scoped: bool) -> StagedFile:
    """What SnowflakeFile opens. The address may be a made-up value, so no failure is the pipeline's."""
    opening, text = f"SnowflakeFile.open of '{address[:200]}'", address
    if address.startswith((FILE, SCOPED)) and len(parts := address.split("/", 8)[5:]) == 4:
        *stage, path = map(unquote, parts)
        text = f"@{Name(*stage)}/{path}"
    if not text.startswith("@"):
        raise Unsupported(f"{opening}, which is no staged file's URL")
    if must_be_scoped and not address.startswith(SCOPED):
        raise Unsupported(f"{opening}, which is not scoped, without require_scoped_url=False")
    try:
        location = locate(session, text)
    except SqlError:
        raise Unsupported(f"{opening}, whose stage is not there") from None
    if not (file := location.store.files.get(location.prefix)):
        raise Unsupported(f"{opening}, which is not in its stage")
    return file

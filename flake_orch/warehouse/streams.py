"""The account's streams and their health (M-STREAMS-1, S-STALE)."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from flake_orch.model import Name, Stream, StreamMode
from flake_orch.warehouse.connection import Connection, Record, query
from flake_orch.warehouse.show import ACCOUNT, Scope, owning_role, row_name, show, stored_name

Health = Literal["ok", "stale-soon", "stale", "broken"]
WARN_BEFORE = timedelta(hours=48)
_HIDDEN = re.compile(r"No privilege or \w+ dropped", re.IGNORECASE)  # S-SRC-1
_LISTED = re.compile(r'(?:"[^"]*"|[^,"])+')


@dataclass(frozen=True)
class LiveStream:
    name: Name
    stream: Stream | None  # None: its source is dropped, or hidden from this role
    base_tables: tuple[Name, ...] = ()
    stale: bool = False
    stale_after: datetime | None = None
    invalid_reason: str | None = None
    owner: str | None = None
    created_on: datetime | None = None

    def health(self, now: datetime, warn_before: timedelta = WARN_BEFORE) -> Health:
        """`now` is the account's time, from `account_time`."""
        if self.invalid_reason or (self.stream is None and self.stale):
            return "broken"
        if self.stale or (self.stale_after and self.stale_after <= now):
            return "stale"
        return "stale-soon" if self.stale_after and self.stale_after - now <= warn_before else "ok"

    def readable(self, now: datetime) -> bool:
        return self.health(now) not in ("stale", "broken")

    def explain(self, now: datetime, warn_before: timedelta = WARN_BEFORE) -> str:
        """Its health, as words that follow its name."""
        when = f"{self.stale_after:%Y-%m-%d %H:%M} UTC" if self.stale_after else "an unknown time"
        return {
            "broken": f"is broken: {self.invalid_reason or 'its source was dropped or replaced'}",
            "stale": f"is stale (since {when}): its pending changes may no longer be readable",
            "stale-soon": f"goes stale at {when} unless it is consumed",
            "ok": f"is readable until {when}",
        }[self.health(now, warn_before)]


def list_streams(connection: Connection, scope: Scope = ACCOUNT) -> dict[Name, LiveStream]:
    """Every stream that the role may see, broken ones included."""
    return {live.name: live for live in map(parse_stream, show(connection, "STREAMS", scope))}


def describe_stream(connection: Connection, name: Name) -> LiveStream:
    return parse_stream(query(connection, f"DESCRIBE STREAM {name}")[0])


def parse_stream(row: Record) -> LiveStream:
    """A row of SHOW STREAMS."""
    name, owner, stream = row_name(row), owning_role(row), None
    if row["table_name"] and not _HIDDEN.fullmatch(row["table_name"]):
        source, kind = stored_name(row["table_name"], name.context), row["source_type"].upper()
        stream = Stream(
            name, source, kind, StreamMode(row["mode"]), comment=row["comment"] or None, owner=owner
        )
    bases = [each.strip() for each in _LISTED.findall(row.get("base_tables") or "")]
    return LiveStream(
        name,
        stream,
        tuple(stored_name(each, name.context) for each in bases if not _HIDDEN.fullmatch(each)),
        str(row["stale"]).lower() == "true",
        row["stale_after"] and row["stale_after"].astimezone(UTC),
        None if row.get("invalid_reason") in (None, "", "N/A") else row["invalid_reason"],
        owner,
        row.get("created_on"),
    )


def pending_sql(name: Name) -> str:
    """A SELECT never consumes (S-CONSUME-1). It needs a warehouse."""
    return f"SELECT COUNT(*) AS pending FROM {name}"

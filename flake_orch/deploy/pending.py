"""What a change does to a stream's pending changes. `plan` and `guard` both go by this."""

from __future__ import annotations

from flake_orch.model import Context, Name, Stream, StreamMode
from flake_orch.sql.syntax.tokens import Cursor, string_literal


def at_offset_of(origin: Name) -> str:
    return f"AT (STREAM => {string_literal(str(origin))})"  # S-DDL-3


def offset_source(stream: Stream, context: Context) -> Name | None:
    """The stream whose offset this one starts from (S-DDL-3)."""
    cursor = Cursor(stream.at or "")
    return context.resolve(cursor.string()) if cursor.accept("AT", "(", "STREAM", "=>") else None


def hidden_sql(old: Stream, mode: StreamMode) -> str:
    """Counts the changes that a stream made at its offset would not show.

    In another mode those are updates and deletes, or rows that came and went. In any, they are
    initial rows that were never consumed.
    """
    information = "DEFAULT" if mode is StreamMode.DEFAULT else "APPEND_ONLY"
    change = "SELECT METADATA$ROW_ID, METADATA$ACTION FROM"
    return (
        f"SELECT COUNT(*) AS pending FROM ({change} {old.name} MINUS "
        f"{change} {old.source} CHANGES (INFORMATION => {information}) {at_offset_of(old.name)})"
    )


def hides(count: int | None) -> str:
    return f"hides {'some' if count is None else count} of its changes"

"""CREATE STREAM and ALTER STREAM, read into the model. The loader and the emulator share this."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.errors import SqlError
from flake_orch.model import Context, Name, Stream, StreamMode
from flake_orch.model.task import Label
from flake_orch.sql.syntax.labels import alter_labels, read_labels
from flake_orch.sql.syntax.parameters import like, read_value
from flake_orch.sql.syntax.tasks import alters_tags
from flake_orch.sql.syntax.tokens import Cursor


def read_stream(cursor: Cursor, name: Name, context: Context) -> Stream:
    """What follows the name in CREATE STREAM."""
    comment = None
    labels: tuple[Label, ...] = ()
    while not cursor.accept("ON"):
        if cursor.accept("COMMENT", "="):
            comment = cursor.comment()
        elif more := read_labels(cursor, name, context):
            labels += more
        elif not cursor.accept("COPY", "GRANTS"):
            raise cursor.error("ON")
    source_type = cursor.choice("TABLE", "VIEW", "STAGE", "EXTERNAL", "EVENT", "DYNAMIC", "DIRECTORY")
    if source_type == "DIRECTORY":
        source_type, source = "STAGE", context.resolve(cursor.parenthesized().strip("'").removeprefix("@"))
    else:
        if source_type in ("EXTERNAL", "EVENT", "DYNAMIC"):
            source_type += " " + cursor.choice("TABLE")
        source = context.resolve(cursor.name())
    stream = Stream(name, source, source_type, comment=comment, owner=context.role, labels=labels)
    while not cursor.done:
        if more := read_labels(cursor, name, context):
            stream = replace(stream, labels=stream.labels + more)
        elif not (cursor.accept(",") or cursor.accept("COPY", "GRANTS")):
            stream = _read_option(cursor, stream)
    return stream


def _read_option(cursor: Cursor, stream: Stream) -> Stream:
    first = cursor.index
    key = cursor.choice("AT", "BEFORE", "APPEND_ONLY", "INSERT_ONLY", "SHOW_INITIAL_ROWS", "COMMENT")
    if key in ("AT", "BEFORE"):
        cursor.parenthesized()
        return replace(stream, at=cursor.since(first))
    cursor.expect("=")
    if key == "COMMENT":
        return replace(stream, comment=cursor.comment())
    if (on := like(False, read_value(cursor))) is None:
        raise SqlError(f"{key} takes TRUE or FALSE.", 1008, "22023", cursor.tokens[first].start)
    if key == "SHOW_INITIAL_ROWS":
        return replace(stream, show_initial_rows=bool(on))
    return replace(stream, mode=StreamMode(key)) if on else stream


def alter_stream(cursor: Cursor, stream: Stream) -> Stream:
    """Apply what follows the name in ALTER STREAM. Source and mode cannot change (S-DDL-2)."""
    if alters_tags(cursor):
        return replace(stream, labels=alter_labels(cursor, stream.name, stream.labels))
    comment = None
    if cursor.choice("SET", "UNSET") == "SET":
        cursor.expect("COMMENT", "=")
        comment = cursor.comment()
    else:
        cursor.expect("COMMENT")
    cursor.finish()
    return replace(stream, comment=comment)

"""Values in setup statements that a simulation does better without."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from zlib import crc32

from flake_orch.errors import SqlError
from flake_orch.files.needs import Needed
from flake_orch.files.reading.unknowns import stand_in
from flake_orch.model import Project, Statement
from flake_orch.model.project import StandIn
from flake_orch.sql.syntax.header import read_header
from flake_orch.sql.syntax.render import render_task
from flake_orch.sql.syntax.tokens import STRING, Cursor, Token, tokenize
from flake_orch.sql.syntax.variables import apply_edits

TOO_MANY, ENOUGH = 1_000_000, 1000


def with_plain_values(project: Project) -> Project:
    script, stand_ins = list(project.script), list(project.stand_ins)
    for place, statement in enumerate(script):
        if (statement.verb, statement.kind) == ("CREATE", "ICEBERG TABLE"):
            script[place] = statement = _as_table(statement)
            stand_ins.append(StandIn("table", str(statement.name)))
        if changes := list(_changes(statement)):
            edits = [(token.start, token.end, value) for token, value, _ in changes]
            script[place] = replace(statement, text=apply_edits(statement.text, edits))
            stand_ins += [each for _, _, each in changes]
    return replace(project, script=tuple(script), stand_ins=tuple(stand_ins))


def _as_table(iceberg: Statement) -> Statement:
    """Without its storage. One whose columns are in its catalog has them inferred, as for a template."""
    with suppress(SqlError):
        header = read_header(cursor := Cursor(iceberg.text))
        columns = f" ({cursor.parenthesized()})" if cursor.at("(") else ""
        cursor.until("AS", "LIKE", "CLONE")
        verb = "CREATE OR REPLACE TABLE" if header.or_replace else "CREATE TABLE IF NOT EXISTS"
        rest = f"{columns} {cursor.rest()}".strip() or "USING TEMPLATE (SELECT NULL)"
        return replace(iceberg, text=f"{verb} {iceberg.name} {rest}", kind="TABLE")
    return iceberg


def _changes(statement: Statement) -> Iterator[tuple[Token, str, StandIn]]:
    generates = statement.kind in ("", "TABLE") and "ROWCOUNT" in statement.text.upper()
    tokens = tokenize(statement.text) if generates or statement.kind == "STAGE" else []
    for word, value in zip(tokens, tokens[2:], strict=False):
        # Seed data is built again for every scenario.
        if word.key == "ROWCOUNT" and value.key.isdecimal() and int(value.key) >= TOO_MANY:
            yield value, str(ENOUGH), StandIn("row count", f"{ENOUGH} at {statement.source}")
        elif word.key == "URL" and value.kind == STRING and _is_blank(value.key):
            yield value, f"'s3://stand-in-{crc32(value.key.encode())}/'", StandIn("url", str(statement.name))


def _is_blank(url: str) -> bool:
    return "://" not in url and (url == "''" or not set(url).isdisjoint("{<&$*"))


def relied_on(project: Project, needed: Needed) -> tuple[StandIn, ...]:
    """Without the placeholders of statements that no task depends on."""
    setup = (each for each in project.script if each.name and needed.includes(each.kind, each.name))
    texts = [*(f"{each.name} {each.text}" for each in setup), *map(render_task, project.tasks)]
    used = "\n".join([*texts, *(str(task.owner) for task in project.tasks)])
    return tuple(
        each
        for each in dict.fromkeys(project.stand_ins)
        if each.kind != "placeholder" or each.name in used or stand_in(each.name) in used
    )

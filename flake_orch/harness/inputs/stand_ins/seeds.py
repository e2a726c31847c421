"""Seed data is built again for every scenario, so what only shows off Snowflake's size is cut down."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.model import Project
from flake_orch.model.project import StandIn
from flake_orch.sql.syntax.tokens import tokenize
from flake_orch.sql.syntax.variables import apply_edits

TOO_MANY, ENOUGH = 1_000_000, 1000


def with_fewer_rows(project: Project) -> Project:
    script, stand_ins = list(project.script), list(project.stand_ins)
    for place, statement in enumerate(script):
        if statement.kind in ("", "TABLE") and "ROWCOUNT" in statement.text.upper():
            tokens = tokenize(statement.text)
            edits = [
                (count.start, count.end, str(ENOUGH))
                for word, arrow, count in zip(tokens, tokens[1:], tokens[2:], strict=False)
                if (word.key, arrow.key) == ("ROWCOUNT", "=>")
                and count.key.isdecimal()
                and int(count.key) >= TOO_MANY
            ]
            if edits:
                script[place] = replace(statement, text=apply_edits(statement.text, edits))
                stand_ins.append(StandIn("row count", f"{ENOUGH} at {statement.source}"))
    return replace(project, script=tuple(script), stand_ins=tuple(stand_ins))

"""Values in setup statements that a simulation does better without."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from flake_orch.emulator.objects.account.accepted_listings import LISTED
from flake_orch.errors import SqlError
from flake_orch.files.lenient.slips import Slips
from flake_orch.files.needs import Needed, words
from flake_orch.files.reading.unknowns import stand_in
from flake_orch.harness.inputs.stand_ins.formats import bucket
from flake_orch.model import Name, Project, Statement
from flake_orch.model.project import StandIn
from flake_orch.sql.references import Resolver
from flake_orch.sql.syntax.header import namespace, read_header
from flake_orch.sql.syntax.render import render_task
from flake_orch.sql.syntax.tokens import QUOTED, STRING, WORD, Cursor, Token, tokenize
from flake_orch.sql.syntax.variables import apply_edits

TOO_MANY, ENOUGH = 1_000_000, 1000
_CARRIERS = {"GEOGRAPHY": "VARCHAR", "GEOMETRY": "VARCHAR", "VECTOR": "ARRAY"}


def with_plain_values(project: Project) -> Project:
    script, stand_ins = list(project.script), list(project.stand_ins)
    streamed = {stream.source for stream in project.streams}  # which a hybrid table cannot be
    policies = [each.name for each in script if each.name and each.kind.endswith(" POLICY")]
    for place, statement in enumerate(script):
        if (statement.verb, statement.kind) == ("CREATE", "ICEBERG TABLE"):
            script[place] = statement = _as_table(statement)
            stand_ins.append(StandIn("table", str(statement.name)))
        if (statement.verb, statement.kind) == ("CREATE", "HYBRID TABLE") and statement.name not in streamed:
            script[place] = statement = _as_table(statement)
            stand_ins.append(StandIn("hybrid table", str(statement.name)))
        if changes := [
            *_changes(statement),
            *_opaque_types(statement),
            *_undefined_policies(statement, policies),
        ]:
            edits = sorted((token.start, token.end, value) for token, value, _ in changes)
            script[place] = replace(statement, text=apply_edits(statement.text, edits))
            stand_ins += [each for _, _, each in changes]
    return replace(project, script=tuple(script), stand_ins=tuple(stand_ins))


def with_listed(project: Project) -> Project:
    """One resource monitor, share or the like, for the tasks that SHOW them where no file creates any."""
    texts = (*(each.text for each in project.script), *(task.body for task in project.tasks))
    if not any("SHOW" in text.upper() for text in texts):  # it spares most projects a reading of every body
        return project
    resolver, made = Resolver(project), {each.kind for each in project.script if each.verb == "CREATE"}
    steps = (step for task in project.tasks for step in resolver.task(task).steps)
    made |= {"WAREHOUSE" for task in project.tasks if task.warehouse}
    shows = ((Cursor(step.text), step.context) for step in steps if step.header.verb == "SHOW")
    kinds = {
        kind: context
        for cursor, context in shows
        for plural, kind in (LISTED | {"WAREHOUSES": "WAREHOUSE"}).items()
        if cursor.at("SHOW", *plural.split()) and not any(each.endswith(kind) for each in made)
    }
    script, stand_ins = list(project.script), list(project.stand_ins)
    for kind, context in kinds.items():
        whole = f"STORAGE {kind}" if kind == "INTEGRATION" else kind
        script.append(Statement(f"CREATE {whole} STAND_IN", "CREATE", whole, None, context))
        stand_ins.append(StandIn(kind.lower(), "STAND_IN"))
    return replace(project, script=tuple(script), stand_ins=tuple(stand_ins)) if kinds else project


def _as_table(create: Statement) -> Statement:
    """Without its storage and indexes. Columns that only its catalog has are inferred, as for a template."""
    with suppress(SqlError):
        header = read_header(cursor := Cursor(create.text))
        columns = f" ({_unindexed(cursor.parenthesized())})" if cursor.at("(") else ""
        cursor.until("AS", "LIKE", "CLONE")
        verb = "CREATE OR REPLACE TABLE" if header.or_replace else "CREATE TABLE IF NOT EXISTS"
        rest = f"{columns} {cursor.rest()}".strip() or "USING TEMPLATE (SELECT NULL)"
        return replace(create, text=f"{verb} {create.name} {rest}", kind="TABLE")
    return create


def _unindexed(columns: str) -> str:
    cursor = Cursor(columns)
    items = cursor.several(lambda: (cursor.at("INDEX") and cursor.peek(2).key == "(", cursor.until(",")))
    return ", ".join(text for is_index, text in items if not is_index)


def _opaque_types(statement: Statement) -> Iterator[tuple[Token, str, StandIn]]:
    """The types that the emulator lacks, as ones that can carry their values from table to table."""
    tokens = tokenize(statement.text) if words(statement.text) & _CARRIERS.keys() else []
    declaring = statement.kind == "TABLE"
    for index, token in enumerate(tokens):
        declaring &= token.key != "SELECT"
        if index < 2 or token.key not in _CARRIERS:
            continue
        declared = declaring and tokens[index - 2].key in ("(", ",", "COLUMN", "ADD", "EXISTS")
        sized = [each.key for each in tokens[index + 1 : index + 6 : 2]] == ["(", ",", ")"]
        named = tokens[index - 1].kind in (WORD, QUOTED) and tokens[index - 1].key not in ("COLUMN", "EXISTS")
        if sized if token.key == "VECTOR" else (declared and named) or tokens[index - 1].key == "::":
            stand_in = StandIn("data type", token.key)
            yield token, _CARRIERS[token.key], stand_in
            yield from ((each, "", stand_in) for each in tokens[index + 1 : index + 6] if sized)


def _undefined_policies(statement: Statement, defined: list[Name]) -> Iterator[tuple[Token, str, StandIn]]:
    """The clauses of a new table or view that attach a policy which no file creates, to be left out."""
    creates = statement.verb == "CREATE" and namespace(statement.kind) == "RELATION"
    cursor = Cursor(statement.text if creates and "POLICY" in words(statement.text) else "")
    with suppress(SqlError):
        while not cursor.done:
            first = cursor.index
            cursor.accept("WITH")
            if cursor.accept("MASKING", "POLICY") or cursor.accept("ROW", "ACCESS", "POLICY"):
                name = statement.context.resolve(parts := cursor.name())
                if cursor.accept("USING") or cursor.accept("ON"):
                    cursor.parenthesized()
                if name not in defined and not Slips(defined).near(name, not parts[1:]):
                    yield from (
                        (each, "", StandIn("policy", str(name)))
                        for each in cursor.tokens[first : cursor.index]
                    )
            else:
                cursor.index = first + 1


def _changes(statement: Statement) -> Iterator[tuple[Token, str, StandIn]]:
    generates = statement.kind in ("", "TABLE") and "ROWCOUNT" in statement.text.upper()
    tokens = tokenize(statement.text) if generates or statement.kind == "STAGE" else []
    for word, value in zip(tokens, tokens[2:], strict=False):
        # Seed data is built again for every scenario.
        if word.key == "ROWCOUNT" and value.key.isdecimal() and int(value.key) >= TOO_MANY:
            yield value, str(ENOUGH), StandIn("row count", f"{ENOUGH} at {statement.source}")
        elif word.key == "URL" and value.kind == STRING and _is_blank(value.key):
            yield value, bucket(value.key), StandIn("url", str(statement.name))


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

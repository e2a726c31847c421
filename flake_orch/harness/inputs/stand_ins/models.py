"""Stand-ins for trained models: Document AI, the SNOWFLAKE.ML classes and the model registry."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from flake_orch.emulator.objects.routines.stand_ins import MODELS, read_method
from flake_orch.emulator.query.expressions.udfs import method_function
from flake_orch.errors import SqlError
from flake_orch.model import Name, Project, Statement
from flake_orch.model.project import StandIn
from flake_orch.sql.references import Resolver, StatementUse
from flake_orch.sql.syntax.tokens import Cursor, string_literal

_BOUNDS = {"FORECAST": "2::FLOAT", "LOWER_BOUND": "1::FLOAT", "UPPER_BOUND": "3::FLOAT"}
_POINT = {"SERIES": "'1'::VARIANT", "TS": "DATEADD(day, 1, CURRENT_DATE())::TIMESTAMP_NTZ"}
_ANOMALY = {"IS_ANOMALY": "TRUE::BOOLEAN", "PERCENTILE": "1::FLOAT", "DISTANCE": "4::FLOAT"}
_ROWS = {"FORECAST": _POINT | _BOUNDS, "DETECT_ANOMALIES": _POINT | {"Y": "4::FLOAT"} | _BOUNDS | _ANOMALY}
_KNOWN = {"class": "'1'", "probability": "{'1': 1}", "__documentMetadata": "{'ocrScore': 1}"}
_ANSWERS = "[{'score': 1, 'value': '1'}]"


def with_models(project: Project) -> Project:
    """Training does nothing, and each method that is called becomes a function."""
    if not any("!" in each.text or each.kind in MODELS for each in project.script):
        return project
    resolver = Resolver(project)
    steps = [step for task in project.tasks for step in resolver.task(task).steps]
    for each in project.script:
        if each.name and (each.kind in MODELS or each.kind.endswith(("TABLE", "VIEW"))):
            steps += resolver.sql(
                each.text, each.context if each.kind == "TABLE" else each.name.context
            ).steps
    methods = dict.fromkeys(each for step in steps for each in _methods(step))
    trained = (step.context.resolve(step.header.name) for step in steps if step.header.kind in MODELS)
    models = dict.fromkeys(StandIn("model", str(name)) for name in (*trained, *(m for m, _ in methods)))
    made = [each for model, method in methods for each in _function(model, method, steps)]
    script = list(project.script)
    for place, each in reversed(list(enumerate(script))):  # again after whatever may have dropped them
        if each.verb == "CREATE" and each.kind in ("DATABASE", "SCHEMA"):
            script[place + 1 : place + 1] = made
    return replace(project, script=(*made, *script), stand_ins=(*project.stand_ins, *models))


def _methods(step: StatementUse) -> Iterator[tuple[Name, str]]:
    cursor = Cursor(step.text if "!" in step.text else "")
    while not cursor.done:
        with suppress(SqlError):
            if called := read_method(cursor):
                yield step.context.resolve(called[0]), called[1]
        cursor.next()


def _function(model: Name, method: str, steps: Sequence[StatementUse]) -> Iterator[Statement]:
    if method in _ROWS:
        columns = ", ".join(f"{name} {value.rpartition('::')[2]}" for name, value in _ROWS[method].items())
        returns, body = f"TABLE ({columns})", f"SELECT {', '.join(_ROWS[method].values())}"
    elif method.startswith("PREDICT"):
        members = dict.fromkeys(_keys(steps), _ANSWERS) | _KNOWN
        listed = ", ".join(f"{string_literal(key)}: {value}" for key, value in members.items())
        returns, body = "VARIANT", f"{{{listed}}}::VARIANT"
    else:
        return
    name = method_function(model, method)
    text = f"CREATE OR REPLACE FUNCTION {name}() RETURNS {returns} AS {string_literal(body)}"
    yield Statement(text, "CREATE", "FUNCTION", name, name.context)


def _keys(steps: Sequence[StatementUse]) -> Iterator[str]:
    """Any key that the SQL reads may be a value that the model was trained to extract."""
    for tree in (tree for step in steps for tree in step.mentions.trees if tree):
        for path in tree.find_all(exp.JSONPath):
            yield from (each.name for each in path.expressions[1:2] if isinstance(each, exp.JSONPathKey))

"""Work that happens outside SQL. It is unsupported, unless a simulation has listed a stand-in for it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from sqlglot import exp

from flake_orch.emulator.core.result import Result, status
from flake_orch.emulator.core.types import ARRAY, VARCHAR, SqlType
from flake_orch.emulator.objects.stages import urls
from flake_orch.emulator.query import coercion
from flake_orch.emulator.query.expressions import udfs
from flake_orch.emulator.query.scope import Scope
from flake_orch.emulator.query.syntax import parse
from flake_orch.emulator.query.values import NULL, Value
from flake_orch.emulator.sessions.dispatch import Handler, Request, handles, intercepts
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context, Name
from flake_orch.model.names import quote, split_name
from flake_orch.model.project import StandIn
from flake_orch.sql.syntax.header import Header
from flake_orch.sql.syntax.tokens import QUOTED, WORD, Cursor

EXECUTED = ("DBT PROJECT", "NOTEBOOK", "ALERT")
UPKEPT = ("DYNAMIC TABLE", "EXTERNAL TABLE", "ICEBERG TABLE", "MATERIALIZED VIEW", "PIPE", "TASK", "DATABASE")
MODELS = tuple(f"SNOWFLAKE.ML.{each}" for each in ("FORECAST", "ANOMALY_DETECTION", "CLASSIFICATION"))
_EVENTS = """TIMESTAMP TIMESTAMP_NTZ, START_TIMESTAMP TIMESTAMP_NTZ, OBSERVED_TIMESTAMP TIMESTAMP_NTZ,
TRACE OBJECT, RESOURCE OBJECT, RESOURCE_ATTRIBUTES OBJECT, SCOPE OBJECT, SCOPE_ATTRIBUTES OBJECT,
RECORD_TYPE STRING, RECORD OBJECT, RECORD_ATTRIBUTES OBJECT, VALUE VARIANT, EXEMPLARS ARRAY"""
_SCORE = "(ABS(HASH(given)) % 101 / 100)::FLOAT"
_TEXT = "'stand-in ' || ABS(HASH(given)) % 1000"
_ANSWER = (
    "(ABS(HASH(given, second)) % 1000)::VARCHAR"  # it also reads as the JSON or number that was asked for
)
_CHOICES = f"{{'choices': [{{'messages': {_ANSWER}}}], 'usage': {{'total_tokens': 1}}}}"
_CHOSEN = "GET(second, ABS(HASH(given)) % GREATEST(ARRAY_SIZE(second), 1))"
_LABEL = f"COALESCE({_CHOSEN}:label, {_CHOSEN})"
_MOOD = "DECODE(ABS(HASH(given)) % 4, 0, 'neutral', 1, 'negative', 2, 'positive', 'mixed')"
COMPLETIONS = ("COMPLETE", "TRY_COMPLETE", "AI_COMPLETE")
# The result of each Cortex function, from `given`, its first argument, and `second`.
CORTEX = {
    name: result
    for names, result in {
        "SENTIMENT": f"{_SCORE} * 2 - 1",
        "AI_SIMILARITY": _SCORE,
        " ".join(COMPLETIONS): _ANSWER,
        "SUMMARIZE TRANSLATE AI_TRANSLATE AI_REDACT": _TEXT,
        "AI_AGG AI_SUMMARIZE_AGG": f"MIN({_TEXT})",
        "AI_FILTER": "given IS NOT NULL",
        "COUNT_TOKENS AI_COUNT_TOKENS": "ABS(HASH(second)) % 100 + 1",
        "CLASSIFY_TEXT": f"OBJECT_CONSTRUCT('label', {_LABEL})",
        "AI_CLASSIFY": f"OBJECT_CONSTRUCT('labels', ARRAY_CONSTRUCT({_LABEL}))",
        "AI_SENTIMENT ENTITY_SENTIMENT": (f"{{'categories': [{{'name': 'overall', 'sentiment': {_MOOD}}}]}}"),
        "EXTRACT_ANSWER": f"ARRAY_CONSTRUCT(OBJECT_CONSTRUCT('answer', {_TEXT}, 'score', {_SCORE}))",
        "AI_EXTRACT": "OBJECT_CONSTRUCT('response', OBJECT_CONSTRUCT())",
        "PARSE_DOCUMENT AI_PARSE_DOCUMENT": "{'content': 'stand-in', 'metadata': {'pageCount': 1}}",
        "AI_TRANSCRIBE": "{'text': 'stand-in', 'audio_duration': 1}",
        "SPLIT_TEXT_RECURSIVE_CHARACTER": "ARRAY_CONSTRUCT(given::VARCHAR)",
        "EMBED_TEXT_768 EMBED_TEXT_1024 AI_EMBED": f"ARRAY_CONSTRUCT({_SCORE.replace('given', 'second')})",
    }.items()
    for name in names.split()
}


def _summed(term: str) -> str:
    """Over two vectors, which stand in as arrays. Those may differ in length, so what is missing is 0."""
    x, y = (f"ZEROIFNULL(AS_DOUBLE(GET(pair, '${n}')))" for n in (1, 2))
    return f"REDUCE(ARRAYS_ZIP(given, second), 0::FLOAT, (total, pair) -> total + {term.format(x=x, y=y)})"


_PRODUCT = _summed("{x} * {y}")
_LENGTHS = f"SQRT({_summed('SQUARE({x})')} * {_summed('SQUARE({y})')})"


def _coordinate(shape: str, position: int) -> str:
    """Of a shape, which stands in as text: its first two numbers, after any SRID. What is missing is 0."""
    text = f"SPLIT_PART({shape}::VARCHAR, ';', -1) || ' 0 0'"
    return f"REGEXP_SUBSTR({text}, '-?[0-9]*[.]?[0-9]+([eE][-+]?[0-9]{{1,2}})?', 1, {position})::FLOAT"


_X, _Y, _X2, _Y2 = (_coordinate(shape, position) for shape in ("given", "second") for position in (1, 2))
_METERS = f"HAVERSINE({_Y}, {_X}, {_Y2}, {_X2}) / 6371 * 6371010"  # Snowflake's two radii of the earth
_URLS = {
    "BUILD_SCOPED_FILE_URL": urls.SCOPED,
    "BUILD_STAGE_FILE_URL": urls.FILE,
    "GET_PRESIGNED_URL": urls.PRESIGNED,
}
# With those on vectors and shapes, and a file's address.
ANSWERS = CORTEX | {
    name: result
    for names, result in {
        "TO_GEOGRAPHY TRY_TO_GEOGRAPHY TO_GEOMETRY TRY_TO_GEOMETRY": "given::VARCHAR",
        "ST_GEOGRAPHYFROMWKT ST_GEOGRAPHYFROMTEXT ST_GEOGFROMWKT ST_GEOGFROMTEXT": "given::VARCHAR",
        "ST_X": _X,
        "ST_Y": _Y,
        "ST_DISTANCE": _METERS,
        "ST_DWITHIN": f"{_METERS} <= third",
        "ST_ASWKT ST_ASTEXT": f"IFF(given LIKE '%(%', given, 'POINT(' || {_X} || ' ' || {_Y} || ')')",
        "ST_POINT ST_MAKEPOINT ST_MAKEGEOMPOINT": "'POINT(' || given || ' ' || second || ')'",
        " ".join(_URLS): "given || REPLACE(second, '%', '%25')",
        "VECTOR_INNER_PRODUCT": _PRODUCT,
        "VECTOR_COSINE_SIMILARITY": f"GREATEST(-1, LEAST(1, DIV0({_PRODUCT}, {_LENGTHS})))",
        "VECTOR_L1_DISTANCE": _summed("ABS({x} - {y})"),
        "VECTOR_L2_DISTANCE": f"SQRT({_summed('SQUARE({x} - {y})')})",
    }.items()
    for name in names.split()
}
_CARRIERS = {  # with how the names of the type's functions begin
    exp.DataType.Type.VECTOR: ("VECTOR_", ARRAY),
    **dict.fromkeys((exp.DataType.Type.GEOGRAPHY, exp.DataType.Type.GEOMETRY), ("ST_", VARCHAR)),
}


class StandIns(set[StandIn]):
    """Those of the project that is being simulated."""


@handles("EXECUTE", *EXECUTED)
@handles("CREATE", *MODELS)
@handles("DROP", *MODELS)
@handles("ALTER", "ICEBERG TABLE")
def elsewhere(request: Request) -> Result:
    verb, kind = request.header[:2]
    wanted = "model" if kind in MODELS else kind.lower()
    if verb == "ALTER" or not any(each.kind == wanted for each in request.session.service(StandIns)):
        raise Unsupported(f"{verb} {kind}")
    return status()


@handles("CREATE", "EVENT TABLE")
def event_table(request: Request) -> Result:
    """A plain table, since nothing is logged here."""
    header, session = request.header, request.session
    name = session.context.resolve(header.name)
    if ("event table", str(name)) not in session.service(StandIns):
        raise Unsupported("CREATE EVENT TABLE")
    verb = "CREATE OR REPLACE TABLE" if header.or_replace else "CREATE TABLE IF NOT EXISTS"
    return session.dispatch(f"{verb} {name} ({_EVENTS})")


def upkept(header: Header, context: Context) -> StandIn:
    """An object that is not ours, and that a task refreshes, resumes or executes."""
    name = quote(header.name[-1]) if header.kind == "DATABASE" else str(context.resolve(header.name))
    return StandIn(header.kind.lower(), name)


@intercepts(100)
def upkeep(handler: Handler, request: Request) -> Result:
    header, session = request.header, request.session
    if header.verb in ("ALTER", "EXECUTE") and header.kind in UPKEPT and session.service(StandIns):
        with suppress(SqlError):
            if upkept(header, session.context) in session.service(StandIns):
                return status()
    return handler(request)


def read_method(cursor: Cursor) -> tuple[tuple[str, ...], str] | None:
    """The model and method of a call that begins here. The cursor is left at the last name that was read."""
    if cursor.peek().kind not in (WORD, QUOTED):
        return None
    model = cursor.name()
    cursor.index -= 1
    return (model, cursor.peek(2).key) if (cursor.peek(1).key, cursor.peek(3).key) == ("!", "(") else None


def answer_function(function: Name) -> Name:
    """Where a simulation keeps the answer that the SQL's filters wait for."""
    return udfs.method_function(function, "ANSWER")


def _completion(scope: Scope, name: str, nodes: Sequence[exp.Expr]) -> str:
    if name != "AI_COMPLETE" and len(nodes) > 2:
        return _CHOICES
    answer = answer_function(Name("SNOWFLAKE", "CORTEX", name))
    known = scope.planner.session.find("FUNCTION", answer)
    if any(isinstance(each, exp.Kwarg) and each.this.name.upper() == "RESPONSE_FORMAT" for each in nodes):
        return f"{answer}()" if known else "OBJECT_CONSTRUCT()"
    return f"{answer}()::VARCHAR" if known else _ANSWER


def _stage_url(scope: Scope, base: str, stage: str) -> str:
    with suppress(SqlError):
        return urls.url(base, scope.context.resolve(split_name(stage.removeprefix("@").rstrip("/"))))
    return base


def _cortex(scope: Scope, name: Sequence[str], nodes: Sequence[exp.Expr]) -> Value | None:
    if name[-1] not in ANSWERS or ("function", ".".join(name)) not in scope.planner.session.service(StandIns):
        return None
    arguments = [each.expression if isinstance(each, exp.Kwarg) else each for each in nodes]
    named = dict(zip(("GIVEN", "SECOND", "THIRD"), [*arguments, *[exp.Null()] * 3], strict=False))
    if name[-1] in _URLS:
        named["GIVEN"] = exp.Literal.string(_stage_url(scope, _URLS[name[-1]], named["GIVEN"].name))
    formula = _completion(scope, name[-1], nodes) if name[-1] in COMPLETIONS else ANSWERS[name[-1]]
    result = parse(f"({formula})").copy()
    for column in list(result.find_all(exp.Column)):
        column.replace(exp.Paren(this=named[column.name.upper()].copy()))
    return scope.value(result)


def _undefined(scope: Scope, parts: Sequence[str], nodes: Sequence[exp.Expr]) -> Value | None:
    """What the SQL's filters wait for, or else NULL, the one value that is of every type."""
    session = scope.planner.session
    if len(parts) < 2 or not session.service(StandIns):
        return None
    name = scope.context.resolve(parts)
    if ("function", str(name)) not in session.service(StandIns) or session.find("FUNCTION", name):
        return None
    answer = answer_function(name)
    return scope.value(parse(f"({answer}())")) if session.find("FUNCTION", answer) else NULL


def _carried(scope: Scope, node: exp.DataType) -> SqlType | None:
    """For a cast in a task or procedure, whose text a simulation leaves as it is."""
    family, carrier = _CARRIERS.get(node.this, ("", None))
    listed = scope.planner.session.service(StandIns) if carrier else ()
    return carrier if any(each.name.startswith(family) for each in listed) else None


udfs.STAND_INS += [_cortex, _undefined]
coercion.CARRIERS.append(_carried)

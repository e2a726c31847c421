"""Tell a failure that may come of our guesses from a fault of the pipeline."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from flake_orch.emulator.core.errors import INVALID_IDENTIFIER
from flake_orch.errors import SqlError
from flake_orch.files.lenient.slips import Slips
from flake_orch.harness.inputs.stand_ins.columns.samples import sample_columns
from flake_orch.harness.inputs.stand_ins.formats import gives_format
from flake_orch.harness.scenario import Scenario, Sql
from flake_orch.harness.trace import Execution, Step
from flake_orch.model import Name, Project
from flake_orch.model.names import split_name
from flake_orch.sql.references import References, Resolver
from flake_orch.sql.syntax.tokens import Cursor, tokenize

_OF_TYPE = ("Invalid argument types", "invalid type [", "argument type")
# What a column too few, or one of another type, leads to.
_OF_SHAPE = (
    *_OF_TYPE,
    "does not match column list",
    "Expression type does not match",
    "invalid identifier '$",
    "one and only one column",
    "needs a single column",
)
_NOT_RECOGNIZED = "is not recognized"  # a value, by the type of the column that it is stored in
_NO_COLUMN, _NO_SCRIPT, _NO_CONTAINER, _NO_ZONE = "SnowparkColumnException", 1501, 2043, 100094
_NO_FIELD = ("invalid identifier", "Given column name/index does not exist")  # of a cursor's row
_MISSING, _DECLARED, _IN_CODE = 2003, range(20000, 21000), (100132, 100357)  # the last: JavaScript and Python
_UNDEFINED = ("NameError", "ReferenceError", "AttributeError: module")
_OF_SNOWPARK = "snowflake.snowpark.exceptions"


def guess_at_fault(project: Project, scenario: Scenario, failed: Execution, resolver: Resolver) -> str | None:
    """What was made up, if the statement that failed rests on it."""
    if _is_undefined(failed):  # whatever failed in its handler afterwards
        return None
    body, error = resolver.task(project.task(failed.task)), failed.error or ""
    step = next((each for each in reversed(failed.steps) if each.error), None)
    described = not step and any(each in error for each in _OF_TYPE)  # a DataFrame that was never sent
    if _NO_COLUMN in error or described:
        return _inferred(project, (*body.reads, *resolver.sources(body.streams)))
    if failed.errno == _NO_SCRIPT and not project.settings.stages:
        return "an empty stage"
    if not step and any(each in error for each in _NO_FIELD):
        whole = (each for each in body.steps if any(token.key == "*" for token in tokenize(each.text)))
        return _inferred(project, (name for each in whole for name in each.reads))
    if step and step.error and _NOT_RECOGNIZED in step.error[1]:
        return _inferred(project, resolver.sql(step.filled, step.context).writes)
    if step and _quotes_variable(step) and (guess := _generated(body, scenario)):
        return guess
    if not (step and step.error and "compilation error" in step.error[1]):
        return None
    if step.error[0] == _NO_CONTAINER and Cursor(step.filled).at("SHOW"):
        return "an account without the database or schema that it lists"
    if step.error[0] == _MISSING and (absent := _outside(project, step, resolver)):
        return f"an account without {absent}, which no file defines,"
    if any(each in step.error[1] for each in _OF_SHAPE):
        used = resolver.sql(step.filled, step.context)
        if guess := _inferred(project, (*used.reads, *used.writes, *resolver.sources(used.streams))):
            return guess
        if any(each in step.error[1] for each in _OF_TYPE) and (guess := _assumed_format(project, used)):
            return guess
    if body.unseen and all(s.text.split() != step.text.split() for s in body.steps):
        if step.error[0] == INVALID_IDENTIFIER and (
            guess := _inferred(project, resolver.sql(step.filled, step.context).reads)
        ):
            return guess
        return _generated(body, scenario)
    return None


def _generated(body: References, scenario: Scenario) -> str | None:
    """Made-up rows that the body has read, from which a statement or a variable may come."""
    read = (name for each in body.steps if each.header.verb == "SELECT" for name in each.reads)
    return next((f"the generated rows of {name}" for name in read if _is_fed(name, scenario)), None)


def _quotes_variable(step: Step) -> bool:
    """Whether its error is about a text that it was given, and does not hold itself."""
    quoted = f"'{_first_quoted(step)}'"
    return quoted != "''" and quoted in step.filled and quoted not in step.text


def _first_quoted(step: Step) -> str:
    """In its error."""
    return (step.error or (0, ""))[1].partition("'")[2].partition("'")[0]


def rejects_rows(project: Project, scenario: Scenario, failed: Execution, resolver: Resolver) -> bool:
    """Whether made-up rows gave a wrong time zone, or the body's own code failed once it had read them."""
    if any(map(_takes_zone_from_rows, failed.steps)):
        return True
    raised = abs(failed.errno or 0) in _DECLARED
    coded = failed.errno in _IN_CODE and not (_is_undefined(failed) or _OF_SNOWPARK in (failed.error or ""))
    if failed.stumble or not (raised or coded):
        return False
    read = [name for step in failed.steps for name in resolver.sql(step.filled, step.context).reads]
    filled = {name for task in project.tasks for name in resolver.task(task).writes}
    return any(name in filled or _is_fed(name, scenario) for name in (*read, *resolver.sources(read)))


def _takes_zone_from_rows(step: Step) -> bool:
    """Whether it failed on a time zone that it does not name itself."""
    errno, message = step.error or (0, "")
    return errno == _NO_ZONE and message[message.find("'") :] not in step.text


def _is_undefined(failed: Execution) -> bool:
    return failed.errno in _IN_CODE and any(each in (failed.error or "") for each in _UNDEFINED)


def _outside(project: Project, step: Step, resolver: Resolver) -> str | None:
    """A missing object of a kind that gets no stand-in, such as a policy, or a table named in a string."""
    used = resolver.sql(step.filled, step.context)
    own = [each.name for each in project.script if each.name and each.verb == "CREATE"]
    known = {part for each in (*used.reads, *used.writes, *used.calls, *used.stages, *own) for part in each}
    with suppress(SqlError):
        parts = split_name(name := _first_quoted(step))
        if parts[-1] not in known and not (len(parts) == 3 and Slips(own).near(Name(*parts), False)):
            return name
    return None


def _inferred(project: Project, names: Iterable[Name]) -> str | None:
    guessed = (name for name in names if ("table", str(name)) in project.stand_ins)
    return next((f"the inferred columns of {name}" for name in guessed if not sample_columns(name)), None)


def _assumed_format(project: Project, used: References) -> str | None:
    for step in used.steps:
        kind, names = ("file format", step.formats) if gives_format(step) else ("stage", step.stages)
        if name := next((each for each in names if (kind, str(each)) in project.stand_ins), None):
            return f"the format that was assumed for {name}"
    return None


def _is_fed(table: Name, scenario: Scenario) -> bool:
    texts = (each.action.text for each in scenario.events if isinstance(each.action, Sql))
    return any(text.startswith(f"INSERT INTO {table} ") for text in texts)

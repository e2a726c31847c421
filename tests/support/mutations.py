"""Break a sound pipeline mechanically, and tell by brute force whether that changed what it stores.

The brute force knows nothing of the experiments. It plays the pipeline's own schedule, and holds the result
to that of the sound pipeline in a calm run.
"""

import re
from functools import cache

import duckdb

from flake_orch.harness.play.native import run_native
from flake_orch.harness.scenario import Behaviour, During, Event, Scenario, Sql
from tests.support.pipelines import DELETES, HALVES, LATEST, SOUND

_UNNESTED = """unnest(from_json(?, '[["VARCHAR"]]')) u(r)"""
_CHILD = r"\1;\nCREATE TASK extra WAREHOUSE = wh AFTER t AS {};"
# A pattern, and what one match of it becomes.
MUTATORS = {
    "drop a transaction": (r"(?m)^.*BEGIN TRANSACTION.*\n((?:.*\n)*?).*COMMIT.*\n", r"\1"),
    "commit early": (r"(?m)(^.*BEGIN TRANSACTION.*\n.*\n)((?:.*\n)+?)(.*COMMIT.*\n)", r"\1\3\2"),
    "roll back": (r"\bCOMMIT\b", "ROLLBACK"),
    "share a stream": (r"(?s)(FROM s)2", r"\1"),
    "widen a DELETE or an UPDATE": (r"((?:DELETE FROM|UPDATE) \w+[^;]*?) WHERE id IN \([^)]*\)", r"\1"),
    "overwrite a work table": (r"INSERT INTO (wrk|mid)", r"INSERT OVERWRITE INTO \1"),
    "drop a clean-up": (r"(?m)^  (?:DELETE FROM (?:wrk|src)|TRUNCATE|UPDATE (?:mark|src)).*\n", ""),
    "limit a batch": (r"(SELECT [^;()]* FROM s[2wm]?)(?=[;\")])", r"\1 LIMIT 1"),
    "read the table, not its stream": (r"(INSERT INTO \w+ SELECT id, v FROM s)2?(?=[;\"])", r"\1rc"),
    "keep both halves of an update": (re.escape(HALVES), ""),
    "keep the wrong half": (re.escape(HALVES), HALVES.replace("DELETE", "INSERT")),
    "pass over updates": (re.escape(HALVES), " WHERE NOT METADATA$ISUPDATE"),
    "drop the new half": (r"WHERE METADATA\$ACTION = 'INSERT'", r"\g<0> AND NOT METADATA$ISUPDATE"),
    "drop the UPDATE clause": (f"({re.escape(DELETES)})WHEN MATCHED THEN UPDATE SET v = c.v ", r"\1"),
    "drop a de-duplication": (re.escape(LATEST), ""),
    "include the watermark": (r"id > \(", "id >= ("),
    "take the watermark from the source": (r"(UPDATE mark .* FROM) dst", r"\1 src"),
    "allow overlap": (r"CREATE TASK t WAREHOUSE = wh", r"\g<0> OVERLAP_POLICY = ALLOW_ALL_OVERLAP"),
    "flush the stream in a child": (
        r"(?s)\A(.*STREAM s ON.*?);?\Z",
        _CHILD.format("INSERT INTO dst (id, v) SELECT id, v FROM s WHERE FALSE"),
    ),
    "reset the stream in a child": (
        r"(?s)\A(.*CREATE (STREAM s ON [^;]*);.*?);?\Z",
        _CHILD.format(r"CREATE OR REPLACE \2"),
    ),
    "swallow an error": (
        r"(?m)^(INSERT INTO \w+ SELECT id), (.*);",
        r"BEGIN \1 + nope, \2; EXCEPTION WHEN OTHER THEN RETURN 'failed'; END;",
    ),
}


def mutants():
    """(pipeline, mutator, number of the match) -> Pipeline"""
    found = {}
    for name, sound in SOUND.items():
        for mutator, (pattern, new) in MUTATORS.items():
            for n, match in enumerate(re.finditer(pattern, sound.sql)):
                sql = sound.sql[: match.start()] + match.expand(new) + sound.sql[match.end() :]
                found[name, mutator, n] = sound._replace(sql=sql)
    return found


def reworded(pipeline):
    """The same pipeline in other letters, with comments and other spacing."""
    sql = re.sub(
        r"\b(INSERT INTO|SELECT|FROM|WHERE)\b",
        lambda word: f"{word[0].lower()}  /* as before */",
        pipeline.sql,
    )
    return pipeline._replace(sql=f"-- reworded\n{sql}")


def _insert(*rows):
    return Sql(f"INSERT INTO src (id, v) VALUES {', '.join(map(str, rows))}")


def _scenarios(pipeline):
    """All bring the same changes, and leave time to settle. The first is calm."""
    late = _insert((3, 30))
    edit = {"update": Sql("UPDATE src SET v = 11 WHERE id = 1"), "repeat": _insert((1, 11), (1, 12))}
    events = [
        Event(60, _insert((1, 10), (2, 20))),
        Event(1260, _insert((4, 40))),
        Event(1860, _insert((5, 50))),
    ]
    events += [Event(1270, edit[pipeline.edits])] if pipeline.edits else []

    def scenario(*more, **upsets):
        return Scenario("", 3000, events=tuple(sorted([*events, *more], key=lambda each: each.at)), **upsets)

    calm = scenario(Event(360, late))
    yield calm
    executions = run_native(pipeline.project(), calm).executions
    for task in dict.fromkeys(each.task for each in executions):
        yield scenario(Event(360, late), tasks={task: Behaviour((400, 1))})
        for number in range(1, max(len(each.steps) for each in executions if each.task == task) + 1):
            yield scenario(during=(During(task, number, late),))
            for at in (0, 1260):
                yield scenario(Event(360, late), during=(During(task, number, at=at, fail=True),))
            yield scenario(Event(360, late), during=(During(task, number, wait=400),))


@cache
def _right_rows(name):
    sound = SOUND[name]
    return _result(sound, run_native(sound.project(), next(_scenarios(sound))))


def _result(pipeline, trace):
    with duckdb.connect() as db:
        for name, contents in trace.tables.items():
            columns, rows = contents.columns, contents.rows
            cells = ", ".join(f'r[{n}] AS "{column}"' for n, column in enumerate(columns, 1))
            db.execute(
                f"CREATE TABLE {name.name} AS SELECT {cells} FROM {_UNNESTED}",
                [rows],
            )
        return sorted(db.execute(pipeline.result).fetchall())


def misbehaves(name, pipeline):
    """Whether any scenario leaves other rows than the sound pipeline `name` leaves in the calm one."""
    project = pipeline.project()
    for scenario in _scenarios(pipeline):
        trace = run_native(project, scenario)
        arrived = all(each.action is None for each in scenario.during) or trace.happened
        if arrived and _result(pipeline, trace) != _right_rows(name):
            return True
    return False

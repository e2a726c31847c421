"""Hand-written DAGs and jobs that do what a graph of tasks does, and each with one thing changed."""

from dataclasses import dataclass, field, replace

from flake_orch.files.load import loads
from flake_orch.model import Context

SETUP = """CREATE TABLE src (id INT, v NUMBER(12, 3), name STRING, kind STRING, at TIMESTAMP_NTZ);
CREATE TABLE shops (id INT, town STRING);
CREATE TABLE mid (id INT, v NUMBER(12, 3), name STRING);
CREATE TABLE dst (id INT, v NUMBER(14, 3), name STRING);
CREATE TABLE docs (id INT, doc VARIANT); CREATE SEQUENCE keys;
CREATE STREAM st ON TABLE src APPEND_ONLY = TRUE; CREATE STREAM all_changes ON TABLE src;"""


@dataclass(frozen=True)
class Pipeline:
    steps: dict[str, str]
    after: dict[str, str] = field(default_factory=dict)
    cron: str = "*/10 * * * *"
    zone: str = "UTC"

    def project(self):
        root = (
            f"SCHEDULE = 'USING CRON {self.cron} {self.zone}' OVERLAP_POLICY = ALLOW_ALL_OVERLAP "
            "SUSPEND_TASK_AFTER_NUM_FAILURES = 0"
        )
        tasks = (
            f"CREATE TASK {name} WAREHOUSE = w {f'AFTER {self.after[name]}' if name in self.after else root} "
            f"AS {sql};"
            for name, sql in self.steps.items()
        )
        return loads(SETUP + "".join(tasks), context=Context("D", "S"))

    def code(self, orchestrator):
        return (_DAG if orchestrator == "airflow" else _JOB).format(**vars(self))


_DAG = """from airflow_plugin import SnowflakeTask, task_graph

properties = {{"OVERLAP_POLICY": "ALLOW_ALL_OVERLAP", "SUSPEND_TASK_AFTER_NUM_FAILURES": 0}}
after = {after}
schedule = "USING CRON {cron} {zone}"
with task_graph("p", schema="D.S", schedule=schedule, default_args={{"warehouse": "W"}}) as dag:
    steps = {{
        name: SnowflakeTask(task_id=name, sql=sql, properties=properties if name == "a" else {{}})
        for name, sql in {steps}.items()
    }}
    for child, parent in after.items():
        steps[parent] >> steps[child]
"""
_JOB = """import dagster as dg, snowflake.connector

def step(name, sql):
    @dg.op(name=name, ins={{"after": dg.In(dg.Nothing)}})
    def run():
        with snowflake.connector.connect(database="D", schema="S") as connection:
            connection.cursor().execute(sql)
    return run

@dg.job
def p():
    done, after = {{}}, {after}
    for name, sql in {steps}.items():
        done[name] = step(name, sql)(**({{"after": done[after[name]]}} if name in after else {{}}))

schedule = dg.ScheduleDefinition(job=p, cron_schedule="{cron}", execution_timezone="{zone}")
defs = dg.Definitions(jobs=[p], schedules=[schedule])
"""

SOUND = {
    "copy": Pipeline({"a": "INSERT INTO dst SELECT id, v, name FROM st"}),
    "filter": Pipeline(
        {
            "a": "INSERT INTO dst SELECT id, v, name FROM st "
            "WHERE v > 100 AND kind IN ('sale', 'gift') AND at >= '2020-01-01'"
        }
    ),
    "join": Pipeline({"a": "INSERT INTO dst SELECT st.id, v, town FROM st JOIN shops ON shops.id = st.id"}),
    "sums": Pipeline({"a": "INSERT INTO dst SELECT COUNT(*), SUM(v), kind FROM st GROUP BY kind"}),
    "mirror": Pipeline(
        {
            "a": "MERGE INTO dst USING (SELECT * FROM all_changes "
            "WHERE NOT (METADATA$ACTION = 'DELETE' AND METADATA$ISUPDATE)) s ON dst.id = s.id "
            "WHEN MATCHED AND METADATA$ACTION = 'DELETE' THEN DELETE "
            "WHEN MATCHED THEN UPDATE SET v = s.v, name = s.name "
            "WHEN NOT MATCHED AND METADATA$ACTION = 'INSERT' THEN INSERT VALUES (s.id, s.v, s.name)"
        }
    ),
    "ids": Pipeline(
        {"a": "INSERT INTO docs SELECT id, OBJECT_CONSTRUCT('event', UUID_STRING(), 'amount', v) FROM st"}
    ),
    "keys": Pipeline(
        {
            "a": "INSERT INTO mid SELECT keys.NEXTVAL, id, name FROM st",
            "b": "INSERT OVERWRITE INTO dst SELECT mid.id, src.id, kind FROM src JOIN mid ON mid.v = src.id",
        },
        {"b": "a"},
    ),
    "chain": Pipeline(
        {
            "a": "INSERT OVERWRITE INTO mid SELECT id, v, name FROM st",
            "b": "UPDATE mid SET v = v * 2 WHERE name LIKE 'A%'",
            "c": "INSERT INTO dst SELECT id, v, name FROM mid",
        },
        {"b": "a", "c": "b"},
        "0 6 * * *",
    ),
}
_EDITS = {
    "copy": [
        ("SELECT id", "SELECT DISTINCT id"),
        (" v,", " COALESCE(v, 0),"),
        (" v,", " ABS(v),"),
        (" v,", " ROUND(v, 2),"),
        (" v,", " NULLIF(v, 0),"),
        (" v,", " LEAST(v, 1000000),"),
        ("id, v", "v, id"),
        (" name ", " LEFT(name, 100) "),
        (" name ", " TRIM(name) "),
        (" name ", " UPPER(name) "),
        (" name ", " NULLIF(name, '') "),
        (" name ", " kind "),
        ("FROM st", "FROM st WHERE name IS NOT NULL"),
        ("FROM st", "FROM st WHERE v IS DISTINCT FROM 4711"),
        ("FROM st", "FROM st WHERE COALESCE(kind, '') NOT LIKE 'test%'"),
        ("FROM st", "FROM st QUALIFY ROW_NUMBER() OVER (PARTITION BY id ORDER BY v) = 1"),
    ],
    "filter": [
        ("v > 100", "v >= 100"),
        ("v > 100", "v >= 101"),
        ("v > 100", "v BETWEEN 100.001 AND 99999"),
        ("'gift')", "'gift', 'loan')"),
        ("kind IN", "LOWER(kind) IN"),
        ("at >=", "at >"),
        (" AND at >= '2020-01-01'", ""),
    ],
    "join": [
        ("JOIN", "LEFT JOIN"),
        ("JOIN", "RIGHT JOIN"),
        ("shops.id = st.id", "EQUAL_NULL(shops.id, st.id)"),
        (" town ", " COALESCE(town, name) "),
    ],
    "sums": [
        ("SUM(v)", "MAX(v)"),
        ("SUM(v)", "SUM(DISTINCT v)"),
        ("COUNT(*)", "COUNT(v)"),
        ("COUNT(*)", "COUNT(DISTINCT id)"),
        ("BY kind", "BY kind, name"),
    ],
    "mirror": [
        ("MATCHED THEN UPDATE", "MATCHED AND dst.v <> s.v THEN UPDATE"),
        ("name = s.name", "name = COALESCE(s.name, dst.name)"),
        (", name = s.name", ""),
        ("THEN DELETE", "THEN UPDATE SET v = s.v"),
    ],
    "ids": [(", v)", ", v * 100)"), ("UUID_STRING()", "UUID_STRING(), 'kind', kind")],
    "keys": [("SELECT mid.id", "SELECT (SELECT MIN(id) FROM mid)")],
    "chain": [("LIKE", "ILIKE"), ("'A%'", "'%A%'")],
}
_CRONS = {
    "copy": ["*/10 * * * 1-5", "*/10 0-11 * * *", "*/10 * 1-30 * *", "*/10 * * 1-11 *", "0-40/10 * * * *"],
    "chain": ["0 6 * * 1-6", "0 6 1-28 * *"],
}


def mutants():
    """By name: the sound pipeline, and the changed one."""
    found = {}
    for name, sound in SOUND.items():
        for old, new in _EDITS[name]:
            steps = {step: sql.replace(old, new) for step, sql in sound.steps.items()}
            assert steps != sound.steps
            found[f"{name}: {new.strip() or f'without {old.strip()}'}"] = sound, replace(sound, steps=steps)
        found |= {f"{name}: {cron}": (sound, replace(sound, cron=cron)) for cron in _CRONS.get(name, ())}
    chain = SOUND["chain"]
    found["chain: London time"] = chain, replace(chain, zone="Europe/London")
    found["chain: c after a"] = chain, replace(chain, after={"b": "a", "c": "a"})
    swapped = replace(chain, steps={key: chain.steps[key] for key in "acb"}, after={"c": "a", "b": "c"})
    return found | {"chain: b after c": (chain, swapped)}

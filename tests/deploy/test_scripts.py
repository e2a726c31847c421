"""A script that `guard` passes, once run, loses no pending change and breaks no started task."""

import tempfile
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hypothesis.stateful import initialize, rule
from snowflake.connector import ProgrammingError

from flake_orch import deploy
from flake_orch.emulator import Emulator
from flake_orch.sql.syntax.split import split, statement_text
from flake_orch.warehouse.history import FAILED, task_history
from flake_orch.warehouse.streams import list_streams
from flake_orch.warehouse.tasks import list_tasks
from tests.support.lanes import SOURCE, Lane
from tests.support.machines import SEEDS, Machine, batches, play_histories

TALLY = Counter()
TABLES, COLUMNS = ["src", "dst0", "wk0", "spare"], ["a", "c", "z"]
STREAMS = ["st0_0", "copy"]
PARTS = {
    "t": TABLES,
    "u": [*TABLES, "moved"],
    "target": ["dst0", "wk0"],
    "c": COLUMNS,
    "s": STREAMS,
    "o": STREAMS,
    "on": ["TABLE src", "VIEW vw0", "TABLE spare"],
    "mode": ["", "APPEND_ONLY = TRUE", "SHOW_INITIAL_ROWS = TRUE"],
    "shape": ["id INT, a INT", "a INT, id INT", "id INT, a INT, b INT, c INT", "id INT, a DATE"],
    "kind": ["INT", "INT NOT NULL", "INT DEFAULT 1"],
}
STATEMENTS = [
    "ALTER TABLE {t} ADD COLUMN z {kind}",
    "ALTER TABLE {t} DROP COLUMN {c}",
    "ALTER TABLE {t} RENAME COLUMN {c} TO y",
    "ALTER TABLE {t} ALTER COLUMN {c} SET NOT NULL",
    "ALTER TABLE {t} RENAME TO {u}",
    "ALTER TABLE {t} RENAME TO moved; ALTER TABLE moved RENAME TO {t}",
    "ALTER TABLE {t} SWAP WITH {u}",
    "ALTER TABLE {t} SET COMMENT = 'c'",
    "CREATE OR REPLACE TABLE {t} ({shape})",
    "CREATE OR REPLACE TABLE {t} AS SELECT id FROM {u}",
    "DROP TABLE {t}",
    "TRUNCATE TABLE {t}",
    "DELETE FROM {t} WHERE id >= 0",
    "INSERT OVERWRITE INTO {t} (id) SELECT -1 WHERE FALSE",
    "MERGE INTO {t} USING (SELECT 1) ON TRUE WHEN MATCHED THEN DELETE",
    "INSERT INTO spare (id) SELECT id FROM {s}",
    "CREATE OR REPLACE VIEW vw0 AS SELECT id, a FROM src",
    "DROP VIEW all0",
    "DROP PROCEDURE load0()",
    "CREATE OR REPLACE STREAM {s} ON {on} AT (STREAM => '{o}') {mode}",
    "CREATE OR REPLACE STREAM {s} ON {on} {mode}",
    "CREATE OR REPLACE STREAM {s} CLONE {o}",
    "DROP STREAM {s}",
    "ALTER TASK r0_0 SUSPEND; CREATE OR REPLACE STREAM {s} CLONE {o}; {move}; ALTER TASK r0_0 RESUME",
    "ALTER TASK r0_0 SUSPEND; {move}; ALTER TASK r0_0 RESUME",
    "ALTER TASK r0_0 SUSPEND; {insert}; ALTER TASK r0_0 RESUME",
    "ALTER TABLE {target} ADD CONSTRAINT k CHECK (id < 0) ENABLE NOVALIDATE",
    "ALTER WAREHOUSE wh RENAME TO other",
    "ALTER SCHEMA lab.s RENAME TO lab.other",
]


class Scripts(Machine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.account = self.stack.enter_context(Emulator(start=datetime(2027, 3, 1, tzinfo=UTC)))
        self.file = Path(self.stack.enter_context(tempfile.TemporaryDirectory()), "V2.sql")
        self.connection, self.ids, self.over = self.account.connect(), 0, False

    def sql(self, script):
        return [self.connection.cursor().execute(statement_text(each)).fetchall() for each in split(script)][
            -1
        ]

    @initialize(drawn=SEEDS)
    def start(self, drawn):
        dice = self.dice(drawn)
        flags = {flag: dice.random() < 0.5 for flag in ("named", "on_view", "append_only", "gated")}
        lane = Lane(0, dice.choice(["direct", "merged", "called", "staged"]), **flags)
        self.sql(
            "CREATE WAREHOUSE wh; CREATE DATABASE lab; CREATE SCHEMA s; CREATE TABLE spare (id INT, a INT)"
        )
        self.sql(SOURCE + lane.sql(slow=False, resume=True))
        self.tasks = list_tasks(self.connection)
        self.body = next(each.task.body for each in self.tasks.values() if each.task.is_root)
        self.gated = lane.gated

    def arrive(self):
        """In the table that the stream watches, whatever it is now called."""
        stream = self.connection.cursor().execute("SHOW STREAMS")
        column = [each[0] for each in stream.description].index("base_tables")
        for table in {row[column] for row in stream.fetchall()} - {"LAB.S.SPARE"} or {"LAB.S.SPARE"}:
            self.sql(f"INSERT INTO {table} (id, a) VALUES ({self.ids}, {self.ids}1)")
        self.ids += 1

    @rule(drawn=SEEDS)
    def script(self, drawn):
        dice = self.dice(drawn)
        chosen = dice.choices(STATEMENTS, k=dice.randint(1, 2))
        filled = [(template, {key: dice.choice(each) for key, each in PARTS.items()}) for template in chosen]
        if self.over:
            return

        def move(stream):
            condition = f"; ALTER TASK r0_0 MODIFY WHEN SYSTEM$STREAM_HAS_DATA('{stream}')" * self.gated
            return f"ALTER TASK r0_0 MODIFY AS {self.body.replace('st0_0', stream)}{condition}"

        short = f"ALTER TASK r0_0 MODIFY AS {self.body.replace('SELECT id, a', 'SELECT id')}"
        script = ";\n".join(
            each.format(**parts, move=move(parts["s"]), insert=short) for each, parts in filled
        )
        self.file.write_text(script)
        pending = self.ids
        self.arrive()
        verdict = deploy.guard(self.file, self.connection).verdict
        TALLY[verdict] += 1
        if verdict == "passed":
            try:
                self.sql(script)
            except ProgrammingError:  # guard does not promise that a script is valid
                TALLY["invalid"] += 1
                self.over = True
                return
        self.account.advance(timedelta(seconds=61))
        assert [run for run in task_history(self.connection) if run.state == FAILED] == [], script
        assert all(each.task.started for each in list_tasks(self.connection).values()), script
        body = next(each.task.body for each in list_tasks(self.connection).values() if each.task.is_root)
        bases = {name.name: each.base_tables for name, each in list_streams(self.connection).items()}
        # A task that is given another table's stream has other work. The change must wait in the old one.
        self.over = "FROM copy" in body and bases["COPY"] != bases.get("ST0_0", bases["COPY"])
        rows = self.sql(f"SELECT id, a FROM lab.s.{'st0_0' if self.over else 'dst0'}")
        assert rows.count((pending, pending * 10 + 1)) == 1, script
        assert len(rows) == len(set(rows)), script

    def teardown(self):
        self.stack.close()
        TALLY["histories"] += 1


@batches(quick=15)
def test_a_script_that_passes_harms_nothing(histories, batch):
    play_histories(Scripts, histories, TALLY, batch)
    assert TALLY["passed"] - TALLY["invalid"] > histories / 10
    assert TALLY["refused"]
    assert TALLY["hazardous"]

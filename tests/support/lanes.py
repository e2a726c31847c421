"""Random projects for the state machines of deployment, and an orchestrator that runs them in process."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass

from flake_orch.errors import Refused
from flake_orch.runtime.options import Options
from flake_orch.runtime.start import begin
from flake_orch.runtime.step import TaskStep

VALUES = ("a", "b", "c")  # the row with id n has 10n + 1, 10n + 2 and 10n + 3 in these
SOURCE = "CREATE TABLE src (id INT, a INT, b INT, c INT);"


@dataclass(frozen=True)
class Lane:
    """One stream on SRC, and the tasks that take its rows to one table."""

    number: int
    style: str = (
        "direct"  # or merged, called (through a procedure), staged (through a work table and a child)
    )
    stream: int = 0  # these three number the names
    root: int = 0
    child: int = 0
    columns: tuple[str, ...] = ("id", "a")
    named: bool = False  # whether its INSERT lists the columns
    on_view: bool = False
    append_only: bool = False
    initial_rows: bool = False
    gated: bool = False
    minutes: int = 1
    wording: int = 0

    def tasks(self):
        return [f"R{self.number}_{self.root}", *[f"C{self.number}_{self.child}"] * (self.style == "staged")]

    def sql(self, slow, resume):
        n, listed, (root, *children) = self.number, ", ".join(self.columns), self.tasks()
        stream, into = f"st{n}_{self.stream}", f"({listed})" * self.named
        rows = f"SELECT {listed} FROM {f'wk{n}' if children else stream} WHERE {self.wording} < 9"
        body = insert = f"INSERT INTO dst{n} {into} {rows}"
        lines = [
            f"CREATE TABLE dst{n} ({', '.join(f'{each} INT' for each in self.columns)})",
            f"CREATE VIEW all{n} AS SELECT * FROM dst{n}",
            *[f"CREATE VIEW vw{n} AS SELECT id, a, b, c FROM src"] * self.on_view,
            f"CREATE STREAM {stream} ON {f'VIEW vw{n}' if self.on_view else 'TABLE src'} "
            f"APPEND_ONLY = {self.append_only} SHOW_INITIAL_ROWS = {self.initial_rows}",
        ]
        if self.style == "merged":
            values = ", ".join(f"s.{each}" for each in self.columns)
            body = f"MERGE INTO dst{n} USING ({rows}) s ON FALSE "
            body += f"WHEN NOT MATCHED THEN INSERT {into} VALUES ({values})"
        elif self.style == "called":
            lines.append(f"CREATE PROCEDURE load{n}() RETURNS INT AS $$ BEGIN {insert}; RETURN 1; END $$")
            body = f"CALL load{n}()"
        elif children:
            lines.append(f"CREATE TABLE wk{n} (id INT, a INT, b INT, c INT)")
            pause = "CALL SYSTEM$WAIT(40);" * slow
            body = f"BEGIN INSERT OVERWRITE INTO wk{n} SELECT id, a, b, c FROM {stream}; {pause} END"
        when = f"WHEN SYSTEM$STREAM_HAS_DATA('{stream}')" * self.gated
        lines.append(f"CREATE TASK {root} WAREHOUSE = wh SCHEDULE = '{self.minutes} MINUTE' {when} AS {body}")
        lines += [f"CREATE TASK {each} WAREHOUSE = wh AFTER {root} AS {insert}" for each in children]
        lines += [f"ALTER TASK {each} RESUME" for each in (*children, root) if resume]
        return ";\n".join(lines) + ";\n"


class Orchestrator:
    """Runs the code that it has loaded, a step when asked, and one run of a graph at a time."""

    def __init__(self, account, scheduler):
        self.account, self.scheduler, self.runs, self.count, self.refusals = account, scheduler, {}, 0, 0
        self.graphs = ()

    def connect(self, context):
        return closing(self.account.connect(**context._asdict()))

    def step(self):
        """Each graph's run goes one step further, or one begins."""
        for graph in self.graphs:
            self.runs.setdefault(graph.root.name, self._run(graph))
        self.go_on()

    def go_on(self):
        self.runs = {root: run for root, run in self.runs.items() if next(run, False)}

    def _run(self, graph):
        self.count += 1
        try:
            attempt = begin(
                graph,
                self.connect,
                Options(),
                scheduler=self.scheduler,
                run_id=str(self.count),
                scheduled=self.account.now,
            )
        except Refused:
            self.refusals += 1
            return
        outcomes = {}
        for task in graph.tasks:
            yield True
            if outcome := TaskStep(graph, task, attempt, outcomes, Options()).run(self.connect):
                outcomes[task.name.name] = outcome

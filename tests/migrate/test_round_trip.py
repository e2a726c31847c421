"""SQL to an orchestrator and back gives the same model."""

import json
import random
import subprocess
import sys
from dataclasses import replace

import pytest

import flake_orch
from flake_orch.errors import Refused
from flake_orch.files.load import loads
from flake_orch.files.paths import EXPORT_RECORD
from flake_orch.harness import check
from flake_orch.migrate import importing
from flake_orch.migrate.exporting import export
from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.output import IMPORT_RECORD, write
from flake_orch.migrate.reading import read
from flake_orch.model import Context
from flake_orch.model.names import quote
from flake_orch.runtime.options import Options
from flake_orch.sql.syntax.tokens import string_literal
from tests.support.random_pipelines import random_case

AWKWARD = [
    "'",
    '"',
    '"""',
    "\\",
    "{{ ds }}",
    "{#a#}",
    "$$",
    "%s",
    "é😀",
    "\r\n",
    "\t",
    "; --",
    "x.sql",
    " " * 40,
]
NAMES = [
    "class",
    "Load",
    "LOAD",
    "a.b",
    'say "hi"',
    "../up",
    "SQL",
    "DAG",
    "TASK",
    "L",
    "1ST",
    "A$B",
    "N" * 200,
]


def awkward_graph(seed):
    rng = random.Random(seed)

    def text():
        return string_literal("".join(rng.choices(AWKWARD, k=rng.randint(1, 8))))

    root, *children = map(quote, rng.sample(NAMES, 5))
    config = string_literal(json.dumps({"a": [text(), None, True, 1.5]}))
    lines = [
        f'CREATE DATABASE "odd {seed}"; USE ROLE owner_{seed % 2};',
        f"CREATE TASK {root} CONFIG = {config} QUERY_TAG = {text()} AS SELECT {text()};",
        *(
            f'CREATE TASK {name} WAREHOUSE = "my wh" COMMENT = {text()} AFTER {root}'
            f" AS BEGIN\r\n  SELECT {text()}; -- why\n END;"
            for name in children
        ),
    ]
    return "\n".join(lines)


def meaning(project):
    """A child's state is the one that it is taken to have."""
    return {
        task.name: replace(
            task,
            after=tuple(sorted(task.after)),
            started=bool(task.started) if task.is_root else graph.started(task),
            config=task.config and json.loads(task.config),
        )
        for graph in project.graphs
        for task in graph.tasks
    }


@pytest.fixture(scope="module")
def project():
    plain = [f"CREATE DATABASE d{seed};\n{random_case(seed).sql}" for seed in range(25)]
    started = [f"{sql}\nALTER TASK t0 RESUME;" if n % 3 == 0 else sql for n, sql in enumerate(plain)]
    found = loads("\n".join([*started, *map(awkward_graph, range(12))]))
    found.require_valid()
    return found


@pytest.mark.parametrize("orchestrator", ["airflow", "dagster"])
def test_there_and_back_with_edits(project, orchestrator, tmp_path):
    edited = loads(
        "CREATE DATABASE e; CREATE TASK first SCHEDULE = '7 MINUTE' AS SELECT 111;"
        "CREATE TASK second AFTER first AS SELECT 2; CREATE TASK third AFTER second AS SELECT 3"
    )
    whole = replace(project, tasks=project.tasks + edited.tasks, definitions=())
    files = export(whole, orchestrator).files
    assert files == export(whole, orchestrator).files
    write(code := tmp_path / "code", files, EXPORT_RECORD)
    for command in (["check", "--select", "E,F,W,I,B,UP,SIM"], ["format", "--diff"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", code]
        linted = subprocess.run(ruff, capture_output=True, text=True, cwd=tmp_path)
        assert linted.returncode == 0, linted.stdout

    file = code / {"airflow": "first_dag.py", "dagster": "definitions.py"}[orchestrator]
    text = file.read_text().replace("7 MINUTE", "9 MINUTE").replace("SELECT 111", "SELECT 222")
    file.write_text(text.replace("second >> third", "first >> third").replace("[second]", "[first]"))
    conversion = importing.convert(read(orchestrator, Request(code)), code, Context())
    assert set(conversion.count()) == {"exact"}
    write(tmp_path / "back", conversion.files, IMPORT_RECORD)
    back = flake_orch.load(tmp_path / "back")
    back.require_valid()

    first, third = back.task("first"), back.task("third")
    assert (first.schedule.seconds, first.body, third.after) == (540, "SELECT 222", (first.name,))
    found, wanted = meaning(back), meaning(project)
    assert len(found) == len(wanted) + 3
    for name, task in wanted.items():
        assert found[name] == task
    assert set(back.streams) == set(project.streams)


@pytest.mark.parametrize("orchestrator", ["airflow", "dagster"])
def test_exported_code_passes_check(orchestrator, backends, tmp_path):
    for seed in (0, 1):
        case = random_case(seed)
        write(code := tmp_path / str(seed), export(case.project, orchestrator).files, EXPORT_RECORD)
        report = check(
            case.project, [case.scenario], [backends(orchestrator)], user_code={orchestrator: code}
        )
        assert report.to_json()["verdict"] == "equivalent", report.text()


def test_a_change_of_meaning_needs_consent_by_name():
    project = loads("CREATE DATABASE d; CREATE TASK t ERROR_INTEGRATION = pager AS SELECT 1")
    with pytest.raises(Refused, match="--accept error-integration:T"):
        export(project, "airflow")
    conversion = export(project, "airflow", Options(accept=("error-integration:t",)))
    assert 'accept=["error-integration:T"]' in conversion.files["t_dag.py"]
    statuses = {note.setting: note.status for note in conversion.notes["task D.PUBLIC.T"]}
    assert statuses == {"body": "exact", "error-integration": "changed", "serverless": "changed"}


def test_an_edited_file_is_kept_unless_forced(tmp_path):
    write(tmp_path, {"a.py": "1", "b.py": "1", "old.py": "1"}, EXPORT_RECORD)
    assert write(tmp_path, {"a.py": "2", "b.py": "2"}, EXPORT_RECORD) == ["old.py"]
    (tmp_path / "b.py").write_text("mine")
    with pytest.raises(Refused, match=r"b\.py"):
        write(tmp_path, {"a.py": "3", "b.py": "3"}, EXPORT_RECORD)
    assert [(tmp_path / name).read_text() for name in ("a.py", "b.py")] == ["2", "mine"]
    write(tmp_path, {"a.py": "3", "b.py": "3"}, EXPORT_RECORD, force=True)
    assert (tmp_path / "b.py").read_text() == "3"


def test_an_export_inside_the_project_is_no_part_of_it(tmp_path):
    (tmp_path / "p.sql").write_text("CREATE DATABASE d; CREATE TASK t AS SELECT 1;")
    write(tmp_path / "out", export(flake_orch.load(tmp_path), "sql").files, EXPORT_RECORD)
    assert flake_orch.load(tmp_path).files == (str(tmp_path / "p.sql"),)

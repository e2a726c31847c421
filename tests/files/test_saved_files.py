"""Files as editors, shells and web pages leave them."""

import pytest

from flake_orch.errors import FlakeOrchError

TASK = "CREATE TASK t SCHEDULE = '5 MINUTE' AS SELECT 1;"
RESUME = "ALTER TASK t RESUME;"


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{TASK}\n\ufeff{RESUME}",
        f"\ufeff{TASK}\n\ufeff-- b\n{RESUME}",
        f"-- a\r{TASK}\r-- b\r{RESUME}\n",
    ],
    ids=["joined", "joined at a comment", "mixed line ends"],
)
def test_it_reads_as_the_clean_file_does(read, text):
    project = read(text)
    assert (project.tasks, project.diagnostics) == (read(TASK + RESUME).tasks, ())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (f"{TASK}\n\u200b{RESUME}", r"sql:2: .* zero width space \(U\+200B\)"),
        (TASK.replace("'", "\u2018"), "sql:1: .* retype the left single quotation mark"),
        ({"flake-orch.toml": "\nname =\xa0'a'"}, "toml:2: .* retype the no-break space"),
        ({"flake-orch.toml": 'paths = ["ddl\\x.sql"]'}, "toml:1: .* forward slashes"),
        ({"flake-orch.toml": '\ndatabase = "a.b"'}, "toml:2: 'a.b' has too many parts"),
        ({"flake-orch.toml": '\nschema = "my-etl"'}, "toml:2: 'my-etl' is not a valid name"),
        (
            {"a.sql": "{% include 'b.txt' %}", "b.txt": "é".encode("cp1252")},
            "b.txt:1: this file is not UTF-8",
        ),
    ],
)
def test_the_cause_is_named(read, files, message):
    with pytest.raises(FlakeOrchError, match=message):
        read(files).require_valid()


def test_paths_may_have_backslashes(read):
    assert len(read({"flake-orch.toml": r"paths = ['ddl\a.sql']", "ddl/a.sql": TASK}).tasks) == 1

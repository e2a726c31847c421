"""Input past a limit is refused with its place. Limits that take seconds to reach are lowered."""

import pytest

from flake_orch.errors import FlakeOrchError
from flake_orch.files import paths as files
from flake_orch.files.templates import jinja, placeholders
from flake_orch.sql.syntax import size_limit as allowance
from flake_orch.sql.syntax import tokens, variables

ALIASES = "".join(f"  a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))


def refusal(read, given):
    with pytest.raises(FlakeOrchError) as raised:
        read(given).require_valid()
    return str(raised.value)


def test_a_file_has_only_so_many_bytes_and_lines(read):
    assert "pipeline.sql: this file is over the limit of 20,000,000" in refusal(read, " " * 20_000_001)
    assert "limit of 1,000,000 lines" in refusal(read, "\n" * (files.MAX_LINES + 1))


@pytest.mark.parametrize(
    ("module", "limit", "text", "message"),
    [
        (tokens, "MAX_TOKENS", "COMMIT;\n" * 60, ":51: unsupported: SQL past the limit of 100 tokens"),
        (allowance, "MAX_TOKENS", "COMMIT;\n" * 60, ":51: here the project passes the limit of 100 tokens"),
        (allowance, "MAX_STATEMENTS", "!print a\nCOMMIT;\n" * 60, ":101: here the project passes"),
        (allowance, "MAX_CHARACTERS", f"SET a = '{'x' * 30}';\nCALL p($a, $a);", ":2: here the project"),
        (placeholders, "MAX_PLACEHOLDERS", "-- &a\n" * 200, ":101: this file has more than the limit"),
        (jinja, "MAX_LINES", "{{ '\\n' * 200 }}", "past the limit of 100 lines"),
        (variables, "MAX_CHARACTERS", f"SET a = '{'x' * 60}';\nUSE $a $a", ":2: unsupported: variables that"),
    ],
)
def test_sql_is_counted(read, monkeypatch, module, limit, text, message):
    monkeypatch.setattr(module, limit, 100)
    assert message in refusal(read, text)


def test_an_included_file_counts_each_time(read, monkeypatch):
    monkeypatch.setattr(allowance, "MAX_CHARACTERS", 5000)
    given = {"a.sql": "!source b.txt\n" * 10, "b.txt": " " * 1000}
    assert "b.txt: here the project passes the limit of 5,000 characters" in refusal(read, given)


def test_includes_are_steps_of_a_template(read, monkeypatch):
    monkeypatch.setattr(jinja, "MAX_STEPS", 100)
    given = {f"{n}.txt": f"{{% include '{n + 1}.txt' %}}" * 9 for n in range(12)}
    assert "limit of 100 steps" in refusal(read, given | {"12.txt": "", "a.sql": "{% include '0.txt' %}"})


def test_a_template_has_only_so_much_time(read, monkeypatch):
    monkeypatch.setattr(jinja, "MAX_SECONDS", 0.05)
    text = "{% for a in range(99999) %}{{ range(99999) | sum }}{% endfor %}"
    assert ":1: this Jinja template cannot be filled in: it takes more" in refusal(read, text)


@pytest.mark.parametrize(
    "condition",
    [
        "(" * 5000 + "TRUE" + ")" * 5000,
        "NOT " * 60 + "TRUE",
        "TRUE" + "::BOOLEAN" * 5000,
        "(" * 20 + "1" + " BETWEEN 1 AND 2)" * 20,
    ],
    ids=["parentheses", "not", "casts", "between"],
)
def test_a_condition_is_small(read, condition):
    message = refusal(read, f"CREATE TASK t\nWHEN {condition} AS SELECT 1")
    assert ":2: Invalid expression for task condition expression. It is past the limit of 50" in message


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("schemachange-config.yml", "vars:\n  a0: &a0 x\n" + ALIASES, "yml:10: with any aliases expanded"),
        ("manifest.yml", "type: DCM_PROJECT\na: " + "[" * 999, "yml:2: this is nested past the limit"),
        ("flake-orch.toml", "[vars]\n" + "a." * 60 + "a = 1", "toml:2: this key has more than the limit"),
        ("flake-orch.toml", "paths = " + "[" * 50_000, "toml: its values are nested too deeply"),
        ("flake-orch.toml", "name = " + "1" * 5000, "toml: this is not valid TOML"),
        ("flake-orch.toml", "#" * 1_000_001, "toml: this file is over the limit of 1,000,000 bytes"),
    ],
    ids=["aliases", "deep yaml", "long key", "deep toml", "long number", "large"],
)
def test_settings_are_small(read, name, text, message):
    assert message in refusal(read, {name: text, "a.sql": "COMMIT"})

import json
from pathlib import Path
from xml.etree import ElementTree

from flake_orch import load
from flake_orch.harness import check
from flake_orch.harness.report.junit import junit_xml
from flake_orch.harness.report.page import html_page
from tests.support.browser import rendered

ORDERS = Path(__file__).parents[2] / "examples" / "orders"
HOSTILE = "<img src=x onerror=document.title='owned'>"
# It fails when a row comes and goes between two ticks, which leaves WHEN true and the stream empty.
SUBTLE = """
CREATE TABLE src (id INT, v INT); CREATE STREAM s ON TABLE src; CREATE TABLE sink (n INT);
CREATE TASK t SCHEDULE = '5 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('s')
  AS INSERT INTO sink SELECT 6 / COUNT(*) FROM s;
"""


def test_the_hand_written_dagster_job_has_its_faults_explained(backends):
    code = {"dagster": ORDERS / "dagster" / "definitions.py"}
    report = check(load(ORDERS), on=[backends("dagster")], user_code=code)
    rules = {each.scenario.name: [d.rule for d in each.differences][:1] for each in report.outcomes}
    assert rules == {"failure": ["T-FIN-2"], "overlap": ["T-OVERLAP-1"], "skip": []}
    suite = ElementTree.fromstring(junit_xml(report)).find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "2")
    page = html_page(report)
    assert page.count("First divergence") == 2 and "only in" in page


def test_the_page_shows_users_text_as_text_in_a_browser(cli, tmp_path):
    (tmp_path / "p.sql").write_text(
        f"""CREATE TASK "{HOSTILE}" SCHEDULE = '1 MINUTE' AS SELECT $${HOSTILE}$$::INT /* </title></svg> */"""
    )
    (tmp_path / "s.yaml").write_text(json.dumps({"name": HOSTILE, "duration": "1m"}))
    assert cli("simulate", "p.sql", "--scenario", "s.yaml", "--report", "r.html").returncode == 3
    page = rendered((tmp_path / "r.html").as_uri())
    assert '<rect class="failed" x=' in page and "task-error" in page
    assert "<img" not in page and page.count("&lt;img src=x") > 3


def test_a_search_shrinks_to_a_file_that_replays_and_repeats_with_its_seed(cli, tmp_path):
    (tmp_path / "p.sql").write_text(SUBTLE)
    (tmp_path / "scenarios").mkdir()
    (tmp_path / "scenarios" / "idle.yaml").write_text("duration: 5m")
    first, second = (
        cli("simulate", "p.sql", "--explore", 200, "--seed", 1, "--report", f"{n}.html") for n in "ab"
    )
    assert (first.returncode, first.stdout) == (3, second.stdout)
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    (found,) = tmp_path.glob("explored-*.yaml")
    assert found.read_text().count("sql:") == 2
    assert "Division by zero" in cli("simulate", "p.sql", "--scenario", found).stdout

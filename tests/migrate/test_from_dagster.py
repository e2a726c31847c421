from pathlib import Path

import pytest

from flake_orch.migrate.flows.flow import Request
from flake_orch.migrate.reading import read

DEFINITIONS = Path(__file__).parent / "definitions.py"


@pytest.fixture(scope="module")
def recorded():
    reading = read("dagster", Request(DEFINITIONS, record=True))
    assert not reading.failures
    return reading


def test_ops_are_recorded_and_flagged(recorded, convert):
    conversion = convert(recorded, "nightly")
    first, second = conversion.project.graphs[0].tasks
    assert first.schedule.text == "USING CRON 0 5 * * 0 Europe/Oslo"
    assert (first.when.text, first.body) == ("SYSTEM$STREAM_HAS_DATA('s')", "INSERT INTO t VALUES ('it''s')")
    assert (second.after, second.warehouse) == ((first.name,), "ETL")
    assert first.parameters["TASK_AUTO_RETRY_ATTEMPTS"] == 2
    assert ("recorded", "changed") in [note[:2] for note in conversion.notes["step nightly.summarize"]]


def test_what_recording_cannot_capture_is_refused(recorded, convert):
    refusals = convert(recorded, "hazards").refusals
    reasons = {
        "reads": "the result of its SQL",
        "dated": "from the clock",
        "run_id": "the run's id",
        "writes": "to write files",
        "returns": "hands data",
    }
    for step, reason in reasons.items():
        assert reason in refusals[f"step hazards.{step}"]
    assert not DEFINITIONS.with_name("written").exists()


def test_components_convert_exactly_and_no_op_runs_unasked(convert):
    reading = read("dagster", Request(DEFINITIONS))
    assert "--record" in convert(reading, "nightly").refusals["step nightly.load"]
    conversion = convert(reading, "assets")
    assert not conversion.refusals
    assert [task.body for task in conversion.project.graphs[0].tasks] == [
        "DELETE FROM staged",
        "DELETE FROM mart",
    ]


def test_a_task_has_the_session_that_its_statements_had(recorded, convert):
    (task,) = convert(recorded, "session").project.tasks
    assert task.parameters["TIMEZONE"] == "Asia/Tokyo"
    assert "BEGIN TRANSACTION" in task.body
    assert "different settings" in convert(recorded, "gated").refusals["step gated.two_databases"]


def test_a_schedule_that_python_can_veto_is_refused(recorded, convert):
    assert "Python decides" in convert(recorded, "gated").refusals["job gated"]

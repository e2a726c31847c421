from datetime import UTC, datetime

import pytest

from flake_orch.errors import FlakeOrchError
from flake_orch.files.load import loads
from flake_orch.harness import read_scenario
from flake_orch.harness.scenarios.file import scenario_text
from flake_orch.model import Context
from tests.support.random_pipelines import random_case

PROJECT = loads(
    "CREATE TASK load SCHEDULE = '10 SECONDS' AS SELECT 1; CREATE TASK kid AFTER load AS SELECT 1",
    context=Context("LAB", "S"),
)


@pytest.fixture
def read(tmp_path):
    def read(content, project=PROJECT):
        (tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scenario(tmp_path / "s.yaml", project)

    return read


def test_a_file_as_people_type_it(read):
    scenario = read(
        "\ufeffstart: 2027-06-01\r\nduration: 1 hour 30 MIN\r\nevents:\r\n  - {at: 0, every: 45m, sql: x}\r\n"
        "tasks:\r\n  Load: {takes: 90s, fails: 2}\r\n  s.kid: {fails: always}\r\nexpect:\r\n"
    )
    assert (scenario.start, scenario.duration) == (datetime(2027, 6, 1, tzinfo=UTC), 5400)
    assert [event.at for event in scenario.events] == [0, 2700, 5400]
    load, kid = scenario.tasks.values()
    assert (load.duration(3), load.failing(1), load.failing(2), kid.failing(9)) == (90, False, True, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("duraton: 1h", "s.yaml:1: unknown key 'duraton'; did you mean 'duration'"),
        (
            "duration: 1h\nevents:\n  - {at: 1m, sql: x}\n  - {at: 2m, exec: load}",
            "s.yaml:4: unknown key 'exec'; did you mean 'execute'",
        ),
        ("duration: 1h\ntasks:\n  load:\n    take: 1s", "s.yaml:4: unknown key 'take'; did you mean 'takes'"),
        ("duration: 1h\ntasks:\n  lode: {takes: 1s}", "s.yaml:3: there is no task 'lode'; did you mean LOAD"),
        ("duration: 60", "s.yaml:1: duration: expected a duration with a unit"),
        ("duration: 1h\nevents:\n  - {at: 1:30, sql: x}", "s.yaml:3: at: expected a duration"),
        ("duration: 1h\nevents:\n  - {at: 2h, sql: x}", "s.yaml:3: at 2h is after the scenario's end"),
        ("duration: 1h\nevents:\n  - {at: 1m}", "s.yaml:3: an event needs exactly one of"),
        ("duration: 1h\nevents:\n  - {at: 1m, execute: kid}", "s.yaml:3: execute takes a root task"),
        ("duration: 1h\nevents: []\nevents: []", "s.yaml:3: 'events' is given twice"),
        ("duration: 1h\nevents: [", "s.yaml:2: not valid YAML"),
        ("duration: 1h\nevents:\n  - {at: 1m, sql: execute task load}", "s.yaml:3: .* use execute, suspend"),
        ("duration: 1h\ntasks: {load: {fails: true}}", "s.yaml:2: fails: expected the numbers of executions"),
        ("duration: 1h\ntasks:\n  load: {}\n  LOAD: {}", "s.yaml:4: task LAB.S.LOAD is given twice"),
        ("duration: 1h\ntasks: {put: {take: 1s}}", "did you mean 'takes'"),
        ("duration: 1h\nevents: [{at: 0, put: {stag: a}}]", "did you mean 'stage'"),
        ("duration: 1h\nevents: [{at: 0, sql: CALL p(1, 2)}]", "s.yaml:2: .* put that in quotes"),
        ("duration: 1h\nevents: [{at: 0, sql: /* go */ EXECUTE TASK load}]", "use execute, suspend"),
        ("duration: 1h\nevents:\n\t- {}", "s.yaml:3: not valid YAML: indent with spaces"),
        ("name:\xa0a\nduration: 1h", "retype the no-break space"),
        ("```yaml\nduration: 1h\n```", "s.yaml:1: .* remove the Markdown fence"),
        ("duration: 1h\nstart: 2027-02-30", "s.yaml:2: '2027-02-30' is not a valid timestamp"),
        ("", "'duration' is missing"),
        ("- 1", "expected keys and values"),
        ("duration: 1h # é".encode("cp1252"), "not UTF-8"),
        ("duration: 3000d", "the limit is 1,000,000"),
        ("duration: 1h\nevents:\n  - {at: 0s, every: 1ms, sql: x}", "at most 100,000 events"),
        ("duration: 1h\nexpect: &a [*a]", "s.yaml:2: this alias is inside its own anchor"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, content, message):
    with pytest.raises(FlakeOrchError, match=message):
        read(content)


def test_values_are_taken_as_written(read):
    scenario = read(
        "name: 2027\nduration: 1h\ntasks: {load: {fails: Always}}\n"
        "events: [{at: 0, sql: \"CALL log('a; drop task b')\"}]\n"
        "expect: [{sql: x, rows: [[NO, 007, 12:30:00, true, -7, 1.5, null]]}]"
    )
    assert scenario.expect[0].rows == [["NO", "007", "12:30:00", True, -7, 1.5, None]]
    assert (scenario.name, [each.fails for each in scenario.tasks.values()]) == ("2027", ["always"])


@pytest.mark.parametrize("seed", range(10))
def test_a_written_scenario_reads_back_the_same(read, seed):
    case = random_case(seed)
    again = read(scenario_text(case.scenario), case.project)
    assert [event[:2] for event in again.events] == [event[:2] for event in case.scenario.events]
    assert (again.start, again.duration, again.tasks) == (
        case.scenario.start,
        case.scenario.duration,
        case.scenario.tasks,
    )

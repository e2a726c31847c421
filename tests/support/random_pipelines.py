"""Random task graphs with random scenarios, for holding the orchestrators to the native scheduler."""

import random
from dataclasses import dataclass

from flake_orch.files.load import loads
from flake_orch.harness.scenario import Behaviour, Control, Event, Scenario, Sql
from flake_orch.model import Context, Name, OverlapPolicy, Project
from flake_orch.model.condition import PREDECESSOR_CONDITIONS

SETUP = """
CREATE TABLE src (n INT); CREATE TABLE sink (n INT, task STRING);
CREATE TABLE side (n INT); CREATE TABLE log (task STRING, at TIMESTAMP_LTZ, note STRING);
CREATE STREAM s ON TABLE src; CREATE STREAM gate ON TABLE side;
"""
SCHEDULES = [
    "'2 MINUTE'",
    "'97 SECONDS'",
    "'USING CRON */2 * * * * UTC'",
    "'USING CRON 1/3 * * * * Europe/Oslo'",
]
TAKES = [1, 1, 1, 7, 45, 120, 170, 260]


@dataclass
class Case:
    sql: str
    project: Project
    scenario: Scenario
    features: set


def random_case(seed):
    rng, features = random.Random(seed), set()

    def chance(feature, probability):
        if found := rng.random() < probability:
            features.add(feature)
        return found

    def log(name, note="NULL"):
        return f"INSERT INTO log SELECT '{name}', CURRENT_TIMESTAMP(), {note}"

    triggered, root = chance("stream trigger", 0.25), []
    if not triggered:
        root.append(f"SCHEDULE = {rng.choice(SCHEDULES)}")
        features.add(policy := rng.choice(list(OverlapPolicy)).value)
        root.append(f"OVERLAP_POLICY = {policy}")
    if chance("retries", 0.35):
        root.append(f"TASK_AUTO_RETRY_ATTEMPTS = {rng.randint(1, 2)}")
    if chance("auto-suspend", 0.3):
        root.append(f"SUSPEND_TASK_AFTER_NUM_FAILURES = {rng.randint(1, 3)}")
    if chance("timeout", 0.2):
        root.append("USER_TASK_TIMEOUT_MS = 100000")
    if triggered or chance("root WHEN", 0.5):
        root.append("WHEN SYSTEM$STREAM_HAS_DATA('s')")
    body = "INSERT INTO sink SELECT n, 'T0' FROM s"
    if returns := chance("return values", 0.25):
        body = f"BEGIN CALL SYSTEM$SET_RETURN_VALUE('v'); {body}; END"
    tasks, branching = {"T0": f"{' '.join(root)} AS {body}"}, chance("branching", 0.3)
    for index in range(1, rng.randint(1, 5)):
        name, parents = f"T{index}", rng.sample(sorted(tasks), min(len(tasks), rng.choice([1, 1, 2])))
        when, body = "", log(name, "SYSTEM$GET_PREDECESSOR_RETURN_VALUE('T0')" if returns else "NULL")
        if branching and rng.random() < 0.6:
            by_name = (
                f"SYSTEM$TASK_COMPLETION_STATE('{parents[0]}') = '{rng.choice(['FAILED', 'SUCCEEDED'])}'"
            )
            by_state = [f"SYSTEM$PREDECESSORS_STATE('{each}')" for each in PREDECESSOR_CONDITIONS]
            when = f"WHEN {rng.choice([by_name, *by_state])}"
        elif chance("child WHEN", 0.2):
            when, body = (
                "WHEN SYSTEM$STREAM_HAS_DATA('gate')",
                f"INSERT INTO sink SELECT n, '{name}' FROM gate",
            )
        tasks[name] = f"AFTER {', '.join(parents)} {when} AS {body}"
    if chance("finalizer", 0.5):
        tasks["FIN"] = f"FINALIZE = T0 AS {log('FIN')}"
    lines = [SETUP, *(f"CREATE TASK {name} WAREHOUSE = wh {rest};" for name, rest in tasks.items())]
    lines += [f"ALTER TASK {name} SUSPEND;" for name in list(tasks)[1:] if chance("suspended child", 0.1)]
    sql, duration = "\n".join(lines), 600

    def instant():
        return rng.choice([rng.randrange(duration), 60 * rng.randrange(10)])

    def control(verb, at):
        return Event(at, Control(verb, Name("LAB", "S", "T0")))

    inserts = (
        f"INSERT INTO {rng.choice(['src', 'src', 'side'])} VALUES ({n})" for n in range(rng.randint(2, 8))
    )
    events = [Event(instant(), Sql(text)) for text in inserts]
    if chance("manual runs", 0.3):
        events += [control("execute", instant()) for _ in range(rng.randint(1, 3))]
    if chance("suspension", 0.3):
        events += map(control, ("suspend", "resume"), sorted([instant(), instant()]))
    behaviours = {}
    for name in tasks:
        fails = frozenset(rng.sample(range(1, 5), rng.randint(1, 3)) if chance("failures", 0.3) else ())
        behaviours[Name("LAB", "S", name)] = Behaviour(tuple(rng.choices(TAKES, k=rng.randint(1, 2))), fails)
    events.sort(key=lambda event: event.at)
    scenario = Scenario(f"seed {seed}", duration, events=tuple(events), tasks=behaviours)
    return Case(sql, loads(sql, context=Context("LAB", "S")), scenario, features)

import pytest

from flake_orch.files.load import loads
from flake_orch.model import Context


@pytest.fixture
def resource(served):
    from dagster_plugin import SnowflakeTasksResource

    return SnowflakeTasksResource(**served)


@pytest.fixture
def build(account, resource):
    """Create a script's objects in LAB.S, and give its definitions."""
    from dagster_plugin import build_definitions

    def run(script, resource=resource, **options):
        project = loads(f"CREATE TABLE log (note STRING); {script}", context=Context("LAB", "S"))
        account.load(project)
        return build_definitions(project, resource, **options)

    return run


@pytest.fixture
def instance():
    from dagster import DagsterInstance

    with DagsterInstance.ephemeral() as made:
        yield made


@pytest.fixture
def run(instance):
    """Execute a job, as a request asks."""

    def execute(defs, request=None, job="lab__s__root", **more):
        tags = request.tags if request else None
        found = defs.resolve_job_def(job)
        return found.execute_in_process(instance=instance, raise_on_error=False, tags=tags, **more)

    return execute


@pytest.fixture
def tick(instance):
    """Evaluate the sensor whose name ends so."""
    from dagster import build_sensor_context

    def evaluate(defs, ending="streams", **more):
        (sensor,) = [each for each in defs.sensors if each.name.endswith(ending)]
        context = build_sensor_context(instance, definitions=defs, resources=defs.resources, **more)
        return sensor.evaluate_tick(context)

    return evaluate


@pytest.fixture
def queries(account):
    """The text of each statement that reaches the emulator from now on."""
    from flake_orch.emulator.sessions.session import Observer

    seen = []

    class Listener(Observer):
        def starting(self, job):
            seen.append(job.query.text)

    account.engine.observers.append(Listener())
    return seen

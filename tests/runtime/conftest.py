from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
import snowflake.connector

from flake_orch.files.load import loads
from flake_orch.model import Context
from flake_orch.runtime.options import Options
from flake_orch.runtime.session import login_arguments
from flake_orch.runtime.start import begin
from flake_orch.runtime.step import TaskStep


class Orchestrator:
    """The least that calls the runtime: one graph, and the real connector."""

    def __init__(self, account, params, sql):
        self.account, self.params, self.logins = account, params, 0
        project = loads(sql, context=Context("LAB", "S"))
        account.load(project)
        self.project, self.graph = project, project.graphs[0]

    @contextmanager
    def connect(self, context):
        self.logins += 1
        connection = snowflake.connector.connect(**{**self.params, **login_arguments(context)})
        try:
            yield connection
        finally:
            connection.close()

    def begin(self, run_id="1", scheduler="airflow", **more):
        due = datetime(2027, 3, 1, tzinfo=UTC)
        return begin(
            self.graph, self.connect, Options(), scheduler=scheduler, run_id=run_id, scheduled=due, **more
        )

    def step(self, task, attempt, outcomes=None):
        return TaskStep(self.graph, self.project.task(task), attempt, outcomes or {}, Options())

    def run(self, task, attempt=None, outcomes=None, **more):
        return self.step(task, attempt or self.begin(), outcomes).run(self.connect, **more)


@pytest.fixture
def orchestrate(account, served):
    return lambda sql, **params: Orchestrator(account, {**served, **params}, sql)

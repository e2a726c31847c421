"""Plans that an earlier version saved are still the plan."""

from dataclasses import replace
from pathlib import Path

import pytest

from flake_orch import deploy
from tests.support.deploying import PIPELINE, RESUME


@pytest.mark.parametrize("scheduler", ["native", "airflow"])
def test_a_plan_of_format_1_is_applied(site, scheduler):
    project = replace(site.load(PIPELINE + RESUME), root=None)  # so that no path of ours is in its records
    saved = Path(__file__).with_name("format_1") / f"{scheduler}.json"
    deploy.apply(site.connection, deploy.load_plan(site.connection, project, saved))
    assert site.states() == {"ROOT": scheduler == "native", "LOAD": True, "TIDY": True}

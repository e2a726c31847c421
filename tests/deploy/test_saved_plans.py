"""Plans that an earlier version saved are still the plan."""

from dataclasses import replace
from pathlib import Path

import pytest

from flake_orch import deploy
from tests.support.deploying import PIPELINE, RESUME, Site

pytestmark = pytest.mark.usefixtures("least_privilege")


@pytest.mark.parametrize("scheduler", ["native", "airflow"])
@pytest.mark.usefixtures("administrator")
def test_a_plan_of_format_1_is_applied(site, scheduler):
    project = replace(site.load(PIPELINE + RESUME), root=None)  # so that no path of ours is in its records
    saved = Path(__file__).with_name("format_1") / f"{scheduler}.json"
    deploy.apply(site.connection, deploy.load_plan(site.connection, project, saved))
    assert site.states() == {"ROOT": scheduler == "native", "LOAD": True, "TIDY": True}


def test_a_plan_is_applied_from_another_checkout(account, site, tmp_path):
    deploy.save_plan(site.plan(PIPELINE + RESUME), tmp_path / "plan.json")
    (tmp_path / "elsewhere").mkdir()
    project = Site(tmp_path / "elsewhere" / site.folder.name, account.connect()).load(PIPELINE + RESUME)
    deploy.apply(site.connection, deploy.load_plan(site.connection, project, tmp_path / "plan.json"))
    assert all(site.states().values())
    assert not deploy.plan(site.connection, project).pending

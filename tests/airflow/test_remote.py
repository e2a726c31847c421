import base64
import json
import time

import pytest

import flake_orch
from airflow_plugin import remote
from flake_orch.errors import FlakeOrchError
from flake_orch.migrate.cutover.http import Api
from flake_orch.migrate.cutover.remote import Run

GRAPH = flake_orch.project(flake_orch.task("A.B.T", "SELECT 1")).graphs[0]


@pytest.fixture
def tokens(monkeypatch):
    """Those that reach an Airflow whose queued run has just started."""
    seen = []

    def send(api, method, path, body=None, headers=None, tolerate=()):
        if path == "/auth/token":
            return {"access_token": "renewed"}
        seen.append(headers.get("Authorization"))
        if 409 not in tolerate:
            raise FlakeOrchError("Airflow answered 409")
        return None

    monkeypatch.setattr(Api, "send", send)
    return seen


def discard():
    remote.connect("http://127.0.0.1:1", GRAPH).discard(Run("queued", False))


def test_a_run_that_starts_as_it_is_discarded_is_no_error(tokens):
    discard()
    assert tokens == [None]


def test_a_token_that_has_expired_is_renewed_by_a_login_or_named(tokens, monkeypatch):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() - 1}).encode()).decode().rstrip("=")
    monkeypatch.setenv(remote.TOKEN, f"a.{claims}.b")
    with pytest.raises(FlakeOrchError, match="has expired"):
        discard()
    monkeypatch.setenv(remote.PASSWORD, "p")
    discard()
    assert tokens == ["Bearer renewed"]

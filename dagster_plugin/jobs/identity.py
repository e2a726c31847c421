"""Which runs of a job's name are this graph's. A schedule's tick is not told its own code location."""

from __future__ import annotations

import json
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, NamedTuple

from dagster import DagsterRun, EnvVar

from dagster_plugin.tags import GRAPH
from dagster_plugin.translation import Translation


class Identity(NamedTuple):
    """A part is empty where a process cannot tell, as when only runs are given the login."""

    root: str
    entry: str = ""  # of connections.toml
    address: str = ""  # the account, and any host and port

    @classmethod
    def of(cls, translation: Translation, context: Any) -> Identity:
        resource = _resource(translation, context)
        resource = getattr(resource, "wraps", None) or resource
        entry, *address = (_field(resource, key) for key in ("connection_name", "account", "host", "port"))
        if entry and not any(address):
            address = [str(_entry(entry).get(key, "")) for key in ("account", "host", "port")]
        return cls(str(translation.graph.root.name), entry, " ".join(filter(None, address)).lower())

    @classmethod
    def of_run(cls, run: DagsterRun) -> Identity | None:
        return cls(*json.loads(run.tags[GRAPH])) if GRAPH in run.tags else None

    @property
    def tags(self) -> dict[str, str]:
        return {GRAPH: json.dumps(self)}

    def owns(self, run: DagsterRun) -> bool:
        """Unless the run is known to be another's: to take it for ours can only delay a tick."""
        if (other := self.of_run(run)) is None:
            return True
        if self.root != other.root:
            return False
        if self.address and other.address:
            return self.address == other.address
        return not (self.entry and other.entry) or self.entry == other.entry


def location_of(run: DagsterRun) -> str | None:
    """None for a run that no code location launched, such as a test's."""
    return run.remote_job_origin.location_name if run.remote_job_origin else None


def _resource(translation: Translation, context: Any) -> Any:
    account = translation.account
    with suppress(Exception):  # a test's context may have none, and Dagster's error for that is not public
        if found := getattr(context.resources, account.key, None):
            return found
    with suppress(Exception):
        if account.given:
            return account.given
        config = context.repository_def.get_top_level_resources()[account.key].config_field.default_value
        return SimpleNamespace(
            **{k: EnvVar(v["env"]) if isinstance(v, dict) and "env" in v else v for k, v in config.items()}
        )
    return None


def _field(resource: Any, key: str) -> str:
    value: Any = getattr(resource, key, None)
    return str((value.get_value() if hasattr(value, "env_var_name") else value) or "")


def _entry(name: str) -> dict[str, Any]:
    from snowflake.connector import Error
    from snowflake.connector.config_manager import CONFIG_MANAGER

    try:
        connections: Any = CONFIG_MANAGER["connections"]
        return dict(connections.get(name, {}))
    except Error:
        return {}

"""A project in a `defs.yaml`."""

from collections.abc import Mapping
from typing import Any

from dagster import AssetKey, Component, ComponentLoadContext, Definitions, Model, Resolvable
from pydantic import Field

import flake_orch
from dagster_plugin.definitions import OBSERVE_SECONDS, build_definitions
from dagster_plugin.jobs.triggers import POLL_SECONDS
from dagster_plugin.resource import RESOURCE_KEY, SnowflakeTasksResource
from dagster_plugin.translator import Translator
from flake_orch.model import Graph, Name


class Naming(Model, Resolvable):
    job_prefix: str = Field(default="", description="Put before each job's name.")
    key_prefix: list[str] = Field(default=[], description="Put before each asset's key.")
    group_name: str | None = Field(default=None, description="For every asset, in place of its schema.")
    tags: dict[str, str] = Field(default={}, description="For every job and asset.")


class _Named(Translator):
    def __init__(self, naming: Naming) -> None:
        self._naming = naming

    def job_name(self, graph: Graph) -> str:
        return self._naming.job_prefix + super().job_name(graph)

    def job_tags(self, graph: Graph) -> Mapping[str, str]:
        return self._naming.tags

    def asset_key(self, name: Name) -> AssetKey:
        return super().asset_key(name).with_prefix(self._naming.key_prefix)

    def group_name(self, name: Name) -> str:
        return self._naming.group_name or super().group_name(name)

    def asset_tags(self, name: Name) -> Mapping[str, str]:
        return self._naming.tags


class SnowflakeTasksComponent(Component, Model, Resolvable):
    """Snowflake task graphs, read from .sql files, as jobs, schedules, sensors and assets."""

    path: str = Field(default=".", description="A .sql file or a folder of them, from this file's folder.")
    database: str | None = Field(default=None, description="For names that the files leave unqualified.")
    default_schema: str | None = Field(
        default=None, description="For names that the files leave unqualified."
    )
    variables: dict[str, Any] = Field(default={}, description="Values for the files' placeholders.")
    connection: dict[str, Any] | None = Field(
        default=None,
        description="Fields of SnowflakeTasksResource. Leave it out to use the resource under resource_key.",
        repr=False,
    )
    resource_key: str = RESOURCE_KEY
    warehouse: str | None = Field(default=None, description="For serverless tasks.")
    role: str | None = Field(default=None, description="To run as, in place of the tasks' owner.")
    accept: list[str] = Field(default=[], description="Changes of meaning to allow, as code or code:TASK.")
    native: bool | list[str] = Field(default=False, description="Roots of graphs to observe, not to run.")
    staleness_cron: str | None = Field(default="0 * * * *", description="When to check the streams.")
    poll_seconds: int = POLL_SECONDS
    observe_seconds: int = OBSERVE_SECONDS
    naming: Naming | None = None

    def options(self) -> dict[str, Any]:
        """The arguments for `build_definitions`. A subclass can add callbacks, or its own translator."""
        plain = ("resource_key", "warehouse", "role", "accept", "native", "staleness_cron")
        return {key: getattr(self, key) for key in (*plain, "poll_seconds", "observe_seconds")} | {
            "resource": SnowflakeTasksResource(**self.connection) if self.connection else None,
            "translator": _Named(self.naming or Naming()),
        }

    def build_defs(self, context: ComponentLoadContext) -> Definitions:
        project = flake_orch.load(
            context.path / self.path,
            database=self.database,
            schema=self.default_schema,
            variables=self.variables,
        )
        return build_definitions(project, **self.options())

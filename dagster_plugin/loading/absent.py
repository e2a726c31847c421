"""Stand-ins for dagster-snowflake, which is not needed to see what SQL a job sends."""

from typing import Any

from dagster import ConfigurableResource, InMemoryIOManager, ResourceDefinition
from pydantic import Field


class SnowflakeResource(ConfigurableResource[Any]):
    database: str | None = None
    schema_: str | None = Field(default=None, alias="schema")
    role: str | None = None
    warehouse: str | None = None
    autocommit: bool | None = None
    timezone: str | None = None

    def __init__(self, **settings: Any) -> None:
        kept = ("database", "schema", "schema_", "role", "warehouse", "autocommit", "timezone")
        super().__init__(**{key: value for key, value in settings.items() if key in kept})


def special(name: str) -> Any:
    package, *_, last = name.split(".")
    if last.endswith("IOManager"):
        return lambda **_: InMemoryIOManager()  # type: ignore[no-untyped-call]
    if package != "dagster_snowflake":
        return None
    legacy = ResourceDefinition(lambda _: None, dict, description="Snowflake")
    return {"SnowflakeResource": SnowflakeResource, "snowflake_resource": legacy}.get(last)

"""Stand-ins that pass Dagster's type checks, for packages that are not installed and resources not bound."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, ClassVar, Self
from unittest.mock import patch

import dagster as dg
import snowflake.connector
from dagster.components.lib.sql_component.sql_client import SQLClient
from pydantic import ConfigDict, Field

from flake_orch.model import Context
from flake_orch.usercode.marks import Mark
from flake_orch.usercode.sandbox import notice, refuse
from flake_orch.usercode.stand_ins import ENVIRONMENT, Absent, LoadContext, Unset, absent

_SETTINGS = (*Context._fields, "autocommit", "timezone", "session_parameters")
_MAKES_ASSETS = re.compile(r"^dagster_.*\.(\w+_assets|(load|build)_\w*assets?(_\w+)?)$")
_made: dict[LoadContext, list[str]] = defaultdict(list)  # the names of the assets that stand in


class Snowflake:
    """What dagster-snowflake's resource does, for its settings as a mapping or an object."""

    def __init__(self, configured: Any, of_the_run: Mapping[str, Any] | None = None) -> None:
        self._configured, self._of_the_run = configured, of_the_run or {}

    def _setting(self, key: str) -> Any:
        given, attribute = self._configured, "schema_" if key == "schema" else key
        value = given.get(key) if isinstance(given, Mapping) else getattr(given, attribute, None)
        value = self._of_the_run.get(key, value)
        if key == "session_parameters":
            return value if isinstance(value, Mapping) else None
        if isinstance(value, dg.EnvVar | Mapping):
            name = value.env_var_name if isinstance(value, dg.EnvVar) else value["env"]
            return (
                os.environ[name]
                if name in dict(os.environ)
                else LoadContext.current.value(ENVIRONMENT, name, None)
            )
        return value if isinstance(value, str | bool) else None

    def __getattr__(self, key: str) -> Any:
        if key.rstrip("_") not in _SETTINGS:
            raise AttributeError(key)
        value = getattr(self._configured, key, None)
        if isinstance(value, dg.EnvVar) and value.env_var_name not in dict(os.environ):
            return LoadContext.current.value(ENVIRONMENT, value.env_var_name)
        return self._setting(key.rstrip("_")) or Unset(
            Mark(f"the {key.rstrip('_')} of its Snowflake resource")
        )

    def connect(self) -> Any:
        return snowflake.connector.connect(**{key: self._setting(key) for key in _SETTINGS})

    @contextmanager
    def get_connection(self, **_: object) -> Iterator[Any]:
        with closing(self.connect()) as connection:
            yield connection
            if not self._setting("autocommit"):
                connection.commit()

    def execute_query(self, sql: str, parameters: Any = None, **options: Any) -> Any:
        return self.execute_queries([sql], parameters, **options)[0]

    def execute_queries(self, sql_queries: list[str], parameters: Any = None, **options: Any) -> Any:
        fetch = "fetch_pandas_all" if options.get("use_pandas_result") else "fetchall"
        with self.get_connection() as connection:
            cursors = (connection.cursor().execute(sql, parameters) for sql in sql_queries)
            return [getattr(each, fetch)() if options.get("fetch_results") else None for each in cursors]


class Resource(dg.ConfigurableResource[Any]):
    """It takes any settings, and a step that uses it is noticed."""

    what: ClassVar[str] = "a resource that is bound elsewhere"

    def __init__(self, **settings: Any) -> None:
        known = type(self).model_fields
        super().__init__(**{k: v for k, v in settings.items() if k in known or f"{k}_" in known})

    def create_resource(self, context: object) -> Any:
        return absent(self.what)


class SnowflakeResource(Resource):
    database: str | None = None
    schema_: str | None = None
    role: str | None = None
    warehouse: str | None = None
    autocommit: bool | None = None
    timezone: str | None = None

    def __init__(self, schema: str | None = None, **settings: Any) -> None:
        super().__init__(**{"schema_": schema, **settings})

    def create_resource(self, context: object) -> Self:
        return self

    def get_connection(self, **options: object) -> Any:
        return Snowflake(self).get_connection(**options)

    def execute_query(self, *arguments: Any, **options: Any) -> Any:
        return Snowflake(self).execute_query(*arguments, **options)

    def execute_queries(self, *arguments: Any, **options: Any) -> Any:
        return Snowflake(self).execute_queries(*arguments, **options)


class SnowflakeConnectionComponent(dg.Component, dg.Model, SQLClient):
    model_config = ConfigDict(extra="allow")
    schema_: str | None = Field(default=None, alias="schema")

    @classmethod
    def get_model_cls(cls) -> type[Self]:
        return cls

    @classmethod
    def load(cls, attributes: Any, context: dg.ComponentLoadContext) -> Self:
        return cls(**context.resolution_context.resolve_value(attributes.model_dump(by_alias=True)))

    def connect_and_execute(self, sql: str) -> None:
        Snowflake(self).execute_query(sql)

    def build_defs(self, context: object) -> dg.Definitions:
        return dg.Definitions()


class IOManager(dg.IOManager):
    what = "an I/O manager that is bound elsewhere"

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def handle_output(self, context: object, obj: object) -> None:
        if obj is not None:
            notice(self.what)

    def load_input(self, context: object) -> Any:
        return refuse(self.what)


def special(name: str) -> Any:
    package, *_, last = name.split(".")
    missing = f"{name}, which is not installed"
    if last.endswith("IOManager"):
        return type(last, (IOManager,), {"what": missing})
    if (package, last) == ("dagster_snowflake", "snowflake_resource"):
        return dg.ResourceDefinition(lambda given: Snowflake(given.resource_config or {}), dict, "Snowflake")
    if (package, last) == ("dagster_snowflake", "SnowflakeConnectionComponent"):
        return SnowflakeConnectionComponent
    if last.endswith("Resource"):
        return (
            SnowflakeResource if package == "dagster_snowflake" else type(last, (Resource,), {"what": name})
        )
    return None


def on_call(name: str, options: dict[str, Any]) -> Any:
    """One asset stands for all that a missing package would have made, as dagster-dbt does."""
    if not _MAKES_ASSETS.match(name):
        return None

    def asset(function: Any = None) -> dg.AssetsDefinition:
        def compute() -> None:
            refuse(f"{name}, which is not installed")

        label = (
            getattr(function, "__name__", None)
            or f"{name.rpartition('.')[2]}_{len(_made[LoadContext.current])}"
        )
        _made[LoadContext.current].append(label)
        return dg.asset(name=label, group_name=options.get("group_name"))(compute)

    return [asset()] if name.rpartition(".")[2].startswith(("load_", "build_")) else asset


@contextmanager
def tolerated() -> Iterator[None]:
    """Have `Definitions` leave out what a missing package made, and say so."""
    new = dg.Definitions.__new__

    def tolerant(cls: Any, *arguments: Any, **parts: Any) -> Any:
        for key in parts.keys() & {"assets", "asset_checks", "jobs", "schedules", "sensors"}:
            given = [parts[key]] if isinstance(parts[key], Absent) else parts[key]
            flat = (e for each in given or () for e in (each if isinstance(each, list) else [each]))
            parts[key] = given and [each for each in flat if _present(key, each)]
        if not _present("executor", parts.get("executor")):
            del parts["executor"]
        for key, resource in (parts.get("resources") or {}).items():
            if isinstance(resource, Absent) and "io_manager" in key:
                parts["resources"] = {
                    **parts["resources"],
                    key: special(f"{resource.__qualname__}.IOManager")(),
                }
        return new(cls, *arguments, **parts)

    with patch.object(dg.Definitions, "__new__", tolerant):
        yield


def _present(key: str, value: object) -> bool:
    if not isinstance(value, Absent):
        return True
    around, need = LoadContext.current, value.need()
    if key == "asset_checks" or "failure" in need:  # these start no job
        around.notes[key, f"what {value.__qualname__} makes is left out, as that is not installed"] = None
    else:
        around.steered[f"{need} and makes some of its {key}"] = None
    return False

"""Tables and streams as assets: their specs, their materializations, and the check on streams."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dagster import (
    AssetCheckExecutionContext,
    AssetCheckResult,
    AssetChecksDefinition,
    AssetCheckSeverity,
    AssetCheckSpec,
    AssetMaterialization,
    AssetSpec,
    MetadataValue,
    multi_asset_check,
)

from dagster_plugin.assets.lineage import Lineage
from dagster_plugin.resource import Account, StreamHealth, health_of
from dagster_plugin.tags import REPORTING
from dagster_plugin.translator import Translator, dagster_name
from flake_orch.model import Name, Task
from flake_orch.warehouse.connection import WarehouseError
from flake_orch.warehouse.show import Scope, account_time, row_name, show
from flake_orch.warehouse.streams import WARN_BEFORE

NOT_STALE = "not_stale"


def asset_specs(lineage: Lineage, translator: Translator) -> list[AssetSpec]:
    """They are external assets: a graph's job or Snowflake writes them, so none runs by itself."""
    specs = []
    for name, kind in lineage.kinds.items():
        if translator.declares(name):
            metadata = {"dagster/table_name": str(name)}
            if writers := lineage.writers.get(name):
                metadata["written by"] = ", ".join(str(task.name) for task in writers)
            spec = AssetSpec(
                translator.asset_key(name),
                deps=[translator.asset_key(source) for source in lineage.sources.get(name, ())],
                group_name=translator.group_name(name),
                kinds={"snowflake", kind.lower().replace(" ", "_")},
                tags={REPORTING: "", **translator.asset_tags(name)},
                metadata=metadata,
            )
            specs.append(spec)
    return specs


def materialization(
    translator: Translator, table: Name, task: Task, metadata: Mapping[str, Any]
) -> AssetMaterialization:
    known = {key: value for key, value in metadata.items() if value is not None}
    return AssetMaterialization(translator.asset_key(table), metadata={"task": str(task.name), **known})


def row_count(connection: Any, table: Name) -> int | None:
    """From the catalog, so that it scans nothing. It is only for show, so a failed read gives None."""
    try:
        rows = show(connection, "TABLES", Scope.of(table), table.name)
    except WarehouseError:
        return None
    return next((row["rows"] for row in rows if row_name(row) == table), None)


def staleness_checks(
    streams: Sequence[Name], translator: Translator, account: Account
) -> AssetChecksDefinition:
    by_key = {translator.asset_key(name): name for name in streams}
    description = "Warns 48 hours before the stream goes stale, and fails once it is stale or broken."

    @multi_asset_check(
        name=dagster_name(*streams[0], "NOT_STALE"),
        specs=[AssetCheckSpec(NOT_STALE, asset=key, description=description) for key in by_key],
        can_subset=True,
        op_tags={REPORTING: ""},
        required_resource_keys={account.key},
    )
    def check(context: AssetCheckExecutionContext) -> Iterator[AssetCheckResult]:
        with account.resource(context).get_connection() as connection:
            now = account_time(connection)
            for key in sorted(each.asset_key for each in context.selected_asset_check_keys):
                try:
                    found = health_of(connection, by_key[key], now, WARN_BEFORE)
                except WarehouseError as error:  # one missing stream must not hide the others' health
                    found = StreamHealth(by_key[key], "broken", error.message, None)
                when = (
                    {"stale after": MetadataValue.timestamp(found.stale_after)} if found.stale_after else {}
                )
                warning = found.health in ("ok", "stale-soon")
                yield AssetCheckResult(
                    passed=found.health == "ok",
                    asset_key=key,
                    check_name=NOT_STALE,
                    severity=AssetCheckSeverity.WARN if warning else AssetCheckSeverity.ERROR,
                    description=found.message,
                    metadata={"health": found.health, **when},
                )

    return check

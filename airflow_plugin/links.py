"""A button on a task's page that opens its query in Snowsight."""

from __future__ import annotations

from typing import Any
from urllib.parse import quote

from airflow_plugin import compat, ids


class QueryLink(compat.BaseOperatorLink):
    name = "Query in Snowsight"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return getattr(operator, "link", "") or compat.kept_link(ti_key, ids.LINK)


def query_url(identifier: str, query_id: str) -> str:
    # Only `organization-account` names an account in Snowsight. For a locator, Snowsight asks which.
    organization, _, account = identifier.lower().partition("-")
    place = f"{quote(organization)}/{quote(account)}" if account else "_deeplink"
    return f"https://app.snowflake.com/{place}/#/compute/history/queries/{quote(query_id)}/detail"

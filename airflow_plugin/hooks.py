"""Log in through an ordinary Airflow Snowflake connection. Importing this loads the connector."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing
from typing import Any

from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook

from airflow_plugin.compat import connection_arguments
from flake_orch.model import Context
from flake_orch.runtime.session import login_arguments


class TaskHook(SnowflakeHook):
    def connect(self, context: Context = Context()) -> AbstractContextManager[Any]:  # noqa: B008
        """The runtime's `Connect`. The provider works out the credentials, whichever kind they are."""
        from snowflake.connector import connect

        arguments: dict[str, Any] = {
            **connection_arguments(self),
            **login_arguments(context),
            "autocommit": True,
        }
        # The served emulator needs plain HTTP, and older providers do not even pass on `host` and `port`.
        entry = self.get_connection(getattr(self, self.conn_name_attr))
        if "protocol" in (extra := entry.extra_dejson):
            address = {
                key: extra.get(key) or getattr(entry, key, None) for key in ("host", "port", "protocol")
            }
            arguments = {key: value for key, value in address.items() if value} | arguments
        return closing(connect(**arguments))

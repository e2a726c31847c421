"""Tables and streams as Assets."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote

from airflow_plugin.compat import asset, inlets
from flake_orch.model import Graph, Name, Project, Task
from flake_orch.sql.references import Resolver
from flake_orch.sql.references.lineage import from_tokens

_quoted = lru_cache(partial(quote, safe="$"))


class Lineage:
    """With an `account`, URIs take the Snowflake provider's form, and so meet other DAGs' Assets."""

    def __init__(self, project: Project, account: str | None = None) -> None:
        self._resolver, self._account = Resolver(project, from_tokens), account
        self._assets: dict[Name, Any] = {}

    def streams(self, graph: Graph) -> tuple[Name, ...]:
        each = ((*task.when_streams, *self._resolver.task(task).streams) for task in graph.tasks)
        return tuple(dict.fromkeys(name for names in each for name in names))

    def of(self, task: Task) -> dict[str, list[Any]]:
        references = self._resolver.task(task)
        reads = dict.fromkeys((*task.when_streams, *references.reads))
        return {
            "inlets": inlets([self._asset(name) for name in reads]),
            "outlets": [self._asset(name) for name in references.writes],
        }

    def _asset(self, name: Name) -> Any:
        if name not in self._assets:
            parts = list(map(_quoted, name))
            uri = f"snowflake://{self._account}/{'/'.join(parts)}" if self._account else ".".join(parts)
            group = "stream" if name in self._resolver.streams else "table"
            # Named by its URI, as the provider's are: Airflow fails tasks that give one URI two names.
            self._assets[name] = asset(uri, group)
        return self._assets[name]

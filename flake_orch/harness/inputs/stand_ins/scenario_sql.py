"""The SQL of users' scenarios, which may create what the files lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from flake_orch.errors import FlakeOrchError
from flake_orch.files.paths import MAX_SETTINGS_BYTES, read_text
from flake_orch.files.yaml_files import Document
from flake_orch.harness.scenario import Scenario, Sql
from flake_orch.model import Project

Scenarios = Iterable[Scenario | str | Path] | None


def scenario_sql(project: Project, given: Scenarios) -> Iterator[str]:
    """Mistakes are passed over here, and reported when the scenario is read against the finished project."""
    own = [project.root / "scenarios"] if project.root else []
    for each in list(given or ()) or own:
        if isinstance(each, Scenario):
            yield from (event.action.text for event in each.events if isinstance(event.action, Sql))
            continue
        for file in sorted(Path(each).glob("*.y*ml")) if Path(each).is_dir() else [Path(each)]:
            with suppress(FlakeOrchError):
                data = Document(read_text(file, MAX_SETTINGS_BYTES), file).data
                events = data.get("events") if isinstance(data, dict) else None
                for event in events if isinstance(events, list) else ():
                    yield from [str(event["sql"])] if isinstance(event, dict) and "sql" in event else ()

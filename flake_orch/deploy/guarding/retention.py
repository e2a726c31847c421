"""Statements that change for how long a stream's changes are kept."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta

from flake_orch.deploy.guarding.findings import Label, streams_named
from flake_orch.deploy.guarding.world import LEVELS, World
from flake_orch.deploy.steps import Risk
from flake_orch.model import Name
from flake_orch.sql.retention import RETENTION, Path, days_in_force
from flake_orch.sql.syntax.tokens import Cursor


class Retention:
    def __init__(self, world: World, watching: Callable[[str, Path], dict[Name, set[Name]]]) -> None:
        self.world, self.watching = world, watching
        self.settings: dict[Path, dict[str, int]] = {}

    def judge(self, cursor: Cursor, path: Path) -> Label | None:
        """S-STALE-1: a stream lasts as long as the larger of the two settings."""
        keys = [token.key for token in cursor.tokens[cursor.index :]]
        changes = {
            key: keys[at + 2] if keys[at + 1] == "=" else None
            for at, key in enumerate(keys)
            if key in RETENTION
        }
        if not changes:
            return None
        tables = {
            name: {each for each in sources if each not in self.world.views}
            for name, sources in self.watching(LEVELS[len(path)], path).items()
        }
        before = {table: days_in_force(table, self._own) for table in {path}.union(*tables.values())}
        for key, days in changes.items():
            self._own(path).pop(key, None)
            self._own(path).update({key: int(days.strip("'"))} if days else {})
        after = {table: days_in_force(table, self._own) for table in before}
        shorter = {t for t in before if any(new < old for new, old in zip(after[t], before[t], strict=True))}
        affected, stale = [name for name, own in tables.items() if own & shorter], []
        for name in affected:
            cut = max(max(before[table]) - max(after[table]) for table in tables[name])
            until, now = self.world.streams[name].stale_after, self.world.now
            if (until and now and until - timedelta(days=cut) <= now) or any(
                not max(after[t]) for t in tables[name]
            ):
                stale.append(name)
        if stale:
            return Label(
                Risk.UNRECOVERABLE,
                f"it shortens the retention so far that {streams_named(stale)} goes stale at once",
            )
        if affected:
            least = min(max(after[table]) for name in affected for table in tables[name])
            return Label(
                Risk.DESTRUCTIVE,
                f"it shortens the retention under {streams_named(affected)}: stale after {least} days",
                True,
            )
        return Label(Risk.DESTRUCTIVE, "it shortens the retention for Time Travel") if shorter else None

    def _own(self, path: Path) -> dict[str, int]:
        if path not in self.settings:
            self.settings[path] = self.world.retention(path)
        return self.settings[path]

"""The places in stages from which statements, pipes and external tables read files."""

from __future__ import annotations

from dataclasses import dataclass, field

from flake_orch.emulator.objects.stages.locations import Location, locate
from flake_orch.emulator.objects.stages.options import Options
from flake_orch.emulator.objects.stages.stage import Stage
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.tables import Table
from flake_orch.model import Context, Name

READABLE = ("CSV", "JSON", "XML", "PARQUET", "AVRO", "ORC")


@dataclass(eq=False)
class Drop:
    """Files of one shape, in one place."""

    name: Name
    root: str  # the stage or bucket, as a scenario names it
    location: Location
    format: Options
    pattern: str | None = None
    files: tuple[str, ...] = ()  # the only names that are read
    width: int = 0  # of a delimited file
    numbered: bool = False  # an external table reads its fields as VALUE:c1
    piped: bool = False
    unread: bool = False  # its files are only listed
    loads: list[Name] = field(default_factory=list)  # the tables that show its rows with no task between
    refreshes: list[str] = field(default_factory=list)  # statements that make its readers notice a file

    @property
    def folder(self) -> str:
        """What METADATA$FILENAME has before the path within the stage."""
        location = self.location
        return f"{location.root.rstrip('/')}/" if location.stage and location.root else ""

    def is_within(self, location: Location) -> bool:
        return self.location.prefix.startswith(location.prefix)


class Drops:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.found: dict[tuple[object, ...], Drop] = {}
        self.unloaded: list[Location] = []  # where the pipeline writes files itself
        self._listed: list[Stage] = []

    def at(self, text: str, context: Context, given: object = None, pattern: str | None = None) -> Drop:
        """`given` is the reader's FILE_FORMAT, if it has one."""
        location = locate(self._session, text, context)
        form = location.format(self._session, given, context)
        key = (location.store, location.prefix.rstrip("/"), pattern, form["TYPE"])
        if key not in self.found:
            drop = Drop(*self._names(location, context), location, form, pattern)
            for old, listed in self.found.items():
                if listed.unread and listed.location.stage is location.stage:  # now its shape is known
                    drop = self.found.pop(old)
                    drop.location = drop.location if drop.is_within(location) else location
                    drop.format, drop.unread = form, False
                    drop.pattern = pattern or drop.pattern
                    break
            self.found[key] = drop
        return self.found[key]

    def listed(self, text: str, context: Context, pattern: str | None = None) -> Drop:
        """For a reader of a stage's listing, which the files of any other reader will do for."""
        stage = (location := locate(self._session, text, context)).stage
        self._listed += [stage] if stage else []
        if known := [each for each in self.found.values() if stage and each.location.stage is stage]:
            if location.prefix.startswith(known[0].location.prefix) and not known[0].files:
                known[0].location = location  # its readers take the files of that folder too
            return known[0]
        drop = self.at(text, context, pattern=pattern)
        drop.unread = bool(stage)
        return drop

    def refreshes(self, drop: Drop) -> list[str]:
        stage = drop.location.stage
        manual = stage and stage.directory and not stage.options["DIRECTORY"].get("AUTO_REFRESH")
        return [f"ALTER STAGE {drop.name} REFRESH"] if manual and stage in self._listed else []

    def unsupplied(self) -> list[Drop]:
        """Those that get no files from the pipeline itself, nor from a folder under [stages]."""
        found = []
        for drop in self.found.values():
            store, prefix = drop.location.store, drop.location.prefix
            others = [*store.mounts, *(each.prefix for each in self.unloaded if each.store is store)]
            supplied = any(prefix.startswith(each.rstrip("/")) or each.startswith(prefix) for each in others)
            found += [drop] if drop.format["TYPE"] in READABLE and not supplied and drop.root != "@~" else []
        return found

    def _names(self, location: Location, context: Context) -> tuple[Name, str]:
        if location.stage:
            return location.stage.name, f"@{location.stage.name}"
        for table in self._session.catalog.each(Table):
            if location.store.name == f"%{table.id}":
                schema, _, own = str(table.name).rpartition(".")
                return table.name, f"@{schema}.%{own}"
        root = location.store.name if location.external else "@~"
        return context.resolve((root,)), root

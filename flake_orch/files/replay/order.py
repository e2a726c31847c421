"""The order of replay: as written, except that a statement waits for the objects that it needs."""

from __future__ import annotations

import heapq
from collections import defaultdict, deque

from flake_orch.files.paths import is_migration
from flake_orch.files.reading.entries import Entry, Key
from flake_orch.model import Diagnostic, Stream
from flake_orch.model.names import quote


def ordered(files: list[list[Entry]], diagnostics: list[Diagnostic]) -> list[Entry]:
    return _Order(files, diagnostics).run()


class _Order:
    """The rest of a file waits with its statement, or seed data would arrive in the wrong order.

    A statement waits alone if its object comes later in its own file, if files wait for each other, or if
    the file is a migration, whose place is fixed.
    """

    def __init__(self, files: list[list[Entry]], diagnostics: list[Diagnostic]) -> None:
        self.queues = [deque(file) for file in files]
        self.diagnostics = diagnostics
        self.place = {entry: (f, n) for f, file in enumerate(files) for n, entry in enumerate(file)}
        self.makers: dict[Key, Entry] = {}  # of what has not been made yet
        self.made_in: dict[Key, dict[Entry, Key]] = defaultdict(dict)  # CREATEs to come, the last first
        for entry in reversed(self.place):
            if key := entry.makes:
                self.makers[key] = entry
                for container in key.containers:
                    self.made_in[container][entry] = key
        self.ready = list(range(len(files)))
        self.blocked: dict[int, Key] = {}
        self.files_waiting: dict[Key, list[int]] = defaultdict(list)
        self.waiting: dict[Key, list[Entry]] = defaultdict(list)
        self.done: list[Entry] = []

    def run(self) -> list[Entry]:
        while self.ready or self.blocked:
            if self.ready:
                self.file(heapq.heappop(self.ready))
            else:
                file = min(self.blocked)
                self.waiting[self.blocked.pop(file)].append(self.queues[file].popleft())
                self.file(file)
        circular = [entry for entries in self.waiting.values() for entry in entries]
        return self.done + sorted(circular, key=self.place.__getitem__)

    def file(self, file: int) -> None:
        queue = self.queues[file]
        while queue:
            entry = queue[0]
            key = self.missing(entry)
            if key and self.place[self.makers[key]][0] != file and not _waits_alone(entry):
                self.blocked[file] = key
                self.files_waiting[key].append(file)
                return
            self.attempt(queue.popleft())
            if entry.header.or_replace and entry.key and entry.key.namespace in ("DATABASE", "SCHEMA"):
                self.emptied(entry.key, file)

    def emptied(self, container: Key, file: int) -> None:
        """What was made in it is gone, so the next CREATEs count as the first, and this file's before all."""
        coming = self.made_in.get(container, {})
        later = {key: entry for entry, key in coming.items() if self.place[entry][0] > file}
        self.makers |= {key: entry for key, entry in later.items() if key not in self.makers}
        self.makers |= {key: entry for entry, key in coming.items() if self.place[entry][0] == file}

    def attempt(self, first: Entry) -> None:
        stack = [first]
        while stack:
            entry = stack.pop()
            if key := self.missing(entry):
                self.waiting[key].append(entry)
                self.warn(entry, key)
                continue
            self.done.append(entry)
            key = entry.makes
            for container in key.containers if key else ():
                del self.made_in[container][entry]
            if key and self.makers.pop(key, None):
                if key in self.waiting:
                    stack += sorted(self.waiting.pop(key), key=self.place.__getitem__, reverse=True)
                for file in self.files_waiting.pop(key, ()):
                    if self.blocked.get(file) == key:
                        del self.blocked[file]
                        heapq.heappush(self.ready, file)

    def missing(self, entry: Entry) -> Key | None:
        first = entry.key and self.makers.get(entry.key)
        if first and first is not entry and self.place[first] < self.place[entry]:
            return entry.key  # never overtake the first CREATE of one's own object
        for key in entry.needs:
            if key in self.makers and self.awaits(entry, key):
                return key
        return None

    def awaits(self, entry: Entry, key: Key) -> bool:
        maker = self.makers[key]
        here, there = self.place[entry], self.place[maker]
        if there <= here:
            return there < here
        if len(key.name) < 3 and maker.header.if_clause:  # it is supplied, and that CREATE harms nothing
            return False
        if here[0] != there[0] or entry.declared:
            return True
        # Further down the same file. Some statements that come first are about an earlier deployment.
        replaced = maker.header.or_replace and isinstance(entry.definition, Stream)
        return not (len(key.name) < 3 or replaced or (key == entry.key and entry.header.verb == "ALTER"))

    def warn(self, entry: Entry, key: Key) -> None:
        here, there = self.place[entry], self.place[self.makers[key]]
        if here[0] == there[0] and here < there and not entry.declared:
            name, source = ".".join(map(quote, key.name)), self.makers[key].statement.source
            message = (
                f"{name} is only created further down, at line {source and source.line}. Snowflake would "
                "refuse this statement on a first run; here it waits"
            )
            self.diagnostics.append(
                Diagnostic("forward-reference", "warning", message, entry.statement.source)
            )


def _waits_alone(entry: Entry) -> bool:
    source = entry.statement.source
    return (
        entry.header.verb in ("GRANT", "REVOKE")
        or entry.cursor.at("SUSPEND")  # so that it undoes no RESUME of the file that it waits for
        or bool(source and is_migration(source.file))
    )

"""Follow the statements in order, to learn which objects they leave behind."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import cast

from flake_orch.errors import SqlError
from flake_orch.files.reading.entries import Entry, Key
from flake_orch.files.replay.definitions import Definitions, Overloads
from flake_orch.files.replay.grants import read_transfer
from flake_orch.model import Diagnostic, Name, Statement, Stream, Task
from flake_orch.model.links import check_resumable
from flake_orch.model.names import did_you_mean
from flake_orch.model.project import code_of
from flake_orch.model.transitions import TaskSet, cloned, created
from flake_orch.sql.syntax.streams import alter_stream
from flake_orch.sql.syntax.tasks import alter_task, alters_tags, unknown_parameters

_CONTAINERS = ("DATABASE", "SCHEMA")
_HINTED = 50


@dataclass
class _Contents:
    """An object, and all that is in it if it is a database or schema."""

    tasks: list[Task] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    others: dict[Key, Overloads] = field(default_factory=dict)


class Replay:
    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        self.tasks: dict[Name, Task] = {}
        self.streams: dict[Name, Stream] = {}
        self.definitions = Definitions()
        self.applied: list[Entry] = []
        self.diagnostics = diagnostics
        self.refused: dict[Diagnostic, Statement] = {}
        self._dropped: dict[Key, _Contents] = {}
        self._last_drop: Entry | None = None  # of a task, failing that of a stream
        self._set = TaskSet(self.tasks)

    def apply(self, entry: Entry) -> None:
        tasks, streams, start = len(self.tasks), len(self.streams), entry.cursor.index
        try:
            if key := entry.key:
                if key.namespace == "TASK":
                    self._task(entry, cast(Name, key.name))
                elif entry.header.kind == "STREAM":
                    self._stream(entry, cast(Name, key.name))
                elif not entry.header.temporary:
                    self._other(entry, key)
            elif entry.header.verb == "GRANT":
                with suppress(SqlError):  # no GRANT is deployed, so a faulty one stops nothing
                    self._transfer(entry)
        except SqlError as error:
            fault = Diagnostic(code_of(error), "error", error.message, entry.place(error.offset))
            self.diagnostics.append(fault)
            self.refused[fault] = entry.statement
            return
        finally:
            entry.cursor.index = start  # so that it can be replayed again
        self.applied.append(entry)
        if len(self.tasks) < tasks or (len(self.streams) < streams and not self._last_drop):
            self._last_drop = entry

    def finish(self, spoilt: Collection[str]) -> None:
        """`spoilt` holds the statements that have a fault already, and so may have lost a clause."""
        if (
            (entry := self._last_drop)
            and not self.tasks
            and (entry.header.kind != "STREAM" or not self.streams)
        ):
            opening = " ".join(entry.statement.text.split())[:80]
            message = (
                f"no {'stream' if entry.header.kind == 'STREAM' else 'task'} is left after `{opening}`. "
                "If that is a clean-up script, leave it out with `exclude` in flake-orch.toml"
            )
            self._warn("everything-dropped", message, entry)
        salvaged = {each.statement.name for each in self.applied if spoilt and each.statement.text in spoilt}
        for task in self.tasks.values():
            for key in unknown_parameters(task):
                message = (
                    f"{task.name} sets {key}, which flake-orch does not know: it is deployed as written, "
                    "and has no effect in simulations"
                )
                self.diagnostics.append(Diagnostic("unknown-parameter", "warning", message, task.defined_at))
            try:
                if task.started and task.name not in salvaged:
                    check_resumable(task)
            except SqlError as error:
                self.diagnostics.append(Diagnostic("cannot-resume", "error", error.message, task.defined_at))

    def _warn(self, code: str, message: str, entry: Entry) -> None:
        self.diagnostics.append(Diagnostic(code, "warning", message, entry.statement.source))

    def _task(self, entry: Entry, name: Name) -> None:
        header, cursor, old = entry.header, entry.cursor, self.tasks.get(name)
        if header.verb == "CREATE":
            self._create_task(entry, name, old)
        elif not old:
            self._unknown(entry, name)
        elif header.verb == "DROP":
            self._require_suspended_root(entry, old)
            for before, after in self._set.drop(name):
                self._put_task(after, before)
        elif header.verb == "ALTER":
            action, tags, first = cursor.peek().key, alters_tags(cursor), cursor.index
            new = alter_task(cursor, old)
            if cursor.tokens[first + 1].key == "AS" and action == "MODIFY":
                new = replace(new, body_at=entry.place(cursor.tokens[first + 2].start))
            if not tags:
                self._require_suspended_root(entry, old if new.is_root else new, action == "RESUME")
            self._put_task(new, None if action == "SUSPEND" else old)
        else:  # T-DDL-9
            self._require_suspended_root(entry, old, resuming=True)
            for task in self._set.below(name):
                self._put_task(task.but(started=True))
            if old.is_root and not (old.schedule or old.when):
                self._put_task(old)
                message = f"{name} has no SCHEDULE or WHEN, so this resumes the tasks below it and then fails"
                self._warn("cannot-resume", message, entry)

    def _transfer(self, entry: Entry) -> None:
        """Links and states stay, since no one who hands over a graph means to cut or stop it (T-LINK-3)."""
        if transfer := read_transfer(entry.cursor, entry.statement.context):
            for name in [Name(*transfer.path)] if len(transfer.path) == 3 else self.tasks:
                if name in self.tasks and transfer.covers(name):
                    self.tasks[name] = replace(self.tasks[name], owner=transfer.role)

    def _put_task(self, new: Task, old: Task | None = None) -> None:
        orphaned = old and new.started is False and old.started is not False  # no SUSPEND said so
        self._set.put(new.but(started=None) if orphaned else new)

    def _create_task(self, entry: Entry, name: Name, old: Task | None) -> None:
        header, new = entry.header, entry.definition
        if not isinstance(new, Task):
            new = cloned(self.tasks[self._cloned(entry, self.tasks)], name, entry.statement.context.role)
            new = new.but(defined_at=entry.statement.source)
        new = created(new, old, header.or_alter)
        if old and not (header.or_replace or header.or_alter):
            _check_repeat(entry, replace(old, started=new.started), new)
            return
        if not entry.declared:
            self._require_suspended_root(entry, new)
        self._put_task(new)

    def _require_suspended_root(self, entry: Entry, task: Task, resuming: bool = False) -> None:
        """T-VER-3. The statement counts all the same, since what the files mean is plain."""
        if root := self._set.started_root([task]):
            code, fix = "root-not-suspended", "suspend the root first"
            if resuming:
                code, fix = "root-resumed-first", "resume the children first and the root last"
            message = (
                f"Snowflake refuses this while the root, {root.name}, is started; {fix}. "
                "It is taken here as if it had worked"
            )
            self._warn(code, message, entry)

    def _unknown(self, entry: Entry, name: Name) -> None:
        if entry.header.if_clause or entry.header.verb == "DROP":
            return
        kind = "stream" if entry.header.kind == "STREAM" else "task"
        known = self.streams if kind == "stream" else self.tasks
        few = len(self.diagnostics) < _HINTED  # each hint takes a look at every name
        hint = did_you_mean(name.name, (each.name for each in known)) if few else ""
        message = f"{kind} {name} does not exist at this point{hint}"
        if entry.header.verb == "ALTER" and entry.cursor.peek().key not in ("RESUME", "SUSPEND"):
            raise SqlError(message, 2003)
        self._warn("unknown-object", message, entry)

    def _cloned(self, entry: Entry, known: dict[Name, Task] | dict[Name, Stream]) -> Name:
        entry.cursor.expect("CLONE")
        if (source := entry.statement.context.resolve(entry.cursor.name())) not in known:
            raise SqlError(f"{source} does not exist, so it cannot be cloned", 2003)
        return source

    def _stream(self, entry: Entry, name: Name) -> None:
        header, old, new = entry.header, self.streams.get(name), entry.definition
        if header.verb == "CREATE":
            if not isinstance(new, Stream):
                source = self.streams[self._cloned(entry, self.streams)]
                new = replace(source, name=name, owner=entry.statement.context.role)
                new = replace(new, defined_at=entry.statement.source)
            if old and not (header.or_replace or header.or_alter):
                _check_repeat(entry, old, new)
            else:
                self.streams[name] = new
        elif not old:
            self._unknown(entry, name)
        elif header.verb == "DROP":
            del self.streams[name]
        elif renamed := entry.other("RENAME", "TO"):
            self.streams[Name(*renamed.name)] = replace(self.streams.pop(name), name=Name(*renamed.name))
        else:
            self.streams[name] = alter_stream(entry.cursor, old)

    def _other(self, entry: Entry, key: Key) -> None:
        header = entry.header
        if header.verb == "CREATE":
            if header.kind in _CONTAINERS and header.or_replace:
                self._take(entry, key)
            self.definitions.create(entry, key)
            if header.kind in _CONTAINERS and (source := entry.other("CLONE")):
                found = self._inside(source)
                found.tasks = [replace(task, started=None) for task in found.tasks]
                self._put(found, _moving(source, key))
        elif header.verb == "DROP":
            self._dropped[key] = self._take(entry, key)
        elif header.verb == "UNDROP":
            self._put(self._dropped.pop(key, _Contents()), _moving(key, key))
        elif other := entry.other("RENAME", "TO"):
            self._move([self._take(entry, key)], key, _moving(key, other))
        elif other := entry.other("SWAP", "WITH"):
            self._move(
                [self._take(entry, key), self._take(entry, other)], key, _moving(key, other, swap=True)
            )
        elif header.verb == "ALTER":
            self.definitions.alter(entry, key)

    def _inside(self, key: Key) -> _Contents:
        if key.namespace not in _CONTAINERS:
            return _Contents()
        size = len(key.name)
        return _Contents(
            [each for name, each in self.tasks.items() if name[:size] == key.name],
            [each for name, each in self.streams.items() if name[:size] == key.name],
            {inner: each for inner, each in self.definitions.objects.items() if key in inner.containers},
        )

    def _take(self, entry: Entry, key: Key) -> _Contents:
        found = self._inside(key)
        for task in found.tasks:
            del self.tasks[task.name]
        for stream in found.streams:
            del self.streams[stream.name]
        for inner in found.others:
            del self.definitions.objects[inner]
        found.others[key] = self.definitions.drop(entry, key)
        return found

    def _move(self, moved: list[_Contents], key: Key, new: Rename) -> None:
        if key.namespace in (
            *_CONTAINERS,
            "RELATION",
            "STAGE",
        ):  # S-SRC-2, S-SRC-3: a stream follows its source
            for name, stream in self.streams.items():
                self.streams[name] = replace(stream, source=Name(*new(stream.source)))
        for contents in moved:
            self._put(contents, new)

    def _put(self, contents: _Contents, new: Rename) -> None:
        for task in contents.tasks:
            name, *after = (Name(*new(each)) for each in (task.name, *task.after))
            finalizes = task.finalizes and Name(*new(task.finalizes))
            self._put_task(replace(task, name=name, after=tuple(after), finalizes=finalizes))
        for stream in contents.streams:
            name = Name(*new(stream.name))
            self.streams[name] = replace(stream, name=name, source=Name(*new(stream.source)))
        for key, overloads in contents.others.items():
            self.definitions.put(key._replace(name=new(key.name)), overloads)


Rename = Callable[[tuple[str, ...]], tuple[str, ...]]


def _moving(old: Key, new: Key, swap: bool = False) -> Rename:
    size = len(old.name)
    moves = {old.name: new.name} | ({new.name: old.name} if swap else {})

    def rename(name: tuple[str, ...]) -> tuple[str, ...]:
        moved = (*moves.get(name[:size], name[:size]), *name[size:])
        return Name(*moved) if len(moved) == 3 else moved

    return rename


def _check_repeat(entry: Entry, old: Task | Stream, new: Task | Stream) -> None:
    if old != new and not entry.header.if_clause:
        raise SqlError(
            f"{old.name} is already defined, differently, at {old.defined_at}; use OR REPLACE", 2002
        )

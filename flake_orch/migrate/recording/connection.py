"""A connection that sends nothing, and tells the path that is being run what it was given."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

from flake_orch.migrate.flows.bodies import bound, statements, stream_condition
from flake_orch.migrate.flows.flow import FlowStep, context_of
from flake_orch.migrate.flows.transactions import COMMIT, ROLLBACK, Statement, Transactions
from flake_orch.migrate.recording.paths import Path, Send
from flake_orch.migrate.recording.values import RESULT, ROW_COUNT, Count, Data, Fact, Rows, failure
from flake_orch.model import Context
from flake_orch.sql.syntax.header import DML_VERBS, Header
from flake_orch.sql.syntax.tokens import tokenize
from flake_orch.usercode.marks import Mark, settled
from flake_orch.usercode.sandbox import refuse
from flake_orch.usercode.stand_ins import LoadContext, Unset

_MOST_EVENTS = 1000


@dataclass
class Run:
    """What the sessions of one call share."""

    path: Path
    has_data: bool | None  # the answer to an opening question about streams; None to treat it as any query
    wait: Callable[[], object]  # for a statement to end
    names: set[str] = field(default_factory=set)  # those in the user's code that has run
    libraries: set[str] = field(default_factory=set)
    conditions: list[str] = field(default_factory=list)  # the questions about streams
    settings: tuple[Context, dict[str, Any]] | None = None  # of the first session to send anything
    last: Connection | None = None  # the session that sent the last statement
    moved: bool = False  # whether that session has changed its own settings
    temporary: dict[str, Connection] = field(default_factory=dict)  # each such object's session, by name
    sent: Counter[str] = field(default_factory=Counter)
    failures: list[BaseException] = field(default_factory=list)
    tripped: bool = False  # over a None that stood for a missing row or a NULL


runs: list[Run] = []


@lru_cache(maxsize=4096)
def _read(sql: str) -> tuple[list[Statement], str | None]:
    return statements(FlowStep("", sql=[sql])), stream_condition(sql)


class Connection:
    def __init__(self, **settings: Any) -> None:
        # What a connection or the environment would have said is left to `--database` and its like.
        unset = [key for key in Context._fields if isinstance(settings.get(key), Unset)]
        for key in unset:
            LoadContext.current.notes[key, f"{Mark.read(settings[key]).label} is taken to be unset"] = None
        context = context_of({key: value for key, value in settings.items() if key not in unset})
        parameters = {key.upper(): value for key, value in (settings.get("session_parameters") or {}).items()}
        parameters |= {"TIMEZONE": settings["timezone"]} if settings.get("timezone") else {}
        commits = parameters.pop("AUTOCOMMIT", settings.get("autocommit"))
        self.settings, self.transactions = (
            (context, parameters),
            Transactions(str(commits).upper() != "FALSE"),
        )
        self._cut_short = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not (error or self.transactions.autocommit):
            self.commit()
        self.close()

    def __getattr__(self, name: str) -> Any:
        return refuse(f"the connector's {name}")

    def autocommit(self, on: bool) -> None:
        self.commit()
        self.transactions.autocommit = on

    def cursor(self, *_: object, **__: object) -> Cursor:
        return Cursor(self)

    def execute_string(self, sql_text: str, **_: object) -> list[Cursor]:
        return [self.cursor().execute(text) for _, text in _read(settled(str(sql_text)))[0]]

    def is_closed(self) -> bool:
        return False

    def commit(self) -> None:
        self._go_on()
        _control(self.transactions.end(COMMIT))

    def rollback(self) -> None:
        self._cut_short = False
        _control(self.transactions.end(ROLLBACK))

    close = rollback

    def _go_on(self) -> None:
        if self._cut_short:
            refuse("two sessions at once, one with a transaction open, where a task has one")

    def send(self, texts: Iterable[str], then_commits: bool = False) -> Iterator[Any]:
        """Gives the result of each statement."""
        run = runs[-1]
        read = [_read(run.path.latest(settled(each))) for each in texts]
        found = [each for parts, _ in read for each in parts]
        self._enter(run, [header.verb for header, _ in found[:1]] == ["USE"])
        if run.has_data is not None and not run.sent and len(read) == 1 and (condition := read[0][1]):
            run.conditions.append(condition)
            if len(run.conditions) > _MOST_EVENTS:
                refuse("to wait for a stream")
            yield [(run.has_data,)]
            return
        for each in self.transactions.explicit(found, then_commits):
            if isinstance(each, str):
                _control([each])
                continue
            header, sql = each
            run.sent[sql] += 1
            run.moved |= header.verb == "USE" or header.kind == "SESSION"
            self._keep_apart(run, header, sql)
            if len(run.path.events) > _MOST_EVENTS:
                refuse(f"more than {_MOST_EVENTS} statements")
            send = Send(sql, f"{hashlib.sha256(sql.encode()).hexdigest()[:12]}.{run.sent[sql]}")
            run.wait()
            if run.path.turns_at(send):
                run.failures.append(failure(not run.names.isdisjoint({"ProgrammingError", "IntegrityError"})))
                raise run.failures[-1]
            yield Rows(send, header.verb)

    def _keep_apart(self, run: Run, header: Header, sql: str) -> None:
        """In a task's one session, a temporary object would outlive the session that made it."""
        name = header.name[-1] if header.name else ""
        if header.temporary and (header.or_replace or name not in run.temporary):
            run.temporary[name] = self
        if others := {each for each, session in run.temporary.items() if session is not self}:
            for each in sorted(others.intersection(token.key.strip('"') for token in tokenize(sql))):
                refuse(f"the name {each}, which is a temporary object's in another session; a task has one")
        if header.verb == "DROP":
            run.temporary.pop(name, None)

    def _enter(self, run: Run, moves: bool) -> None:
        """A task has one session, so the settings of the first statement stand."""
        self._go_on()
        run.settings = run.settings if run.sent else self.settings
        if run.settings != self.settings or (run.moved and run.last is not self and not moves):
            refuse("sessions with different settings, where a task has one")
        if run.last and run.last is not self and run.last.transactions.open:
            run.last.rollback()
            run.last._cut_short = True
        run.last = self


def _control(texts: list[str]) -> None:
    runs[-1].path.events += map(Send, texts)


class Cursor:
    """Closing it leaves the session's transaction open."""

    def __init__(self, connection: Connection, rows: Any = None) -> None:
        self.connection, self._rows, self._fetched = connection, rows, 0
        self.sfqid, self.description = Data("the id of a query"), Data(RESULT, "description")

    def __getattr__(self, name: str) -> Any:
        return refuse(RESULT if name.startswith("fetch") else f"the connector's {name}")

    def __enter__(self) -> Self:
        return self

    def close(self, *_: object) -> None:
        pass

    __exit__ = close

    def execute(self, command: str, params: Any = None, timeout: object = None, **_: object) -> Self:
        if timeout:
            refuse("a timeout for one statement, where a task has one for all")
        self._rows, self._fetched = [None, *self.connection.send([bound(str(command), params)])][-1], 0
        return self

    def executemany(self, command: str, seqparams: Any, **_: object) -> Self:
        """The connector makes one statement of an INSERT's rows."""
        transactions, texts = self.connection.transactions, [bound(str(command), each) for each in seqparams]
        inserts = len(texts) > 1 and _read(settled(texts[0]))[0][0][0].verb == "INSERT"
        atomic = inserts and transactions.autocommit and not transactions.open
        try:
            list(self.connection.send(["BEGIN", *texts, COMMIT] if atomic else texts))
        finally:
            _control(transactions.end(ROLLBACK) if atomic else [])
        self._rows = None
        return self

    @property
    def rowcount(self) -> Data:
        if isinstance(self._rows, Rows) and self._rows._verb in DML_VERBS - {"TRUNCATE"}:
            return Count(str(Fact(self._rows._which, "INTEGER", ROW_COUNT)))
        return Data(RESULT, f"{getattr(self._rows, '_which', '')} rowcount")

    def fetchall(self) -> Any:
        return Data(RESULT, f"rest {self._fetched}") if self._fetched or self._rows is None else self._rows

    def fetchone(self) -> Any:
        rows, self._fetched = self.fetchall(), self._fetched + 1
        return rows[0] if self._fetched < 3 and rows else None

    def fetchmany(self, size: int = 1) -> Any:
        rows, self._fetched = self.fetchall(), self._fetched + 1
        return rows[:size] if self._fetched < 3 else []

    @property
    def __iter__(self) -> Any:
        return self.fetchall().__iter__


class Session:
    """Snowpark's, for `sql(...).collect()`."""

    def __init__(self, connection: Connection) -> None:
        self.connection, self.close = connection, connection.close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        return refuse(f"Snowpark's {name}")

    def sql(self, query: str, params: Any = None) -> Session:
        frame = Session(self.connection)
        frame.collect = lambda: self.connection.cursor().execute(query, params).fetchall()  # type: ignore[attr-defined]
        return frame

"""The connector's cursor."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from flake_orch.emulator.clients.connection.binding import Params, interpolate, interpolate_rows, positional
from flake_orch.emulator.clients.connection.errors import CURSOR_CLOSED, connector_error
from flake_orch.emulator.clients.submission import Binds, Submission
from flake_orch.emulator.core.query import Query
from flake_orch.emulator.core.result import Field, Result
from flake_orch.emulator.sessions.engine import Engine
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError
from flake_orch.model import Value

_TYPE_CODES = """NUMBER FLOAT VARCHAR DATE TIMESTAMP VARIANT TIMESTAMP_LTZ TIMESTAMP_TZ TIMESTAMP_NTZ OBJECT
ARRAY BINARY TIME BOOLEAN""".split()  # noqa: SIM905


class ResultMetadata(NamedTuple):
    name: str
    type_code: int
    display_size: int | None
    internal_size: int | None
    precision: int | None
    scale: int | None
    is_nullable: bool

    @classmethod
    @lru_cache(maxsize=4096)
    def of(cls, field: Field) -> ResultMetadata:
        name, size, scale = field.type[:3]
        length = size if name in ("VARCHAR", "BINARY") else None
        precision, scale = (0, size) if name.startswith("TIME") else (None if length else size, scale)
        return cls(field.name, _TYPE_CODES.index(name), None, length, precision, scale, True)


class Owner(Protocol):
    """What a cursor needs of its connection."""

    engine: Engine
    session: Session
    is_pyformat: bool
    arrow_number_to_decimal: bool

    def is_closed(self) -> bool: ...

    def get_query_status_throw_if_error(self, sf_qid: str) -> object: ...


class Cursor:
    def __init__(self, connection: Owner) -> None:
        self.connection = connection
        self.arraysize = 1
        self.rowcount: int | None = None
        self.sfqid: str | None = None
        self.query: str | None = None
        self._closed = False
        self._fields: list[Field] | None = None
        self._rows: Iterator[Any] = iter(())
        self._sets: deque[Query[Session]] = deque()  # the later results of a multi-statement request
        self._awaited: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> bool:
        was_open, self._closed = not self._closed, True
        self._reset()
        return was_open

    def is_closed(self) -> bool:
        return self._closed or self.connection.is_closed()

    @property
    def description(self) -> list[ResultMetadata] | None:
        return None if self._fields is None else list(map(ResultMetadata.of, self._fields))

    # Running

    def execute(self, command: str, params: Params | None = None, **options: Any) -> Self:
        """Takes the connector's `timeout`, `num_statements`, `file_stream` and statement parameters."""
        try:
            if params is None:
                return self._send(command, [], **options)
            if self.connection.is_pyformat:
                return self._send(interpolate(command, params), [], **options)
            return self._send(command, [positional(params)], **options)
        except SqlError as error:
            raise connector_error(error, self.sfqid, self.query) from None

    def executemany(self, command: str, seqparams: Iterable[Params], **options: Any) -> Self:
        rows = list(seqparams)
        if rows and command.lstrip()[:6].upper() == "INSERT":
            try:
                if self.connection.is_pyformat:
                    return self._send(interpolate_rows(command, rows), [], **options)
                return self._send(command, list(map(positional, rows)), **options)
            except SqlError as error:
                raise connector_error(error, self.sfqid, self.query) from None
        self.rowcount = sum(self.execute(command, params, **options).rowcount or 0 for params in rows)
        return self

    def execute_async(self, command: str, params: Params | None = None, **options: Any) -> dict[str, Any]:
        return {"queryId": self.execute(command, params, _exec_async=True, **options).sfqid}

    def describe(self, command: str, params: Params | None = None, **options: Any) -> list[ResultMetadata]:
        return self.execute(command, params, _describe_only=True, **options).description or []

    def abort_query(self, qid: str) -> bool:
        if job := self.connection.engine.jobs.find_job(qid):
            self.connection.engine.cancel(job)
        return job is not None

    def get_results_from_sfqid(self, sfqid: str) -> None:
        """The first fetch waits for the query to end."""
        self.connection.get_query_status_throw_if_error(sfqid)
        self._reset()
        self.sfqid = self._awaited = sfqid

    def query_result(self, qid: str) -> Self:
        self.get_results_from_sfqid(qid)
        self._await()
        return self

    def _send(
        self,
        text: str,
        binds: list[Binds],
        *,
        timeout: float | None = None,
        num_statements: int | None = None,
        file_stream: Any = None,
        statement_parameters: Mapping[str, Value] | None = None,
        _statement_params: Mapping[str, Value] | None = None,  # its name in connector 4
        _exec_async: bool = False,
        _describe_only: bool = False,
    ) -> Self:
        self._reset()
        self.sfqid, self.query = None, text
        if self.is_closed():
            raise SqlError("Cursor is closed in execute.", CURSOR_CLOSED, "08003")
        parameters = dict(statement_parameters or _statement_params or {})
        if num_statements is not None:
            parameters["MULTI_STATEMENT_COUNT"] = num_statements
        session = self.connection.session
        job = Submission(text, binds, parameters, _describe_only, Path(), file_stream).job(session, timeout)
        self.sfqid = job.query.id
        if _exec_async:
            self.connection.engine.submit(job)
        else:
            self.connection.engine.complete(job)
            self._show(job.query)
        return self

    # Results

    def _reset(self) -> None:
        self._fields = self.rowcount = self._awaited = None
        self._rows = iter(())
        self._sets.clear()

    def _show(self, query: Query[Session]) -> None:
        result = query.outcome()
        if query.children:
            self._sets.extend(query.children)
            self.nextset()
        else:
            self.sfqid, self.rowcount, self._fields = query.id, result.rowcount, list(result.fields)
            self._rows = self._shaped(result)

    def _shaped(self, result: Result) -> Iterator[Any]:
        return iter(result.rows)

    def _await(self) -> Iterator[Any]:
        if query_id := self._awaited:
            self._awaited, engine = None, self.connection.engine
            if job := engine.jobs.find_job(query_id):
                job.done.wait()
            try:
                self._show(engine.jobs.find_query(query_id))
            except SqlError as error:
                raise connector_error(error, query_id) from None
        return self._rows

    def nextset(self) -> Self | None:
        self._await()
        if not self._sets:
            return None
        self._show(self._sets.popleft())
        return self

    def __iter__(self) -> Iterator[Any]:
        return self._await()

    def fetchone(self) -> Any:
        return next(self._await(), None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return list(islice(self._await(), self.arraysize if size is None else size))

    def fetchall(self) -> list[Any]:
        return list(self._await())

    def _arrow(self, decimals: bool) -> Any:
        import pyarrow as pa

        rows = [tuple(row.values()) if isinstance(row, dict) else row for row in self._await()]
        fields, arrays = self._fields or [], []
        for index, field in enumerate(fields):
            values = [row[index] for row in rows]
            if field.type.name != "NUMBER":
                arrays.append(pa.array(values))
            elif not field.type.scale and all(abs(value or 0) < 2**63 for value in values):
                arrays.append(pa.array(values, pa.int64()))
            elif field.type.scale and not decimals:
                arrays.append(pa.array([None if v is None else float(v) for v in values], pa.float64()))
            else:
                arrays.append(pa.array(values, pa.decimal128(38, field.type.scale or 0)))
        return pa.table(arrays, names=[field.name for field in fields])

    def fetch_arrow_all(self, force_return_table: bool = False) -> Any:
        table = self._arrow(self.connection.arrow_number_to_decimal)
        return table if table.num_rows or force_return_table else None

    def fetch_arrow_batches(self) -> Iterator[Any]:
        table = self.fetch_arrow_all()
        return iter([] if table is None else [table])

    def fetch_pandas_all(self, **options: Any) -> Any:
        return self.fetch_arrow_all(force_return_table=True).to_pandas(**options)

    def fetch_pandas_batches(self, **options: Any) -> Iterator[Any]:
        return (table.to_pandas(**options) for table in self.fetch_arrow_batches())


class DictCursor(Cursor):
    def _shaped(self, result: Result) -> Iterator[Any]:
        names = [field.name for field in result.fields]
        return (dict(zip(names, row, strict=True)) for row in result.rows)

"""COPY INTO a table."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.job import overridden
from flake_orch.emulator.core.result import Field, Result, Row, StatementType, status
from flake_orch.emulator.objects.common.listing import columns
from flake_orch.emulator.objects.stages.files import StagedFile
from flake_orch.emulator.objects.stages.formats.records import Record
from flake_orch.emulator.objects.stages.loading import history
from flake_orch.emulator.objects.stages.loading.copy import ACCESS, Load
from flake_orch.emulator.objects.stages.loading.history import (
    LOAD_FAILED,
    LOADED,
    PARTIALLY_LOADED,
    Attempt,
    Fault,
)
from flake_orch.emulator.objects.stages.loading.infer import evolve
from flake_orch.emulator.objects.stages.loading.mapping import Mapping
from flake_orch.emulator.objects.stages.loading.scan import placed
from flake_orch.emulator.objects.stages.locations import locate
from flake_orch.emulator.objects.stages.options import Options, checked, invalid, refuse
from flake_orch.emulator.objects.stages.stage import Pipe
from flake_orch.emulator.sessions.functions import table_function
from flake_orch.emulator.sessions.session import Read, Session
from flake_orch.emulator.storage.tables import Table
from flake_orch.errors import SqlError, Unsupported

_DEFAULTS: Options = {
    **ACCESS,
    **dict.fromkeys(
        ("PURGE", "FORCE", "RETURN_FAILED_ONLY", "TRUNCATECOLUMNS", "LOAD_UNCERTAIN_FILES"), False
    ),
    "FILES": [],
    "PATTERN": "",
    "FILE_FORMAT": None,
    "ON_ERROR": "ABORT_STATEMENT",
    "SIZE_LIMIT": 10**18,
    "MATCH_BY_COLUMN_NAME": "NONE",
    "INCLUDE_METADATA": {},
    "ENFORCE_LENGTH": True,
    "VALIDATION_MODE": "",
    "LOAD_MODE": "FULL_INGEST",
}
_KEPT_LOADS = 100
_ON_ERROR = re.compile(r"CONTINUE|ABORT_STATEMENT|SKIP_FILE(?:_(\d{1,9})(%?))?")
_COLUMNS = columns(
    """file status rows_parsed:int rows_loaded:int error_limit:int errors_seen:int first_error
    first_error_line:int first_error_character:int first_error_column_name"""
)
ERROR_COLUMNS = columns(
    """ERROR FILE LINE:int CHARACTER:int BYTE_OFFSET:int CATEGORY CODE:int SQL_STATE COLUMN_NAME
    ROW_NUMBER:int ROW_START_LINE:int REJECTED_RECORD"""
)


class Loader:
    """Making one checks the statement, and reads no file."""

    def __init__(self, session: Session, load: Load, pipe: Pipe | None = None) -> None:
        self.session, self._pipe, self.transforms = session, pipe, bool(load.query)
        self.table = session.get(Table, load.table)
        self.location = location = locate(session, load.location)
        inherited = location.stage.options.get("COPY_OPTIONS", {}) if location.stage else {}
        inherited = {key: value for key, value in inherited.items() if key in _DEFAULTS}
        given = checked(inherited | load.options, _DEFAULTS)
        options: Options = {**_DEFAULTS, "ON_ERROR": "SKIP_FILE" if pipe else "ABORT_STATEMENT", **given}
        self.options = options
        refuse(options, _DEFAULTS, "LOAD_MODE")
        if options["VALIDATION_MODE"].upper() != "RETURN_ERRORS":
            refuse(options, _DEFAULTS, "VALIDATION_MODE")
        if not (on_error := _ON_ERROR.fullmatch(options["ON_ERROR"].upper())):
            raise invalid("ON_ERROR", options["ON_ERROR"])
        self._on_error = on_error
        form = location.format(session, options["FILE_FORMAT"], session.context)
        self._formats = {
            f"{kind}_INPUT_FORMAT": form[f"{kind}_FORMAT"]
            for kind in ("DATE", "TIME", "TIMESTAMP", "BINARY")
            if form.get(f"{kind}_FORMAT", "AUTO").upper() != "AUTO"
        }
        self._form, self._map = form, partial(Mapping, session, self.table, load, form, options)
        with overridden(session.parameters, self._formats):
            self._mapping = self._map()

    def run(self) -> Result:
        options, location = self.options, self.location.readable()
        named = location.named(options["FILES"], required=self._on_error[0] == "ABORT_STATEMENT")
        files = named if options["FILES"] else location.files(options["PATTERN"])
        if not options["FORCE"]:
            now = self.session.clock.now
            files = history.unloaded(self.table, location, files, now, options["LOAD_UNCERTAIN_FILES"])
        if options["VALIDATION_MODE"]:
            return Result(ERROR_COLUMNS, self.validate(files))
        if not (files := list(_up_to(files, options["SIZE_LIMIT"]))):
            self.session.service(Loads).add(self, [])
            return status("Copy executed with 0 files processed.")
        attempts = self.load(files)
        self.session.service(Loads).add(self, [file for file, attempt in attempts.items() if attempt.errors])
        rows = [
            (location.listed(file.key), a.status, a.parsed, a.loaded, a.error_limit, a.errors, *a.first_error)
            for file, a in attempts.items()
            if a.errors or not options["RETURN_FAILED_ONLY"]
        ]
        return Result(_COLUMNS, rows, StatementType.COPY)

    def load(self, files: Sequence[StagedFile]) -> dict[StagedFile, Attempt]:
        """One insert for all the files, so that an abort leaves nothing."""
        session = self.session
        with session.writing() as read, overridden(session.parameters, self._formats):
            assert read.transaction
            self._evolve(files)
            attempts = self._insert_lines(read, files) or self._insert(
                read, {file: self._read(file) for file in files}
            )
            for file, attempt in attempts.items():
                history.remember(read.transaction, self.table, self.location, file.key, attempt)
            if self.options["PURGE"]:
                read.transaction.on_end.append(lambda committed: self._purge(attempts) if committed else None)
        return attempts

    def _evolve(self, files: Sequence[StagedFile]) -> None:
        match = self.options["MATCH_BY_COLUMN_NAME"].upper()
        if match != "NONE" and self.table.parameters.get("ENABLE_SCHEMA_EVOLUTION"):
            if self._form.get("ERROR_ON_COLUMN_COUNT_MISMATCH"):
                raise errors.compilation(
                    "Schema evolution from CSV needs ERROR_ON_COLUMN_COUNT_MISMATCH = FALSE."
                )
            evolve(self.session, self.table, files, self._form, match == "CASE_INSENSITIVE")
            self._mapping = self._map()

    def _insert_lines(self, read: Read, files: Sequence[StagedFile]) -> dict[StagedFile, Attempt]:
        try:
            counts = self._mapping.insert_lines(read, files) or []
        except errors.Aborted:
            raise
        except SqlError:
            return {}
        return {file: self._attempt(file, count, 0, None) for file, count in zip(files, counts, strict=False)}

    def _insert(
        self, read: Read, files: dict[StagedFile, tuple[list[Record], list[Row]]]
    ) -> dict[StagedFile, Attempt]:
        """Most loads are clean, so faults are looked for only once the insert has failed."""
        if not any(record.error for records, _ in files.values() for record in records):
            try:
                self._mapping.insert(read, [row for _, rows in files.values() for row in rows])
                return {file: self._attempt(file, len(rows), 0, None) for file, (_, rows) in files.items()}
            except (errors.Aborted, Unsupported):
                raise
            except SqlError:
                pass
        attempts, good = {}, []
        for file, (records, rows) in files.items():
            faults = dict(islice(self._faults(read, records, rows, 0, len(rows)), self._limit(len(rows))))
            first = None
            for index, error in islice(faults.items(), 1):
                first = Fault(error, records[index].line, self._column(read, records[index], rows[index]))
                if self._on_error[0] == "ABORT_STATEMENT":
                    place = f"\n  Row {index + 1}" + (f", column {first.column}" if first.column else "")
                    raise placed(error, file, records[index], place)
            attempts[file] = self._attempt(file, len(rows), len(faults), first)
            if attempts[file].loaded:
                good += [row for index, row in enumerate(rows) if index not in faults]
        self._mapping.insert(read, good)
        return attempts

    def _limit(self, rows: int) -> int:
        """How many bad rows fail a file."""
        mode, number, percent = self._on_error.group(0, 1, 2)
        return max(
            1, rows if mode == "CONTINUE" else rows * int(number) // 100 + 1 if percent else int(number or 1)
        )

    def _attempt(self, file: StagedFile, rows: int, faults: int, first: Fault | None) -> Attempt:
        limit, location = self._limit(rows), self.location
        outcome = LOADED if not faults else LOAD_FAILED if faults >= min(limit, rows) else PARTIALLY_LOADED
        return Attempt(
            name=location.relative(file),
            folder=location.listed(location.root),
            md5=file.md5,
            size=file.size,
            time=self.session.clock.now,
            status=outcome,
            parsed=rows,
            loaded=0 if outcome == LOAD_FAILED else rows - faults,
            error_limit=limit,
            errors=faults,
            first=first,
            pipe=self._pipe,
        )

    def _purge(self, attempts: dict[StagedFile, Attempt]) -> None:
        store = self.location.store
        for file, attempt in attempts.items():
            if attempt.status != LOAD_FAILED and store.files.get(file.key) is file:
                store.remove(file.key)

    def _read(self, file: StagedFile) -> tuple[list[Record], list[Row]]:
        self.session.jobs.job.checkpoint()
        records = self._mapping.records(file)
        return records, self._mapping.scan.rows(file, enumerate(records, 1))

    def _faults(
        self, read: Read, records: list[Record], rows: list[Row], start: int, end: int
    ) -> Iterator[tuple[int, SqlError]]:
        """The bad rows in order. DuckDB names none, so they are found by halving."""
        self.session.jobs.job.checkpoint()
        unreadable = next((each.error for each in records[start:end] if each.error), None)
        if start < end and (error := unreadable or self._mapping.failure(read, rows[start:end])):
            if end - start == 1:
                yield start, error
            else:
                middle = (start + end) // 2
                yield from self._faults(read, records, rows, start, middle)
                yield from self._faults(read, records, rows, middle, end)

    def _column(self, read: Read, record: Record, row: Row) -> str | None:
        for position, column in enumerate([] if record.error else self._mapping.columns, 1):
            if self._mapping.failure(read, [row], [column]):
                return f'"{self.table.name.name}"["{column.name}":{position}]'
        return None

    def validate(self, files: Sequence[StagedFile]) -> list[Row]:
        with overridden(self.session.parameters, self._formats):
            return [row for file in files for row in self._validate(file)]

    def _validate(self, file: StagedFile) -> Iterator[Row]:
        read, (records, rows) = self.session.reading(), self._read(file)
        for index, error in self._faults(read, records, rows, 0, len(rows)):
            record = records[index]
            where = (file.key, record.line, None, None, "parsing" if record.error else "conversion")
            what = (
                error.errno,
                error.sqlstate,
                self._column(read, record, rows[index]),
                index + 1,
                record.line,
            )
            yield error.message, *where, *what, ",".join(str(each or "") for each in record.values)


class Loads(OrderedDict[str, tuple[Loader, list[StagedFile]]]):
    """The latest COPY statements by query id, each with its files that had errors."""

    def add(self, loader: Loader, faulty: list[StagedFile]) -> None:
        jobs = loader.session.jobs
        self[(jobs.innermost(loader.session) or jobs.job.query).id] = (loader, faulty)
        if len(self) > _KEPT_LOADS:
            self.popitem(last=False)


@table_function("VALIDATE", ERROR_COLUMNS)
def validate(session: Session, table_name: str, job_id: str) -> tuple[Sequence[Field], Sequence[Row]]:
    table, loads = session.get(Table, table_name), session.service(Loads)
    own = (each for each in reversed(loads.values()) if each[0].session is session)
    loader, files = next(own, (None, [])) if job_id.lower() == "_last" else loads.get(job_id, (None, []))
    if not loader or loader.table is not table or loader.transforms:
        detail = "Invalid argument [We couldn't find a copy for this table, without a transformation]"
        raise errors.compilation(f"{detail} for table function.", 2018, "22023")
    return ERROR_COLUMNS, loader.validate(files)


def _up_to(files: Sequence[StagedFile], size: int) -> Iterator[StagedFile]:
    """SIZE_LIMIT stops the load after the file that exceeds it."""
    for file in files:
        yield file
        if (size := size - file.size) < 0:
            return

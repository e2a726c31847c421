"""Staged files as rows, for COPY and for queries."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from typing import Any

from sqlglot import exp

from flake_orch.emulator.core import errors, variant
from flake_orch.emulator.core.result import Field, Row
from flake_orch.emulator.core.types import TIMESTAMP_NTZ, VARCHAR, VARIANT
from flake_orch.emulator.objects.common.listing import columns
from flake_orch.emulator.objects.stages.directory import directory_of
from flake_orch.emulator.objects.stages.files import StagedFile
from flake_orch.emulator.objects.stages.formats.compression import decompress
from flake_orch.emulator.objects.stages.formats.delimited import Dialect
from flake_orch.emulator.objects.stages.formats.documents import STAND_IN, read_json, read_parquet, read_xml
from flake_orch.emulator.objects.stages.formats.file_format import DEFAULTS
from flake_orch.emulator.objects.stages.formats.records import Record, decode
from flake_orch.emulator.objects.stages.loading.intake import MAX_RECORDS, Intake
from flake_orch.emulator.objects.stages.locations import locate
from flake_orch.emulator.objects.stages.options import Options, refuse
from flake_orch.emulator.query.relations import Relation, resolver
from flake_orch.emulator.sessions.functions import instant
from flake_orch.emulator.sessions.session import Session
from flake_orch.emulator.storage.duck import literal, rows_sql
from flake_orch.errors import SqlError, Unsupported
from flake_orch.model import Context

METADATA = [
    *columns("METADATA$FILENAME METADATA$FILE_ROW_NUMBER:int METADATA$FILE_CONTENT_KEY"),
    Field("METADATA$FILE_LAST_MODIFIED", TIMESTAMP_NTZ),
    *columns("METADATA$START_SCAN_TIME:time"),
]


def read_records(file: StagedFile, options: Options, intake: Intake | None = None) -> list[Record]:
    """A file that cannot be read at all is one record with an error."""
    kind, count = options["TYPE"], partial((intake or Intake()).add, file.key)
    if kind not in ("CSV", "JSON", "XML", "PARQUET"):
        if not (data := file.read()).startswith(STAND_IN):
            raise Unsupported(f"reading {kind} files")
        return list(read_json(data.removeprefix(STAND_IN).decode(), DEFAULTS["JSON"]))
    dialect = Dialect(options) if kind == "CSV" else None
    refuse(options, DEFAULTS["JSON"], "ENABLE_OCTAL")
    try:
        data = decompress(file.read(), "AUTO" if kind == "PARQUET" else options["COMPRESSION"], file.key)
        if kind == "PARQUET":
            return list(read_parquet(data, options, count))
        text = decode(data, options)
        # Delimiters are counted first, so that a refusal is quick.
        ends, comma = (dialect.newline, dialect.comma) if dialect else ("\n{", ",")
        expected = text.count(ends) if ends else 1
        count(len(data), expected, text.count(comma) if comma else 0)
        found = dialect.read(text) if dialect else (read_xml if kind == "XML" else read_json)(text, options)
        records = list(islice(found, MAX_RECORDS + 1))
        count(records=len(records) - expected)
        return records
    except SqlError as error:
        if error.sqlstate == "22023" or isinstance(error, Unsupported):  # the fault is not the file's
            raise
        return [Record(1, [], error)]


def placed(error: SqlError, file: StagedFile, record: Record, more: str = "") -> SqlError:
    return SqlError(
        f"{error.message}\n  File '{file.key}', line {record.line}{more}", error.errno, error.sqlstate
    )


class Scan:
    """The shape of the rows: `$1` to `$width`, and the metadata columns that a query names."""

    def __init__(self, options: Options, width: int, query: exp.Expr, now: float) -> None:
        self._variants = options["TYPE"] != "CSV"
        self.width, self._now = max(width, 1), instant(now)
        named = {each.name for each in query.find_all(exp.Column)}
        self._metadata = [index for index, field in enumerate(METADATA) if field.name in named]
        self.fields = [Field(f"${n + 1}", VARIANT if self._variants else VARCHAR) for n in range(self.width)]
        self.fields += [METADATA[index] for index in self._metadata]

    def rows(self, file: StagedFile, records: Iterable[tuple[int, Record]]) -> list[Row]:
        """Records come with their numbers in the file."""
        width, rows = self.width, []
        metadata = self._metadata_of(file)
        for metadata[1], record in records:
            values: list[Any] = record.values[:width]
            if self._variants:  # storage would take a string for JSON text
                values = [variant.dumps(each) if isinstance(each, str) else each for each in values]
            rows.append((*values, *[None] * (width - len(values)), *[metadata[n] for n in self._metadata]))
        return rows

    def relation(self, rows: Callable[[], str]) -> Relation:
        return Relation(self.fields, lambda _: rows(), cacheable=False, open_ended=True)

    def metadata_sql(self, file: StagedFile) -> list[str]:
        """In a query whose rows have their `number`."""
        values = self._metadata_of(file)
        return [
            "CAST(number AS DECIMAL(38, 0))" if n == 1 else literal(values[n], METADATA[n].type)
            for n in self._metadata
        ]

    def _metadata_of(self, file: StagedFile) -> list[Any]:
        modified = instant(file.modified)
        return [file.key, 0, file.md5, modified and modified.replace(tzinfo=None), self._now]


@resolver
def _resolve(session: Session, node: exp.Table, context: Context) -> Relation | None:
    if isinstance(node.this, exp.DirectoryStage):
        if not (stage := locate(session, node.this.name, context).stage):
            raise errors.compilation("DIRECTORY needs a named stage.")
        table = directory_of(stage)
        return Relation(table.fields, lambda read: read.rows(table))
    if not (isinstance(node.this, exp.Var | exp.Literal) and node.name.startswith("@")):
        return None
    location = locate(session, node.name, context).readable()
    given, pattern = node.args.get("format"), node.args.get("pattern")
    name = given and (given.name if isinstance(given, exp.Literal) else given.sql("snowflake"))
    options = location.format(session, name, context)
    intake = Intake()
    files = {file: read_records(file, options, intake) for file in location.files(pattern and pattern.name)}
    for file, records in files.items():
        for record in records:
            if record.error:
                raise placed(record.error, file, record)
    width = max((len(record.values) for records in files.values() for record in records), default=1)
    scan = Scan(options, width, node.root(), session.clock.now)
    rows = [row for file, records in files.items() for row in scan.rows(file, enumerate(records, 1))]
    return scan.relation(lambda: rows_sql(scan.fields, rows))

"""COPY INTO a location. It is DML, and so consumes the streams that it reads (S-CONSUME-1)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from flake_orch.emulator.core import errors, variant
from flake_orch.emulator.core.result import Field, Result, Row, StatementType
from flake_orch.emulator.core.settings import settings_of
from flake_orch.emulator.core.types import SEMI_STRUCTURED
from flake_orch.emulator.objects.common.listing import columns
from flake_orch.emulator.objects.stages.formats.compression import EXTENSIONS, compress
from flake_orch.emulator.objects.stages.formats.delimited import Dialect
from flake_orch.emulator.objects.stages.loading.copy import ACCESS, Unload
from flake_orch.emulator.objects.stages.locations import Location, locate
from flake_orch.emulator.objects.stages.options import Options, checked, refuse
from flake_orch.emulator.query import Planner, parse, plan_query
from flake_orch.emulator.query.library.conversions import text
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported

_DEFAULTS: Options = {
    **ACCESS,
    **dict.fromkeys(("OVERWRITE", "SINGLE", "INCLUDE_QUERY_ID", "DETAILED_OUTPUT", "HEADER"), False),
    "FILE_FORMAT": None,
    "MAX_FILE_SIZE": 16_777_216,  # an upper bound on how Snowflake splits the rows, which it does not promise
    "VALIDATION_MODE": "",
}


def unload(session: Session, statement: Unload) -> Result:
    options = _DEFAULTS | checked(statement.options, _DEFAULTS)
    refuse(options, _DEFAULTS, "VALIDATION_MODE")
    location, query = locate(session, statement.location), statement.query
    form = location.format(session, options["FILE_FORMAT"], session.context)
    if statement.partition:
        query = f"SELECT *, ({statement.partition})::VARCHAR FROM ({query}\n)"
    plan = plan_query(Planner(session), parse(query))
    with session.writing(plan.streams) as read:
        result = plan.fetch(read)
        fields = result.fields[:-1] if statement.partition else result.fields
        folders: dict[str, list[Row]] = defaultdict(list)
        for row in result.rows:
            folder = f"{'__NULL__' if row[-1] is None else row[-1]}/" if statement.partition else ""
            folders[folder].append(row[: len(fields)])
        compression = form["COMPRESSION"].upper().replace("AUTO", "GZIP")
        compression = "NONE" if form["TYPE"] == "PARQUET" else compression
        files = {}
        for folder, rows in folders.items():
            content = _content(session, fields, rows, form, options["HEADER"])
            key = _key(session, location, folder, form, options, compression)
            if key in location.store.files and not options["OVERWRITE"]:
                message = f"Files already existing at the unload destination: {statement.location}."
                raise SqlError(f"{message} Use overwrite option to force unloading.", 1030, "22000")
            files[key] = (compress(content, compression), len(content), len(rows))
        for key, (data, _, _) in files.items():  # as in Snowflake, a rollback does not take them back
            location.store.put(key, data, session.clock.now)
    if options["DETAILED_OUTPUT"]:
        details = [
            (key.removeprefix(location.root), len(data), count) for key, (data, _, count) in files.items()
        ]
        return Result(columns("FILE_NAME FILE_SIZE:int ROW_COUNT:int"), details, StatementType.COPY)
    sizes = sum(size for _, size, _ in files.values()), sum(len(data) for data, _, _ in files.values())
    summary = columns("rows_unloaded:int input_bytes:int output_bytes:int")
    return Result(summary, [(len(result.rows), *sizes)], StatementType.COPY)


def _key(
    session: Session, location: Location, folder: str, form: Options, options: Options, packed: str
) -> str:
    """A path that does not end in a slash also begins the file's name."""
    named = location.path and not location.path.endswith("/") and not folder
    stem = location.prefix if named else location.key(f"{folder}data")
    if options["SINGLE"]:
        return stem
    if options["INCLUDE_QUERY_ID"] or folder:
        stem += f"_{session.jobs.new_id()}"
    usual = (
        "snappy.parquet" if form["TYPE"] == "PARQUET" else form["TYPE"].lower() + EXTENSIONS.get(packed, "")
    )
    return f"{stem}_0_0_0.{form.get('FILE_EXTENSION', '').lstrip('.') or usual}"


def _content(
    session: Session, fields: Sequence[Field], rows: list[Row], form: Options, header: bool
) -> bytes:
    kind, settings = form["TYPE"], settings_of(session.parameter)
    if kind == "PARQUET":
        return _parquet([each.name if header else f"_COL_{n}" for n, each in enumerate(fields)], rows)
    if kind == "JSON":
        if fields[1:] or fields[0].type.name not in SEMI_STRUCTURED:
            raise errors.compilation("Unloading JSON needs a single column of type VARIANT, OBJECT or ARRAY.")
        return "".join(f"{_compact(value or 'null')}\n" for (value,) in rows).encode()
    if kind != "CSV":
        raise Unsupported(f"writing {kind} files")

    def written(value: Any, field: Field) -> str | None:
        if value is None or field.type.name in SEMI_STRUCTURED:
            return value and _compact(value)
        model = form.get(f"{field.type.name.partition('_')[0]}_FORMAT", "AUTO")
        return text(value, settings, None if model.upper() == "AUTO" else model)

    dialect = Dialect(form)
    head = dialect.write([[each.name for each in fields]], [True] * len(fields)) if header else ""
    enclose = [each.type.name not in ("NUMBER", "FLOAT", "BOOLEAN") for each in fields]
    return (head + dialect.write((list(map(written, row, fields)) for row in rows), enclose)).encode()


def _compact(shown: str) -> str:
    return variant.show(variant.parse(shown))


def _parquet(names: list[str], rows: list[Row]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as parquet

    def array(values: Sequence[Any]) -> Any:
        try:
            return pa.array(values)
        except OverflowError:
            return pa.array(values, pa.decimal128(38, 0))

    sink = pa.BufferOutputStream()
    parquet.write_table(pa.table([array(values) for values in zip(*rows, strict=True)], names=names), sink)
    return bytes(sink.getvalue())

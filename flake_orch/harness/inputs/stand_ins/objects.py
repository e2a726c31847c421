"""The tables, streams, stages and file formats that the files use but define nowhere."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from flake_orch.errors import SqlError
from flake_orch.files.lenient.slips import Slips
from flake_orch.files.needs import words
from flake_orch.harness.inputs.stand_ins.columns.dataframes import asked_columns, upload_locations
from flake_orch.harness.inputs.stand_ins.columns.inference import Columns, Inference, Text
from flake_orch.harness.inputs.stand_ins.columns.samples import sample_columns
from flake_orch.harness.inputs.stand_ins.columns.variables import parameter_types, variable_types
from flake_orch.harness.inputs.stand_ins.formats import Formats
from flake_orch.harness.inputs.stand_ins.routines import table_functions
from flake_orch.harness.inputs.stand_ins.survey import Survey, made_by
from flake_orch.model import Name, Project, Statement, Stream, StreamMode
from flake_orch.model.names import quote, split_name
from flake_orch.model.project import Definition, StandIn
from flake_orch.sql.references import StatementUse, tree
from flake_orch.sql.references.mentions import stage_parts
from flake_orch.sql.references.tree import UNKNOWN
from flake_orch.sql.references.views import resolved
from flake_orch.sql.syntax.header import namespace
from flake_orch.sql.syntax.render import render_stream
from flake_orch.sql.syntax.tokens import STRING, string_value, tokenize

Key = tuple[str, Name]  # a namespace and a name


class Supply:
    """False if nothing is missing."""

    def __init__(self, survey: Survey) -> None:
        self.survey, project = survey, survey.project
        self._steps = [*survey.steps, *(step for steps in survey.setup.values() for step in steps)]
        self._formats = Formats(self._steps, project.script)
        failed = (each.statement for each in survey.failures)
        self.templated = {each.name for each in failed if each.name and _is_templated(each)}
        self._streams = {stream.name: stream for stream in project.streams}
        self._drafted = {each.name for each in project.external.definitions if each.kind == "TABLE"}
        self._tested = {name for task in project.tasks for name in task.when_streams}
        self._tested |= {step.context.resolve(parts) for step in survey.steps for parts in _tested(step)}
        defined = {(namespace(s.kind), s.name) for s in project.script if s.name and s.verb == "CREATE"}
        defined |= survey.objects | survey.made_later
        self.missing = [key for key, bare in self._used().items() if self._is_assumed(key, bare, defined)]
        histories = (name for name in survey.monitored if name not in survey.needed.relations)
        self.called = dict.fromkeys([*table_functions(project, self._steps), *histories])
        self.missing += [("RELATION", name) for name in self.called if ("RELATION", name) not in defined]

    def __bool__(self) -> bool:
        return bool(self.missing) or any(self._on_table(each) != each for each in self._streams.values())

    def _used(self) -> dict[Key, bool]:
        """Each object, and whether some statement names it with no schema."""
        used: dict[Key, bool] = {("RELATION", name): False for name in sorted(self.survey.needed.relations)}
        for name in self.survey.needed.relations & self._streams.keys():
            stream = self._streams[name]
            used.pop(("RELATION", stream.source), None)
            used[namespace(stream.source_type), stream.source] = False
        for step in self._steps:
            for key, bare in _named(step):
                used[key] = used.get(key, False) or bare
        for task in self.survey.project.tasks:
            used |= {("RELATION", name): name[:2] == task.name[:2] for name in task.when_streams}
        for each in self._procedures:
            stages = filter(None, map(stage_parts, upload_locations(each.create)))
            used |= {("STAGE", name): False for name in resolved(stages, Name(*each.name).context)}
        return used

    @cached_property
    def _procedures(self) -> list[Definition]:
        called = {name for step in self._steps for name in step.calls}
        return [each for each in self.survey.project.definitions if each.name in called]

    def _is_assumed(self, key: Key, bare: bool, defined: set[Key]) -> bool:
        space, name = key
        if key in defined or name.schema == "INFORMATION_SCHEMA":
            return space == "RELATION" and name in self.templated
        if Slips(other for kind, other in defined if kind == space).near(name, bare):
            return False
        return space != "RELATION" or not any(
            self.survey.may_make(each, name) for each in self.survey.failures
        )

    @cached_property
    def _inference(self) -> Inference:
        survey, creates = self.survey, dict[Name, Text]()
        for step in reversed(self._steps):
            if step.header.verb == "CREATE" and step.header.kind.endswith(("TABLE", "VIEW")):
                creates |= {
                    name: (step.text, step.context) for _, name in made_by(step) if name not in creates
                }
        tables = [name for space, name in self.missing if space == "RELATION" and not sample_columns(name)]
        sources = {name: stream.source for name, stream in self._streams.items()}
        sources |= {name: _source_of(name) for name in tables if name in self._tested}
        tables = [sources.get(name, name) for name in tables]
        bodies = [each.body for each in survey.project.tasks]
        variables = variable_types(bodies, [each.create for each in self._procedures])
        parameters = parameter_types(e.create for e in survey.project.definitions if e.kind == "FUNCTION")
        inference = Inference(
            tables,
            lambda name: survey.columns.get(name) or sample_columns(name),
            creates,
            sources,
            variables,
            parameters,
        )
        for text, context in dict.fromkeys((step.text, step.context) for step in self._steps):
            inference.read(text, context)
        for each in self._procedures:
            for query in asked_columns(each.create):
                inference.read(query, Name(*each.name).context)
        for name in self._formats.tables_of_documents():
            inference.holds_documents(name)
        return inference

    @cached_property
    def _tracked(self) -> set[Name]:
        """What a CHANGES clause reads."""
        found = set[Name]()
        for step in (each for each in self._steps if "CHANGES" in words(each.text)):
            tables = (table for each in step.mentions.trees if each for table in tree.relations(each)[0])
            found.update(
                resolved((tree.name_parts(t) for t in tables if t.args.get("changes")), step.context)
            )
        return found

    def columns(self, name: Name) -> Columns:
        """Of a missing table, or of a missing stream's source."""
        return sample_columns(name) or self._inference.columns(
            _source_of(name) if name in self._tested else name
        )

    def stream(self, name: Name) -> Stream | None:
        """If a missing relation is used as a stream. Its source is made up too."""
        changes = self._inference.reads_changes(name)
        if not (changes or name in self._tested):
            return None
        mode = StreamMode.DEFAULT if changes else StreamMode.APPEND_ONLY
        return Stream(name, _source_of(name), mode=mode)

    def statements(self, key: Key) -> Iterator[Statement]:
        space, name = key
        if space != "RELATION":
            options = {"STAGE": self._formats.stage, "FILE FORMAT": self._formats.file_format}.get(space)
            yield _create(space, name, options(name) if options else "")
            return
        stream = self.stream(name)
        tracking = " CHANGE_TRACKING = TRUE" * (name in self._tracked)
        yield create_table(stream.source if stream else name, self.columns(name), tracking)
        if stream:
            yield replace(
                _create("STREAM", name, ""), text=render_stream(stream, "CREATE STREAM IF NOT EXISTS")
            )

    def project(self) -> Project:
        """Each is made before any statement that needs it, and at the end: a DROP may come between."""
        project = self.survey.project
        supplied = {key: list(self.statements(key)) for key in self.missing}
        streams = {name: self._on_table(stream) for name, stream in self._streams.items()}
        script: list[Statement] = []
        for place, statement in enumerate(project.script):
            steps = self.survey.setup.get(place, ())
            used = [key for step in steps for key, _ in _named(step)]
            used += [("RELATION", name) for name in table_functions(project, steps)] if self.called else []
            if statement.verb == "CREATE" and statement.name and (stream := streams.get(statement.name)):
                used.append((namespace(stream.source_type), stream.source))
                if stream != self._streams[stream.name]:
                    statement = replace(statement, text=render_stream(stream, "CREATE OR REPLACE STREAM"))
            script += [each for key in dict.fromkeys(used) for each in supplied.get(key, ())]
            script += [] if statement.name in self.templated and _is_templated(statement) else [statement]
        made = [each for statements in supplied.values() for each in statements]
        more = [self.stream(name) for space, name in self.missing if space == "RELATION"]
        return replace(
            project,
            streams=(*streams.values(), *filter(None, more)),
            script=(*script, *made),
            stand_ins=(*project.stand_ins, *(StandIn(each.kind.lower(), str(each.name)) for each in made)),
        )

    def _on_table(self, stream: Stream) -> Stream:
        """Whatever a source is said to be, a stand-in or a draft of it is a table."""
        tabular = ("RELATION", stream.source) in self.missing or stream.source in self._drafted
        tabular |= ("event table", str(stream.source)) in self.survey.project.stand_ins
        if stream.source_type == "STAGE" or not tabular:
            return stream
        mode = StreamMode.APPEND_ONLY if stream.mode is StreamMode.INSERT_ONLY else stream.mode
        return replace(stream, source_type="TABLE", mode=mode)


def _source_of(stream: Name) -> Name:
    return stream.beside([f"{stream.name}_SOURCE"])


def create_table(name: Name, columns: Columns, options: str = "") -> Statement:
    listed = ",\n".join(f"  {quote(column)} {kind}" for column, kind in columns)
    return _create("TABLE", name, f" (\n{listed}\n){options}")


def _create(kind: str, name: Name, rest: str) -> Statement:
    return Statement(f"CREATE {kind} IF NOT EXISTS {name}{rest}", "CREATE", kind, name, name.context)


def _is_templated(statement: Statement) -> bool:
    keys = (token.key for token in tokenize(statement.text)) if statement.kind == "TABLE" else ()
    return ("USING", "TEMPLATE") in pairwise(keys)


def _tested(step: StatementUse) -> Iterator[tuple[str, ...]]:
    """The streams that it asks SYSTEM$STREAM_HAS_DATA about."""
    tokens = tokenize(step.text) if "SYSTEM$STREAM_HAS_DATA" in words(step.text) else []
    for call, name, end in zip(tokens, tokens[2:], tokens[3:], strict=False):
        if (call.key, name.kind, end.key) == ("SYSTEM$STREAM_HAS_DATA", STRING, ")"):
            with suppress(SqlError):
                step.context.resolve(parts := split_name(string_value(name)))
                yield from [parts] if UNKNOWN not in "".join(parts) else []


def _named(step: StatementUse) -> Iterator[tuple[Key, bool]]:
    found, dropping = step.mentions, step.header.verb == "DROP"
    written = {parts[-1] for parts in found.writes if len(parts) > 1}
    names = [("RELATION", parts) for parts in (*found.reads, *(() if dropping else found.writes))]
    names += [("RELATION", parts) for parts in _tested(step)]
    names += [("STAGE", parts) for parts in found.stages]
    names += [each for each in found.others if each[0] in ("FILE FORMAT", "SEQUENCE")]
    for space, parts in names:
        with suppress(SqlError):
            if UNKNOWN not in "".join(parts):
                yield (space, step.context.resolve(parts)), len(parts) == 1 and parts[0] not in written

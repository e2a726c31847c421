"""Steps for streams. The offset is kept wherever Snowflake allows; otherwise it takes consent by name."""

from __future__ import annotations

from dataclasses import replace

from flake_orch.deploy.lineage import rests_on
from flake_orch.deploy.planning.draft import Draft
from flake_orch.deploy.planning.renames import Succession
from flake_orch.deploy.steps import PlanStep, Risk
from flake_orch.model import Context, Name, Stream, StreamMode
from flake_orch.model.names import find_name, is_called
from flake_orch.sql.syntax.render import render_stream
from flake_orch.sql.syntax.tokens import Cursor, string_literal
from flake_orch.warehouse.connection import WarehouseError, query
from flake_orch.warehouse.grants import grant_statements
from flake_orch.warehouse.objects import Key
from flake_orch.warehouse.streams import LiveStream, pending_sql


def offset_source(stream: Stream, context: Context) -> Name | None:
    """The stream whose offset this one starts from (S-DDL-3)."""
    cursor = Cursor(stream.at or "")
    return context.resolve(cursor.string()) if cursor.accept("AT", "(", "STREAM", "=>") else None


def _replacement(stream: Stream) -> str:
    opening = f"CREATE STREAM {stream.name}"
    return f"CREATE OR REPLACE STREAM {stream.name} COPY GRANTS{render_stream(stream).removeprefix(opening)}"


def _at(origin: Name) -> str:
    return f"AT (STREAM => {string_literal(str(origin))})"  # S-DDL-3


def _comment(stream: Stream, live: Stream, owner: str | None) -> list[PlanStep]:
    if live.comment == stream.comment:
        return []
    change = f"SET COMMENT = {string_literal(stream.comment)}" if stream.comment else "UNSET COMMENT"
    reason, sql = "change the comment; the offset is kept", f"ALTER STREAM {stream.name} {change}"
    return [PlanStep(f"stream {stream.name}", reason, sql, context=Context(role=owner))]


class StreamSteps:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.succession = draft, Succession(draft)
        self.wanted = {stream.name: stream for stream in draft.project.streams}
        self.broken_by: dict[Name, Key] = {}  # the view whose replacement breaks each
        known = draft.all_streams if draft.options.discard_streams else {}
        names = dict.fromkeys([*self.wanted, *known])
        self.discarded = {self._find(text, names) for text in draft.options.discard_streams}

    def _find(self, text: str, names: dict[Name, None]) -> Name:
        """A bare name means the project's own stream, even if another environment has one like it."""
        own = [
            name for name in dict.fromkeys([*self.wanted, *self.draft.live.streams]) if is_called(name, text)
        ]
        return find_name(text, own or names, "stream")

    def steps(self, stream: Stream) -> list[PlanStep]:
        live = self.draft.live.streams.get(stream.name)
        if (
            offset_source(stream, stream.name.context) == stream.name
        ):  # an old migration's way of keeping its offset
            stream = replace(stream, at=None)
        if live is None:
            return self._create(stream)
        if cause := self._must_restart(stream, live):
            sql = _replacement(stream)
            step = PlanStep(
                f"stream {stream.name}", "", sql, context=stream.name.context._replace(role=live.owner)
            )
            return [self._losing(step, live, f"recreate it, since {cause}"), *self._grants(live)]
        assert live.stream
        if live.health(self.draft.now) == "stale-soon":
            self.draft.notes.append(f"stream {live.name} {live.explain(self.draft.now)}")
        if live.stream.mode is not stream.mode:
            return [self._change_mode(stream, live), *self._grants(live)]
        return _comment(stream, live.stream, live.owner)

    def _create(self, stream: Stream) -> list[PlanStep]:
        context = (stream.name.context if stream.at else Context())._replace(role=stream.owner)
        step = PlanStep(f"stream {stream.name}", "create", render_stream(stream), context=context)
        if stream.show_initial_rows:
            return [replace(step, reason="create; its first read returns every row", risk=Risk.EXPENSIVE)]
        # The readers of the stream that it starts from are stopped first, or both would deliver a change.
        if stream.at:
            origin = offset_source(stream, stream.name.context)
            return [
                replace(step, alters=(origin, stream.name)) if origin in self.draft.live.streams else step
            ]
        found = self.succession.forerunners(stream)
        if len(found) > 1:
            found = [live for live in found if live.name not in self.discarded]
        if len(found) > 1:
            refusal = (
                f"stream {stream.name} takes the place of {', '.join(str(live.name) for live in found)}, but "
                "can start at only one's offset. Give up the others' pending changes with --discard-stream."
            )
            return [replace(step, refusal=refusal)]
        if not (found and (old := found[0].stream)):
            return [step]
        reason = f"create it at the offset of {old.name}, so that no pending change is left behind"
        step = replace(step, reason=reason, alters=(old.name, stream.name))
        if old.mode is not stream.mode:
            return [replace(step, sql=render_stream(replace(stream, at=_at(old.name))))]
        clone = replace(step, sql=f"CREATE STREAM {stream.name} CLONE {old.name}")  # S-DDL-3
        return [clone, *_comment(stream, old, stream.owner)]

    def note_deserted(self, steps: list[PlanStep]) -> None:
        """Their changes are not lost, but would wait unseen until the stream goes stale."""
        handled = {name for step in steps for name in step.alters}
        for live in self.succession.deserted():
            matters = live.name not in handled and live.readable(self.draft.now)
            if matters and (count := self._count(live, pending_sql(live.name))):
                self.draft.notes.append(
                    f"no task in the files reads stream {live.name}, so what is pending in it ({count}) "
                    "stays there. Drain it first if those changes matter."
                )

    def drop(self, name: Name) -> PlanStep:
        live = self.draft.live.streams[name]
        step = PlanStep(f"stream {name}", "", f"DROP STREAM {name}", context=Context(role=live.owner))
        return self._losing(step, live, "drop it, since the files no longer define it")

    def guard_view(self, step: PlanStep, view: Key) -> PlanStep:
        """A step that replaces or drops a view, labelled for the streams that it would break (S-VIEW-3)."""
        draft = self.draft
        on_views = [s for s in draft.all_streams.values() if s.stream and s.stream.source_type == "VIEW"]
        pruned = {key.name for key in draft.pruned("STREAM")}
        for live in on_views:
            if view.name in rests_on(live, draft.before.views):
                self.broken_by[live.name] = view
                fate = (
                    "recreated"
                    if live.name in self.wanted
                    else "dropped"
                    if live.name in pruned
                    else "left broken"
                )
                step = self._losing(step, live, f"{step.reason}; stream {live.name} breaks and is {fate}")
        return step

    def _must_restart(self, stream: Stream, live: LiveStream) -> str | None:
        if not live.readable(self.draft.now):
            return f"it {live.explain(self.draft.now)}"
        if live.stream is None:
            raise WarehouseError(
                f"this role may not see the source of stream {live.name}, so cannot compare it"
            )
        source = live.stream.source
        # SHOW STREAMS gives a stage's name without its schema.
        bare = stream.source_type == "STAGE" and source == stream.name._replace(name=stream.source.name)
        if source != stream.source and not bare:
            return f"its source changes from {source} to {stream.source}, and an offset cannot move with it"
        return f"its {view} is replaced" if (view := self.broken_by.get(live.name)) else None

    def _change_mode(self, stream: Stream, live: LiveStream) -> PlanStep:
        at = _at(stream.name)
        sql = _replacement(replace(stream, at=at, show_initial_rows=False))
        reason = f"recreate it as {stream.mode} at the same offset"
        step = PlanStep(
            f"stream {stream.name}", reason, sql, context=Context(role=live.owner), alters=(live.name,)
        )
        # The same offset can show less: updates and deletes, or initial rows that were never consumed.
        information = "DEFAULT" if stream.mode is StreamMode.DEFAULT else "APPEND_ONLY"
        change = "SELECT METADATA$ROW_ID, METADATA$ACTION FROM"
        hidden = (
            f"SELECT COUNT(*) AS pending FROM ({change} {stream.name} MINUS "
            f"{change} {stream.source} CHANGES (INFORMATION => {information}) {at})"
        )
        if (count := self._count(live, hidden)) == 0:
            return replace(step, drained=(hidden,))
        return self._losing(
            step, live, f"{reason}, which hides {'some' if count is None else count} of its changes"
        )

    def _losing(self, step: PlanStep, live: LiveStream, reason: str) -> PlanStep:
        """Even an empty stream needs consent: rows can arrive between any check and the change."""
        readable = live.readable(self.draft.now)
        pending = self._count(live, pending_sql(live.name)) if readable else None
        held = f"{pending} pending change{'' if pending == 1 else 's'}"
        held = held if pending is not None else "pending changes that cannot be counted"
        consent = f"--discard-stream {live.name}"
        cure = f"Apply with {consent}, then backfill its consumers from the source."
        if readable:
            cure = (
                "To drain and recreate it: (1) stop the writes to its source; (2) run its consumer, as with "
                f"`flake-orch run`, until no change is pending; (3) apply with {consent}; "
                "(4) restart the writes."
            )
        refusal = f"{step.object}: {reason}. Stream {live.name} has {held}, which would be lost. {cure}"
        return replace(
            step,
            reason=f"{reason} ({held})",
            risk=Risk.UNRECOVERABLE,
            refusal=step.refusal
            if live.name in self.discarded
            else "\n".join(filter(None, (step.refusal, refusal))),
            alters=(*step.alters, live.name),
            pending=pending,
            drained=(*step.drained, pending_sql(live.name)) if pending == 0 else step.drained,
        )

    def _count(self, live: LiveStream, sql: str) -> int | None:
        try:
            return int(query(self.draft.as_reader(live.owner), sql)[0]["pending"])
        except WarehouseError as error:
            self.draft.notes.append(f"the changes in stream {live.name} could not be counted: {error}")
            return None

    def _grants(self, live: LiveStream) -> list[PlanStep]:
        """Snowflake's reference says that COPY GRANTS may do nothing for streams."""
        statements = grant_statements(self.draft.as_reader(live.owner), "STREAM", live.name)
        return [
            PlanStep(f"stream {live.name}", "keep a grant", sql, context=Context(role=live.owner))
            for sql in statements
        ]

"""AT, BEFORE and CHANGES."""

from __future__ import annotations

from datetime import datetime

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.catalog import Object
from flake_orch.emulator.core.types import TIMESTAMP_LTZ
from flake_orch.emulator.objects.streams.feeds import Feed
from flake_orch.emulator.objects.streams.stream import StreamObject
from flake_orch.emulator.objects.streams.view_feeds import ViewFeed
from flake_orch.emulator.query import Planner, evaluate, parse, plan_query
from flake_orch.emulator.query.expressions.basic import cast_node
from flake_orch.emulator.query.expressions.calls import read_call
from flake_orch.emulator.query.expressions.volatile import CLOCK
from flake_orch.emulator.query.relations import Relation, resolver
from flake_orch.emulator.query.syntax import name_parts
from flake_orch.emulator.sessions.session import Read, Session
from flake_orch.emulator.storage.snapshot import Point
from flake_orch.emulator.storage.tables import Table, View
from flake_orch.errors import Unsupported
from flake_orch.model import Context
from flake_orch.sql.syntax.tokens import Cursor


def read_point(session: Session, cursor: Cursor) -> Point | None:
    """The AT or BEFORE clause that comes next, if one does."""
    if cursor.peek().key not in ("AT", "BEFORE"):
        return None
    word = cursor.next().key
    cursor.expect("(")
    kind = cursor.choice("TIMESTAMP", "OFFSET", "STATEMENT", "STREAM")
    cursor.expect("=>")
    value = parse(f"({cursor.until()})")
    cursor.expect(")")
    return _point(session, word, kind, value)


def _point(session: Session, word: str, kind: str, value: exp.Expr) -> Point:
    """S-DDL-4: AT and END take in what happened at the point itself, and BEFORE does not."""
    inclusive = word != "BEFORE"
    given = evaluate(session, cast_node(value, TIMESTAMP_LTZ) if kind == "TIMESTAMP" else value)
    if given is None:
        raise errors.compilation(f"{word}({kind} => ...) cannot be NULL.")
    if kind == "STREAM":
        stream = session.get(StreamObject, str(given))
        if stream.is_stale(session.catalog):
            stream.check_readable(session.catalog)
        return Point(session.clock.now, session.position(stream)[0])  # a stream extends retention
    if kind == "STATEMENT":
        return session.transactions.history.at_statement(str(given), inclusive)
    time = given.timestamp() if isinstance(given, datetime) else session.clock.now + float(given)
    history = session.transactions.history
    present = kind == "OFFSET" or any(read_call(each)[0] in CLOCK for each in value.walk())
    return (not present and history.at_reading(time)) or history.at_time(time, inclusive)


def _clause_point(session: Session, clause: exp.Expr) -> Point:
    return _point(session, clause.name.upper(), clause.text("kind").upper(), clause.expression.copy())


def check_available(session: Session, feed: Feed, point: Point) -> None:
    feed.check_tracked(point.snapshot)
    for table in feed.tables:
        session.transactions.history.check_retained(table, point)


@resolver
def _past(session: Session, node: exp.Table, context: Context) -> Relation | None:
    if not (clause := node.args.get("changes") or node.args.get("when")):
        return None
    source = session.get(Object, context.resolve(name_parts(node)))
    if not isinstance(source, Table | View) or source.kind == "EXTERNAL TABLE":
        raise Unsupported(f"time travel or CHANGES on {source.kind.lower()}s")
    if isinstance(clause, exp.Changes):
        return _changes(session, source, clause)
    plan = plan_query(Planner(session), parse(f"SELECT * FROM {source.name}"))
    return Relation(
        source.fields,
        lambda read: plan.sql(read._replace(past=_clause_point(read.session, clause))),
        cacheable=False,
    )


def _changes(session: Session, source: Table | View, clause: exp.Expr) -> Relation:
    """S-CHANGES-1."""
    information, start, end = clause.text("information").upper(), *map(clause.args.get, ("at_before", "end"))
    if information not in ("DEFAULT", "APPEND_ONLY") or not start:
        raise errors.compilation("CHANGES needs INFORMATION => DEFAULT or APPEND_ONLY, and AT or BEFORE.")
    if information == "APPEND_ONLY" and source.kind == "DYNAMIC TABLE":
        raise Unsupported("append-only CHANGES of a dynamic table")
    feed = ViewFeed(session, source) if isinstance(source, View) else Feed(source, [source])
    if isinstance(source, View) and not source.tracked:
        raise errors.compilation(
            f"Change tracking is not enabled on view '{source.name.name}'.", 91930, "22000"
        )

    def rows(read: Read) -> str:
        since = _clause_point(read.session, start)
        until = _clause_point(read.session, end).snapshot if end else read.session.snapshot()
        if until.commits < since.snapshot.commits:
            raise errors.compilation("The END of CHANGES is before its start.")
        check_available(read.session, feed, since)
        return feed.changes(since.snapshot, until, information == "APPEND_ONLY", read.session)

    return Relation(feed.fields, rows, cacheable=False)

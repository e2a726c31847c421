"""View DDL."""

from __future__ import annotations

from sqlglot import exp

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.objects.common import lifecycle, options
from flake_orch.emulator.objects.common.options import CLUSTER_BY, Options
from flake_orch.emulator.objects.streams.view_feeds import ViewFeed
from flake_orch.emulator.objects.tables.columns import read_columns
from flake_orch.emulator.objects.tables.ddl import query_columns
from flake_orch.emulator.query import Planner, plan_query
from flake_orch.emulator.query.syntax import parse_stored
from flake_orch.emulator.sessions.dispatch import Request, handles
from flake_orch.emulator.storage.tables import MaterializedView, View
from flake_orch.model import Name
from flake_orch.model.names import quote

lifecycle.droppable(View)
lifecycle.droppable(MaterializedView)
_KINDS = {kind.kind: kind for kind in (View, MaterializedView)}
_OPTIONS = ("CHANGE_TRACKING", CLUSTER_BY)
_NOT_MATERIALIZED = (exp.Join, exp.SetOperation, exp.Window, exp.Having, exp.Order, exp.Limit)


@handles("CREATE", *_KINDS)
def create_view(request: Request) -> Result:
    cursor, session, kind = request.cursor, request.session, _KINDS[request.header.kind]

    def build(name: Name) -> View:
        given = options.read_options(cursor, _OPTIONS)
        declared = read_columns(cursor)[0] if cursor.at("(") else []
        given |= options.read_options(cursor, _OPTIONS)
        cursor.expect("AS")
        query = cursor.rest()
        if "RECURSIVE" in request.header.modifiers:
            own, names = quote(name.name), ", ".join(quote(column.name) for column in declared)
            query = f"WITH RECURSIVE {own} ({names}) AS ({query}\n) SELECT * FROM {own}"
        if kind is MaterializedView and (found := parse_stored(query).find(*_NOT_MATERIALIZED)):
            raise errors.compilation(
                f"Invalid materialized view definition: {found.key.upper()}.", 2212, "42601"
            )
        with session.within(name):
            planner = Planner(session)
            fields = plan_query(planner, parse_stored(query)).describe(session.reading())
        if name in planner.names:
            raise errors.compilation(
                f"View definition refers to view being defined: '{name}'.", 2054, "42601"
            )
        columns, secure = query_columns(declared, fields), "SECURE" in request.header.modifiers
        view = kind(name=name, query=query, columns=columns, text=request.text, secure=secure)
        _configure(request, view, given)
        return view

    def alter(old: View) -> None:
        new = build(old.name)
        if (new.query, new.fields) == (old.query, old.fields):  # so its streams live on
            old.columns, old.comment, old.secure = new.columns, new.comment, new.secure
        else:
            session.remove(old)
            session.put(lifecycle.stamp(request, new))

    return lifecycle.create(request, kind, build, alter)


@lifecycle.alters(*_KINDS.values(), renames=True)
def alter_view(request: Request, view: View) -> None:
    cursor = request.cursor
    if cursor.peek(1).key == "SECURE":
        view.secure = cursor.choice("SET", "UNSET") == "SET"
    elif not (isinstance(view, MaterializedView) and cursor.peek().key in ("CLUSTER", "RESUME")):
        _configure(request, view, options.read_changes(cursor, _OPTIONS))


def _configure(request: Request, view: View, given: Options) -> None:
    if given.get("CHANGE_TRACKING"):
        ViewFeed(request.session, view).track(request.session)
    elif "CHANGE_TRACKING" in given:
        view.tracked = False
    options.apply(given, view)

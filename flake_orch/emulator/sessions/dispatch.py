"""From a statement's text to its handler."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial

from flake_orch.emulator.core import errors
from flake_orch.emulator.core.result import Result
from flake_orch.emulator.core.settings import settings_of
from flake_orch.emulator.sessions import pipe
from flake_orch.emulator.sessions.loading import load_all, load_handler
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import Unsupported
from flake_orch.sql.syntax.header import Header, read_header
from flake_orch.sql.syntax.tokens import Cursor
from flake_orch.sql.syntax.variables import substitute

_PLAIN = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|MERGE)\b", re.IGNORECASE)
_DDL = frozenset({"CREATE", "ALTER", "DROP", "UNDROP", "DEFINE", "GRANT", "REVOKE", "COMMENT"})
_VERBS = _DDL | {"COPY", "PUT", "GET", "LIST", "REMOVE", "CALL", "EXECUTE", "EXPLAIN", "BLOCK", "DESCRIBE"}
MAX_PLANS = 2000


class Request:
    """One statement, with its variables and binds filled in."""

    def __init__(self, session: Session, text: str) -> None:
        self.session = session
        self.text = text
        if plain := _PLAIN.match(text):  # sqlglot reads these, so spare them our tokenizer
            self.header = Header(plain[1].upper())
        else:
            self.cursor = Cursor(text)
            self.header = read_header(self.cursor)

    @cached_property
    def cursor(self) -> Cursor:
        """Positioned after the header."""
        cursor = Cursor(self.text)
        cursor.next()
        return cursor

    def cached(self, prepare: Callable[[], tuple[Prepared, bool]]) -> Result:
        """Run the statement, preparing it only if no earlier plan holds. `prepare` says if it may be kept."""
        session, plans = self.session, self.session.service(_Plans)
        private = session.id if session.temporary or session.held else None
        state = (session.catalog.version, private, settings_of(session.parameter), session.rights.key)
        key = (self.text, session.context, state)
        if not (prepared := plans.get(key)):
            prepared, keep = prepare()
            if keep and len(self.text) < 100_000:
                if len(plans) >= MAX_PLANS:
                    plans.clear()
                plans[key] = prepared
        return prepared(session)


Prepared = Callable[["Session"], Result]
Handler = Callable[[Request], Result]
HANDLERS: dict[tuple[str, str], Handler] = {}
Interceptor = Callable[[Handler, Request], Result]
_INTERCEPTORS: list[tuple[int, Interceptor]] = []


class _Plans(dict[object, Prepared]):
    """An account's prepared statements."""


def handles(verb: str, *kinds: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update({(verb, kind): handler for kind in kinds or [""]})
        return handler

    return register


def intercepts(rank: int) -> Callable[[Interceptor], Interceptor]:
    """Stand between every statement and its handler. The highest rank comes first."""

    def register(interceptor: Interceptor) -> Interceptor:
        _INTERCEPTORS[:] = sorted([*_INTERCEPTORS, (rank, interceptor)], key=lambda pair: pair[0])
        return interceptor

    return register


def dispatch(session: Session, text: str, binds: Mapping[str, str] | None) -> Result:
    text = substitute(text, session.variables, binds)
    if len(chain := pipe.steps(text)) > 1:
        return pipe.run_chain(session, chain)
    request = Request(session, text)
    verb, kind = request.header[:2]
    load_handler(verb, kind)
    governed = verb == "CREATE" and any(token.key in ("TAG", "POLICY") for token in request.cursor.tokens)
    if governed or session.role == "PUBLIC":  # any other need of an interceptor has loaded it already
        load_all()
    if (verb, kind) not in HANDLERS:
        if verb in _VERBS:
            raise Unsupported(f"{verb} {kind}".strip())
        raise errors.compilation(f"syntax error line 1 at position 0 unexpected '{verb}'.")
    handler = HANDLERS[verb, kind]
    for _, interceptor in _INTERCEPTORS:
        handler = partial(interceptor, handler)
    if verb not in _DDL or kind == "SESSION":
        return handler(request)
    # S-TXN-2, T-DDL-8. CREATE TABLE commits by itself, after any query that it holds.
    if verb != "CREATE":
        session.end_transaction(commit=True)
    elif kind not in ("TASK", "TABLE"):
        session.commit()
    try:
        return handler(request)
    finally:
        session.catalog.version += 1

"""Which REST call goes where, in which session, and with which HTTP status it ends."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from urllib.parse import unquote

from flake_orch.emulator.clients.server.api import Api, ApiRequest, Json, UnknownEndpoint
from flake_orch.emulator.clients.server.rest import streams, tasks
from flake_orch.emulator.clients.server.rest.resources import ResourceCall
from flake_orch.emulator.clients.server.rest.statements import Statements
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError

_RESOURCE = re.compile(
    r"/api/v2/databases/([^/]+)/schemas/([^/]+)/(tasks|streams)(?:/([^/:]+)([/:][\w-]+)?)?"
)
_STATEMENT = re.compile(r"/api/v2/statements(?:/([\w-]+)(/cancel)?)?/?")
_ROUTES = {"tasks": tasks.ROUTES, "streams": streams.ROUTES}
_STATUSES = {
    **dict.fromkeys((709, 2003, 2043), HTTPStatus.NOT_FOUND),
    2002: HTTPStatus.CONFLICT,
    3001: HTTPStatus.FORBIDDEN,
    390100: HTTPStatus.UNAUTHORIZED,
}


class Rest:
    def __init__(self, api: Api) -> None:
        self._api, self._statements = api, Statements(api)

    def answer(self, call: ApiRequest) -> tuple[HTTPStatus, object]:
        """An unknown call is a bad request: clients take "not found" to be about their object."""
        try:
            if match := _STATEMENT.fullmatch(call.path):
                with self._session(call, call.body) as session:
                    return self._statements.answer(call, session, match[1], bool(match[2]))
            if match := _RESOURCE.fullmatch(call.path):
                database, schema, kind, name, action = map(unquote, match.groups(""))
                if route := _ROUTES[kind].get(
                    f"{call.method} {'name' * bool(name)}{action.replace('_', '-')}".strip()
                ):
                    with self._session(call, {}) as session:
                        found = route(ResourceCall(self._api, session, call, database, schema, name))
                    return HTTPStatus.OK, {
                        "status": "Statement executed successfully."
                    } if found is None else found
            raise UnknownEndpoint(call)
        except SqlError as error:
            code = f"{error.errno:06}"
            body = {
                "code": code,
                "error_code": code,
                "message": error.message,
                "request_id": call.query.get("requestId", ""),
            }
            return _STATUSES.get(error.errno, HTTPStatus.BAD_REQUEST), body

    @contextmanager
    def _session(self, call: ApiRequest, context: Json) -> Iterator[Session]:
        """The connector's, or else one for this call, which ends when its statement does."""
        if session := self._api.session(call.token):
            yield session
            return
        self._api.check_secret(call.token)
        database, schema, role, warehouse = map(context.get, ("database", "schema", "role", "warehouse"))
        session = self._api.engine.sessions.login(database, schema, role, warehouse, secret=call.token)
        session.real_time = True
        try:
            yield session
        finally:
            self._api.engine.logout(session)

"""The endpoints that the connector calls."""

from __future__ import annotations

import re
import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from flake_orch.emulator.clients.server.binds import decode_binds
from flake_orch.emulator.clients.server.blobs import Blobs
from flake_orch.emulator.clients.server.chunks import Chunks
from flake_orch.emulator.clients.submission import Submission
from flake_orch.emulator.core.errors import no_session
from flake_orch.emulator.core.job import KEPT_QUERIES, Job
from flake_orch.emulator.core.query import Query
from flake_orch.emulator.core.result import RESULT_FORMATS
from flake_orch.emulator.objects.stages.transfer import Transfer
from flake_orch.emulator.sessions.engine import PATIENCE, Engine
from flake_orch.emulator.sessions.session import Session
from flake_orch.errors import SqlError, Unsupported
from flake_orch.sql.syntax.parameters import SESSION_PARAMETERS

PENDING = 999002
Json = dict[str, Any]
_IN_PROGRESS, _IN_PROGRESS_ASYNC, _MULTI_STATEMENT = "333333", "333334", 0xA000
_REPORTED = [key for key in SESSION_PARAMETERS if key.endswith("_OUTPUT_FORMAT")] + ["AUTOCOMMIT", "TIMEZONE"]
_ABOUT_QUERY = re.compile(r"/monitoring/queries/+([^/]+)|/queries/([^/]+)/(result|abort-request)")
_PATHS = (
    "/queries/v1/query-request",
    "/queries/v1/abort-request",
    "/session",
    "/session/heartbeat",
    "/telemetry/send",
)
_EXECUTE_TASK = re.compile(r"\bEXECUTE\s+TASK\b", re.IGNORECASE)
_FIXED_PARAMETERS = {
    "CLIENT_TELEMETRY_ENABLED": False,
    "CLIENT_STAGE_ARRAY_BINDING_THRESHOLD": 0,  # binds come in the request, however many
    "CLIENT_PREFETCH_THREADS": 1,
}


class ApiRequest(NamedTuple):
    path: str
    query: dict[str, str]
    token: str
    body: Json
    method: str = "POST"


class UnknownEndpoint(Unsupported):
    def __init__(self, call: ApiRequest) -> None:
        super().__init__(f"the endpoint {call.method} {call.path}")


@dataclass(eq=False)
class Client:
    session: Session
    login: Json  # the parameters that it sent then
    presigned: bool  # how it reaches staged files
    requests: OrderedDict[str, Job[Session]] = field(default_factory=OrderedDict)  # by requestId
    parked: dict[tuple[str, str], Job[Session]] = field(
        default_factory=dict
    )  # answered PENDING, by text and binds


class Api:
    def __init__(self, engine: Engine, address: str, pending: bool) -> None:
        self.engine = engine
        self.blobs = Blobs(engine, address)
        self.chunks = Chunks(address)
        self.password = secrets.token_urlsafe(18)
        self._answers_pending = pending
        self._clients: dict[str, Client] = {}
        self._guard = threading.Lock()

    def close(self) -> None:
        """Roll back what clients left open. Their running queries run on."""
        for token in list(self._clients):
            self._logout(token)

    def answer(self, call: ApiRequest) -> Json:
        if call.path == "/session/v1/login-request":
            return self._login(call)
        if call.path not in _PATHS and not _ABOUT_QUERY.fullmatch(call.path):
            raise UnknownEndpoint(call)
        if not (client := self._clients.get(call.token)):
            raise no_session()
        return self._route(client, call)

    def session(self, token: str) -> Session | None:
        return client.session if (client := self._clients.get(token)) else None

    def check_secret(self, secret: str) -> None:
        """It must be the server's password, or a user's access token."""
        admits_all = secrets.compare_digest(secret.encode(), self.password.encode())
        if not admits_all and secret not in self.engine.access.tokens:
            raise SqlError("Incorrect username or password was specified.", 390100, "08001")

    def submit(self, submission: Submission, session: Session, timeout: float | None = None) -> Job[Session]:
        job = submission.job(session, timeout)
        if not self._answers_pending and _EXECUTE_TASK.search(submission.text):
            # A remote client cannot advance the clock, and would wait for ever for the run to start.
            job.on_done.append(lambda _: self.engine.clock.run_until(self.engine.clock.now))
        self.engine.submit(job)
        return job

    def _route(self, client: Client, call: ApiRequest) -> Json:
        if call.path == "/queries/v1/query-request":
            return self._query(client, call)
        if call.path == "/queries/v1/abort-request":
            return self._abort(client.requests.get(call.body["requestId"]))
        if about := _ABOUT_QUERY.fullmatch(call.path):
            query_id = about[1] or about[2]
            if about[1]:
                return _success({"queries": self._status(query_id)})
            job = self.engine.jobs.find_job(query_id)
            if about[3] == "abort-request":
                return self._abort(job)
            if job:
                return self._collect(client, job, _takes_arrow(client, {}))
            return self._outcome(client, self.engine.jobs.find_query(query_id), _takes_arrow(client, {}))
        if call.path == "/session":
            self._logout(call.token)
        return _success({})

    def _login(self, call: ApiRequest) -> Json:
        data = call.body["data"]
        secret = str(data.get("TOKEN") or data.get("PASSWORD"))
        self.check_secret(secret)
        database, schema, role, warehouse = map(
            call.query.get, ("databaseName", "schemaName", "roleName", "warehouse")
        )
        parameters = data.get("SESSION_PARAMETERS") or {}
        session = self.engine.sessions.login(
            database, schema, role, warehouse, parameters, (data.get("LOGIN_NAME") or "").upper(), secret
        )
        session.real_time = not self._answers_pending
        presigned = not str(data.get("CLIENT_APP_VERSION")).startswith("5.")
        self._clients[token := secrets.token_urlsafe(18)] = Client(session, parameters, presigned)
        context = session.context
        info = {"databaseName": context.database, "schemaName": context.schema, "roleName": context.role}
        return _success(
            {
                "token": token,
                "masterToken": token,
                "validityInSeconds": 10**9,
                "masterValidityInSeconds": 10**9,
                "sessionId": session.id,
                "parameters": _parameters(session),
                "sessionInfo": info | {"warehouseName": context.warehouse},
            }
        )

    def _logout(self, token: str) -> None:
        if client := self._clients.pop(token, None):
            self.engine.logout(client.session)

    def _query(self, client: Client, call: ApiRequest) -> Json:
        body, request_id = call.body, call.query.get("requestId") or secrets.token_hex()
        text, bindings, parameters = body["sqlText"], body.get("bindings") or {}, body.get("parameters") or {}
        if not isinstance(text, str):
            raise TypeError("sqlText is not a string")
        if body.get("bindStage"):
            raise Unsupported("binds from a stage")
        # A client that hears nothing sends its request again. It must not run twice.
        with self._guard:
            job = client.requests.get(request_id) or client.parked.get((text, str(bindings)))
            if not job:
                submission = Submission(
                    text, decode_binds(bindings), parameters, bool(body.get("describeOnly"))
                )
                job = self.submit(submission, client.session)
            client.requests[request_id] = job
            if len(client.requests) > KEPT_QUERIES:
                client.requests.popitem(last=False)
        if body.get("asyncExec"):
            job.launched.wait(None if self._answers_pending else PATIENCE / 10)
            return _in_progress(job, _IN_PROGRESS_ASYNC)
        if self._answers_pending:
            job.launched.wait()  # computing takes no virtual time, however long it really takes
            if not job.done.is_set():
                client.parked[text, str(bindings)] = job
                return failure(SqlError("pending", PENDING), job.query.id)
            client.parked.pop((text, str(bindings)), None)
        return self._collect(client, job, _takes_arrow(client, parameters))

    def _collect(self, client: Client, job: Job[Session], arrow: bool) -> Json:
        """Answer well within any socket timeout: the connector asks again for a query in progress."""
        if job.done.wait(PATIENCE):
            return self._outcome(client, job.query, arrow)
        return _in_progress(job, _IN_PROGRESS)

    def _outcome(self, client: Client, query: Query[Session], arrow: bool) -> Json:
        if query.error:
            return failure(query.error, query.id)
        if not query.result:
            raise SqlError(f"Query {query.id} has no result yet", 710, "02000")
        context = client.session.context
        data: Json = {
            "queryId": query.id,
            "parameters": _parameters(client.session),
            "finalDatabaseName": context.database,
            "finalSchemaName": context.schema,
            "finalRoleName": context.role,
            "finalWarehouseName": context.warehouse,
            "arrayBindSupported": query.text.lstrip()[:6].upper() == "INSERT",
        }
        if isinstance(query.result, Transfer):
            return _success(data | self.blobs.grant(query.result, client.presigned))
        data |= self.chunks.encode(query.result, arrow and not query.children)
        if query.children:
            data["statementTypeId"] = _MULTI_STATEMENT
            data["resultIds"] = ",".join(child.id for child in query.children)
            data["resultTypes"] = ",".join(str(int(child.outcome().type)) for child in query.children)
        return _success(data)

    def _status(self, query_id: str) -> list[Json]:
        if (status := self.engine.jobs.status(query_id)) == "NO_DATA":
            return []
        query = self.engine.jobs.find_query(query_id)
        entry: Json = {"id": query_id, "status": status, "sqlText": query.text, "sessionId": query.session.id}
        if error := query.error:
            entry |= {"errorCode": f"{error.errno:06}", "errorMessage": error.message}
        return [entry]

    def _abort(self, job: Job[Session] | None) -> Json:
        if not job or job.done.is_set():
            raise SqlError("Identified SQL statement is not currently executing.", 605, "01000")
        self.engine.cancel(job)
        return _success({})


def _takes_arrow(client: Client, own: Json) -> bool:
    levels = (client.login, client.session.parameters, own)
    given = {key.upper(): value for level in levels for key, value in level.items()}
    return next((str(given[key]) for key in RESULT_FORMATS if key in given), "").upper() != "JSON"


def _parameters(session: Session) -> list[Json]:
    values = {key: session.parameter(key) for key in _REPORTED}
    return [{"name": key, "value": value} for key, value in (values | _FIXED_PARAMETERS).items()]


def _in_progress(job: Job[Session], code: str) -> Json:
    data = {"queryId": job.query.id, "getResultUrl": f"/queries/{job.query.id}/result"}
    return _success(data) | {"code": code, "message": "Query execution in progress."}


def _success(data: Json) -> Json:
    return {"success": True, "code": None, "message": None, "data": data}


def failure(error: SqlError, query_id: str | None = None) -> Json:
    code = f"{error.errno:06}"
    data = {"errorCode": code, "sqlState": error.sqlstate, "queryId": query_id}
    return {"success": False, "code": code, "message": error.message, "data": data}

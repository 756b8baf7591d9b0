"""The HTTP interface."""

import asyncio
import json
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.errors import Error, OptionError
from rtmeta.telephony.options import chosen_options, number
from rtmeta.telephony.protocols.branching import BRANCHINGS, MAX_BRANCH_WAIT_S, keep_listening, stop_fork, with_key
from rtmeta.telephony.protocols.dialplan import assignments
from rtmeta.telephony.protocols.events import keys
from rtmeta.telephony.protocols.json_protocol import whole_number
from rtmeta.telephony.protocols.websockets import WEBSOCKET_PROTOCOLS
from rtmeta.telephony.refusals import UnavailableError
from rtmeta.telephony.results import checked_call_id, make_result
from rtmeta.telephony.server import access
from rtmeta.telephony.server.event_source import serve_events
from rtmeta.telephony.server.logs import log_event
from rtmeta.telephony.server.manager import CallManager
from rtmeta.telephony.server.openapi import describe_api
from rtmeta.telephony.server.udp import RtpListener
from rtmeta.telephony.server.uploads import Uploads
from rtmeta.telephony.server.websocket import serve_call
from rtmeta.telephony.settings import MAX_MESSAGE_BYTES, plain_address

_PAGE_FOLDER = Path(__file__).with_name("page")
_PAGE_FILES = {"/": "index.html", **{f"/{path.name}": path.name for path in _PAGE_FOLDER.glob("*.*s")}}
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_OPEN_PATHS = {*_PAGE_FILES, "/health", "/openapi.json"}
_TWILIO_PATHS = {"/twilio", "/twilio/{token}", "/branch/twilio"}
_HTTP_STATUS = {"final": 200, "pending": 202, "not_found": 404}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def build_app(manager: CallManager, rtp: RtpListener | None) -> web.Application:
    api = _Api(manager, rtp)
    app = web.Application(middlewares=[api.guard], client_max_size=MAX_MESSAGE_BYTES)
    if manager.settings.public_url:
        app.middlewares.insert(0, _one_request_a_connection)
    app.on_response_prepare.append(_add_headers)
    app.add_routes(
        [
            *(web.get(path, partial(_page_file, _PAGE_FOLDER / name)) for path, name in _PAGE_FILES.items()),
            web.get("/health", api.health),
            web.get("/metrics", api.metrics),
            web.get("/openapi.json", api.openapi),
            web.post("/analyze", Uploads(manager).analyze),
            web.get("/calls/{call_id:.+}", api.get_call),
            web.put("/calls/{call_id:.+}", api.put_call),
            web.get("/events/{call_id:.+}", partial(serve_events, manager), allow_head=False),
            web.post("/dialplan/{step:start|result}", api.dialplan),
        ]
    )
    for platform in BRANCHINGS:
        handler = partial(api.branch, platform)
        app.add_routes([web.get(f"/branch/{platform}", handler), web.post(f"/branch/{platform}", handler)])
    for protocol in WEBSOCKET_PROTOCOLS:
        paths = (f"/{protocol.name}", f"/{protocol.name}/{{token}}")
        app.add_routes([web.get(path, partial(serve_call, manager, protocol), allow_head=False) for path in paths])
    return app


@web.middleware
async def _one_request_a_connection(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A proxy keeps idle connections longer than we do, and a POST sent on one as we close it would end a call."""
    response = await handler(request)
    response.force_close()
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    if not isinstance(response, web.WebSocketResponse):
        response.headers.update(_HEADERS)


async def _page_file(path: Path, request: web.Request) -> web.Response:
    return web.Response(body=path.read_bytes(), content_type=_CONTENT_TYPES[path.suffix], charset="utf-8")


class _Api:
    def __init__(self, manager: CallManager, rtp: RtpListener | None) -> None:
        self._manager, self._settings, self._rtp = manager, manager.settings, rtp

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check access, and turn every refusal into one line of JSON."""
        resource = request.match_info.route.resource
        route = resource.canonical if resource else ""  # The path itself may hold a token or a call id.
        headers = {}
        try:
            await self._check_access(request, route)
            return await handler(request)
        except web.HTTPException as refusal:
            status, cause = refusal.status, str(refusal.text).partition("\n")[0]
            headers = {name: refusal.headers[name] for name in ("Allow", "WWW-Authenticate") if name in refusal.headers}
            if status in (401, 403):
                log_event("refused", route=route, cause=cause)
        except Error as error:
            status, cause = 503 if isinstance(error, UnavailableError) else 400, str(error)
        except TimeoutError:
            status, cause = 408, "the request's body did not arrive in time"
        except ConnectionError, HttpProcessingError, web.RequestPayloadError:
            status, cause = 400, "the request's body is cut off or malformed"
        self._manager.metrics.faults.labels("http").inc()
        return web.json_response({"error": cause}, status=status, headers=headers)

    async def _check_access(self, request: web.Request, route: str) -> None:
        access.check_source(request, self._settings)
        if route in _TWILIO_PATHS and self._settings.twilio_auth_token:
            access.check_twilio_signature(request, self._settings, _form(await self._body(request)))
        elif route not in _OPEN_PATHS:
            access.check_token(request, self._settings)

    async def _body(self, request: web.Request) -> bytes:
        return await asyncio.wait_for(request.read(), self._settings.idle_s) if request.body_exists else b""

    async def _fields(self, request: web.Request) -> Mapping[str, Any]:
        """The query, and over it a JSON or form body."""
        body = await self._body(request)
        if not body or request.content_type != "application/json":
            return {**request.query, **dict(_form(body))}
        try:
            return {**request.query, **json.loads(body)}
        except (RecursionError, TypeError, ValueError) as error:
            raise OptionError("the body is not a JSON object") from error

    async def health(self, request: web.Request) -> web.Response:
        """A replica that has lost Redis still hears calls, so it stays in service and says so."""
        manager = self._manager
        status = "draining" if manager.is_draining else "ok" if await manager.store.is_healthy() else "degraded"
        models = {name: engine.labels for name, engine in manager.engines.items()}
        health = {"status": status, "models": models, **vars(manager.versions)}
        return web.json_response(health, status=503 if manager.is_draining else 200)

    async def metrics(self, request: web.Request) -> web.Response:
        self._manager.metrics.redis_up.set(await self._manager.store.is_healthy())
        body = generate_latest(self._manager.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def openapi(self, request: web.Request) -> web.Response:
        return web.json_response(describe_api())

    async def get_call(self, request: web.Request) -> web.Response:
        kind = request.query.get("format", "text" if request.headers.get("Accept") == "text/plain" else "json")
        if kind not in ("json", "text"):
            raise OptionError("format must be json or text")
        result = await self._manager.look_up(
            request.match_info["call_id"], number("wait", request.query.get("wait", 0))
        )
        if kind == "text":  # For a dialplan's CURL(), which takes an error status for a failure.
            return web.Response(text=result["label"])
        return web.json_response(result, status=_HTTP_STATUS[result["status"]])

    async def put_call(self, request: web.Request) -> web.Response:
        call_id, fields = checked_call_id(request.match_info["call_id"]), await self._fields(request)
        options = chosen_options(fields)
        if "rtp_source" not in fields:
            await self._manager.store.set_options(call_id, options)
        elif self._rtp is None:
            raise OptionError("rtp_source needs a server started with --rtp-port")
        else:
            self._rtp.expect(*self._rtp_source(str(fields["rtp_source"])), call_id, options)
        return web.Response(status=204)

    async def dialplan(self, request: web.Request) -> web.Response:
        """For Asterisk's CURL(), which has a time limit where FastAGI has none. A refusal is variables too."""
        manager, fields, call_id = self._manager, await self._fields(request), ""
        try:
            call_id = checked_call_id(fields.get("call_id"))
            if request.match_info["step"] == "start":
                manager.reserve(call_id, chosen_options(fields))
                deadline_s = self._settings.call.updated(fields).deadline_s
                pending = assignments(make_result(call_id, "pending", manager.nothing_heard))
                return web.Response(text=f"{pending},RTMETA_DEADLINE_MS={math.ceil(1000 * deadline_s)}")
            result = await manager.look_up(call_id, number("wait", fields.get("wait", 0)))
        except Error as error:
            manager.report_fault("dialplan", str(error), call_id)
            result = make_result(call_id, "not_found", manager.nothing_heard, error)
        return web.Response(text=assignments(result))

    def _rtp_source(self, text: str) -> tuple[str, int]:
        host, _, port = text.rpartition(":")
        try:
            source = plain_address(host.strip("[]")), whole_number(port, "the port")
        except ValueError as error:
            raise OptionError("rtp_source must be an IP address and a port, as in 127.0.0.1:10000") from error
        if not self._settings.allows(source[0]):
            raise OptionError("rtp_source is not in --allow")
        return source

    async def branch(self, platform: str, request: web.Request) -> web.Response:
        """A request that names no call still gets an answer: an error here would end the phone call."""
        branches, branching = self._settings.branches, BRANCHINGS[platform]
        if not branches:
            raise web.HTTPNotFound(text="start the server with --branch LABEL=URL")
        fork = request.query.get("stream") if branching.has_forks else None
        label, key = UNKNOWN, None
        try:
            fields = await self._fields(request)
            if not branching.wants_reply(fields):
                return web.Response(status=204)
            key = next((pressed.key for pressed in keys(fields.get("Digits"))), None)
            wait_s = 0 if key else min(number("wait", request.query.get("wait", 0)), MAX_BRANCH_WAIT_S)
            result = await self._manager.look_up(request.query.get("call_id") or branching.call_id(fields), wait_s)
            label, key = result["label"], key or result["key"]
            if fork and not key and result["status"] == "pending":
                own_url = (self._settings.public_url or "").rstrip("/") + request.raw_path
                return web.Response(text=keep_listening(own_url), content_type=branching.content_type)
        except OptionError as error:
            self._manager.report_fault(platform, str(error))
        url = with_key(branches.get(label, branches[UNKNOWN]), key)
        reply = stop_fork(fork, url) if fork else branching.redirect(url, label)
        return web.Response(text=reply, content_type=branching.content_type)


def _form(body: bytes) -> list[tuple[str, str]]:
    return parse_qsl(body.decode(errors="replace"), keep_blank_values=True)

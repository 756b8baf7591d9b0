"""The OpenAPI description of `routes`."""

from importlib.metadata import version
from typing import Any, get_args

from rtmeta.core.decision import Reason
from rtmeta.tasks.answering import AnsweredBy
from rtmeta.telephony.options import RANGES, CallOptions
from rtmeta.telephony.protocols.branching import BRANCHINGS
from rtmeta.telephony.protocols.websockets import WEBSOCKET_PROTOCOLS
from rtmeta.telephony.refusals import ErrorCode
from rtmeta.telephony.results import FORMAT_VERSION, MAX_ID_CHARACTERS, Status

Json = dict[str, Any]
_TEXT, _NUMBER, _INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}
_CALL_ID = {"name": "call_id", "in": "path", "required": True, "schema": {**_TEXT, "maxLength": MAX_ID_CHARACTERS}}


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _map_of(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def _named(schema: str) -> Json:
    return {"$ref": f"#/components/schemas/{schema}"}


def _reply(description: str, schema: Json, content_type: str = "application/json") -> Json:
    return {"description": description, "content": {content_type: {"schema": schema}}}


def _query(**schemas: Json) -> list[Json]:
    return [{"name": name, "in": "query", "schema": schema} for name, schema in schemas.items()]


def _numbers(*names: str) -> list[Json]:
    """Or flags, if they have no range."""
    ranges = {name: {**_NUMBER, "minimum": low, "maximum": high} for name, (low, high) in RANGES.items()}
    return _query(**{name: ranges.get(name, {"type": "boolean"}) for name in names})


def _operation(summary: str, replies: dict[int, Json], parameters: list[Json] | None = None, **more: Any) -> Json:
    responses = {str(status): reply for status, reply in replies.items()}
    responses["default"] = _reply("A refusal, with its cause", _object(error=_TEXT))
    return {"summary": summary, "parameters": parameters or [], "responses": responses, **more}


def _schemas() -> Json:
    decision = _object(
        label=_TEXT,
        scores=_map_of(_NUMBER),
        confidence=_NUMBER,
        reason={"enum": get_args(Reason)},
        time_s=_NUMBER,
        speech_s=_NUMBER,
        kept_share=_NUMBER,
    )
    call = _object(
        version={"const": FORMAT_VERSION},
        call_id=_TEXT,
        status={"enum": get_args(Status)},
        key={"type": ["string", "null"]},
        answered_by={"enum": [*get_args(AnsweredBy), None]},
        tone={"type": ["string", "null"]},
        **{name: {"type": ["number", "null"]} for name in ("beep_s", "level_db", "snr_db", "pitch_hz")},
        error={"type": ["string", "null"]},
        error_code={"enum": [*get_args(ErrorCode), None]},
    )
    return {
        "Decision": decision,
        "Decisions": {"allOf": [_named("Decision"), _object(other_models=_map_of(_named("Decision")))]},
        "Result": {"allOf": [_named("Decisions"), call]},
    }


def _events() -> Json:
    messages = _reply("The call's messages, each as JSON, to its end", _TEXT, "text/event-stream")
    replies = {200: messages, 204: {"description": "Last-Event-ID was the call's last"}}
    return _operation("A followed call's events", replies, [_CALL_ID, *_numbers("wait")])


def _calls() -> Json:
    final = _reply("The final result; as text, the label alone, or unknown if there is none", _named("Result"))
    final["content"]["text/plain"] = {"schema": _TEXT}
    replies = {200: final, 202: _reply("Still listening", _named("Result")), 404: _reply("No call", _named("Result"))}
    return {
        "get": _operation(
            "A call's result", replies, [_CALL_ID, *_numbers("wait"), *_query(format={"enum": ["json", "text"]})]
        ),
        "put": _operation(
            "Set the options of a call that is about to start, mark its prompt, or name the sender of its RTP",
            {204: {"description": "Done"}},
            [_CALL_ID, *_numbers(*CallOptions.__dataclass_fields__), *_query(rtp_source=_TEXT)],
        ),
    }


def _analyze() -> Json:
    file = {**_TEXT, "format": "binary"}
    bodies = {"application/octet-stream": {"schema": file}, "multipart/form-data": {"schema": _object(file=file)}}
    answer = _object(
        channels={"type": "array", "items": _named("Decisions")}, omissions={"type": "array", "items": _TEXT}
    )
    return _operation(
        "Analyse a recording",
        {200: _reply("One entry per channel, and any sound that could not be decoded", answer)},
        [*_numbers("min_confidence", "timeline", "outbound"), *_query(encoding=_TEXT, sample_rate=_INTEGER)],
        requestBody={"required": True, "content": bodies},
    )


def describe_api() -> Json:
    models = _map_of({"type": "array", "items": _TEXT})
    status = {"enum": ["ok", "degraded", "draining"]}
    health = _object(status=status, models=models, version=_TEXT, model_versions=_map_of(_TEXT))
    states = {200: _reply("In service", health), 503: _reply("Shutting down", health)}
    paths = {
        "/health": {"get": _operation("Health, and each model's labels", states, security=[])},
        "/metrics": {"get": _operation("Prometheus metrics", {200: _reply("Metrics", _TEXT, "text/plain")})},
        "/analyze": {"post": _analyze()},
        "/calls/{call_id}": _calls(),
        "/events/{call_id}": {"get": _events()},
    }
    variables = {200: _reply("Channel variables, as the argument of Asterisk's MSet", _TEXT, "text/plain")}
    for step, summary, numbers in (
        ("start", "Reserve a call that is about to start", CallOptions.__dataclass_fields__),
        ("result", "A call's result", ["wait"]),
    ):
        parameters = [*_query(call_id=_TEXT), *_numbers(*numbers)]
        paths[f"/dialplan/{step}"] = {"post": _operation(summary, variables, parameters)}
    for platform, branching in BRANCHINGS.items():
        replies = {200: _reply("A redirect", {}, branching.content_type), 204: {"description": "Not yet"}}
        parameters = [*_numbers("wait"), *_query(call_id=_TEXT), *(_query(stream=_TEXT) if branching.has_forks else ())]
        operation = _operation(f"Send a {platform} call on to its label's address", replies, parameters)
        paths[f"/branch/{platform}"] = {"get": operation, "post": operation}
    for protocol in WEBSOCKET_PROTOCOLS:
        parameters = [*_numbers(*CallOptions.__dataclass_fields__), *_query(call_id=_TEXT)]
        if protocol.name in ("stream", "freeswitch"):
            parameters += _query(sample_rate=_INTEGER)
        upgrade = {101: {"description": "A WebSocket"}}
        paths[f"/{protocol.name}"] = {"get": _operation(f"Live audio: {protocol.name}", upgrade, parameters)}
    return {
        "openapi": "3.1.0",
        "info": {"title": "rtmeta", "version": version("rtmeta")},
        "paths": paths,
        "components": {"schemas": _schemas(), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "security": [{"token": []}, {}],
    }

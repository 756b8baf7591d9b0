"""`rtmeta serve`: the telephony server."""

import os
from difflib import get_close_matches
from typing import Annotated, Any

import typer

from rtmeta.cli.console import quiet_libraries
from rtmeta.core.errors import OptionError
from rtmeta.extras import needs_extra
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.settings import Settings

_PORTS, _CALLS, _RESULTS, _ACCESS, _LIMITS = "Listening", "Calls", "Results", "Access", "Limits"
_TEST_SUITE_VARIABLES = {"RTMETA_TEST_DATA", "RTMETA_ASTERISK_ROOT", "RTMETA_SCREENSHOTS"}


def _option(name: str, panel: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(envvar=f"RTMETA_{name.upper()}", rich_help_panel=panel, help=text, metavar=metavar)


def _refuse_unknown_variables(known: list[str]) -> None:
    """A misspelt one would leave a replica without its Redis, or a server without its limit."""
    for name in sorted(os.environ.keys() - {*known, *_TEST_SUITE_VARIABLES}):
        if name.startswith("RTMETA_"):
            likely = get_close_matches(name, known, 1, 0.8)
            raise OptionError(f"{name} is not a setting: {f'did you mean {likely[0]}?' if likely else 'unset it'}")


def command(
    context: typer.Context,
    host: Annotated[str, _option("host", _PORTS, "The address to listen on.")] = Settings.host,
    port: Annotated[int, _option("port", _PORTS, "For HTTP and WebSockets.")] = Settings.port,
    audiosocket_port: Annotated[int | None, _option("audiosocket_port", _PORTS, "Usually 9092.")] = None,
    agi_port: Annotated[int | None, _option("agi_port", _PORTS, "For FastAGI; usually 4573.")] = None,
    rtp_port: Annotated[int | None, _option("rtp_port", _PORTS, "For RTP, over UDP.")] = None,
    rtp_payload: Annotated[
        list[str] | None, _option("rtp_payload", _PORTS, "Another payload type. Repeatable.", "97=L16/16000")
    ] = None,
    model: Annotated[
        list[str] | None, _option("model", _CALLS, "A bundled model or an ONNX file. Repeatable; the first branches.")
    ] = None,
    min_confidence: Annotated[
        float | None, _option("min_confidence", _CALLS, "What the first model needs for a label; else its own.")
    ] = None,
    max_speech_s: Annotated[
        float, _option("max_speech_s", _CALLS, "Give up after this much speech.")
    ] = CallOptions.max_speech_s,
    no_speech_timeout_s: Annotated[
        float, _option("no_speech_timeout_s", _CALLS, "Give up after this much audio with no speech.")
    ] = CallOptions.no_speech_timeout_s,
    deadline_s: Annotated[
        float, _option("deadline_s", _CALLS, "Give up this long after the prompt, by the clock.")
    ] = CallOptions.deadline_s,
    min_level_db: Annotated[
        float,
        _option("min_level_db", _CALLS, "A voice under this many dBFS is not the caller; -200 for no floor."),
    ] = CallOptions.min_level_db,
    branch: Annotated[
        list[str] | None, _option("branch", _RESULTS, "Where /branch sends a label. Repeatable.", "LABEL=URL")
    ] = None,
    webhook_url: Annotated[str | None, _option("webhook_url", _RESULTS, "Post each result here.")] = None,
    webhook_secret: Annotated[str | None, _option("webhook_secret", _RESULTS, "Signs the webhook.")] = None,
    redis_url: Annotated[str | None, _option("redis_url", _RESULTS, "Share results between replicas.")] = None,
    result_ttl_s: Annotated[
        float, _option("result_ttl_s", _RESULTS, "How long a result is kept.")
    ] = Settings.result_ttl_s,
    public_url: Annotated[str | None, _option("public_url", _ACCESS, "The address of your proxy or tunnel.")] = None,
    token: Annotated[str | None, _option("token", _ACCESS, "The secret that requests must carry.")] = None,
    twilio_auth_token: Annotated[
        str | None, _option("twilio_auth_token", _ACCESS, "Check Twilio's signature in place of the token.")
    ] = None,
    allow: Annotated[
        list[str] | None, _option("allow", _ACCESS, "Who may send AudioSocket, FastAGI and RTP. Repeatable.", "CIDR")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, _option("allow_origin", _ACCESS, "Another site that may open WebSockets. Repeatable.", "URL")
    ] = None,
    max_calls: Annotated[int, _option("max_calls", _LIMITS, "Undecided calls at a time.")] = Settings.max_calls,
    max_results: Annotated[int, _option("max_results", _LIMITS, "Results kept in memory.")] = Settings.max_results,
    max_upload_mb: Annotated[float, _option("max_upload_mb", _LIMITS, "The largest upload.")] = Settings.max_upload_mb,
    idle_s: Annotated[float, _option("idle_s", _LIMITS, "How long a peer may send nothing.")] = Settings.idle_s,
    shutdown_s: Annotated[
        float, _option("shutdown_s", _LIMITS, "How long calls may go on after SIGTERM.")
    ] = Settings.shutdown_s,
) -> None:
    """Hear live calls from Asterisk, Twilio and others, and serve a demo page."""
    _refuse_unknown_variables([f"RTMETA_{name.upper()}" for name in context.params])
    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    call = CallOptions().updated(given)
    settings = Settings(call=call, **{name: value for name, value in given.items() if not hasattr(call, name)})
    with needs_extra("server"):
        from rtmeta.telephony.server.main import run

    with quiet_libraries():  # The log is JSON lines, whatever an upload's decoder has to say.
        run(settings)

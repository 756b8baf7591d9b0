import io
import json
import re
from hashlib import sha256
from importlib.metadata import version

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.bundled import model_path
from tests.telephony.support import BEARER, TOKEN, audiosocket, clip, dial, form, new_id, voice, websocket
from tools.telephony import harness


def wav(samples, subtype="PCM_16"):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, subtype, format="WAV")
    return file.getvalue()


def first_line(server, request):
    with dial(server, "http", request) as client:
        return client.makefile("rb").readline()


def test_an_upload_gets_the_librarys_decision_per_model(server):
    [channel] = server.request("/analyze", clip("female").read_bytes())[1]["channels"]
    assert channel.pop("other_models") == {"lin2003": vars(rtmeta.Engine("lin2003").analyze(clip("female")))}
    assert channel == vars(rtmeta.analyze(clip("female")))


def test_channels_are_never_blended(server, voices):
    stereo = wav(np.stack([voices["male"][:24000], voices["female"][:24000]], axis=1))
    channels = server.request("/analyze", **form("=é call.wav", stereo))[1]["channels"]
    assert [channel["label"] for channel in channels] == ["male", "female"]


def test_a_decoders_remarks_stay_out_of_the_log(server, voices):
    soundfile.write(file := io.BytesIO(), voices["male"], 8000, format="MP3")
    assert server.request("/analyze", file.getvalue()[: file.tell() * 2 // 3])[1]["channels"][0]["label"] == "male"
    assert all(map(json.loads, server.log.splitlines()))


def test_headerless_audio_is_described_by_its_name_or_the_query(server):
    audio = b"".join(voice("male", "mulaw"))
    by_name = server.request("/analyze", **form("call.ulaw", audio))[1]
    assert by_name == server.request("/analyze?encoding=mulaw&sample_rate=8000", audio)[1]
    assert by_name["channels"][0]["label"] == "male"


@pytest.mark.parametrize(
    ("path", "keywords", "status", "cause"),
    [
        ("/analyze", {"body": b""}, 400, "empty"),
        ("/analyze", {"body": b"RIFF\x24\0\0\0WAVEfmt "}, 400, "damaged"),
        ("/analyze", {"body": b"plain words " * 50}, 400, "not audio"),
        ("/analyze", {"body": wav(np.full(8000, np.nan), "FLOAT")}, 400, "NaN"),
        ("/analyze", {"body": wav(np.zeros((10, 300)))}, 400, "300 channels"),
        ("/analyze?encoding=mulaw&sample_rate=4000000", {"body": bytes(99)}, 400, "4000000 Hz"),
        ("/analyze?encoding=s16le", {"body": bytes(99)}, 400, "needs its sample_rate"),
        ("/analyze?encoding=morse", {"body": bytes(99)}, 400, "encoding"),
        ("/analyze?sample_rate=fast", {"body": bytes(99)}, 400, "sample_rate"),
        ("/analyze?min_confidence=2", {"body": bytes(99)}, 400, "min_confidence"),
        ("/analyze", {**form("a.wav", b""), "body": b"no parts"}, 400, "form"),
        ("/analyze", {**form("a.wav", b""), "body": form("a.wav", bytes(99))["body"][:-20]}, 400, "form"),
        ("/analyze", {"body": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "form"),
        ("/analyze", {"body": b"not gzip", "headers": {"Content-Encoding": "gzip"}}, 400, "not audio"),
        ("/analyze", {}, 405, "Method"),
        ("/calls/x?wait=inf", {}, 400, "wait"),
        ("/calls/x?format=xml", {}, 400, "format"),
        ("/calls/" + "x" * 300, {}, 400, "call id"),
        ("/calls/x?deadline_s=0", {"method": "PUT"}, 400, "deadline_s"),
        ("/calls/x?rtp_source=somewhere", {"method": "PUT"}, 400, "rtp_source"),
        ("/calls/x", {"method": "PUT", "body": b"[1]", "headers": {"Content-Type": "application/json"}}, 400, "JSON"),
        ("/twilio", {}, 400, "WebSocket"),
        ("/branch/twilio", {}, 404, "--branch"),
        ("/page/../routes.py", {}, 404, "Not Found"),
    ],
)
def test_a_bad_request_gets_one_line_that_names_the_cause(server, path, keywords, status, cause):
    reply = server.request(path, **keywords)
    assert reply[0] == status
    assert cause in reply[1]["error"]
    assert "\n" not in reply[1]["error"]


def test_an_upload_over_the_limit_is_refused_declared_or_not(strict_server):
    head = b"POST /analyze HTTP/1.1\r\nHost: localhost\r\n"
    assert b"413" in first_line(strict_server, head + b"Content-Length: 999999999999\r\n\r\n")
    assert b"413" in first_line(strict_server, head + b"Transfer-Encoding: chunked\r\n\r\n40000\r\n" + bytes(0x40000))


def test_health_and_metrics(server):
    audiosocket(server, new_id(), voice("male"))
    labels = ["female", "male"]
    models = {name: sha256(model_path(name).read_bytes()).hexdigest()[:12] for name in ("gender", "lin2003")}
    versions = {"version": version("rtmeta"), "model_versions": models}
    assert server.request("/health") == (200, {"status": "ok", "models": dict.fromkeys(models, labels), **versions})
    assert json.loads(server.log.partition("\n")[0]).items() >= versions.items()
    metrics = server.request("/metrics")[1]
    assert f'rtmeta_build_info{{version="{version("rtmeta")}"}} 1' in metrics
    assert f'rtmeta_model_info{{model="gender",version="{models["gender"]}"}} 1' in metrics
    counter = r'rtmeta_calls_total{label="male",protocol="audiosocket",reason="plateau"} [1-9]'
    assert re.search(counter, metrics)


def test_the_openapi_description_matches_the_server(server):
    api = server.request("/openapi.json")[1]
    for path, operations in api["paths"].items():
        for method in operations:
            reply = server.request(path.replace("{call_id}", "nobody"), method=method.upper())[1]
            assert not re.search("Not Found|Not Allowed", json.dumps(reply)), (method, path)
    schemas = api["components"]["schemas"]
    parts = schemas["Decision"], schemas["Decisions"]["allOf"][1], schemas["Result"]["allOf"][1]
    assert {name for part in parts for name in part["properties"]} == set(server.result("nobody", 0))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1", "Origin": "http://[::1]:1"}, 200),
        ({"Host": "rebound.example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Host": "["}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
        ({"Origin": "https://other.example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_without_a_token_only_local_requests_are_answered(server, headers, status):
    assert server.request("/health", headers=headers)[0] == status


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/telnyx", {}, 401),
        ("/telnyx/wrong", {"Authorization": "Basic é"}, 401),
        ("/telnyx?token=%ff", {"Authorization": "Bearer é"}, 401),
        (f"/telnyx/{TOKEN}", {}, 101),
        (f"/telnyx?token={TOKEN}", {}, 101),
        ("/telnyx", {"X-Telnyx-Streaming-Auth-Token": TOKEN}, 101),
        ("/jambonz", {"Authorization": "Basic dTpzM2NyZXQtdDBrZW4="}, 101),
        ("/stream", BEARER, 101),
        ("/stream", {**BEARER, "Origin": "https://example.com"}, 101),
        ("/stream", {**BEARER, "Origin": "https://app.example.com"}, 101),
        ("/stream", {**BEARER, "Origin": "https://other.example.com"}, 403),
        ("/twilio", {"X-Twilio-Signature": "4qZsm0/0bGQYw36gQ+0YyAX07W0="}, 101),  # from Twilio's SDK
        ("/twilio", {"X-Twilio-Signature": "5qZsm0/0bGQYw36gQ+0YyAX07W0="}, 403),
        ("/twilio", BEARER, 403),
        ("/metrics", {"X-Twilio-Signature": "4qZsm0/0bGQYw36gQ+0YyAX07W0="}, 401),
        ("/calls/x", {}, 401),
        ("/branch/plivo", {}, 401),
        ("/health", {}, 200),
        ("/", {}, 200),
    ],
)
def test_tokens_signatures_and_origins(public_server, path, headers, status):
    extra = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
    assert int(first_line(public_server, harness.upgrade_request(path)[:-2] + extra + b"\r\n").split()[1]) == status


def test_a_proxy_is_told_not_to_reuse_a_connection(server, public_server):
    def closes(server, path):
        with dial(server, "http", f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()) as proxy:
            return b"Connection: close" in proxy.recv(4096)

    assert [closes(public_server, "/health"), closes(public_server, "/metrics")] == [True, True]
    assert not closes(server, "/health")


@pytest.mark.parametrize(
    ("host", "origin"),
    [("127.0.0.1", "http://127.0.0.1"), ("127.0.0.1:8080", "http://127.0.0.1:8080")],
    ids=["mod_audio_fork", "mod_audio_stream"],
)
def test_the_origins_that_freeswitch_sends_are_accepted(server, host, origin):
    request = harness.upgrade_request("/freeswitch").replace(b"127.0.0.1", f"{host}\r\nOrigin:{origin}".encode())
    assert b"101" in first_line(server, request)


@pytest.mark.parametrize(
    ("call_id", "logged"),
    [
        ("1767543210.42", "1767543210.42"),
        ("pbx1-1767543210.42", "pbx1-1767543210.42"),
        ("ticket-17", "ticket-17"),
        ("to-555-010-0123", "to-###-###-####"),
        ("alice@example.com", "*@example.com"),
    ],
)
def test_each_result_is_logged_with_its_call_id(server, call_id, logged):
    websocket(server, "/asterisk", harness.asterisk_call(call_id, voice("male")))
    assert harness.wait_until(lambda: logged in [event["call_id"] for event in server.events("result")])


def test_logs_hold_no_secret_and_no_phone_number(public_server):
    messages = harness.telnyx_call("+15555550123", voice("male", "mulaw"))
    websocket(public_server, f"/telnyx/{TOKEN}", messages)
    websocket(public_server, f"/telnyx/{TOKEN}", [messages[1][:-5]])
    first_line(public_server, f"GET /telnyx/{TOKEN} +15555550100 HTTP/9\r\n\r\n".encode())
    public_server.request(f"/twilio/{TOKEN}")
    harness.wait_until(lambda: any(event["route"] == "/twilio/{token}" for event in public_server.events("refused")))
    assert {"result", "fault", "refused"} <= {json.loads(line)["event"] for line in public_server.log.splitlines()}
    assert not re.search(f"{TOKEN}|155555501", public_server.log)

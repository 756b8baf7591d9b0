"""Play each platform's part in the flow that its page tells users to paste."""

import base64
import hmac
import html
import json
import re
import shutil
import signal
import subprocess
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from tests.telephony.conftest import BRANCHES
from tests.telephony.support import BEARER, TOKEN, code_blocks, dial, free_port, new_id, voice, voice_for, websocket
from tools.telephony import harness
from tools.telephony.harness import LOOPBACK, WEBSOCKET_CALLS, wait_until

JSON_TYPE = {"Content-Type": "application/json"}


def addresses(platform, call_id):
    """The paths of the stream and of the request that follows it."""
    page = f"platforms/{platform}.md"
    snippet = (code_blocks(page, "xml") + code_blocks(page, "json"))[0]
    (ElementTree.fromstring if snippet.startswith("<") else json.loads)(snippet)
    snippet = re.sub(r"CALL_ID|\{\{CallSid}}", call_id, html.unescape(snippet).replace("TOKEN", TOKEN))
    return [re.search(rf'{scheme}s?://voice\.example\.com(/[^"< ]*)', snippet)[1] for scheme in ("ws", "http")]


def signed(url, fields):
    text = url + "".join(name + value for name, value in sorted(fields.items()))
    return {"X-Twilio-Signature": base64.b64encode(hmac.digest(b"12345", text.encode(), "sha1")).decode()}


def next_address(server, platform, path, call_id):
    if platform == "jambonz":
        return server.request(path, json.dumps({"call_sid": call_id}).encode(), headers=JSON_TYPE)[1][0]["actionHook"]
    if platform == "vonage":
        assert server.request(path, b'{"status": "answered"}', headers=JSON_TYPE)[0] == 204
        event = {"status": "disconnected", "headers": {"call_id": call_id}}
        return server.request(path, json.dumps(event).encode(), headers=JSON_TYPE)[1][0]["eventUrl"][0]
    return next_verbs(server, path, **{"CallUUID" if platform == "plivo" else "CallSid": call_id}).findtext("Redirect")


def next_verbs(server, path, **fields):
    fields |= {"From": "+15555550100", "Empty": ""}
    reply = server.request(path, urlencode(fields).encode(), headers=signed(f"https://example.com{path}", fields))[1]
    return ElementTree.fromstring(reply)


@pytest.mark.parametrize("label", BRANCHES)
@pytest.mark.parametrize("platform", ["twilio", "signalwire", "telnyx", "plivo", "vonage", "jambonz"])
def test_a_call_takes_its_branch(public_server, platform, label):
    call_id = new_id()
    stream, branch = addresses(platform, call_id)
    audio = [b"\xff" * 16000] * 31 if label == "unknown" else voice_for(platform, label)
    signature = signed(f"wss://example.com:443{stream}/", {})
    websocket(public_server, stream, WEBSOCKET_CALLS[platform](call_id, audio), headers=signature)
    assert next_address(public_server, platform, branch, call_id) == f"https://ivr.example.com/{BRANCHES[label]}"


@pytest.mark.parametrize("platform", ["twilio", "signalwire"])
def test_a_fork_is_waited_for_in_gather_and_stopped_by_the_platform(public_server, platform):
    stream, branch = addresses(platform, call_id := new_id())
    connected, start, *media = WEBSOCKET_CALLS[platform](call_id, voice("male", "mulaw"), deadline_s="60")
    start = json.loads(start)
    start["start"]["tracks"] = ["inbound", "outbound"]
    start["start"]["mediaFormat"]["channels"] = 1 if platform == "twilio" else 2
    signature = "X-Twilio-Signature: {X-Twilio-Signature}\r\n\r\n".format_map(signed(f"wss://example.com{stream}", {}))
    with dial(public_server, "http", harness.upgrade_request(stream)[:-2], signature.encode()) as fork:
        assert b"101" in fork.recv(999)
        fork.sendall(b"".join(map(harness.websocket_frame, (connected, json.dumps(start)))))
        wait_until(lambda: public_server.request(f"/calls/{call_id}", headers=BEARER)[0] == 202)
        gather, again = next_verbs(public_server, branch, CallSid=call_id)
        assert (gather.tag, gather.get("action"), again.text) == ("Gather", *[f"https://example.com{branch}"] * 2)
        pressed = next_verbs(public_server, branch, CallSid=call_id, Digits="#")
        assert pressed.findtext("Redirect") == "https://ivr.example.com/neutral?key=%23"

        fork.sendall(b"".join(map(harness.websocket_frame, media)))
        decided = next_verbs(public_server, f"{branch}&wait=10", CallSid=call_id)
        assert decided.find("Stop/Stream").get("name") == "rtmeta"
        assert decided.findtext("Redirect") == f"https://ivr.example.com/{BRANCHES['male']}"
        fork.sendall(harness.websocket_frame("ping", 9))
        assert fork.recv(99) == b"\x8a\x04ping"  # and no close before it


def test_a_key_that_ended_the_stream_is_added_to_the_address(public_server):
    stream, branch = addresses("plivo", call_id := new_id())
    press = json.dumps({"event": "dtmf", "dtmf": {"track": "inbound", "digit": "1"}})
    websocket(public_server, stream, [*harness.plivo_call(call_id, []), press])
    assert next_address(public_server, "plivo", branch, call_id) == "https://ivr.example.com/neutral?key=1"


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_the_proxy_keeps_the_call_while_the_server_hangs_or_is_down(start_server, tmp_path, request):
    branches = "--branch=unknown=https://ivr.example.com/unheard"
    server, port = start_server("--public-url=https://example.com", f"--token={TOKEN}", branches), free_port()
    locations = code_blocks("server.md", "nginx")[0].replace("8080", str(server.ports["port"]))
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    http = f"http {{ access_log off; {folders} server {{ listen {LOOPBACK}:{port}; {locations} }} }}"
    (tmp_path / "conf").write_text(f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} {http}")
    nginx = subprocess.Popen(["nginx", "-e", "stderr", "-c", tmp_path / "conf"])
    request.addfinalizer(lambda: (nginx.kill(), nginx.wait()))
    wait_until((tmp_path / "pid").exists)
    server.url = f"http://{LOOPBACK}:{port}"
    branch = addresses("plivo", call_id := new_id())[1]
    assert next_address(server, "plivo", branch, call_id).endswith("/unheard")
    for number in (signal.SIGSTOP, signal.SIGKILL):
        server.process.send_signal(number)
        assert next_address(server, "plivo", branch, call_id) == "https://ivr.example.com/neutral"


@pytest.mark.parametrize("platform", ["vonage", "jambonz"])
def test_a_last_step_takes_the_neutral_branch_without_the_server(public_server, platform):
    path = f"/branch/{platform}?token={TOKEN}"
    unheard = public_server.request(path, b'{"status": "failed"}', headers=JSON_TYPE)[1]
    assert json.loads(code_blocks(f"platforms/{platform}.md", "json")[0])[-1:] == unheard


def test_a_call_that_was_never_heard_or_has_no_id_takes_unknown(public_server):
    for call_id in (new_id(), ""):
        assert next_address(public_server, "plivo", f"/branch/plivo?token={TOKEN}", call_id).endswith("/neutral")


def test_twilios_signature_covers_the_form(public_server):
    signature = signed("https://example.com/branch/twilio", {"CallSid": "mine"})
    assert public_server.request("/branch/twilio", b"CallSid=theirs", headers=signature)[0] == 403


def test_the_signatures_of_twilios_own_sdk_are_accepted(public_server):
    validator = pytest.importorskip("twilio.request_validator").RequestValidator("12345")
    fields = {"CallSid": "CA1", "CallerName": "Zoë & Co", "To": ""}
    signature = {"X-Twilio-Signature": validator.compute_signature("https://example.com/branch/twilio?wait=0", fields)}
    assert public_server.request("/branch/twilio?wait=0", urlencode(fields).encode(), headers=signature)[0] == 200

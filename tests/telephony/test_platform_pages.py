"""Play each platform's part in the flow that its page tells users to paste."""

import base64
import hmac
import html
import json
import re
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

from tests.telephony.conftest import BRANCHES
from tests.telephony.support import TOKEN, code_blocks, new_id, voice, voice_for, websocket
from tools.telephony.harness import WEBSOCKET_CALLS

JSON_TYPE = {"Content-Type": "application/json"}


def addresses(platform, call_id, host=r"voice\.example\.com"):
    """The paths of the stream and of the request that follows it."""
    page = f"platforms/{platform}.md"
    snippet = (code_blocks(page, "xml") + code_blocks(page, "json"))[0]
    (ElementTree.fromstring if snippet.startswith("<") else json.loads)(snippet)
    snippet = re.sub(r"CALL_ID|\{\{CallSid}}|\$\{uuid}", call_id, html.unescape(snippet).replace("TOKEN", TOKEN))
    return [re.search(rf'{scheme}s?://{host}(/[^"< ]*)', snippet)[1] for scheme in ("ws", "http")]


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
    fields = {"From": "+15555550100", "CallUUID" if platform == "plivo" else "CallSid": call_id, "Empty": ""}
    reply = server.request(path, urlencode(fields).encode(), headers=signed(f"https://example.com{path}", fields))[1]
    return ElementTree.fromstring(reply).findtext("Redirect")


@pytest.mark.parametrize("label", BRANCHES)
@pytest.mark.parametrize("platform", ["twilio", "signalwire", "telnyx", "plivo", "vonage", "jambonz"])
def test_a_call_takes_its_branch(public_server, platform, label):
    call_id = new_id()
    stream, branch = addresses(platform, call_id)
    audio = [b"\xff" * 16000] * 31 if label == "unknown" else voice_for(platform, label)
    signature = signed(f"wss://example.com:443{stream}/", {})
    websocket(public_server, stream, WEBSOCKET_CALLS[platform](call_id, audio), headers=signature)
    assert next_address(public_server, platform, branch, call_id) == f"https://ivr.example.com/{BRANCHES[label]}"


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


def test_freeswitch(server):
    stream, look_up = addresses("freeswitch", new_id(), r"127\.0\.0\.1:8080")
    websocket(server, stream, voice("female"))
    assert server.request(look_up) == (200, "female")

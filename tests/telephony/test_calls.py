"""Calls over AudioSocket, FastAGI and the WebSocket protocols, against a running server."""

import json
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter

import numpy as np
import pytest

from tests.telephony.support import audiosocket, dial, dialplan, library_decision, new_id, voice, voice_for, websocket
from tools.telephony import harness
from tools.telephony.harness import END_FRAME, WEBSOCKET_CALLS, wait_until

STOP = json.dumps({"type": "stop"})
STUBBORN = {"max_speech_s": "0.5", "min_confidence": "1"}


def agi(server, script, call_id):
    """The variables that the server sets."""
    variables = {}
    with dial(server, "agi", f"agi_network_script: {script}\nagi_arg_1: {call_id}\n\n".encode()) as asterisk:
        for command in asterisk.makefile():
            _, _, name, value = command.strip().split(" ", 3)
            variables[name] = value.strip('"')
            asterisk.sendall(b"200 result=1\n")
    return variables


@pytest.mark.parametrize("label", ["female", "male"])
def test_audiosocket_stores_the_librarys_decision_before_handing_back(server, label):
    result = audiosocket(server, new_id(), voice(label))
    assert result.items() >= library_decision(voice(label)).items()
    assert (result["label"], result["status"], result["error"]) == (label, "final", None)
    assert result["other_models"]["lin2003"]["speech_s"] > 0


def test_audiosocket_reads_on_after_handing_back_so_that_nothing_is_reset(server):
    frames = harness.audiosocket_call(new_id(), voice("male", sample_rate=16000), 0x12)
    with dial(server, "audiosocket", *frames) as asterisk:
        assert asterisk.recv(9) == END_FRAME
        asterisk.sendall(b"".join(frames[1:]))
        asterisk.shutdown(socket.SHUT_WR)
        assert asterisk.recv(9) == b""


def test_a_hang_up_or_an_end_frame_gives_the_answer_so_far(server):
    heard, call_id = voice("female")[:7], new_id()
    dial(server, "audiosocket", *harness.audiosocket_call(call_id, heard)).close()
    assert server.result(call_id.upper()).items() >= library_decision(heard).items()
    assert audiosocket(server, new_id(), heard, END_FRAME)["time_s"] == 0.14


def test_fastagi_sets_options_and_variables(server):
    call_id = new_id()
    assert agi(server, "result", call_id)["RTMETA_LABEL"] == "unknown"
    assert agi(server, "options?min_confidence=1&max_speech_s=0.5", call_id) == {}
    result = audiosocket(server, call_id, voice("male"))
    assert result.items() >= library_decision(voice("male"), min_confidence=1, max_speech_s=0.5).items()
    variables = agi(server, "result?wait=1", call_id)
    assert (variables["RTMETA_REASON"], variables["RTMETA_CONFIDENCE"]) == ("deadline", f"{result['confidence']:.3f}")
    assert variables["RTMETA_LIN2003_LABEL"] == result["other_models"]["lin2003"]["label"]


@pytest.mark.parametrize("script", ["nonsense", "result?wait=soon", "options?deadline_s=-1"])
def test_fastagi_closes_on_a_bad_request(server, script):
    assert agi(server, script, new_id()) == {}


def test_the_deadline_needs_no_packet(server):
    call_id = new_id()
    assert server.request(f"/calls/{call_id}?deadline_s=0.1", method="PUT")[0] == 204
    result = audiosocket(server, call_id, [])
    assert (result["label"], result["reason"], result["status"]) == ("unknown", "no_speech", "final")


def test_a_final_result_is_never_overwritten(server):
    call_id = new_id()
    first = audiosocket(server, call_id, voice("female"))
    assert audiosocket(server, call_id, voice("male")) == first
    [reply] = websocket(server, f"/stream?sample_rate=8000&call_id={call_id}", voice("male"))
    assert json.loads(reply).items() >= {"call_id": call_id, "label": "unknown", "error_code": "duplicate"}.items()
    assert server.result(call_id) == first


def test_variables_tell_a_silent_caller_from_one_who_was_not_heard(server):
    def told(call_id):
        variables = agi(server, "result", call_id)
        assert dialplan(server, "result", call_id=call_id) == variables
        return [variables[f"RTMETA_{name}"] for name in ("LABEL", "STATUS", "REASON", "ERROR")]

    call_id = new_id()
    assert told(call_id) == ["unknown", "not_found", "", ""]
    with dial(server, "audiosocket", *harness.audiosocket_call(call_id, [bytes(320)])):
        wait_until(lambda: told(call_id) == ["unknown", "pending", "", ""])
    wait_until(lambda: told(call_id) == ["unknown", "final", "no_speech", ""])
    assert dialplan(server, "start", call_id=call_id)["RTMETA_ERROR"] == "duplicate"
    assert dialplan(server, "start", call_id=new_id(), deadline_s="soon")["RTMETA_ERROR"] == "bad_input"
    audiosocket(server, call_id := new_id(), voice("male", "s16be"))
    assert told(call_id) == ["unknown", "final", "", "bad_input"]


@pytest.mark.parametrize(
    ("platform", "press"),
    [
        ("asterisk", {"event": "DTMF_END", "digit": "#"}),
        ("twilio", {"event": "dtmf", "dtmf": {"track": "inbound_track", "digit": "#"}}),
        ("telnyx", {"event": "dtmf", "dtmf": {"digit": "#"}}),
        ("vonage", {"event": "websocket:dtmf", "digit": "#"}),
        ("jambonz", {"event": "dtmf", "dtmf": "#"}),
    ],
)
def test_a_key_is_kept_only_if_it_is_to_end_the_call(server, platform, press):
    for end_on_key, expected in (("1", ("unknown", "#")), ("0", ("male", None))):
        call_id, audio = new_id(), voice_for(platform, "male")
        messages = WEBSOCKET_CALLS[platform](call_id, audio, end_on_key=end_on_key)
        messages.insert(2 if platform in ("twilio", "telnyx") else 1, json.dumps(press))
        websocket(server, f"/{platform}", messages)
        assert itemgetter("label", "key")(server.result(call_id)) == expected


def test_the_silence_that_a_phone_does_not_send_is_heard_too(server):
    server.request(f"/calls/{(call_id := new_id())}?no_speech_timeout_s=0.7&deadline_s=600", method="PUT")
    assert audiosocket(server, call_id, [bytes(320)])["time_s"] == pytest.approx(0.7, abs=0.03)


def test_a_phone_that_sends_nothing_in_silence_is_not_taken_for_stalled(strict_server):
    opening, quiet, *speech = harness.audiosocket_call(call_id := new_id(), [bytes(320), *voice("male")])
    with dial(strict_server, "audiosocket", opening, quiet) as asterisk:
        assert strict_server.result(call_id, 1.2)["status"] == "pending"
        asterisk.sendall(b"".join(speech))
        assert strict_server.result(call_id)["label"] == "male"


def test_the_deadline_starts_when_a_marked_prompt_ends(server):
    server.request(f"/calls/{(call_id := new_id())}?deadline_s=0.1", method="PUT")
    server.request(f"/calls/{call_id}?prompt_playing=1", method="PUT")
    with dial(server, "audiosocket", *harness.audiosocket_call(call_id, [bytes(320)])):
        assert server.result(call_id, 0.6)["status"] == "pending"
        server.request(f"/calls/{call_id}?prompt_playing=0", method="PUT")
        assert server.result(call_id, 5)["status"] == "final"


@pytest.mark.parametrize(
    ("sent", "declared"),
    [
        *(("s16be", "s16le"), ("s16le", "s16be"), ("mulaw", "s16le"), ("alaw", "s16le")),
        *(("f32le", "s16le"), ("s16le", "mulaw"), ("s16le", "alaw")),
    ],
)
def test_a_stream_in_another_encoding_than_declared_is_told_which(server, sent, declared):
    replies = websocket(server, f"/stream?sample_rate=8000&encoding={declared}", [*voice("male", sent), STOP])
    decision = json.loads(replies[-1])
    assert decision["label"] == "unknown"
    assert decision["error"].endswith(f"declared as {declared}, but looks like {sent}")


def test_a_second_stream_cannot_answer_for_a_call_in_progress(server):
    call_id = new_id()
    opening, *frames = harness.audiosocket_call(call_id, voice("female"))
    with dial(server, "audiosocket", opening) as first:
        wait_until(lambda: server.request(f"/calls/{call_id}")[0] == 202)
        assert audiosocket(server, call_id, voice("male"))["status"] == "pending"
        first.sendall(b"".join(frames))
        assert server.result(call_id)["label"] == "female"


def test_a_look_up_may_come_before_its_call(server):
    call_id = new_id()
    status, result = server.request(f"/calls/{call_id}?wait=0.05")
    assert (status, result["status"], result["label"]) == (404, "not_found", "unknown")
    assert server.request(f"/calls/{call_id}?format=text") == (200, "unknown")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(server.request, f"/calls/{call_id}?wait=20", headers={"Accept": "text/plain"})
        server.request("/health")
        audiosocket(server, call_id, voice("male"))
        assert waiting.result(10) == (200, "male")


@pytest.mark.parametrize("label", ["female", "male"])
@pytest.mark.parametrize("platform", WEBSOCKET_CALLS)
def test_each_platform_gets_the_librarys_decision(server, platform, label):
    call_id, audio = new_id(), voice_for(platform, label)
    replies = websocket(server, f"/{platform}", WEBSOCKET_CALLS[platform](call_id, audio))
    result = server.result(call_id, 0)
    encoding = "mulaw" if platform in harness.MULAW_PLATFORMS else "s16le"
    assert result["label"] == label
    assert result.items() >= library_decision(audio, encoding).items()
    farewells = {
        "asterisk": [{"command": "HANGUP"}],
        "jambonz": [{"type": "disconnect"}],
        "freeswitch": [{"type": "json", "data": result}],
    }
    assert list(map(json.loads, replies)) == farewells.get(platform, [])


@pytest.mark.parametrize("platform", WEBSOCKET_CALLS)
def test_each_platform_carries_options(server, platform):
    call_id, query = new_id(), "?max_speech_s=0.5&min_confidence=1" if platform == "plivo" else ""
    audio = voice_for(platform, "male")
    websocket(server, f"/{platform}{query}", WEBSOCKET_CALLS[platform](call_id, audio, **STUBBORN))
    encoding = "mulaw" if platform in harness.MULAW_PLATFORMS else "s16le"
    expected = library_decision(audio, encoding, max_speech_s=0.5, min_confidence=1)
    assert server.result(call_id, 0).items() >= {**expected, "reason": "deadline"}.items()


def test_an_empty_call_id_leaves_the_platforms_own(server):
    call_id = new_id()
    websocket(server, "/telnyx?call_id=", harness.telnyx_call(call_id, voice("male", "mulaw")))
    assert server.result(call_id, 0)["label"] == "male"


def test_the_deadline_gives_unknown_even_with_a_lean(server):
    settled, call_id = library_decision(voice("male"), min_confidence=0), new_id()
    heard = voice("male")[: round(50 * settled["time_s"]) - 1]
    server.request(f"/calls/{call_id}?min_confidence=0&deadline_s=0.5", method="PUT")
    result = audiosocket(server, call_id, heard)  # One write, so that all of it is there when the clock starts.
    assert result["label"] == "unknown"
    assert result["scores"] == library_decision(heard)["scores"]


def test_telnyx_chunks_are_sorted(server):
    call_id, audio = "v3:" + new_id(), voice("male", "mulaw")
    messages = harness.telnyx_call(call_id, audio)
    for at in range(2, len(messages) - 3, 3):
        messages[at : at + 3] = reversed(messages[at : at + 3])
    websocket(server, "/telnyx", messages)
    assert server.result(call_id).items() >= library_decision(audio, "mulaw").items()


@pytest.mark.parametrize(("encoding", "rate"), [("s16le", 16000), ("f32le", 44100), ("alaw", 8000)])
def test_the_plain_endpoint_sends_estimates_then_the_decision(server, encoding, rate):
    audio = voice("female", encoding, rate)
    *estimates, decision = map(json.loads, websocket(server, f"/stream?sample_rate={rate}&encoding={encoding}", audio))
    assert {estimate["type"] for estimate in estimates} == {"estimate"}
    assert estimates[-1]["scores"] == pytest.approx(decision["scores"], abs=1e-4)
    assert (
        decision.items() >= {"type": "decision", "label": "female", **library_decision(audio, encoding, rate)}.items()
    )
    assert server.result(decision["call_id"], 0)["label"] == "female"


@pytest.mark.parametrize(
    ("query", "messages", "cause"),
    [
        ("", [], "sample_rate"),
        ("sample_rate=1", [], "1 Hz"),
        ("sample_rate=8000&encoding=opus", [], "mulaw"),
        ("sample_rate=8000&channels=500", [], "channels"),
        ("sample_rate=8000&min_confidence=nan", [], "min_confidence"),
        ("sample_rate=8000&call_id=%00", [], "call id"),
        ("sample_rate=8000", ["[" * 100_000], "format"),
        ("sample_rate=8000", ["{}"], "stop"),
        ("sample_rate=8000&encoding=f32le", [np.full(8000, np.nan, "f4").tobytes()], "NaN"),
        ("sample_rate=8000&encoding=f32le", [np.full(500, np.inf, "f4").tobytes(), STOP], "infinite"),
    ],
)
def test_bad_input_gives_unknown_and_its_cause(server, query, messages, cause):
    decision = json.loads(websocket(server, f"/stream?{query}", messages)[-1])
    assert decision["label"] == "unknown"
    assert cause in decision["error"]


@pytest.mark.parametrize(
    "audio",
    [b"", b"\xff\x7f" * 16000, b"\xff\x7f\0\x80" * 8000, random.Random(0).randbytes(32000), "mulaw"],
    ids=["empty", "DC", "full scale", "noise", "mu-law declared as PCM"],
)
def test_what_is_not_a_voice_gets_no_label(server, audio):
    audio = b"".join(voice("male", "mulaw")) if audio == "mulaw" else audio
    assert json.loads(websocket(server, "/stream?sample_rate=8000", [audio, STOP])[-1])["label"] == "unknown"


@pytest.mark.parametrize("platform", WEBSOCKET_CALLS)
@pytest.mark.parametrize("bad", ["not JSON", "[]", bytes(2**20 + 1)], ids=["text", "list", "too large"])
def test_a_malformed_message_ends_only_the_stream(server, platform, bad):
    call_id = new_id()
    websocket(server, f"/{platform}", [*WEBSOCKET_CALLS[platform](call_id, []), bad])
    result = server.result(call_id)
    assert (result["status"], result["label"]) == ("final", "unknown")
    assert result["error"] not in (None, "internal error")


def test_unusable_streams_are_handed_back_in_their_own_words(server):
    assert websocket(server, "/asterisk", ["MEDIA_START connection_id:x format:ulaw"], protocols=["media"]) == [
        "HANGUP"
    ]
    mixed = harness.jambonz_call(new_id(), voice("male"), mixType="mixed")
    assert websocket(server, "/jambonz", mixed) == ['{"type": "disconnect"}']
    assert wait_until(lambda: "blends" in server.events("fault")[-1]["cause"])
    with dial(server, "audiosocket", harness.audiosocket_frame(0x10, bytes(320))) as asterisk:
        assert asterisk.recv(9) == END_FRAME


def test_over_the_limit_only_the_new_caller_gets_unknown(strict_server):
    calls = {call_id: harness.audiosocket_call(call_id, voice("male")) for call_id in (new_id(), new_id())}
    lines = [dial(strict_server, "audiosocket", frames[0]) for frames in calls.values()]
    wait_until(lambda: "rtmeta_calls_active 2.0" in strict_server.request("/metrics")[1])
    refused = audiosocket(strict_server, new_id(), voice("male"))
    assert (refused["label"], refused["error"]) == ("unknown", "the server is at its limit of 2 calls")
    for line, (call_id, frames) in zip(lines, calls.items(), strict=True):
        with line:
            line.sendall(b"".join(frames[1:]))
            assert strict_server.result(call_id)["label"] == "male"


def test_stalled_peers_are_let_go_and_results_expire(strict_server):
    call_id = new_id()
    stalled = [
        dial(strict_server, "audiosocket", *harness.audiosocket_call(call_id, [bytes(320)]), b"\x10\x01"),
        dial(strict_server, "agi", b"agi_network: yes\n"),
        dial(strict_server, "http", b"GET /health HTTP/1.1\r\nHo"),
        dial(strict_server, "http", b"POST /analyze HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nRIFF"),
        dial(strict_server, "http", harness.upgrade_request("/twilio")),
    ]
    assert strict_server.result(call_id, 5)["status"] == "final"
    replies = []
    for peer in stalled:
        with peer:
            replies.append(peer.makefile("rb").read()[:12])
    assert replies == [END_FRAME, b"", b"", b"HTTP/1.1 408", b"HTTP/1.1 101"]
    assert strict_server.result(call_id, 0)["status"] == "not_found"


@pytest.mark.parametrize("listener", ["audiosocket", "agi"])
def test_senders_outside_the_allow_list_are_closed_on(strict_server, listener):
    with socket.create_connection(strict_server.address(listener), 5, ("127.0.0.2", 0)) as stranger:
        assert stranger.recv(9) == b""
    logged = {"protocol": listener, "peer": "127.0.0.2"}.items()
    assert wait_until(lambda: any(event.items() >= logged for event in strict_server.events("fault")))

"""Calls that are followed to their end, and outbound ones."""

import http.client
import json
import re
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import rtmeta
from tests.telephony.support import audiosocket, dial, dialplan, new_id, pressed, websocket
from tools.events.sounds import indication, silence, sine
from tools.telephony import harness
from tools.telephony.harness import END_FRAME, wait_until

STOP = '{"type": "stop"}'
NO_ERROR = {"type": "end", "error": None, "error_code": None}


def packets(*sounds, size=320):
    data = (np.concatenate(sounds) * 32767).astype("<i2").tobytes()
    return [data[start : start + size] for start in range(0, len(data), size)]


def audio_frames(*sounds):
    return b"".join(harness.audiosocket_frame(0x10, packet) for packet in packets(*sounds))


def follow(server, messages, query=""):
    return [json.loads(reply) for reply in websocket(server, f"/stream?sample_rate=8000&follow=1&{query}", messages)]


def prepare(server, options):
    server.request(f"/calls/{(call_id := new_id())}?{options}", method="PUT")
    return call_id


def start_call(server, options="follow=1&deadline_s=60"):
    call_id = prepare(server, options)
    return call_id, dial(server, "audiosocket", *harness.audiosocket_call(call_id, []))


def read_events(server, call_id, query="wait=20", headers={}):  # noqa: B006
    """Yields each message as it comes."""
    with closing(http.client.HTTPConnection(*server.address("http"), timeout=40)) as connection:
        connection.request("GET", f"/events/{call_id}?{query}", headers=headers)
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("Content-Type")) == (200, "text/event-stream")
        give_up_at, told = time.monotonic() + 40, []
        for line in reply:
            assert time.monotonic() < give_up_at, told
            if line.startswith(b"data:"):
                told.append(json.loads(line[5:]))
                yield told[-1]


def next_of(kind, messages):
    return next(message for message in messages if message["type"] == kind)


def values(kind, messages):
    return [message["value"] for message in messages if message["type"] == kind]


@pytest.fixture(scope="module")
def talk(voices):
    return np.concatenate([silence(0.5), voices["female"], silence(1), pressed("90"), sine(900, 0.4), voices["female"]])


@pytest.mark.parametrize("size", [320, 77, 100_000])
def test_the_events_are_the_librarys_however_the_audio_is_cut(server, talk, size):
    monitor = rtmeta.Engine().monitor()
    expected = monitor.push(b"".join(packets(talk))) + monitor.finish()
    start, *messages, end = follow(server, [*packets(talk, size=size), STOP])
    told = [(each["type"], each["time_s"], each["value"]) for each in messages if each["type"] != "result"]
    assert told == [(event.type, event.time_s, event.value) for event in expected]
    assert values("dtmf", messages) == ["9", "0"]
    assert end == NO_ERROR
    result = next_of("result", messages)
    assert result == {"type": "result", **server.result(start["call_id"])}
    assert (result["label"], result["key"], result["answered_by"]) == ("female", None, None)
    assert result["time_s"] < 4


@pytest.mark.parametrize("decide_again", [0, 1])
def test_each_turn_can_get_its_own_decision(server, hello, decide_again):
    messages = follow(server, [*packets(hello, silence(1.5), hello), STOP], f"decide_again={decide_again}")
    assert values("decision", messages) == ["male"] * (1 + decide_again)
    assert next_of("result", messages)["time_s"] < 2


def test_frames_come_only_when_asked_for_and_cover_the_call(server, talk):
    messages = follow(server, [*packets(talk), STOP], "frames=1")
    rows = [row for message in messages if message["type"] == "frames" for row in message["frames"]]
    assert np.diff([row["time_s"] for row in rows]) == pytest.approx(0.03, abs=0.002)
    assert rows[-1]["time_s"] == pytest.approx(len(talk) / 8000, abs=0.1)
    spoken = [row for row in rows if row["is_speech"]]
    assert np.median([row["scores"]["female"] for row in spoken]) > 0.7
    assert 150 < np.median([row["pitch_hz"] for row in spoken if row["pitch_hz"]]) < 300


def test_the_result_is_stored_early_and_a_reader_gets_the_rest_as_it_happens(server, voices):
    call_id, asterisk = start_call(server)
    with asterisk:
        messages = read_events(server, call_id)
        assert next(messages) == {"type": "start", "call_id": call_id}
        asterisk.sendall(audio_frames(voices["male"][:8800]))
        assert next_of("result", messages)["label"] == server.result(call_id)["label"] == "male"
        next_of("speech_end", messages)  # although the phone sends nothing in silence
        asterisk.sendall(audio_frames(sine(1000, 0.4), silence(0.3)))
        next_of("beep", messages)
        asterisk.sendall(END_FRAME)
        assert list(messages)[-1] == NO_ERROR
        assert asterisk.recv(9) == END_FRAME
    whole = list(read_events(server, call_id))
    assert list(read_events(server, call_id, headers={"Last-Event-ID": "2"})) == whole[2:]
    assert server.request(f"/events/{call_id}", headers={"Last-Event-ID": str(len(whole))})[0] == 204


def test_a_silent_call_gets_its_result_at_the_deadline_and_is_still_followed(server):
    call_id, asterisk = start_call(server, "follow=1&deadline_s=0.2")
    with asterisk:
        messages = read_events(server, call_id)
        assert next_of("result", messages)["reason"] == "no_speech"
        asterisk.sendall(audio_frames(pressed("1")))
        next_of("dtmf", messages)


def test_only_followed_calls_have_events_and_they_need_the_token(server, public_server):
    status, reply = server.request(f"/events/{new_id()}?wait=0.05")
    assert (status, "follow=1" in reply["error"]) == (404, True)
    assert public_server.request(f"/events/{new_id()}")[0] == 401


@pytest.mark.parametrize("share_keys", [0, 1])
def test_a_press_counts_once_and_its_key_goes_only_where_it_is_asked_for(server, share_keys):
    def signalled(key):
        return harness.audiosocket_frame(0x03, key.encode())

    call_id, asterisk = start_call(server, f"follow=1&deadline_s=60&share_keys={share_keys}")
    with asterisk:
        (early, late), gap = map(audio_frames, np.split(pressed("B"), [960])), audio_frames(silence(1))
        presses = [signalled("A") + audio_frames(pressed("A")), early + signalled("B") + late]
        asterisk.sendall(gap.join([b"", *presses, signalled("C"), audio_frames(pressed("D")), END_FRAME]))
        messages = list(read_events(server, call_id))
    assert values("dtmf", messages) == (list("ABCD") if share_keys else [None] * 4)
    assert server.result(call_id)["key"] is None
    wait_until(lambda: call_id in server.log)
    own_log = "".join(line for line in server.log.splitlines() if call_id in line)  # Other tests share the server.
    kept = server.log + server.request("/metrics")[1] + json.dumps(server.result(call_id))
    assert call_id in own_log and "dtmf" not in own_log + kept.removeprefix(server.log)
    assert not any(f'"{key}"' in kept for key in "ABCD")


def test_freeswitch_gets_the_messages_in_its_envelope(server, talk):
    messages = [*harness.freeswitch_call(new_id(), packets(talk), follow="1"), "not JSON"]
    replies = [json.loads(reply) for reply in websocket(server, "/freeswitch", messages)]
    assert {reply["type"] for reply in replies} == {"json"}
    assert values("dtmf", [reply["data"] for reply in replies]) == ["9", "0"]
    assert replies[-1]["data"].items() >= {"type": "end", "error_code": "bad_input"}.items()
    assert next_of("result", [reply["data"] for reply in replies])["label"] == "female"


def test_a_reader_that_falls_behind_is_told_what_it_lost(server):
    call_id, asterisk = start_call(server)
    with asterisk:
        keys = (harness.audiosocket_frame(0x03, b"1") for _ in range(300))
        asterisk.sendall(audio_frames(silence(0.1)) + b"".join(keys) + END_FRAME)
        asterisk.recv(9)
    lost, *kept = read_events(server, call_id)
    assert (lost["type"], kept[-1]) == ("lost", NO_ERROR)
    assert len(kept) == 200
    assert lost["count"] + len(kept) == 303  # with the start, the result and the end


def test_a_peer_that_does_not_read_holds_up_nothing_and_is_told_what_it_lost(server):
    """Far more is sent to it than the kernel's buffers hold."""
    presses, call_id = 100_000, new_id()
    with socket.socket() as peer:
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        peer.settimeout(60)
        peer.connect(server.address("http"))
        peer.sendall(harness.upgrade_request(f"/stream?sample_rate=8000&follow=1&deadline_s=600&call_id={call_id}"))
        assert peer.recv(12) == b"HTTP/1.1 101"
        peer.sendall(harness.websocket_frame('{"type": "dtmf", "key": "1"}') * presses + harness.websocket_frame(STOP))
        assert server.result(call_id, 60)["status"] == "final"
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        received = bytearray()
        while b'"type":"end"' not in received[-200:]:
            received += peer.recv(1 << 20) or pytest.fail("closed before its end")
    lost = sum(map(int, re.findall(rb'"lost","count":(\d+)', received)))
    assert lost > 0
    assert lost + len(re.findall(rb'"type":"(start|dtmf|result|end)"', received)) == presses + 3


def test_a_followed_call_counts_to_its_end_and_a_stopping_server_says_so(start_server, voices):
    server = start_server("--audiosocket-port=0", "--max-calls=1", "--shutdown-s=0.2")
    call_id, asterisk = start_call(server)
    with asterisk:
        asterisk.sendall(audio_frames(voices["male"]))
        next_of("result", messages := read_events(server, call_id))
        assert audiosocket(server, new_id(), [])["error_code"] == "busy"
        server.process.terminate()
        assert list(messages)[-1]["error_code"] == "draining"
        assert asterisk.recv(9) == END_FRAME
    assert server.process.wait(20) == 0


@pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")
def test_any_replica_serves_the_events_also_after_redis_has_lost_them(start_server, start_redis, voices):
    redis = pytest.importorskip("redis")
    process, path = start_redis()
    first, second = (start_server("--audiosocket-port=0", f"--redis-url=unix://{path}") for _ in range(2))
    call_id = prepare(first, "follow=1&deadline_s=60")
    messages = read_events(second, call_id)
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(next, messages)
        asterisk = dial(first, "audiosocket", *harness.audiosocket_call(call_id, []))
        assert opening.result(20)["type"] == "start"
    with asterisk:
        asterisk.sendall(audio_frames(voices["male"], silence(0.5), pressed("D")))
        assert next_of("dtmf", messages)["value"] is None
        with redis.Redis(unix_socket_path=str(path)) as client:
            assert '"D"' not in str(client.xrange(f"rtmeta:v1:events:{call_id}"))
            assert 0 < client.ttl(f"rtmeta:v1:events:{call_id}") <= 30
        process.terminate()
        process.wait()
        asterisk.sendall(audio_frames(sine(1000, 0.4), silence(0.3)))
        next_of("beep", read_events(first, call_id))
        start_redis()
        next_of("beep", messages)
    assert list(messages)[-1] == NO_ERROR


@pytest.mark.parametrize("follows", [0, 1])
def test_a_result_has_the_voices_level_snr_and_pitch(server, voices, follows):
    def measured(label, gain_db, noise_db):
        sound = np.concatenate([silence(0.5), voices[label] * 10 ** (gain_db / 20)])
        sound += np.random.default_rng(0).normal(0, 10 ** (noise_db / 20), len(sound))
        call_id = prepare(server, f"follow={follows}")
        return audiosocket(server, call_id, packets(sound), END_FRAME)

    # The level is that of the speech before the decision, so the quieter call has quieter noise too, and stops as soon.
    woman, quieter, man = measured("female", 0, -45), measured("female", -6, -51), measured("male", 0, -45)
    assert woman["level_db"] - quieter["level_db"] == pytest.approx(6, abs=2)
    assert quieter["snr_db"] == pytest.approx(woman["snr_db"], abs=2.5)
    for result in (woman, man):
        assert result["snr_db"] == pytest.approx(result["level_db"] + 45, abs=2.5)
    assert 70 < man["pitch_hz"] < 165 < woman["pitch_hz"] < 300
    variables = dialplan(server, "result", call_id=man["call_id"])
    names = "level_db", "snr_db", "pitch_hz"
    assert [float(variables[f"RTMETA_{name.upper()}"]) for name in names] == [man[name] for name in names]
    assert [audiosocket(server, new_id(), packets(silence(1)), END_FRAME)[name] for name in names] == [None] * 3


def outbound(server, options, *sounds):
    return audiosocket(server, prepare(server, f"outbound=1&deadline_s=60&{options}"), packets(*sounds))


def test_a_person_is_known_in_the_pause_after_hello(server, hello):
    result = outbound(server, "wait_for_beep=1", hello, silence(5))
    assert (result["answered_by"], result["label"], result["beep_s"]) == ("human", "male", None)
    assert result["time_s"] < 3


def test_a_machine_gets_no_label_and_can_be_heard_out_to_its_beep(server, greeting):
    sounds = greeting, silence(0.6), sine(1000, 0.4), silence(5)
    at_once, at_beep = (outbound(server, f"wait_for_beep={waits}", *sounds) for waits in (0, 1))
    for result in (at_once, at_beep):
        assert (result["answered_by"], result["label"], result["pitch_hz"]) == ("machine", "unknown", None)
        assert result["other_models"]["lin2003"]["label"] == "unknown"
    assert (at_once["beep_s"], at_once["time_s"] < 4) == (None, True)
    assert at_beep["beep_s"] == pytest.approx(len(greeting) / 8000 + 1, abs=0.05)
    assert at_beep["time_s"] < at_beep["beep_s"] + 0.5


def test_a_greeting_with_no_beep_is_over_after_a_long_pause(server, greeting):
    result = outbound(server, "wait_for_beep=1", greeting, silence(9))
    assert (result["answered_by"], result["beep_s"]) == ("machine", None)
    assert result["time_s"] == pytest.approx(len(greeting) / 8000 + 3, abs=0.8)


def test_a_number_that_is_not_in_service_is_not_waited_for(server, greeting):
    tones = indication("!950/330,!1400/330,!1800/330", 1)
    result = outbound(server, "wait_for_beep=1", tones, greeting)
    assert (result["answered_by"], result["tone"], result["label"]) == ("machine", "sit", "unknown")


def test_ringing_does_not_count_against_the_deadline(server, hello):
    call_id, asterisk = start_call(server, "outbound=1&deadline_s=1")
    with asterisk:
        for _ in range(8):
            asterisk.sendall(audio_frames(indication("440+480/2000,0/4000", 6)))
            assert server.result(call_id, 0.25)["status"] == "pending"
        asterisk.sendall(audio_frames(hello, silence(2)))
        assert server.result(call_id)["answered_by"] == "human"


def test_an_uploads_timeline_covers_all_of_it_in_few_enough_frames(server, voices):
    sound = np.concatenate([voices["female"], silence(80), pressed("5"), voices["male"]])
    path = "/analyze?encoding=s16le&sample_rate=8000"
    (plain,), (channel,) = (
        server.request(path + more, b"".join(packets(sound)))[1]["channels"] for more in ("", "&timeline=1")
    )
    assert channel.items() >= plain.items()
    assert [each["label"] for each in channel["segments"] if each["label"] != "non-speech"] == ["female", "male"]
    assert values("dtmf", channel["events"]) == ["5"]
    times_s = [row["time_s"] for row in channel["frames"]]
    assert 600 <= len(times_s) <= 1200
    assert np.diff(times_s) == pytest.approx(0.12, abs=0.002)
    assert times_s[-1] == pytest.approx(len(sound) / 8000, abs=0.3)

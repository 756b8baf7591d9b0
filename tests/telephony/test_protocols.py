"""The parsers alone, with no network."""

import json
import struct
from contextlib import suppress
from itertools import accumulate, cycle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rtmeta
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.protocols import agi, rtp
from rtmeta.telephony.protocols.audiosocket import AudioSocket
from rtmeta.telephony.protocols.events import AudioFormat, Key, ProtocolError, Start, Stop
from rtmeta.telephony.protocols.reorder import Reorderer
from rtmeta.telephony.results import make_result
from rtmeta.telephony.transcode import open_transcoder
from tools.telephony import harness

ID = "01234567-89ab-cdef-0123-456789abcdef"
JSON_VALUES = st.sampled_from([None, True, -1, 1.5, 10**30, "", "x", "²", "٣" * 5000, [], [[]], {}, {"a": 1}])


@given(st.integers(1, 700))
def test_audiosocket_gives_the_same_events_however_the_bytes_are_cut(size):
    audio = [b"a" * 640, b"b" * 640]
    frames = harness.audiosocket_call(ID, audio, 0x12)
    data = b"".join([*frames[:2], harness.audiosocket_frame(3, b"5"), frames[2], harness.END_FRAME])
    parser = AudioSocket()
    events = [event for at in range(0, len(data), size) for event in parser.receive(data[at : at + size])]
    assert events == [Start(ID), AudioFormat("s16le", 16000), audio[0], Key("5"), audio[1], Stop()]


@pytest.mark.parametrize(
    ("size_bytes", "gaps_ms", "is_stereo", "wire"),
    [
        (640, [20], False, ("s16le", 16000)),
        (640, [0, 0, 0, 0, 0, 19, 0, 42, 20, 20], False, ("s16le", 16000)),
        (640, [900, 20, 20], False, ("s16le", 16000)),
        (1920, [20], False, ("s16le", 48000)),
        (640, [40], False, ("s16le", 8000)),
        (640, [0], False, ("s16le", 8000)),
        (320, [20], False, ("s16le", 8000)),
        (640, [20], True, ("s16le", 8000, 2)),
    ],
    ids=["slin16", "read late", "with pauses", "slin48", "40 ms packets", "all at once", "slin", "with the prompt"],
)
def test_audiosocket_finds_the_rate_that_an_older_asterisk_marks_as_8_khz(size_bytes, gaps_ms, is_stereo, wire):
    audio = [bytes([n]) * size_bytes for n in range(12)]
    times_s = accumulate(gap_ms / 1000 for gap_ms in cycle(gaps_ms))
    parser = AudioSocket(lambda call_id: is_stereo, lambda: 1 + next(times_s))
    opening, *frames = harness.audiosocket_call(ID, audio)
    events = [event for frame in [opening + frames[0], *frames[1:]] for event in parser.receive(frame)]
    assert events == [Start(ID), AudioFormat(*wire), *audio]


def test_rtp_gives_each_press_of_a_key_once():
    parser = rtp.Rtp(Start(ID), rtp.payload_formats([]))
    presses = [(1, 800), (1, 800), (11, 2400), (1, 800), (1, 4000)]
    packets = [rtp.Packet(101, n, 7, bytes([code, 10, 0, 160]), at) for n, (code, at) in enumerate(presses)]
    assert [event for packet in packets for event in parser.receive(packet)] == [Key("1"), Key("#"), Key("1")]


def reordered(sequences):
    queue = Reorderer()
    due = [payload for n in sequences for payload in queue.add(n % 2**16, str(n).encode())]
    return [int(payload) for payload in due], [int(payload) for payload in queue.flush()]


@pytest.mark.parametrize(
    ("arrivals", "due", "held"),
    [
        ([1, 3, 4, 5, 2, 6], [1, 2, 3, 4, 5, 6], []),
        ([1, 2, 2, 4, 4, 3, 1], [1, 2, 3, 4], []),
        ([1, 3, 4, 5, 6, 2, 7], [1, 3, 4, 5, 6, 7], []),
        ([1, 4, 3], [1], [3, 4]),
        ([65534, 65536, 65535, 65537], [65534, 65535, 65536, 65537], []),
        ([1, 20000, 2, 3], [1, 2, 3], []),
        ([500, 502, 20000, 20001, 20002], [500, 502, 20000, 20001, 20002], []),
        ([500, 501, 7, 8, 9], [500, 501, 7, 8, 9], []),
    ],
    ids=["late", "twice", "too late", "held", "wrap", "stray", "restart ahead", "restart behind"],
)
def test_packets_are_put_in_order(arrivals, due, held):
    assert reordered(arrivals) == (due, held)


def test_rtp_skips_contributors_extension_and_padding():
    header = struct.pack("!BBHII", 0xB2, 0x88, 513, 0, 9) + bytes(8) + struct.pack("!HH", 0xBEDE, 1) + b"extn"
    assert rtp.parse_packet(header + b"audio\0\0\3") == (8, 513, 9, b"audio", 0)


@pytest.mark.parametrize(
    "datagram", [b"", bytes(20), b"\x80" + bytes(9), b"\x90" + bytes(11), b"\xa0\0" + b"\xff" * 20]
)
def test_rtp_refuses_what_is_shorter_than_it_claims(datagram):
    with pytest.raises(ProtocolError):
        rtp.parse_packet(datagram)


def test_rtp_follows_a_new_sender_or_codec_and_ends_on_bye():
    parser = rtp.Rtp(Start(ID), rtp.payload_formats([]))
    packets = [(0, 1, b"a", 7), (101, 2, b"key", 7), (13, 3, b"n", 7), (0, 4, b"b", 7), (8, 900, b"c", 8)]
    report, bye = struct.pack("!BBHI", 0x80, 201, 1, 8), struct.pack("!BBHI", 0x81, 203, 1, 8)
    datagrams = [*(harness.rtp_packet(*packet) for packet in packets), report, report + bye]
    events = [event for datagram in datagrams for event in parser.receive(rtp.parse_packet(datagram))]
    assert events == [AudioFormat("mulaw", 8000), b"a", b"b", AudioFormat("alaw", 8000), b"c", Stop()]


def test_users_text_cannot_end_an_agi_command():
    decision = rtmeta.Decision('a"\nEXEC System(x),', {}, 0.5, "end", 0, 0, 0)
    commands = agi.set_variables(make_result('${X}"', "final", {"first": decision, "my model\n": decision}))
    assert b'SET VARIABLE RTMETA_MY_MODEL__LABEL "a__EXEC System_x__"\n' in commands
    assert b'SET VARIABLE RTMETA_CALL_ID "__X__"\n' in commands


@given(st.integers(1, 9))
def test_channels_survive_any_cut(size):
    _, transcode = open_transcoder(AudioFormat("s16le", 8000, 2))
    data = b"AAaaBBbbCCccDDdd"
    pieces = [transcode(data[at : at + size]) for at in range(0, len(data), size)]
    assert list(map(b"".join, zip(*pieces, strict=True))) == [b"AABBCCDD", b"aabbccdd"]


@pytest.mark.parametrize(
    ("codec", "rate_hz", "sizes", "samples"),
    [("g722", 16000, (160, 0, 160), [320, 0, 320]), ("g729", 8000, (20, 2, 12, 40), [160, 0, 80, 320])],
)
def test_an_empty_packet_or_comfort_noise_does_not_end_a_decoder(codec, rate_hz, sizes, samples):
    heard, decode = open_transcoder(AudioFormat(codec, 8000))
    assert (heard.sample_rate, [len(decode(b"x" * size)[0]) // 2 for size in sizes]) == (rate_hz, samples)


def with_one_value_replaced(fields, data):
    key = data.draw(st.sampled_from(sorted(fields)))
    goes_deeper = isinstance(fields[key], dict) and fields[key] and data.draw(st.booleans())
    return {**fields, key: with_one_value_replaced(fields[key], data) if goes_deeper else data.draw(JSON_VALUES)}


@pytest.mark.parametrize("platform", harness.WEBSOCKET_CALLS)
@given(data=st.data())
def test_a_wrong_type_anywhere_is_ignored_or_a_clear_error(platform, data):
    pytest.importorskip("orjson")
    from rtmeta.telephony.protocols.websockets import WEBSOCKET_PROTOCOLS

    parser = next(protocol for protocol in WEBSOCKET_PROTOCOLS if protocol.name == platform)()
    for message in harness.WEBSOCKET_CALLS[platform](ID, [b"audio"], deadline_s="5"):
        if isinstance(message, str):
            message = json.dumps(with_one_value_replaced(json.loads(message), data))
        with suppress(rtmeta.Error):
            for event in parser.receive(message):
                if isinstance(event, Start):
                    assert type(event.call_id) is str
                    assert CallOptions().updated(event.parameters).deadline_s > 0
                elif isinstance(event, AudioFormat):
                    assert type(open_transcoder(event)[0].sample_rate) is int

import ctypes
import ctypes.util
import shutil
import socket
import subprocess

import pytest

from tests.telephony.support import clip, free_port, library_decision, new_id, voice
from tools.telephony.harness import LOOPBACK, rtp_packet, wait_until


@pytest.fixture
def sender():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind((LOOPBACK, 0))
        yield udp


def send(sender, server, datagrams):
    for number, datagram in enumerate(datagrams):
        sender.sendto(datagram, server.address("rtp"))
        if number % 50 == 49:  # Let the server catch up, or the kernel would drop some.
            server.request("/health")
    return f"rtp-{sender.getsockname()[1]}-7"


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    ("codec", "rate", "label"),
    [
        ("pcm_mulaw", 8000, "female"),
        ("pcm_alaw", 8000, "male"),
        ("g722", 16000, "female"),
        ("pcm_s16be", 16000, "male"),
    ],
)
def test_ffmpeg_as_the_sender(server, codec, rate, label):
    source, rtcp = free_port(socket.SOCK_DGRAM), free_port(socket.SOCK_DGRAM)
    port = server.address("rtp")[1]
    address = f"rtp://{LOOPBACK}:{port}?localaddr={LOOPBACK}&localrtpport={source}&localrtcpport={rtcp}&rtcpport={port}"
    command = ["ffmpeg", "-v", "error", "-readrate", "20", "-i", clip(label), "-ar", str(rate), "-c:a", codec]
    subprocess.run([*command, "-ssrc", "7", "-f", "rtp", address], check=True, capture_output=True)
    assert server.result(f"rtp-{source}-7")["label"] == label


@pytest.mark.skipif(not ctypes.util.find_library("bcg729"), reason="needs libbcg729")
@pytest.mark.parametrize("label", ["female", "male"])
def test_g729_from_a_phones_own_encoder(server, sender, label):
    bcg729 = ctypes.CDLL(ctypes.util.find_library("bcg729"))
    bcg729.initBcg729EncoderChannel.restype = ctypes.c_void_p
    encoder = ctypes.c_void_p(bcg729.initBcg729EncoderChannel(1))  # with silence suppression

    def encoded(pcm):
        frame, size = ctypes.create_string_buffer(10), ctypes.c_uint8()
        bcg729.bcg729Encoder(encoder, pcm, frame, ctypes.byref(size))
        return frame.raw[: size.value]

    frames = filter(None, (encoded(packet[at : at + 160]) for packet in voice(label) for at in (0, 160)))
    result = server.result(send(sender, server, [rtp_packet(18, n, frame) for n, frame in enumerate(frames)]))
    assert (result["label"], result["error"]) == (label, None)


def test_reordering_duplicates_wrap_around_and_dtmf_change_nothing(server, sender):
    audio = voice("female", "mulaw")
    payloads = [(0, packet) for packet in audio]
    payloads[5:5] = [(101, b"\x05\x8a\x03\x20")] * 3
    datagrams = [rtp_packet(kind, 65530 + n, payload) for n, (kind, payload) in enumerate(payloads)]
    for at in range(1, len(datagrams) - 3, 3):
        datagrams[at : at + 3] = reversed(datagrams[at : at + 3])
    call_id = send(sender, server, [b"garbage", *(datagram for datagram in datagrams for _ in range(2))])
    assert server.result(call_id).items() >= library_decision(audio, "mulaw").items()
    assert len([event for event in server.events("result") if event.get("call_id") == call_id]) == 1


def test_lost_packets_are_skipped(server, sender):
    arrived = [(n, packet) for n, packet in enumerate(voice("male", "alaw")) if n % 10 != 4]
    result = server.result(send(sender, server, [rtp_packet(8, n, packet) for n, packet in arrived]))
    assert result.items() >= {**library_decision([packet for _, packet in arrived], "alaw"), "label": "male"}.items()


def test_a_named_sender_has_its_own_id_and_deadline(server, sender):
    source = f"rtp_source={LOOPBACK}:{sender.getsockname()[1]}"
    silent, spoken = new_id(), new_id()
    assert server.request(f"/calls/{silent}?{source}&deadline_s=0.1", method="PUT")[0] == 204
    assert server.result(silent).items() >= {"status": "final", "label": "unknown"}.items()
    server.request(f"/calls/{spoken}?{source}", method="PUT")
    send(sender, server, [rtp_packet(118, n, packet) for n, packet in enumerate(voice("male", "s16be", 16000))])
    assert server.result(spoken)["label"] == "male"


def test_a_sender_that_stops_ends_its_call(strict_server, sender):
    call_id = send(sender, strict_server, [rtp_packet(0, n, b"\xff" * 160) for n in (0, 1, 3)])
    assert strict_server.result(call_id, 5)["time_s"] == 0.06


def test_strangers_and_unknown_payloads_start_no_call(strict_server, sender):
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.bind(("127.0.0.2", 0))
        call_ids = [send(stranger, strict_server, [rtp_packet(0, 0, bytes(160))])]
    call_ids.append(send(sender, strict_server, [rtp_packet(10, 0, bytes(320))]))
    wait_until(lambda: "payload type 10" in strict_server.log)
    assert [strict_server.result(call_id, 0)["status"] for call_id in call_ids] == ["not_found"] * 2

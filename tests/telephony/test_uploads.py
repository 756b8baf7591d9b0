"""Uploads that are long enough to be decoded as they arrive."""

import io
import random
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import rtmeta
from rtmeta.telephony.server.arriving import HEAD_BYTES
from tests.telephony.support import clip, dial, form, voice

SPEECH = b"".join(voice("male"))


def wav(pcm, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), np.frombuffer(pcm, "<i2"), 8000, subtype, format="WAV")
    return file.getvalue()


def repeated(data, size_bytes):
    return data * (size_bytes // len(data) + 1)


def as_the_library_answers(path):
    try:
        return [vars(decision) for decision in rtmeta.Engine().analyze_channels(path)]
    except rtmeta.Error as error:
        return str(error).removeprefix(f"{path}: ")


def as_the_server_answers(server, path):
    reply = server.request("/analyze", **form(path.name, path.read_bytes()))[1]
    for channel in reply.get("channels", ()):
        del channel["other_models"]
    return reply.get("channels") or reply["error"]


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("stereo.wav", "-ac 2"),
        ("mulaw.wav", "-c:a pcm_mulaw -ar 48000"),
        ("lossless.flac", "-ar 48000"),
        ("other decoder in a pipe.mp3", "-ar 44100 -b:a 320k -compression_level 9"),
        ("index at the end.m4a", "-ar 48000 -c:a alac"),
        ("headerless.sln48", "-ar 48000 -f s16le"),
        ("needs seeking.vox", "-ar 48000 -f s16le"),
    ],
)
def test_every_format_gets_the_answer_of_its_file(server, tmp_path, name, options):
    command = ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", clip("male"), "-t", "60", *options.split()]
    subprocess.run([*command, path := tmp_path / name], check=True)
    assert path.stat().st_size > HEAD_BYTES
    assert as_the_server_answers(server, path) == as_the_library_answers(path)


LONG_SPEECH = repeated(SPEECH, 2 * HEAD_BYTES)
DAMAGED = {
    "cut": lambda: wav(LONG_SPEECH)[: HEAD_BYTES + 12345],
    "length not filled in": lambda: wav(b"")[:40] + bytes(4) + LONG_SPEECH,
    "more after the audio": lambda: wav(LONG_SPEECH) + b"junk\0\0\x20\0" + bytes(0x200000),
    "NaN late": lambda: wav(LONG_SPEECH, "FLOAT")[:-400_000] + b"\xff" * 400_000,
    "mu-law declared as PCM": lambda: wav(repeated(b"".join(voice("male", "mulaw")), 2 * HEAD_BYTES)),
    "not audio": lambda: repeated(b"plain words ", 2 * HEAD_BYTES),
    "noise": lambda: random.Random(0).randbytes(2 * HEAD_BYTES),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_upload_gets_the_answer_or_the_error_of_its_file(server, tmp_path, damage):
    (path := tmp_path / "call.wav").write_bytes(DAMAGED[damage]())
    assert as_the_server_answers(server, path) == as_the_library_answers(path)


def test_a_form_that_breaks_off_gets_no_answer_on_its_first_part(server):
    whole = form("call.wav", wav(LONG_SPEECH))
    status, reply = server.request("/analyze", whole["body"][:-20], headers=whole["headers"])
    assert (status, reply) == (400, {"error": "the form is malformed, or holds no file"})


def test_a_slow_sender_keeps_nobody_waiting_and_a_lost_one_frees_its_place(start_server):
    server, audio = start_server("--idle-s=600"), wav(LONG_SPEECH)
    head = f"POST /analyze HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(audio)}\r\n\r\n".encode()
    with dial(server, "http", head, audio[:-1000]) as slow:
        for _ in range(10):
            dial(server, "http", head, audio[:99]).close()
            other = server.request("/analyze", audio[:50_000])
            assert other[1]["channels"][0]["label"] == "male"
        slow.sendall(audio[-1000:])
        assert b"200 OK" in slow.recv(4096)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_an_upload(start_server):
    server, peaks_kb = start_server(), []
    for size_bytes in (4_000_000, 60_000_000):
        assert server.request("/analyze", wav(repeated(SPEECH, size_bytes)))[1]["channels"][0]["label"] == "male"
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peaks_kb.append(int(status.partition("VmHWM:")[2].split()[0]))
    assert peaks_kb[1] - peaks_kb[0] < 15_000

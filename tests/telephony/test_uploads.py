"""Long, slow and interrupted uploads."""

import io
import random
import shutil
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
import soundfile

import rtmeta
from tests.telephony.support import clip, dial, form, voice
from tools.telephony.harness import wait_until

LONG_BYTES = 1 << 20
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
        ("dense.mp3", "-ar 44100 -b:a 320k -compression_level 9"),
        ("index at the end.m4a", "-ar 48000 -c:a alac"),
        ("headerless.sln48", "-ar 48000 -f s16le"),
        ("needs seeking.vox", "-ar 48000 -f s16le"),
    ],
)
def test_every_format_gets_the_answer_of_its_file(server, tmp_path, name, options):
    command = ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", clip("male"), "-t", "60", *options.split()]
    subprocess.run([*command, path := tmp_path / name], check=True)
    assert path.stat().st_size > LONG_BYTES
    assert as_the_server_answers(server, path) == as_the_library_answers(path)


LONG_SPEECH = repeated(SPEECH, 2 * LONG_BYTES)
DAMAGED = {
    "cut": lambda: wav(LONG_SPEECH)[: LONG_BYTES + 12345],
    "length not filled in": lambda: wav(b"")[:40] + bytes(4) + LONG_SPEECH,
    "more after the audio": lambda: wav(LONG_SPEECH) + b"junk\0\0\x20\0" + bytes(0x200000),
    "NaN late": lambda: wav(LONG_SPEECH, "FLOAT")[:-400_000] + b"\xff" * 400_000,
    "mu-law declared as PCM": lambda: wav(repeated(b"".join(voice("male", "mulaw")), 2 * LONG_BYTES)),
    "not audio": lambda: repeated(b"plain words ", 2 * LONG_BYTES),
    "noise": lambda: random.Random(0).randbytes(2 * LONG_BYTES),
}


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_upload_gets_the_answer_or_the_error_of_its_file(server, tmp_path, damage):
    (path := tmp_path / "call.wav").write_bytes(DAMAGED[damage]())
    assert as_the_server_answers(server, path) == as_the_library_answers(path)


def test_a_form_that_breaks_off_gets_no_answer_on_its_first_part(server):
    whole = form("call.wav", wav(LONG_SPEECH))
    status, reply = server.request("/analyze", whole["body"][:-20], headers=whole["headers"])
    assert (status, reply) == (400, {"error": "the form is malformed, or holds no file"})


def request_head(size_bytes):
    return f"POST /analyze HTTP/1.1\r\nHost: localhost\r\nContent-Length: {size_bytes}\r\n\r\n".encode()


def test_slow_senders_keep_nobody_out_until_they_fill_the_memory(start_server):
    server, audio = start_server("--idle-s=600", "--max-upload-mb=0.1"), wav(repeated(SPEECH, 99_000))[:99_000]
    with ExitStack() as senders:
        slow = [senders.enter_context(dial(server, "http", request_head(len(audio)), audio[:1])) for _ in range(40)]
        assert server.request("/analyze", audio)[1]["channels"][0]["label"] == "male"
        for sender in slow[:8]:
            sender.sendall(audio[1:-1])
        server.request("/health")
        assert "memory for uploads is full" in server.request("/analyze", audio)[1]["error"]
        slow[0].sendall(audio[-1:])
        assert b"200 OK" in slow[0].recv(4096)
    assert wait_until(lambda: server.request("/analyze", audio)[0] == 200)


def test_at_shutdown_an_upload_is_finished_or_told_why_not(start_server):
    server, audio = start_server("--idle-s=600"), wav(SPEECH)
    with (
        dial(server, "http", request_head(len(audio)), audio[:-1]) as late,
        dial(server, "http", request_head(9)) as stuck,
    ):
        server.request("/health")
        server.process.terminate()
        wait_until(lambda: server.request("/health")[0] == 503)
        assert server.request("/analyze", b"RIFF") == (503, {"error": "the server is shutting down"})
        late.sendall(audio[-1:])
        assert b"200 OK" in late.recv(4096)
        server.process.terminate()
        assert b"503" in stuck.recv(4096)
    assert server.process.wait(20) == 0

import json
import os
import pty
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np

from rtmeta.audio.microphone import Device, Microphone
from tools.events.sounds import key_tone, silence


def test_it_decides_on_each_speaker_at_a_virtual_microphone(start, sound_server, recordings):
    screen, terminal = pty.openpty()
    process = start("listen", "--device", "pulse", "--json", env=sound_server, stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"waiting for a voice" not in shown:
        shown += os.read(screen, 4096)
    with subprocess.Popen(["paplay", "-d", "mic", recordings / "talk.wav"], env=sound_server) as player:
        while player.poll() is None:
            shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)
    turns = [json.loads(line) for line in process.communicate(timeout=60)[0].splitlines()]
    os.close(screen)
    assert process.returncode == 0
    assert [turn["label"] for turn in turns] == ["female", "male"]
    assert all(0 < turn["wait_s"] < 2 for turn in turns)
    assert all(text in shown for text in (b"Listening to pulse", b"dBFS", b"female ", b"%"))


def test_it_lists_devices_and_names_them_when_one_is_not_found(start, sound_server):
    listing, complaints = start("listen", "--list-devices", env=sound_server).communicate(timeout=60)
    assert b"pulse, " in listing and not complaints
    complaints = start("listen", "--device", "nonesuch", env=sound_server).communicate(timeout=60)[1].splitlines()
    assert len(complaints) == 1 and b"'nonesuch'; there are:" in complaints[0]


def test_no_portaudio_is_said_plainly(start, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")  # As the real one does.
    process = start("listen")
    complaints = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1
    assert len(complaints) == 1 and b"apt install libportaudio2" in complaints[0]


def pretend_devices(monkeypatch, devices, **others):
    fake = SimpleNamespace(default=SimpleNamespace(device=(-1, -1)), query_devices=lambda: devices, **others)
    monkeypatch.setitem(sys.modules, "sounddevice", fake)


def test_no_microphone_is_said_plainly(run_here, monkeypatch):
    pretend_devices(monkeypatch, [{"index": 0, "name": "Speakers", "max_input_channels": 0}])
    status, _, complaints = run_here("listen")
    assert status == 1
    assert len(complaints) == 1 and "no microphone was found" in complaints[0]


def test_devices_that_cannot_be_listed_get_one_line(run_here, monkeypatch):
    pretend_devices(monkeypatch, [], PortAudioError=OSError)
    sys.modules["sounddevice"].query_devices = b"Micr\xf3fono".decode  # As the real one does with each name.
    status, _, complaints = run_here("listen")
    assert status == 1
    assert len(complaints) == 1 and "cannot list the microphones" in complaints[0]


def pretend_microphone(monkeypatch, samples, is_overflowing=False):
    def open_stream(rate, callback, **_):
        def record(_seconds):
            callback(next(pieces).tobytes(), 0, None, SimpleNamespace(input_overflow=is_overflowing))

        pieces = iter(np.array_split(samples, 20))
        monkeypatch.setattr("rtmeta.audio.microphone.time", SimpleNamespace(sleep=record))
        return SimpleNamespace(start=lambda: None, close=lambda: None)

    device = {"index": 0, "name": "USB", "max_input_channels": 1, "default_samplerate": 8000.0}
    pretend_devices(monkeypatch, [device], RawInputStream=open_stream, PortAudioError=OSError)


def test_lost_audio_is_reported_once(run_here, monkeypatch, voices):
    pretend_microphone(monkeypatch, voices["male"], is_overflowing=True)
    status, output, complaints = run_here("listen", "--seconds", 3)
    assert (status, output.split()[2]) == (0, "male")
    assert ["lost" in line for line in complaints] == [False, True]


def test_keys_are_shown_and_every_event_on_request(run_here, monkeypatch, voices):
    pretend_microphone(monkeypatch, np.concatenate([key_tone("3", 0.1), silence(0.5), voices["male"]]))
    assert [line.split()[2] for line in run_here("listen", "--seconds", 3)[1].splitlines()] == ["dtmf", "male"]
    assert json.loads(run_here("listen", "--seconds", 3, "--json")[1])["label"] == "male"
    lines = run_here("listen", "--seconds", 3, "--json", "--events")[1].splitlines()
    assert {json.loads(line)["type"] for line in lines} == {"dtmf", "speech_start", "decision", "speech_end"}


def test_a_quiet_microphone_is_said_to_be_so(run_here, monkeypatch, voices):
    pretend_microphone(monkeypatch, voices["male"] / np.abs(voices["male"]).max() / 150)
    _, output, complaints = run_here("listen", "--seconds", 3)
    assert output == "" and ["--min-level-db" in line for line in complaints] == [False, True]
    assert run_here("listen", "--seconds", 3, "--min-level-db", -80)[1].split()[2] == "male"


def test_a_reader_that_falls_behind_loses_audio_and_knows_it():
    microphone = Microphone(Device(0, "USB", 8000, True))
    for second in range(12):
        assert microphone.has_lost_audio == (second > 10)
        microphone.on_audio(bytes(32000), 8000, None, SimpleNamespace(input_overflow=False))
    assert len(microphone.read()) == 80000

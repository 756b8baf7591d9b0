import json

import numpy as np
import pytest
import soundfile

from tools.events.sounds import indication, key_tone, silence, sine


@pytest.fixture
def voicemail(recordings, voices):
    parts = indication("425/1000,0/4000", 3), voices["female"], silence(0.4), sine(1000, 0.4), silence(0.5)
    soundfile.write(recordings / "voicemail.wav", np.concatenate([*parts, key_tone("#", 0.1)]), 8000)


def found(output, *fields):
    events = map(json.loads, output.splitlines())
    return [tuple(event[field] for field in fields) for event in events if not event["type"].startswith("speech")]


def test_a_voicemail(run_here, voicemail):
    status, output, complaints = run_here("events", "voicemail.wav", "--outbound", "--json")
    assert (status, complaints) == (0, [])
    assert found(output, "type", "value") == [
        ("tone", "ringback"),
        ("answered_by", "machine"),
        ("beep", None),
        ("dtmf", "#"),
    ]
    lines = [line.split()[2:4] for line in run_here("events", "voicemail.wav")[1].splitlines()]
    assert lines[:3] == [["tone", "ringback"], ["speech_start"], ["decision", "female"]]


def test_each_channel_is_followed(run_here, recordings):
    assert sorted(found(run_here("events", "call.wav", "--json")[1], "channel", "value")) == [
        (0, "female"),
        (1, "male"),
    ]
    assert "channel 1  decision" in run_here("events", "call.wav", "--channel", 1)[1]


def test_a_pipe_is_answered_while_it_is_open(start):
    process = start("events", "-", "--rate", "8000", "--json")
    process.stdin.write(
        (np.concatenate([silence(0.2), key_tone("7", 0.1), silence(0.5)]) * 32767).astype("<i2").tobytes()
    )
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["value"] == "7"
    assert process.communicate(timeout=60)[1] == b"" and process.returncode == 0


def test_a_quiet_recording_is_explained(run_here, tmp_path, voices):
    soundfile.write(tmp_path / "quiet.wav", voices["male"] / np.abs(voices["male"]).max() / 150, 8000)
    status, output, (complaint,) = run_here("events", "quiet.wav")
    assert (status, output) == (0, "") and "--min-level-db" in complaint
    assert "male" in run_here("events", "quiet.wav", "--min-level-db", -80)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["no.wav"], "no.wav"), (["male.wav", "--threshold", 2], "threshold")]
)
def test_errors_get_one_line(run_here, recordings, arguments, cause):
    status, _, (complaint,) = run_here("events", *arguments)
    assert status == 1 and cause in complaint

import numpy as np
import pytest

import rtmeta
from tools.events.recordings import load, read_rows


def stretches(*parts):
    segments = rtmeta.Engine().segment(np.concatenate(parts), sample_rate=8000)
    assert all((segment.sound == "speech") == (segment.label != "non-speech") for segment in segments)
    return [(segment.sound, segment.end_s) for segment in segments]


def test_silence_and_noise_are_told_apart_around_speech(voices):
    quiet, hiss = np.zeros(32000), np.random.default_rng(0).normal(0, 0.03, 32000)
    found = stretches(quiet, hiss, quiet, voices["male"], quiet)
    assert [sound for sound, _ in found] == ["silence", "noise", "silence", "speech", "silence"]
    assert [end_s for _, end_s in found[:2]] == pytest.approx([4, 8], abs=0.5)


def test_a_click_does_not_part_a_silence():
    assert stretches(np.zeros(32000), np.resize([0.5, -0.5], 800), np.zeros(32000)) == [("silence", 8.1)]


@pytest.mark.parametrize(("level", "sound"), [(0, "silence"), (0.03, "noise")])
@pytest.mark.parametrize("samples", [2400, 9000])
def test_a_short_recording_is_named_too(level, sound, samples):
    assert stretches(np.random.default_rng(0).normal(0, level, samples)) == [(sound, samples / 8000)]


@pytest.mark.parametrize("kind", ["music", "noise"])
def test_most_real_music_is_music_and_most_noise_is_not(shared_data, kind):
    engine, seconds = rtmeta.Engine(), {True: 0.0, False: 0.0}
    for row in read_rows(shared_data / "nonspeech", split="dev", kind=kind):
        for segment in engine.segment(load(row), sample_rate=8000):
            seconds[(segment.sound == "music") == (kind == "music")] += segment.end_s - segment.start_s
    assert seconds[True] > 2 * seconds[False], seconds

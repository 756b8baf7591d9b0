import io
import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.audio.files import open_audio, read_audio
from rtmeta.audio.leaks import without_leaks
from rtmeta.audio.recording import Recording
from rtmeta.data.manifest import Entry
from rtmeta.data.recordings import load_voice
from rtmeta.triage import enroll, measure
from tests.audio.support import Piped, encoded, saved
from tests.scenes import PATHS, at_level, echo_of, placed, quiet_line

CALL_S, TURN = 12, 6 * 8000


@pytest.fixture(scope="module")
def parties(voices):
    """She speaks in the first half, and he in the second."""
    return [placed(at_level(voices[label], -22), start_s, CALL_S) for label, start_s in (("female", 0), ("male", 6))]


def call(parties, down_db=None, delay_s=0.0, path="plain"):
    legs = np.stack(parties, axis=1) + quiet_line(2 * CALL_S).reshape(-1, 2)
    if down_db:
        leaks = np.stack([echo_of(party, delay_s, -22, path) for party in parties[::-1]], axis=1)
        legs += leaks * legs.std(axis=0)[::-1] / leaks.std(axis=0) * 10 ** (-down_db / 20)
    return legs


def spoken(segments):
    """Each channel's labels that last a second."""
    return [(share.channel, share.label) for share in rtmeta.speaking_shares(segments) if share.speech_s > 1]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("down_db", "delay_s", "rate"), [(15, 0.45, 8000), (23, 0, 8000), (30, 0.12, 44100)])
def test_a_leak_is_silenced_and_the_voice_is_kept(parties, path, down_db, delay_s, rate):
    legs = soxr.resample(call(parties, down_db, delay_s, path), 8000, rate)
    heard, _ = read_audio(legs, sample_rate=rate)
    before, after = (np.square(each[: CALL_S * rate]).reshape(2, -1, 2).sum(axis=1) for each in (legs, heard))
    assert np.diag(after / before) == pytest.approx(1, abs=0.01)
    assert np.diag(np.fliplr(after / before)) == pytest.approx(0, abs=0.05)


def test_every_reader_leaves_a_leak_out(tmp_path, parties):
    path, engine = saved(tmp_path, "a.wav", encoded(call(parties, 23, 0.2, "room"))), rtmeta.Engine()
    assert [decision.label for decision in engine.analyze_channels(path)] == ["female", "male"]
    assert spoken(engine.segment(path)) == [(0, "female"), (1, "male")]
    assert not load_voice(Entry(str(path), {}, ""), channel=1)[8000 : TURN - 8000].any()
    leaky, clean = measure(path), measure(call(parties), sample_rate=8000)
    assert leaky.speech_s == pytest.approx(clean.speech_s, abs=1)
    assert leaky.quality == pytest.approx(clean.quality, abs=0.5)


def test_a_party_who_never_speaks_is_not_answered_or_enrolled(tmp_path, parties):
    legs = np.stack([parties[0], echo_of(parties[0], 0.1, -45) + quiet_line(CALL_S)], axis=1)
    path = saved(tmp_path, "a.wav", encoded(legs))
    assert rtmeta.analyze(path, channel=1).label == "unknown"
    assert rtmeta.analyze(path).label == "female"
    with pytest.raises(rtmeta.AudioError, match="under a second of speech"):
        enroll({"other": [path]}, channel=1)


@pytest.mark.parametrize("quieter_db", [0, 20, 35])
def test_a_quiet_party_with_no_leak_is_untouched_even_while_the_other_speaks(voices, quieter_db):
    legs = np.stack([placed(voices["female"], 0), placed(voices["male"], 0.3) * 10 ** (-quieter_db / 20)], axis=1)
    np.testing.assert_array_equal(read_audio(legs, sample_rate=8000)[0], legs)


def test_a_party_who_speaks_over_a_leak_is_kept(voices):
    she, he = placed(at_level(voices["female"], -20), 0), placed(at_level(voices["male"], -30), 2)
    heard, _ = read_audio(np.stack([she, he + echo_of(she, 0.1, -43)], axis=1), sample_rate=8000)
    assert not heard[4000:12000, 1].any()
    assert np.square(he[heard[:, 1] == 0]).sum() < 0.02 * np.square(he).sum()


def test_a_live_pipe_loses_at_most_the_start_of_a_leak(parties):
    legs = call(parties, 23, 0.05, "coloured")
    with open_audio(Piped(encoded(legs)), live=True) as recording:
        blocks = list(recording.blocks)
    assert max(map(len, blocks)) < 0.3 * 8000
    assert np.square(np.concatenate(blocks)[8000:TURN, 1]).sum() < 0.05 * np.square(legs[8000:TURN, 1]).sum()


@settings(max_examples=10)
@given(st.lists(st.integers(0, 3 * CALL_S * 8000), max_size=6), st.integers(0, 3 * CALL_S * 8000))
def test_blocks_of_any_size_give_the_same_audio(parties, cuts, length):
    legs = np.tile(call(parties, 23, 0.1), (3, 1))[:length]
    whole, pieces = (
        np.concatenate([legs[:0], *without_leaks(Recording(8000, 2, iter(blocks))).blocks])
        for blocks in ([legs], np.split(legs, sorted(cuts)))
    )
    assert whole.shape == legs.shape
    np.testing.assert_array_equal(pieces, whole)


def test_memory_does_not_grow_with_the_recording(parties):
    def peak_bytes(repeats):
        tracemalloc.start()
        for _ in without_leaks(Recording(8000, 2, iter([legs] * repeats))).blocks:
            pass
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    legs = call(parties, 23)
    assert peak_bytes(4) * 1.3 > peak_bytes(40)


def mixed(parties, gain, delay_s):
    """Each voice is quieter and later on its own side."""
    near = [soxr.resample(party, 8000, 48000) for party in parties]
    far = [gain * np.roll(party, round(delay_s * 48000)) for party in near]
    return np.stack([near[0] + far[1], far[0] + near[1]], axis=1)


@pytest.mark.parametrize(("gain", "delay_s"), [(0.5, 0), (1, 0.0003), (0.6, 0.001), (-1, 0)])
def test_voices_in_a_stereo_mix_are_one_sound(parties, gain, delay_s):
    source = io.BytesIO(encoded(mixed(parties, gain, delay_s), 48000, "FLAC"))
    assert spoken(rtmeta.Engine().segment(source)) == [(0, "female"), (0, "male")]


@pytest.mark.parametrize("gain", [0.35, 0.3, 0.25, 0.1])
def test_each_voice_counts_once_however_far_it_is_panned(parties, gain):
    labels = [label for _, label in spoken(rtmeta.Engine().segment(mixed(parties, gain, 0), sample_rate=48000))]
    assert labels == ["female", "male"]


def test_the_shared_inputs_get_their_right_answers(shared_data):
    engine, inputs = rtmeta.Engine(), shared_data / "inputs"
    assert [decision.label for decision in engine.analyze_channels(inputs / "leak.flac")] == ["female", "male"]
    assert spoken(engine.segment(inputs / "leak.flac")) == [(0, "female"), (1, "male")]
    assert spoken(engine.segment(inputs / "panned.flac")) == [(0, "female"), (0, "male")]

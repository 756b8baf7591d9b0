import numpy as np
import pytest

import rtmeta
from rtmeta.tasks.levels import is_own_voice
from tests.scenes import at_level, in_room

OTHER = {"female": "male", "male": "female"}
PAUSE = np.zeros(12000, np.float32)


@pytest.fixture(scope="module", params=["gender", "lin2003"])
def engine(request):
    return rtmeta.Engine(request.param)


def spoken(engine, samples):
    segments = engine.segment(samples, sample_rate=8000)
    return [segment for segment in segments if segment.label != "non-speech"]


@pytest.mark.parametrize("label", OTHER)
@pytest.mark.parametrize("level_db", [-16, -40, 70])
def test_a_voice_far_under_the_channels_own_is_left_out(engine, voices, label, level_db):
    own, other = at_level(voices[label], level_db), np.tile(at_level(voices[OTHER[label]], level_db - 30), 3)
    samples = np.concatenate([other, PAUSE, own, PAUSE, other])
    decision, alone = (engine.analyze(each, sample_rate=8000) for each in (samples, own))
    assert decision.label == label
    assert decision.speech_s == pytest.approx(alone.speech_s, abs=0.4)
    (segment,) = spoken(engine, samples)
    assert segment.label == label
    assert segment.start_s == pytest.approx((len(other) + len(PAUSE)) / 8000, abs=1)


@pytest.mark.parametrize("label", OTHER)
def test_a_recording_that_is_quiet_or_distant_all_through_is_answered(engine, voices, label):
    assert engine.analyze(at_level(voices[label], -60), sample_rate=8000).label == label
    assert [segment.label for segment in spoken(engine, at_level(voices[label], -60))] == [label]
    assert engine.analyze(at_level(in_room(voices[label], -6), -50), sample_rate=8000).speech_s > 1


def test_a_timeline_keeps_the_quieter_party(engine, voices):
    samples = np.concatenate([at_level(voices["female"], -18), PAUSE, at_level(voices["male"], -31)])
    assert [segment.label for segment in spoken(engine, samples)] == ["female", "male"]


def test_a_bang_does_not_hide_a_quiet_voice(engine, voices):
    bang = np.float32(np.random.default_rng(0).normal(0, 0.3, 1200) * np.geomspace(1, 0.01, 1200))
    samples = np.concatenate([PAUSE, bang, PAUSE, at_level(voices["male"], -50)])
    assert engine.analyze(samples, sample_rate=8000).label == "male"
    assert [segment.label for segment in spoken(engine, samples)] == ["male"]


def test_a_long_recording_loses_nothing_while_phrases_are_held(voices):
    turns = [part for _ in range(30) for voice in voices.values() for part in (at_level(voice, -22), PAUSE)]
    assert [segment.label for segment in spoken(rtmeta.Engine(), np.concatenate(turns))] == list(voices) * 30


@pytest.mark.parametrize(("under_db", "with_quieter_party", "stays"), [(30, True, 0), (17, True, 1), (20, False, 0)])
def test_the_rows_of_a_voice_far_under_are_marked(voices, under_db, with_quieter_party, stays):
    own, other = at_level(voices["female"], -18), at_level(voices["male"], -18 - under_db)
    frames = rtmeta.Engine().frames(np.concatenate([own, PAUSE, other]), sample_rate=8000)
    is_own, kept = is_own_voice(frames, with_quieter_party=with_quieter_party), frames[frames.is_kept]
    is_speech, is_other = kept.speech > 0.5, kept.time_s > len(own) / 8000 + 1
    assert is_own[is_speech & ~is_other].all()
    assert is_own[is_speech & is_other].mean() == pytest.approx(stays, abs=0.45 if stays else 0.05)

import numpy as np
import pytest
import scipy.signal
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import rtmeta
from rtmeta.data.signals import coloured_noise, unit_level
from rtmeta.tasks.lookahead import LookAhead
from tests import released

FIELDS = ("time_s", "speech", "music", "near", "overlap", "pitch_hz", "level_db")


@pytest.fixture(scope="module")
def engine():
    return rtmeta.Engine()


@pytest.mark.parametrize(
    ("model", "rate"), [("gender", None), ("gender", 0.1), ("lin2003", None), (released.FOLDER / "gender.onnx", None)]
)
@settings(max_examples=8)
@given(seed=st.integers(0, 999))
def test_pieces_give_the_rows_of_the_whole(voices, model, rate, seed):
    engine, random = rtmeta.Engine(model, sampling_rate=rate), np.random.default_rng(seed)
    samples = np.concatenate([voices["male"], np.zeros(4000, np.float32), voices["female"]])
    runner, batches = engine.runner(8000), []
    for piece in np.split(samples, np.sort(random.integers(0, len(samples), 80))):
        runner.push(piece)
        if random.random() < 0.6:
            batches.append(runner.pull())
    batches.append(runner.pull())
    whole = engine.runner(8000).process(samples)
    for field in FIELDS:
        for found in np.concatenate([getattr(b, field) for b in batches]), getattr(rtmeta.Frames.join(batches), field):
            np.testing.assert_allclose(found, getattr(whole, field), atol=1e-3)


@pytest.mark.parametrize("rate", [None, 0.3, 0.1])
def test_rows_that_look_ahead_do_not_depend_on_where_blocks_end(voices, rate):
    engine, call = rtmeta.Engine(sampling_rate=rate), np.tile(np.pad(voices["male"], 3000), 5)
    aligner = LookAhead(engine.runner(8000))
    whole = rtmeta.Frames.join([aligner.push(engine.runner(8000).process(call)), aligner.finish()])
    in_blocks = engine.frames(call, sample_rate=8000)
    for field in FIELDS:
        np.testing.assert_allclose(getattr(in_blocks, field), getattr(whole, field), atol=1e-3)


def test_a_row_looks_two_rows_ahead_and_no_further(engine, voices):
    whole, changed = engine.frames(voices["male"], sample_rate=8000), set()
    for size in range(8000, 16000, 700):
        part = engine.frames(voices["male"][:size], sample_rate=8000)
        changed |= set(len(part) - np.flatnonzero(part.speech != whole.speech[: len(part)]))
    assert changed == {1, 2}


def test_two_voices_at_once_are_an_overlap(engine, voices):
    man, woman = (unit_level(voices[name][:24000]) / 20 for name in ("male", "female"))
    *alone, both = (engine.frames(samples, sample_rate=8000).overlap.mean() for samples in (man, woman, man + woman))
    assert max(alone) < 0.02 and both > 0.1


def test_batches_keep_their_values_when_joined_with_some_missing(engine, voices):
    runner = engine.runner(8000)
    batches = [runner.process(piece) for piece in np.array_split(voices["male"], 6)]
    chosen = [batches[3], batches[0][2:], batches[5], engine.frames(voices["female"], sample_rate=8000)]
    for field in FIELDS:
        expected = np.concatenate([getattr(batch, field) for batch in chosen])
        np.testing.assert_allclose(getattr(rtmeta.Frames.join(chosen), field), expected, rtol=1e-5)


def test_a_rate_a_hair_under_the_model_s_gives_the_same_rows_one_by_one(voices):
    engine = rtmeta.Engine(sampling_rate=0.3333333)
    runner, samples = engine.runner(8000), voices["male"]
    found = np.concatenate([runner.process(samples[at : at + 240]).speech for at in range(0, len(samples), 240)])
    np.testing.assert_allclose(found, engine.frames(samples, sample_rate=8000).speech, atol=1e-3)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_sample_before_the_first_frame_is_refused(engine, voices, value):
    samples = voices["male"].copy()
    samples[60] = value
    with pytest.raises(rtmeta.AudioError, match="NaN"):
        engine.runner(8000).process(samples)


def test_rows_are_even_and_reach_to_the_end(engine, voices):
    whole, start = (engine.frames(voices["male"][:size], sample_rate=8000) for size in (None, 16_000))
    assert np.diff(whole.time_s) == pytest.approx(0.03)
    assert start.time_s[-1] > 2 - 0.05 - 0.03
    np.testing.assert_array_equal(start.scores["male"][:-2], whole.scores["male"][: len(start) - 2])


@pytest.mark.parametrize("model", ["gender", "lin2003"])
def test_level_is_in_dbfs(model):
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    assert rtmeta.Engine(model).frames(tone + 0.2, sample_rate=16000).level_db[1:] == pytest.approx(-23, abs=0.2)


def test_speech_is_found_where_it_is(engine, voices):
    samples = np.pad(voices["female"], 8000) + np.random.default_rng(0).normal(0, 0.003, len(voices["female"]) + 16000)
    frames = engine.frames(samples, sample_rate=8000)
    is_padding = (frames.time_s < 0.95) | (frames.time_s > frames.time_s[-1] - 0.9)
    is_loud = frames.level_db > np.quantile(frames.level_db, 0.6)
    assert frames.speech[is_padding].max() < 0.5 and (frames.speech[is_loud] > 0.5).mean() > 0.95
    assert np.isnan(frames.pitch_hz[is_padding]).all() and frames.music.mean() < 0.1
    assert frames.scores["female"][is_loud].mean() > 0.8 and (frames.scores["female"][is_padding] == 0.5).all()
    assert frames.all_scores["age"]["adult"][is_loud].mean() > 0.5


@pytest.mark.parametrize("label", ["female", "male"])
def test_pitch_agrees_with_praat(engine, voices, label):
    praat = pytest.importorskip("parselmouth").Sound(voices[label].astype(float), 8000).to_pitch()
    frames = engine.frames(voices[label], sample_rate=8000)
    expected = np.array([praat.get_value_at_time(time_s) for time_s in frames.time_s])
    assert (np.abs(frames.pitch_hz / expected - 1) < 0.1)[expected > 0].mean() > 0.8


def test_a_voice_across_a_room_is_not_near(engine, voices):
    room = np.random.default_rng(0).normal(size=3000) * np.exp(-np.arange(3000) / 500)
    close, far = (engine.frames(x, sample_rate=8000) for x in (voices["male"], np.convolve(voices["male"], room)))
    assert far.near[far.speech > 0.5].mean() < 0.6 < 0.8 < close.near[close.speech > 0.5].mean()


def test_embeddings_tell_voices_apart(engine, voices):
    halves = [engine.frames(half, sample_rate=8000) for voice in voices.values() for half in np.array_split(voice, 2)]
    sums = np.array([frames.speech @ frames.embedding for frames in halves])
    similarity = np.corrcoef(sums)
    assert min(similarity[0, 1], similarity[2, 3]) > similarity[:2, 2:].max() + 0.3


def test_no_audio_gives_no_rows(engine):
    frames = engine.frames(np.zeros(0, np.int16), sample_rate=8000)
    assert [len(getattr(frames, field)) for field in FIELDS] == [0] * len(FIELDS)


@pytest.mark.parametrize("model", ["gender", "lin2003"])
@pytest.mark.parametrize("scale", [1e-4, 3e4])
def test_an_arrays_scale_does_not_matter(voices, model, scale):
    plain, scaled = (rtmeta.Engine(model).analyze(voices["female"] * x, sample_rate=8000) for x in (1, scale))
    assert scaled.label == plain.label == "female" and scaled.speech_s == pytest.approx(plain.speech_s, abs=0.15)


def test_rumble_does_not_matter(engine, voices):
    voice, low_pass = unit_level(voices["female"]), scipy.signal.butter(8, 120, fs=8000, output="sos")
    rumble = unit_level(scipy.signal.sosfilt(low_pass, coloured_noise(np.random.default_rng(0), len(voice))))
    plain, rumbling = (engine.analyze(0.03 * (voice + gain * rumble), sample_rate=8000) for gain in (0, 3.2))
    assert rumbling.label == "female" and rumbling.speech_s > 0.9 * plain.speech_s


@pytest.mark.parametrize("label", ["female", "male"])
def test_speech_at_the_wrong_rate_is_unknown(engine, voices, label):
    voice = voices[label]
    for wrong in soxr.resample(voice, 8000, 16000), soxr.resample(voice, 8000, 4000), np.repeat(voice, 2):
        stream = engine.stream()
        assert (
            (stream.push(wrong) or stream.finish()).label == engine.analyze(wrong, sample_rate=8000).label == "unknown"
        )


@pytest.mark.parametrize("rate", [None, 0.1])
def test_each_row_of_logits_comes_with_its_features(voices, rate):
    engine = rtmeta.Engine(sampling_rate=rate)
    runner, whole = engine.runner(8000), engine.frames(voices["male"], sample_rate=8000)
    joined = rtmeta.Frames.join([runner.process(piece) for piece in np.array_split(voices["male"], 300)])
    found, expected = (each.features[each.marks["kept_count"][each.is_kept] - 1] for each in (joined, whole))
    assert len(joined.features) == len(joined.logits) and np.array_equal(found, expected)

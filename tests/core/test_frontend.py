import numpy as np
import pytest
import python_speech_features
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from rtmeta.core.fft import reference_power_spectra
from rtmeta.core.frontend import FrontEnd, mfcc, power_spectra
from rtmeta.core.resample import Resampler
from rtmeta.core.sampling import Sampling

EVERY_FRAME = Sampling(max_power_diff=1000, min_rise_db=0, decay_db_per_s=0, hold_s=1000)


def reference_mfcc(samples):
    options = {"nfilt": 31, "nfft": 256, "lowfreq": 200, "highfreq": 3500, "ceplifter": 0, "winfunc": np.hamming}
    return python_speech_features.mfcc(samples.astype(float), 8000, winlen=0.0256, **options)


def kept(rule, samples, kind="mfcc"):
    """The numbers of the kept frames."""
    marks = FrontEnd(kind, rule).process(samples)[1]
    return marks["frame"][marks["is_kept"]]


def tone(hz, seconds, rate=8000):
    return np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate).astype(np.float32)


@pytest.mark.parametrize("scale", [1e-3, 1, 32768])
def test_mfccs_equal_the_reference_on_every_complete_frame(voices, scale):
    samples = np.concatenate([voices["male"], np.zeros(999, np.float32), voices["female"]]) * np.float32(scale)
    ours = mfcc(samples)
    assert len(ours) == (len(samples) - 205) // 80 + 1
    np.testing.assert_allclose(ours, reference_mfcc(samples)[: len(ours)], atol=5e-3)


def test_power_spectra_equal_numpys():
    samples = np.random.default_rng(0).normal(size=3000).astype(np.float32)
    expected = reference_power_spectra(np.pad(samples, (1, 0)), np.arange(0, 2796, 160), without_dc=False)
    np.testing.assert_allclose(power_spectra(samples, step=2), expected, rtol=1e-3, atol=1e-6)


def test_the_model_hears_c1_to_c12_and_power_diff_follows_c0(voices):
    features, marks = FrontEnd("mfcc", EVERY_FRAME).process(voices["female"])
    reference, marks = reference_mfcc(voices["female"]), marks[marks["is_kept"]]
    kept = marks["frame"]
    assert len(kept) > len(reference) / 2
    assert np.median(np.abs(features - reference[kept, 1:])) < 0.005
    power_diff = np.maximum.accumulate(reference[:, 0]) - reference[:, 0]
    assert np.quantile(np.abs(marks["power_diff"] - power_diff[kept]), 0.95) < 0.05


@pytest.mark.parametrize("kind", ["spectrum", "roots"])
@settings(max_examples=15)
@given(rate=st.sampled_from([8000, 8001, 11025, 16000, 24000, 44100, 48000, 192000]), seed=st.integers(0, 999))
def test_pieces_give_the_frames_of_the_whole(voices, kind, rate, seed):
    samples = soxr.resample(voices["male"][:12000], 8000, rate)
    front_end = FrontEnd(kind, Sampling(rate=0.4), rate)
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(samples), 60))
    features, marks = map(np.concatenate, zip(*map(front_end.process, np.split(samples, cuts)), strict=True))
    whole_features, whole_marks = FrontEnd(kind, Sampling(rate=0.4), rate).process(samples)
    assert len(features) > 10
    np.testing.assert_array_equal(marks["kept_count"], whole_marks["kept_count"])
    np.testing.assert_allclose(features, whole_features, atol=1 if kind == "roots" else 0.01)


@pytest.mark.parametrize("rate", [11025, 12000, 16000, 22050, 32000, 40000, 44100, 44101, 48000, 96000, 192000])
def test_resampling_keeps_the_band_rejects_aliases_and_is_prompt(rate):
    def gain(hz):
        return Resampler(rate).process(tone(hz, 0.5, rate))[200:].std() * np.sqrt(2)

    assert [gain(hz) for hz in (100, 1000, 3300)] == pytest.approx([1, 1, 1], abs=0.02)
    assert gain(4800) < 0.003
    click = np.zeros(rate, np.float32)
    click[rate // 2] = 1
    out = Resampler(rate).process(click)
    assert len(out) == 8000
    assert 0 <= out.argmax() - 4000 <= 0.005 * 8000


@pytest.mark.parametrize("rate", [0.1, 1 / 3, 0.4, 0.75, 1])
def test_the_sampling_rate_is_the_share_of_fit_frames_kept(rate):
    noise = np.random.default_rng(1).normal(size=80000).astype(np.float32)
    rule = Sampling(rate=rate, max_power_diff=1000, min_rise_db=0)
    assert len(FrontEnd("mfcc", rule).process(noise)[0]) == pytest.approx(998 * rate, abs=2)


def test_a_tighter_power_diff_keeps_fewer_and_louder_frames(voices):
    c0 = mfcc(voices["male"])[:, 0]
    rules = [Sampling(max_power_diff=steps, hold_s=10) for steps in (0, 2, 6)]
    frames = [kept(rule, voices["male"]) for rule in rules]
    assert len(frames[0]) < len(frames[1]) < len(frames[2])
    assert np.all(np.diff([c0[each].mean() for each in frames]) < 0)


def test_a_loud_tone_does_not_hide_the_quiet_speech_after_it(voices):
    speech = np.pad(voices["female"], (2400, 0)) * np.float32(0.05)
    ringback = (tone(440, 1.5) + tone(480, 1.5)) * np.float32(0.4)
    alone = kept(Sampling(), speech)
    after = kept(Sampling(), np.concatenate([ringback, speech])) - 150
    np.testing.assert_array_equal(after[after > 0], alone)


def test_a_dc_offset_changes_nothing_after_its_first_step(voices):
    speech = np.pad(voices["male"], (4000, 0)) * np.float32(0.1)
    plain, offset = (kept(Sampling(), speech + np.float32(dc), "spectrum") for dc in (0, 0.3))
    assert len(np.setxor1d(plain, offset[offset > 5])) <= 0.03 * len(plain)

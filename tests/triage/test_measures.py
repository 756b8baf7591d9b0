import csv

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import rtmeta
from rtmeta.triage import measure
from rtmeta.triage.measures import CAUSES


def measured(samples, rate=8000):
    return measure(np.asarray(samples, np.float32), sample_rate=rate)


@pytest.mark.parametrize("snr_db", [10, 20, 35, 50])
def test_snr_of_bursts_over_a_known_floor(snr_db):
    random, is_on = np.random.default_rng(0), np.arange(40000) % 8000 < 4000
    samples = random.normal(0, 0.1, 40000) * np.where(is_on, 1, 10 ** (-snr_db / 20))
    assert measured(samples).snr_db == pytest.approx(snr_db, abs=1.5)


def test_digital_silence_is_not_taken_for_the_noise_floor(voices, noisy):
    samples = noisy(voices["male"], 20)[:30000]
    padded = measured(np.append(samples, np.zeros(16000)))
    assert padded.snr_db == pytest.approx(measured(samples).snr_db, abs=2)


def test_muted_pauses_do_not_make_speech_its_own_noise(voices):
    hops = voices["male"][:32000].reshape(-1, 400)
    assert measured((hops * (hops.std(axis=1, keepdims=True) > hops.std() / 10)).ravel()).snr_db > 20


def test_quality_and_snr_fall_as_noise_rises(voices, noisy):
    found = [measured(noisy(voices["female"], snr_db)) for snr_db in (50, 30, 15, 0)]
    for name in ("quality", "snr_db"):
        values = [getattr(one, name) for one in found]
        assert values == sorted(values, reverse=True)
    assert found[0].quality > 3.5 > 2 > found[-1].quality


def buzz(samples):
    """Each frame's envelope on a steady train of pulses."""
    from scipy import linalg, signal

    pulses, out, state = (np.arange(len(samples)) % 70 == 0) * 70**0.5, [], np.zeros(10)
    for start in range(0, len(samples) - 240, 160):
        frame = samples[start : start + 240] * np.hanning(240)
        lags = np.correlate(frame, frame, "full")[239:250] + np.eye(11)[0] * 1e-7
        taps = np.append(1, -linalg.solve_toeplitz(lags[:10], lags[1:]))
        part, state = signal.lfilter([1], taps, pulses[start : start + 160] * (taps @ lags / 90) ** 0.5, zi=state)
        out.append(part)
    return np.concatenate(out)


DAMAGE = {
    "noise": lambda x: x + np.random.default_rng(0).normal(0, x.std() / 2, len(x)),
    "clipping": lambda x: np.clip(x, -x.std() / 3, x.std() / 3),
    "tones": lambda x: x + x.std() * np.sin(2 * np.pi * 1234 * np.arange(len(x)) / 8000),
    "dropouts": lambda x: x * (np.arange(len(x)) % 1100 > 400),
    "robotic": buzz,
}


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("label", ["female", "male"])
def test_damage_lowers_quality_and_is_named(voices, noisy, label, cause):
    clean, damaged = measured(noisy(voices[label], 45)), measured(noisy(DAMAGE[cause](voices[label]), 45))
    assert damaged.quality < clean.quality - 0.3
    assert max(CAUSES, key=lambda name: getattr(damaged, name)) == cause
    assert getattr(clean, cause) < 0.4 < getattr(damaged, cause)


def test_gain_offset_and_rate_change_little(voices, noisy):
    samples = noisy(voices["male"], 20)
    plain = measured(samples)
    for other in (
        measured(samples / 30),
        measured(samples + 0.3),
        measured(soxr.resample(samples, 8000, 44100), 44100),
    ):
        assert other.quality == pytest.approx(plain.quality, abs=0.2)
        assert other.speech_s == pytest.approx(plain.speech_s, abs=0.4)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(32000), np.full(32000, 0.3), np.random.default_rng(0).normal(0, 0.1, 32000), np.sin(np.arange(32000))],
    ids=["silence", "offset", "hiss", "tone"],
)
def test_nobody_speaking_gives_no_usable_speech(samples):
    assert measured(samples).usable_s == 0


def test_long_stereo_is_measured_on_the_channel_with_speech(voices):
    talk = np.tile(voices["female"], 5)
    assert measured(np.stack([np.zeros_like(talk), talk], axis=1)) == measured(talk)
    assert measured(talk).duration_s == pytest.approx(len(talk) / 8000)
    assert measured(talk).speech_s == pytest.approx(5 * measured(voices["female"]).speech_s, rel=0.2)


@pytest.mark.parametrize(
    ("samples", "cause"), [([0.1] * 100, "too short"), ([np.nan] * 8000, "NaN"), ([0.1, np.inf] * 4000, "infinite")]
)
def test_what_cannot_be_measured_is_refused(samples, cause):
    with pytest.raises(rtmeta.Error, match=cause):
        measured(samples)


@settings(max_examples=60)
@given(arrays(np.float32, st.integers(1500, 9000), elements=st.floats(-1, 1, width=32)))
def test_any_samples_give_measures_in_range(samples):
    found = measured(samples)
    assert 1 <= found.quality <= 5 and 0 <= found.speech_s <= found.duration_s and 0 <= found.snr_db < 125


def test_quality_agrees_with_listeners(shared_data):
    with (shared_data / "ratings/manifest.csv").open() as file:
        rows = list(csv.DictReader(file))
    ours = [measure(shared_data / "ratings" / row["path"]).quality for row in rows]
    assert stats.spearmanr(ours, [float(row["mos"]) for row in rows])[0] >= 0.85


@pytest.mark.parametrize("scale", [2.0**15, 2.0**31])
def test_floats_scaled_as_integers_measure_the_same(voices, scale):
    loud, usual = (measure(voices["male"] * np.float32(gain), sample_rate=8000) for gain in (scale, 1))
    assert loud.snr_db == pytest.approx(usual.snr_db, abs=1.5)
    assert loud[3:] == pytest.approx(usual[3:], abs=0.05)

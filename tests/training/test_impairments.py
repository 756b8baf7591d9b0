import numpy as np
import pytest

from rtmeta.data.impairments import impair
from rtmeta.data.lines import Surroundings
from rtmeta.data.signals import unit_level


def envelope(samples):
    return np.sqrt(np.square(samples[: len(samples) // 800 * 800]).reshape(-1, 800).mean(axis=1))


@pytest.fixture(scope="module")
def impaired(voices):
    random, voice = np.random.default_rng(0), unit_level(voices["male"])
    return voice, [impair(random, voice, Surroundings()) for _ in range(60)]


def test_every_cause_occurs_and_the_audio_stays_valid(impaired):
    voice, found = impaired
    for each in found:
        assert each.samples.shape == voice.shape and each.samples.dtype == np.float32
        assert 0 < np.abs(each.samples).max() < 1
    assert all(0.3 < max(each.causes[name] for each in found) <= 1 for name in found[0].causes)


def test_nothing_moves_in_time(impaired):
    voice, found = impaired
    assert np.median([np.corrcoef(envelope(voice), envelope(each.samples))[0, 1] for each in found]) > 0.85

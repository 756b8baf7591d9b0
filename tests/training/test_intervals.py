import numpy as np
import pytest
from scipy.stats import binomtest

from rtmeta.training.evaluation.intervals import difference, rate


def test_independent_trials_get_about_the_exact_binomial_interval():
    found, exact = rate(np.arange(400) < 40, np.arange(400)), binomtest(40, 400).proportion_ci()
    assert (found.value, found.low, found.high) == pytest.approx((0.1, exact.low, exact.high), abs=5e-4)


def test_repeating_a_speaker_adds_nothing():
    errors, speakers = np.arange(50) < 5, np.arange(50)
    assert vars(rate(np.tile(errors, 20), np.tile(speakers, 20))) == pytest.approx(
        vars(rate(errors, speakers)), abs=0.01
    )


def test_each_class_counts_the_same():
    assert rate([1] * 10 + [0] * 90, range(100), ["a"] * 10 + ["b"] * 90).value == 0.5


@pytest.mark.parametrize("speakers", [12, 60])
def test_coverage_when_a_few_speakers_make_most_errors(speakers):
    random, owners = np.random.default_rng(0), np.repeat(np.arange(speakers), 8)
    draws = (random.random(len(owners)) < random.beta(0.2, 1.8, speakers)[owners] for _ in range(400))
    rates = [rate(errors, owners, owners % 3 == 0) for errors in draws]
    assert np.mean([found.low <= 0.1 <= found.high for found in rates]) >= 0.93


def test_a_paired_difference_shows_what_the_two_rates_hide():
    worse, better, speakers = np.arange(200) < 50, np.arange(200) < 40, np.arange(200)
    assert rate(worse, speakers).low < rate(better, speakers).high
    assert 0 < difference(worse, better, speakers).low < 0.05

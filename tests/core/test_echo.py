import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rtmeta.core.echo import EchoDetector
from tests.scenes import PATHS, at_level, echo_of, placed, quiet_line

ROW = 240


def row_powers(samples):
    return np.square(np.lib.stride_tricks.sliding_window_view(samples, 205)[::ROW]).mean(axis=1)


def loud_rows(samples):
    powers = row_powers(samples)
    return powers > powers.max() / 100


@pytest.fixture(scope="module")
def prompt(voices):
    return placed(at_level(np.tile(voices["female"], 3), -20), 0)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("delay_s", "level_db"), [(0.0, -20), (0.137, -30), (0.5, -45)])
def test_echo_is_explained_from_its_first_word(prompt, path, delay_s, level_db):
    echo, detector = echo_of(prompt, delay_s, level_db, path), EchoDetector()
    is_echo = detector.process(prompt, echo + quiet_line()) >= 0.5
    assert is_echo[loud_rows(echo)][:10].all()
    assert is_echo[loud_rows(echo)].mean() > 0.97
    assert detector.delay_s == pytest.approx(delay_s, abs=0.02)


def test_the_strength_is_found(prompt):
    detector = EchoDetector()
    detector.process(prompt, placed(prompt / 10, 0.2) + quiet_line())
    assert detector.gain_db == pytest.approx(-20, abs=3)


@pytest.mark.parametrize("path", PATHS)
def test_a_caller_who_barges_in_is_not_explained(prompt, voices, path):
    caller = placed(at_level(voices["male"], -24), 1.5)
    shares = EchoDetector().process(prompt, echo_of(prompt, 0.25, -36, path) + caller + quiet_line())
    assert np.mean(shares[loud_rows(caller)] < 0.5) > 0.6


def test_with_no_echo_none_is_found(prompt, voices):
    caller, detector = placed(at_level(voices["male"], -34), 1), EchoDetector()
    shares = detector.process(prompt, caller + quiet_line())
    assert np.mean(shares[loud_rows(caller)] < 0.5) > 0.95
    assert (detector.delay_s, detector.gain_db) == (None, None)


def test_the_next_prompt_may_come_back_later(voices):
    words = at_level(voices["female"], -20)[:16000]
    first, second = placed(words, 0), placed(words, 3.5)
    echo = echo_of(first, 0.1, -30) + echo_of(second, 0.33, -30)
    assert np.mean(EchoDetector().process(first + second, echo + quiet_line())[loud_rows(echo)] >= 0.5) > 0.98


@settings(max_examples=25)
@given(st.lists(st.integers(0, 24000), max_size=30), st.integers(0, 8000))
def test_the_cuts_and_a_prompt_that_is_ahead_change_nothing(prompt, cuts, lead):
    heard, cuts, detector = echo_of(prompt, 0.1, -30) + quiet_line(), np.sort(cuts).astype(int), EchoDetector()
    pieces = map(detector.process, np.split(prompt, cuts + lead), np.split(heard, cuts), strict=True)
    assert np.array_equal(np.concatenate(list(pieces)), EchoDetector().process(prompt, heard))

"""The parts that `train` and the bundled models' recipes share, as far as they need no PyTorch."""

from dataclasses import replace

import numpy as np
import pytest

import rtmeta
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import Calibration
from rtmeta.data import lines
from rtmeta.data.signals import line_signal, unit_level
from rtmeta.data.simulator import (
    CALLER,
    NOBODY,
    OTHER,
    Voice,
    code_calls,
    simulate_call,
    simulate_conversation,
    simulate_nobody,
)
from rtmeta.training.calibrate import calibrate, run_calls
from rtmeta.training.examples import front_end, hear_calls
from rtmeta.training.weights import search_weights

SYNTHETIC = lines.Surroundings()


def test_synthetic_sounds_have_the_size_and_level_asked_for():
    random = np.random.default_rng(0)
    for size in random.integers(1600, 20000, 40):
        sound = line_signal(random, int(size))
        assert (sound.shape, sound.dtype) == ((size,), np.float32)
        assert sound == pytest.approx(unit_level(sound), rel=1e-4)


@pytest.mark.parametrize("codec", [*lines.PLAIN_CODECS, *lines.LOSSY_CODECS])
def test_calls_coded_together_come_back_apart(voices, codec):
    calls = [0.5 * voice for voice in voices.values()]
    for call, coded in zip(calls, lines.code_together(codec, calls), strict=True):
        assert np.corrcoef(call, coded[: len(call)])[0, 1] > 0.8


def test_simulated_calls_know_who_speaks_where(voices):
    random, tone = np.random.default_rng(0), np.sin(np.arange(8000, dtype=np.float32))
    caller, other = Voice.by_level(np.pad(tone, 4000), 7), Voice.by_level(voices["male"][:8000], 3)
    calls = [simulate_call(random, caller, SYNTHETIC, other) for _ in range(20)]
    during, before = [], []
    for call in calls:
        hops = call.samples.reshape(-1, 80)
        has_tone = np.abs(hops @ np.exp(1j * np.arange(80))) ** 2 > 20 * np.square(hops).sum(axis=1)
        talker = call.truth["talker"]
        during.append(has_tone[talker == CALLER].mean())
        before.append(has_tone[: round(call.onset_s * 100) - 2].mean())
        assert (talker == CALLER).sum() == 100 and np.argmax(talker == OTHER) < np.argmax(talker == CALLER)
    assert np.median(during) > 0.9 and max(before) < 0.2
    calls += [simulate_nobody(random, SYNTHETIC, voice) for voice in (None, other) for _ in range(20)]
    examples = hear_calls(code_calls(random, calls, SYNTHETIC), front_end("roots", Sampling()))
    sources = np.repeat(examples.sources, examples.lengths, axis=0)
    assert set(map(tuple, sources)) == {(7, 3), (NOBODY, NOBODY)}
    assert not examples.truth["talker"][sources[:, 0] == NOBODY].any()


def test_a_conversation_marks_as_overlap_just_what_both_voices_cover():
    random, tone = np.random.default_rng(0), np.sin(np.arange(8000, dtype=np.float32))
    caller, other, overlaps = Voice.by_level(tone, 7), Voice.by_level(tone[:4000], 3), []
    for _ in range(40):
        truth = simulate_conversation(random, caller, other, SYNTHETIC).truth
        overlaps.append(truth["overlap"].sum())
        assert np.count_nonzero(truth["talker"]) + overlaps[-1] == 150
    assert (min(overlaps), max(overlaps)) == (0, 50)


def test_a_voice_far_behind_the_caller_is_no_overlap(voices):
    random, (caller, other) = np.random.default_rng(0), (Voice.by_level(voice, 0) for voice in voices.values())
    assert not simulate_call(random, caller, SYNTHETIC, other).truth["overlap"].any()


def test_the_greedy_search_silences_a_misleading_value():
    random, truth = np.random.default_rng(0), np.arange(200) % 2
    sums = np.stack([np.eye(2)[truth], 20 * random.random((200, 2))], axis=1)
    assert search_weights(sums, truth, random).tolist() == [1, 0]


def test_calibration_takes_away_confidence_that_the_labels_do_not_bear_out(voices):
    random, engine = np.random.default_rng(0), rtmeta.Engine()
    calls = [simulate_call(random, Voice.by_level(voice, 0), SYNTHETIC) for voice in voices.values() for _ in range(20)]
    truth = np.repeat([0, 1], 20) ^ (np.arange(40) % 4 == 0)
    engine.head = replace(engine.head, calibration=Calibration(0.1, 3.0))
    assert run_calls(engine, calibrate(engine, calls, truth), calls).scores.max(axis=1).mean() == pytest.approx(
        0.75, abs=0.12
    )


def test_the_search_keeps_a_weight_although_no_evidence_would_do_better():
    always_wrong = np.array([[[0.0, 1.0]], [[1.0, 0.0]]])
    assert search_weights(always_wrong, np.array([0, 1]), np.random.default_rng(0)).tolist() == [1]

"""The parts that `train` and the bundled models' recipes share, as far as they need no PyTorch."""

from dataclasses import replace

import numpy as np
import pytest

from rtmeta.bundled import load_model
from rtmeta.core.sampling import Sampling
from rtmeta.core.spec import Calibration
from rtmeta.data import lines
from rtmeta.data.signals import line_signal, unit_level
from rtmeta.training.calibrate import calibrate, run_calls
from rtmeta.training.examples import NOBODY, SPEECH, code_calls, hear_calls, stage_call, stage_nobody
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


def test_staged_calls_keep_their_source_and_know_where_speech_is(voices):
    random = np.random.default_rng(0)
    calls = [stage_call(random, voices["male"], 7, SYNTHETIC) for _ in range(20)]
    for call in calls:
        assert np.argmax(call.voicing == SPEECH) / 100 == pytest.approx(call.onset_s, abs=0.15)
    calls += [stage_nobody(random, SYNTHETIC) for _ in range(10)]
    examples = hear_calls(code_calls(random, calls, SYNTHETIC), "spectrum", Sampling(rate=1 / 3))
    sources = np.repeat(examples.sources, examples.lengths)
    assert set(sources) == {7, NOBODY} and np.isfinite(examples.features).all()
    assert (examples.voicing[sources == 7] == SPEECH).mean() > 0.5
    assert not (examples.voicing[sources == NOBODY] == SPEECH).any()


def test_the_greedy_search_silences_a_misleading_value():
    random, truth = np.random.default_rng(0), np.arange(200) % 2
    sums = np.stack([np.eye(2)[truth], 20 * random.random((200, 2))], axis=1)
    assert search_weights(sums, truth, random).tolist() == [1, 0]


def test_calibration_takes_away_confidence_that_the_labels_do_not_bear_out(voices):
    random, model = np.random.default_rng(0), load_model("gender")
    calls = [stage_call(random, voice, 0, SYNTHETIC) for voice in voices.values() for _ in range(20)]
    truth = np.repeat([0, 1], 20) ^ (np.arange(40) % 4 == 0)
    model.spec = replace(model.spec, calibration=Calibration(0.1, 3.0))
    assert run_calls(model, calibrate(model, calls, truth), calls).scores.max(axis=1).mean() == pytest.approx(
        0.75, abs=0.12
    )


def test_the_search_keeps_a_weight_although_no_evidence_would_do_better():
    always_wrong = np.array([[[0.0, 1.0]], [[1.0, 0.0]]])
    assert search_weights(always_wrong, np.array([0, 1]), np.random.default_rng(0)).tolist() == [1]

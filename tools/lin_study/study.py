"""Put every strategy to the held-out utterances, through the library's own classifier."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rtmeta.core.resample import RATE_HZ
from rtmeta.strategies import (
    Classifier,
    EvenSampling,
    FrameOutputs,
    MajorityVote,
    SmartSampling,
    ThresholdSampling,
    Utterance,
    live_power_diff,
    power_diff,
    running_power_diff,
)
from rtmeta.training.evaluation.intervals import Rate, difference, rate
from rtmeta.training.evaluation.trials import forced_errors
from tools.lin_study.folds import LABELS, Fold
from tools.lin_study.material import Material

Strategy = Callable[[Fold], Classifier]
RATIOS = (1, 1.5, 2, 3, 5, 10, 20, 50)
_TIMING_PASSES = 7


def weighted(indicator: str) -> Strategy:
    return lambda fold: Classifier(fold.model, combine=fold.weights[indicator])


def sampled(sampler) -> Strategy:
    return lambda fold: Classifier(fold.model, sample=sampler)


# Each with the error in per cent that the paper gives.
TABLE_I: dict[str, tuple[Strategy, float]] = {
    "Majority vote": (lambda fold: Classifier(fold.model, combine=MajorityVote()), 6.57),
    "Confidence sum": (sampled(EvenSampling()), 4.57),
    "Weights by phoneme": (weighted("phoneme"), 2.8),
    "Weights by PowerDiff": (weighted("PowerDiff"), 2.2),
    "Even sampling 1:3": (sampled(EvenSampling(1 / 3)), 4.7),
    "Smart sampling 1:3": (sampled(SmartSampling(1 / 3)), 2.8),
}
CAUSAL: dict[str, Strategy] = {
    "Weights by PowerDiff": weighted("PowerDiff"),
    "Weights by running PowerDiff": weighted("running PowerDiff"),
    "Weights by live PowerDiff": weighted("live PowerDiff"),
    "PowerDiff ≤ 2": sampled(ThresholdSampling(2, power_diff)),
    "Running PowerDiff ≤ 2": sampled(ThresholdSampling(2, running_power_diff)),
    "Live PowerDiff ≤ 2": sampled(ThresholdSampling(2, live_power_diff)),
}


def after_a_beep(utterance: Utterance) -> Utterance:
    """Half a second of a tone four times the speech's peak, and half a second of silence, come first."""
    speech = utterance.signal[1:] / (4 * np.abs(utterance.signal).max())
    beep = np.sin(2 * np.pi * 1400 / RATE_HZ * np.arange(RATE_HZ // 2))
    return Utterance(0.9 * np.concatenate([beep, np.zeros(RATE_HZ // 2), speech]), RATE_HZ)


def run(classifier: Classifier, utterances: Sequence[Utterance], genders: Sequence[str]) -> np.ndarray:
    """Rows of (error, share of frames kept). A tie is half an error."""
    verdicts = [classifier.classify(utterance) for utterance in utterances]
    shares = np.array([[verdict.shares[label] for label in LABELS] for verdict in verdicts])
    errors = forced_errors(shares, np.array([LABELS.index(gender) for gender in genders]))
    return np.column_stack([errors, [verdict.kept_share for verdict in verdicts]])


@dataclass
class Study:
    name: str
    material: Material
    folds: list[Fold]

    def outcomes(self, strategy: Strategy, change: Callable[[Utterance], Utterance] = lambda same: same) -> np.ndarray:
        """`run`'s row for every utterance, from the fold that held it out."""
        rows = np.empty((len(self.material.utterances), 2))
        for fold in self.folds:
            utterances = [change(self.material.utterances[row]) for row in fold.held_out]
            rows[fold.held_out] = run(strategy(fold), utterances, self.material.genders[fold.held_out])
        return rows

    def rate(self, outcomes: np.ndarray) -> Rate:
        return rate(outcomes, self.material.speakers, self.material.genders)

    def error(self, strategy: Strategy, change: Callable[[Utterance], Utterance] = lambda same: same) -> Rate:
        return self.rate(self.outcomes(strategy, change)[:, 0])

    def gain(self, better: Strategy, worse: Strategy) -> Rate:
        errors = (self.outcomes(strategy)[:, 0] for strategy in (worse, better))
        return difference(*errors, self.material.speakers, self.material.genders)

    @cached_property
    def outputs(self) -> list[FrameOutputs]:
        fold_of = {row: fold for fold in self.folds for row in fold.held_out}
        return [Classifier(fold_of[row].model).outputs(each) for row, each in enumerate(self.material.utterances)]

    @cached_property
    def truth(self) -> np.ndarray:
        return np.array([LABELS.index(gender) for gender in self.material.genders])

    def frame_accuracy(self, indicator: Callable[[Utterance], np.ndarray], min_frames: int = 200) -> dict[int, Rate]:
        """For each value that both genders have enough frames of."""
        owners = np.repeat(np.arange(len(self.outputs)), [len(each.frames) for each in self.outputs])
        values = np.concatenate([indicator(each.utterance)[each.frames] for each in self.outputs])
        truth, speakers = self.truth[owners], np.unique(self.material.speakers, return_inverse=True)[1][owners]
        is_right = np.concatenate([each.trace.probabilities.argmax(axis=1) for each in self.outputs]) == truth
        return {
            int(value): rate(is_right[rows], speakers[rows], truth[rows])
            for value in np.unique(values)
            if np.bincount(truth[rows := values == value], minlength=2).min() >= min_frames / 2
        }

    def accuracy_by_frames(self, counts: Sequence[int]) -> list[Rate]:
        """Of the confidence sum over each utterance's first frames."""
        errors = []
        for each, truth in zip(self.outputs, self.truth, strict=True):
            sums = np.cumsum(np.pad(each.trace.probabilities, ((1, 0), (0, 0))), axis=0)
            errors.append(forced_errors(sums[np.searchsorted(each.frames, counts)], truth))
        return [self.rate(1 - column) for column in np.transpose(errors)]

    def cpu_us_per_s(self, strategies: dict[str, Strategy]) -> dict[str, float]:
        """From 8 kHz samples to the verdict, with nothing cached. The strategies take turns; each one's best counts."""
        signals, best_s = [each.signal[1:] for each in self.material.utterances], dict.fromkeys(strategies, np.inf)
        for name, strategy in list(strategies.items()) * _TIMING_PASSES:
            classifier, start_s = strategy(self.folds[0]), time.process_time()
            for signal in signals:
                classifier.classify(Utterance(signal, RATE_HZ))
            best_s[name] = min(best_s[name], time.process_time() - start_s)
        return {name: 1e6 * seconds / self.audio_s for name, seconds in best_s.items()}

    @property
    def audio_s(self) -> float:
        return sum(len(each.signal) for each in self.material.utterances) / RATE_HZ

"""Which frames to classify. Any function from an utterance to rising frame numbers is a sampler."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rtmeta.core.sampling import Sampling
from rtmeta.strategies.indicators import Indicator, power_diff
from rtmeta.strategies.utterance import Integers, Utterance

Sampler = Callable[[Utterance], Integers]


@dataclass(frozen=True)
class _AtRate:
    rate: float = 1.0
    """The share of frames: 1 / 3 is the paper's 1:3."""

    def __post_init__(self) -> None:
        Sampling(self.rate)  # Refuses a rate out of range.

    def _count(self, utterance: Utterance) -> int:
        return int(np.ceil(utterance.frame_count * self.rate - 1e-9))


class EvenSampling(_AtRate):
    """Evenly spaced frames; by default all of them."""

    def __call__(self, utterance: Utterance) -> Integers:
        return np.asarray(np.arange(self._count(utterance)) / self.rate + 1e-9, np.int64)


class SmartSampling(_AtRate):
    """The frames of least PowerDiff. The threshold is set for each utterance, so that any rate can be had."""

    def __call__(self, utterance: Utterance) -> Integers:
        return np.sort(np.argsort(-utterance.c0)[: self._count(utterance)])


@dataclass(frozen=True)
class ThresholdSampling:
    """Smart sampling as the paper has it: the frames whose indicator is at most `limit`, at whatever rate results."""

    limit: int
    indicator: Indicator = power_diff

    def __call__(self, utterance: Utterance) -> Integers:
        return np.flatnonzero(utterance.indicate(self.indicator) <= self.limit)


@dataclass(frozen=True)
class LiveSampling:
    """The frames that a stream keeps under `rule`, such as `Engine().sampling`."""

    rule: Sampling
    hops: int = 1
    """Frames from one of the model's rows to the next. A `Classifier` sets it."""

    def __call__(self, utterance: Utterance) -> Integers:
        return self.hops * np.flatnonzero(utterance.marks(self.rule, self.hops)["is_kept"])

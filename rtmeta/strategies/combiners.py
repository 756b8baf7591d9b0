"""How frames' outputs become an utterance's. Any function from them to a sum per label is a combiner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rtmeta.core.compiled import Doubles
from rtmeta.core.errors import OptionError
from rtmeta.strategies.indicators import Indicator
from rtmeta.strategies.outputs import FrameOutputs
from rtmeta.training.weights import search_weights, sums_by_indicator

Combiner = Callable[[FrameOutputs], Doubles]
_MAX_INDICATOR_VALUES = 1000


@dataclass(frozen=True)
class MajorityVote:
    """Each frame votes for its leading label."""

    def __call__(self, outputs: FrameOutputs) -> Doubles:
        probabilities = outputs.trace.probabilities
        return np.bincount(probabilities.argmax(axis=1), minlength=probabilities.shape[1]).astype(float)


@dataclass(frozen=True)
class ConfidenceSum:
    """Each frame adds its probabilities."""

    def __call__(self, outputs: FrameOutputs) -> Doubles:
        return np.asarray(outputs.trace.probabilities.sum(axis=0))


@dataclass(frozen=True)
class ModelWeights:
    """As the engine does it: by the model file's PowerDiff weights, and the weight that its network gives a frame."""

    def __call__(self, outputs: FrameOutputs) -> Doubles:
        return outputs.trace.weights @ outputs.trace.probabilities


@dataclass(frozen=True)
class IndicatorWeights:
    """Each frame's probabilities count by the weight of its indicator's value. The last also serves larger values."""

    indicator: Indicator
    weights: tuple[float, ...]

    def __post_init__(self) -> None:
        if not any(self.weights) or not all(0 <= weight < np.inf for weight in self.weights):
            raise OptionError(f"weights are 0 or more, and not all 0, unlike {self.weights}")

    def __call__(self, outputs: FrameOutputs) -> Doubles:
        values = outputs.utterance.indicate(self.indicator)[outputs.frames]
        return np.asarray(np.take(self.weights, values, mode="clip") @ outputs.trace.probabilities)

    @classmethod
    def search(
        cls, indicator: Indicator, outputs: Sequence[FrameOutputs], labels: Sequence[str], *, seed: int = 0
    ) -> Self:
        """The weights that get most of these utterances right, by Lin's greedy search from several starts."""
        if len(outputs) != len(labels) or len(set(labels)) < 2:
            raise OptionError("the search needs a label for each utterance, and two or more different ones")
        known = outputs[0].trace.head.labels
        if strange := sorted(set(labels) - set(known)):
            raise OptionError(f"the model has no label {strange[0]!r}, only {', '.join(known)}")
        values = [each.utterance.indicate(indicator)[each.frames] for each in outputs]
        count = 1 + max(int(each.max(initial=0)) for each in values)
        if count > _MAX_INDICATOR_VALUES:
            raise OptionError(f"an indicator's values must stay below {_MAX_INDICATOR_VALUES}, not reach {count - 1}")
        sums = [sums_by_indicator(v, each.trace.probabilities, count) for v, each in zip(values, outputs, strict=True)]
        truth = np.array([known.index(label) for label in labels])
        return cls(indicator, tuple(search_weights(np.stack(sums), truth, np.random.default_rng(seed)).tolist()))

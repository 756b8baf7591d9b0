"""Lin's greedy search: one weight per value of a frame indicator, chosen for the fewest wrong utterances."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles

_CANDIDATES = np.linspace(0, 1, 11)


def balancing_weights(truth: NDArray[np.int64]) -> Doubles:
    """A weight per trial, summing to 1, that makes each label count the same."""
    counts = np.bincount(truth)
    return np.asarray(1 / (counts[truth] * np.count_nonzero(counts)))


def sums_by_indicator(indicator: NDArray[np.int64], probabilities: Doubles, values: int) -> Doubles:
    """One utterance's probabilities, summed per indicator value. Larger values count as the last."""
    sums = np.zeros((values, probabilities.shape[1]))
    np.add.at(sums, np.minimum(indicator, values - 1), probabilities)
    return sums


def search_weights(sums: Doubles, truth: NDArray[np.int64], random: Generator, *, starts: int = 8) -> Doubles:
    """`sums` is utterances by indicator values by labels. The first start is even weights, the others random."""
    importance = balancing_weights(truth)

    def error(scores: Doubles) -> float:
        return float(importance @ (scores.argmax(axis=1) != truth))

    def descend(weights: Doubles) -> tuple[float, Doubles]:
        scores = weights @ sums
        best, improved = error(scores), True
        while improved:
            improved = False
            for value in range(len(weights)):
                is_only_weight = not np.delete(weights, value).any()
                for candidate in _CANDIDATES[1:] if is_only_weight else _CANDIDATES:
                    changed = scores + (candidate - weights[value]) * sums[:, value]
                    if (found := error(changed)) < best - 1e-12:
                        best, scores, weights[value], improved = found, changed, candidate, True
        return best, weights

    values = sums.shape[1]
    beginnings = np.vstack([np.ones(values), random.choice(_CANDIDATES[1:], (starts - 1, values))])
    weights = min(map(descend, beginnings), key=lambda result: result[0])[1]
    return np.asarray(weights / weights.max())

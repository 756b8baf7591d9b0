"""Rates with 95% intervals that know that one speaker's recordings fail together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from rtmeta.core.compiled import Doubles
from rtmeta.training.weights import balancing_weights

_TAIL = 0.025


@dataclass(frozen=True)
class Rate:
    """A share from 0 to 1, and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        """In per cent."""
        return f"{100 * self.value:.1f} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def _by_speaker(
    outcomes: ArrayLike, speakers: ArrayLike, classes: ArrayLike | None, importance: Doubles | None = None
) -> tuple[float, float, Doubles]:
    """The balanced mean; the half-width of its t interval, 0 if unknown; and the least and most independent trials."""
    values = np.asarray(outcomes, float)
    owners = np.unique(speakers, return_inverse=True)[1]
    kinds = np.zeros(len(values), np.int64) if classes is None else np.unique(classes, return_inverse=True)[1]
    weights = balancing_weights(kinds) if importance is None else importance / importance.sum()
    class_means = np.bincount(kinds, weights * values) / np.bincount(kinds, weights)
    residuals = np.bincount(owners, weights * (values - class_means[kinds]))
    freedom = len(residuals) - len(class_means)
    variance = residuals @ residuals * len(residuals) / max(freedom, 1)
    margin = float(stdtrit(freedom, 1 - _TAIL) * np.sqrt(variance)) if freedom > 0 else 0.0
    trials = 1 / np.array([np.square(np.bincount(owners, weights)).sum(), weights @ weights])
    return float(class_means.mean()), margin, trials


def rate(
    outcomes: ArrayLike, speakers: ArrayLike, classes: ArrayLike | None = None, *, weights: Doubles | None = None
) -> Rate:
    """The mean of `outcomes`, with each of `classes` counting the same, or else by `weights`.

    The interval is Korn and Graubard's: Clopper-Pearson, on as many independent trials as the spread between speakers
    shows the recordings to be worth. Unlike a bootstrap's, it does not shrink to nothing when no error was seen.

    >>> print(rate([0] * 100, speakers=list(range(10)) * 10))
    0.0 (0.0 to 30.8)
    """
    mean, margin, (fewest, most) = _by_speaker(outcomes, speakers, classes, weights)
    trials = min(mean * (1 - mean) * (1.96 / margin) ** 2, most) if margin > 1e-9 else fewest
    hits, misses = trials * mean, trials * (1 - mean)
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1
    unseen = 1 - _TAIL ** (1 / fewest)  # This share of speakers could always fail, and none of them have been met.
    return Rate(mean, float(min(low, 1 - unseen)), float(max(high, unseen)))


def difference(first: ArrayLike, second: ArrayLike, speakers: ArrayLike, classes: ArrayLike | None = None) -> Rate:
    """`first` less `second` on the same recordings, which is known far better than either rate."""
    mean, margin, (fewest, _) = _by_speaker(np.subtract(first, second, dtype=float), speakers, classes)
    margin = margin if margin > 1e-9 else 1 - _TAIL ** (1 / fewest)
    return Rate(mean, mean - margin, mean + margin)

"""Gaussian mixtures over MFCCs, after Reynolds, Quatieri and Dunn (2000)."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.frontend import mfcc
from rtmeta.speakers.background import background

RELEVANCE = 16
_TOP_MIXTURES = 5
_SILENT_C0 = -30  # Digital silence has -36.
_MOST_TRAINING_FRAMES = 30_000
_PASSES_PER_SPLIT = 8
_VARIANCE_FLOOR = 0.01  # of the variance over all frames


def speech_frames(samples: Floats, step: int = 1) -> Floats:
    """The louder half of every `step`th frame that has any sound: c1 to c12 less their mean, and their slopes."""
    cepstra = mfcc(samples, step=step)
    middle = min(len(cepstra) - 1, (len(cepstra) + int(np.count_nonzero(cepstra[:, 0] < _SILENT_C0))) // 2)
    is_loud = cepstra[:, 0] >= np.partition(cepstra[:, 0], middle)[middle]
    loud, last = np.flatnonzero(is_loud), len(cepstra) - 1
    slopes = cepstra[np.minimum(loud + 1, last), 1:] - cepstra[np.maximum(loud - 1, 0), 1:]
    statics = cepstra[loud, 1:]
    return np.hstack([statics - statics.mean(axis=0), slopes / 2])


@kernel
def _mean_ratios(frames: Floats, posteriors: Floats, slopes: Floats, offsets: Floats) -> Floats:
    mixtures, dimensions, speakers = slopes.shape
    totals, shifts = np.zeros(speakers, np.float32), np.empty((min(_TOP_MIXTURES, mixtures), speakers), np.float32)
    for frame in range(len(frames)):
        left, covered = posteriors[frame].copy(), np.float32(0)
        for rank in range(len(shifts)):
            mixture = left.argmax()
            shifts[rank] = offsets[mixture] + np.log(left[mixture] + np.float32(1e-30))
            covered, left[mixture] = covered + left[mixture], -1
            for dimension in range(dimensions):
                for speaker in range(speakers):
                    shifts[rank, speaker] += frames[frame, dimension] * slopes[mixture, dimension, speaker]
        for speaker in range(speakers):
            peak, total = shifts[:, speaker].max(), np.float32(0)
            for rank in range(len(shifts)):
                total += np.exp(shifts[rank, speaker] - peak)
            totals[speaker] += peak + np.log(total / covered)
    return totals / np.float32(len(frames))


@dataclass(frozen=True)
class Mixture:
    """A background model with diagonal covariances."""

    table: Floats
    """A row per component: its weight, means and variances."""

    @cached_property
    def means(self) -> Floats:
        return np.split(self.table[:, 1:], 2, axis=1)[0]

    @cached_property
    def variances(self) -> Floats:
        return np.split(self.table[:, 1:], 2, axis=1)[1]

    @cached_property
    def _log_density(self) -> tuple[Floats, Floats]:
        constants: Floats = (
            np.log(self.table[:, 0]) - (self.means**2 / self.variances + np.log(self.variances)).sum(1) / 2
        )
        return np.hstack([self.means / self.variances, -0.5 / self.variances], dtype=np.float32).T.copy(), constants

    @classmethod
    def fit(cls, frames: Floats, components: int) -> Self:
        """By splitting every component in two and refining, so that nothing is random. `components` is a power of 2."""
        frames = frames[:: len(frames) // _MOST_TRAINING_FRAMES + 1]
        moments, floor = np.hstack([frames, frames**2]), _VARIANCE_FLOOR * frames.var(axis=0) + 1e-6
        mixture = cls(np.hstack([1, frames.mean(axis=0), frames.var(axis=0) + floor], dtype=np.float32)[None])
        while len(mixture.table) < components:
            nudge = np.zeros_like(mixture.table)
            rows, widest = np.arange(len(nudge)), mixture.variances.argmax(axis=1)
            nudge[rows, 1 + widest] = 0.8 * np.sqrt(mixture.variances[rows, widest])  # the mean of each half
            mixture = cls(np.vstack([mixture.table + nudge, mixture.table - nudge]))
            for _ in range(_PASSES_PER_SPLIT):
                posteriors = mixture.posteriors(frames)
                counts = posteriors.sum(axis=0)[:, None] + 1e-3
                means, squares = np.split(posteriors.T @ moments / counts, 2, axis=1)
                mixture = cls(np.hstack([counts / counts.sum(), means, np.maximum(squares - means**2, floor)]))
        return mixture

    def posteriors(self, frames: Floats) -> Floats:
        weights, constants = self._log_density
        shares: Floats = np.hstack([frames, frames**2]) @ weights + constants
        shares -= shares.max(axis=1, keepdims=True)
        np.exp(np.maximum(shares, -40, out=shares), out=shares)  # Smaller would bring slow denormal numbers.
        return shares / shares.sum(axis=1, keepdims=True)

    def statistics(self, frames: Floats) -> tuple[Floats, Floats]:
        """Per component: how many frames it holds, and the sum of their deviations from its mean, in its own units."""
        posteriors = self.posteriors(frames)
        counts = np.asarray(posteriors.sum(axis=0), np.float32)
        deviations = (posteriors.T @ frames - counts[:, None] * self.means) / np.sqrt(self.variances)
        return counts, np.asarray(deviations, np.float32)

    def adapt(self, frames: Floats) -> Floats:
        return adapted_shifts(*self.statistics(frames))


def adapted_shifts(counts: Floats, deviations: Floats) -> Floats:
    """A speaker's model, by MAP adaptation: how far each mean moves, in standard deviations."""
    return deviations / (counts[:, None] + RELEVANCE)


@cache
def bundled_mixture(recognizer: str) -> Mixture:
    return Mixture(background(recognizer))


class Adapted:
    """Speakers' models, laid out for scoring against their background."""

    def __init__(self, background: Mixture, shifts: Floats) -> None:
        self._background, self._shifts = background, shifts
        self._halved_squares = np.square(shifts).sum(axis=2) / 2

    @cached_property
    def _planes(self) -> tuple[Floats, Floats]:
        slopes = self._shifts / np.sqrt(self._background.variances)
        offsets = -self._halved_squares - (slopes * self._background.means).sum(axis=2)
        return np.array(slopes.transpose(1, 2, 0), np.float32, order="C"), offsets.T.copy()

    def log_likelihood_ratios(self, frames: Floats) -> Floats:
        """The mean per frame for each speaker, on the five components that fit each frame best."""
        return _mean_ratios(frames, self._background.posteriors(frames), *self._planes)

    def linear_ratios(self, counts: Floats, deviations: Floats) -> Floats:
        """The same from `Mixture.statistics`, whose alignment of frames is held fixed: each speaker is nearly free."""
        gains = self._shifts.reshape(len(self._shifts), -1) @ deviations.ravel() - self._halved_squares @ counts
        return np.asarray(gains / counts.sum())

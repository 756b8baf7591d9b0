"""The one path from samples to features, for files, streams, training and triage alike."""

from typing import Any

import numpy as np

from rtmeta.core import features, sampling
from rtmeta.core.compiled import Doubles, Floats, kernel
from rtmeta.core.errors import AudioError
from rtmeta.core.features import FEATURE_KINDS, Features
from rtmeta.core.grid import FFT_SIZE, HOP_SAMPLES, PAIR_HOPS, count_frames, count_rows
from rtmeta.core.resample import RATE_HZ, Resampler
from rtmeta.core.sampling import MARK, Marks

_BEFORE_THE_START = np.zeros(1, np.float32)
_ROOTS_SIZE = FEATURE_KINDS["roots"].size
_Described = tuple[Features, Marks, Floats]


@kernel
def _copy(source: Floats, target: Floats) -> None:
    """numba's assignment to a slice does not vectorise."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def _mark(overlap: Floats, samples: Floats, hops: int, settings: Doubles, state: Doubles) -> tuple[Floats, Marks, int]:
    signal = np.empty(len(overlap) + len(samples), np.float32)
    _copy(overlap, signal)
    _copy(samples, signal[len(overlap) :])
    marks = np.empty(count_rows(len(signal), hops), MARK)
    kept = sampling.select(signal, hops, settings, state, marks)
    if kept < 0:
        raise AudioError("the audio holds NaN, infinite or absurdly large samples: is its encoding right?")
    return signal, marks, kept


# Each of these two gives features, marks and the next overlap, in one call so that the GIL changes hands once.
@kernel
def _describe_pairs(overlap: Floats, samples: Floats, settings: Doubles, state: Doubles) -> _Described:
    signal, marks, kept = _mark(overlap, samples, PAIR_HOPS, settings, state)
    described = np.empty((kept, _ROOTS_SIZE), np.uint8)
    if kept:
        features.extract_roots(signal, marks, described)
    sampling.count_kept(marks, state)
    return described, marks, signal[len(marks) * PAIR_HOPS * HOP_SAMPLES :].copy()


@kernel
def _describe_frames(
    overlap: Floats, samples: Floats, settings: Doubles, state: Doubles, tone_share: float, mel: Floats, size: int
) -> _Described:
    signal, marks, kept = _mark(overlap, samples, 1, settings, state)
    described = np.empty((kept, size), np.float32)
    if kept:
        kept = features.extract(signal, marks, tone_share, mel, described)
    sampling.count_kept(marks, state)
    return described[:kept], marks, signal[len(marks) * HOP_SAMPLES :].copy()


class FrontEnd:
    """Resamples, frames, samples and describes audio that comes in pieces of any size."""

    def __init__(self, feature_kind: str, rule: sampling.Sampling, sample_rate: int = RATE_HZ) -> None:
        size, _, hops = FEATURE_KINDS[feature_kind]
        self._hops = hops
        self._arguments: tuple[Any, ...] = (sampling.settings_of(rule, hops), sampling.fresh_state())
        if hops == 1:
            self._arguments += (rule.tone_share, features.filters_for(feature_kind), size)
        self._resampler = None if sample_rate == RATE_HZ else Resampler(sample_rate)
        self._overlap: Floats = _BEFORE_THE_START

    def process(self, samples: Floats) -> tuple[Features, Marks]:
        """Of the rows that these samples complete: features for the kept ones, and a mark for each."""
        if self._resampler is not None:
            samples = self._resampler.process(samples)
        elif samples.dtype != np.float32 or not samples.flags.carray:  # Each other layout would be compiled anew.
            samples = np.array(samples, np.float32)
        describe: Any = _describe_frames if self._hops == 1 else _describe_pairs
        described, marks, self._overlap = describe(self._overlap, samples, *self._arguments)
        return described, marks


def describe_kept(signal: Floats, marks: Marks, feature_kind: str, rule: sampling.Sampling) -> Features:
    """For a whole signal whose rows were chosen in another way. It completes the marks."""
    size, dtype, hops = FEATURE_KINDS[feature_kind]
    described: Features = np.empty((np.count_nonzero(marks["is_kept"]), size), dtype)
    if hops == 1:
        mel = features.filters_for(feature_kind)
        described = described[: features.extract(signal, marks, rule.tone_share, mel, described)]
    else:
        features.extract_roots(signal, marks, described)
    sampling.count_kept(marks, sampling.fresh_state())
    return described


def _transform(samples: Floats, step: int, mel: Floats, columns: int) -> Floats:
    signal = np.concatenate((_BEFORE_THE_START, samples), dtype=np.float32)
    starts = np.arange(0, count_frames(len(signal)) * HOP_SAMPLES, step * HOP_SAMPLES, dtype=np.float64)
    out = np.empty((len(starts), columns), np.float32)
    features.transform(signal, starts, mel, out)
    return out


def mfcc(samples: Floats, *, step: int = 1) -> Floats:
    """c0 to c12 of every `step`th complete frame of 8 kHz audio."""
    return _transform(samples, step, features.mel_filters(), features.CEPSTRA)


def power_spectra(samples: Floats, *, step: int = 1) -> Floats:
    """The 129 powers of every `step`th complete frame of 8 kHz audio, after pre-emphasis."""
    return _transform(samples, step, features.filters_for("spectrum"), FFT_SIZE // 2 + 1)

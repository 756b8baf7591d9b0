"""The one path from samples to features, for files, streams, training and triage alike."""

import numpy as np

from rtmeta.core import features, sampling
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import AudioError
from rtmeta.core.features import FEATURE_KINDS, Features
from rtmeta.core.grid import FFT_SIZE, HOP_SAMPLES, count_frames, count_rows
from rtmeta.core.resample import RATE_HZ, Resampler
from rtmeta.core.sampling import MARK, Marks

_BEFORE_THE_START = np.zeros(1, np.float32)
_HOP_BYTES = HOP_SAMPLES * _BEFORE_THE_START.itemsize


class FrontEnd:
    """Resamples, frames, samples and describes audio that comes in pieces of any size."""

    def __init__(self, feature_kind: str, rule: sampling.Sampling, sample_rate: int = RATE_HZ) -> None:
        self._kind, self._rule, self._hops = feature_kind, rule, FEATURE_KINDS[feature_kind].hops
        self._settings, self._state = sampling.settings_of(rule, self._hops), sampling.fresh_state()
        self._resampler = None if sample_rate == RATE_HZ else Resampler(sample_rate)
        self._overlap = bytearray(_BEFORE_THE_START.nbytes)  # NumPy would join more slowly, and let go of the GIL.

    def process(self, samples: Floats) -> tuple[Features, Marks]:
        """Of the rows that these samples complete: features for the kept ones, and a mark for each."""
        if self._resampler is not None:
            samples = self._resampler.process(samples)
        joined = self._overlap + np.ascontiguousarray(samples, np.float32).data
        signal = np.frombuffer(joined, np.float32)
        marks = np.empty(count_rows(len(signal), self._hops), MARK)
        kept = sampling.select(signal, self._hops, self._settings, self._state, marks)
        if kept < 0:
            raise AudioError("the audio holds NaN, infinite or absurdly large samples: is its encoding right?")
        self._overlap = joined[len(marks) * self._hops * _HOP_BYTES :]
        return _describe(signal, marks, kept, self._kind, self._rule, self._state), marks


def _describe(signal: Floats, marks: Marks, kept: int, kind: str, rule: sampling.Sampling, state: Doubles) -> Features:
    size, dtype, hops = FEATURE_KINDS[kind]
    described: Features = np.empty((kept, size), dtype)
    if kept and hops == 1:
        described = described[: features.extract(signal, marks, rule.tone_share, features.filters_for(kind), described)]
    elif kept:
        features.extract_roots(signal, marks, described)
    sampling.count_kept(marks, state)
    return described


def describe_kept(signal: Floats, marks: Marks, feature_kind: str, rule: sampling.Sampling) -> Features:
    """For a whole signal whose rows were chosen in another way. It completes the marks."""
    return _describe(signal, marks, int(np.count_nonzero(marks["is_kept"])), feature_kind, rule, sampling.fresh_state())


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

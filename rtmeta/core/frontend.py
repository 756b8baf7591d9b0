"""The one path from samples to features, for files, streams, training and triage alike."""

import numpy as np

from rtmeta.core import features, sampling
from rtmeta.core.compiled import Doubles, Floats, kernel
from rtmeta.core.errors import AudioError
from rtmeta.core.frames import FFT_SIZE, HOP_SAMPLES, count_frames
from rtmeta.core.resample import RATE_HZ, Resampler

_BEFORE_THE_START = np.zeros(1, np.float32)


@kernel
def _copy(source: Floats, target: Floats) -> None:
    """numba's assignment to a slice does not vectorise."""
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def _describe(
    overlap: Floats,
    samples: Floats,
    first_index: int,
    settings: Doubles,
    state: Doubles,
    tone_share: float,
    mel: Floats,
    size: int,
) -> tuple[Floats, Doubles, Floats, int]:
    """Features, marks, the next overlap, and the count of frames, which is -1 if the audio is not finite.

    It is one kernel so that the GIL changes hands once.
    """
    signal = np.empty(len(overlap) + len(samples), np.float32)
    _copy(overlap, signal)
    _copy(samples, signal[len(overlap) :])
    count = count_frames(len(signal))
    marks = np.empty((count, sampling.MARK_COLUMNS))
    kept = sampling.select(signal, count, settings, state, marks)
    described = np.empty((max(kept, 0), size), np.float32)
    if kept > 0:
        kept = features.extract(signal, first_index, marks, kept, tone_share, mel, described)
    return described[:kept], marks[:kept], signal[count * HOP_SAMPLES :].copy(), count if kept >= 0 else -1


class FrontEnd:
    """Resamples, frames, samples and describes audio that comes in pieces of any size."""

    def __init__(self, feature_kind: str, rule: sampling.Sampling, sample_rate: int = RATE_HZ) -> None:
        self.frames_seen = 0
        self._size = features.FEATURE_SIZES[feature_kind]
        self._mel = features.filters_for(feature_kind)
        self._settings, self._tone_share = rule.settings, rule.tone_share
        self._state = sampling.fresh_state()
        self._resampler = None if sample_rate == RATE_HZ else Resampler(sample_rate)
        self._overlap: Floats = _BEFORE_THE_START

    def process(self, samples: Floats) -> tuple[Floats, Doubles]:
        """The features and the marks (see `sampling`) of the frames that these samples complete and that are kept."""
        if self._resampler is not None:
            samples = self._resampler.process(samples)
        elif samples.dtype != np.float32 or not samples.flags.carray:  # Each other layout would be compiled anew.
            samples = np.array(samples, np.float32)
        described, marks, overlap, count = _describe(
            self._overlap,
            samples,
            self.frames_seen,
            self._settings,
            self._state,
            self._tone_share,
            self._mel,
            self._size,
        )
        if count < 0:
            raise AudioError("the audio holds NaN, infinite or absurdly large samples: is its encoding right?")
        self._overlap = overlap
        self.frames_seen += count
        return described, marks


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

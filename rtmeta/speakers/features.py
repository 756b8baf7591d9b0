"""What the triage networks see of a window: patches of its loud spectra, its noise floor and a few statistics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.features import FIRST_BIN, SPECTRUM_BINS
from rtmeta.core.frontend import power_spectra
from rtmeta.core.grid import FRAME_SAMPLES, HOP_SAMPLES
from rtmeta.speakers.snr import speech_snr_db

FRAME_STEP = 2
PATCH_FRAMES = 3
PATCH_SIZE = PATCH_FRAMES * SPECTRUM_BINS
LOG_RANGE = 10.0  # natural logs of power kept on either side of the window's level: 43 dB
STATISTICS = 32
MIN_SAMPLES = FRAME_SAMPLES + 8 * FRAME_STEP * HOP_SAMPLES
TRIAGE_PATCHES = 40
"""How many patches triage looks at. The recogniser takes them all."""

_LOUDNESS_BINS = 72  # to 2.3 kHz, where speech stands highest above noise
_LOUD_SHARE, _LOUD_RANGE, _QUIET_SHARE = 0.6, 5.0, 0.15
_QUANTILES = np.array([0.02, 0.08, 0.16, 0.3, 0.45, 0.6, 0.75, 0.9, 0.98])
_JUMPS = np.array([1.0, 2.0, 3.5], np.float32)
_EMPTY_BIN = np.float32(1e-14)


class WindowFeatures(NamedTuple):
    """The same at any gain."""

    spectra: Floats
    """Log spectra over their level, every 20 ms, from -1 to 1."""
    loud: NDArray[np.int64]
    """The frames at the centre of a patch, in order."""
    floor: Floats
    statistics: Floats
    snr_db: float

    def patches(self, most: int | None = None) -> Floats:
        """Each loud frame with its two neighbours, thinned evenly to `most`."""
        return _gather(self.spectra, self.loud, min(most or len(self.loud), len(self.loud)))


@kernel
def _gather(spectra: Floats, loud: NDArray[np.int64], count: int) -> Floats:
    flat, patches = spectra.reshape(-1), np.empty((count, PATCH_SIZE), np.float32)
    for row in range(count):
        start = np.uint64((loud[(2 * row + 1) * len(loud) // (2 * count)] - 1) * SPECTRUM_BINS)
        for index in range(PATCH_SIZE):
            patches[row, index] = flat[start + np.uint64(index)]
    return patches


@kernel
def _band(powers: Floats) -> tuple[Floats, Floats]:
    band, totals = np.empty((len(powers), SPECTRUM_BINS), np.float32), np.empty(len(powers), np.float32)
    for frame in range(len(powers)):
        total = np.float32(0)
        for index in range(SPECTRUM_BINS):
            band[frame, index] = powers[frame, FIRST_BIN + index] + _EMPTY_BIN
            total += band[frame, index]
        totals[frame] = np.log(total)
    return band, totals


@kernel
def _describe_contour(contour: Floats, ranked: Floats, level: np.float32, out: Floats) -> None:
    """Thirteen numbers: how a level is spread, and how it moves."""
    for index in range(len(_QUANTILES)):
        out[index] = max(ranked[int(_QUANTILES[index] * len(ranked))] - level, -2 * LOG_RANGE) / 4
    steps = np.minimum(np.abs(contour[1:] - contour[:-1]), np.float32(6))
    out[9] = sum(steps) / len(steps)
    for index in range(len(_JUMPS)):
        out[10 + index] = 5 * sum(steps > _JUMPS[index]) / len(steps)


@kernel
def _describe_waveform(samples: Floats, out: Floats) -> None:
    """Crest factor, kurtosis, and the shares of samples near the peak: clipping shows in all."""
    bits, peak_bits = samples.view(np.int32), np.int32(1 << 23)
    for index in range(len(bits)):  # Floats order as their bits do, and a maximum of integers vectorises.
        peak_bits = max(peak_bits, np.int32(bits[index] & 0x7FFFFFFF))
    scale = np.float32(1) / np.int32(peak_bits).view(np.float32)
    second = fourth = near = half = np.float32(1e-6)
    for index in range(len(samples)):
        square = np.square(samples[index] * scale)
        second += square
        fourth += square * square
        near += np.float32(square > np.float32(0.9))
        half += np.float32(square > np.float32(0.25))
    count = len(samples)
    out[0], out[1] = np.log(second / count) / 2 + 2, np.log(fourth * count / second**2) - 2
    out[2], out[3] = np.log(near / count + 1e-4) / 3 + 2, np.log(half / count + 1e-4) / 3 + 1


@kernel
def _level_and_describe(spectra: Floats, totals: Floats, samples: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
    frames = len(spectra)
    loudness = np.empty(frames, np.float32)  # A mean of logs, which a tone's few bins barely move.
    for frame in range(frames):
        total = np.float32(0)
        for index in range(_LOUDNESS_BINS):
            total += spectra[frame, index]
        loudness[frame] = total / _LOUDNESS_BINS
    ranked = np.sort(loudness)
    least = max(ranked[int((1 - _LOUD_SHARE) * frames)], ranked[int(0.95 * (frames - 3))] - _LOUD_RANGE)
    loud = np.array([frame for frame in range(1, frames - 1) if loudness[frame] >= least])
    level, limit = np.float32(sum(loudness[loud]) / len(loud)), np.float32(LOG_RANGE)
    floor, quiet, quietest = np.zeros(SPECTRUM_BINS, np.float32), 0, ranked[int(_QUIET_SHARE * frames)]
    for frame in range(frames):
        for index in range(SPECTRUM_BINS):
            spectra[frame, index] = min(max(spectra[frame, index] - level, -limit), limit) / limit
        if loudness[frame] <= quietest:
            quiet += 1
            for index in range(SPECTRUM_BINS):
                floor[index] += spectra[frame, index]
    statistics = np.empty(STATISTICS, np.float32)
    _describe_contour(loudness, ranked, level, statistics[:13])
    _describe_contour(totals, np.sort(totals), level + 6, statistics[13:26])
    _describe_waveform(samples, statistics[26:30])
    statistics[30] = len(loud) / frames
    return loud, floor / np.float32(quiet), statistics


def window_features(samples: Floats) -> WindowFeatures:
    """Of at least `MIN_SAMPLES` finite samples at 8 kHz."""
    spectra, totals = _band(power_spectra(samples, step=FRAME_STEP))
    np.log(spectra, out=spectra)
    loud, floor, statistics = _level_and_describe(spectra, totals, samples)
    snr_db = speech_snr_db(samples)
    statistics[-1] = snr_db / 30
    return WindowFeatures(spectra, loud, floor, statistics, snr_db)

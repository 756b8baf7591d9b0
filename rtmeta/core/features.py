"""MFCCs and spectra of chosen frames."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, brief_kernel, kernel, subroutine
from rtmeta.core.fft import power_spectra, workspace
from rtmeta.core.grid import FFT_SIZE, HOP_SAMPLES, PAIR_HOPS, PAIR_OFFSET, TO_MEAN_SQUARE
from rtmeta.core.lanes import LANES, exceeds, load, maximum, store
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import Marks

CEPSTRA = 13
MEL_FILTERS = 31
FIRST_BIN, SPECTRUM_BINS = 2, 112  # 62 to 3531 Hz
FIRST_ROOT_BIN, ROOT_BINS = 5, 111  # 156 to 3594 Hz: rumble stays out
SPECTRUM_FLOOR = np.float32(1e-6)  # of the frame's power: below this, lines differ and voices do not

Features = NDArray[Any]


class FeatureKind(NamedTuple):
    size: int
    dtype: type[np.generic]
    hops: int
    """Frames of 10 ms from one row to the next."""


FEATURE_KINDS = {
    "mfcc": FeatureKind(CEPSTRA - 1, np.float32, 1),
    "spectrum": FeatureKind(SPECTRUM_BINS + 3, np.float32, 1),
    "roots": FeatureKind(2 * ROOT_BINS + 6, np.uint8, PAIR_HOPS),
}

_HALF = FFT_SIZE // 2
_BAND_BINS = 7, 113
_DCT = np.sqrt(2 / MEL_FILTERS) * np.cos(np.pi / MEL_FILTERS * np.outer(range(CEPSTRA), np.arange(MEL_FILTERS) + 0.5))
_NO_FILTERS = np.empty((0, 3), np.float32)
_EMPTY_BAND = np.float32(np.finfo(float).eps)  # python_speech_features' stand-in for zero

# One or two steady sinusoids fill no more bins than this.
_TONE_BINS = 10


@cache
def mel_filters() -> Floats:
    """Rows of (filter, bin, weight): Sphinx-II's 8 kHz range, without its zeros."""
    from python_speech_features import get_filterbanks

    bank = get_filterbanks(MEL_FILTERS, FFT_SIZE, RATE_HZ, 200, 3500)
    return np.column_stack([*np.nonzero(bank), bank[bank != 0]]).astype(np.float32, order="C")


def filters_for(kind: str) -> Floats:
    """The kernels' `mel` argument for this kind of features."""
    return mel_filters() if kind == "mfcc" else _NO_FILTERS


@subroutine
def _log(values: Floats) -> None:
    """In place, for positive normal floats, good to 1e-6. Unlike libm's, this loop vectorises."""
    for index in range(len(values)):
        bits = np.float32(values[index]).view(np.int32)
        exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
        mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
        ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
        square = ratio * ratio
        series = np.float32(2) + square * (np.float32(2 / 3) + square * np.float32(0.4075))
        values[index] = np.float32(exponent) * np.float32(0.69314718056) + ratio * series


@subroutine
def _cepstra(power: Floats, mel: Floats, out: Floats) -> None:
    """c0 to c12 in the first rows of `out`, whose later rows are scratch."""
    bands = out[CEPSTRA : CEPSTRA + MEL_FILTERS + 1]
    for band in range(MEL_FILTERS):
        store(bands, band, 0)
    for row in range(len(mel)):
        band = int(mel[row, 0])
        store(bands, band, load(bands, band) + load(power, int(mel[row, 1])) * mel[row, 2])
    total = load(power, 0)
    for bin_ in range(1, _HALF + 1):
        total = total + load(power, bin_)
    store(bands, MEL_FILTERS, total)
    for band in range(MEL_FILTERS + 1):
        value = load(bands, band)
        store(bands, band, value + exceeds(1e-37, value) * _EMPTY_BAND)
    _log(bands.reshape(-1))
    store(out, 0, load(bands, MEL_FILTERS))
    for order in range(1, CEPSTRA):
        total = load(bands, 0) * _DCT[order, 0]
        for band in range(1, MEL_FILTERS):
            total = total + load(bands, band) * _DCT[order, band]
        store(out, order, total)


@subroutine
def _measure_band(power: Floats, near: float, out: Floats) -> None:
    """Row 0: the power in the band. Row 1: how many of its bins exceed the share `near` of its peak."""
    total = peak = load(power, FIRST_BIN)
    for bin_ in range(FIRST_BIN + 1, FIRST_BIN + SPECTRUM_BINS):
        total, peak = total + load(power, bin_), maximum(peak, load(power, bin_))
    breadth = peak * 0
    for bin_ in range(FIRST_BIN, FIRST_BIN + SPECTRUM_BINS):
        breadth = breadth + exceeds(load(power, bin_), peak * near)
    store(out, 0, total)
    store(out, 1, breadth)


@subroutine
def _band_power(power: Floats, out: Floats) -> None:
    total = load(power, _BAND_BINS[0]) * 0
    for bin_ in range(_BAND_BINS[0], _BAND_BINS[1]):
        total = total + load(power, bin_) * TO_MEAN_SQUARE[bin_]
    store(out, 0, total)


@subroutine
def _kept_rows(marks: Marks) -> NDArray[np.intp]:
    rows, count = np.empty(len(marks), np.intp), 0
    for row in range(len(marks)):
        rows[count] = row
        count += marks[row]["is_kept"]
    return rows[:count]


@kernel
def extract(signal: Floats, marks: Marks, tone_share: float, mel: Floats, out: Floats) -> int:
    """Features of the kept frames: c1 to c12 given `mel` filters, else the spectrum's shape.

    Pure tones lose their mark. Returns how many frames remain.
    """
    work, power = workspace()
    measures, band, kept, is_spectrum = work[-2:], work[-3:-2], 0, len(mel) == 0
    rows, starts = _kept_rows(marks), np.empty(LANES)
    for first in range(0, len(rows), LANES):
        lanes = min(LANES, len(rows) - first)
        for lane in range(lanes):
            starts[lane] = rows[first + lane] * HOP_SAMPLES
        power_spectra(signal, starts[:lanes], True, work, power)
        _measure_band(power, tone_share, measures)
        _band_power(power, band)
        if not is_spectrum:
            _cepstra(power, mel, work)
        for lane in range(lanes):
            mark = marks[rows[first + lane]]
            if measures[1, lane] <= _TONE_BINS:
                mark["is_kept"] = mark["is_fit"] = False
                continue
            mark["band_power"] = band[0, lane]
            if is_spectrum:
                scale = np.float32(1) / measures[0, lane]
                for i in range(SPECTRUM_BINS):
                    out[kept, i] = power[FIRST_BIN + i, lane] * scale + SPECTRUM_FLOOR
                # Stored as their exponentials, so that one log serves the whole array.
                out[kept, SPECTRUM_BINS] = np.exp(np.float32(min(mark["power_diff"], 8)))
                out[kept, SPECTRUM_BINS + 1] = np.exp(mark["rise"])
                out[kept, SPECTRUM_BINS + 2] = min(max(mark["gap_frames"], 3), 25)
            else:
                for i in range(CEPSTRA - 1):
                    out[kept, i] = work[i + 1, lane]
            kept += 1
    if is_spectrum:
        _log(out[:kept].reshape(-1))
    return kept


@subroutine
def _byte(value: float) -> np.uint8:
    return np.uint8(min(max(value + 0.5, 0.0), 255.0))


@brief_kernel
def extract_roots(signal: Floats, marks: Marks, out: NDArray[np.uint8]) -> None:
    """Features of the kept pairs: the fourth root of each bin's share of its frame, then how the level moves.

    Roots keep a spectrum's peaks apart and its noisy valleys close, and fit in a byte.
    """
    work, power = workspace()
    totals, band, shares = work[-1:], work[-2:-1], work[:ROOT_BINS].reshape(-1)
    rows, starts, roots = _kept_rows(marks), np.empty(LANES), np.empty(ROOT_BINS * LANES, np.uint8)
    for first in range(0, len(rows), LANES // 2):
        pairs = min(LANES // 2, len(rows) - first)
        for lane in range(2 * pairs):
            starts[lane] = (2 * rows[first + lane // 2] + 1 + lane % 2) * PAIR_OFFSET
        power_spectra(signal, starts[: 2 * pairs], True, work, power)
        _band_power(power, band)
        total = load(power, FIRST_ROOT_BIN) + 1e-30
        for bin_ in range(FIRST_ROOT_BIN + 1, FIRST_ROOT_BIN + ROOT_BINS):
            total = total + load(power, bin_)
        store(totals, 0, total)
        for bin_ in range(ROOT_BINS):
            store(work, bin_, load(power, FIRST_ROOT_BIN + bin_) / total)
        for index in range(len(shares)):
            roots[index] = np.int32(np.sqrt(np.sqrt(shares[index])) * np.float32(255) + np.float32(0.5))
        for pair in range(pairs):
            row, mark, lane = out[first + pair], marks[rows[first + pair]], 2 * pair
            for bin_ in range(ROOT_BINS):
                at = np.uint64(bin_ * LANES + lane)
                row[bin_], row[ROOT_BINS + bin_] = roots[at], roots[at + np.uint64(1)]
            mark["band_power"] = (band[0, lane] + band[0, lane + 1]) / 2
            levels = row[2 * ROOT_BINS :]
            levels[0], levels[1] = _byte(20 * mark["power_diff"]), _byte(40 * mark["rise"])
            levels[2] = _byte(128 + 25 * mark["slope"])
            levels[3] = _byte(128 + 25 * np.log(totals[0, lane + 1] / totals[0, lane]))
            levels[4], levels[5] = _byte(8 * (mark["gap_frames"] - PAIR_HOPS)), _byte(255 - 80 * mark["rise"])


@kernel
def transform(signal: Floats, starts: Doubles, mel: Floats, out: Floats) -> None:
    """All 13 MFCCs of the frames at `starts` given `mel` filters, else their 129 powers."""
    work, power = workspace()
    result = work if len(mel) else power
    for first in range(0, len(starts), LANES):
        power_spectra(signal, starts[first : first + LANES], False, work, power)
        if len(mel):
            _cepstra(power, mel, work)
        for lane in range(min(LANES, len(starts) - first)):
            for i in range(out.shape[1]):
                out[first + lane, i] = result[i, lane]

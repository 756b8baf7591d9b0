"""MFCCs and spectra of chosen frames."""

from functools import cache

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, kernel
from rtmeta.core.fft import power_spectra, workspace
from rtmeta.core.frames import FFT_SIZE, HOP_SAMPLES
from rtmeta.core.lanes import LANES, exceeds, load, maximum, store
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import GAP, INDEX, MARK_COLUMNS, POWER_DIFF, RISE

CEPSTRA = 13
MEL_FILTERS = 31
FIRST_BIN, SPECTRUM_BINS = 2, 112  # 62 to 3531 Hz
FEATURE_SIZES = {"mfcc": CEPSTRA - 1, "spectrum": SPECTRUM_BINS + 3}
SPECTRUM_FLOOR = np.float32(1e-6)  # of the frame's power: below this, lines differ and voices do not

_HALF = FFT_SIZE // 2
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


@kernel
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


@kernel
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


@kernel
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


@kernel
def extract(
    signal: Floats, first_index: int, marks: Doubles, count: int, tone_share: float, mel: Floats, out: Floats
) -> int:
    """Features of the first `count` marked frames: c1 to c12 given `mel` filters, else the spectrum's shape.

    Pure tones are dropped, and `marks` closed up to match. Returns how many frames remain.
    """
    work, power = workspace()
    measures, kept, is_spectrum = work[-2:], 0, len(mel) == 0
    for first in range(0, count, LANES):
        starts = (marks[first : min(first + LANES, count), INDEX] - first_index) * HOP_SAMPLES
        power_spectra(signal, starts, True, work, power)
        _measure_band(power, tone_share, measures)
        if not is_spectrum:
            _cepstra(power, mel, work)
        for lane in range(len(starts)):
            if measures[1, lane] <= _TONE_BINS:
                continue
            for column in range(MARK_COLUMNS):
                marks[kept, column] = marks[first + lane, column]
            if is_spectrum:
                scale = np.float32(1) / measures[0, lane]
                for i in range(SPECTRUM_BINS):
                    out[kept, i] = power[FIRST_BIN + i, lane] * scale + SPECTRUM_FLOOR
                # Stored as their exponentials, so that one log serves the whole array.
                out[kept, SPECTRUM_BINS] = np.exp(np.float32(min(marks[kept, POWER_DIFF], 8)))
                out[kept, SPECTRUM_BINS + 1] = np.exp(np.float32(marks[kept, RISE]))
                out[kept, SPECTRUM_BINS + 2] = min(max(marks[kept, GAP], 3), 25)
            else:
                for i in range(CEPSTRA - 1):
                    out[kept, i] = work[i + 1, lane]
            kept += 1
    if is_spectrum:
        _log(out[:kept].reshape(-1))
    return kept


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

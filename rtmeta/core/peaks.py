"""The two strongest spectral peaks of each 10 ms frame, and the band in which call-progress tones lie."""

import numpy as np

from rtmeta.core.compiled import Floats, subroutine
from rtmeta.core.fft import power_spectra, workspace
from rtmeta.core.grid import FFT_SIZE, HOP_SAMPLES, TO_MEAN_SQUARE
from rtmeta.core.lanes import LANES, exceeds, load, maximum, store
from rtmeta.core.resample import RATE_HZ

# A row of peaks. Powers are mean squares, with the pre-emphasis undone.
TOTAL_POWER, FIRST_HZ, FIRST_POWER, SECOND_HZ, SECOND_POWER, BAND_HZ, BAND_POWER, PEAK_COLUMNS = range(8)

_BIN_HZ = RATE_HZ / FFT_SIZE
_FIRST_BIN, _LAST_BIN = 6, 112  # 190 to 3500 Hz
_FIRST_BAND_BIN, _LAST_BAND_BIN = 9, 25  # 280 to 780 Hz
_LOBE_BINS = 2  # A sinusoid's power lies within this of its peak.
_TILT_HZ2 = 870.0  # Undoing the pre-emphasis tilts a lobe, and lowers its centre by this over its frequency.
_TINY = np.float32(1e-20)


@subroutine
def _strongest_bins(power: Floats, out: Floats) -> None:
    """Rows of `out`: the total, the strongest bin, the strongest outside its lobe, the band's power and moment."""
    total = best = first = second = band = moment = load(power, 0) * 0
    for bin_ in range(_FIRST_BIN - _LOBE_BINS, _LAST_BIN + _LOBE_BINS + 1):
        store(power, bin_, load(power, bin_) * TO_MEAN_SQUARE[bin_] + _TINY)
    for bin_ in range(_FIRST_BIN, _LAST_BIN + 1):
        value = load(power, bin_)
        total, first, best = total + value, maximum(first, exceeds(value, best) * bin_), maximum(best, value)
    best = best * 0
    for bin_ in range(_FIRST_BIN, _LAST_BIN + 1):
        value = load(power, bin_) * exceeds((first - bin_) * (first - bin_), (_LOBE_BINS + 1) ** 2)
        second, best = maximum(second, exceeds(value, best) * bin_), maximum(best, value)
    for bin_ in range(_FIRST_BAND_BIN, _LAST_BAND_BIN + 1):
        band, moment = band + load(power, bin_), moment + load(power, bin_) * bin_
    store(out, 0, total)
    store(out, 1, first)
    store(out, 2, second)
    store(out, 3, band)
    store(out, 4, moment)


@subroutine
def _lobe(power: Floats, lane: int, peak_bin: float) -> tuple[float, float]:
    """The frequency and the power of the sinusoid at a peak."""
    centre, total, moment = max(_FIRST_BIN, min(int(peak_bin), _LAST_BIN)), 0.0, 0.0
    for bin_ in range(centre - _LOBE_BINS, centre + _LOBE_BINS + 1):
        total, moment = total + power[bin_, lane], moment + power[bin_, lane] * bin_
    return _untilted_hz(moment / total), total


@subroutine
def _untilted_hz(centroid_bin: float) -> float:
    return centroid_bin * _BIN_HZ + _TILT_HZ2 / (centroid_bin * _BIN_HZ)


@subroutine
def find_peaks(signal: Floats, count: int) -> Floats:
    """A row for each of the signal's first `count` frames."""
    work, power = workspace()
    rows = np.empty((count, PEAK_COLUMNS), np.float32)
    starts = np.empty(LANES)
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for lane in range(lanes):
            starts[lane] = (first + lane) * HOP_SAMPLES
        power_spectra(signal, starts[:lanes], False, work, power)
        _strongest_bins(power, work)
        for lane in range(lanes):
            row = first + lane
            rows[row, TOTAL_POWER] = work[0, lane]
            rows[row, FIRST_HZ], rows[row, FIRST_POWER] = _lobe(power, lane, work[1, lane])
            rows[row, SECOND_HZ], rows[row, SECOND_POWER] = _lobe(power, lane, work[2, lane])
            rows[row, BAND_HZ], rows[row, BAND_POWER] = _untilted_hz(work[4, lane] / work[3, lane]), work[3, lane]
    return rows

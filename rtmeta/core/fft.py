"""The one FFT: power spectra of pre-emphasised, windowed frames.

Sixteen frames go through side by side, in arrays with a row per bin and a lane per frame. That is faster than NumPy's
or SciPy's FFT on long audio, and on a packet's few frames the whole job costs less than the call to either.
"""

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, subroutine
from rtmeta.core.grid import FFT_SIZE, FRAME_SAMPLES, PRE_EMPHASIS, WINDOW
from rtmeta.core.lanes import LANES, load, store

_HALF = FFT_SIZE // 2
_ROW_OF_BIN = np.array([2 * int(f"{bin_ % _HALF:07b}"[::-1], 2) for bin_ in range(_HALF + 1)])  # bit-reversed
_COS = np.cos(2 * np.pi * np.arange(_HALF + 1) / FFT_SIZE).astype(np.float32)
_SIN = np.sin(2 * np.pi * np.arange(_HALF + 1) / FFT_SIZE).astype(np.float32)
_MEAN_SCALE = np.float32(1 / WINDOW.sum())
_u = np.uint64  # Unsigned indices spare numba its check for negative ones, which stops loops from vectorising.


@subroutine
def workspace() -> tuple[Floats, Floats]:
    """Room for an FFT and for its powers, starting on a cache line."""
    rows = FFT_SIZE + _HALF + 1
    memory = np.empty((rows + 1) * LANES, np.float32)
    start = -np.int64(memory.ctypes.data // 4) % LANES
    table = memory[start : start + rows * LANES].reshape(rows, LANES)
    store(table, FFT_SIZE, 0)
    return table[:FFT_SIZE], table[FFT_SIZE:]


@subroutine
def power_spectra(signal: Floats, starts: Doubles, without_dc: bool, work: Floats, power: Floats) -> None:
    """Rows 0 to 128 of `power`. Even and odd samples are the real and imaginary rows of a half-length FFT."""
    frame = np.empty(FRAME_SAMPLES, np.float32)
    for row in range(FFT_SIZE):
        store(work, row, 0)
    for lane in range(len(starts)):
        start, total = _u(starts[lane]), np.float32(0)
        for i in range(FRAME_SAMPLES):
            frame[i] = signal[start + _u(i + 1)] - PRE_EMPHASIS * signal[start + _u(i)]
            total += frame[i] * WINDOW[i]
        for i in range(FRAME_SAMPLES):
            work[i, lane] = frame[i]
        power[0, lane] = total * _MEAN_SCALE * without_dc
    for row in range(FRAME_SAMPLES):
        store(work, row, (load(work, row) - load(power, 0)) * WINDOW[row])
    half, turn = _HALF, 2
    while half > 1:
        for group in range(0, FFT_SIZE, 2 * half):
            for pair in range(half // 2):
                a, b, cos, sin = group + 2 * pair, group + 2 * pair + half, _COS[_u(pair * turn)], _SIN[_u(pair * turn)]
                a_real, a_imag, b_real, b_imag = load(work, a), load(work, a + 1), load(work, b), load(work, b + 1)
                real, imag = a_real - b_real, a_imag - b_imag
                store(work, a, a_real + b_real)
                store(work, a + 1, a_imag + b_imag)
                store(work, b, real * cos + imag * sin)
                store(work, b + 1, imag * cos - real * sin)
        half, turn = half // 2, turn * 2
    for bin_ in range(_HALF + 1):
        a, b = _ROW_OF_BIN[bin_], _ROW_OF_BIN[_HALF - bin_]
        a_real, a_imag, b_real, b_imag = load(work, a), load(work, a + 1), load(work, b), load(work, b + 1)
        odd_real, odd_imag = a_imag + b_imag, b_real - a_real
        real = a_real + b_real + odd_real * _COS[bin_] + odd_imag * _SIN[bin_]
        imag = a_imag - b_imag + odd_imag * _COS[bin_] - odd_real * _SIN[bin_]
        store(power, bin_, (real * real + imag * imag) * (0.25 / FFT_SIZE))


def reference_power_spectra(signal: Floats, starts: Doubles, without_dc: bool) -> Doubles:
    """What `power_spectra` computes, in NumPy, with a row per frame."""
    emphasised = signal[1:].astype(float) - PRE_EMPHASIS * signal[:-1].astype(float)
    frames = emphasised[starts.astype(int)[:, None] + np.arange(FRAME_SAMPLES)]
    frames -= np.average(frames, axis=1, weights=WINDOW, keepdims=True) * without_dc
    return np.square(np.abs(np.fft.rfft(frames * WINDOW, FFT_SIZE))) / FFT_SIZE

"""Any rate down to 8 kHz, with a delay of 4 ms at most: soxr streams hold back up to 150 ms."""

import math
from functools import lru_cache
from numbers import Real

import numpy as np

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.errors import AudioError

RATE_HZ = 8000
MAX_RATE_HZ = 192_000
_FILTER_S = 0.008
_KAISER_BETA = 6.0
_CUTOFF_HZ = 3850
_MAX_PHASES = 512
_OUTPUTS_PER_PASS = 512


def checked_rate(sample_rate: object) -> int:
    if type(sample_rate) is not int:
        if not isinstance(sample_rate, Real) or not float(sample_rate).is_integer():
            raise AudioError(f"the sample rate must be a whole number of hertz, not {sample_rate!r}")
        sample_rate = int(float(sample_rate))
    if not RATE_HZ <= sample_rate <= MAX_RATE_HZ:
        raise AudioError(f"a sample rate of {sample_rate} Hz is outside {RATE_HZ} to {MAX_RATE_HZ} Hz")
    return sample_rate


@lru_cache(maxsize=16)
def _filters(sample_rate: int) -> Floats:
    """One windowed sinc per position of an output between two inputs."""
    phases = min(RATE_HZ // math.gcd(RATE_HZ, sample_rate), _MAX_PHASES)
    taps = 64 * math.ceil(_FILTER_S * sample_rate / 128)
    offset = np.arange(taps) - (taps / 2 - 1) - np.arange(phases)[:, None] / phases
    window = np.i0(_KAISER_BETA * np.sqrt(np.maximum(0, 1 - (2 * offset / taps) ** 2)))
    filters = np.sinc(2 * _CUTOFF_HZ / sample_rate * offset) * window
    return np.asarray(filters / filters.sum(axis=1, keepdims=True), np.float32)


@kernel
def _interpolate(signal: Floats, filters: Floats, position: int, sample_rate: int, out: Floats) -> None:
    phases, taps = filters.shape
    for index in range(len(out)):
        start, phase = np.uint64(position // RATE_HZ), np.uint64(position % RATE_HZ * phases // RATE_HZ)
        total = np.float32(0)
        for tap in range(taps):
            total += filters[phase, tap] * signal[start + np.uint64(tap)]
        out[index] = total
        position += sample_rate


@kernel
def _decimate(signal: Floats, taps: Floats, factor: int, out: Floats) -> None:
    """For whole ratios, loops can run along the outputs, which is several times faster than a sum per output."""
    lane = np.empty(_OUTPUTS_PER_PASS + len(taps), np.float32)
    out[:] = 0
    for first in range(0, len(out), _OUTPUTS_PER_PASS):
        part = out[first : first + _OUTPUTS_PER_PASS]
        for phase in range(factor):
            source, weights = signal[first * factor + phase :: factor], taps[phase::factor]
            for index in range(len(part) + len(weights) - 1):
                lane[index] = source[index]
            for tap in range(0, len(weights), 8):
                x, (a, b, c, d, e, f, g, h) = lane[tap:], weights[tap : tap + 8]
                for i in range(len(part)):
                    low = a * x[i] + b * x[i + 1] + c * x[i + 2] + d * x[i + 3]
                    part[i] += low + e * x[i + 4] + f * x[i + 5] + g * x[i + 6] + h * x[i + 7]


class Resampler:
    """Causal and stateful: pieces give the samples that the whole would."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._filters = _filters(sample_rate)
        self._history: Floats = np.zeros(self._filters.shape[1] - 1, np.float32)
        self._position = 0  # of the next output in the history, in 8000ths of an input sample

    def process(self, samples: Floats) -> Floats:
        signal = np.concatenate((self._history, samples), dtype=np.float32)
        (phases, taps), rate = self._filters.shape, self._sample_rate
        count = max(0, -((self._position - (len(signal) - taps + 1) * RATE_HZ) // rate))
        out = np.empty(count, np.float32)
        if phases == 1 and taps % (8 * rate // RATE_HZ) == 0:
            _decimate(signal, self._filters[0], rate // RATE_HZ, out)
        else:
            _interpolate(signal, self._filters, self._position, rate, out)
        used, self._position = divmod(self._position + count * rate, RATE_HZ)
        self._history = signal[used:].copy()
        return out

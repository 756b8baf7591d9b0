"""How high a recording's sound reaches, whatever its sample rate claims."""

import numpy as np

from rtmeta.core.compiled import Doubles, Floats

_RANGE_DB = 60
_FRAME_S = 0.016
_FRAMES_PER_HOP = 4  # A long-term spectrum needs only a sample of the frames.
_LOWEST_HZ = 150  # Hum and rumble must not set the level.


class BandwidthMeter:
    """The highest frequency at which each channel's long-term spectrum is within 60 dB of its peak."""

    def __init__(self, sample_rate: int, channels: int) -> None:
        size = 1 << round(np.log2(_FRAME_S * sample_rate))
        self._window, self._frequencies_hz = np.blackman(size), np.fft.rfftfreq(size, 1 / sample_rate)
        self._power = np.zeros((channels, len(self._frequencies_hz)))
        self._waiting: Floats = np.empty((0, channels), np.float32)

    def add(self, block: Floats) -> None:
        """`block` is frames by channels."""
        samples, hop = np.concatenate([self._waiting, block]), _FRAMES_PER_HOP * len(self._window)
        count = len(samples) // hop
        frames = samples[: count * hop].reshape(count, hop, block.shape[1])[:, : len(self._window)].swapaxes(1, 2)
        spectra = np.fft.rfft((frames - frames.mean(axis=2, keepdims=True)) * self._window)
        self._power += (spectra.real**2 + spectra.imag**2).sum(axis=0)
        self._waiting = samples[count * hop :]

    @property
    def bandwidths_hz(self) -> Doubles:
        """0 for a silent channel."""
        peaks = self._power[:, self._frequencies_hz >= _LOWEST_HZ].max(axis=1, keepdims=True)
        return np.asarray(((self._power > peaks * 10 ** (-_RANGE_DB / 10)) * self._frequencies_hz).max(axis=1))

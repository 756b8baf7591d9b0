"""One voice, held whole."""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio.files import Source, read_audio
from rtmeta.audio.mislabelling import check_level, checked_pcm
from rtmeta.core import sampling
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.grid import HOP_SAMPLES, count_frames, count_rows
from rtmeta.core.pcm import to_float
from rtmeta.core.resample import RATE_HZ, Resampler, checked_rate

Integers = NDArray[np.int64]
MAX_UTTERANCE_S = 3600
SILENCE_C0 = sampling.Sampling().silence_c0


class Utterance:
    """An int16 or float array of one channel. Only the phoneme indicator needs `text`, the words spoken."""

    def __init__(self, samples: NDArray[np.generic], sample_rate: int, text: str = "") -> None:
        if samples.ndim != 1:
            raise AudioError(f"an utterance is one channel, not an array of shape {samples.shape}")
        self.sample_rate, self.text = checked_rate(sample_rate), text
        if len(samples) > MAX_UTTERANCE_S * self.sample_rate:
            raise AudioError(f"an utterance is held whole, so it may last {MAX_UTTERANCE_S} s at most")
        self.samples = to_float(np.asarray(samples))
        check_level(self.samples)
        checked_pcm(self.samples)
        narrow = self.samples if self.sample_rate == RATE_HZ else Resampler(self.sample_rate).process(self.samples)
        self.signal: Floats = np.concatenate((np.zeros(1, np.float32), narrow))
        self.frame_count = count_frames(len(self.signal))
        self._indicators: dict[object, Integers] = {}

    @classmethod
    def read(cls, source: Source, text: str = "", *, channel: int | None = None) -> Self:
        samples, sample_rate = read_audio(source, max_s=MAX_UTTERANCE_S + 1)
        channels = samples.shape[1]
        if channel not in range(channels) and (channel is not None or channels > 1):
            raise OptionError(f"pass a channel from 0 to {channels - 1}")
        return cls(samples[:, channel or 0], sample_rate, text)

    @cached_property
    def c0(self) -> Doubles:
        """Each frame's log power, up to a constant. It takes no FFT, which is why smart sampling is cheap."""
        powers = sampling.frame_powers(self.signal, self.frame_count, HOP_SAMPLES)
        return np.log(np.maximum(powers, np.exp(SILENCE_C0), dtype=float))

    def marks(self, rule: sampling.Sampling, hops: int = 1) -> sampling.Marks:
        """What a live stream would note of each row under `rule`."""
        marks = np.zeros(count_rows(len(self.signal), hops), sampling.MARK)
        sampling.select(self.signal, hops, sampling.settings_of(rule, hops), sampling.fresh_state(), marks)
        return marks

    def indicate(self, indicator: Callable[[Utterance], Integers]) -> Integers:
        """An indicator's value for each frame, worked out once."""
        if indicator not in self._indicators:
            values = np.asarray(indicator(self))
            if values.shape != (self.frame_count,) or values.dtype.kind not in "biu" or values.min(initial=0) < 0:
                raise OptionError(f"an indicator gives each of the {self.frame_count} frames a whole number from 0 up")
            self._indicators[indicator] = values.astype(np.int64, copy=False)
        return self._indicators[indicator]

"""Audio of any length and origin, as blocks of samples."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio.mislabelling import checked_pcm
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.pcm import to_float
from rtmeta.core.resample import checked_rate

BLOCK_FRAMES = 1 << 17
MAX_CHANNELS = 64


@dataclass
class Recording:
    sample_rate: int
    channels: int
    blocks: Iterator[Floats]
    """Float32 arrays, frames by channels, to be gone through once."""
    omissions: list[str] = field(default_factory=list)
    """What the blocks so far lack of the file, in words."""

    def __post_init__(self) -> None:
        self.sample_rate = checked_rate(self.sample_rate)
        if not 1 <= self.channels <= MAX_CHANNELS:
            raise AudioError(f"{self.channels} channels, where 1 to {MAX_CHANNELS} are allowed")

    def select(self, channel: int | None) -> list[int]:
        """The channel asked for, checked, or else all of them."""
        if channel is None:
            return list(range(self.channels))
        if not isinstance(channel, (int, np.integer)) or not 0 <= channel < self.channels:
            raise OptionError(f"no channel {channel!r}: the audio has {self.channels}, counted from 0")
        return [int(channel)]

    def downmixed(self) -> Recording:
        """The mean of the channels."""
        weights = np.full((self.channels, 1), 1 / self.channels, np.float32)
        return Recording(self.sample_rate, 1, (block @ weights for block in self.blocks))


def from_array(samples: NDArray[Any], sample_rate: int | None) -> Recording:
    """Of two axes, the shorter is taken for the channels."""
    if sample_rate is None:
        raise OptionError("an array needs its sample_rate")
    samples = np.asarray(samples)  # Subclasses, such as matrices, change shape in their own ways.
    if samples.ndim not in (1, 2):
        raise AudioError(f"an array of shape {samples.shape} is not audio: it needs one axis or two")
    if samples.ndim == 1:
        samples = samples[:, None]
    elif 0 < samples.shape[0] < samples.shape[1] or samples.shape[1] == 0:
        samples = samples.T
    blocks = (to_float(samples[at : at + BLOCK_FRAMES]) for at in range(0, len(samples), BLOCK_FRAMES))
    return Recording(sample_rate, samples.shape[1], map(checked_pcm, blocks))

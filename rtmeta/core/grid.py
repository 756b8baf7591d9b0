"""The frame grid. A *signal* here is 8 kHz audio with one earlier sample in front, for the pre-emphasis."""

import numpy as np
from numba.extending import register_jitable

from rtmeta.core.resample import RATE_HZ

FRAME_SAMPLES = 205
HOP_SAMPLES = 80
HOP_S = HOP_SAMPLES / RATE_HZ
FFT_SIZE = 256
PRE_EMPHASIS = np.float32(0.97)
WINDOW = np.hamming(FRAME_SAMPLES).astype(np.float32)
_EMPHASIS = np.abs(1 - PRE_EMPHASIS * np.exp(2j * np.pi * np.arange(FFT_SIZE // 2 + 1) / FFT_SIZE)) ** 2
TO_MEAN_SQUARE = (2 / np.square(WINDOW).sum() / _EMPHASIS).astype(np.float32)
"""From a bin's power to its part of the frame's mean square before the pre-emphasis."""

# A model's *row* is one frame, or else a *pair*: it stands for 30 ms, and sees the two frames that start at the middle
# and at the end of them. That is 40 ms of look-ahead from its centre.
PAIR_HOPS = 3
PAIR_OFFSET = PAIR_HOPS * HOP_SAMPLES // 2


@register_jitable  # type: ignore[untyped-decorator]
def count_frames(signal_samples: int) -> int:
    return max(0, (signal_samples - 1 - FRAME_SAMPLES) // HOP_SAMPLES + 1)


@register_jitable  # type: ignore[untyped-decorator]
def count_rows(signal_samples: int, hops: int) -> int:
    frames: int = count_frames(signal_samples)
    return frames if hops == 1 else max(0, frames - 1) // hops

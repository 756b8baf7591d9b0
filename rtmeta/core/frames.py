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


@register_jitable  # type: ignore[untyped-decorator]
def count_frames(signal_samples: int) -> int:
    return max(0, (signal_samples - 1 - FRAME_SAMPLES) // HOP_SAMPLES + 1)

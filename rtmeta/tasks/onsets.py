"""When speech may be starting. The network is run for each row then, and otherwise a few times a second."""

import numpy as np

from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.resample import RATE_HZ

_BLOCK_SAMPLES = RATE_HZ // 50
_MARGIN = 10 ** (4 / 10)
_DECAY_DB_PER_S = 10.0
_OVER_FLOOR_DB = 3.0  # Softer speech must last a syllable to count, so there is no hurry.


@brief_kernel
def _first_louder(samples: Floats, power: float) -> int:
    for start in range(0, len(samples) - _BLOCK_SAMPLES // 2, _BLOCK_SAMPLES):
        block, total, square = samples[start : start + _BLOCK_SAMPLES], np.float32(0), np.float32(0)
        for index in range(len(block)):
            total += block[index]
            square += block[index] * block[index]
        if square - total * total / len(block) > power * len(block):
            return start
    return -1


class OnsetDetector:
    """An onset is a sound louder than those that the network has lately found not to be the caller's speech."""

    def __init__(self, min_level_db: float) -> None:
        self._floor: float = 10 ** ((min_level_db + _OVER_FLOOR_DB) / 10)
        self._background = 0.0

    def find(self, samples: Floats) -> int:
        """The index of the first onset in 8 kHz samples, or -1."""
        return _first_louder(samples, max(self._floor, self._background * _MARGIN))

    def add_background(self, power: float, seconds: float) -> None:
        """The loudest of the other sounds in the last `seconds`."""
        self._background = max(power, self._background * 10 ** (-_DECAY_DB_PER_S * seconds / 10))

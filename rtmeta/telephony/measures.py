"""The level, SNR and median pitch of the voice that a result is about."""

import math
from collections import deque

import numpy as np

from rtmeta.core.frames import Frames

_MAX_BATCHES = 1000  # The latest: minutes of audio.
_MIN_ROWS = 3
_DIGITAL_SILENCE_DB = -100
_NOISE_QUANTILE = 0.3  # Low, because tones, echo and the edges of words are not speech either.


class VoiceMeasures:
    def __init__(self) -> None:
        self._batches: deque[Frames] = deque(maxlen=_MAX_BATCHES)

    def add(self, frames: Frames) -> None:
        self._batches.append(frames)

    def clear(self) -> None:
        self._batches.clear()

    def stop(self) -> None:
        self._batches = deque(maxlen=0)

    def summary(self) -> dict[str, float]:
        """Without those of which too little was heard."""
        if not self._batches:
            return {}
        frames = Frames.join(list(self._batches))
        is_speech, level_db = frames.speech >= 0.5, frames.level_db
        if np.count_nonzero(is_speech) < _MIN_ROWS:
            return {}
        found = {"level_db": 10 * math.log10(np.mean(10 ** (level_db[is_speech] / 10)))}
        noise_db = np.sort(level_db[~is_speech & (level_db > _DIGITAL_SILENCE_DB)])
        if len(noise_db) >= _MIN_ROWS:
            over_db = found["level_db"] - float(noise_db[int(_NOISE_QUANTILE * len(noise_db))])
            found["snr_db"] = 10 * math.log10(max(0.1, 10 ** (over_db / 10) - 1))  # The speech has the noise in it.
        pitch_hz = frames[is_speech].pitch_hz
        if len(voiced_hz := np.sort(pitch_hz[pitch_hz > 0])) >= _MIN_ROWS:
            found["pitch_hz"] = float(voiced_hz[len(voiced_hz) // 2])
        return {name: round(value, 1) for name, value in found.items()}

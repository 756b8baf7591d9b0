"""The level, SNR and median pitch of the voice that a result is about."""

import math
from collections import deque

from rtmeta.core.frames import Frames

_MAX_BATCHES = 1000  # The latest: minutes of audio.
_MIN_ROWS = 3
_DIGITAL_SILENCE_POWER = 1e-10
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
        """Without those of which too little was heard. A call has a few dozen rows, on which lists beat arrays."""
        speech, others, pitches_hz = list[float](), list[float](), list[float]()
        for frames in self._batches:
            powers = frames.marks["power"].tolist()
            if not len(frames.logits):
                others += powers
                continue
            columns = frames.speech.tolist(), powers, frames.pitch_hz.tolist()
            for probability, power, pitch_hz in zip(*columns, strict=True):
                (speech if probability >= 0.5 else others).append(power)
                if probability >= 0.5 and pitch_hz > 0:
                    pitches_hz.append(pitch_hz)
        if len(speech) < _MIN_ROWS:
            return {}
        power = max(sum(speech) / len(speech), _DIGITAL_SILENCE_POWER)
        found = {"level_db": 10 * math.log10(power)}
        if len(noise := sorted(each for each in others if each > _DIGITAL_SILENCE_POWER)) >= _MIN_ROWS:
            ratio = power / noise[int(_NOISE_QUANTILE * len(noise))] - 1  # The speech has the noise in it.
            found["snr_db"] = 10 * math.log10(max(0.1, ratio))
        if len(pitches_hz) >= _MIN_ROWS:
            found["pitch_hz"] = sorted(pitches_hz)[len(pitches_hz) // 2]
        return {name: round(value, 1) for name, value in found.items()}

"""Notice live audio that is in another encoding or byte order than its sender declared."""

import math

import numpy as np

from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.errors import AudioError
from rtmeta.core.pcm import BYTES_PER_SAMPLE, G711_TABLES, decode

_BLOCK_BYTES, _MIN_BYTES = 8000, 2400
# Sound changes little from one sample to the next; misread, it jumps. White noise has a roughness of 2.
_MAX_SOUND_ROUGHNESS, _MIN_ROUGHNESS_RATIO = 0.5, 2.5
_MIN_MISREAD_POWER = 0.01  # Misread sound is a roar, whatever its own level.
_MIN_DISTINCT_BYTES = 100  # A tone's few values can line up by chance.


class EncodingCheck:
    """Raises `AudioError` for audio that is rough and loud as declared, but smooth in another encoding.

    Loud noise in G.711 can look so by chance. There it only explains a call that got no label.
    """

    def __init__(self, declared: str) -> None:
        self._declared = declared
        self._unchecked = bytearray()
        self._likely: str | None = None

    @staticmethod
    def warm_up() -> None:
        _roughness(bytes(_MIN_BYTES), "s16le")

    def add(self, audio: bytes) -> None:
        self._unchecked += audio
        while len(self._unchecked) >= _BLOCK_BYTES:
            self._check(is_conclusive=self._declared not in G711_TABLES)

    def finish(self, *, has_label: bool) -> None:
        self._check(is_conclusive=self._declared not in G711_TABLES or not has_label)

    def _check(self, *, is_conclusive: bool) -> None:
        self._likely = self._likely or _likely_encoding(bytes(self._unchecked[:_BLOCK_BYTES]), self._declared)
        del self._unchecked[:_BLOCK_BYTES]
        if self._likely and is_conclusive:
            fault = "byte order" if {self._declared, self._likely} == {"s16le", "s16be"} else "encoding"
            raise AudioError(f"wrong {fault}: the audio is declared as {self._declared}, but looks like {self._likely}")


def _likely_encoding(audio: bytes, declared: str) -> str | None:
    if len(audio) < _MIN_BYTES:
        return None
    roughness = _roughness(audio, declared, _MIN_MISREAD_POWER)
    if not _MAX_SOUND_ROUGHNESS < roughness < math.inf:
        return None
    if np.count_nonzero(np.bincount(np.frombuffer(audio, np.uint8))) < _MIN_DISTINCT_BYTES:
        return None
    smoothest, encoding = min((_roughness(audio, encoding), encoding) for encoding in BYTES_PER_SAMPLE)
    return encoding if smoothest < min(_MAX_SOUND_ROUGHNESS, roughness / _MIN_ROUGHNESS_RATIO) else None


def _roughness(audio: bytes, encoding: str, min_power: float = 0) -> float:
    """The power of the steps between samples over that of the samples; infinite if too faint, or over full scale."""
    power, step_power = _powers(decode(audio, encoding).copy())  # A read-only array would be compiled for anew.
    return step_power / power if min_power < power < 2 else math.inf


@brief_kernel
def _powers(samples: Floats) -> tuple[float, float]:
    total = square = step_square = 0.0
    for index in range(len(samples) - 1):
        sample, step = float(samples[index]), float(samples[index + 1] - samples[index])
        total, square, step_square = total + sample, square + sample * sample, step_square + step * step
    count = len(samples) - 1
    return square / count - (total / count) ** 2, step_square / count

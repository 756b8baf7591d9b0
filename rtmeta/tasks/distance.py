"""For a model that cannot tell a near voice from a distant one, the default model does."""

from collections import deque
from functools import cache

import numpy as np

from rtmeta.bundled import DEFAULT_MODEL, load_model
from rtmeta.core.compiled import Floats, brief_kernel
from rtmeta.core.model import Model
from rtmeta.core.runner import Runner

_WINDOW_S = 0.6


@brief_kernel
def _mean_nearness(logits: Floats, speech: int, near: int) -> float:
    total, count = 0.0, 0
    for row in range(len(logits)):
        if logits[row, speech] >= 0:
            total, count = total + 1 / (1 + np.exp(-logits[row, near])), count + 1
    return total / max(1, count)


@cache
def _model() -> Model:
    return load_model(DEFAULT_MODEL)


class DistanceMeter:
    """It holds the last moments of audio, and runs the network on them only when asked."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate, self._size = sample_rate, round(_WINDOW_S * sample_rate)
        self._blocks: deque[Floats] = deque()
        self._held = 0

    def push(self, samples: Floats) -> None:
        self._blocks.append(samples)
        self._held += len(samples)
        while self._held - len(self._blocks[0]) >= self._size:
            self._held -= len(self._blocks.popleft())

    def measure(self) -> float:
        """The mean of `Frames.near` over the speech in them; 0 if there is none."""
        spec = _model().spec
        runner = Runner(_model(), spec.heads[0], spec.sampling, self._sample_rate)
        logits = runner.process(np.concatenate(self._blocks)[-self._size :]).logits
        return _mean_nearness(logits, spec.speech_column, spec.near_column)

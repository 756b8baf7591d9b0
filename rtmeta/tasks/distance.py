"""For a model that cannot tell a near voice from a distant one, the default model does."""

from functools import cache

import numpy as np

from rtmeta.bundled import DEFAULT_MODEL, load_model
from rtmeta.core.compiled import Floats
from rtmeta.core.model import Model
from rtmeta.core.runner import Runner


@cache
def _model() -> Model:
    return load_model(DEFAULT_MODEL)


class DistanceMeter:
    """It runs the network only on the stretches that it is asked about."""

    def __init__(self, sample_rate: int) -> None:
        self.near = 1.0
        """The mean of `Frames.near` over the speech that was last measured."""
        self._sample_rate = sample_rate
        self._runner: Runner | None = None
        self._waiting: list[Floats] = []

    def push(self, samples: Floats) -> None:
        self._waiting.append(samples)

    def skip(self) -> None:
        self._waiting.clear()

    def measure(self) -> None:
        if self._runner is None:
            spec = _model().spec
            self._runner = Runner(_model(), spec.heads[0], spec.sampling, self._sample_rate)
        while self._waiting:
            self._runner.push(self._waiting.pop(0))
        frames = self._runner.pull()
        if len(near := frames.near[frames.speech >= 0.5]):
            self.near = float(np.mean(near))

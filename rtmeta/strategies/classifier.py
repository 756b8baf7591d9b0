"""A model, a sampler and a combiner, put together."""

import os
from dataclasses import dataclass, replace

from rtmeta.core.decision import UNKNOWN
from rtmeta.core.model import Model
from rtmeta.engine import Engine
from rtmeta.strategies.combiners import Combiner, ConfidenceSum
from rtmeta.strategies.outputs import FrameOutputs, frame_outputs
from rtmeta.strategies.samplers import EvenSampling, LiveSampling, Sampler
from rtmeta.strategies.utterance import Utterance


@dataclass(frozen=True)
class Verdict:
    """A forced choice, as in the paper: `unknown` only on a tie, or where the model heard no speech."""

    label: str
    shares: dict[str, float]
    """Each label's share of the sums. Not probabilities: a model is calibrated for its own strategy only."""
    kept_share: float
    """The share of frames that went through the model."""


class Classifier:
    """`model` is a bundled model's name, a path or a `Model`. By default it sums the confidence of every frame."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = "lin2003",
        *,
        combine: Combiner | None = None,
        sample: Sampler | None = None,
    ) -> None:
        engine = Engine(model)
        self.model, self.head = engine.model, engine.head
        self.combine, self.sample = combine or ConfidenceSum(), sample or EvenSampling()
        if isinstance(sample, LiveSampling):
            self.sample = replace(sample, hops=self.model.spec.hops)

    def outputs(self, utterance: Utterance) -> FrameOutputs:
        """The sampled frames' outputs. The other frames get neither an FFT nor the model."""
        return frame_outputs(self.model, self.head, utterance, self.sample(utterance))

    def classify(self, utterance: Utterance) -> Verdict:
        outputs, labels = self.outputs(utterance), self.head.labels
        sums = self.combine(outputs).tolist()
        total, top = sum(sums), max(sums)
        label = labels[sums.index(top)] if sums.count(top) == 1 and outputs.trace.speech_s.any() else UNKNOWN
        shares = [value / total if total else 1 / len(labels) for value in sums]
        kept_share = len(outputs.trace.votes) / max(1, utterance.frame_count)
        return Verdict(label, dict(zip(labels, shares, strict=True)), kept_share)

"""A model, the head of it that gives the labels, and how its frames are sampled."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rtmeta.core.errors import OptionError
from rtmeta.core.model import Model
from rtmeta.core.resample import checked_rate
from rtmeta.core.runner import Runner, Window


class FrameClassifier:
    def __init__(self, model: Model, head: str | None, sampling_rate: float | None, max_power_diff: int | None) -> None:
        self.model, spec, name = model, model.spec, head or model.spec.heads[0].name
        if (found := spec.find(name, "labels")) is None:
            names = ", ".join(each.name for each in spec.heads if each.kind == "labels")
            raise OptionError(f"the model has no head {name!r} that gives labels, only {names}")
        changes: dict[str, Any] = {"rate": sampling_rate, "max_power_diff": max_power_diff}
        self.sampling = replace(spec.sampling, **{k: v for k, v in changes.items() if v is not None})
        # Overlapping frames repeat each other, and must not add confidence.
        share = min(1.0, spec.sampling.rate / min(self.sampling.rate, 1 / spec.hops))
        self.head = replace(found, power_diff_weights=tuple(share * weight for weight in found.power_diff_weights))
        self.name, self.labels = found.name, found.labels

    def runner(self, sample_rate: int, window: Window | None = None) -> Runner:
        """The layer under all the others: it turns float32 samples into `Frames`."""
        return Runner(self.model, self.head, self.sampling, checked_rate(sample_rate), window)

    def min_confidence(self, asked: float | None = None) -> float:
        """The confidence that a label needs: the one asked for, checked, or else the model's own."""
        if asked is None:
            return self.head.stopping.min_confidence
        if not isinstance(asked, (int, float, np.number)) or not 0 <= asked <= 1:
            raise OptionError(f"min_confidence must be a probability from 0 to 1, not {asked!r}")
        return asked

    def serves(self, other: FrameClassifier) -> bool:
        """Whether the rows of this one's runner hold the other's head too."""
        spec, wanted = self.model.spec, other.model.spec
        # `extends` is only the file's word, which may have outlived an edit.
        return other is self or (
            other.model.digest in (self.model.digest, *spec.extends)
            and (other.sampling, wanted.features, wanted.speech_column)
            == (self.sampling, spec.features, spec.speech_column)
            and other.head.columns.stop <= self.model.no_logits.shape[1]
        )


def share_passes(classifiers: Sequence[FrameClassifier]) -> dict[FrameClassifier, list[int]]:
    """The fewest of the classifiers that must run, each with the places of all that it serves."""
    passes: dict[FrameClassifier, list[int]] = {}
    for place, classifier in sorted(enumerate(classifiers), key=lambda each: -len(each[1].model.spec.extends)):
        passes.setdefault(next((lead for lead in passes if lead.serves(classifier)), classifier), []).append(place)
    return passes

"""All that the default recogniser takes from a voice."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.frames import Frames
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.spec import Head
from rtmeta.engine import default_engine
from rtmeta.speakers.features import TRIAGE_PATCHES, window_features
from rtmeta.speakers.mixtures import bundled_mixture, speech_frames
from rtmeta.speakers.networks import embed, judge
from rtmeta.tasks.levels import is_own_voice

MIXTURE = "gmm-ubm"
_LEAST_WEIGHT_S = 0.01  # The speaker network may hear a voice where the default model hears none.


def frames_of(samples: Floats) -> Frames:
    """The default model's, of 8 kHz audio."""
    return default_engine().runner(RATE_HZ).process(samples)


def speaker_head() -> Head:
    head = default_engine().model.spec.find("speaker", "embedding")
    assert head is not None
    return head


def head_embedding(window: Floats) -> tuple[Floats, float]:
    """The default model's embeddings of the window's own voice, each times its seconds, summed; and those seconds."""
    frames = frames_of(window)
    is_speech = (frames.logits[:, frames.spec.speech_column] > 0) & is_own_voice(frames, with_quieter_party=True)
    speech_s = is_speech * np.float32(frames.hop_s)
    return speech_s @ frames.logits[:, speaker_head().columns], float(speech_s.sum())


class Voiceprint(NamedTuple):
    """Every field is a sum over time, so that of several windows is the sum of theirs."""

    speech_s: float
    embedding: Floats
    """The speaker network's. Like the next two, it is times the seconds of speech."""
    head: Floats
    """The default model's embedding."""
    quality: float
    counts: Floats
    deviations: Floats
    """These two are `Mixture.statistics`."""

    @classmethod
    def of(cls, window: Floats) -> Self:
        features, (head, speech_s) = window_features(window), head_embedding(window)
        quality = float(judge(features, features.patches(TRIAGE_PATCHES))[0])
        embedding = embed(features, features.patches()) * np.float32(speech_s + _LEAST_WEIGHT_S)
        statistics = bundled_mixture(MIXTURE).statistics(speech_frames(window))
        return cls(speech_s, embedding, head, quality * speech_s, *statistics)

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls._make(sum(field) for field in zip(*parts, strict=True))

    @property
    def mean_head(self) -> Floats:
        return self.head / np.float32(self.speech_s + 1e-6)

    @property
    def mean_quality(self) -> float:
        return self.quality / (self.speech_s + 1e-6)

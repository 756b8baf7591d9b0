"""What the engine knows of each moment of the audio."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import OptionError
from rtmeta.core.features import Features
from rtmeta.core.grid import FRAME_SAMPLES, HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import Marks, join_marks
from rtmeta.core.spec import PITCH_RANGE_HZ, Head, HeadKind, ModelSpec

SILENCE_DB = -120.0
_NO_FEATURES = np.empty((0, 0), np.uint8)


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * logits))


class Frames:
    """Evenly spaced rows: every property is an array with a value for each. They are worked out when read.

    A row that PowerDiff skipped as silence or steady noise has no speech, no music and no pitch. What the model has
    no head for is NaN. Row `n` of `logits`, and of the `features` that they came from, is that of the mark whose
    `kept_count` is `first_count + n`.
    """

    __slots__ = ("features", "first_count", "head", "logits", "marks", "spec")

    def __init__(
        self,
        spec: ModelSpec,
        head: Head,
        marks: Marks,
        logits: Floats,
        first_count: int = 1,
        features: Features = _NO_FEATURES,
    ) -> None:
        self.spec, self.head, self.marks = spec, head, marks
        self.logits, self.first_count, self.features = logits, first_count, features

    def _with(self, head: Head, marks: Marks) -> Self:
        return type(self)(self.spec, head, marks, self.logits, self.first_count, self.features)

    def __len__(self) -> int:
        return len(self.marks)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Self:
        return self._with(self.head, np.ascontiguousarray(self.marks[rows]))

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """The rows of one or more batches of one model, in turn."""
        first = batches[0]
        if len(batches) == 1:
            return first
        # Rows are numbered anew, since a stream passes on no batch that is wholly muted, and starts over on a reset.
        shifts, count = [], first.first_count
        for batch in batches:
            shifts.append(count - batch.first_count)
            count += len(batch.logits)
        marks = join_marks([batch.marks for batch in batches])
        marks["kept_count"] += np.repeat(shifts, [len(batch) for batch in batches])
        logits = np.concatenate([batch.logits for batch in batches])
        features = np.concatenate([batch.features for batch in batches if len(batch.features)] or [_NO_FEATURES])
        return cls(first.spec, first.head, marks, logits, first.first_count, features)

    def every(self, step: int) -> Self:
        """Every `step`th row since the audio began. Unlike a slice, it holds no other logits, and no features."""
        marks = self.marks[self.marks["frame"] % (step * self.spec.hops) == 0]
        logits = self.logits[marks["kept_count"][marks["is_fit"]] - self.first_count]
        marks["kept_count"] = np.cumsum(marks["is_fit"])
        return type(self)(self.spec, self.head, marks, logits)

    def muted(self, is_muted: NDArray[np.bool_]) -> Self:
        """With these rows as if they had been skipped."""
        marks = self.marks.copy()
        marks["is_kept"] &= ~is_muted
        marks["is_fit"] &= ~is_muted
        return self._with(self.head, marks)

    def read_as(self, head: Head) -> Self:
        """With `scores` from another head."""
        return self._with(head, self.marks)

    def _columns(self, head: Head, if_skipped: float) -> Floats:
        found, is_fit = np.full((len(self), head.size), if_skipped, np.float32), self.marks["is_fit"]
        found[is_fit] = self.logits[self.marks["kept_count"][is_fit] - self.first_count, head.columns]
        return found

    def _read(self, name: str, kind: HeadKind, if_skipped: float) -> Floats:
        head = self.spec.find(name, kind)
        return self._columns(head, if_skipped) if head else np.full((len(self), 3), np.nan, np.float32)

    @property
    def hop_s(self) -> float:
        return self.spec.hops * HOP_S

    @property
    def time_s(self) -> Doubles:
        """Each row's centre."""
        centre_s = FRAME_SAMPLES / RATE_HZ / 2 if self.spec.hops == 1 else self.hop_s / 2
        return np.asarray(self.marks["frame"] * HOP_S + centre_s)

    @property
    def is_kept(self) -> NDArray[np.bool_]:
        """Whether the row went through the model."""
        return self.marks["is_kept"]

    @property
    def level_db(self) -> Floats:
        """dBFS, where a full-scale square wave has 0."""
        return np.asarray(10 * np.log10(np.maximum(self.marks["power"], np.float32(10 ** (SILENCE_DB / 10)))))

    @property
    def speech(self) -> Floats:
        if self.spec.speech_column < 0:
            return self.marks["is_fit"].astype(np.float32)
        return _sigmoid(self._read("speech", "probability", -np.inf)[:, 0])

    @property
    def music(self) -> Floats:
        return _sigmoid(self._read("music", "probability", -np.inf)[:, 0])

    @property
    def overlap(self) -> Floats:
        """The probability that two people speak at once."""
        return _sigmoid(self._read("overlap", "probability", -np.inf)[:, 0])

    @property
    def near(self) -> Floats:
        """The probability that a voice's direct sound is about as strong as its reverberation, or stronger."""
        return _sigmoid(self._read("near", "probability", np.nan)[:, 0])

    @property
    def pitch_hz(self) -> Floats:
        """NaN where unvoiced."""
        columns = self._read("pitch", "pitch", -np.inf)
        pitch_hz, is_voiced = np.full(len(self), np.nan, np.float32), columns[:, 0] > 0
        logits, (low_hz, high_hz) = columns[is_voiced, 1:], PITCH_RANGE_HZ
        bins = logits.argmax(axis=1).clip(1, logits.shape[1] - 2)[:, None] + np.arange(-1, 2)
        shares = np.exp(np.take_along_axis(logits, bins, 1) - logits.max(axis=1, keepdims=True))
        place = (bins * shares).sum(axis=1) / shares.sum(axis=1)
        pitch_hz[is_voiced] = low_hz * np.exp(place * (math.log(high_hz / low_hz) / (logits.shape[1] - 1)))
        return pitch_hz

    @property
    def embedding(self) -> Floats:
        """A vector per row. Summed over one speaker's speech, it points the same way each time."""
        head = self.spec.find("speaker", "embedding")
        if head is None:
            raise OptionError("this model has no speaker embedding: use the default one, or one trained from it")
        return self._columns(head, 0)

    @property
    def scores(self) -> dict[str, Floats]:
        """Each label's probability by that row alone, and equal shares where there is no speech."""
        labels = self.head.labels
        logits = self._columns(self.head, 0)[:, : len(labels)] * (self.speech >= 0.5)[:, None]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return dict(zip(labels, (odds / odds.sum(axis=1, keepdims=True)).T, strict=True))

    @property
    def all_scores(self) -> dict[str, dict[str, Floats]]:
        """`scores` for every head of the model that gives labels, by its name."""
        return {head.name: self.read_as(head).scores for head in self.spec.heads if head.kind == "labels"}

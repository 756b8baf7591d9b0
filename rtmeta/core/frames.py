"""What the engine knows of each moment of the audio."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.errors import OptionError
from rtmeta.core.features import Features
from rtmeta.core.grid import FRAME_SAMPLES, HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import Marks, join_marks
from rtmeta.core.spec import PITCH_RANGE_HZ, Head, ModelSpec

SILENCE_DB = -120.0
_LOG_PITCH_RANGE = math.log(PITCH_RANGE_HZ[1] / PITCH_RANGE_HZ[0])
_NO_FEATURES = np.empty((0, 0), np.uint8)


# A live call reads a few rows at a time, on which NumPy's calls would cost more than the network.
@brief_kernel
def _read_probability(marks: Marks, logits: Floats, first_count: int, column: int, out: Floats) -> None:
    for row in range(len(marks)):
        if marks[row]["is_fit"]:
            out[row] = 1 / (1 + np.exp(-logits[marks[row]["kept_count"] - first_count, column]))


@brief_kernel
def _read_pitch(marks: Marks, logits: Floats, first_count: int, column: int, pitches: int, out: Floats) -> None:
    """The mean of the likeliest pitch and its two neighbours, weighted by their probabilities."""
    for row in range(len(marks)):
        at, out[row] = marks[row]["kept_count"] - first_count, np.nan
        if not (marks[row]["is_fit"] and logits[at, column] > 0):
            continue
        by_pitch, best, total, place = logits[at, column + 1 :], 0, 0.0, 0.0
        for pitch in range(pitches):
            best = pitch if by_pitch[pitch] > by_pitch[best] else best
        middle = best + (best == 0) - (best == pitches - 1)
        for pitch in range(max(0, middle - 1), min(pitches, middle + 2)):
            share = np.exp(by_pitch[pitch] - by_pitch[best])
            total, place = total + share, place + share * pitch
        out[row] = PITCH_RANGE_HZ[0] * np.exp(place / total * _LOG_PITCH_RANGE / (pitches - 1))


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

    def _columns(self, head: Head) -> Floats:
        found, is_fit = np.zeros((len(self), head.size), np.float32), self.marks["is_fit"]
        found[is_fit] = self.logits[self.marks["kept_count"][is_fit] - self.first_count, head.columns]
        return found

    def _probability(self, name: str, if_skipped: float = 0) -> Floats:
        head, found = self.spec.find(name, "probability"), np.empty(len(self.marks), np.float32)
        found.fill(if_skipped if head else np.nan)
        if head:
            _read_probability(self.marks, self.logits, self.first_count, head.column, found)
        return found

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
        return self._probability("speech")

    @property
    def music(self) -> Floats:
        return self._probability("music")

    @property
    def overlap(self) -> Floats:
        """The probability that two people speak at once."""
        return self._probability("overlap")

    @property
    def near(self) -> Floats:
        """The probability that a voice's direct sound is about as strong as its reverberation, or stronger."""
        return self._probability("near", np.nan)

    @property
    def pitch_hz(self) -> Floats:
        """NaN where unvoiced."""
        if (head := self.spec.find("pitch", "pitch")) is None:
            return np.full(len(self), np.nan, np.float32)
        pitch_hz = np.empty(len(self.marks), np.float32)
        _read_pitch(self.marks, self.logits, self.first_count, head.column, head.size - 1, pitch_hz)
        return pitch_hz

    @property
    def embedding(self) -> Floats:
        """A vector per row. Summed over one speaker's speech, it points the same way each time."""
        head = self.spec.find("speaker", "embedding")
        if head is None:
            raise OptionError("this model has no speaker embedding: use the default one, or one trained from it")
        return self._columns(head)

    @property
    def scores(self) -> dict[str, Floats]:
        """Each label's probability by that row alone, and equal shares where there is no speech."""
        labels = self.head.labels
        logits = self._columns(self.head)[:, : len(labels)] * (self.speech >= 0.5)[:, None]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return dict(zip(labels, (odds / odds.sum(axis=1, keepdims=True)).T, strict=True))

    @property
    def all_scores(self) -> dict[str, dict[str, Floats]]:
        """`scores` for every head of the model that gives labels, by its name."""
        return {head.name: self.read_as(head).scores for head in self.spec.heads if head.kind == "labels"}

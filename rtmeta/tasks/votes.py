"""A kept row's *vote*: its probability for each label, and how much it counts."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.errors import ModelError
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.sampling import Marks
from rtmeta.core.spec import Head

Votes = NDArray[np.void]
VOTE = np.dtype(
    [("frame", np.int64), ("power_diff", np.int64)]
    + [(name, np.float64) for name in ("speech_s", "weight", "power", "near")]  # `near` is 1 if the model cannot tell.
)
_MIN_GATE_FOR_WEIGHT = 0.1
# A few rows in a hundred of music pass for speech, and minutes of them would add up to a label. So past about
# 30 s of other sounds, each further row of them raises the evidence that a label needs.
_FREE_OTHER_ROWS, _DOUBT_PER_OTHER_ROW = 1000, 0.001

# A *tally* is these running figures, then a sum per label, then the latest leading shares.
_SPEECH_S, _SPEECH_ROWS, _LAST_SPEECH_FRAME, _LEADER, _OTHER_ROWS, _SUMS = range(6)


@brief_kernel
def _cast(
    marks: Marks,
    logits: Floats,
    first_count: int,
    table: Doubles,
    column: int,
    labels: int,
    size: int,
    speech: int,
    near: int,
) -> tuple[Votes, Doubles]:
    votes, probabilities, count = np.empty(len(marks), VOTE), np.empty((len(marks), labels)), 0
    for number in range(len(marks)):
        mark = marks[number]
        if not mark["is_kept"]:
            continue
        row, vote, power_diff = logits[mark["kept_count"] - first_count], votes[count], int(mark["power_diff"] + 0.5)
        gate = 1 / (1 + np.exp(-row[speech])) if speech >= 0 else 1.0
        weight = table[min(power_diff, len(table) - 1)] * gate * (gate >= _MIN_GATE_FOR_WEIGHT)
        if size > labels:
            weight /= 1 + np.exp(-row[column + labels])
        vote["frame"], vote["power_diff"], vote["weight"] = mark["frame"], power_diff, weight
        vote["speech_s"] = mark["span_frames"] * HOP_S * (gate >= 0.5)
        vote["power"], vote["near"] = mark["band_power"], 1 / (1 + np.exp(-row[near])) if near >= 0 else 1.0
        top, total = row[column], 0.0
        for label in range(labels):
            top = max(top, row[column + label])
        for label in range(labels):
            probabilities[count, label] = np.exp(row[column + label] - top)
            total += probabilities[count, label]
        if not total * weight < np.inf:
            raise ModelError("the model's outputs are NaN or infinite")
        for label in range(labels):
            probabilities[count, label] /= total
        count += 1
    return votes[:count], probabilities[:count]


@brief_kernel
def _add(
    tally: Doubles,
    marks: Marks,
    logits: Floats,
    first_count: int,
    table: Doubles,
    column: int,
    labels: int,
    size: int,
    speech: int,
    near: int,
) -> tuple[float, float, float]:
    """Returns the speech so far, the last frame of it, and how far the leading share has lately moved."""
    votes, probabilities = _cast(marks, logits, first_count, table, column, labels, size, speech, near)
    sums, shares = tally[_SUMS : _SUMS + labels], tally[_SUMS + labels :]
    for row in range(len(votes)):
        vote, leader, total = votes[row], 0, 0.0
        for label in range(labels):
            sums[label] += vote["weight"] * probabilities[row, label]
            total += sums[label]
            if sums[label] > sums[leader]:
                leader = label
        if vote["speech_s"] > 0:
            if leader != tally[_LEADER]:
                tally[_LEADER], tally[_SPEECH_ROWS] = leader, 0
            shares[int(tally[_SPEECH_ROWS]) % len(shares)] = sums[leader] / total if total else 0
            tally[_SPEECH_ROWS] += 1
            tally[_SPEECH_S] += vote["speech_s"]
            tally[_LAST_SPEECH_FRAME] = vote["frame"]
        else:
            tally[_OTHER_ROWS] += 1
    movement = max(shares) - min(shares) if tally[_SPEECH_ROWS] >= len(shares) else np.inf
    return tally[_SPEECH_S], tally[_LAST_SPEECH_FRAME], movement


def _inputs(frames: Frames, head: Head) -> tuple[Marks, Floats, int, Doubles, int, int, int, int, int]:
    columns = head.column, len(head.labels), head.size, frames.spec.speech_column, frames.spec.near_column
    return frames.marks, frames.logits, frames.first_count, head.weight_table, *columns


def cast_votes(frames: Frames, head: Head) -> tuple[Votes, Doubles]:
    """Those of the kept rows, and their probabilities with a column per label."""
    return _cast(*_inputs(frames, head))


def calibrate(sums: list[float], head: Head, other_rows: float = 0) -> list[float]:
    """Each label's probability, given its weighted sum and the count of kept rows that were not speech."""
    prior, exponent = head.calibration.prior_weight, head.calibration.exponent
    if other_rows > _FREE_OTHER_ROWS:
        prior += (other_rows - _FREE_OTHER_ROWS) * _DOUBT_PER_OTHER_ROW
    top = max(sums) + prior
    odds = [((value + prior) / top) ** exponent for value in sums]
    total = sum(odds)
    return [value / total for value in odds]


def has_clear_speech(frames: Frames, head: Head) -> bool:
    return bool(frames.speech.max(initial=0) >= head.stopping.min_peak_speech)


class Evidence:
    """What one head's votes so far add up to, in constant memory."""

    def __init__(self, head: Head) -> None:
        self.head = head
        self._tally = np.zeros(_SUMS + len(head.labels) + head.stopping.stretch_frames)
        self.speech_s = self._last_speech_frame = 0.0
        self._movement, self.is_clear = np.inf, False

    def add(self, frames: Frames) -> None:
        if len(frames.logits):
            self.speech_s, self._last_speech_frame, self._movement = _add(self._tally, *_inputs(frames, self.head))
            self.is_clear = self.is_clear or has_clear_speech(frames, self.head)

    @property
    def last_speech_at_s(self) -> float:
        return self._last_speech_frame * HOP_S

    @property
    def is_flat(self) -> bool:
        return self._movement <= self.head.stopping.tolerance

    def scores(self) -> list[float]:
        other_rows, *sums = self._tally[_OTHER_ROWS : _SUMS + len(self.head.labels)].tolist()
        return calibrate(sums, self.head, other_rows)


class Trace:
    """The votes one by one, for plots, meters, timelines and studies. Every property has one row per kept frame."""

    def __init__(self, frames: Frames) -> None:
        self.frames, self.head = frames, frames.head

    @cached_property
    def _cast(self) -> tuple[Votes, Doubles]:
        return cast_votes(self.frames, self.head)

    @property
    def votes(self) -> Votes:
        return self._cast[0]

    @property
    def time_s(self) -> Doubles:
        """Where each frame starts."""
        return np.asarray(self.votes["frame"] * HOP_S)

    @property
    def power_diff(self) -> Doubles:
        return self.votes["power_diff"].astype(float)

    @property
    def speech_s(self) -> Doubles:
        """The speech that each frame stands for, with the skipped ones before it; 0 if it is not speech."""
        return self.votes["speech_s"]

    @property
    def weights(self) -> Doubles:
        return self.votes["weight"]

    @property
    def probabilities(self) -> Doubles:
        """The frame model's own output, a column per label."""
        return self._cast[1]

    def sums(self) -> Doubles:
        """The weighted sums after each frame, counting from this trace's first, a column per label."""
        return np.cumsum(self.weights[:, None] * self.probabilities, axis=0)

    def scores(self) -> Doubles:
        """The calibrated scores after each frame, counting from this trace's first, a column per label."""
        sums = self.sums()
        rows = zip(sums.tolist(), np.cumsum(self.speech_s == 0).tolist(), strict=True)
        return np.array([calibrate(row, self.head, others) for row, others in rows]).reshape(sums.shape)

"""Weighted confidence sums, their calibration and their plateau."""

import numpy as np

from rtmeta.core import sampling
from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.errors import ModelError
from rtmeta.core.frames import HOP_S
from rtmeta.core.spec import ModelSpec

# A *vote* is a kept frame after the model: these columns, then a probability per label.
FRAME, POWER_DIFF, SPEECH_S, WEIGHT, PROBABILITIES = range(5)
_MIN_GATE_FOR_WEIGHT = 0.1
# A few frames in a hundred of music pass for speech, and minutes of them would add up to a label. So past about
# 40 s of other sounds, each further frame of them raises the evidence that a label needs.
_FREE_OTHER_FRAMES, _DOUBT_PER_OTHER_FRAME = 1000, 0.001

# A *tally* is these running figures, then a sum per label, then the latest leading shares.
_SPEECH_S, _SPEECH_FRAMES, _LAST_SPEECH_FRAME, _LEADER, _OTHER_FRAMES, _SUMS = range(6)


@brief_kernel
def cast_votes(logits: Floats, marks: Doubles, power_diff_weights: Doubles, labels: int) -> Doubles:
    if len(logits) != len(marks) or logits.shape[1] not in (labels, labels + 2):  # Nothing below checks its bounds.
        raise ModelError("the model does not give a row of outputs for each frame")
    votes = np.empty((len(logits), PROBABILITIES + labels))
    for row in range(len(logits)):
        power_diff = int(marks[row, sampling.POWER_DIFF] + 0.5)
        weight, is_speech = power_diff_weights[min(power_diff, len(power_diff_weights) - 1)], True
        if logits.shape[1] > labels:
            gate = 1 / (1 + np.exp(-logits[row, labels + 1]))
            weight *= gate / (1 + np.exp(-logits[row, labels])) if gate >= _MIN_GATE_FOR_WEIGHT else 0
            is_speech = gate >= 0.5
        votes[row, FRAME], votes[row, POWER_DIFF], votes[row, WEIGHT] = marks[row, sampling.INDEX], power_diff, weight
        votes[row, SPEECH_S] = marks[row, sampling.SPAN] * HOP_S * is_speech
        top, total = logits[row, 0], 0.0
        for label in range(labels):
            top = max(top, logits[row, label])
        for label in range(labels):
            votes[row, PROBABILITIES + label] = np.exp(logits[row, label] - top)
            total += votes[row, PROBABILITIES + label]
        if not total * weight < np.inf:
            raise ModelError("the model's outputs are NaN or infinite")
        for label in range(labels):
            votes[row, PROBABILITIES + label] /= total
    return votes


@brief_kernel
def _add(votes: Doubles, tally: Doubles) -> tuple[float, float, float]:
    """Returns the speech so far, the last frame of it, and how far the leading share has lately moved."""
    labels = votes.shape[1] - PROBABILITIES
    sums, shares = tally[_SUMS : _SUMS + labels], tally[_SUMS + labels :]
    for row in range(len(votes)):
        leader, total = 0, 0.0
        for label in range(labels):
            sums[label] += votes[row, WEIGHT] * votes[row, PROBABILITIES + label]
            total += sums[label]
            if sums[label] > sums[leader]:
                leader = label
        if votes[row, SPEECH_S] > 0:
            if leader != tally[_LEADER]:
                tally[_LEADER], tally[_SPEECH_FRAMES] = leader, 0
            shares[int(tally[_SPEECH_FRAMES]) % len(shares)] = sums[leader] / total if total else 0
            tally[_SPEECH_FRAMES] += 1
            tally[_SPEECH_S] += votes[row, SPEECH_S]
            tally[_LAST_SPEECH_FRAME] = votes[row, FRAME]
        else:
            tally[_OTHER_FRAMES] += 1
    movement = max(shares) - min(shares) if tally[_SPEECH_FRAMES] >= len(shares) else np.inf
    return tally[_SPEECH_S], tally[_LAST_SPEECH_FRAME], movement


def calibrate(sums: list[float], spec: ModelSpec, other_frames: float = 0) -> list[float]:
    """Each label's probability, given its weighted sum and the count of kept frames that were not speech."""
    prior, exponent = spec.calibration.prior_weight, spec.calibration.exponent
    if other_frames > _FREE_OTHER_FRAMES:
        prior += (other_frames - _FREE_OTHER_FRAMES) * _DOUBT_PER_OTHER_FRAME
    top = max(sums) + prior
    odds = [((value + prior) / top) ** exponent for value in sums]
    total = sum(odds)
    return [value / total for value in odds]


class Evidence:
    """What the votes so far add up to, in constant memory."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._tally = np.zeros(_SUMS + len(spec.labels) + spec.stopping.stretch_frames)
        self.speech_s = self._last_speech_frame = 0.0
        self._movement = np.inf

    def add(self, votes: Doubles) -> None:
        self.speech_s, self._last_speech_frame, self._movement = _add(votes, self._tally)

    @property
    def last_speech_at_s(self) -> float:
        return self._last_speech_frame * HOP_S

    @property
    def is_flat(self) -> bool:
        return self._movement <= self._spec.stopping.tolerance

    def scores(self) -> list[float]:
        other_frames, *sums = self._tally[_OTHER_FRAMES : _SUMS + len(self._spec.labels)].tolist()
        return calibrate(sums, self._spec, other_frames)

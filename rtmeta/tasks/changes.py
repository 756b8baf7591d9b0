"""Notice, as it happens, that another person has begun to speak."""

from typing import NamedTuple

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.frames import Frames

_BLOCK_S, _RECENT_BLOCKS, _VOICES = 0.119, 16, 6
_LEAST_OLD_S, _LEAST_NEW_S = 1.0, 0.4
_PAUSE_S, _PAUSE_BONUS = 0.3, 0.25
_DRIFT, _NOISE_S = 0.12, 0.3  # as in `Clustering`
# A row of the recent blocks or of the known voices holds these, and then the sum of its embeddings.
_SECONDS, _START_S, _END_S, _PAUSE_BEFORE_S, _SUM = range(5)
_FILLED, _CURRENT = range(2)


class ChangeThresholds(NamedTuple):
    """The evidence that a change needs. `tools/speakers/fit.py` sets these for the bundled model."""

    new_voice: float
    known_voice: float


@brief_kernel
def _cosine(first: Floats, second: Floats) -> float:
    product = first_square = second_square = np.float32(1e-12)
    for column in range(_SUM, len(first)):
        product += first[column] * second[column]
        first_square += first[column] * first[column]
        second_square += second[column] * second[column]
    return float(product / np.sqrt(first_square * second_square))


@brief_kernel
def _move(row: Floats, into: Floats, sign: int) -> None:
    for column in range(len(row)):
        into[column] += sign * row[column]


@brief_kernel
def _best_split(recent: Floats, voices: Floats, current: int, new_voice: float, known_voice: float) -> tuple[int, int]:
    """The first of the recent blocks that are another's, or -1; and which known voice that is, or -1.

    The current voice's row holds all of the recent blocks.
    """
    old, new, best, split, whose = voices[current].copy(), np.zeros_like(voices[0]), 1.0, -1, -1
    for block in range(len(recent) - 1, -1, -1):
        _move(recent[block], old, -1)
        _move(recent[block], new, 1)
        if old[_SECONDS] < _LEAST_OLD_S or new[_SECONDS] < _LEAST_NEW_S:
            continue
        own, length, likest, voice = _cosine(old, new), 0.0, -1.0, -1
        for column in range(_SUM, len(new)):
            length += new[column] * new[column]
        length = np.sqrt(length)
        evidence = (1 - own - _DRIFT) / (1 + new[_SECONDS] / old[_SECONDS]) * length / new_voice
        for other in range(len(voices)):
            if other != current and voices[other, _SECONDS] > 0:
                cosine = _cosine(voices[other], new)
                evidence = max(evidence, (cosine - own) * length / known_voice)
                least = 1 - _DRIFT - _NOISE_S * (1 / new[_SECONDS] + 1 / voices[other, _SECONDS])
                if cosine > max(own, likest, least):
                    likest, voice = cosine, other
        evidence += _PAUSE_BONUS * min(recent[block, _PAUSE_BEFORE_S] / _PAUSE_S, 1)
        if evidence > best:
            best, split, whose = evidence, block, voice
    return split, whose


@brief_kernel
def _hear(
    rows: Floats, hop_s: float, block: Floats, recent: Floats, voices: Floats, state: Doubles, thresholds: Doubles
) -> Doubles:
    """Takes rows of speech, each laid out as a block. Returns the times of the changes."""
    changes_s, count = np.empty(len(rows)), 0
    for row in rows:
        pause_s = row[_START_S] - block[_END_S]
        if block[_SECONDS] == 0 or pause_s > 2.5 * hop_s:  # The few rows before a pause are dropped.
            block[:] = 0
            block[_START_S], block[_PAUSE_BEFORE_S] = row[_START_S], pause_s
        block[_SECONDS], block[_END_S] = block[_SECONDS] + hop_s, row[_START_S] + hop_s
        _move(row[_SUM:], block[_SUM:], 1)
        if block[_SECONDS] < _BLOCK_S:
            continue
        filled, current = min(int(state[_FILLED]) + 1, len(recent)), int(state[_CURRENT])
        for place in range(len(recent)):
            for column in range(len(block)):
                recent[place, column] = recent[place + 1, column] if place + 1 < len(recent) else block[column]
        _move(block, voices[current], 1)
        block[_SECONDS], latest = 0, recent[len(recent) - filled :]
        split, voice = _best_split(latest, voices, current, thresholds[0], thresholds[1])
        if split >= 0:
            changes_s[count], count = latest[split, _START_S], count + 1
            if voice < 0:  # It takes the place of the one who has said least.
                voice = (current + 1) % len(voices)
                for other in range(len(voices)):
                    if other != current and voices[other, _SECONDS] < voices[voice, _SECONDS]:
                        voice = other
                voices[voice, :] = 0
            for place in range(split, filled):
                _move(latest[place], voices[current], -1)
                _move(latest[place], voices[voice], 1)
            filled, current = filled - split - 1, voice
        state[_FILLED], state[_CURRENT] = filled, current
    return changes_s[:count]


class SpeakerChangeDetector:
    """Sets the last two seconds of speech against the voice so far, and against those that it has heard before."""

    def __init__(self, projection: Floats, thresholds: ChangeThresholds) -> None:
        self._projection = np.pad(projection, ((0, 0), (_SUM, 0)))
        width = self._projection.shape[1]
        recent, voices = (np.zeros((count, width), np.float32) for count in (_RECENT_BLOCKS, _VOICES))
        self._memory = np.zeros(width, np.float32), recent, voices, np.zeros(2), np.array(thresholds, float)
        _hear(recent[:0], 0.0, *self._memory)  # So that a warm-up, which has no speech, compiles it.

    def add(self, frames: Frames) -> list[float]:
        """Where each new voice that these rows show began, in seconds."""
        if not (is_speech := frames.speech >= 0.5).any():
            return []
        spoken, hop_s = frames[is_speech], frames.hop_s
        rows = spoken.embedding @ self._projection * np.float32(hop_s)
        rows[:, _START_S] = spoken.time_s - hop_s / 2
        return [round(time_s, 2) for time_s in _hear(rows, hop_s, *self._memory).tolist()]

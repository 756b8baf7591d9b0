"""Notice, as it happens, that another person has begun to speak."""

from typing import Any

import numpy as np

from rtmeta.core.compiled import Doubles, Floats, brief_kernel, subroutine
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.sampling import Marks
from rtmeta.core.spec import ModelSpec
from rtmeta.tasks.voices import TIMBRE_SIZE, VoiceSpace, timbres

_BLOCK_S, _RECENT_BLOCKS, _VOICES = 0.119, 16, 6
_LEAST_OLD_S, _LEAST_NEW_S = 1.0, 0.4
_PAUSE_S, _PAUSE_BONUS = 0.3, 0.2
_DRIFT, _NOISE_S = 0.13, 0.4  # as in `Clustering`
# A row of the recent blocks or of the known voices holds these, and then the sum of its vectors.
_SECONDS, _START_S, _END_S, _PAUSE_BEFORE_S, _SUM = range(5)
_FILLED, _CURRENT, _NEW_VOICE, _KNOWN_VOICE, _TIMBRE_SCALE, _HOP_S = range(6)


@subroutine
def _cosine(first: Floats, second: Floats) -> float:
    product = first_square = second_square = np.float32(1e-12)
    for column in range(np.uint64(_SUM), np.uint64(len(first))):
        product += first[column] * second[column]
        first_square += first[column] * first[column]
        second_square += second[column] * second[column]
    return float(product / np.sqrt(first_square * second_square))


@subroutine
def _move(row: Floats, into: Floats, factor: float) -> None:
    for column in range(len(row)):
        into[column] += np.float32(factor) * row[column]


@subroutine
def _best_split(recent: Floats, voices: Floats, current: int, new_voice: float, known_voice: float) -> tuple[int, int]:
    """The first of the recent blocks that are another's, or -1; and which known voice that is, or -1.

    The current voice's row holds all of the recent blocks.
    """
    old, new, best, split, whose = voices[current].copy(), np.zeros_like(voices[0]), 1.0, -1, -1
    for block in range(len(recent) - 1, -1, -1):
        _move(recent[block], old, -1.0)
        _move(recent[block], new, 1.0)
        if old[_SECONDS] < _LEAST_OLD_S or new[_SECONDS] < _LEAST_NEW_S:
            continue
        own, new_s, likest, voice = _cosine(old, new), new[_SECONDS], -1.0, -1
        evidence = (1 - own - _DRIFT) / (1 / new_s + 1 / old[_SECONDS]) / new_voice
        for other in range(len(voices)):
            if other != current and voices[other, _SECONDS] > 0:
                cosine = _cosine(voices[other], new)
                evidence = max(evidence, (cosine - own) * new_s / known_voice)
                if cosine > max(own, likest, 1 - _DRIFT - _NOISE_S * (1 / new_s + 1 / voices[other, _SECONDS])):
                    likest, voice = cosine, other
        evidence += _PAUSE_BONUS * min(recent[block, _PAUSE_BEFORE_S] / _PAUSE_S, 1)
        if evidence > best:
            best, split, whose = evidence, block, voice
    return split, whose


@subroutine
def _add_block(block: Floats, recent: Floats, voices: Floats, state: Doubles) -> float:
    """Returns where a new voice began, or -1."""
    filled, current, change_s = min(int(state[_FILLED]) + 1, len(recent)), int(state[_CURRENT]), -1.0
    for place in range(len(recent)):
        later = recent[place + 1] if place + 1 < len(recent) else block
        for column in range(len(block)):
            recent[place, column] = later[column]
    _move(block, voices[current], 1.0)
    latest = recent[len(recent) - filled :]
    split, voice = _best_split(latest, voices, current, state[_NEW_VOICE], state[_KNOWN_VOICE])
    if split >= 0:
        if voice < 0:  # It takes the place of the one who has said least.
            voice = (current + 1) % len(voices)
            for other in range(len(voices)):
                if other != current and voices[other, _SECONDS] < voices[voice, _SECONDS]:
                    voice = other
            voices[voice, :] = 0
        for place in range(split, filled):
            _move(latest[place], voices[current], -1.0)
            _move(latest[place], voices[voice], 1.0)
        filled, current, change_s = filled - split - 1, voice, latest[split, _START_S]
    state[_FILLED], state[_CURRENT] = filled, current
    return change_s


@brief_kernel
def _hear(
    marks: Marks,
    logits: Floats,
    first_count: int,
    timbres: Floats,
    speech: int,
    speaker: int,
    projection: Floats,
    embedding: Floats,
    block: Floats,
    recent: Floats,
    voices: Floats,
    state: Doubles,
) -> Doubles:
    """`block` is the one in the making, whose `embedding` is projected when it is full. Returns the changes' times."""
    changes_s, count, hop_s = np.empty(len(marks)), 0, state[_HOP_S]
    for number in range(len(marks)):
        mark = marks[number]
        row, start_s = mark["kept_count"] - first_count, mark["frame"] * HOP_S
        if not mark["is_fit"] or (speech >= 0 and logits[row, speech] < 0):
            continue
        pause_s = start_s - block[_END_S]
        if block[_SECONDS] == 0 or pause_s > 2.5 * hop_s:  # The few rows before a pause are dropped.
            block[:], embedding[:] = 0, 0
            block[_START_S], block[_PAUSE_BEFORE_S] = start_s, pause_s
        block[_SECONDS], block[_END_S] = block[_SECONDS] + hop_s, start_s + hop_s
        _move(timbres[row], block[_SUM:], hop_s * state[_TIMBRE_SCALE])
        _move(logits[row, speaker : speaker + len(embedding)], embedding, hop_s)
        if block[_SECONDS] >= _BLOCK_S:
            for column in range(len(embedding)):
                _move(projection[column], block[_SUM + TIMBRE_SIZE :], float(embedding[column]))
            changes_s[count] = _add_block(block, recent, voices, state)
            count, block[_SECONDS] = count + (changes_s[count] >= 0), 0
    return changes_s[:count]


class SpeakerChangeDetector:
    """Sets the last two seconds of speech against the voice so far, and against those that it has heard before."""

    def __init__(self, space: VoiceSpace, spec: ModelSpec) -> None:
        """The space `suits` the spec."""
        head, (size, width) = spec.find("speaker", "embedding"), space.projection.shape
        assert head is not None
        width += _SUM + TIMBRE_SIZE
        sums = (np.zeros(shape, np.float32) for shape in (size, width, (_RECENT_BLOCKS, width), (_VOICES, width)))
        state = np.array([0, 0, *space.changes, space.timbre_scale, spec.hops * HOP_S])
        self._memory: tuple[Any, ...] = spec.speech_column, head.column, space.projection, *sums, state

    def add(self, frames: Frames) -> list[float]:
        """Where each new voice that these rows show began, in seconds."""
        if not len(frames):
            return []
        counts, first_count = frames.marks["kept_count"], frames.first_count
        first, last = max(0, int(counts[0]) - first_count), int(counts[-1]) - first_count + 1
        rows = frames.logits[first:last], first_count + first, timbres(frames.features[first:last])
        found = _hear(frames.marks, *rows, *self._memory)
        return [round(time_s, 2) for time_s in found.tolist()]

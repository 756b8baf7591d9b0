"""In a recording, voices far under the channel's own are left out, whatever that one's level.

A stretch of speech has a *presence*: its level, less a little if it sounds distant.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, brief_kernel, kernel
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.spec import Head
from rtmeta.tasks.phrases import Phrase
from rtmeta.tasks.votes import Votes, calibrate, cast_votes, has_clear_speech

_NEAR, _DISTANT, _DISTANT_DB = 0.9, 0.6, 7.0
_MIN_OWN_SHARE, _OWN_RANGE_DB = 0.02, 10.0  # Of all the speech; less than this is a shout or a bang.
_UNDER_OWN_DB, _UNDER_OWN_IN_TIMELINE_DB = 14.0, 20.0  # A timeline keeps the quieter of two parties.
_LOOK_AHEAD_S, _LEAST_OWN_S = 300, 0.5
_STRETCH_FRAMES, _PAUSE_FRAMES = 75, 30
_BIN_DB, _LOWEST_DB, _BINS = 2.0, -130.0, 170  # Floats may have the scale of integers.

# A row of the table sums the stretches of one presence: these columns, then each label's votes. The last row is the
# stretch in the making.
_SPEECH_S, _POWER, _NEARNESS, _ROWS, _SUMS = range(5)
_FIRST_FRAME, _LAST_FRAME, _LAST_BIN, _OTHER_ROWS = range(4)


@brief_kernel
def _presence(power: float, nearness: float) -> int:
    """As a bin."""
    distance = min(max((_NEAR - nearness) / (_NEAR - _DISTANT), 0), 1)
    return int(min(max((10 * np.log10(power + 1e-20) - _DISTANT_DB * distance - _LOWEST_DB) / _BIN_DB, 0), _BINS - 1))


@brief_kernel
def _own_presence(speech_s: Doubles, min_speech_s: float) -> int:
    """The median of the most present voice, from the speech in each bin. 0 if there is too little to tell."""
    missing_s, top = max(min_speech_s, _MIN_OWN_SHARE * sum(speech_s)), _BINS
    while missing_s > 0 and top > 0:
        top -= 1
        missing_s -= speech_s[top]
    place = max(0, top - round(_OWN_RANGE_DB / _BIN_DB))
    missing_s = sum(speech_s[place:]) / 2
    while place < top and (missing_s := missing_s - speech_s[place]) > 0:
        place += 1
    return place


@brief_kernel
def _close_stretch(table: Doubles, state: Doubles) -> None:
    stretch, place = table[_BINS], int(state[_LAST_BIN])
    if stretch[_ROWS]:
        own_place = _presence(stretch[_POWER] / stretch[_ROWS], stretch[_NEARNESS] / stretch[_ROWS])
        is_tail = state[_LAST_FRAME] - state[_FIRST_FRAME] < _PAUSE_FRAMES  # Words end softly.
        place = max(place, own_place) if is_tail else own_place
    for column in range(len(stretch)):
        table[place, column] += stretch[column]
        stretch[column] = 0
    state[_LAST_BIN] = place


@brief_kernel
def _add(table: Doubles, state: Doubles, votes: Votes, probabilities: Doubles) -> None:
    stretch = table[_BINS]
    for row in range(len(votes)):
        vote = votes[row]
        if vote["speech_s"] > 0:
            is_after_pause = vote["frame"] - state[_LAST_FRAME] >= _PAUSE_FRAMES
            if stretch[_ROWS] and (is_after_pause or vote["frame"] - state[_FIRST_FRAME] >= _STRETCH_FRAMES):
                _close_stretch(table, state)
                state[_LAST_BIN] *= not is_after_pause
            if not stretch[_ROWS]:
                state[_FIRST_FRAME] = vote["frame"]
            state[_LAST_FRAME] = vote["frame"]
            stretch[_ROWS] += 1
            stretch[_SPEECH_S] += vote["speech_s"]
            stretch[_POWER] += vote["power"]
            stretch[_NEARNESS] += vote["near"]
        else:
            state[_OTHER_ROWS] += 1
        for label in range(probabilities.shape[1]):
            stretch[_SUMS + label] += vote["weight"] * probabilities[row, label]


@brief_kernel
def _sum_bins(table: Doubles, first: int, total: Doubles) -> None:
    for place in range(first, _BINS):
        for column in range(len(total)):
            total[column] += table[place, column]


def _own_total(table: Doubles, state: Doubles, min_speech_s: float) -> list[float]:
    table, total = table.copy(), np.zeros(table.shape[1])
    _close_stretch(table, state.copy())
    own = _own_presence(table[:_BINS, _SPEECH_S].copy(), min_speech_s)
    _sum_bins(table, max(0, own - round(_UNDER_OWN_DB / _BIN_DB)), total)
    sums: list[float] = total.tolist()
    return sums


class RecordingEvidence:
    """What one head's votes on the channel's own voice add up to, in constant memory."""

    def __init__(self, head: Head) -> None:
        self.head = head
        self._table, self._state = np.zeros((_BINS + 1, _SUMS + len(head.labels))), np.zeros(_OTHER_ROWS + 1)
        self._total: list[float] = []
        self.is_clear = False

    def add(self, frames: Frames) -> None:
        if len(frames.logits):
            _add(self._table, self._state, *cast_votes(frames, self.head))
            self._total, self.is_clear = [], self.is_clear or has_clear_speech(frames, self.head)

    def _own(self) -> list[float]:
        self._total = self._total or _own_total(self._table, self._state, self.head.stopping.min_speech_s)
        return self._total

    @property
    def speech_s(self) -> float:
        return self._own()[_SPEECH_S]

    def scores(self) -> list[float]:
        return calibrate(self._own()[_SUMS:], self.head, float(self._state[_OTHER_ROWS]))


@kernel
def is_in_range(power: Floats, nearness: Floats, speech_s: Floats) -> NDArray[np.bool_]:
    """Which moments of a whole recording's speech a timeline keeps."""
    places, by_place_s = np.empty(len(power), np.intp), np.zeros(_BINS)
    for row in range(len(power)):
        places[row] = _presence(float(power[row]), float(nearness[row]))
        by_place_s[places[row]] += speech_s[row]
    return places >= _own_presence(by_place_s, _LEAST_OWN_S) - _UNDER_OWN_IN_TIMELINE_DB / _BIN_DB


class QuietPhraseFilter:
    """Holds phrases back for some minutes, to learn the channel's own level, and then drops those far under it."""

    def __init__(self, head: Head) -> None:
        self._min_speech_s, self._speech_s = head.stopping.min_speech_s, np.zeros(_BINS)
        self._held: deque[tuple[Phrase, int]] = deque()

    def add(self, phrases: list[Phrase]) -> list[Phrase]:
        passed = []
        for phrase in phrases:
            presence = _presence(phrase.power, phrase.near)
            self._speech_s[presence] += phrase.speech_s
            if self._held and (phrase.end_s - self._held[-1][0].end_s) / HOP_S < _PAUSE_FRAMES:
                presence = max(presence, self._held[-1][1])  # Words end softly.
            self._held.append((phrase, presence))
            passed += self.release(phrase.start_s - _LOOK_AHEAD_S)
        return passed

    def release(self, until_s: float) -> list[Phrase]:
        due = []
        while self._held and self._held[0][0].start_s < until_s:
            due.append(self._held.popleft())
        least = _own_presence(self._speech_s, self._min_speech_s) - _UNDER_OWN_IN_TIMELINE_DB / _BIN_DB if due else 0
        return [phrase for phrase, presence in due if presence >= least]


@brief_kernel
def _is_own(votes: Votes, min_speech_s: float, under_db: float) -> NDArray[np.bool_]:
    table, state = np.zeros((_BINS + 1, _SUMS)), np.zeros(_OTHER_ROWS + 1)
    places, no_labels, first = np.empty(len(votes), np.intp), np.empty((1, 0)), 0
    for row in range(len(votes)):
        if votes[row]["speech_s"] > 0 and table[_BINS, _ROWS]:
            frame = votes[row]["frame"]
            if frame - state[_LAST_FRAME] >= _PAUSE_FRAMES or frame - state[_FIRST_FRAME] >= _STRETCH_FRAMES:
                _close_stretch(table, state)
                places[first:row], first = state[_LAST_BIN], row
                state[_LAST_BIN] *= frame - state[_LAST_FRAME] < _PAUSE_FRAMES
        _add(table, state, votes[row : row + 1], no_labels)
    _close_stretch(table, state)
    places[first:] = state[_LAST_BIN]
    return places >= _own_presence(table[:_BINS, _SPEECH_S].copy(), min_speech_s) - round(under_db / _BIN_DB)


def is_own_voice(frames: Frames, *, with_quieter_party: bool) -> NDArray[np.bool_]:
    """For each kept row: False in a stretch of speech far under the channel's own, and in the pause after one."""
    under_db = _UNDER_OWN_IN_TIMELINE_DB if with_quieter_party else _UNDER_OWN_DB
    return _is_own(cast_votes(frames, frames.head)[0], frames.head.stopping.min_speech_s, under_db)

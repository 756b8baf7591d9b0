"""Score live changes of speaker."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtmeta import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.tasks.changes import SpeakerChangeDetector
from rtmeta.tasks.voices import VoiceSpace
from tools.speakers.conversations import INTERJECTION_HOPS, Conversation

_IN_TIME_S, _PASS_WAIT_S, _NEAR_S = 2.0, 0.18, 1.5


class ChangeFigures(NamedTuple):
    one_gender: float
    """The share of changes between longer turns that are reported within 2 s, among speakers of one gender."""
    mixed: float
    false_in_five_minutes: float


def _changes(turns: Sequence[tuple[int, int, int]]) -> list[tuple[float, float]]:
    """When each begins, and when it ends, which is later if the turns overlap."""
    pairs = (pair for pair in pairwise(turns) if pair[0][0] != pair[1][0])
    return [(at * HOP_S, max(at, earlier_at + hops) * HOP_S) for (_, earlier_at, hops), (_, at, _) in pairs]


def _events(frames: Frames, space: VoiceSpace, stops_s: Sequence[float]) -> Iterator[tuple[float, float]]:
    """Each one's time, and the first of the stops by which it had been given."""
    detector = SpeakerChangeDetector(space, frames.spec)
    for (first, last), stop_s in zip(pairwise(int(s / frames.hop_s) for s in [0, *stops_s]), stops_s, strict=True):
        yield from ((time_s, stop_s) for time_s in detector.add(frames[first:last]))


def score_changes(conversations: Sequence[Conversation], heard: Sequence[Frames], space: VoiceSpace) -> ChangeFigures:
    """A true change accounts for one event."""
    noticed, false = {True: [], False: []}, 0
    for conversation, frames in zip(conversations, heard, strict=True):
        true = _changes(conversation.turns)
        wanted_s = [start_s for start_s, _ in _changes([t for t in conversation.turns if t[2] > INTERJECTION_HOPS])]
        deadlines_s = [time_s + _IN_TIME_S - _PASS_WAIT_S for time_s in wanted_s]
        events = list(_events(frames, space, sorted([*wanted_s, *deadlines_s, len(frames) * frames.hop_s + 1])))
        for time_s, deadline_s in zip(wanted_s, deadlines_s, strict=True):
            is_noticed = any(time_s < now_s <= deadline_s and at_s > time_s - 1 for at_s, now_s in events)
            noticed[conversation.is_one_gender].append(is_noticed)
        for at_s, _ in events:
            if near := [span for span in true if span[0] - _NEAR_S < at_s < span[1] + _NEAR_S]:
                true.remove(min(near, key=lambda span: abs(span[0] - at_s)))
            false += not near
    total_s = sum(len(conversation.samples) for conversation in conversations) / RATE_HZ
    return ChangeFigures(*(float(np.mean(noticed[kind] or np.nan)) for kind in (True, False)), 300 * false / total_s)

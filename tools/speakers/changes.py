"""Score live changes of speaker on assembled conversations."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtmeta.core.grid import HOP_S
from rtmeta.core.resample import RATE_HZ
from rtmeta.tasks.changes import SpeakerChangeDetector
from rtmeta.tasks.voices import VoiceSpace
from tools.speakers.conversations import INTERJECTION_HOPS
from tools.speakers.trials import Trial

_IN_TIME_S, _EARLY_S = 2.0, 1.5


class ChangeFigures(NamedTuple):
    one_gender: float
    """The share of changes between longer turns that are reported within 2 s, among speakers of one gender."""
    mixed: float
    false_in_five_minutes: float


def score_changes(trials: Sequence[Trial], space: VoiceSpace) -> ChangeFigures:
    noticed, false, total_s = {True: [], False: []}, 0, 0.0
    for trial in trials:
        detector, conversation = SpeakerChangeDetector(space.projection, space.changes), trial.conversation
        # Rows go in up to each true change and to its deadline, which is all that need be known of when events come.
        turns = [turn for turn in conversation.turns if turn[2] > INTERJECTION_HOPS]
        wanted_s = [later[1] * HOP_S for earlier, later in pairwise(turns) if earlier[0] != later[0]]
        true_s = [later[1] * HOP_S for earlier, later in pairwise(conversation.turns) if earlier[0] != later[0]]
        length_s, events, row = len(conversation.samples) / RATE_HZ, [], 0
        for now_s in sorted([*true_s, *(time_s + _IN_TIME_S - 0.15 for time_s in wanted_s), length_s]):  # less a pass
            row, last = int(now_s / trial.frames.hop_s), row
            events += [(time_s, now_s) for time_s in detector.add(trial.frames[last:row])]
        for time_s in wanted_s:
            is_noticed = any(time_s < now_s < time_s + _IN_TIME_S and at_s > time_s - 1 for at_s, now_s in events)
            noticed[conversation.is_one_gender].append(is_noticed)
        false += sum(not any(abs(at_s - time_s) < _EARLY_S for time_s in true_s) for at_s, _ in events)
        total_s += length_s
    return ChangeFigures(float(np.mean(noticed[True])), float(np.mean(noticed[False])), 300 * false / total_s)

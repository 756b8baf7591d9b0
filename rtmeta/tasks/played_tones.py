"""Keys, tones and beeps in the prompt, whose echoes are not the other side's."""

from collections import deque
from dataclasses import replace

import numpy as np

from rtmeta.core.compiled import Floats
from rtmeta.core.echo import MAX_DELAY_S
from rtmeta.core.event import Event
from rtmeta.tasks.tones import ToneDetector

_SLACK_S, _MOST_KEPT = 0.06, 64


class PlayedTones:
    """Each one that is played accounts for one of its kind that is heard within an echo's delay."""

    def __init__(self, start_s: float) -> None:
        self._detector, self._start_s = ToneDetector(), start_s
        self._played: deque[Event] = deque(maxlen=_MOST_KEPT)

    def hear(self, played: Floats) -> None:
        # As after speech, a beep is held back least, and so is known before its echo is.
        for event in self._detector.process(np.require(played, requirements=["C", "W"]), after_speech=True):
            self._played.append(replace(event, time_s=self._start_s + event.time_s))

    def explains(self, heard: Event, lateness_s: float) -> bool:
        """`lateness_s` is how much later than it seems the prompt may have played."""
        for played in self._played:
            is_in_time = -_SLACK_S <= heard.time_s - played.time_s <= MAX_DELAY_S + lateness_s + _SLACK_S
            if is_in_time and (played.type, played.value) == (heard.type, heard.value):
                self._played.remove(played)
                return True
        return False

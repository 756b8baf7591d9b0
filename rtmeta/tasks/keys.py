"""One event for a press that comes both in the audio and from the platform."""

from collections import deque

from rtmeta.core.dtmf import KEYS
from rtmeta.core.errors import OptionError
from rtmeta.core.event import Event

_SAME_PRESS_S = 3.0  # Some platforms tell of a key only when it is let go.
_MAX_UNPAIRED = 64


def key_event(key: str, time_s: float) -> Event:
    if not isinstance(key, str) or len(key) != 1 or key.upper() not in KEYS:
        raise OptionError("a key is one character: 0 to 9, *, # or A to D")  # What was given may be a PIN.
    return Event("dtmf", round(time_s, 3), key.upper())


class KeyMerger:
    """Pairs each press with the earliest unpaired one of that key from the other source."""

    def __init__(self) -> None:
        self._unpaired: deque[tuple[Event, bool]] = deque(maxlen=_MAX_UNPAIRED)

    def is_new(self, press: Event, *, is_in_band: bool) -> bool:
        unpaired = self._unpaired
        while unpaired and press.time_s - unpaired[0][0].time_s > _SAME_PRESS_S:
            unpaired.popleft()
        for index, (earlier, was_in_band) in enumerate(unpaired):
            if earlier.value == press.value and was_in_band != is_in_band:
                del unpaired[index]
                return False
        unpaired.append((press, is_in_band))
        return True

"""Keys, call-progress tones and beeps, from 8 kHz audio in pieces of any size. It needs no model."""

import numpy as np

from rtmeta.core.bursts import BURST_COLUMNS, BURST_STATE_SIZE, HISTORY_FRAMES, Burst, follow_bursts, open_burst_start
from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.dtmf import KEY_STATE_SIZE, KEYS, NO_KEY, follow_keys
from rtmeta.core.event import Event
from rtmeta.core.grid import FRAME_SAMPLES, HOP_SAMPLES, count_frames
from rtmeta.core.peaks import PEAK_COLUMNS, find_peaks
from rtmeta.tasks.progress import CallProgress, frame_time_s

_BLOCK_SAMPLES = 64 * HOP_SAMPLES
_TAIL_SAMPLES = FRAME_SAMPLES + 8 * HOP_SAMPLES
# A finding is the frame at which it was made, a key or `NO_KEY`, and then the key's first frame or a `Burst`.
_MAX_FINDINGS, _FINDING_COLUMNS = 32, 2 + BURST_COLUMNS


@brief_kernel
def _scan(samples: Floats, heard: int, overlap: Floats, peaks: Floats, state: Doubles, findings: Doubles) -> int:
    """`heard` samples came before these, and `overlap` ends with the last of them. Returns the count of findings."""
    first_frame = count_frames(heard + 1)
    kept = heard + 1 - first_frame * HOP_SAMPLES
    signal = np.empty(kept + len(samples), np.float32)
    for index in range(kept):
        signal[index] = overlap[index]
    for index in range(len(samples)):
        signal[np.uint64(kept + index)] = samples[index]
    count, found = count_frames(len(signal)), 0
    for index in range(len(signal) - count * HOP_SAMPLES):
        overlap[index] = signal[np.uint64(count * HOP_SAMPLES + index)]
    rows, key_state, burst_state = find_peaks(signal, count), state[:KEY_STATE_SIZE], state[KEY_STATE_SIZE:]
    for frame in range(first_frame, first_frame + count):
        for column in range(PEAK_COLUMNS):
            peaks[frame % HISTORY_FRAMES, column] = rows[frame - first_frame, column]
        key, start = follow_keys(peaks, frame, key_state)
        if key != NO_KEY:
            findings[found, 0], findings[found, 1], findings[found, 2] = frame, key, start
            found += 1
        if follow_bursts(peaks, frame, burst_state, findings[found, 2:]):
            findings[found, 0], findings[found, 1] = frame, NO_KEY
            found += 1
    return found


class ToneDetector:
    """Gives `dtmf`, `tone` and `beep` events.

    >>> time_s = np.arange(800, dtype=np.float32) / 8000
    >>> five = (np.sin(2 * np.pi * 770 * time_s) + np.sin(2 * np.pi * 1336 * time_s)) / 10
    >>> [event.value for event in ToneDetector().process(five)]
    ['5']
    """

    def __init__(self) -> None:
        self._heard = 0
        self._overlap = np.zeros(FRAME_SAMPLES + 1, np.float32)
        self._peaks = np.zeros((HISTORY_FRAMES, PEAK_COLUMNS), np.float32)
        self._state = np.zeros(KEY_STATE_SIZE + BURST_STATE_SIZE)
        self._findings = np.empty((_MAX_FINDINGS, _FINDING_COLUMNS))
        self._progress = CallProgress()

    @property
    def ringing_until_s(self) -> float:
        return self._progress.ringing_until_s

    @property
    def sounding_since_s(self) -> float | None:
        """Where a tone began that is not yet named."""
        start = self._progress.held_start_frame or open_burst_start(self._state[KEY_STATE_SIZE:])
        return None if start is None else frame_time_s(start)

    def process(self, samples: Floats, *, after_speech: bool = False) -> list[Event]:
        """Hear contiguous float32 samples. After speech, a burst that could also be a line's tone is a beep."""
        if len(samples) > _BLOCK_SAMPLES:
            blocks = (samples[start : start + _BLOCK_SAMPLES] for start in range(0, len(samples), _BLOCK_SAMPLES))
            return [event for block in blocks for event in self.process(block, after_speech=after_speech)]
        found = _scan(samples, self._heard, self._overlap, self._peaks, self._state, self._findings)
        self._heard += len(samples)
        events, progress = list[Event](), self._progress
        for frame, key, *finding in self._findings[:found].tolist() if found else ():
            if frame >= progress.due_frame:
                events += progress.release()
            if key == NO_KEY:
                events += progress.add(Burst(*finding), after_speech)
            else:
                events.append(Event("dtmf", frame_time_s(finding[0]), KEYS[int(key)]))
        if self._heard >= progress.due_frame * HOP_SAMPLES + FRAME_SAMPLES:
            events += progress.release()
        return events

    def finish(self, *, after_speech: bool = False) -> list[Event]:
        """End the audio, and with it a beep that is sounding or held back."""
        return self.process(np.zeros(_TAIL_SAMPLES, np.float32), after_speech=after_speech) + self._progress.release()

"""Music, noise or silence: what a timeline holds where nobody speaks."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.sampling import Marks
from rtmeta.tasks.segments import Sound

_SOUNDS: tuple[Sound, ...] = ("silence", "noise", "music")
_STEP_FRAMES = 51
_SILENCE_POWER = 10 ** (-50 / 10)
_MIN_AUDIBLE_SHARE, _MIN_MUSIC_SHARE = 0.3, 0.15
_CHANGE_STEPS = 3  # A new sound must last this long.
_END_FRAME, _ROWS, _AUDIBLE, _HEARD, _MUSIC = range(5)


@brief_kernel
def _name_steps(marks: Marks, logits: Floats, first_count: int, column: int, tally: Doubles) -> NDArray[np.intp]:
    """The sound of each step that these rows complete, as its place in `_SOUNDS`."""
    steps, count = np.empty(len(marks), np.intp), 0
    for row in range(len(marks)):
        mark = marks[row]
        if mark["frame"] >= tally[_END_FRAME]:
            is_music = tally[_MUSIC] > max(tally[_HEARD] / 2, tally[_ROWS] * _MIN_MUSIC_SHARE)
            steps[count], count = 2 if is_music else int(tally[_AUDIBLE] > tally[_ROWS] * _MIN_AUDIBLE_SHARE), count + 1
            tally[_END_FRAME] += _STEP_FRAMES
            tally[_ROWS] = tally[_AUDIBLE] = tally[_HEARD] = tally[_MUSIC] = 0
        tally[_ROWS] += 1
        tally[_AUDIBLE] += mark["power"] > _SILENCE_POWER
        if mark["is_fit"] and column >= 0:
            tally[_HEARD] += 1
            tally[_MUSIC] += logits[mark["kept_count"] - first_count, column] > 0
    return steps[:count]


class SoundFinder:
    """Names each half second, and keeps the runs of them until they are asked for."""

    def __init__(self) -> None:
        self._tally = np.array([_STEP_FRAMES, 0, 0, 0, 0], float)
        self._runs: list[list[int]] = []  # of a sound, its first step and the one after its last
        self._steps = 0

    def add(self, frames: Frames) -> None:
        head, runs = frames.spec.find("music", "probability"), self._runs
        column = head.column if head else -1
        for sound in _name_steps(frames.marks, frames.logits, frames.first_count, column, self._tally).tolist():
            self._steps += 1
            if runs and runs[-1][0] == sound:
                runs[-1][2] = self._steps
            else:
                runs.append([sound, self._steps - 1, self._steps])

    def take(self, start_s: float, end_s: float) -> Iterator[tuple[float, Sound]]:
        """The end and the sound of each stretch between these times. All before `end_s` is then forgotten."""
        step_s = _STEP_FRAMES * HOP_S
        # A step that lies partly outside may hold speech.
        first, last = int(np.ceil(start_s / step_s - 1e-6)), int(end_s / step_s + 1e-6)
        begun = self._runs[: bisect_right(self._runs, last, key=itemgetter(1))]
        runs = [(sound, max(start, first), min(end, last)) for sound, start, end in begun]
        runs = [run for run in runs if run[1] < run[2]]
        around = [sound for sound, _, end in begun if end >= first]
        self.skip(end_s)
        lasting = [run for run in runs if run[2] - run[1] >= _CHANGE_STEPS]
        if not lasting:
            steps = [sound for sound, start, end in runs for _ in range(start, end)]
            is_audible = self._tally[_AUDIBLE] > self._tally[_ROWS] * _MIN_AUDIBLE_SHARE
            yield (
                end_s,
                _SOUNDS[max(range(len(_SOUNDS)), key=steps.count) if steps else min(around, default=int(is_audible))],
            )
            return
        for (sound, _, end), (next_sound, next_start, _) in pairwise(lasting):
            if sound != next_sound:
                yield (end + next_start) / 2 * step_s, _SOUNDS[sound]
        yield end_s, _SOUNDS[lasting[-1][0]]

    def skip(self, end_s: float) -> None:
        """Forget all before `end_s`."""
        del self._runs[: bisect_right(self._runs, end_s, key=lambda run: run[2] * _STEP_FRAMES * HOP_S)]

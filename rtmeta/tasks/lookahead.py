"""Line up the heads that speak of an earlier row, having heard what came after it. Live tasks cannot wait for them."""

import numpy as np

from rtmeta.core.frames import Frames
from rtmeta.core.runner import Runner


class LookAhead:
    """One channel's batches, the last rows of each held back until the rows that they wait for have come."""

    def __init__(self, runner: Runner) -> None:
        self._held = runner.pull()
        # Where rows are thinned out, the next kept one is too far ahead.
        self._heads = [head for head in runner.model.spec.heads if head.delay_rows and not runner.is_thinned]
        self._delay = max((head.delay_rows for head in self._heads), default=0)

    def push(self, batch: Frames) -> Frames:
        frames = Frames.join([self._held, batch]) if len(self._held) else batch
        ready = max(0, len(frames) - self._delay)
        self._align(frames, ready)
        marks = frames.marks[ready:]
        first = max(0, int(marks["kept_count"][0]) - frames.first_count) if len(marks) else 0
        rest = frames.logits[first:], frames.first_count + first, frames.features[first:]
        self._held = Frames(frames.spec, frames.head, marks, *rest)
        return frames[:ready]

    def finish(self) -> Frames:
        self._align(self._held, len(self._held))
        return self._held

    def _align(self, frames: Frames, count: int) -> None:
        """In the first `count` rows. Over a gap the next kept row may be any time later, so there nothing moves."""
        kept, is_kept = frames.marks["kept_count"] - frames.first_count, frames.is_kept
        for head in self._heads:
            delay, shown = head.delay_rows, frames.spec.find(head.name, head.kind) or head
            is_unbroken = is_kept[:-delay] & (kept[delay:] - kept[:-delay] == delay)
            rows = kept[np.flatnonzero(is_unbroken[:count])]
            frames.logits[rows, shown.columns] = frames.logits[rows + delay, head.columns]

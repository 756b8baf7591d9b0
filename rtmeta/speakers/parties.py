"""Split a recording by who speaks, so that each party to a call is recognised apart from the others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.engine import default_engine
from rtmeta.speakers.windows import WINDOW_S, Window, joined, pieces
from rtmeta.tasks.turns import Diarizer

Span = tuple[float, float]
_LEAST_PARTY_S = 1.0


class Party(NamedTuple):
    """One voice on one channel of one piece of a recording."""

    channel: int
    spans: list[Span]
    """When it speaks: starts and ends, in seconds."""
    windows: list[Window]
    """Its turns end to end, cut for a recogniser. Each starts where its first sample was in the recording."""

    def spans_of(self, window: Window) -> list[Span]:
        found, left_s = [], len(window.samples) / RATE_HZ
        for start_s, end_s in self.spans:
            start_s = max(start_s, window.start_s)
            if (length_s := min(end_s - start_s, left_s)) > 0.02:
                found.append((start_s, start_s + length_s))
                left_s -= length_s
        return found


def party_of(samples: Floats, spans: Sequence[Span], channel: int, from_s: float = 0) -> Party | None:
    """None if it says too little to recognise. `samples` begin at `from_s`, and the spans count from there."""
    turns = [samples[round(start_s * RATE_HZ) : round(end_s * RATE_HZ)] for start_s, end_s in spans]
    ends = np.cumsum([len(turn) for turn in turns])
    if ends[-1] < _LEAST_PARTY_S * RATE_HZ:
        return None
    found, first = [], 0
    for part in np.array_split(np.concatenate(turns, dtype=np.float32), max(1, round(ends[-1] / RATE_HZ / WINDOW_S))):
        turn = int(np.searchsorted(ends, first, "right"))
        start_s = from_s + spans[turn][0] + int(first - ends[turn] + len(turns[turn])) / RATE_HZ
        found.append(Window(channel, round(start_s, 2), part))
        first += len(part)
    return Party(channel, [(from_s + start_s, from_s + end_s) for start_s, end_s in spans], found)


def diarized(piece: Sequence[Window]) -> list[Party]:
    """The parties in one channel's windows."""
    samples, diarizer = joined(piece), Diarizer(default_engine().runner(RATE_HZ))
    diarizer.hear(samples)
    spans: dict[int, list[Span]] = {}
    for start_s, end_s, speaker, _ in diarizer.turns().stretches:
        spans.setdefault(speaker, []).append((start_s, end_s))
    return list(filter(None, (party_of(samples, each, piece[0].channel, piece[0].start_s) for each in spans.values())))


def _whole(piece: list[Window]) -> list[Party]:
    heard = [window for window in piece if window.samples.any()]  # Digital silence is nobody's.
    if not heard:
        return []
    return [Party(heard[0].channel, [(heard[0].start_s, heard[-1].start_s + len(heard[-1].samples) / RATE_HZ)], heard)]


def parties(recording: Recording) -> Iterator[Party]:
    """A single window is one party, and so is sound too damaged to find turns in."""
    for channels in pieces(recording):
        for piece in channels:
            yield from (len(piece) > 1 and diarized(piece)) or _whole(piece)

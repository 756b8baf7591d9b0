"""Cut each channel of a recording into windows of 8 kHz audio, in constant memory."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.errors import AudioError
from rtmeta.core.frames import Frames
from rtmeta.core.resample import RATE_HZ, Resampler
from rtmeta.speakers.features import MIN_SAMPLES
from rtmeta.tasks.levels import is_own_voice

WINDOW_S = 4
_WINDOW = WINDOW_S * RATE_HZ
_LONGEST = _WINDOW * 3 // 2  # The last window takes a short remainder with it.
_PIECE_WINDOWS = 300 // WINDOW_S  # Most calls are one piece, and no recording takes more memory than one.
_ONSET_ROWS = 3  # A word begins a little before it is known for speech.
_LARGEST_ENERGY = 1e25
_USUAL_LEVEL = 0.1
# A mean with a smaller share of the power is the sound's own, and removing it would put an offset in the pauses.
_NEGLIGIBLE_OFFSET = 3e-4


class Window(NamedTuple):
    channel: int
    start_s: float
    samples: Floats


@kernel
def _remove_offset(samples: Floats, out: Floats) -> float:
    """Returns the energy."""
    total = energy = np.float32(0)
    for index in range(len(samples)):
        total += samples[index] - samples[0]  # A constant must come out as exact silence.
        energy += samples[index] * samples[index]
    mean = samples[0] + total / np.float32(len(samples))
    if mean * mean * len(samples) < _NEGLIGIBLE_OFFSET * energy:
        mean = np.float32(0)
    for index in range(len(samples)):
        out[index] = samples[index] - mean
    return float(energy)


def _window(channel: int, start: int, samples: Floats) -> Window:
    centred = np.empty(len(samples), np.float32)
    energy = _remove_offset(np.ascontiguousarray(samples), centred)
    if math.isnan(energy) or energy > _LARGEST_ENERGY:
        raise AudioError("the audio holds NaN, infinite or absurdly large samples")
    # Over full scale, as floats scaled like integers are, the SNR's histogram would overflow.
    if energy > len(samples):
        centred *= np.float32(_USUAL_LEVEL / math.sqrt(energy / len(samples)))
    return Window(channel, start / RATE_HZ, centred)


def windows(recording: Recording) -> Iterator[Window]:
    """In order of time, then of channel. Channels are never mixed."""
    rate, channels = recording.sample_rate, range(recording.channels)
    resamplers = [Resampler(rate) for _ in channels] if rate != RATE_HZ else []
    waiting: list[Floats] = []
    start = 0
    for block in recording.blocks:
        fresh = [resamplers[c].process(block[:, c]) if resamplers else block[:, c] for c in channels]
        waiting = [np.concatenate(pair) for pair in zip(waiting, fresh, strict=True)] if waiting else fresh
        while len(waiting[0]) > _LONGEST:
            for channel in channels:
                yield _window(channel, start, waiting[channel][:_WINDOW])
            waiting, start = [samples[_WINDOW:] for samples in waiting], start + _WINDOW
    if not waiting or len(waiting[0]) < MIN_SAMPLES:
        raise AudioError(f"too short to measure: under {MIN_SAMPLES / RATE_HZ:.1f} s")
    for channel in channels:
        yield _window(channel, start, waiting[channel])


def pieces(recording: Recording) -> Iterator[list[list[Window]]]:
    """Five minutes at a time, as the windows of each channel."""
    remaining, channels = windows(recording), recording.channels
    while piece := list(islice(remaining, _PIECE_WINDOWS * channels)):
        yield [piece[channel::channels] for channel in range(channels)]


def joined(piece: Sequence[Window]) -> Floats:
    return piece[0].samples if len(piece) == 1 else np.concatenate([window.samples for window in piece])


def own_voice(piece: list[Window], frames: Frames, *, with_quieter_party: bool) -> list[Window]:
    """One channel's windows, silent where their `frames` hold a voice far under the channel's own."""
    if (is_own := is_own_voice(frames, with_quieter_party=with_quieter_party)).all():
        return piece
    by_row = is_own[np.maximum(0, frames.marks["kept_count"] - frames.first_count)]
    by_row[:-_ONSET_ROWS] |= by_row[_ONSET_ROWS:]
    samples, gains = joined(piece), np.repeat(by_row, round(frames.hop_s * RATE_HZ))
    samples = samples * np.pad(gains, (0, len(samples) - len(gains)), "edge")
    parts = np.split(samples, np.arange(1, len(piece)) * _WINDOW)
    return [window._replace(samples=part) for window, part in zip(piece, parts, strict=True)]

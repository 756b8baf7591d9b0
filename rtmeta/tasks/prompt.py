"""What is played to the caller, kept on the clock of what is heard."""

import numpy as np

from rtmeta.audio.mislabelling import check_level
from rtmeta.core.compiled import Doubles, Floats, brief_kernel
from rtmeta.core.echo import MAX_LATENESS_S, ROW_S, EchoDetector
from rtmeta.core.errors import AudioError
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S, PAIR_HOPS
from rtmeta.core.pcm import bytes_per_sample, decode
from rtmeta.core.resample import RATE_HZ, Resampler, checked_rate
from rtmeta.core.sampling import Marks
from rtmeta.tasks.played_tones import PlayedTones

MAX_AHEAD_S = 600
_MAX_AHEAD, _MAX_LATENESS = MAX_AHEAD_S * RATE_HZ, MAX_LATENESS_S * RATE_HZ
_MAX_SHARE, _ONSET_RISE, _LOUDEST = 0.5, 3, 1e9
_SHARES_KEPT = 3  # The model's rows lag the detector's.
_NOTHING = np.empty(0, np.float32)


@brief_kernel
def _mute(marks: Marks, hops: int, shares: Floats, first_frame: float, measured_power: Doubles) -> int:
    """`shares` are the echo's in each 30 ms from `first_frame` on."""
    count, last = 0, len(shares) - 1
    for row in range(len(marks)):
        mark, place = marks[row], (marks[row]["frame"] - first_frame) / PAIR_HOPS
        if place < 0:
            continue
        share = shares[min(int(place), last)]
        if hops > 1:  # The row sees into the next 30 ms.
            share = max(share, shares[min(int(place) + 1, last)])
        elif place % 1 * PAIR_HOPS < 1:
            measured_power[0] = mark["power"]
        elif share > 0 and mark["power"] > _ONSET_RISE * measured_power[0]:  # It began after the share was measured.
            share = 1
        if share >= _MAX_SHARE:
            count += mark["is_kept"]
            mark["is_kept"] = mark["is_fit"] = False
    return count


class Prompt:
    """Each piece plays when the one before it ends or, after a gap, when it is pushed.

    A short gap cannot be told from a late packet, so it is closed up, and the detector is told how long it was.
    `waiting` is how many samples have been heard and not yet given to `hear`, and `heard` how many it never gets.
    """

    def __init__(self, sample_rate: int, heard: int, *, with_tones: bool = False) -> None:
        self._detector = EchoDetector()
        self._tones = PlayedTones(heard / sample_rate) if with_tones else None
        self._heard_resampler = None if sample_rate == RATE_HZ else Resampler(sample_rate)
        self._scale = RATE_HZ / sample_rate  # The counts below are of 8 kHz samples.
        self._shares: Floats = _NOTHING
        self._shares_from_s = heard / sample_rate
        self._measured_power = np.zeros(1)
        self._format = "", 0
        self._resampler: Resampler | None = None
        self._samples_per_byte = 0.0
        self._bytes = bytearray()  # Decoded at `hear`, so that a push only copies.
        self._queue: Floats = _NOTHING
        self._owed = 0  # How much less the detector has had of the prompt than of what is heard.
        self._ahead = self._lateness = 0.0  # `_ahead` counts from the last `hear` to the end of the prompt.
        self._is_idle = True

    def push(self, data: bytes | memoryview, encoding: str, sample_rate: int, waiting: int) -> None:
        if (encoding, sample_rate) != self._format:
            self._change_format(encoding, sample_rate)
        lateness = waiting * self._scale - self._ahead
        if self._is_idle or lateness > _MAX_LATENESS:
            self.start(waiting)
        elif lateness > self._lateness:
            self._lateness = lateness
        if (ahead := self._ahead + len(data) * self._samples_per_byte) > _MAX_AHEAD:
            raise AudioError(f"the prompt is more than {MAX_AHEAD_S} s ahead of the audio that is heard")
        self._ahead = ahead
        self._bytes += data
        if encoding == "f32le":  # The others cannot hold what must be refused.
            self._decode()

    def start(self, waiting: int) -> None:
        """The next piece plays from now, even if it is pushed a little later."""
        if waiting * self._scale - self._ahead > _MAX_LATENESS * (not self._is_idle):
            self._fill_to(waiting * self._scale)
            self._lateness = 0.0
        self._is_idle = False

    def clear(self, waiting: int) -> None:
        self._decode()
        self._queue = self._queue[: self._owed + round(waiting * self._scale)]
        self._ahead, self._is_idle = len(self._queue) - self._owed, True

    def is_ahead(self, waiting: int) -> bool:
        return self._ahead > waiting * self._scale

    def hear(self, samples: Floats) -> None:
        heard = self._heard_resampler.process(samples) if self._heard_resampler else samples
        self._decode()
        if len(heard) - self._ahead > _MAX_LATENESS * (not self._is_idle):
            self._fill_to(len(heard))
            self._is_idle = True
        due = self._owed + len(heard)
        played, self._queue = self._queue[:due], self._queue[due:]
        self._owed, self._ahead = due - len(played), self._ahead - len(heard)
        self._shares = np.concatenate((self._shares, self._detector.process(played, heard, self._lateness / RATE_HZ)))
        if self._tones:
            self._tones.hear(played)

    def explains(self, tone: Event) -> bool:
        """Whether a key, tone or beep in what has been heard is the echo of one that was played."""
        return self._tones is not None and self._tones.explains(tone, self._lateness / RATE_HZ)

    def skip(self, samples: Floats) -> None:
        """As `hear`, for samples that no runner gets, and so none refuses."""
        self.hear(np.fmin(np.fmax(samples, -_LOUDEST), _LOUDEST))
        self._drop_old_shares()

    def mute_echo(self, frames: Frames, start_s: float) -> int:
        """In place, in the latest frames of a clock that began at `start_s`. Returns how many kept rows that was."""
        count, first_frame = 0, (self._shares_from_s - start_s) / HOP_S - 1e-6
        if len(frames.logits) and len(self._shares):
            count = _mute(frames.marks, frames.spec.hops, self._shares, first_frame, self._measured_power)
        self._drop_old_shares()
        return count

    def _drop_old_shares(self) -> None:
        done = max(0, len(self._shares) - _SHARES_KEPT)
        self._shares, self._shares_from_s = self._shares[done:], self._shares_from_s + done * ROW_S

    def _change_format(self, encoding: str, sample_rate: int) -> None:
        rate, width = checked_rate(sample_rate), bytes_per_sample(encoding)
        self._decode()
        self._bytes.clear()
        if rate != self._format[1]:
            self._resampler = None if rate == RATE_HZ else Resampler(rate)
        self._format, self._samples_per_byte = (encoding, rate), RATE_HZ / rate / width

    def _decode(self) -> None:
        if not self._bytes:
            return
        encoding = self._format[0]
        samples = decode(bytes(self._bytes), encoding)
        del self._bytes[: len(samples) * bytes_per_sample(encoding)]
        try:
            if encoding == "f32le":
                check_level(samples)
            self._enqueue(self._resampler.process(samples) if self._resampler else samples)
        finally:
            self._ahead = len(self._queue) - self._owed

    def _fill_to(self, end: float) -> None:
        self._decode()
        self._enqueue(np.zeros(max(0, round(end - self._ahead)), np.float32))
        self._ahead = len(self._queue) - self._owed

    def _enqueue(self, samples: Floats) -> None:
        self._queue = np.concatenate((self._queue, samples)) if len(self._queue) else samples

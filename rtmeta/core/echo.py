"""How much of what is heard is the echo of what was played.

Nothing is cancelled, so the echo path need not be linear, and the cost is about a hundredth of WebRTC's canceller's.
Each possible delay keeps a gain per band, and the echo is taken to be the most that any of them predicts. Gains start
high, so that the very first word is explained. They fall whenever less is heard than they predict, which soon rules
out the wrong delays. They rise only when the fine structure of the two spectra changes in step, which a caller's own
voice does not bring about.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats, brief_kernel, subroutine
from rtmeta.core.fft import power_spectra, workspace
from rtmeta.core.grid import FRAME_SAMPLES, HOP_S, HOP_SAMPLES
from rtmeta.core.lanes import LANES, load, maximum, store

MAX_DELAY_S = 0.5
MAX_LATENESS_S = 0.25
"""How far the prompt may fall behind what is heard."""

Fingerprints = NDArray[np.uint64]
Counts = NDArray[np.int64]
_f, _u = np.float32, np.uint64

# The prompt has a frame every hop, and what is heard has one every row. Delays are in hops.
_HOPS_PER_ROW = 3
_ROW_SAMPLES = _HOPS_PER_ROW * HOP_SAMPLES
ROW_S = _HOPS_PER_ROW * HOP_S
_ROW_LEAD = _ROW_SAMPLES - FRAME_SAMPLES - 1  # A row's frame starts with it, and the row is known when that ends.
_DELAYS = round(MAX_DELAY_S / HOP_S) + 3
_MAX_LATENESS = round(MAX_LATENESS_S / HOP_S)
_HISTORY = 128
_LONG_PAUSE = 50  # After it, the next prompt may take a slightly different time to come back.

_BAND_EDGES = np.array([6, 10, 14, 18, 22, 27, 32, 38, 44, 51, 59, 68, 77, 87, 98, 109, 120])  # bins: 190 to 3750 Hz
_DE_EMPHASIS = (1 / (0.3 + np.square((_BAND_EDGES[1:] + _BAND_EDGES[:-1]) / 40))).astype(np.float32)
_FIRST_BIN, _BITS = 9, 64  # of a fingerprint
_TINY, _SILENCE = _f(1e-13), _f(1e-9)

# Gains and the like are ratios of powers.
_FIRST_GAIN, _MIN_GAIN, _MARGIN = _f(4), _f(3e-6), _f(2.5)
_DISTORTION = _f(0.01 / LANES)  # An overdriven path puts this share of a frame into each band.
_PEAK_DECAY, _FAINT = _f(0.93), _f(0.02)  # A band this far under its recent peak says little about the gain.
_FALL, _FALL_IF_LIKELY, _RISE = _f(0.93), _f(0.3), _f(0.86)
# A *match* is the share of a fingerprint's bits that agree, less a half. By chance it is 0 ± 0.07.
_WEAK_MATCH, _STRONG_MATCH, _SURE_MATCH = _f(0.12), _f(0.21), _f(0.24)
_RECENT_DECAY, _LASTING_DECAY, _LIKELY_MATCH, _FOUND_MATCH = _f(0.5), _f(0.95), _f(0.02), _f(0.06)

_GAINS = _HISTORY  # The table of bands has a row for each recent frame of the prompt, then for each delay, then these.
_PEAK, _HEARD, _ECHO = range(_GAINS + _DELAYS + _MAX_LATENESS, _GAINS + _DELAYS + _MAX_LATENESS + 3)
_RECENT, _LASTING = range(2)
_FRAMES, _ROWS, _LAST_SOUND, _LATENESS, _DELAY = range(5)


@subroutine
def _describe(power: Floats, bands: Floats) -> None:
    """Sum `power` into `bands`, then turn it into slopes."""
    for band in range(LANES):
        total = load(power, _BAND_EDGES[band]) + _TINY
        for bin_ in range(_BAND_EDGES[band] + 1, _BAND_EDGES[band + 1]):
            total = total + load(power, bin_)
        store(bands, band, total)
    for bin_ in range(_FIRST_BIN, _FIRST_BIN + _BITS):
        store(power, bin_, load(power, bin_) / (load(power, bin_ + 2) + _TINY))


@subroutine
def _fingerprint(slopes: Floats, lane: int, earlier: Floats) -> np.uint64:
    """A bit per bin: has the spectrum's slope there risen since a row earlier? A fixed filter changes none of them."""
    bits = _u(0)
    for bit in range(_BITS):
        slope = slopes[_FIRST_BIN + bit, lane]
        bits |= _u(slope > earlier[bit]) << _u(bit)
        earlier[bit] = slope
    return bits


@subroutine
def _match(a: np.uint64, b: np.uint64) -> np.float32:
    """LLVM makes one instruction of this way to count bits."""
    bits = a ^ b
    bits -= bits >> _u(1) & _u(0x5555555555555555)
    bits = (bits & _u(0x3333333333333333)) + (bits >> _u(2) & _u(0x3333333333333333))
    differing = (bits + (bits >> _u(4)) & _u(0x0F0F0F0F0F0F0F0F)) * _u(0x0101010101010101) >> _u(56)
    return _f(0.5) - _f(differing) / _f(_BITS)


@subroutine
def _ramp(value: np.float32, low: np.float32, high: np.float32) -> np.float32:
    return min(max((value - low) / (high - low), _f(0)), _f(1))


@subroutine
def _doubt_delay(table: Floats, counts: Counts) -> None:
    """The echo is as strong as it was, but may now come at any delay."""
    for delay in range(_DELAYS + _MAX_LATENESS):
        gain = load(table, _GAINS + min(delay, _DELAYS - 1))
        store(
            table, _GAINS + delay, maximum(gain, load(table, _GAINS + counts[_DELAY])) if counts[_DELAY] >= 0 else gain
        )


@subroutine
def _explain(
    fingerprint: np.uint64, table: Floats, fingerprints: Fingerprints, matches: Floats, counts: Counts
) -> float:
    """Learn from the next row, and return the share of its power that is echo."""
    now, heard, faint = counts[_ROWS] * _HOPS_PER_ROW, load(table, _HEARD), load(table, _PEAK) * _FAINT
    echo, best_recent, best_lasting = heard * 0, _f(0), _FOUND_MATCH
    for delay in range(min(now + 1, _DELAYS + counts[_LATENESS])):
        slot = min(now - delay, counts[_FRAMES] - 1) % _HISTORY  # A prompt that is late is taken to go on as it was.
        if not fingerprints[slot]:
            continue
        played, gain = load(table, slot), load(table, _GAINS + delay)
        predicted = played * gain
        echo = maximum(echo, predicted)
        if now - delay >= counts[_FRAMES]:
            continue
        match = _match(fingerprint, fingerprints[slot])
        recent = matches[_RECENT, delay] = match + _RECENT_DECAY * (matches[_RECENT, delay] - match)
        lasting = matches[_LASTING, delay] = match + _LASTING_DECAY * (matches[_LASTING, delay] - match)
        best_recent = max(best_recent, recent)
        if lasting > best_lasting:
            best_lasting, counts[_DELAY] = lasting, delay
        error = (heard - predicted) / (heard + predicted)
        excess = maximum(error, 0)
        fall = _FALL + (_FALL_IF_LIKELY - _FALL) * _ramp(lasting, _f(0), _LIKELY_MATCH)
        gain = gain * ((error - excess) * fall + 1)
        if match > _WEAK_MATCH:
            gain = gain / (excess * played / (played + faint) * -_RISE * _ramp(match, _WEAK_MATCH, _STRONG_MATCH) + 1)
            echo = maximum(echo, played * gain)
        store(table, _GAINS + delay, maximum(gain, _MIN_GAIN))
    store(table, _ECHO, echo * _MARGIN)
    explained = total = _f(0)
    for band in range(LANES):
        explained += min(table[_HEARD, band], table[_ECHO, band]) * _DE_EMPHASIS[band]
        total += table[_HEARD, band] * _DE_EMPHASIS[band]
    return 1.0 if best_recent > _SURE_MATCH else float(explained / total)


@subroutine
def _remember(
    fingerprint: np.uint64, total: np.float32, table: Floats, fingerprints: Fingerprints, counts: Counts
) -> None:
    """Take in the prompt's next frame, whose bands are in the table already. Silence has the fingerprint 0."""
    slot = counts[_FRAMES] % _HISTORY
    fingerprints[slot] = fingerprint | _u(1) if total > _SILENCE else _u(0)
    store(table, slot, load(table, slot) + total * _DISTORTION)
    store(table, _PEAK, maximum(load(table, slot), load(table, _PEAK) * _PEAK_DECAY))
    if total > _SILENCE:
        if counts[_FRAMES] - counts[_LAST_SOUND] > _LONG_PAUSE:
            _doubt_delay(table, counts)
        counts[_LAST_SOUND] = counts[_FRAMES]
    counts[_FRAMES] += 1


@brief_kernel
def _process(
    left_over: tuple[Floats, Floats],
    prompt: Floats,
    heard: Floats,
    lateness: int,
    state: tuple[Floats, Floats, Fingerprints, Floats, Counts],
) -> tuple[Floats, tuple[Floats, Floats]]:
    table, earlier_slopes, fingerprints, matches, counts = state
    if lateness > counts[_LATENESS] + 1:
        _doubt_delay(table, counts)
    counts[_LATENESS] = lateness
    signal = np.empty(len(left_over[0]) + len(prompt) + len(left_over[1]) + len(heard), np.float32)
    filled = 0
    for part in (left_over[0], prompt, left_over[1], heard):
        target = signal[filled:]
        for index in range(len(part)):
            target[index] = part[index]
        filled += len(part)
    split = len(left_over[0]) + len(prompt)
    frames, rows = (split - FRAME_SAMPLES - 1) // HOP_SAMPLES + 1, (len(signal) - split) // _ROW_SAMPLES
    shares, starts = np.empty(rows, np.float32), np.empty(LANES)
    work, power = workspace()
    frame = row = 0
    first_row, lead = counts[_ROWS], counts[_FRAMES] - counts[_ROWS] * _HOPS_PER_ROW
    while row < rows:
        lanes = 0
        while lanes < LANES and row < rows:  # Frames of both kinds share an FFT, in the order of their times.
            if frame < frames and lead + frame <= row * _HOPS_PER_ROW:
                starts[lanes], frame = frame * HOP_SAMPLES, frame + 1
            else:
                starts[lanes], row = split + row * _ROW_SAMPLES + _ROW_LEAD, row + 1
            lanes += 1
        power_spectra(signal, starts[:lanes], True, work, power)
        _describe(power, work)
        for lane in range(lanes):
            is_prompt, total = starts[lane] < split, _f(0)
            slot = counts[_FRAMES] % _HISTORY if is_prompt else _HEARD
            for band in range(LANES):
                table[slot, band] = work[band, lane]
                total += work[band, lane]
            bits = _fingerprint(power, lane, earlier_slopes[counts[_FRAMES] % _HOPS_PER_ROW if is_prompt else -1])
            if is_prompt:
                _remember(bits, total, table, fingerprints, counts)
            else:
                shares[counts[_ROWS] - first_row] = _explain(bits, table, fingerprints, matches, counts)
                counts[_ROWS] += 1
    return shares, (signal[frame * HOP_SAMPLES : split].copy(), signal[split + rows * _ROW_SAMPLES :].copy())


class EchoDetector:
    """Follows two finite 8 kHz signals that begin at the same moment, in pieces of any size."""

    def __init__(self) -> None:
        self._left_over = (np.zeros(1, np.float32), np.zeros(_ROW_LEAD + 1, np.float32))
        self._table = np.zeros((_ECHO + 1, LANES), np.float32)
        self._table[_GAINS:_PEAK] = _FIRST_GAIN
        self._counts = np.array([0, 0, 0, 0, -1], np.int64)
        earlier_slopes = np.zeros((_HOPS_PER_ROW + 1, _BITS), np.float32)
        matches = np.zeros((2, _DELAYS + _MAX_LATENESS), np.float32)
        self._state = self._table, earlier_slopes, np.zeros(_HISTORY, np.uint64), matches, self._counts

    def process(self, prompt: Floats, heard: Floats, lateness_s: float = 0.0) -> Floats:
        """For each 30 ms that `heard` completes, the share of its power that the prompt explains.

        `lateness_s` is how far behind the prompt has come since its last long pause. That may have been a gap in it,
        which makes its echo seem so much later.
        """
        lateness = min(round(lateness_s / HOP_S), _MAX_LATENESS)
        if not (prompt.flags.carray and heard.flags.carray):  # The kernel takes one layout.
            prompt, heard = prompt.copy(), heard.copy()
        shares, self._left_over = _process(self._left_over, prompt, heard, lateness, self._state)
        return shares

    @property
    def delay_s(self) -> float | None:
        """None until an echo has been found."""
        return None if self._counts[_DELAY] < 0 else int(self._counts[_DELAY]) * HOP_S

    @property
    def gain_db(self) -> float | None:
        """The echo's level against the prompt's, in the middle one of the bands. None until an echo has been found."""
        if self.delay_s is None:
            return None
        return 10 * math.log10(np.median(self._table[_GAINS + self._counts[_DELAY]]))

"""Speech-to-noise ratio in the manner of NIST's STNR: read off the histogram of short-time power."""

import numpy as np

from rtmeta.core.compiled import Floats, kernel
from rtmeta.core.grid import HOP_SAMPLES

_SCALE = 16384.0
_LOWEST_DB, _BIN_DB, _BINS = -28.125, 0.25, 500
_SMOOTHING_BINS = 31
_SLOPE_BINS = 3
_GATED_SHARE, _QUIETEST_SHARE, _NOISE_WIDTH_BINS = 0.9, 0.03, 40


@kernel
def _power_histogram(samples: Floats) -> Floats:
    """Of 20 ms windows every 10 ms. Digital silence falls below the lowest bin and is left out."""
    counts, previous = np.zeros(_BINS, np.float32), np.float32(0)
    for hop in range(len(samples) // HOP_SAMPLES):
        start, energy = np.uint64(hop * HOP_SAMPLES), np.float32(0)
        for index in range(HOP_SAMPLES):
            energy += samples[start + np.uint64(index)] * samples[start + np.uint64(index)]
        power = np.float32((energy + previous) * (_SCALE**2 / (2 * HOP_SAMPLES)))
        previous = energy
        if hop and power > 0:
            position = (np.log(power) * (10 / np.log(10)) - _LOWEST_DB) / _BIN_DB
            if position >= 0:
                counts[int(min(position, _BINS - 1))] += 1
    return counts


@kernel
def _moving_sum(values: Floats) -> Floats:
    """Sums of counts stay exact, so level stretches stay level."""
    out, total, half = np.empty_like(values), np.float32(0), _SMOOTHING_BINS // 2
    for index in range(-half, _BINS):
        if index + half < _BINS:
            total += values[index + half]
        if index > half:
            total -= values[index - half - 1]
        if index >= 0:
            out[index] = total
    return out


@kernel
def _next_turn(smooth: Floats, start: int, sign: int, least: float) -> int:
    """The first peak (`sign` 1) or trough (-1) from `start` on that reaches `least`, or -1."""
    for index in range(max(start, _SLOPE_BINS), _BINS - _SLOPE_BINS):
        is_turn = smooth[index] >= least and sign * (smooth[index] - smooth[index - _SLOPE_BINS]) > 0
        for step in range(_SLOPE_BINS):
            is_turn = is_turn and sign * (smooth[index - step] - smooth[index - step - 1]) >= 0
            is_turn = is_turn and sign * (smooth[index + step] - smooth[index + step + 1]) >= 0
        if is_turn:
            return index
    return -1


@kernel
def _under_gate(counts: Floats, peak: int) -> int:
    """Where the pauses were muted, the first peak may be speech. The noise is no louder than the quietest sound."""
    quietest, wanted = 0, _QUIETEST_SHARE * sum(counts)
    while (wanted := wanted - counts[quietest]) > 0:
        quietest += 1
    return quietest if peak - quietest > _NOISE_WIDTH_BINS else peak


@kernel
def speech_snr_db(samples: Floats) -> float:
    """The 95th percentile of speech power over the noise's peak, for 8 kHz audio. It needs pauses; 0 with no peak."""
    raw = _power_histogram(samples)
    counts = np.zeros_like(raw)
    for index in range(1, _BINS - 1):
        a, b, c = raw[index - 1], raw[index], raw[index + 1]
        counts[index] = max(min(a, b), min(max(a, b), c))
    if not max(counts):  # So steady a sound that the median wiped out its one bin.
        return 0.0
    smooth = _moving_sum(_moving_sum(counts))
    noise = _next_turn(smooth, 0, 1, max(smooth) / 10)
    if noise < 0:
        return 0.0
    cut, turn = 0, noise
    for sign in (-1, 1, -1):
        turn = _next_turn(smooth, turn + 1, sign, 0.0)
        if turn < 0 or not max(counts[turn:]):
            break
        cut = turn
    speech, wanted = cut, 0.95 * sum(counts[cut:])
    while (wanted := wanted - counts[speech]) > 0:
        speech += 1
    if sum(raw) < _GATED_SHARE * (len(samples) // HOP_SAMPLES):
        noise = _under_gate(raw, noise)
    return max(0.0, float(speech - noise) * _BIN_DB)

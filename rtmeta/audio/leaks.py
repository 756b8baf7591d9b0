"""Silence each channel where it holds nothing but a leak from another: crosstalk, or a line's or a room's echo.

A leak is proved by the waveforms: their cross-correlation has one sharp peak, at the leak's delay. What it explains is
then judged by the power in bands, which codecs and reverberation disturb far less than they do a waveform. Audio with
no proved leak comes out as it went in. (A live prompt's `EchoDetector` cannot wait for proof, and presumes an echo.)
"""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio.mislabelling import MAX_LEVEL
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats, kernel

Flags = NDArray[np.bool_]

_RATE_HZ = 4000  # Roughly. Aliasing does no harm, since it is the same on both channels.
_HOP = 64  # 16 ms, the unit of the counts below
_BANDS = 16
_MAX_DELAY = 32  # either way: a recorder may be late with either leg
_SECTION, _MAX_SECTIONS = 64, 4


class _Pace(NamedTuple):
    """In hops: how many are judged at a time, and how many before and after them are evidence too."""

    before: int
    step: int
    after: int


_RECORDED, _LIVE = _Pace(64, 736, 192), _Pace(208, 16, 0)

_MIN_PEAK = 8  # standard deviations of the cross-correlation
_MAX_GAIN = 0.1  # in power. Anything louder is a voice that was panned, not a leak.
_LOUD_PERCENTILE, _GAIN_PERCENTILE, _FLOOR_PERCENTILE = 60, 30, 10
_LOUD_SHARE = 0.01  # of a band's peak
_DECAY = 0.7  # of a leak's power, each hop: that of a room with 0.6 s of reverberation
_MARGIN = 8  # in power, over what is expected of the leak and the noise
_MIN_OWN_SHARE = 0.25
_OWN_RUN, _OWN_LEAD, _OWN_HANGOVER, _LEAK_REACH = 3, 2, 3, 32
_TINY = 1e-20
_WINDOW = np.hanning(2 * _HOP + 1)[:-1].astype(np.float32)


class _Leak(NamedTuple):
    delay: int
    gains: Floats
    """In power, for each band."""


@kernel
def _decimate(samples: Floats, factor: int) -> Floats:
    """Frames by channels, to channels by sums of `factor` frames."""
    out = np.empty((samples.shape[1], len(samples) // factor), np.float32)
    for channel in range(out.shape[0]):
        for index in range(out.shape[1]):
            total = np.float32(0)
            for offset in range(factor):
                total += samples[index * factor + offset, channel]
            out[channel, index] = total
    return out


@kernel
def _spread(powers: Floats, delay: int) -> Floats:
    """Hops by bands, as they would be after a delay that is known to a hop, and with a room's decay."""
    out = np.zeros(powers.shape, np.float32)
    for hop in range(len(out)):
        for band in range(_BANDS):
            power = out[hop - 1, band] * np.float32(_DECAY) if hop else np.float32(0)
            for source in range(max(0, hop - delay - 1), min(len(out), hop - delay + 2)):
                power = max(power, powers[source, band])
            out[hop, band] = power if power > _TINY else 0
    return out


class _Channel:
    """A stretch of one channel at about `_RATE_HZ`, as a row for each hop."""

    def __init__(self, hops: Floats, powers: Floats, is_faint: Flags) -> None:
        self._hops, self.powers, self.is_faint = hops, powers, is_faint

    def loud_part(self, hops: NDArray[np.intp]) -> Floats:
        """The samples of each row of `hops`, silent where they are faint enough to be a leak themselves."""
        return self._weighted(hops, ~self.is_faint * np.float32(1))

    def faint_part(self, hops: NDArray[np.intp]) -> Floats:
        """The rest, each hop made equally loud, so that the channel's own voice does not drown a leak."""
        return self._weighted(hops, np.divide(self.is_faint, np.sqrt(self.powers + _TINY), dtype=np.float32))

    def _weighted(self, hops: NDArray[np.intp], weights: Floats) -> Floats:
        inside = hops.clip(0, len(weights) - 1)
        return np.reshape(self._hops[inside] * (weights[inside] * (inside == hops))[..., None], (len(hops), -1))

    @cached_property
    def bands(self) -> Floats:
        """The power of each hop in each band."""
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(self._hops.ravel(), _HOP // 2), 2 * _HOP)[::_HOP]
        parts = np.fft.rfft(frames * _WINDOW)[:, 1:].copy().view(np.float32).reshape(len(frames), _BANDS, -1)
        return np.asarray(np.einsum("ijk,ijk->ij", parts, parts))

    @cached_property
    def floor(self) -> Floats:
        return _percentile(self.bands, _FLOOR_PERCENTILE)


def _channels(decimated: Floats) -> list[_Channel]:
    """A hop is *faint* if, at any possible delay, another channel is loud enough for it to be a leak."""
    hops = decimated.reshape(len(decimated), -1, _HOP)
    hops = hops - hops.mean(axis=2, keepdims=True)
    powers = np.einsum("ijk,ijk->ij", hops, hops)
    peaks = _running_max(powers, _MAX_DELAY)
    return [
        _Channel(hops[number], own, own < _MAX_GAIN * np.delete(peaks, number, axis=0).max(axis=0))
        for number, own in enumerate(powers)
    ]


@kernel
def _running_max(rows: Floats, reach: int) -> Floats:
    out = np.zeros(rows.shape, np.float32)
    for row in range(len(rows)):
        for index in range(rows.shape[1]):
            for other in range(max(0, index - reach), min(rows.shape[1], index + reach + 1)):
                out[row, index] = max(out[row, index], rows[row, other])
    return out


def _percentile(values: Floats, percent: int) -> Floats:
    """Down the first axis. np.percentile takes several times as long."""
    rank = len(values) * percent // 100
    return np.asarray(np.partition(values, rank, axis=0)[rank])


def _find_delay(source: _Channel, channel: _Channel) -> int | None:
    """By the cross-correlation with a phase transform (GCC-PHAT), over the sections that would show a leak best."""
    starts = np.arange(0, len(source.powers), _SECTION)
    promise = np.add.reduceat(np.sqrt(source.powers) * (channel.is_faint & ~source.is_faint), starts)
    starts = starts[np.argsort(promise)[-_MAX_SECTIONS:], None]
    heard = channel.faint_part(starts + np.arange(-_MAX_DELAY, _SECTION + _MAX_DELAY))
    sent = np.zeros_like(heard)
    sent[:, : _SECTION * _HOP] = source.loud_part(starts + np.arange(_SECTION))
    spectra = np.fft.rfft(np.stack((heard, sent)))
    cross, reach = (spectra[0] * spectra[1].conj()).sum(axis=0), _MAX_DELAY * _HOP
    squares = np.fft.irfft(cross / (np.abs(cross) + _TINY))[: 2 * reach] ** 2
    peak = int(squares.argmax())
    return round((peak - reach) / _HOP) if squares[peak] > _MIN_PEAK**2 * squares.mean() else None


def _find_leak(source: _Channel, channel: _Channel) -> _Leak | None:
    """The gains are low percentiles of the channels' ratio, so that speech on both at once does not inflate them."""
    is_ever_fainter = (channel.powers < _MAX_GAIN * source.powers * ~source.is_faint).any()
    if not is_ever_fainter or (delay := _find_delay(source, channel)) is None:
        return None
    hops = np.flatnonzero(~source.is_faint)
    hops = hops[(hops + delay >= 0) & (hops + delay < len(channel.powers))]
    if not len(hops):
        return None
    sent, heard = source.bands[hops], channel.bands[hops + delay]
    is_loud = sent >= np.maximum(_percentile(sent, _LOUD_PERCENTILE), _LOUD_SHARE * sent.max(axis=0))
    ranks = is_loud.sum(axis=0) * _GAIN_PERCENTILE // 100
    gains = np.sort(np.where(is_loud, heard / (sent + _TINY), np.inf), axis=0)[ranks, np.arange(_BANDS)]
    weights = sent.sum(axis=0)
    return _Leak(delay, gains) if gains @ weights < _MAX_GAIN * weights.sum() else None


def _widen(flags: Flags, before: int, after: int) -> Flags:
    return np.convolve(flags, np.ones(before + after + 1))[before : before + len(flags)] > 0


def _only_leak(channel: _Channel, expected: Floats) -> Flags:
    """The hops in and around a leak, apart from those in and around a sound of the channel's own."""
    excess = np.maximum(0, channel.bands - _MARGIN * (expected + channel.floor)).sum(axis=1)
    is_own = ~_widen(excess <= _MIN_OWN_SHARE * channel.bands.sum(axis=1), 0, _OWN_RUN - 1)
    is_leaking = (_MARGIN * expected - channel.floor).max(axis=1) > 0
    return _widen(is_leaking, _LEAK_REACH, _LEAK_REACH) & ~_widen(is_own, _OWN_LEAD + _OWN_RUN - 1, _OWN_HANGOVER)


class _LeakFinder:
    """It remembers each leak, since a stretch with little speech may not prove it again."""

    def __init__(self) -> None:
        self._leaks: dict[tuple[int, int], _Leak] = {}

    def only_leak(self, decimated: Floats) -> dict[int, Flags]:
        """For each channel with a leak, the hops that hold nothing else."""
        if not decimated.size or not np.abs(decimated).max() < MAX_LEVEL:  # NaN is the front end's to refuse.
            return {}
        channels = _channels(decimated)
        for source, target in itertools.permutations(range(len(channels)), 2):
            if leak := _find_leak(channels[source], channels[target]):
                self._leaks[source, target] = leak
        expected: dict[int, Floats] = {}
        for (source, target), leak in self._leaks.items():
            expected[target] = expected.get(target, 0) + _spread(channels[source].bands, leak.delay) * leak.gains
        return {target: _only_leak(channels[target], powers) for target, powers in expected.items()}


def without_leaks(recording: Recording, *, live: bool = False) -> Recording:
    """`live` holds back a quarter of a second, in place of fifteen, and so may miss the first of a leak."""
    if recording.channels == 1:
        return recording
    blocks = _blocks(recording, round(recording.sample_rate / _RATE_HZ), _LIVE if live else _RECORDED)
    return Recording(recording.sample_rate, recording.channels, blocks)


def _blocks(recording: Recording, factor: int, pace: _Pace) -> Iterator[Floats]:
    finder, hop_frames = _LeakFinder(), factor * _HOP
    past = np.empty((recording.channels, 0), np.float32)
    for samples, frames in _steps(recording.blocks, pace.step * hop_frames, pace.after * hop_frames):
        first_hop, hops = past.shape[1] // _HOP, len(samples) // hop_frames
        decimated = np.hstack((past, _decimate(samples[: hops * hop_frames], factor)))
        past = decimated[:, : (first_hop + pace.step) * _HOP][:, -pace.before * _HOP :]
        block = samples[:frames]
        if silenced := finder.only_leak(decimated):
            block = block.copy()
        for channel, flags in silenced.items():
            _silence(block, channel, flags, first_hop, hop_frames)
        yield block


@kernel
def _silence(block: Floats, channel: int, flags: Flags, first_hop: int, hop_frames: int) -> None:
    """Each change is a fade over one hop, since a click could pass for a sound."""
    for start in range(0, len(block), hop_frames):
        hop = min(first_hop + start // hop_frames, len(flags) - 1)
        was_silent, is_silent = flags[max(0, hop - 1)], flags[hop]
        if was_silent or is_silent:
            gain, slope = np.float32(not was_silent), np.float32((int(was_silent) - int(is_silent)) / hop_frames)
            for offset in range(min(hop_frames, len(block) - start)):
                block[start + offset, channel] *= gain + slope * np.float32(offset)


def _steps(blocks: Iterator[Floats], step_frames: int, after_frames: int) -> Iterator[tuple[Floats, int]]:
    """Each step with what follows it, and the step's length. The last takes all that is left."""
    waiting: list[Floats] = []
    frames = 0
    for block in blocks:
        waiting.append(block)
        if (frames := frames + len(block)) > step_frames + after_frames:
            samples = np.ascontiguousarray(np.concatenate(waiting))
            while len(samples) > step_frames + after_frames:
                yield samples[: step_frames + after_frames], step_frames
                samples = samples[step_frames:]
            waiting, frames = [samples], len(samples)
    if frames:
        yield np.ascontiguousarray(np.concatenate(waiting)), frames

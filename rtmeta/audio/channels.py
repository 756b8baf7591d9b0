"""Give each channel to its own consumers, and notice channels that carry the same sound."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio.mislabelling import MAX_LEVEL
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import Decision

Consumer = Callable[[Floats], object]
_FRAME_S, _EVERY_NTH_FRAME = 0.032, 4
_BINS = slice(3, 80)  # 100 to 2500 Hz
# Microphones up to 70 cm apart. Each column turns a frame's cross-spectrum into its correlation at one delay.
_DELAYS_S = np.linspace(-0.002, 0.002, 81)
_STEERING = np.exp(2j * np.pi * np.outer(np.arange(_BINS.start, _BINS.stop) / _FRAME_S, _DELAYS_S)).astype(np.complex64)
_MIN_CORRELATION, _SURE_CORRELATION = 0.8, 0.97
_MAX_UNSHARED_FRAMES, _QUIET_AMPLITUDE = 1, 0.03  # The amplitude is a share of the loudest frame's so far.
_MIN_SPEECH_RATIO, _SPEECH_SLACK_S = 0.8, 0.5


class ChannelSimilarity:
    """How closely the channels' waveforms follow each other.

    It is judged frame by frame, since each voice in a stereo mix has its own levels, signs and delay.
    """

    def __init__(self, channels: int, sample_rate: int) -> None:
        self._frame_size = round(_FRAME_S * sample_rate)
        self._waiting = np.empty((0, channels), np.float32)
        self._weights, self._correlations = np.zeros((2, channels, channels))
        self._unshared_frames, self._peak = np.zeros((channels, channels), int), 0.0

    def add(self, block: Floats) -> None:
        channels, stride = self._waiting.shape[1], self._frame_size * _EVERY_NTH_FRAME
        if channels == 1:
            return
        block = np.concatenate((self._waiting, block)) if len(self._waiting) else block
        count = len(block) // stride
        self._waiting = block[count * stride :].copy()
        frames = block[: count * stride].reshape(count, stride, channels)[:, : self._frame_size].transpose(2, 0, 1)
        if count and np.abs(frames).max() < MAX_LEVEL:  # The rest is the front end's to refuse.
            self._compare(np.fft.rfft(frames * np.hanning(self._frame_size).astype(np.float32))[..., _BINS])

    def _compare(self, spectra: NDArray[np.complexfloating]) -> None:
        amplitudes = np.linalg.norm(spectra, axis=2)
        shapes = spectra / (amplitudes[..., None] + 1e-20)
        self._peak = max(self._peak, amplitudes.max())
        for first, second in itertools.combinations(range(len(spectra)), 2):
            correlations = np.abs(((shapes[first] * shapes[second].conj()) @ _STEERING).real).max(axis=1)
            weights = np.maximum(amplitudes[first], amplitudes[second])
            self._weights[first, second] += weights.sum()
            self._correlations[first, second] += weights @ correlations
            is_unshared = (correlations < _SURE_CORRELATION) & (weights > _QUIET_AMPLITUDE * self._peak)
            self._unshared_frames[first, second] += is_unshared.sum()

    def are_alike(self, first: int, second: int) -> bool:
        pair = min(first, second), max(first, second)
        return bool(self._correlations[pair] >= _MIN_CORRELATION * self._weights[pair])

    def distinct(self, channels: Sequence[int], agree: Callable[[int, int], bool]) -> list[int]:
        """The channels that repeat no earlier one.

        Where either has a sound of its own, their results must `agree` too: loud music on both sides of a call would
        otherwise hide one of the parties.
        """
        kept: list[int] = []
        for channel in channels:
            twins = (earlier for earlier in kept if self.are_alike(earlier, channel))
            if not any(self._share_all(twin, channel) or agree(twin, channel) for twin in twins):
                kept.append(channel)
        return kept

    def _share_all(self, first: int, second: int) -> bool:
        pair = min(first, second), max(first, second)
        return bool(self._weights[pair] and self._unshared_frames[pair] <= _MAX_UNSHARED_FRAMES)


def similar_speech(first_s: float, second_s: float) -> bool:
    return min(first_s, second_s) + _SPEECH_SLACK_S >= _MIN_SPEECH_RATIO * max(first_s, second_s)


def same_answer(first: Decision, second: Decision) -> bool:
    return first.label == second.label and similar_speech(first.speech_s, second.speech_s)


def feed_channels(
    recording: Recording,
    consumers: Sequence[tuple[int, Consumer]],
    after_block: Callable[[Floats], object] | None = None,
) -> None:
    """Pass all of the recording to each consumer, which gets the channel that it is paired with."""
    for block in recording.blocks:
        for channel, consume in consumers:
            consume(block[:, channel])
        if after_block is not None:
            after_block(block)

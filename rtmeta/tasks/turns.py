"""Who spoke when: one channel's `Frames` in, its speakers' turns out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from rtmeta.audio.channels import ChannelSimilarity, feed_channels
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import OptionError
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.runner import Runner
from rtmeta.tasks.clustering import Level, Numbers, choose, levels, totals_by
from rtmeta.tasks.decision import choose_label
from rtmeta.tasks.segments import NON_SPEECH, Segment, same_timeline
from rtmeta.tasks.sounds import SoundFinder
from rtmeta.tasks.timeline import DEFAULTS
from rtmeta.tasks.voices import VoiceSpace, bundled_voice_space
from rtmeta.tasks.votes import Trace, calibrate

DEFAULT_MAX_SPEAKERS, MOST_SPEAKERS = 8, 50
_BLOCK_FRAMES = 12
_PAUSE_S, _EASE_AFTER_PAUSE = 0.3, 0.8
_LEAST_PHRASE_S = 0.2  # Music and noise pass for speech in shorter bursts.


def checked_max_speakers(asked: int | None) -> int:
    if asked is None:
        return DEFAULT_MAX_SPEAKERS
    if not isinstance(asked, (int, np.integer)) or not 1 <= asked <= MOST_SPEAKERS:
        raise OptionError(f"max_speakers must be a whole number from 1 to {MOST_SPEAKERS}, not {asked!r}")
    return int(asked)


class Blocks(NamedTuple):
    """Speech, summed over each 120 ms that has any. Every array has a row per block."""

    start_s: Doubles
    end_s: Doubles
    speech_s: Doubles
    embeddings: Floats
    """Times the seconds of speech."""
    votes: Floats
    """The weighted sum of each label."""

    @classmethod
    def of(cls, frames: Frames) -> Self:
        spoken = frames[frames.speech >= 0.5]
        trace, hop_s = Trace(spoken), frames.hop_s
        votes = (trace.weights[:, None] * trace.probabilities).astype(np.float32)
        start_s, embeddings = trace.time_s, spoken.embedding * np.float32(hop_s)
        return cls(start_s, start_s + hop_s, np.full(len(spoken), hop_s), embeddings, votes)._summed()

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The last block of one may go on in the next."""
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))._summed()

    def _summed(self) -> Self:
        if not len(self.start_s):
            return self
        is_first = np.diff(np.rint(self.start_s / HOP_S) // _BLOCK_FRAMES, prepend=-1) > 0
        block, is_last = np.cumsum(is_first) - 1, np.append(is_first[1:], True)
        sums = np.bincount(block, self.speech_s), totals_by(self.embeddings, block), totals_by(self.votes, block)
        return type(self)(self.start_s[is_first], self.end_s[is_last], *sums)

    @property
    def pause_s(self) -> Doubles:
        """Before each."""
        return np.asarray(self.start_s - np.append(-np.inf, self.end_s[:-1]))

    def in_phrases(self) -> Self:
        phrase = np.cumsum(self.pause_s > _PAUSE_S)
        is_kept = np.bincount(phrase, self.speech_s)[phrase] > _LEAST_PHRASE_S
        return type(self)(*(column[is_kept] for column in self))  # type: ignore[arg-type]

    def levels(self, space: VoiceSpace, most: int) -> Iterator[Level]:
        sums, pause_s = self.embeddings @ space.projection, self.pause_s
        # The embedding follows a new voice a little late, so the next block says more of this one than it does itself.
        goes_on = np.flatnonzero(pause_s[1:] < _PAUSE_S / 2)
        sums[goes_on] = sums[goes_on + 1] * (self.speech_s[goes_on] / self.speech_s[goes_on + 1])[:, None]
        ease = _EASE_AFTER_PAUSE * np.minimum(pause_s / _PAUSE_S, 1)
        return levels(sums, self.speech_s, ease, most, space.clustering)

    def speakers(self, space: VoiceSpace, most: int) -> Numbers:
        """Each block's, numbered from 0 in order of speaking."""
        return choose(self.levels(space, most), space.clustering) if len(self.start_s) else np.empty(0, np.intp)


def count_speakers(parts: Sequence[Blocks]) -> int:
    speakers = Blocks.join(parts).in_phrases().speakers(bundled_voice_space(), DEFAULT_MAX_SPEAKERS)
    return int(speakers.max(initial=-1)) + 1


class Stretch(NamedTuple):
    start_s: float
    end_s: float
    speaker: int


def stretches(blocks: Blocks, speakers: Numbers, duration_s: float) -> list[Stretch]:
    """As in any timeline, they bridge short pauses and reach a little beyond the speech."""
    if not len(speakers):
        return []
    is_first = (np.diff(speakers, prepend=-1) != 0) | (blocks.pause_s > DEFAULTS.max_gap_s)
    start_s, end_s = blocks.start_s[is_first], blocks.end_s[np.append(is_first[1:], True)]
    limits_s = np.concatenate([[0], (end_s[:-1] + start_s[1:]) / 2, [duration_s]])
    start_s = np.maximum(start_s - DEFAULTS.margin_s, limits_s[:-1]).round(3)
    end_s = np.minimum(end_s + DEFAULTS.margin_s, limits_s[1:]).round(3)
    return list(map(Stretch, start_s.tolist(), end_s.tolist(), speakers[is_first].tolist(), strict=True))


class Turns(NamedTuple):
    stretches: list[Stretch]
    speech_s: list[float]
    """Of each speaker, as are the `votes`."""
    votes: list[list[float]]


class Diarizer:
    """Hears one channel. It keeps 2.5 kB for each second of speech, and no audio."""

    def __init__(self, runner: Runner, max_speakers: int | None = None) -> None:
        self._runner, self._most, self._sounds = runner, checked_max_speakers(max_speakers), SoundFinder()
        if not bundled_voice_space().suits(runner.model.spec):
            raise OptionError("this model has no speaker embedding: use the default one, or one trained from it")
        self._blocks = [Blocks.of(runner.pull())]

    def hear(self, samples: Floats) -> None:
        for frames in self._runner.batches(samples):
            self._blocks.append(Blocks.of(frames))
            self._sounds.add(frames)

    def turns(self) -> Turns:
        blocks = Blocks.join(self._blocks).in_phrases()
        speakers = blocks.speakers(bundled_voice_space(), self._most)
        votes = totals_by(blocks.votes, speakers).tolist() if len(speakers) else []
        speech_s = np.bincount(speakers, blocks.speech_s).tolist()
        return Turns(stretches(blocks, speakers, self._runner.time_s), speech_s, votes)

    def timeline(self, channel: int, min_confidence: float) -> list[Segment]:
        """Each speaker has one label, from all that they said, and a number for a name. Call it once."""
        head, turns, segments, told_s = self._runner.head, self.turns(), list[Segment](), 0.0
        scores = [calibrate(votes, head) for votes in turns.votes]
        labels = [choose_label(head, *each, min_confidence) for each in zip(scores, turns.speech_s, strict=True)]
        for start_s, end_s, number in turns.stretches:
            segments += self._non_speech(told_s, start_s, channel)
            segments.append(Segment(start_s, end_s, labels[number], max(scores[number]), channel, speaker=str(number)))
            told_s = end_s
        return [*segments, *self._non_speech(told_s, round(self._runner.time_s, 3), channel)]

    def _non_speech(self, start_s: float, until_s: float, channel: int) -> Iterator[Segment]:
        for end_s, sound in self._sounds.take(start_s, until_s) if until_s > start_s else ():
            yield Segment(start_s, round(end_s, 3), NON_SPEECH, 1 / len(self._runner.head.labels), channel, sound=sound)
            start_s = round(end_s, 3)


def numbered(segments: Sequence[Segment]) -> list[Segment]:
    """With the speakers called "speaker_1" and so on, in order, counting on from one channel to the next."""
    found = dict.fromkeys((s.channel, s.speaker) for s in segments if s.speaker is not None)
    names = {key: f"speaker_{number}" for key, number in zip(found, count(1))}
    return [replace(s, speaker=names[s.channel, s.speaker]) if s.speaker is not None else s for s in segments]


def diarize_channels(
    recording: Recording,
    channel: int | None,
    new_runner: Callable[[int], Runner],
    max_speakers: int | None,
    min_confidence: float,
) -> list[Segment]:
    rate, similarity = recording.sample_rate, ChannelSimilarity(recording.channels, recording.sample_rate)
    diarizers = {number: Diarizer(new_runner(rate), max_speakers) for number in recording.select(channel)}
    feed_channels(recording, [(number, diarizer.hear) for number, diarizer in diarizers.items()], similarity.add)
    timelines = {number: diarizer.timeline(number, min_confidence) for number, diarizer in diarizers.items()}
    distinct = similarity.distinct(list(timelines), lambda a, b: same_timeline(timelines[a], timelines[b]))
    return numbered([segment for number in distinct for segment in timelines[number]])

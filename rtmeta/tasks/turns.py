"""Who spoke when: one channel's `Frames` in, its speakers' turns out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from rtmeta.audio.channels import ChannelSimilarity, feed_channels
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import OptionError
from rtmeta.core.frames import Frames
from rtmeta.core.runner import Runner
from rtmeta.tasks.blocks import PAUSE_S, Blocks
from rtmeta.tasks.clustering import Numbers, choose, levels, refine, totals_by
from rtmeta.tasks.decision import choose_label
from rtmeta.tasks.lookahead import LookAhead
from rtmeta.tasks.segments import NON_SPEECH, Segment, same_timeline
from rtmeta.tasks.sounds import SoundFinder
from rtmeta.tasks.timeline import DEFAULTS
from rtmeta.tasks.voices import VoiceSpace, bundled_voice_space
from rtmeta.tasks.votes import calibrate

DEFAULT_MAX_SPEAKERS, MOST_SPEAKERS = 8, 50
_EASE_AFTER_PAUSE = 0.8
_BATCH_ROWS = 600  # On fewer, most of the time goes in calling NumPy.


def checked_max_speakers(asked: int | None) -> int | None:
    if asked is None:
        return None
    if not isinstance(asked, (int, np.integer)) or not 1 <= asked <= MOST_SPEAKERS:
        raise OptionError(f"max_speakers must be a whole number from 1 to {MOST_SPEAKERS}, not {asked!r}")
    return int(asked)


def ease_of_change(blocks: Blocks) -> Doubles:
    return _EASE_AFTER_PAUSE * np.minimum(blocks.pause_s / PAUSE_S, 1)


def find_speakers(blocks: Blocks, space: VoiceSpace, max_speakers: int | None) -> Numbers:
    """Each block's, numbered from 0 in order of speaking."""
    if not len(blocks.start_s):
        return np.empty(0, np.intp)
    sums, ease, clustering = blocks.vectors(space), ease_of_change(blocks), space.clustering
    found = levels(sums, blocks.speech_s, ease, max_speakers or DEFAULT_MAX_SPEAKERS, clustering)
    return refine(sums, ease, choose(found, clustering, max_speakers), clustering)


def find_overlaps(blocks: Blocks, speakers: Numbers, threshold: float) -> Numbers:
    """Who else speaks in each block, or -1. It is whoever else has a turn nearest in time."""
    others = np.full(len(speakers), -1)
    if not speakers.any():
        return others
    overlap_s, speech_s = (np.convolve(s, np.ones(3))[1:-1] for s in (blocks.overlap_s, blocks.speech_s))
    marked = np.flatnonzero(overlap_s > threshold * speech_s)
    firsts = np.flatnonzero(np.diff(speakers, prepend=-1))
    turn = np.searchsorted(firsts, marked, "right")
    before, after = firsts[turn - 1] - 1, np.append(firsts, -1)[turn]
    since_s, until_s = (abs(blocks.start_s[side] - blocks.start_s[marked]) for side in (before, after))
    others[marked] = speakers[np.where((after < 0) | (before >= 0) & (since_s < until_s), before, after)]
    return others


def count_speakers(parts: Sequence[Blocks]) -> int:
    speakers = find_speakers(Blocks.join(parts).in_phrases(), bundled_voice_space(), None)
    return int(speakers.max(initial=-1)) + 1


class Stretch(NamedTuple):
    start_s: float
    end_s: float
    speaker: int
    overlap: int
    """Who else speaks, or -1."""


def stretches(blocks: Blocks, speakers: Numbers, others: Numbers, duration_s: float) -> list[Stretch]:
    """As in any timeline, they bridge short pauses and reach a little beyond the speech."""
    if not len(speakers):
        return []
    is_first = np.diff([speakers, others], prepend=-1).any(axis=0) | (blocks.pause_s > DEFAULTS.max_gap_s)
    start_s, end_s = blocks.start_s[is_first], blocks.end_s[np.append(is_first[1:], True)]
    limits_s = np.concatenate([[0], (end_s[:-1] + start_s[1:]) / 2, [duration_s]])
    start_s = np.maximum(start_s - DEFAULTS.margin_s, limits_s[:-1]).round(3)
    end_s = np.minimum(end_s + DEFAULTS.margin_s, limits_s[1:]).round(3)
    columns = start_s, end_s, speakers[is_first], others[is_first]
    return list(map(Stretch, *(column.tolist() for column in columns), strict=True))


class Turns(NamedTuple):
    stretches: list[Stretch]
    speech_s: list[float]
    """Of each speaker, as are the `votes`."""
    votes: list[list[float]]


class Diarizer:
    """Hears one channel. It keeps 5 kB for each second of speech, and no audio."""

    def __init__(self, runner: Runner, max_speakers: int | None = None) -> None:
        self._runner, self._most, self._sounds = runner, checked_max_speakers(max_speakers), SoundFinder()
        if not bundled_voice_space().suits(runner.model.spec):
            raise OptionError("this model has no speaker embedding: use the default one, or one trained from it")
        self._aligner, self._blocks, self._waiting = LookAhead(runner), list[Blocks](), list[Frames]()

    def hear(self, samples: Floats) -> None:
        for frames in self._runner.batches(samples):
            self._sounds.add(frames)
            self._waiting.append(frames)
            if sum(map(len, self._waiting)) >= _BATCH_ROWS:
                self._sum_waiting()

    def _sum_waiting(self) -> None:
        if self._waiting:
            self._blocks.append(Blocks.of(self._aligner.push(Frames.join(self._waiting))))
            self._waiting = []

    def turns(self) -> Turns:
        """Call it once, or `timeline`."""
        self._sum_waiting()
        self._blocks.append(Blocks.of(self._aligner.finish()))
        blocks, self._blocks, space = Blocks.join(self._blocks).in_phrases(), [], bundled_voice_space()
        speakers = find_speakers(blocks, space, self._most)
        others = find_overlaps(blocks, speakers, space.overlap_threshold)
        votes = totals_by(blocks.votes, speakers).tolist() if len(speakers) else []
        speech_s = np.bincount(speakers, blocks.speech_s).tolist()
        return Turns(stretches(blocks, speakers, others, self._runner.time_s), speech_s, votes)

    def timeline(self, channel: int, min_confidence: float) -> list[Segment]:
        """Each speaker has one label, from all that they said, and a number for a name. Call it once."""
        head, turns, segments, told_s = self._runner.head, self.turns(), list[Segment](), 0.0
        scores = [calibrate(votes, head) for votes in turns.votes]
        labels = [choose_label(head, *each, min_confidence) for each in zip(scores, turns.speech_s, strict=True)]
        for start_s, end_s, number, other in turns.stretches:
            segments += self._non_speech(told_s, start_s, channel)
            segment = Segment(start_s, end_s, labels[number], max(scores[number]), channel, speaker=str(number))
            segments.append(segment if other < 0 else replace(segment, overlap=str(other)))
            told_s = end_s
        return [*segments, *self._non_speech(told_s, round(self._runner.time_s, 3), channel)]

    def _non_speech(self, start_s: float, until_s: float, channel: int) -> Iterator[Segment]:
        for end_s, sound in self._sounds.take(start_s, until_s) if until_s > start_s else ():
            yield Segment(start_s, round(end_s, 3), NON_SPEECH, 1 / len(self._runner.head.labels), channel, sound=sound)
            start_s = round(end_s, 3)


def numbered(segments: Sequence[Segment]) -> list[Segment]:
    """With the speakers called "speaker_1" and so on, in order, counting on from one channel to the next."""
    found = dict.fromkeys((s.channel, s.speaker) for s in segments if s.speaker is not None)
    names: dict[tuple[int, str | None], str] = {key: f"speaker_{number}" for key, number in zip(found, count(1))}
    return [
        replace(s, speaker=names.get((s.channel, s.speaker)), overlap=names.get((s.channel, s.overlap)))
        for s in segments
    ]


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

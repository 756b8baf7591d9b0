"""Run a task over the channels of a whole recording, decoding it once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import product, repeat

from rtmeta.audio.channels import ChannelSimilarity, feed_channels
from rtmeta.audio.files import Source, open_audio
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import UNKNOWN, Decision
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.frames import Frames
from rtmeta.core.runner import Runner
from rtmeta.output import printable
from rtmeta.tasks.classifier import FrameClassifier, share_passes
from rtmeta.tasks.decision import choose_label, decide
from rtmeta.tasks.levels import RecordingEvidence
from rtmeta.tasks.lookahead import LookAhead
from rtmeta.tasks.segments import Segment, same_timeline
from rtmeta.tasks.timeline import Segmenter
from rtmeta.tasks.votes import Trace


@contextmanager
def open_source(
    source: Source, sample_rate: int | None, encoding: str | None, downmix: bool = False
) -> Iterator[Recording]:
    """`open_audio`, with the path in its errors."""
    try:
        with open_audio(source, sample_rate=sample_rate, encoding=encoding, downmix=downmix) as recording:
            yield recording
    except (AudioError, OptionError) as error:
        if isinstance(source, (str, os.PathLike)):
            error.args = (f"{printable(os.fsdecode(source))}: {error}",)
        raise


def _run(runner: Runner, consumers: Sequence[Callable[[Frames], object]], samples: Floats) -> None:
    for frames in runner.batches(samples):
        for consume in consumers:
            consume(frames)


def decide_clip(classifier: FrameClassifier, samples: Floats, sample_rate: int, min_confidence: float) -> Decision:
    """A short mono clip costs so little that the way round through blocks and channels would show."""
    runner, evidence = classifier.runner(sample_rate), RecordingEvidence(classifier.head)
    _run(runner, [evidence.add], samples)
    return decide(evidence, runner, "end", min_confidence)


def decide_channels(
    recording: Recording,
    channels: Sequence[int],
    classifiers: Sequence[tuple[FrameClassifier, float]],
    after_block: Callable[[Floats], object] | None = None,
    on_frames: Callable[[int, Frames], object] = lambda channel, frames: None,
) -> list[list[Decision]]:
    """For each channel, a decision by each classifier at the confidence paired with it."""
    passes, readers = share_passes([classifier for classifier, _ in classifiers]), []
    tallies: dict[tuple[int, int], tuple[RecordingEvidence, Runner]] = {}
    for channel, (lead, places) in product(channels, passes.items()):
        runner = lead.runner(recording.sample_rate)
        tallies |= {(channel, place): (RecordingEvidence(classifiers[place][0].head), runner) for place in places}
        consumers = [tallies[channel, place][0].add for place in places]
        readers.append((channel, partial(_run, runner, [*consumers, partial(on_frames, channel)])))
    feed_channels(recording, readers, after_block)
    return [
        [decide(*tallies[channel, place], "end", confidence) for place, (_, confidence) in enumerate(classifiers)]
        for channel in channels
    ]


def main_channel(labels: Sequence[str], speech_s: Sequence[float]) -> int:
    """The one with most speech. It cannot stand for the others if their labels differ."""
    known = {channel: label for channel, label in enumerate(labels) if label != UNKNOWN}
    if len(set(known.values())) > 1:
        heard = ", ".join(f"{channel} {label}" for channel, label in known.items())
        raise AudioError(f"the channels hold different voices ({heard}): pass channel=, or use analyze_channels")
    return speech_s.index(max(speech_s))


def frame_batches(
    classifier: FrameClassifier, recording: Recording, channel: int | None
) -> Iterator[tuple[int, Frames]]:
    runners = {number: classifier.runner(recording.sample_rate) for number in recording.select(channel)}
    aligners = {number: LookAhead(runner) for number, runner in runners.items()}
    for block in recording.blocks:
        for number, runner in runners.items():
            yield from zip(repeat(number), map(aligners[number].push, runner.batches(block[:, number])))
    yield from ((number, aligner.finish()) for number, aligner in aligners.items())


def main_frames(classifier: FrameClassifier, recording: Recording, channel: int | None) -> Frames:
    """All the rows of the channel asked for, or else of the main one."""
    batches: dict[int, list[Frames]] = {}
    for number, batch in frame_batches(classifier, recording, channel):
        batches.setdefault(number, []).append(batch)
    channels = list(map(Frames.join, batches.values()))
    if len(channels) == 1:
        return channels[0]
    head, labels, speech_s = classifier.head, [], []
    for frames in channels:
        (evidence := RecordingEvidence(head)).add(frames)
        labels.append(choose_label(head, evidence.scores(), evidence.speech_s, classifier.min_confidence()))
        speech_s.append(round(evidence.speech_s, 3))
    return channels[main_channel(labels, speech_s)]


def trace_channel(classifier: FrameClassifier, recording: Recording, channel: int) -> Trace:
    """The votes that a decision counts, which have no look-ahead."""
    number, runner = recording.select(channel)[0], classifier.runner(recording.sample_rate)
    batches = [batch for block in recording.blocks for batch in runner.batches(block[:, number])]
    return Trace(Frames.join(batches or [runner.pull()]))


def segment_channels(
    recording: Recording, channel: int | None, new_segmenter: Callable[..., Segmenter]
) -> list[Segment]:
    """The timeline of each channel in turn, but for those that repeat an earlier one."""
    rate, similarity = recording.sample_rate, ChannelSimilarity(recording.channels, recording.sample_rate)
    timelines: dict[int, list[Segment]] = {number: [] for number in recording.select(channel)}
    segmenters = {number: new_segmenter(rate, found.append, channel=number) for number, found in timelines.items()}
    feed_channels(recording, [(number, segmenter.hear) for number, segmenter in segmenters.items()], similarity.add)
    for segmenter in segmenters.values():
        segmenter.finish()
    distinct = similarity.distinct(list(timelines), lambda a, b: same_timeline(timelines[a], timelines[b]))
    return [segment for number in distinct for segment in timelines[number]]

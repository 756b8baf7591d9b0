"""The public entry point: a loaded model, and the ways to give it audio."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import product, repeat
from typing import Any

import numpy as np

from rtmeta.audio.channels import Likeness, play
from rtmeta.audio.files import Source, open_audio
from rtmeta.audio.mislabelling import checked_pcm
from rtmeta.audio.recording import BLOCK_FRAMES, Recording
from rtmeta.bundled import BUNDLED_MODELS, DEFAULT_MODEL, load_model
from rtmeta.core.compiled import Floats
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S, DEFAULT_MIN_LEVEL_DB, UNKNOWN, Decision
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.model import Model
from rtmeta.core.pcm import to_float
from rtmeta.core.resample import RATE_HZ, checked_rate
from rtmeta.core.runner import Runner, Window
from rtmeta.output import printable
from rtmeta.tasks.activity import ActivitySettings
from rtmeta.tasks.caller import Caller, SideHead
from rtmeta.tasks.decision import StoppingRule, deadline_s, decide
from rtmeta.tasks.levels import RecordingEvidence
from rtmeta.tasks.monitor import Monitor
from rtmeta.tasks.segments import Segment, same_timeline
from rtmeta.tasks.stream import Stream
from rtmeta.tasks.timeline import DEFAULTS, Segmenter, Settings
from rtmeta.tasks.tracker import Tracker
from rtmeta.tasks.turns import diarize_channels
from rtmeta.tasks.votes import Trace

_NO_SPEECH_TIMEOUT_S = 30.0


class Engine:
    """One model, shared between any number of threads and streams.

    `model` is a bundled model's name or the path of an ONNX file, and `head` the one of its heads that answers,
    by default the first. `sampling_rate` is the largest share of frames to classify, and `max_power_diff` the largest
    PowerDiff to accept; both default to the model's own.

    A *source* is a path, a binary file object, or an int16 or float array with its `sample_rate`; an array's shorter
    axis holds its channels. `sample_rate` and `encoding` also describe a file that has no header.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Model = DEFAULT_MODEL,
        *,
        head: str | None = None,
        sampling_rate: float | None = None,
        max_power_diff: int | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        spec = self.model.spec
        name = head or (model if isinstance(model, str) and model in BUNDLED_MODELS else spec.heads[0].name)
        if (found := spec.find(name, "labels")) is None:
            names = ", ".join(each.name for each in spec.heads if each.kind == "labels")
            raise OptionError(f"the model has no head {name!r} that gives labels, only {names}")
        changes: dict[str, Any] = {"rate": sampling_rate, "max_power_diff": max_power_diff}
        self.sampling = replace(spec.sampling, **{k: v for k, v in changes.items() if v is not None})
        # Overlapping frames repeat each other, and must not add confidence.
        share = min(1.0, spec.sampling.rate / min(self.sampling.rate, 1 / spec.hops))
        self.head = replace(found, power_diff_weights=tuple(share * weight for weight in found.power_diff_weights))
        self.name, self.labels = found.name, found.labels

    def analyze(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        encoding: str | None = None,
        channel: int | None = None,
        downmix: bool = False,
        min_confidence: float | None = None,
    ) -> Decision:
        """Decide on all of the audio.

        Only `downmix` mixes channels. With several and no `channel`, the answer is that of the one with most speech,
        and it is an error if two of them get different labels.

        >>> Engine().analyze("examples/clips/female.wav").label
        'female'
        >>> Engine().analyze(np.zeros(8000, np.int16), sample_rate=8000).reason
        'no_speech'
        """
        confidence = self.min_confidence(min_confidence)
        # A clip costs so little that the way round through blocks and channels would show.
        if (
            type(source) is np.ndarray
            and source.ndim == 1
            and len(source) <= BLOCK_FRAMES
            and sample_rate
            and not channel
        ):
            runner, evidence = self.runner(sample_rate), RecordingEvidence(self.head)
            _gather(runner, [evidence.add], checked_pcm(to_float(source)))
            return decide(evidence, runner, "end", confidence)
        with open_source(source, sample_rate, encoding, downmix) as recording:
            return self.analyze_recording(recording, channel, confidence)

    def analyze_recording(self, recording: Recording, channel: int | None, min_confidence: float) -> Decision:
        """The layer under `analyze`, for audio that is already open."""
        decisions = self._decide(recording, channel, min_confidence)
        return decisions[_main_channel(decisions)]

    def analyze_channels(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        encoding: str | None = None,
        min_confidence: float | None = None,
    ) -> list[Decision]:
        """A decision for each channel, in order.

        >>> [decision.label for decision in Engine().analyze_channels("examples/clips/male.wav")]
        ['male']
        """
        confidence = self.min_confidence(min_confidence)
        with open_source(source, sample_rate, encoding) as recording:
            return self._decide(recording, None, confidence)

    def _decide(self, recording: Recording, channel: int | None, min_confidence: float) -> list[Decision]:
        return [each for (each,) in decide_channels(recording, recording.select(channel), [(self, min_confidence)])]

    def frames(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        encoding: str | None = None,
        channel: int | None = None,
        downmix: bool = False,
    ) -> Frames:
        """Speech, music, pitch, level and scores row by row, for the channel that `analyze` would answer for.

        >>> frames = Engine().frames("examples/clips/female.wav")
        >>> bool(150 < np.nanmedian(frames.pitch_hz) < 300), round(frames.hop_s, 2)
        (True, 0.03)
        """
        batches: dict[int, list[Frames]] = {}
        found = self.frame_batches(source, sample_rate=sample_rate, encoding=encoding, channel=channel, downmix=downmix)
        for number, batch in found:
            batches.setdefault(number, []).append(batch)
        channels = list(map(Frames.join, batches.values()))
        if len(channels) == 1:
            return channels[0]
        evidences = [RecordingEvidence(self.head) for _ in channels]
        for evidence, frames in zip(evidences, channels, strict=True):
            evidence.add(frames)
        idle = self.runner(RATE_HZ)
        return channels[_main_channel([decide(each, idle, "end", self.min_confidence()) for each in evidences])]

    def frame_batches(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        encoding: str | None = None,
        channel: int | None = None,
        downmix: bool = False,
    ) -> Iterator[tuple[int, Frames]]:
        """Each channel's number and its next rows, a few seconds at a time and at least once, in flat memory."""
        with open_source(source, sample_rate, encoding, downmix) as recording:
            runners = {number: self.runner(recording.sample_rate) for number in recording.select(channel)}
            for block in recording.blocks:
                for number, runner in runners.items():
                    yield from zip(repeat(number), runner.batches(block[:, number]))
        yield from ((number, runner.pull()) for number, runner in runners.items() if not runner.samples_heard)

    def trace(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        encoding: str | None = None,
        channel: int = 0,
        downmix: bool = False,
    ) -> Trace:
        """The votes of one channel's kept frames, one by one. The result grows with the audio.

        >>> trace = Engine().trace("examples/clips/female.wav")
        >>> trace.scores().shape == (len(trace.time_s), 2)
        True
        """
        return Trace(self.frames(source, sample_rate=sample_rate, encoding=encoding, channel=channel, downmix=downmix))

    def segment(
        self,
        source: Source,
        *,
        sample_rate: int | None = None,
        encoding: str | None = None,
        channel: int | None = None,
        downmix: bool = False,
        min_confidence: float | None = None,
        diarize: bool = False,
        max_speakers: int | None = None,
    ) -> list[Segment]:
        """The timeline of each channel in turn, or of the one asked for. Channels with the same sound count as one.

        With `diarize`, each stretch of speech has a `speaker`, of whom a channel has up to `max_speakers`, or else 8.

        >>> [segment.label for segment in Engine().segment("examples/clips/male.wav") if segment.label != "non-speech"]
        ['male']
        """
        settings = DEFAULTS
        if min_confidence is not None:
            settings = replace(settings, min_confidence=self.min_confidence(min_confidence))
        if max_speakers is not None and not diarize:
            raise OptionError("max_speakers is for diarize=True")
        with open_source(source, sample_rate, encoding, downmix) as recording:
            if diarize:
                return diarize_channels(recording, channel, self.runner, max_speakers, settings.min_confidence)
            timelines: dict[int, list[Segment]] = {number: [] for number in recording.select(channel)}
            segmenters = {
                number: self.segmenter(
                    recording.sample_rate, timeline.append, channel=number, settings=settings, is_recording=True
                )
                for number, timeline in timelines.items()
            }
            likeness = Likeness(recording.channels, recording.sample_rate)
            play(recording, [(number, segmenter.hear) for number, segmenter in segmenters.items()], likeness.add)
        for segmenter in segmenters.values():
            segmenter.finish()
        distinct = likeness.distinct(list(timelines), lambda a, b: same_timeline(timelines[a], timelines[b]))
        return [segment for number in distinct for segment in timelines[number]]

    def segmenter(
        self,
        sample_rate: int,
        on_segment: Callable[[Segment], object],
        *,
        channel: int = 0,
        settings: Settings = DEFAULTS,
        is_recording: bool = False,
    ) -> Segmenter:
        """The layer under `segment` and `tracker`: it hears one channel's float32 samples."""
        window = settings.window(self.model.spec, self.sampling.rate)
        return Segmenter(
            self.runner(sample_rate, window),
            window,
            on_segment,
            channel=channel,
            settings=settings,
            is_recording=is_recording,
        )

    def runner(self, sample_rate: int, window: Window | None = None) -> Runner:
        """The layer under all the others: it turns float32 samples into `Frames`."""
        return Runner(self.model, self.head, self.sampling, checked_rate(sample_rate), window)

    def stream(
        self,
        sample_rate: int = 8000,
        encoding: str = "s16le",
        *,
        min_confidence: float | None = None,
        max_speech_s: float | None = DEFAULT_MAX_SPEECH_S,
        no_speech_timeout_s: float | None = _NO_SPEECH_TIMEOUT_S,
        min_level_db: float | None = DEFAULT_MIN_LEVEL_DB,
        on_frames: Callable[[Trace], object] | None = None,
    ) -> Stream:
        """Start hearing one live voice.

        It gives up as `unknown` after `max_speech_s` of speech, or `no_speech_timeout_s` of audio with none; None
        waits for ever. A voice under `min_level_db` dBFS, or a distant one not well over it, is not the caller; with
        None, level plays no part. `on_frames` is called with each batch of kept frames.

        >>> stream = Engine().stream(sample_rate=8000, encoding="mulaw")
        >>> stream.push(b"\\xff" * 160) or stream.finish().label
        'unknown'
        """
        rule = self._stopping_rule(min_confidence, max_speech_s, no_speech_timeout_s)
        return Stream(self.runner, checked_rate(sample_rate), encoding, rule, on_frames, min_level_db)

    def side_head(
        self,
        caller: Caller,
        *,
        min_confidence: float | None = None,
        max_speech_s: float | None = DEFAULT_MAX_SPEECH_S,
        no_speech_timeout_s: float | None = _NO_SPEECH_TIMEOUT_S,
    ) -> SideHead:
        """Decide on the `caller` of a stream or monitor whose engine `serves` this one, with no second pass."""
        side = SideHead(self.head, self._stopping_rule(min_confidence, max_speech_s, no_speech_timeout_s))
        caller.side_heads.append(side)
        return side

    def _stopping_rule(self, confidence: float | None, speech_s: float | None, timeout_s: float | None) -> StoppingRule:
        deadlines_s = deadline_s("max_speech_s", speech_s), deadline_s("no_speech_timeout_s", timeout_s)
        return StoppingRule(self.min_confidence(confidence), *deadlines_s)

    def monitor(
        self,
        sample_rate: int = 8000,
        encoding: str = "s16le",
        *,
        outbound: bool = False,
        threshold: float = ActivitySettings.threshold,
        min_speech_s: float = ActivitySettings.min_speech_s,
        min_silence_s: float = ActivitySettings.min_silence_s,
        min_confidence: float | None = None,
        max_speech_s: float | None = DEFAULT_MAX_SPEECH_S,
        min_level_db: float | None = DEFAULT_MIN_LEVEL_DB,
        on_frames: Callable[[Frames], object] | None = None,
    ) -> Monitor:
        """Start following a whole call: speech, the label, keys, tones, beeps and, if `outbound`, who answered.

        Speech starts after `min_speech_s` with a probability over `threshold`, and ends after `min_silence_s` without.
        `on_frames` is called with each batch of rows, in which all that is not the caller is muted.

        >>> from rtmeta.audio.files import read_audio
        >>> monitor = Engine().monitor(sample_rate=16000)
        >>> events = monitor.push(read_audio("examples/clips/male.wav")[0]) + monitor.finish()
        >>> events[0].type, [event.value for event in events if event.type == "decision"]
        ('speech_start', ['male'])
        """
        rule = self._stopping_rule(min_confidence, max_speech_s, None)
        caller, activity = (
            Caller(self.runner(RATE_HZ), min_level_db),
            ActivitySettings(threshold, min_speech_s, min_silence_s),
        )
        return Monitor(
            caller, checked_rate(sample_rate), encoding, rule, activity, outbound=outbound, on_frames=on_frames
        )

    def tracker(
        self,
        sample_rate: int = 8000,
        encoding: str = "s16le",
        *,
        min_confidence: float | None = None,
        max_speech_s: float | None = DEFAULT_MAX_SPEECH_S,
        min_level_db: float | None = DEFAULT_MIN_LEVEL_DB,
        on_segment: Callable[[Segment], object] | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> Tracker:
        """Start following a live call, with a new decision after each long pause and at each change of label.

        `on_segment` is called with each stretch of the timeline, a few seconds after its end, and `on_event` with
        each of a monitor's events.

        >>> from rtmeta.audio.files import read_audio
        >>> tracker = Engine().tracker(sample_rate=16000)
        >>> clips = [read_audio(f"examples/clips/{name}.wav")[0] for name in ("female", "male")]
        >>> [turn.decision.label for clip in clips for turn in tracker.push(clip)]
        ['female', 'male']
        """
        rule = self._stopping_rule(min_confidence, max_speech_s, None)
        segmenter = self.segmenter(RATE_HZ, on_segment or (lambda _: None))
        caller, activity = Caller(segmenter.runner, min_level_db), ActivitySettings()
        open_monitor = partial(Monitor, caller, checked_rate(sample_rate), encoding, rule, activity)
        return Tracker(open_monitor, segmenter, rule.min_confidence, on_event)

    def min_confidence(self, asked: float | None = None) -> float:
        """The confidence that a label needs: the one asked for, checked, or else the model's own."""
        if asked is None:
            return self.head.stopping.min_confidence
        if not isinstance(asked, (int, float, np.number)) or not 0 <= asked <= 1:
            raise OptionError(f"min_confidence must be a probability from 0 to 1, not {asked!r}")
        return asked

    def serves(self, other: Engine) -> bool:
        """Whether the rows of this engine's runner hold the other's head too."""
        spec, wanted = self.model.spec, other.model.spec
        # `extends` is only the file's word, which may have outlived an edit.
        return other is self or (
            other.model.digest in (self.model.digest, *spec.extends)
            and (other.sampling, wanted.features, wanted.speech_column)
            == (self.sampling, spec.features, spec.speech_column)
            and other.head.columns.stop <= self.model.no_logits.shape[1]
        )


def share_passes(engines: Sequence[Engine]) -> dict[Engine, list[int]]:
    """The fewest of the engines that must run, each with the places of all that it serves."""
    passes: dict[Engine, list[int]] = {}
    for place, engine in sorted(enumerate(engines), key=lambda each: -len(each[1].model.spec.extends)):
        passes.setdefault(next((lead for lead in passes if lead.serves(engine)), engine), []).append(place)
    return passes


def _gather(runner: Runner, takers: Sequence[Callable[[Frames], object]], samples: Floats) -> None:
    for frames in runner.batches(samples):
        for take in takers:
            take(frames)


def decide_channels(
    recording: Recording,
    channels: Sequence[int],
    judges: Sequence[tuple[Engine, float]],
    after_block: Callable[[Floats], object] | None = None,
    on_frames: Callable[[int, Frames], object] = lambda channel, frames: None,
) -> list[list[Decision]]:
    """For each channel, a decision by each engine at the confidence paired with it, from one pass of decoding."""
    passes, readers = share_passes([engine for engine, _ in judges]), []
    tallies: dict[tuple[int, int], tuple[RecordingEvidence, Runner]] = {}
    for channel, (lead, places) in product(channels, passes.items()):
        runner = lead.runner(recording.sample_rate)
        tallies |= {(channel, place): (RecordingEvidence(judges[place][0].head), runner) for place in places}
        takers = [tallies[channel, place][0].add for place in places]
        readers.append((channel, partial(_gather, runner, [*takers, partial(on_frames, channel)])))
    play(recording, readers, after_block)
    return [
        [decide(*tallies[channel, place], "end", confidence) for place, (_, confidence) in enumerate(judges)]
        for channel in channels
    ]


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


def _main_channel(decisions: list[Decision]) -> int:
    if len(decisions) == 1:
        return 0
    labels = {channel: decision.label for channel, decision in enumerate(decisions) if decision.label != UNKNOWN}
    if len(set(labels.values())) > 1:
        heard = ", ".join(f"{channel} {label}" for channel, label in labels.items())
        raise AudioError(f"the channels hold different voices ({heard}): pass channel=, or use analyze_channels")
    return max(range(len(decisions)), key=lambda channel: decisions[channel].speech_s)


@cache
def default_engine() -> Engine:
    """Loaded once, for all that are given no engine."""
    return Engine()


def analyze(
    source: Source,
    *,
    sample_rate: int | None = None,
    encoding: str | None = None,
    channel: int | None = None,
    downmix: bool = False,
    min_confidence: float | None = None,
) -> Decision:
    """`Engine.analyze` with the default model, which is loaded once.

    >>> analyze("examples/clips/male.wav").label
    'male'
    """
    return default_engine().analyze(
        source,
        sample_rate=sample_rate,
        encoding=encoding,
        channel=channel,
        downmix=downmix,
        min_confidence=min_confidence,
    )

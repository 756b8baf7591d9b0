"""The public entry point: a loaded model, and the ways to give it audio."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from rtmeta.audio.files import Source
from rtmeta.audio.mislabelling import checked_pcm
from rtmeta.audio.recording import BLOCK_FRAMES, Recording
from rtmeta.bundled import BUNDLED_MODELS, DEFAULT_MODEL, load_model
from rtmeta.core.decision import DEFAULT_MAX_SPEECH_S, DEFAULT_MIN_LEVEL_DB, Decision
from rtmeta.core.errors import OptionError
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.core.model import Model
from rtmeta.core.pcm import to_float
from rtmeta.core.resample import RATE_HZ, checked_rate
from rtmeta.tasks.activity import ActivitySettings
from rtmeta.tasks.caller import Caller, SideHead
from rtmeta.tasks.classifier import FrameClassifier
from rtmeta.tasks.decision import StoppingRule, deadline_s
from rtmeta.tasks.monitor import Monitor
from rtmeta.tasks.recordings import (
    decide_channels,
    decide_clip,
    frame_batches,
    main_channel,
    main_frames,
    open_source,
    segment_channels,
    trace_channel,
)
from rtmeta.tasks.segments import Segment
from rtmeta.tasks.stream import Stream
from rtmeta.tasks.timeline import DEFAULTS, Segmenter, Settings
from rtmeta.tasks.tracker import Tracker
from rtmeta.tasks.turns import diarize_channels
from rtmeta.tasks.votes import Trace

_NO_SPEECH_TIMEOUT_S = 30.0


class Engine(FrameClassifier):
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
        head = head or (model if isinstance(model, str) and model in BUNDLED_MODELS else None)
        super().__init__(model if isinstance(model, Model) else load_model(model), head, sampling_rate, max_power_diff)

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
        if (
            type(source) is np.ndarray
            and source.ndim == 1
            and len(source) <= BLOCK_FRAMES
            and sample_rate
            and not channel
        ):
            return decide_clip(self, checked_pcm(to_float(source)), sample_rate, confidence)
        with open_source(source, sample_rate, encoding, downmix) as recording:
            return self.analyze_recording(recording, channel, confidence)

    def analyze_recording(self, recording: Recording, channel: int | None, min_confidence: float) -> Decision:
        """The layer under `analyze`, for audio that is already open."""
        decisions = self._decide(recording, channel, min_confidence)
        return decisions[main_channel([each.label for each in decisions], [each.speech_s for each in decisions])]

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
        with open_source(source, sample_rate, encoding, downmix) as recording:
            return main_frames(self, recording, channel)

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
            yield from frame_batches(self, recording, channel)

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
        with open_source(source, sample_rate, encoding, downmix) as recording:
            return trace_channel(self, recording, channel)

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
            return segment_channels(recording, channel, partial(self.segmenter, settings=settings, is_recording=True))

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
        caller = Caller(self.runner(RATE_HZ), min_level_db)
        activity = ActivitySettings(threshold, min_speech_s, min_silence_s)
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

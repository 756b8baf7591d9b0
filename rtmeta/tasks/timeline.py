"""One channel's samples in, its timeline out, in constant memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from rtmeta.core.compiled import Floats
from rtmeta.core.frames import Frames
from rtmeta.core.grid import HOP_S
from rtmeta.core.runner import Runner, Window
from rtmeta.core.spec import ModelSpec
from rtmeta.tasks.decision import choose_label
from rtmeta.tasks.levels import QuietPhraseFilter
from rtmeta.tasks.phrases import Phrase, PhraseFinder
from rtmeta.tasks.segments import NON_SPEECH, Segment, Sound
from rtmeta.tasks.smoothing import Smoother
from rtmeta.tasks.sounds import SoundFinder
from rtmeta.tasks.votes import calibrate

_FRONT_END_LAG_S = 0.06  # A row is complete this long after it starts, resampling included.
_LEAST_SCORE = 1e-3
_MOST_COST = -math.log(_LEAST_SCORE)


@dataclass(frozen=True)
class Settings:
    """Tuned on the `dev` speakers by `tools/measure_segment.py --tune`."""

    window_s: float = 0.75
    """A phrase ends after this much sound, and at each pause."""
    pause_s: float = 0.3
    change_cost: float = 2.0
    """The evidence, in nats, that a change of label needs in mid-speech. It falls to 0 over `max_gap_s` of pause."""
    max_gap_s: float = 1.0
    """A longer pause ends a segment."""
    margin_s: float = 0.2
    """Words begin and end with sounds too weak to be sampled."""
    min_speech_share: float = 0.6
    min_confidence: float = 0.7
    """Chosen, not tuned: a wrong stretch of a timeline costs less than a wrong answer to a caller."""

    def window(self, spec: ModelSpec, sampling_rate: float) -> Window:
        rate = min(sampling_rate, 1 / spec.hops)
        rows = math.ceil(self.window_s * rate / HOP_S)
        return Window(min(spec.memory_frames or rows, rows), max(round(self.pause_s / HOP_S), math.ceil(2 / rate)))


DEFAULTS = Settings()


class Segmenter:
    """Calls `on_segment` for each segment, in order, once later audio can no longer change it.

    In a recording that takes minutes, and voices far under the channel's own are left out.
    """

    def __init__(
        self,
        runner: Runner,
        window: Window,
        on_segment: Callable[[Segment], object],
        *,
        channel: int = 0,
        settings: Settings = DEFAULTS,
        is_recording: bool = False,
    ) -> None:
        self.runner, self._head = runner, runner.head
        self._on_segment, self._channel, self._settings = on_segment, channel, settings
        self._finder = PhraseFinder(len(self._head.labels), window, settings.min_speech_share)
        self._smoother = Smoother(len(self._head.labels))
        self._sounds = SoundFinder()
        self._filter = QuietPhraseFilter(self._head) if is_recording else None
        self._last_speech_s = -math.inf
        self._run: Phrase | None = None  # The settled phrases of the segment in the making, joined.
        self._run_label = 0
        self._told_until_s = 0.0

    @property
    def time_s(self) -> float:
        return self.runner.time_s

    @property
    def long_pause_from_s(self) -> float:
        """The `time_s` after which the pause since the last phrase is known to be long, if it goes on."""
        return self._last_speech_s + self._settings.max_gap_s + _FRONT_END_LAG_S

    @property
    def is_in_long_pause(self) -> bool:
        return self.time_s > self.long_pause_from_s and not self._finder.is_in_speech

    def hear(self, samples: Floats) -> None:
        for frames in self.runner.batches(samples):
            self.add(frames)

    def add(self, frames: Frames) -> None:
        """In place of `hear`, for whoever drives the runner: its latest rows."""
        self._sounds.add(frames)
        self._add(self._finder.add(frames, self.time_s - _FRONT_END_LAG_S))
        if not self._filter and self.is_in_long_pause and not self._finder.has_open_phrase:
            self._end_speech()

    def finish(self) -> None:
        self._add(self._finder.add(self.runner.pull(), math.inf))
        if self._filter:
            self._smooth(self._filter.release(math.inf))
        self._end_speech()
        self._tell_non_speech(self.time_s)

    def current_voice(self) -> Phrase | None:
        """All the speech since the likeliest last change of speaker."""
        voice, voice_label = self._run, self._run_label
        for phrase, label in self._smoother.likeliest():
            voice, voice_label = voice.joined(phrase) if voice and label == voice_label else phrase, label
        return voice

    def _add(self, phrases: list[Phrase]) -> None:
        self._smooth(self._filter.add(phrases) if self._filter else phrases)

    def _smooth(self, phrases: list[Phrase]) -> None:
        settings = self._settings
        for phrase in phrases:
            gap_s, self._last_speech_s = phrase.start_s - self._last_speech_s, phrase.end_s
            if gap_s > settings.max_gap_s:
                self._end_speech()
                change_cost = 0.0
            else:
                change_cost = settings.change_cost * (1 - gap_s / settings.max_gap_s)
            scores = calibrate(phrase.sums, self._head)
            costs = [-math.log(score) if score > _LEAST_SCORE else _MOST_COST for score in scores]
            self._extend(self._smoother.add(phrase, costs, change_cost))

    def _extend(self, settled: list[tuple[Phrase, int]]) -> None:
        for phrase, label in settled:
            if self._run and label != self._run_label:
                self._end_run((self._run.end_s + phrase.start_s) / 2)
            self._run, self._run_label = self._run.joined(phrase) if self._run else phrase, label

    def _end_speech(self) -> None:
        self._extend(self._smoother.flush())
        self._end_run(self.time_s)

    def _end_run(self, latest_end_s: float) -> None:
        run, self._run, settings = self._run, None, self._settings
        if run is None or run.speech_s < self._head.stopping.min_speech_s:
            return
        scores = calibrate(run.sums, self._head)
        label, confidence = choose_label(self._head, scores, run.speech_s, settings.min_confidence), max(scores)
        if (start_s := run.start_s - settings.margin_s) > self._told_until_s + HOP_S:
            self._tell_non_speech(start_s)
        self._tell(min(run.end_s + settings.margin_s, latest_end_s), label, confidence)
        self._sounds.skip(self._told_until_s)

    def _tell_non_speech(self, until_s: float) -> None:
        for end_s, sound in self._sounds.take(self._told_until_s, until_s):
            self._tell(end_s, NON_SPEECH, 1 / len(self._head.labels), sound)

    def _tell(self, end_s: float, label: str, confidence: float, sound: Sound = "speech") -> None:
        if (end_s := round(end_s, 3)) > self._told_until_s:
            start_s, self._told_until_s = self._told_until_s, end_s
            self._on_segment(Segment(start_s, end_s, label, confidence, self._channel, sound=sound))

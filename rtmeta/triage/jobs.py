"""What a worker does to one recording. Each job gives rows of numbers, and has a key under which they are cached."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.errors import AudioError, ModelError
from rtmeta.speakers.background import voice_models
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.networks import fingerprint
from rtmeta.speakers.recognizers import CALIBRATION_FILE, Recognizer, blaming, find_recognizer
from rtmeta.speakers.windows import windows
from rtmeta.triage.measures import measure_windows
from rtmeta.workers import LoadsLazily

_LARGEST_LOG_RATIO = 30


class Job(Protocol):
    @property
    def key(self) -> str: ...

    def __call__(self, recording: Recording) -> Floats: ...


class Measuring:
    """A row of measures per window. It knows no speakers, so one pass serves every later search."""

    @property
    def key(self) -> str:
        return f"measure 3 {fingerprint('quality.onnx', 'speaker.onnx')}"

    def __call__(self, recording: Recording) -> Floats:
        return measure_windows(recording, with_voice=True)


def log_odds(log_ratios: Doubles, richness: float) -> Doubles:
    """For each speaker against strangers and the other speakers, if they share `richness` of the archive equally."""
    masses = np.exp(np.clip(log_ratios, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)) * (richness / len(log_ratios))
    return np.log(masses / (masses.sum() - masses + 1 - richness))  # type: ignore[no-any-return]


@dataclass
class Recognising(LoadsLazily):
    """One row: the best speaker's number, the score, and the channel and start of the window that matched best.

    Digital silence gets no row.
    """

    recognizer: str | Recognizer
    speakers: Speakers
    richness: float
    revision: str = ""

    @cached_property
    def name(self) -> str:
        return find_recognizer(self.recognizer).name

    @cached_property
    def is_calibrated(self) -> bool:
        return bool(getattr(find_recognizer(self.recognizer), "calibrated", False))

    @cached_property
    def key(self) -> str:
        models = f"{voice_models()} {fingerprint('quality.onnx', CALIBRATION_FILE)}"
        return f"recognise 3 {self.name} {self.revision} {self.speakers.digest(self.name)} {self.richness} {models}"

    @cached_property
    def _scorer(self) -> Callable[[Floats], Any]:
        return find_recognizer(self.recognizer).scorer(self.speakers.models_of(self.name))

    def _scores(self, samples: Floats) -> Doubles:
        with blaming(self.name):
            scores = np.asarray(self._scorer(samples), float)
        if scores.shape != (len(self.speakers.names),):
            raise ModelError(f"the recogniser {self.name} must give one score for each speaker")
        if not np.isfinite(scores).all():
            raise AudioError(f"the recogniser {self.name} gave a score that is not finite")
        return log_odds(scores, self.richness) if self.is_calibrated else scores

    def __call__(self, recording: Recording) -> Floats:
        shape = (recording.channels, len(self.speakers.names))
        best, best_start_s, total, count = np.full(shape, -np.inf), np.zeros(shape), np.full(shape[1], -np.inf), 0
        for channel, start_s, samples in windows(recording):
            if not samples.any():  # Digital silence is nobody's.
                continue
            scores = self._scores(samples)
            best_start_s[channel, scores > best[channel]] = start_s
            best[channel], total = np.maximum(best[channel], scores), np.logaddexp(total, scores)
            count += 1
        if not count:
            return np.empty((0, 4), np.float32)
        # A long file gets many tries at a chance match. The mean of its windows' odds allows for that.
        overall = total - np.log(count) if self.is_calibrated else best.max(axis=0)
        speaker = overall.argmax()
        channel = int(best[:, speaker].argmax())
        return np.array([[speaker, overall[speaker], channel, best_start_s[channel, speaker]]], np.float32)

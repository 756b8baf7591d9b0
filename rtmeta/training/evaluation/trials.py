"""Put one recording to one model in every way that an evaluation reports."""

import copy
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.decision import Decision
from rtmeta.core.grid import FRAME_SAMPLES
from rtmeta.core.resample import RATE_HZ
from rtmeta.engine import Engine

WAITS_S = (0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0)
SAMPLING_RATES = (1, 1 / 2, 1 / 3, 1 / 5, 1 / 10, 1 / 20)
SAMPLING_WAIT_S = 2.0
CONFIDENCES = (0.7, 0.8, 0.9, 0.95, 0.99)
DEADLINES_S = (0.5, 1.0, 2.0, 3.0)
SETTINGS = tuple(product(CONFIDENCES, DEADLINES_S))


@dataclass(frozen=True, slots=True)
class Answer:
    """What a live stream decided."""

    label: str
    confidence: float
    wait_s: float
    """From the start of speech."""


@dataclass(frozen=True, slots=True)
class Trial:
    """An *error* is that of the forced choice: 0 or 1, or the chance of a wrong guess among tied labels."""

    live: Answer
    error_whole: float
    error_by_wait: Doubles
    error_by_rate: Doubles
    kept_by_rate: Doubles
    by_setting: tuple[Answer, ...]


def forced_errors(scores: Doubles, truth: int | np.ndarray) -> Doubles:
    """An error per row of `scores`."""
    leaders = scores == scores.max(axis=1, keepdims=True)
    return np.asarray(1 - leaders[np.arange(len(scores)), truth] / leaders.sum(axis=1))


class Examiner:
    """Runs the engine's own streams, so that the figures are what a caller would get."""

    def __init__(self, engine: Engine, min_confidence: float | None, max_speech_s: float) -> None:
        self.engine, self.setting = engine, (engine.min_confidence(min_confidence), max_speech_s)
        engine.stream(max_speech_s=max_speech_s)  # Refuses a bad deadline before any audio is read.
        self._by_rate = [copy.copy(engine) for _ in SAMPLING_RATES]
        for other, rate in zip(self._by_rate, SAMPLING_RATES, strict=True):
            other.sampling = replace(engine.sampling, rate=rate)

    def _answer(self, audio: bytes, onset_s: float, min_confidence: float, max_speech_s: float) -> Answer:
        stream = self.engine.stream(RATE_HZ, "f32le", min_confidence=min_confidence, max_speech_s=max_speech_s)
        decision = stream.push(audio) or stream.finish()
        return Answer(decision.label, decision.confidence, max(0.0, decision.time_s - onset_s))

    def run(self, samples: Floats, onset: int, label: str) -> Trial:
        """`samples` are at 8 kHz, and speech starts at sample `onset`."""
        truth, onset_s, audio = self.engine.labels.index(label), onset / RATE_HZ, samples.tobytes()
        trace = self.engine.trace(samples, sample_rate=RATE_HZ)
        sums = np.pad(trace.sums(), ((1, 0), (0, 0)))
        heard = np.searchsorted(trace.time_s + FRAME_SAMPLES / RATE_HZ, np.add((*WAITS_S, np.inf), onset_s))
        errors = forced_errors(sums[heard], truth)
        start = samples[: onset + round(SAMPLING_WAIT_S * RATE_HZ)]
        thinned: list[Decision] = [engine.analyze(start, sample_rate=RATE_HZ) for engine in self._by_rate]
        answers = {setting: self._answer(audio, onset_s, *setting) for setting in {*SETTINGS, self.setting}}
        return Trial(
            live=answers[self.setting],
            error_whole=float(errors[-1]),
            error_by_wait=errors[:-1],
            error_by_rate=forced_errors(np.array([list(decision.scores.values()) for decision in thinned]), truth),
            kept_by_rate=np.array([decision.kept_share for decision in thinned]),
            by_setting=tuple(answers[setting] for setting in SETTINGS),
        )

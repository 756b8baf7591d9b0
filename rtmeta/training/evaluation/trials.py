"""Put one recording to one model in every way that an evaluation reports."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from rtmeta.core.compiled import Doubles
from rtmeta.core.decision import Decision
from rtmeta.core.grid import FRAME_SAMPLES
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.scenes import Scene
from rtmeta.engine import Engine
from rtmeta.tasks.stream import Stream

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
    is_early: bool = False
    """It came before the caller spoke, and so is wrong whatever it is."""


@dataclass(frozen=True, slots=True)
class Forced:
    """An *error* is that of the forced choice: 0 or 1, or the chance of a wrong guess among tied labels."""

    error_whole: float
    error_by_wait: Doubles
    error_by_rate: Doubles
    kept_by_rate: Doubles


@dataclass(frozen=True, slots=True)
class Trial:
    live: Answer
    by_setting: tuple[Answer, ...]
    forced: Forced | None
    """None where the caller never speaks."""


def forced_errors(scores: Doubles, truth: int | np.ndarray) -> Doubles:
    """An error per row of `scores`."""
    leaders = scores == scores.max(axis=1, keepdims=True)
    return np.asarray(1 - leaders[np.arange(len(scores)), truth] / leaders.sum(axis=1))


class TrialRunner:
    """Runs the engine's own streams, so that the figures are what a caller would get."""

    def __init__(self, engine: Engine, min_confidence: float | None, max_speech_s: float, *, sweep: bool) -> None:
        self.engine, self.setting = engine, (engine.min_confidence(min_confidence), max_speech_s)
        engine.stream(max_speech_s=max_speech_s)  # Refuses a bad deadline before any audio is read.
        self._settings = SETTINGS if sweep else ()
        rates = SAMPLING_RATES if sweep else ()
        self._by_rate = [copy.copy(engine) for _ in rates]
        for other, rate in zip(self._by_rate, rates, strict=True):
            other.sampling = replace(engine.sampling, rate=rate)

    def run(self, scene: Scene, label: str) -> Trial:
        answers = {setting: self._answer(scene, *setting) for setting in {*self._settings, self.setting}}
        forced = None if scene.onset is None else self._forced(scene, scene.onset, self.engine.labels.index(label))
        return Trial(answers[self.setting], tuple(answers[setting] for setting in self._settings), forced)

    def _answer(self, scene: Scene, min_confidence: float, max_speech_s: float) -> Answer:
        stream = _open_stream(self.engine, scene, min_confidence, max_speech_s)
        decision = stream.push(scene.samples) or stream.finish()
        wait_s = -np.inf if scene.onset is None else decision.time_s - scene.onset / RATE_HZ
        return Answer(decision.label, decision.confidence, max(0.0, wait_s), scene.has_other_sound and wait_s <= 0)

    def _forced(self, scene: Scene, onset: int, truth: int) -> Forced:
        ends = [onset + round(wait_s * RATE_HZ) for wait_s in WAITS_S]
        sampling_end = onset + round(SAMPLING_WAIT_S * RATE_HZ)
        if scene.has_other_sound:  # Only a stream knows whose evidence to leave out.
            scores = _scores(_current_decisions(self.engine, scene, [*ends, max(ends[-1], len(scene.samples))]))
            thinned = [_current_decisions(engine, scene, [sampling_end])[0] for engine in self._by_rate]
        else:
            trace = self.engine.trace(scene.samples, sample_rate=RATE_HZ)
            heard = np.searchsorted(trace.time_s * RATE_HZ + FRAME_SAMPLES, [*ends, np.inf])
            scores = np.pad(trace.sums(), ((1, 0), (0, 0)))[heard]
            thinned = [engine.analyze(scene.samples[:sampling_end], sample_rate=RATE_HZ) for engine in self._by_rate]
        errors, kept = forced_errors(scores, truth), np.array([decision.kept_share for decision in thinned])
        by_rate = forced_errors(_scores(thinned), truth) if thinned else np.empty(0)
        return Forced(float(errors[-1]), errors[:-1], by_rate, kept)


def _open_stream(engine: Engine, scene: Scene, min_confidence: float, max_speech_s: float | None) -> Stream:
    stream = engine.stream(RATE_HZ, "f32le", min_confidence=min_confidence, max_speech_s=max_speech_s)
    if scene.prompt is not None:
        stream.push_prompt(scene.prompt)
    return stream


def _current_decisions(engine: Engine, scene: Scene, ends: Sequence[int]) -> list[Decision]:
    """What a stream that never settles would answer at each of these samples."""
    stream, decisions = _open_stream(engine, scene, 1, None), []
    for piece in np.split(scene.samples, ends)[:-1]:
        stream.push(piece)
        decisions.append(stream.current)
    return decisions


def _scores(decisions: Sequence[Decision]) -> Doubles:
    return np.array([list(decision.scores.values()) for decision in decisions])

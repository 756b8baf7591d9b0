"""Fit a head's calibration and stopping rule on held-out calls, by running the engine's own streams."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from rtmeta.core.compiled import Doubles
from rtmeta.core.decision import UNKNOWN
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.spec import Calibration, Head
from rtmeta.data.simulator import Call
from rtmeta.engine import Engine
from rtmeta.tasks.votes import Trace
from rtmeta.training.weights import balancing_weights, search_weights, sums_by_indicator

Truth = NDArray[np.int64]
_STRETCHES_S, _TOLERANCES = (0.06, 0.12, 0.24), (0.01, 0.02, 0.05, 0.15)
# In units of one wrong answer.
_COST_OF_UNKNOWN, _COST_PER_WAIT_S = 0.2, 0.01


@dataclass(frozen=True)
class Outcomes:
    """A row per call."""

    scores: Doubles
    answered: NDArray[np.bool_]
    wait_s: Doubles

    def cost(self, truth: Truth) -> float:
        wrong = self.answered & (self.scores.argmax(axis=1) != truth)
        return float(
            balancing_weights(truth) @ (wrong + _COST_OF_UNKNOWN * ~self.answered + _COST_PER_WAIT_S * self.wait_s)
        )


def _trace(engine: Engine, call: Call) -> Trace:
    return Trace(engine.runner(RATE_HZ).process(call.samples))


def with_searched_weights(engine: Engine, calls: Sequence[Call], truth: Truth, random: Generator) -> Head:
    """For a head that does not weigh its own rows: a weight for each PowerDiff."""
    traces, values = (_trace(engine, call) for call in calls), engine.sampling.max_power_diff + 1
    sums = np.stack([sums_by_indicator(trace.power_diff.astype(int), trace.probabilities, values) for trace in traces])
    return replace(engine.head, power_diff_weights=tuple(search_weights(sums, truth, random).round(3).tolist()))


def run_calls(engine: Engine, head: Head, calls: Sequence[Call]) -> Outcomes:
    """What live streams decide when `head` replaces the engine's own."""
    engine, decisions = copy.copy(engine), []
    engine.head = head
    for call in calls:
        stream = engine.stream(RATE_HZ, "f32le", no_speech_timeout_s=None)
        decisions.append(stream.push(call.samples.tobytes()) or stream.finish())
    return Outcomes(
        np.array([list(decision.scores.values()) for decision in decisions]),
        np.array([decision.label != UNKNOWN for decision in decisions]),
        np.array([decision.time_s - call.onset_s for decision, call in zip(decisions, calls, strict=True)]),
    )


def _cross_entropy(log_odds: Doubles, truth: Truth) -> float:
    return float(-balancing_weights(truth) @ log_softmax(log_odds, axis=1)[np.arange(len(truth)), truth])


def _fit_on_prefixes(engine: Engine, calls: Sequence[Call], truth: Truth) -> Calibration:
    prefixes = []
    for call in calls:
        trace = _trace(engine, call)
        sums = trace.sums()
        prefixes.append(sums[np.cumsum(trace.speech_s) >= engine.head.stopping.min_speech_s][::4])
    sums, labels = np.concatenate(prefixes), np.repeat(truth, [len(rows) for rows in prefixes])
    if not len(sums):
        return engine.head.calibration
    start = np.log([engine.head.calibration.prior_weight, engine.head.calibration.exponent])
    found = minimize(
        lambda x: _cross_entropy(np.exp(x[1]) * np.log(sums + np.exp(x[0])), labels), start, bounds=[(-6, 5), (-4, 3)]
    )
    return Calibration(*np.exp(found.x).tolist())


def _refit_at_stopping(engine: Engine, head: Head, calls: Sequence[Call], truth: Truth) -> Head:
    """Stopping at the first confident moment picks lucky moments, so confidence has to be fitted there."""
    outcomes = run_calls(engine, head, calls)
    if not outcomes.answered.any():
        return head
    log_odds, labels = np.log(outcomes.scores[outcomes.answered] + 1e-300), truth[outcomes.answered]
    # Few calls are often all right, which must not buy certainty.
    factor = minimize_scalar(
        lambda x: _cross_entropy(x * log_odds, labels) + (x - 1) ** 2 / len(labels), bounds=(0.3, 1.5)
    ).x
    return replace(head, calibration=replace(head.calibration, exponent=float(head.calibration.exponent * factor)))


def calibrate(engine: Engine, calls: Sequence[Call], truth: Truth, max_median_wait_s: float = np.inf) -> Head:
    """The engine's head with its calibration and plateau fitted. `truth` holds each call's label number."""
    head = replace(engine.head, calibration=_fit_on_prefixes(engine, calls, truth))
    head = _refit_at_stopping(engine, head, calls, truth)
    frames_per_s = 100 * engine.sampling.rate
    rules = (
        replace(head.stopping, stretch_frames=max(2, round(stretch_s * frames_per_s)), tolerance=tolerance)
        for stretch_s, tolerance in product(_STRETCHES_S, _TOLERANCES)
    )

    def rank(candidate: Head) -> tuple[float, float]:
        outcomes = run_calls(engine, candidate, calls)
        return max(float(np.median(outcomes.wait_s)), max_median_wait_s), outcomes.cost(truth)

    head = min((replace(head, stopping=rule) for rule in rules), key=rank)
    return _refit_at_stopping(engine, head, calls, truth)

"""Sum one model's trials up. Every rate is balanced: each label counts the same, however many recordings it has."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtmeta.core.decision import UNKNOWN
from rtmeta.training.evaluation.intervals import Rate, rate
from rtmeta.training.evaluation.ordering import in_order
from rtmeta.training.evaluation.trials import SAMPLING_RATES, SETTINGS, WAITS_S, Answer, Trial
from rtmeta.training.weights import balancing_weights

_BAND_EDGES = (0, 0.6, 0.8, 0.9, 0.95, 0.99, 1)


@dataclass(frozen=True)
class Live:
    """How streams did. `wrong` and `unknown` are shares of all calls; waits are those of the answered ones."""

    wrong: Rate
    unknown: Rate
    median_wait_s: float | None
    p90_wait_s: float | None


@dataclass(frozen=True)
class Figures:
    recordings: int
    speakers: int
    live: Live
    error_1s: Rate | None
    """Of the forced choice, one second after speech starts. None where the caller never speaks."""
    error_whole: Rate | None
    """Of the forced choice on the whole recording."""


@dataclass(frozen=True)
class Band:
    """The live answers whose confidence was from `low` to `high`."""

    low: float
    high: float
    answers: int
    claimed: float
    right: Rate


@dataclass(frozen=True)
class AtWait:
    wait_s: float
    error: Rate


@dataclass(frozen=True)
class AtRate:
    sampling_rate: float
    kept_share: float
    error: Rate


@dataclass(frozen=True)
class AtSetting:
    min_confidence: float
    max_speech_s: float
    live: Live


@dataclass(frozen=True)
class Report:
    """One model in one condition."""

    model: str
    condition: str
    label_column: str
    min_confidence: float
    max_speech_s: float
    overall: Figures
    by_label: dict[str, Figures]
    by_column: dict[str, dict[str, Figures]]
    confusion: dict[str, dict[str, int]]
    """For each true label, how often each live answer came."""
    calibration: list[Band]
    by_wait: list[AtWait]
    by_sampling_rate: list[AtRate]
    by_setting: list[AtSetting]


class _Group:
    def __init__(self, trials: Sequence[Trial], labels: NDArray[np.str_], speakers: NDArray[np.intp]) -> None:
        self.trials, self.labels, self.speakers = trials, labels, speakers
        self.forced = [trial.forced for trial in trials if trial.forced]

    def part(self, rows: Sequence[int]) -> _Group:
        return _Group([self.trials[row] for row in rows], self.labels[rows], self.speakers[rows])

    def rate(self, outcomes: ArrayLike) -> Rate:
        return rate(outcomes, self.speakers, self.labels)

    def are_right(self, answers: Sequence[Answer]) -> NDArray[np.bool_]:
        return np.array([a.label == label and not a.is_early for a, label in zip(answers, self.labels, strict=True)])

    def live(self, answers: Sequence[Answer]) -> Live:
        given = np.array([answer.label for answer in answers])
        waits_s = [answer.wait_s for answer in answers if answer.label != UNKNOWN and not answer.is_early]
        median_s, p90_s = np.quantile(waits_s, (0.5, 0.9)).tolist() if waits_s else (None, None)
        wrong = (given != UNKNOWN) & ~self.are_right(answers)
        return Live(self.rate(wrong), self.rate(given == UNKNOWN), median_s, p90_s)

    def figures(self) -> Figures:
        return Figures(
            recordings=len(self.trials),
            speakers=len(set(self.speakers.tolist())),
            live=self.live([trial.live for trial in self.trials]),
            error_1s=self.rate([f.error_by_wait[WAITS_S.index(1.0)] for f in self.forced]) if self.forced else None,
            error_whole=self.rate([f.error_whole for f in self.forced]) if self.forced else None,
        )

    def split_by(self, values: Sequence[str]) -> dict[str, Figures]:
        rows: dict[str, list[int]] = {}
        for row, value in enumerate(values):
            rows.setdefault(value, []).append(row)
        return {value: self.part(rows[value]).figures() for value in in_order(Counter(values))}

    def bands(self) -> list[Band]:
        given = np.array([trial.live.label for trial in self.trials])
        claimed = np.array([trial.live.confidence for trial in self.trials])
        weights = balancing_weights(np.unique(self.labels, return_inverse=True)[1])
        numbers = np.where(given == UNKNOWN, -1, np.digitize(claimed, _BAND_EDGES[1:-1]))
        bands, are_right = [], self.are_right([trial.live for trial in self.trials])
        for number in np.unique(numbers[numbers >= 0]):
            rows = numbers == number
            right = rate(are_right[rows], self.speakers[rows], weights=weights[rows])
            mean = float(np.average(claimed[rows], weights=weights[rows]))
            bands.append(Band(_BAND_EDGES[number], _BAND_EDGES[number + 1], int(rows.sum()), mean, right))
        return bands


def summarise(
    title: tuple[str, str, str],
    setting: tuple[float, float],
    trials: Sequence[Trial],
    labels: Sequence[str],
    speakers: Sequence[str],
    columns: Mapping[str, Sequence[str]],
) -> Report:
    """`title` is the model, the condition and the label's column. The sequences have an item per trial."""
    group = _Group(trials, np.array(labels), np.unique(speakers, return_inverse=True)[1])
    confusion: dict[str, dict[str, int]] = {}
    for (label, given), count in sorted(Counter(zip(labels, (t.live.label for t in trials), strict=True)).items()):
        confusion.setdefault(label, {})[given] = count
    by_wait = np.transpose([forced.error_by_wait for forced in group.forced])
    by_rate = np.transpose([forced.error_by_rate for forced in group.forced])
    kept = np.transpose([forced.kept_by_rate for forced in group.forced])
    by_setting = zip(*(trial.by_setting for trial in trials), strict=True)
    return Report(
        *title,
        *setting,
        overall=group.figures(),
        by_label=dict(sorted(group.split_by(labels).items())),
        by_column={name: group.split_by(values) for name, values in columns.items()},
        confusion=confusion,
        calibration=group.bands(),
        by_wait=[AtWait(WAITS_S[n], group.rate(errors)) for n, errors in enumerate(by_wait)],
        by_sampling_rate=[
            AtRate(SAMPLING_RATES[n], float(kept[n].mean()), group.rate(e)) for n, e in enumerate(by_rate)
        ],
        by_setting=[AtSetting(*SETTINGS[n], group.live(answers)) for n, answers in enumerate(by_setting)],
    )

"""Simulated searches, to fit the default recogniser's calibration and the learned triage on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.speakers.back_end import BackEnd
from rtmeta.speakers.background import cohort_cosine
from rtmeta.speakers.recognizers import Arrays, EmbeddingScorer
from rtmeta.speakers.voiceprints import Voiceprint
from rtmeta.speakers.windows import Window
from rtmeta.triage.fusion import CLUES, Fusion, clues
from rtmeta.triage.logistic import fit_logistic
from rtmeta.triage.measures import SPEECH_SHARE, measure_window
from rtmeta.triage.searching import DEFAULT_RICHNESS
from tools.triage.voices import Utterance

Flags = NDArray[np.bool_]


def _agree(archive: Sequence[Utterance], enrolments: Sequence[Utterance], name: str) -> Flags:
    return np.equal.outer(*([getattr(each, name) for each in side] for side in (archive, enrolments)))


@dataclass(frozen=True)
class Trials:
    """Every utterance of an archive against every enrolment. The flags are utterances by enrolments."""

    prints: list[Voiceprint]
    measured: Floats
    """Of each utterance's first window."""
    is_target: Flags
    is_void: Flags
    """The same person at another speed, or in the session that was enrolled: it counts neither way."""
    is_same_speed: Flags

    @classmethod
    def of(cls, enrolments: Sequence[Utterance], archive: Sequence[Utterance]) -> Self:
        reader, speed, session = (_agree(archive, enrolments, name) for name in ("reader", "speed", "session"))
        prints = [Voiceprint.total(map(Voiceprint.of, each.windows)) for each in archive]
        measured = np.array([measure_window(Window(0, 0, a.windows[0]), with_voice=True) for a in archive])
        return cls(prints, measured, reader & speed & ~session, reader & (session | ~speed), speed)

    def evidence(self, models: Arrays, back_end: BackEnd) -> Floats:
        return np.array(list(map(EmbeddingScorer(models, back_end).evidence, self.prints)))

    def fit_calibration(self, evidence: Floats) -> Doubles:
        """Weights that turn evidence into a log-likelihood ratio: the trials' own odds are taken out of the bias.

        Voices at different speeds are easier to tell apart than real ones, so they make no trial.
        """
        is_trial = self.is_same_speed & ~self.is_void
        rows, truth = evidence[is_trial], self.is_target[is_trial]
        weights = fit_logistic(rows, truth, np.zeros(rows.shape[1]), 0.1)
        weights[-1] -= np.log(truth.sum() / (~truth).sum())
        return weights

    def archives(
        self, count: int, sizes: Sequence[int]
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp], Doubles]]:
        """Enrolments of different people, their archive's utterances, and weights that give it the default richness."""
        random, has_speech = np.random.default_rng(0), self.measured[:, SPEECH_SHARE] > 0
        is_own = self.is_target | self.is_void
        for number in range(count):
            order = random.permutation(is_own.shape[1])
            firsts = np.unique(is_own[:, order].argmax(axis=0), return_index=True)[1]
            enrolled = order[random.permutation(firsts)[: sizes[number % len(sizes)]]]
            rows = np.flatnonzero(has_speech & ~self.is_void[:, enrolled].any(axis=1))
            is_wanted = self.is_target[np.ix_(rows, enrolled)].any(axis=1)
            share = is_wanted.mean()
            yield enrolled, rows, np.where(is_wanted, DEFAULT_RICHNESS / share, (1 - DEFAULT_RICHNESS) / (1 - share))

    def fit_fusion(self, centres: Floats, scores: Floats) -> Fusion:
        """For the recogniser that gave these `scores`."""
        parts = []
        for enrolled, rows, weights in self.archives(24, (3, 10, 20)):
            found = clues(self.measured[rows], centres[enrolled], cohort_cosine(centres[enrolled]))
            is_right = self.is_target[rows, enrolled[scores[np.ix_(rows, enrolled)].argmax(axis=1)]]
            parts.append((found, is_right, weights))
        found, is_right, weights = map(np.concatenate, zip(*parts, strict=True))
        # A few dozen voices are too few to fit their own cohort's weight: it counts against half of the likeness.
        free = np.delete(np.eye(len(CLUES)), tied := CLUES.index("speaker_crowding"), axis=1)
        free[tied, CLUES.index("likeness")] = -0.5
        return Fusion(free @ fit_logistic(found @ free, is_right, np.zeros(len(CLUES) - 1), 1.0, weights))

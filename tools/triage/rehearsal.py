"""Searches rehearsed on simulated archives, to fit the recogniser's calibration and the learned triage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.simulator import other_sound
from rtmeta.speakers.background import cohort_cosine
from rtmeta.speakers.recognizers import GMM_UBM, Embedding
from rtmeta.speakers.windows import Window
from rtmeta.triage.fusion import CLUES, Fusion, clues
from rtmeta.triage.logistic import fit_logistic
from rtmeta.triage.measures import measure_window
from rtmeta.triage.searching import DEFAULT_RICHNESS
from tools.recipes.corpus import Corpus, Person
from tools.triage.damage import Damager
from tools.triage.speaker_export import in_windows

_SPEEDS = (0.92, 1.0, 1.09)
_NOBODY = -1


@dataclass(frozen=True)
class Rehearsal:
    """Every window against every voice that could be enrolled from another session."""

    measured: Floats
    centres: Floats
    evidence: Floats
    plain_scores: Floats
    is_target: NDArray[np.bool_]
    is_twin: NDArray[np.bool_]
    """The same person at another speed, who counts neither way."""

    def archives(self, count: int, sizes: tuple[int, ...]) -> Iterator[tuple[NDArray, NDArray, Doubles]]:
        """Enrolled voices, the windows in their archive, and weights that give it the default richness."""
        random = np.random.default_rng(0)
        for number in range(count):
            voices = random.choice(len(self.centres), sizes[number % len(sizes)], replace=False)
            is_wanted = self.is_target[:, voices].any(axis=1)
            rows = np.flatnonzero(is_wanted | ~self.is_twin[:, voices].any(axis=1))
            share = is_wanted[rows].mean()
            weights = np.where(is_wanted[rows], DEFAULT_RICHNESS / share, (1 - DEFAULT_RICHNESS) / (1 - share))
            yield voices, rows, weights

    def clues(self, voices: NDArray, rows: NDArray) -> Floats:
        return clues(self.measured[rows], self.centres[voices], cohort_cosine(self.centres[voices]))

    def right(self, scores: Floats, voices: NDArray, rows: NDArray) -> NDArray[np.bool_]:
        return self.is_target[rows, voices[scores[np.ix_(rows, voices)].argmax(axis=1)]]


def rehearse(corpus: Corpus, people: list[Person], split: str, windows_each: int, seed: int) -> Rehearsal:
    random, around = np.random.default_rng(seed), corpus.surroundings(split)
    damage, enrolled, owners, heard = Damager(random, around), [], [], []
    for number, person in enumerate(people):
        for turn, speed in enumerate(_SPEEDS):
            sessions, voice = list(person.sessions), _NOBODY
            if len(sessions) > 1:
                clips, voice = sessions.pop(turn % len(sessions))[:5], len(enrolled)
                enrolled.append([window for clip in clips for window in in_windows(clip.narrow(speed))])
                owners.append(number)
            clips = [clip.narrow(speed) for session in sessions for clip in session]
            for index in range(windows_each):
                size = int(RATE_HZ * (random.uniform(3, 5) if random.random() < 0.85 else random.uniform(0.4, 3)))
                clip = clips[index % len(clips)]
                clip = clip[random.integers(max(1, len(clip) - size)) :][:size]
                is_speech = random.random() < 0.96
                damaged = damage(clip if is_speech else other_sound(random, around, size), 1.2, 0.04)
                heard.append((damaged.samples, *((voice, number) if is_speech and damaged.has_speech else (-1, -1))))
    windows, voices, persons = zip(*heard, strict=True)
    models = Embedding().enroll(enrolled)
    evidence_of, plain = Embedding().evidence_of(models), GMM_UBM.scorer(GMM_UBM.enroll(enrolled))
    is_target = np.array(voices)[:, None] == np.arange(len(enrolled))
    return Rehearsal(
        np.array([measure_window(Window(0, 0, window), with_voice=True) for window in windows]),
        models["centres"],
        np.array([evidence_of(window) for window in windows]),
        np.array([plain(window) for window in windows]),
        is_target,
        (np.array(persons)[:, None] == owners) & ~is_target,
    )


def fit_calibration(rehearsal: Rehearsal) -> Doubles:
    """Weights that turn evidence into a log-likelihood ratio: the trials' own odds are taken out of the bias."""
    rows, truth = rehearsal.evidence[~rehearsal.is_twin], rehearsal.is_target[~rehearsal.is_twin]
    weights = fit_logistic(rows, truth, np.zeros(rows.shape[1]), 0.1)
    weights[-1] -= np.log(truth.sum() / (~truth).sum())
    return weights


def fit_fusion(rehearsal: Rehearsal, scores: Floats) -> Fusion:
    parts = [
        (rehearsal.clues(voices, rows), rehearsal.right(scores, voices, rows), weights)
        for voices, rows, weights in rehearsal.archives(30, (3, 10, 20))
    ]
    rows, right, weights = map(np.concatenate, zip(*parts, strict=True))
    return Fusion(fit_logistic(rows, right, np.zeros(len(CLUES)), 1.0, weights))

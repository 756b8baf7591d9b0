"""The voices that the search's back end is fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import by_phone
from rtmeta.data.impairments import impair
from rtmeta.data.lines import Surroundings, excerpt
from rtmeta.data.signals import gain, log_uniform, unit_level
from rtmeta.data.simulator import other_sound
from rtmeta.speakers.windows import WINDOW_S
from tools.recipes.corpus import Clip, Corpus

Pcm = NDArray[np.int16]
NOBODY = -1
_STRANGERS_SPEEDS = (0.87, 0.91, 0.95, 1.05, 1.09, 1.14)  # Never 1, so that no real person's voiceprint ships.
_READERS_SPEEDS = (0.93, 1.0, 1.08)
_UTTERANCES_EACH = 56


@dataclass(frozen=True)
class Utterance:
    pcm: Pcm
    reader: int
    speed: float
    session: int

    @property
    def windows(self) -> list[Floats]:
        return in_windows(self.pcm)


def in_windows(pcm: Pcm) -> list[Floats]:
    return np.array_split(pcm * np.float32(1 / 32768), max(1, round(len(pcm) / RATE_HZ / WINDOW_S)))


def _pcm(samples: Floats) -> Pcm:
    return np.round(samples * (20000 / (np.abs(samples).max() + 1e-9))).astype(np.int16)


def _said(clips: Sequence[Clip], speed: float) -> Floats:
    return np.concatenate([clip.narrow(speed) for clip in clips])


def _enrolment(random: Generator, voice: Floats) -> Pcm:
    return _pcm(by_phone(voice) if random.random() < 0.35 else voice)


def _part(random: Generator, voice: Floats, seconds: float) -> Floats:
    size = int(seconds * RATE_HZ)
    return unit_level(voice[random.integers(max(1, len(voice) - size)) :][:size])


def _in_archive(random: Generator, voice: Floats, around: Surroundings) -> Pcm:
    """Mostly radio, and else a telephone call."""
    if random.random() < 0.75:
        return _pcm(impair(random, voice, around, 1.3).samples)
    return _pcm(by_phone(voice + excerpt(random, around.noises, len(voice)) * gain(-random.uniform(12, 45))))


def strangers(corpus: Corpus) -> list[tuple[Pcm, list[Pcm]]]:
    """Training voices, none of them Common Voice's: each as it might be enrolled, and in three damaged stretches."""

    def make() -> Iterator[tuple[Pcm, list[Pcm]]]:
        random, around = np.random.default_rng(0), corpus.surroundings("train")
        for person in corpus.people("train"):
            count = {"common_voice": 0, "librispeech": len(_STRANGERS_SPEEDS)}.get(person.corpus, 3)
            for speed in random.choice(_STRANGERS_SPEEDS, count, replace=False):
                voice = _said([person.clips[n] for n in random.permutation(len(person.clips))[:6]], speed)
                damaged = [_in_archive(random, _part(random, voice, 3), around) for _ in range(3)]
                if len(voice) > 5 * RATE_HZ:
                    yield _enrolment(random, voice[: 16 * RATE_HZ]), damaged

    return corpus.cached("search-strangers", lambda: list(make()))


def readers(corpus: Corpus, split: str) -> tuple[list[Utterance], list[Utterance]]:
    """Enrolments and an archive's utterances, of people who were recorded more than once."""

    def make() -> tuple[list[Utterance], list[Utterance]]:
        random, around, enrolments, archive = np.random.default_rng(0), corpus.surroundings(split), [], []
        for reader, person in enumerate(person for person in corpus.people(split) if len(person.sessions) > 1):
            for speed in _READERS_SPEEDS:
                sessions = [_said(clips, speed) for clips in person.sessions]
                for session in random.permutation(len(sessions))[:2]:
                    voice = _part(random, sessions[session], log_uniform(random, 8, 45))
                    enrolments.append(Utterance(_enrolment(random, voice), reader, speed, session))
                for number, draw in enumerate(random.random(_UTTERANCES_EACH)):
                    bounds_s = (0.5, 3) if draw < 0.12 else (3, 5) if draw < 0.86 else (5, 20)
                    session = number % len(sessions)
                    voice, who = _part(random, sessions[session], log_uniform(random, *bounds_s)), reader
                    if random.random() < 0.04:
                        voice, who = unit_level(other_sound(random, around, len(voice))), NOBODY
                    archive.append(Utterance(_in_archive(random, voice, around), who, speed, session))
        return enrolments, archive

    return corpus.cached(f"search-readers-{split}", make)

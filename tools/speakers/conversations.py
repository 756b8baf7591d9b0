"""Assemble telephone conversations from people who were recorded alone, knowing who speaks when."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.grid import HOP_S, HOP_SAMPLES
from rtmeta.data.conditions import in_condition
from rtmeta.data.lines import Surroundings, add_room, excerpt
from rtmeta.data.signals import gain, log_uniform, unit_level
from rtmeta.data.simulator import Voice
from tools.recipes.corpus import WIDE_HZ, Clip, Corpus, Person

INTERJECTION_HOPS = 50
_LONGEST_PAUSE_HOPS = 30
_LEAST_SESSION_S = 18
_SPEECH_RANGE = 200  # Power. Narrower than the simulator's, since some corpora are noisy.


@dataclass(frozen=True)
class Conversation:
    samples: Floats
    is_speaking: NDArray[np.bool_]
    """Speakers by hops of 10 ms."""
    turns: list[tuple[int, int, int]]
    """Each one's speaker, first hop and length."""
    is_one_gender: bool


def spoken(clips: Sequence[Clip], speed: float = 1.0) -> Voice:
    """The clips in a row, with their long silences cut short."""
    samples, is_speech = [], []
    for clip in clips:
        narrow = clip.narrow(speed)
        hops = narrow[: len(narrow) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
        power = np.square(hops).mean(axis=1)
        is_loud = power > np.quantile(power, 0.95) / _SPEECH_RANGE
        is_kept = np.convolve(is_loud, np.ones(_LONGEST_PAUSE_HOPS), "same") > 2
        samples.append(unit_level(hops[is_kept].ravel()))
        is_speech.append(is_loud[is_kept])
    return Voice(np.concatenate(samples), 0, np.concatenate(is_speech), np.empty(0, np.float32))


def _plan(random: Generator, voices: list[Voice], most_hops: int, overlap_share: float) -> Iterator[tuple[int, ...]]:
    """Each turn's speaker, first hop and length, and where in the voice it starts. Nobody says anything twice."""
    used, speaker, at, talkativeness = [0] * len(voices), 0, 30, random.uniform(0.5, 1.5, len(voices))
    for number in range(most_hops):
        is_brief = number >= len(voices) and random.random() < 0.2
        hops = INTERJECTION_HOPS if is_brief else int(log_uniform(random, 1.5, 8) * talkativeness[speaker] / HOP_S)
        start = used[speaker] + int(voices[speaker].is_speech[used[speaker] :].argmax())
        hops = min(hops, len(voices[speaker].is_speech) - start - 1)
        if hops < INTERJECTION_HOPS or at > most_hops:
            return
        yield speaker, at, hops, start
        used[speaker], is_cut_in = start + hops, len(voices) > 1 and not is_brief and random.random() < overlap_share
        at += hops + int(-min(hops / 2, random.uniform(40, 200)) if is_cut_in else random.uniform(0, 0.8) ** 2 / HOP_S)
        others = [other for other in range(len(voices)) if other != speaker] or [speaker]
        speaker = number + 1 if number + 1 < len(voices) else random.choice(others)


def assemble(
    random: Generator, people: Sequence[Person], around: Surroundings, seconds: float, overlap_share: float
) -> Conversation:
    voices = [spoken(max(person.sessions, key=len)[:16]) for person in people]
    plan = list(_plan(random, voices, int(seconds / HOP_S), overlap_share))
    length = max(at + hops for _, at, hops, _ in plan) + 30
    tracks, is_speaking = (
        np.zeros((len(people), length, HOP_SAMPLES), np.float32),
        np.zeros((len(people), length), bool),
    )
    for speaker, at, hops, start in plan:
        said = voices[speaker].samples.reshape(-1, HOP_SAMPLES)[start : start + hops]
        tracks[speaker, at : at + hops] = said * gain(random.normal(0, 1.5))
        is_speaking[speaker, at : at + hops] = voices[speaker].is_speech[start : start + hops]
    samples = unit_level(sum(track.ravel() * gain(random.uniform(-4, 4)) for track in tracks))
    if random.random() < 0.4:
        samples = add_room(random, samples, around, random.uniform(2, 16))
    samples = samples + excerpt(random, around.noises, len(samples)) * gain(-random.uniform(12, 40))
    is_one_gender = len({person.gender for person in people}) == 1
    return Conversation(in_condition(samples, "phone", random), is_speaking, [turn[:3] for turn in plan], is_one_gender)


def conversations(
    corpus: Corpus, split: str, sizes: Sequence[int], seconds: float = 60, overlap_share: float = 0.15
) -> Iterator[Conversation]:
    """One for each number of speakers. They share a corpus, so often a microphone, and mostly a gender."""
    random, around, groups = np.random.default_rng(0), corpus.surroundings(split), defaultdict(list)
    for person in corpus.people(split):
        session = max(person.sessions, key=len)
        if sum(len(clip.pcm) for clip in session) > _LEAST_SESSION_S * WIDE_HZ and session[0].age_group == "adult":
            groups[person.corpus, person.gender].append(person)
            groups[person.corpus, ""].append(person)
    for size in sizes:
        choices = [group for group in groups.values() if len(group) >= size]
        chances = np.sqrt([len(group) for group in choices])
        group = choices[random.choice(len(choices), p=chances / chances.sum())]
        yield assemble(random, list(random.choice(group, size, replace=False)), around, seconds, overlap_share)

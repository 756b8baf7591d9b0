"""Telephone conversations in which it is known who speaks when: real ones, and ones assembled from lone speakers."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import convolve

from rtmeta.core.compiled import Floats
from rtmeta.core.grid import HOP_S, HOP_SAMPLES
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import by_phone, in_condition
from rtmeta.data.lines import Surroundings, add_room, excerpt
from rtmeta.data.signals import gain, log_uniform, unit_level
from rtmeta.data.simulator import Voice
from tools.recipes.corpus import WIDE_HZ, Clip, Corpus, Person

INTERJECTION_HOPS, _MOST_HOPS = 50, 9000
_LONGEST_PAUSE_HOPS = 80  # as long as between turns, so that a pause alone tells little
_OVERLAP_SHARE = 0.15  # of turns
_SPEECH_RANGE, _LEAST_SPEECH_RANGE, _OVER_FLOOR = 200, 10, 6  # Ratios of powers. Some corpora are noisy.


@dataclass(frozen=True)
class Conversation:
    samples: Floats
    is_speaking: NDArray[np.bool_]
    """Speakers by hops of 10 ms."""
    turns: list[tuple[int, int, int]]
    """Each one's speaker, first hop and length."""
    is_one_gender: bool


def spoken(clips: Sequence[Clip], speed: float = 1.0, longest_pause_hops: int = 30) -> Voice:
    """The clips in a row, with their long silences cut short."""
    samples, is_speech = [], []
    for clip in clips:
        narrow = clip.narrow(speed)
        hops = narrow[: len(narrow) // HOP_SAMPLES * HOP_SAMPLES].reshape(-1, HOP_SAMPLES)
        power = np.square(hops).mean(axis=1)
        floor, peak = np.quantile(power, (0.1, 0.95))
        is_loud = power > np.clip(floor * _OVER_FLOOR, peak / _SPEECH_RANGE, peak / _LEAST_SPEECH_RANGE)
        is_kept = convolve(is_loud, np.ones(longest_pause_hops), "same", "direct") > 2
        samples.append(unit_level(hops[is_kept].ravel()))
        is_speech.append(is_loud[is_kept])
    return Voice(np.concatenate(samples), 0, np.concatenate(is_speech), np.empty(0, np.float32))


def _plan(random: Generator, voices: list[Voice]) -> Iterator[tuple[int, ...]]:
    """Each turn's speaker, first hop and length, and where in the voice it starts. Nobody says anything twice."""
    used, speaker, at, talkativeness = [0] * len(voices), 0, 30, 2 ** random.uniform(-1, 1, len(voices))
    for number in range(_MOST_HOPS):
        is_brief = number >= len(voices) and random.random() < 0.2
        hops = INTERJECTION_HOPS if is_brief else int(log_uniform(random, 1.5, 8) * talkativeness[speaker] / HOP_S)
        start = used[speaker] + int(voices[speaker].is_speech[used[speaker] :].argmax())
        hops = min(hops, len(voices[speaker].is_speech) - start - 1)
        if hops < INTERJECTION_HOPS or at > _MOST_HOPS:
            return
        yield speaker, at, hops, start
        used[speaker], is_cut_in = start + hops, len(voices) > 1 and not is_brief and random.random() < _OVERLAP_SHARE
        at += hops + int(-min(hops / 2, random.uniform(40, 200)) if is_cut_in else random.uniform(0, 0.8) ** 2 / HOP_S)
        others = [other for other in range(len(voices)) if other != speaker] or [speaker]
        speaker = number + 1 if number + 1 < len(voices) else random.choice(others)


def assemble(random: Generator, people: Sequence[Person], around: Surroundings) -> Conversation:
    voices = [spoken(max(person.sessions, key=len)[:16], 1, _LONGEST_PAUSE_HOPS) for person in people]
    plan = list(_plan(random, voices))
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
    turns = [turn[:3] for turn in plan]
    return Conversation(in_condition(samples, "phone", random), is_speaking, turns, is_one_gender)


def conversations(corpus: Corpus, split: str, sizes: Sequence[int], least_session_s: float) -> Iterator[Conversation]:
    """One for each number of speakers. They share a corpus, so often a microphone, and mostly a gender."""
    random, around, groups = np.random.default_rng(0), corpus.surroundings(split), defaultdict(list)
    for person in corpus.people(split):
        session = max(person.sessions, key=len)
        if sum(len(clip.pcm) for clip in session) > least_session_s * WIDE_HZ and session[0].age_group == "adult":
            groups[person.corpus, person.gender].append(person)
            groups[person.corpus, ""].append(person)
    for size in sizes:
        choices = [group for group in groups.values() if len(group) >= size]
        chances = np.sqrt([len(group) for group in choices])
        group = choices[random.choice(len(choices), p=chances / chances.sum())]
        yield assemble(random, list(random.choice(group, size, replace=False)), around)


def annotated(folder: Path) -> dict[str, list[Conversation]]:
    """Real ones, by source. Beside each recording is a text file with a turn on each line: start, end and speaker."""
    found = defaultdict(list)
    with (folder / "manifest.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        wide, rate = soundfile.read(path := folder / row["path"], dtype="float32")
        samples, names, turns = by_phone(unit_level(soxr.resample(wide, rate, RATE_HZ))), {}, []
        for start_s, end_s, name in map(str.split, path.with_suffix(".txt").read_text(encoding="utf-8").splitlines()):
            start, end = (round(float(time_s) / HOP_S) for time_s in (start_s, end_s))
            turns.append((names.setdefault(name, len(names)), start, end - start))
        is_speaking = np.zeros((len(names), len(samples) // HOP_SAMPLES), bool)
        for speaker, at, hops in turns:
            is_speaking[speaker, at : at + hops] = True
        found[row["source"]].append(Conversation(samples, is_speaking, sorted(turns, key=lambda turn: turn[1]), False))
    return found

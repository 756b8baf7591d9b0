"""Draw calls from the corpus: for fitting, with voices that it lacks, and for calibration, as they were spoken."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import soxr
from numpy.random import Generator

from rtmeta.core.compiled import Doubles
from rtmeta.core.grid import HOP_SAMPLES
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import Surroundings
from rtmeta.data.signals import find_onset, log_uniform
from rtmeta.data.simulator import (
    Call,
    Voice,
    as_recorded,
    code_calls,
    garbled,
    simulate_call,
    simulate_nobody,
    simulate_pauses,
)
from rtmeta.data.vocal import at_wrong_rate, whisper
from tools.recipes.annotations import HOP, NATURAL, SPEEDS, Annotations
from tools.recipes.corpus import Clip
from tools.recipes.voices import change_speed, raise_effort, shift_pitch

LEFT_OUT = ("emodb", "coswara", "vctk", "smc_malayalam")
"""Corpora that no weight is fitted on, so that confidence can be calibrated on voices and microphones that are new."""
_ACTED, _ACTED_BOOST = "cremad", 2.5  # The only real raised voices.
_SHARES = {"female": 0.46, "male": 0.46, "child": 0.08}
_SPEED_SHARES = {"female": (0.22, 0.68, 0.1), "male": (0.1, 0.68, 0.22), "child": (0.12, 0.8, 0.08)}
_SHIFTED_SHARE, _WHISPERED_SHARE = 0.36, 0.025


def draw_chances(clips: Sequence[Clip], kinds: Sequence[str], shares: dict[str, float]) -> Doubles:
    """Each kind comes as often as its share. Speakers with many clips count for more, but far from in proportion."""
    counts = Counter((clip.corpus, clip.speaker) for clip in clips)
    chances = np.array([counts[clip.corpus, clip.speaker] ** -0.5 for clip in clips])
    chances[[clip.corpus == _ACTED for clip in clips]] *= _ACTED_BOOST
    for kind in set(kinds):
        chosen = np.array(kinds) == kind
        chances[chosen] *= shares.get(kind, 0) / chances[chosen].sum()
    return chances / chances.sum()


def _voice(random: Generator, notes: Annotations, number: int, kind: str, seconds: float) -> Voice:
    """A stretch of one clip. Its source is `speed's number * len(clips) + clip's number`."""
    is_speech, pitch_hz, hops = notes.is_speech[number], notes.pitch_hz[number], int(seconds * 100)
    spoken = np.flatnonzero(is_speech)
    latest = max(spoken[0], spoken[-1] - hops * 3 // 4)
    if random.random() < 0.5:  # As a phrase begins.
        onsets = spoken[np.diff(spoken, prepend=-2) > 1]
        start = max(0, random.choice(onsets[onsets <= latest]) - int(random.integers(3, 20)))
    else:
        start = random.choice(spoken[spoken <= latest])
    samples = notes.clips[number].pcm[start * HOP :][: (hops + 4) * HOP] * np.float32(1 / 32768)
    is_speech, pitch_hz, ratio = is_speech[start:], pitch_hz[start:], 1.0
    voiced_hz, is_raised = pitch_hz[pitch_hz > 0], False
    if kind != "child" and len(voiced_hz) and random.random() < _SHIFTED_SHARE:
        is_raised = random.random() < (0.55 if kind == "male" else 0.25)
        highest = np.clip((330 if kind == "male" else 460) / np.median(voiced_hz), 1.12, 2.4)
        ratio = log_uniform(random, 1.1, highest) if is_raised else log_uniform(random, 0.78, 1.15)
        samples = shift_pitch(samples, pitch_hz, ratio)
    speed_number = random.choice(len(SPEEDS), p=_SPEED_SHARES[kind])
    speed = round(SPEEDS[speed_number] * random.uniform(0.965, 1.035), 2)
    samples = change_speed(samples, speed)
    if is_raised and random.random() < 0.7:
        samples = raise_effort(samples, random.random())
    elif random.random() < _WHISPERED_SHARE:
        samples, ratio = whisper(random, samples), 0
    fade = np.linspace(0, 1, HOP_SAMPLES, dtype=np.float32)
    samples[:HOP_SAMPLES] *= fade
    samples[-HOP_SAMPLES:] *= fade[::-1]
    at = (np.arange(len(samples) // HOP_SAMPLES - 2) + 0.5) * speed
    pitch_hz = pitch_hz.take((at + 0.5).astype(int), mode="clip") * np.float32(ratio * speed)
    return Voice(
        samples, speed_number * len(notes.clips) + number, is_speech.take(at.astype(int), mode="clip"), pitch_hz
    )


def _voices(random: Generator, notes: Annotations, kinds: Sequence[str], count: int) -> Callable[[float, float], Voice]:
    """Draws up to `count` voices, each of a length between two bounds in seconds."""
    is_usable = [c.corpus not in LEFT_OUT and s.sum() > 20 for c, s in zip(notes.clips, notes.is_speech, strict=True)]
    usable_kinds = [kind if usable else "" for kind, usable in zip(kinds, is_usable, strict=True)]
    numbers = iter(random.choice(len(kinds), count, p=draw_chances(notes.clips, usable_kinds, _SHARES)))

    def voice(low_s: float, high_s: float) -> Voice:
        number = next(numbers)
        return _voice(random, notes, number, kinds[number], random.uniform(low_s, high_s))

    return voice


def nobodys_calls(
    random: Generator, notes: Annotations, kinds: Sequence[str], count: int, surroundings: Surroundings
) -> Iterator[Call]:
    """Other sounds, and speech at the wrong rate from wideband sources too, where no line's filter gives it away."""
    voice = _voices(random, notes, kinds, count)

    def call(draw: float) -> Call:
        if draw < 0.3:
            return garbled(at_wrong_rate(random, as_recorded(random, voice(1.5, 3.5)).samples))
        return simulate_nobody(random, surroundings, voice(1.5, 3) if draw < 0.45 else None)

    return code_calls(random, map(call, random.random(count)), surroundings, lossy_share=0.04)


def doubled_calls(
    random: Generator, notes: Annotations, kinds: Sequence[str], count: int, surroundings: Surroundings
) -> Iterator[Call]:
    """A man at double speed is the hardest of the wrong rates, since he sounds like a child."""
    voice = _voices(random, notes, [kind if kind == "male" else "" for kind in kinds], count)
    for draw in random.random(count):
        call = as_recorded(random, voice(1.2, 3)) if draw < 0.75 else simulate_call(random, voice(1.2, 3), surroundings)
        yield garbled(soxr.resample(call.samples, 2 * RATE_HZ, RATE_HZ, "MQ" if draw < 0.5 else "LQ"))


def pausing_calls(
    random: Generator, notes: Annotations, kinds: Sequence[str], count: int, surroundings: Surroundings
) -> Iterator[Call]:
    voice = _voices(random, notes, kinds, count)
    calls = (simulate_pauses(random, voice(0.6, 1.6), surroundings) for _ in range(count))
    return code_calls(random, calls, surroundings, lossy_share=0.08)


def training_calls(
    random: Generator, notes: Annotations, kinds: Sequence[str], count: int, surroundings: Surroundings
) -> Iterator[Call]:
    """`kinds` says whether each clip is `female`, `male` or `child`."""
    voice = _voices(random, notes, kinds, 2 * count)

    def call(draw: float) -> Call:
        if draw < 0.13:
            return simulate_nobody(random, surroundings)
        if draw < 0.19:
            return simulate_nobody(random, surroundings, voice(0.8, 2))
        if draw < 0.29:
            return simulate_call(random, voice(0.7, 1.6), surroundings, other=voice(0.7, 2))
        if draw < 0.32:
            return as_recorded(random, voice(0.7, 2.5))
        lengths_s = (0.3, 0.6) if draw < 0.38 else (0.7, 1.8) if draw < 0.9 else (2, 3.5)
        return simulate_call(random, voice(*lengths_s), surroundings)

    return code_calls(random, map(call, random.random(count)), surroundings, lossy_share=0.16)


def labelled_calls(
    random: Generator,
    clips: Sequence[Clip],
    labels: Sequence[str],
    count: int,
    surroundings: Surroundings,
    seconds: float = 4.0,
) -> tuple[list[Call], np.ndarray]:
    """As many calls for each of the `labels`, which are genders or age groups, and each call's label number."""
    kinds = [clip.age_group if clip.age_group in labels or clip.age_group != "adult" else clip.gender for clip in clips]
    numbers = random.choice(len(clips), count, p=draw_chances(clips, kinds, dict.fromkeys(labels, 1.0)))
    calls = natural_calls(random, clips, numbers, surroundings, seconds)
    return calls, np.array([labels.index(kinds[call.source]) for call in calls])


def natural_calls(
    random: Generator, clips: Sequence[Clip], numbers: Sequence[int], surroundings: Surroundings, seconds: float = 4.0
) -> list[Call]:
    """The numbered clips as they were spoken, from their first word, on random lines. A source is a clip's number."""

    def call(number: int) -> Call:
        samples = change_speed(clips[number].samples, SPEEDS[NATURAL])
        start = max(0, find_onset(samples) - RATE_HZ // 10)
        return simulate_call(random, Voice.by_level(samples[start:][: int(seconds * RATE_HZ)], number), surroundings)

    return list(code_calls(random, map(call, numbers), surroundings, lossy_share=0.2))

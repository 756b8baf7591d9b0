"""Draw calls from the corpus: for fitting, with voices that it lacks, and for calibration, as they were spoken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import soxr
from numpy.random import Generator

from rtmeta.core.compiled import Doubles
from rtmeta.core.grid import HOP_SAMPLES
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.impairments import impair
from rtmeta.data.lines import Surroundings
from rtmeta.data.signals import find_onset, gain, log_uniform, unit_level
from rtmeta.data.simulator import (
    NOBODY,
    Call,
    Voice,
    as_recorded,
    code_calls,
    garbled,
    simulate_call,
    simulate_conversation,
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
_SPEED_SHARES = {
    "female": (0.14, 0.17, 0.44, 0.15, 0.1),
    "male": (0.1, 0.15, 0.44, 0.17, 0.14),
    "child": (0.06, 0.14, 0.64, 0.11, 0.05),
}
_SHIFTED_SHARE, _WHISPERED_SHARE = 0.34, 0.02
_OWN_PITCH_RATIOS = 0.87, 1.2  # Within these, a shifted voice is still recognisably its speaker's.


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
    """A stretch of one clip. Its source is its place in an array of (own pitch, another pitch) by speeds by clips."""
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
    speed = SPEEDS[speed_number] + random.choice([-0.01, 0, 0.01])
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
    is_altered = not _OWN_PITCH_RATIOS[0] < ratio < _OWN_PITCH_RATIOS[1]
    source = (is_altered * len(SPEEDS) + speed_number) * len(notes.clips) + number
    # Our whispers are simulated, so what could be learned of their gender might not hold for real ones.
    return Voice(samples, source if ratio else NOBODY, is_speech.take(at.astype(int), mode="clip"), pitch_hz)


class TrainingCalls:
    """`kinds` says whether each clip is `female`, `male` or `child`."""

    def __init__(self, seed: int, notes: Annotations, kinds: Sequence[str], surroundings: Surroundings) -> None:
        self._random, self._notes, self._kinds = np.random.default_rng(seed), notes, kinds
        self._surroundings = surroundings
        pairs = zip(notes.clips, notes.is_speech, strict=True)
        usable = np.where([clip.corpus not in LEFT_OUT and speech.sum() > 20 for clip, speech in pairs], kinds, "")
        chances = draw_chances(notes.clips, usable.tolist(), _SHARES)
        self._bounds = {kind: np.cumsum(chances * (usable == kind)) for kind in _SHARES} | {"": np.cumsum(chances)}

    def _voice(self, low_s: float, high_s: float, kind: str = "") -> Voice:
        random, bounds = self._random, self._bounds[kind]
        number = int(bounds.searchsorted(random.random() * bounds[-1]))
        return _voice(random, self._notes, number, self._kinds[number], random.uniform(low_s, high_s))

    def _on_a_line(self, low_s: float, high_s: float, kind: str = "") -> Call:
        return simulate_call(self._random, self._voice(low_s, high_s, kind), self._surroundings)

    def _impaired(self) -> Call:
        """As archives of radio traffic hold them."""
        random = self._random
        call = as_recorded(random, self._voice(1, 3.2))
        samples = unit_level(impair(random, unit_level(call.samples), self._surroundings, severity=1.2).samples)
        call.truth["near"] = call.truth["music"] = call.truth["pitch_hz"] = np.nan
        return replace(call, samples=samples * gain(random.uniform(-40, -18)))

    def _doubled(self) -> Call:
        """A man at double speed is the hardest of the wrong rates, since he sounds like a child."""
        random, is_wideband = self._random, self._random.random() < 0.75
        call = as_recorded(random, self._voice(1.5, 4, "male")) if is_wideband else self._on_a_line(1.5, 4, "male")
        return garbled(soxr.resample(call.samples, 2 * RATE_HZ, RATE_HZ, str(random.choice(["HQ", "MQ", "LQ"]))))

    def draw(self, count: int) -> Iterator[Call]:
        random, around, voice = self._random, self._surroundings, self._voice
        scenes = (
            (0.07, lambda: self._on_a_line(0.25, 0.6)),
            (0.05, lambda: simulate_pauses(random, voice(0.2, 0.5), around)),
            (0.20, lambda: self._on_a_line(0.7, 1.8)),
            (0.13, lambda: self._on_a_line(1.8, 3.5)),
            (0.03, lambda: as_recorded(random, voice(0.7, 2.5))),
            (0.10, self._impaired),
            (0.11, lambda: simulate_pauses(random, voice(0.6, 1.6), around)),
            (0.04, lambda: simulate_call(random, voice(0.7, 1.6), around, other=voice(0.7, 2))),
            (0.08, lambda: simulate_conversation(random, voice(0.8, 1.8), voice(0.3, 1.6), around)),
            (0.10, lambda: simulate_nobody(random, around)),
            (0.05, lambda: simulate_nobody(random, around, voice(1, 2.5))),
            (0.01, lambda: garbled(at_wrong_rate(random, as_recorded(random, voice(1.5, 3.5)).samples))),
            (0.03, self._doubled),
        )
        calls = (scenes[number][1]() for number in random.choice(len(scenes), count, p=[p for p, _ in scenes]))
        return code_calls(random, calls, around, lossy_share=0.14)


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

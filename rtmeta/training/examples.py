"""Turn voices into training examples: stage each as a call, then hear it through the engine's own front end."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.frames import count_frames
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.resample import RATE_HZ
from rtmeta.core.sampling import INDEX, Sampling, frame_powers
from rtmeta.data import lines
from rtmeta.data.signals import find_onset, unit_level

NOBODY = -1
"""The source of an example in which nobody speaks."""
NOT_SPEECH, UNCLEAR, SPEECH = 0, 1, 2
_CALLS_PER_BATCH = 10_000


@dataclass(frozen=True)
class Call:
    samples: Floats
    source: int
    """The row of the targets that says what this voice is, or `NOBODY`."""
    voicing: NDArray[np.int8]
    """Per frame: `NOT_SPEECH`, `UNCLEAR` or `SPEECH`."""
    onset_s: float = 0.0


@dataclass(frozen=True)
class Examples:
    """The kept frames of many calls, end to end."""

    features: NDArray[np.float16]
    voicing: NDArray[np.int8]
    lengths: NDArray[np.int64]
    sources: NDArray[np.int64]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def select(self, is_chosen: NDArray[np.bool_]) -> Self:
        """The calls for which `is_chosen` holds."""
        frames = np.repeat(is_chosen, self.lengths)
        by_frame = self.features[frames], self.voicing[frames]
        return type(self)(*by_frame, self.lengths[is_chosen], self.sources[is_chosen])


def find_voicing(voice: Floats) -> NDArray[np.int8]:
    power = frame_powers(voice, count_frames(len(voice)))
    levels = power.max(initial=1e-9) * np.array([10**-3.3, 10**-2.0])
    return np.searchsorted(levels, power).astype(np.int8)


def stage_call(random: Generator, voice: Floats, source: int, surroundings: lines.Surroundings) -> Call:
    """An 8 kHz voice after a pause and sometimes another sound, in a random place and on a random line."""
    voice = np.pad(unit_level(voice), (int(random.uniform(0, 0.35) * RATE_HZ) * (random.random() < 0.85), 0))
    sound = lines.add_room(random, voice, surroundings) if random.random() < 0.25 else voice
    if random.random() < 0.2:
        prelude = lines.nonspeech(random, surroundings, int(random.uniform(0.2, 1.6) * RATE_HZ), 0.7)
        sound = np.concatenate([prelude * np.float32(10 ** (random.uniform(-10, 22) / 20)), sound])
        voice = np.pad(voice, (len(prelude), 0))
    samples = lines.transmit(random, lines.add_background(random, sound, surroundings))
    return Call(samples, source, find_voicing(voice), find_onset(voice) / RATE_HZ)


def stage_as_recorded(random: Generator, voice: Floats, source: int) -> Call:
    """An 8 kHz voice at a random level, and on no line but its own."""
    level = np.float32(10 ** (random.uniform(-40, -18) / 20))
    return Call(unit_level(voice) * level, source, find_voicing(voice), find_onset(voice) / RATE_HZ)


def stage_nobody(random: Generator, surroundings: lines.Surroundings) -> Call:
    size = int(random.uniform(1, 3.5) * RATE_HZ)
    sound = lines.nonspeech(random, surroundings, size, 0.28)
    if random.random() < 0.2:
        sound = lines.add_room(random, sound, surroundings)
    if random.random() < 0.5:
        sound = sound + lines.excerpt(random, surroundings.noises, size) * np.float32(10 ** random.uniform(-2.5, -0.5))
    return Call(lines.transmit(random, sound), NOBODY, np.zeros(1, np.int8))


def code_calls(
    random: Generator, calls: Iterable[Call], surroundings: lines.Surroundings, lossy_share: float = 0.3
) -> Iterator[Call]:
    """Each call through a random codec, in another order."""
    plain, lossy, remaining = lines.PLAIN_CODECS, surroundings.lossy_codecs, iter(calls)
    shares = [(1 - lossy_share) / len(plain)] * len(plain) + [lossy_share / len(lossy)] * len(lossy)
    while batch := list(islice(remaining, _CALLS_PER_BATCH)):
        choices = random.choice(len(shares), len(batch), p=shares)
        for number, codec in enumerate((*plain, *lossy)):
            if chosen := [batch[index] for index in np.flatnonzero(choices == number)]:
                for call, coded in zip(chosen, lines.code_together(codec, [c.samples for c in chosen]), strict=True):
                    yield Call(coded, call.source, call.voicing, call.onset_s)


def hear_calls(calls: Iterable[Call], feature_kind: str, sampling: Sampling) -> Examples:
    """Calls in which the front end keeps nothing are left out."""

    def hear(call: Call) -> Examples:
        features, marks = FrontEnd(feature_kind, sampling).process(call.samples)
        voicing = call.voicing.take(marks[:, INDEX].astype(int), mode="clip")
        lengths, sources = np.array([len(marks)]), np.array([call.source])
        return Examples(features.astype(np.float16), voicing, lengths, sources)

    heard, parts = (example for example in map(hear, calls) if example.lengths[0]), []
    while batch := list(islice(heard, _CALLS_PER_BATCH)):
        parts.append(Examples.join(batch))
    return Examples.join(parts)

"""Augment a user's recordings into calls. One recording is in memory at a time, so a manifest may be of any size."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import soxr
from numpy.random import Generator

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import Surroundings
from rtmeta.data.manifest import Manifest
from rtmeta.data.recordings import load_voice, voice_onset
from rtmeta.data.signals import unit_level
from rtmeta.data.simulator import Call, Voice, as_recorded, code_calls, simulate_call, simulate_nobody
from rtmeta.data.tables import ManifestError

_LEAD = RATE_HZ // 10
_AS_RECORDED_SHARE = 0.4  # The user's own lines are the ones that matter most.
_SPEED_SPREAD = 0.05
_QUIET_POWER = 0.03  # of the recording's loud stretches
_TRIES_FOR_SOUND = 8
_CALLS_IN_MEMORY = 1000


def _chances(manifest: Manifest) -> Doubles:
    """Each label comes as often as any other, and a speaker with many recordings far from in proportion."""
    keys = [(entry.label, manifest.unit(entry)) for entry in manifest.entries]
    counts = Counter(keys)
    chances = np.array([counts[key] ** -0.5 for key in keys])
    labels = np.unique([label for label, _ in keys], return_inverse=True)[1]
    chances /= np.bincount(labels, chances)[labels]
    return np.asarray(chances / chances.sum())


@dataclass
class Augmenter:
    """A call's source is its label's number."""

    labels: Sequence[str]
    surroundings: Surroundings
    channel: int | None
    random: Generator
    silent: set[str] = field(default_factory=set)
    """The recordings met so far that hold nothing but silence or tones."""

    def _voices(
        self, manifest: Manifest, count: int, on_progress: Callable[[int, int], object]
    ) -> Iterator[tuple[Floats, int]]:
        """`count` draws of a voice, from just before its first word, and its label's number."""
        draws = self.random.multinomial(count, _chances(manifest))
        drawn = np.flatnonzero(draws).tolist()
        for done, number in enumerate(drawn):
            entry = manifest.entries[number]
            voice = load_voice(entry, self.channel)
            if (onset := voice_onset(voice)) is None or len(voice) < 2 * _LEAD:
                self.silent.add(entry.path)
            else:
                spoken = unit_level(voice[max(0, min(onset - _LEAD, len(voice) - 2 * _LEAD)) :])
                yield from [(spoken, self.labels.index(entry.label))] * draws[number]
            on_progress(done + 1, len(drawn))
        if all(manifest.entries[number].path in self.silent for number in drawn):
            raise ManifestError(f"{manifest.name}: the recordings in {manifest.entries[0].split} hold no speech")

    def _stretch(self, voice: Floats, seconds: float) -> Floats:
        """A random one with sound in it: one side of a call is mostly pauses."""
        size = int(seconds * RATE_HZ)
        for _ in range(_TRIES_FOR_SOUND if self.random.random() < 0.8 else 0):
            stretch = voice[self.random.integers(max(1, len(voice) - size * 3 // 4)) :][:size]
            if np.square(stretch).mean() > _QUIET_POWER:
                return stretch
        return voice[:size]

    def _call(self, samples: Floats, source: int) -> Call:
        voice = Voice.by_level(samples, source)
        if self.random.random() >= _AS_RECORDED_SHARE:
            return simulate_call(self.random, voice, self.surroundings)
        return as_recorded(self.random, voice)

    def _coded(self, calls: Iterator[Call]) -> Iterator[Call]:
        while batch := list(islice(calls, _CALLS_IN_MEMORY)):
            yield from code_calls(self.random, batch, self.surroundings, lossy_share=0.1)

    def training_calls(
        self, manifest: Manifest, count: int, nobody_share: float, on_progress: Callable[[int, int], object]
    ) -> Iterator[Call]:
        """Short stretches, with calls in which nobody speaks among them."""
        # A voice's size is part of who is speaking.
        spread = _SPEED_SPREAD / 5 if manifest.is_of_speakers else _SPEED_SPREAD

        def augmented() -> Iterator[Call]:
            for voice, source in self._voices(manifest, count, on_progress):
                stretch = self._stretch(voice, self.random.uniform(0.8, 2.5))
                speed = round(self.random.uniform(1 - spread, 1 + spread), 2)
                yield self._call(soxr.resample(stretch, speed * RATE_HZ, RATE_HZ, "MQ"), source)
                if self.random.random() < nobody_share:
                    yield simulate_nobody(self.random, self.surroundings)

        return self._coded(augmented())

    def held_out_calls(self, manifest: Manifest, count: int, on_progress: Callable[[int, int], object]) -> list[Call]:
        """Stretches long enough for a stream to reach its deadline."""
        voices = self._voices(manifest, count, on_progress)
        calls = (self._call(self._stretch(voice, 4.5), source) for voice, source in voices)
        return list(self._coded(calls))

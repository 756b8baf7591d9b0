"""The call simulator. It knows what it put where, and so gives a target for every 10 ms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from rtmeta.core.compiled import Floats
from rtmeta.core.grid import HOP_S, HOP_SAMPLES
from rtmeta.data import lines, signals, vocal
from rtmeta.data.lines import Surroundings
from rtmeta.data.signals import gain, unit_level

NOBODY = -1
"""The source of a call in which nobody speaks."""
SILENT, CALLER, OTHER = range(3)
Truth = NDArray[np.void]
TRUTH = np.dtype([("talker", np.int8), *((name, np.float16) for name in ("near", "music", "overlap", "pitch_hz"))])
"""Of one hop. `talker` is `SILENT`, `CALLER` or `OTHER`. The pitch is 0 where unvoiced. NaN is not known."""

_SPEECH_RANGE = 1000  # Power, from the loud hops of a voice down to the last that count as speech.
_CALLS_PER_BATCH = 5000


@dataclass(frozen=True)
class Voice:
    """Somebody speaking, at 8 kHz, with a value per hop in `is_speech` and `pitch_hz`."""

    samples: Floats
    source: int
    """The row of the targets that says what this voice is."""
    is_speech: NDArray[np.bool_]
    pitch_hz: Floats

    @classmethod
    def by_level(cls, samples: Floats, source: int) -> Self:
        """Where nothing else is known of it."""
        power = np.square(samples[: len(samples) // HOP_SAMPLES * HOP_SAMPLES]).reshape(-1, HOP_SAMPLES).mean(axis=1)
        is_speech = power > np.quantile(power, 0.95) / _SPEECH_RANGE
        return cls(samples, source, is_speech, np.full(len(power), np.nan, np.float32))


@dataclass(frozen=True)
class Call:
    samples: Floats
    truth: Truth
    source: int = NOBODY
    other_source: int = NOBODY

    @property
    def onset_s(self) -> float:
        return float(np.argmax(self.truth["talker"] == CALLER) * HOP_S)


class _Mix:
    """Sounds placed in time, and the truth about them. The caller has unit level."""

    def __init__(self, random: Generator, surroundings: Surroundings, hops: int) -> None:
        self.random, self.surroundings = random, surroundings
        self.samples, self.truth = np.zeros(hops * HOP_SAMPLES, np.float32), np.zeros(hops, TRUTH)
        self.truth["near"] = np.nan

    def add_voice(self, voice: Voice, talker: int, at_hop: int, direct_db: float, level_db: float = 0) -> None:
        """A voice is near when its direct sound is about as strong as the reverberation, or stronger."""
        out, truth = self.samples[at_hop * HOP_SAMPLES :], self.truth[at_hop:][: len(voice.is_speech)]
        sound = np.pad(voice.samples[: len(out)], (0, max(0, len(out) - len(voice.samples))))
        if direct_db < np.inf:
            sound = lines.add_room(self.random, sound, self.surroundings, direct_db)
        out += unit_level(sound) * gain(level_db)
        is_speech = voice.is_speech[: len(truth)]
        is_overlap = is_speech & (truth["talker"] != SILENT)
        truth["talker"][is_speech], truth["near"][is_speech] = talker, 1 / (1 + np.exp(-(direct_db + 1.5) / 1.5))
        truth["pitch_hz"][is_speech] = voice.pitch_hz[: len(truth)][is_speech]
        truth["overlap"][is_overlap], truth["pitch_hz"][is_overlap] = 1, np.nan

    def add_sound(self, kind: str, level_db: float, hops: int | None = None) -> None:
        """From the start: `noise`, `hiss`, `event`, `music` or `signal`."""
        random, out = self.random, self.samples[: hops and hops * HOP_SAMPLES]
        recordings = {"noise": self.surroundings.noises, "event": self.surroundings.events}.get(kind, ())
        if kind == "music":
            recordings = self.surroundings.music if random.random() < 0.93 else ()
        if kind == "signal":
            sound = signals.line_signal(random, len(out))
        elif kind == "music" and not recordings:
            sound = unit_level(signals.melody(random, len(out)))
        else:
            speed = round(signals.log_uniform(random, 0.65, 1.4), 2) if random.random() < 0.6 else 1.0
            sound = lines.excerpt(random, recordings, len(out), speed)
            sound = sound[::-1] if kind == "event" and random.random() < 0.15 else sound
        out += sound * gain(level_db)
        if kind == "music":
            self.truth["music"][:hops] = 1 if level_db > -18 else np.nan

    def add_any_sound(self, level_db: float = 0) -> None:
        self.add_sound(
            str(self.random.choice(["signal", "event", "music", "noise"], p=(0.25, 0.33, 0.26, 0.16))), level_db
        )

    def add_background(self) -> None:
        kinds = {"": (0, 0), "hiss": (6, 55), "noise": (0, 30), "music": (-2, 28), "event": (0, 30), "signal": (5, 35)}
        if kind := str(self.random.choice(list(kinds), p=(0.2, 0.33, 0.23, 0.14, 0.07, 0.03))):
            self.add_sound(kind, -self.random.uniform(*kinds[kind]))

    def call(self, source: int = NOBODY, other_source: int = NOBODY) -> Call:
        return Call(lines.transmit(self.random, self.samples), self.truth, source, other_source)


def _hops(random: Generator, low_s: float, high_s: float) -> int:
    return int(random.uniform(low_s, high_s) / HOP_S)


def _direct_db(random: Generator, distant_share: float) -> float:
    draw = random.random()
    if draw < distant_share:
        return random.uniform(-14, -1)
    return random.triangular(-2, 2, 22) if draw < distant_share + 0.25 else np.inf


def simulate_call(random: Generator, voice: Voice, surroundings: Surroundings, other: Voice | None = None) -> Call:
    """A voice in a random place and on a random line. An `other` voice speaks far behind it."""
    lead = _hops(random, 0, 0.35 if random.random() < 0.7 else 1.2) * (random.random() < 0.88)
    tail = _hops(random, 0.1, 0.6) * (random.random() < 0.4)
    prelude = _hops(random, 0.2, 1.3) if other is None and random.random() < 0.13 else 0
    lead = lead if other is None else _hops(random, 0.4, 1.3)
    mix, other_db = _Mix(random, surroundings, prelude + lead + len(voice.is_speech) + tail), random.uniform(-32, -12)
    if other is not None:
        mix.add_voice(other, OTHER, 0, _direct_db(random, 0.7), other_db)
        mix.truth["near"][lead:], mix.truth["pitch_hz"][lead:] = np.nan, np.nan  # Under the caller it may not be heard.
        mix.truth["talker"][lead:][: len(voice.is_speech)][voice.is_speech] = SILENT
    mix.add_voice(voice, CALLER, prelude + lead, _direct_db(random, 0.09 if other is None else 0))
    if prelude:
        kind = random.choice(["signal", "event", "music", "noise"], p=(0.65, 0.15, 0.12, 0.08))
        mix.add_sound(str(kind), random.uniform(-10, 22), prelude)
    if other is None:
        mix.add_background()
    else:
        mix.add_sound("hiss", other_db - random.uniform(8, 40))
    return mix.call(voice.source, NOBODY if other is None else other.source)


def simulate_conversation(random: Generator, voice: Voice, other: Voice, surroundings: Surroundings) -> Call:
    """Two voices on one line, in either order. The second waits its turn, cuts in at the end, or talks over."""
    turns = [(voice, CALLER, 0.0), (other, OTHER, random.uniform(-9, 7))][:: random.choice([1, -1])]
    lead, (first, second) = _hops(random, 0, 0.2), (len(each.is_speech) for each, _, _ in turns)
    wait = int(random.integers(first)) if random.random() < 0.5 else max(0, first + _hops(random, -0.4, 0.3))
    mix = _Mix(random, surroundings, lead + max(first, wait + second))
    for (each, talker, level_db), at_hop in zip(turns, (lead, lead + wait), strict=True):
        mix.add_voice(each, talker, at_hop, _direct_db(random, 0.08), level_db)
    mix.add_background()
    return mix.call(voice.source, other.source)


def simulate_pauses(random: Generator, voice: Voice, surroundings: Surroundings) -> Call:
    """A short utterance with long stretches of another sound alone before and after it."""
    lead = _hops(random, 0.1, 1.6)
    mix = _Mix(random, surroundings, lead + len(voice.is_speech) + _hops(random, 0.4, 1.5))
    mix.add_voice(voice, CALLER, lead, _direct_db(random, 0.05) if random.random() < 0.5 else np.inf)
    mix.add_any_sound(-random.triangular(0, 8, 45))
    if random.random() < 0.4:
        mix.add_sound("hiss", -random.uniform(25, 60))
    return mix.call(voice.source)


def as_recorded(random: Generator, voice: Voice) -> Call:
    """A voice at a random level, and on no line but its own."""
    mix = _Mix(random, Surroundings(), len(voice.is_speech))
    mix.add_voice(voice, CALLER, 0, np.inf)
    return Call(mix.samples * gain(random.uniform(-40, -18)), mix.truth, voice.source)


def other_sound(random: Generator, surroundings: Surroundings, size: int) -> Floats:
    """Of any kind but speech, at unit level, and on no line."""
    mix = _Mix(random, surroundings, size // HOP_SAMPLES + 1)
    mix.add_any_sound()
    return mix.samples[:size]


def garbled(samples: Floats) -> Call:
    """Speech whose rate or encoding was declared wrongly, which is nobody's voice."""
    samples = samples[: 300 * HOP_SAMPLES]
    truth = np.zeros(len(samples) // HOP_SAMPLES, TRUTH)
    truth["near"] = truth["music"] = np.nan
    return Call(samples, truth)


def simulate_nobody(random: Generator, surroundings: Surroundings, voice: Voice | None = None) -> Call:
    """A call with no speech in it. Given a `voice`, it is that voice's laugh or cough, or its speech made garbage."""
    mix, draw = _Mix(random, surroundings, _hops(random, 1, 3)), random.random()
    if voice is not None and draw < 0.6:
        garble = vocal.at_wrong_rate if draw < 0.5 else vocal.in_wrong_encoding
        return garbled(garble(random, simulate_call(random, voice, surroundings).samples))
    if voice is not None:
        mix.samples += vocal.vocal_noise(random, voice.samples, len(mix.samples))
        mix.samples = np.roll(mix.samples, _hops(random, 0, 0.3) * HOP_SAMPLES)
    else:
        mix.add_any_sound()
    if random.random() < 0.25:
        mix.samples = lines.add_room(random, mix.samples, surroundings, random.uniform(-8, 18))
    if random.random() < 0.6:
        mix.add_sound(str(random.choice(["noise", "hiss"])), random.uniform(-50, -10))
    return mix.call()


def simulate_line_signal(random: Generator, surroundings: Surroundings) -> Call:
    """Tones, keys, hum or a modem after a moment of quiet."""
    mix = _Mix(random, surroundings, _hops(random, 1, 2))
    mix.add_sound("signal", 0)
    mix.samples[: _hops(random, 0, 0.3) * HOP_SAMPLES] = 0
    mix.add_sound("hiss", random.uniform(-70, -15))
    return mix.call()


def code_calls(
    random: Generator, calls: Iterable[Call], surroundings: Surroundings, lossy_share: float = 0.3
) -> Iterator[Call]:
    """Each call through a random codec, in another order."""
    plain, lossy, remaining = lines.PLAIN_CODECS, surroundings.lossy_codecs, iter(calls)
    shares = [(1 - lossy_share) / len(plain)] * len(plain) + [lossy_share / len(lossy)] * len(lossy)
    while batch := list(islice(remaining, _CALLS_PER_BATCH)):
        choices = random.choice(len(shares), len(batch), p=shares)
        for number, codec in enumerate((*plain, *lossy)):
            if chosen := [batch[index] for index in np.flatnonzero(choices == number)]:
                for call, coded in zip(chosen, lines.code_together(codec, [c.samples for c in chosen]), strict=True):
                    yield replace(call, samples=coded)

"""Put a recorded voice into the calls that go wrong most: short answers, rooms, echoes and other people."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.conditions import PHONE_LEVEL_DB, by_phone
from rtmeta.data.lines import Surroundings, add_room, transmit
from rtmeta.data.signals import coloured_noise, gain, line_signal, unit_level

ECHO_ONLY = "echo-only"
WITH_OTHER_VOICE = ("faint-echo", "loud-echo", ECHO_ONLY, "television")
SCENES = ("word", "speakerphone", "tones", *WITH_OTHER_VOICE)

# Levels are in dB against the caller's. Each pair is a range to draw from.
_FAINT_ECHO_DB, _LOUD_ECHO_DB, _TELEVISION_DB, _HISS_DB = (-38, -24), (-20, -2), (-28, -14), -46
_ECHO_DELAY_S, _PROMPT_S, _WORD_S = (0.02, 0.45), (2.5, 5), (0.3, 0.5)
_SPEAKERPHONE_DIRECT_DB, _ECHO_DIRECT_DB, _TELEVISION_DIRECT_DB = (0, 10), (5, 25), (-10, -2)
_TONES_S, _TONES_DB = (1, 3), (0, 12)
_LONGEST_ANSWER_S, _PAUSE_AFTER_S, _FADE_S = 6, 2, 0.04
_ROOMS = Surroundings()


@dataclass(frozen=True)
class Scene:
    """What a stream hears, at 8 kHz."""

    samples: Floats
    onset: int | None
    """The sample at which the caller starts to speak, if ever."""
    prompt: Floats | None = None
    """What is played to the caller from the start, where the stream is told."""
    has_other_sound: bool = False
    """Whether it starts with something that could pass for the caller."""


def _count(seconds: float) -> int:
    return round(seconds * RATE_HZ)


def _cut(samples: Floats, seconds: float) -> Floats:
    """At unit level, fading out."""
    samples = samples[: _count(seconds)]
    return unit_level(samples * np.minimum(1, np.arange(len(samples), 0, -1) / _count(_FADE_S)))


def _mixed(random: Generator, *sounds: tuple[int, Floats]) -> Floats:
    """Each from its first sample on, by phone over a faint hiss."""
    size = max(start + len(sound) for start, sound in sounds) + _count(_PAUSE_AFTER_S)
    mix = unit_level(coloured_noise(random, size)) * gain(_HISS_DB)
    for start, sound in sounds:
        mix[start : start + len(sound)] += sound
    return by_phone(mix)


def _in_room(random: Generator, samples: Floats, direct_db: tuple[float, float]) -> Floats:
    return add_room(random, np.pad(samples, (0, RATE_HZ // 2)), _ROOMS, random.uniform(*direct_db))


def make_scene(scene: str, speech: Floats, other_voices: Sequence[Floats], random: Generator) -> Scene:
    """`speech` and `other_voices` start where the speaking does. The latter serve as prompts and as television."""
    caller = _cut(speech, random.uniform(*_WORD_S) if scene == "word" else _LONGEST_ANSWER_S)
    if scene == "speakerphone":
        caller = _in_room(random, caller, _SPEAKERPHONE_DIRECT_DB)
    if scene == "tones":
        signal = line_signal(random, _count(random.uniform(*_TONES_S))) * gain(random.uniform(*_TONES_DB))
        onset = len(signal) + _count(random.uniform(0, 0.5))
        return Scene(_mixed(random, (0, signal), (onset, caller)), onset, has_other_sound=True)
    if scene not in WITH_OTHER_VOICE:
        onset = _count(random.uniform(0.3, 1))
        return Scene(_mixed(random, (onset, caller)), onset)
    other = other_voices[int(random.integers(len(other_voices)))]
    if scene == "television":
        onset = _count(random.uniform(1, 3))
        distant = _in_room(random, np.resize(other, onset + len(caller)), _TELEVISION_DIRECT_DB)
        distant *= gain(random.uniform(*_TELEVISION_DB))
        return Scene(_mixed(random, (0, distant), (onset, caller)), onset, has_other_sound=True)
    prompt_s = random.uniform(*_PROMPT_S)
    prompt = _cut(np.resize(other, _count(prompt_s)), prompt_s)
    is_loud = scene == "loud-echo" or (scene == ECHO_ONLY and random.random() < 0.5)
    echo = unit_level(transmit(random, _in_room(random, prompt, _ECHO_DIRECT_DB)))
    echo *= gain(random.uniform(*(_LOUD_ECHO_DB if is_loud else _FAINT_ECHO_DB)))
    sounds = [(_count(random.uniform(*_ECHO_DELAY_S)), echo)]
    start = None if scene == ECHO_ONLY else _count(random.uniform(1, prompt_s + 1.5))
    if start is not None:
        sounds.append((start, caller))
    return Scene(_mixed(random, *sounds), start, prompt * gain(PHONE_LEVEL_DB) if is_loud else None, True)

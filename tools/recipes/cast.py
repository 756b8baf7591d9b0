"""The cast of training voices: every clip at several speeds, with what the teachers made of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.pcm import G711_TABLES, decode
from rtmeta.core.resample import RATE_HZ
from rtmeta.data.lines import Surroundings, through_soundfile
from rtmeta.data.signals import log_uniform
from rtmeta.training.examples import NOBODY, Call, code_calls, find_onset, stage_call, stage_nobody
from tools.recipes import teachers
from tools.recipes.corpus import WIDE_HZ, Clip, Corpus
from tools.recipes.teachers import NATURAL, SPEEDS
from tools.recipes.voices import PITCH_HOP, change_speed, raise_effort, shift_pitch, track_pitch

_SHARES = {"female": 0.45, "male": 0.45, "child": 0.1}
_ACTED, _ACTED_BOOST = ("cremad", "emodb"), 2  # The only real raised voices.
_NOBODY_SHARE, _SHIFTED_SHARE = 0.17, 0.4

SpeedShares = dict[str, tuple[float, ...]]
MANY_SPEEDS: SpeedShares = {
    "female": (0.1, 0.2, 0.55, 0.12, 0.03),
    "male": (0.03, 0.1, 0.55, 0.22, 0.1),
    "child": (0, 0.1, 0.8, 0.1, 0),
}
NATURAL_SPEED: SpeedShares = dict.fromkeys(_SHARES, (0, 0, 1, 0, 0))


def kind_of(clip: Clip) -> str:
    return "child" if clip.age_group == "child" else clip.gender


def draw_chances(clips: Sequence[Clip], shares: dict[str, float], acted_boost: float = 1) -> Doubles:
    """Speakers with many clips count for more, but far from in proportion."""
    counts = Counter((clip.corpus, clip.speaker) for clip in clips)
    chances = np.array([counts[clip.corpus, clip.speaker] ** -0.5 for clip in clips])
    chances[[clip.corpus in _ACTED for clip in clips]] *= acted_boost
    kinds = np.array([kind_of(clip) for clip in clips])
    for kind in set(kinds):
        chances[kinds == kind] *= shares.get(kind, 0) / chances[kinds == kind].sum()
    return chances / chances.sum()


@dataclass(frozen=True)
class Cast:
    """A call's source is `speed number * len(clips) + clip number`."""

    clips: list[Clip]
    pitches: list[Doubles]
    female_logits: Floats
    voices: Floats
    """Resemblyzer's embeddings, speeds by clips."""
    embeddings: Floats

    @classmethod
    def assemble(cls, corpus: Corpus) -> "Cast":
        clips = corpus.clips("train")
        pitches = corpus.cached("pitch-train", lambda: [track_pitch(clip.samples) for clip in clips])
        voices = corpus.cached(
            "resemblyzer", lambda: np.stack([teachers.describe(teachers.resemblyzer(), clips, s, 2.5) for s in SPEEDS])
        )
        words = corpus.cached("whisper", lambda: teachers.describe(teachers.whisper(), clips, 1.0, 3.0))
        logits = corpus.cached("logits", lambda: teachers.female_logits(clips, voices, words))
        return cls(clips, pitches, logits, voices, teachers.compress(voices))

    def voice(self, random: Generator, number: int, speed: float) -> Floats:
        """A stretch of one clip at 8 kHz, from its start half of the time."""
        clip, pitch_hz = self.clips[number], self.pitches[number]
        seconds = random.uniform(0.7, 1.6) if random.random() < 0.9 else random.uniform(2.5, 4.5)
        voiced = np.flatnonzero(pitch_hz)
        first, last = (voiced[0], voiced[-1]) if len(voiced) else (0, 0)
        latest = max(first, last - int(seconds * 80))
        start = max(0, first - 15) if random.random() < 0.3 else int(random.integers(first, latest + 1))
        samples = clip.pcm[start * PITCH_HOP :][: int((seconds + 0.1) * WIDE_HZ)] * np.float32(1 / 32768)
        samples[:PITCH_HOP] *= np.linspace(0, 1, PITCH_HOP)[: len(samples)]
        is_raised = False
        if clip.age_group != "child" and len(voiced) and random.random() < _SHIFTED_SHARE:
            usual_hz, is_male = np.median(pitch_hz[voiced]), clip.gender == "male"
            is_raised = random.random() < (0.5 if is_male else 0.25)
            highest = (330 if is_male else 460) / usual_hz
            ratio = (
                log_uniform(random, 1.1, max(1.12, min(highest, 2.4))) if is_raised else log_uniform(random, 0.78, 1.15)
            )
            samples = shift_pitch(samples, pitch_hz[start:], ratio)
        narrow = change_speed(samples, speed * random.uniform(0.97, 1.03))
        return raise_effort(narrow, random.random()) if is_raised and random.random() < 0.7 else narrow

    def calls(self, random: Generator, count: int, surroundings: Surroundings, speeds: SpeedShares) -> Iterator[Call]:
        def stage(number: int) -> Call:
            if random.random() < _NOBODY_SHARE:
                return stage_nobody(random, surroundings)
            speed = random.choice(len(SPEEDS), p=speeds[kind_of(self.clips[number])])
            voice = self.voice(random, number, SPEEDS[speed])
            call = stage_call(random, voice, speed * len(self.clips) + number, surroundings)
            return misread(random, call) if random.random() < 0.01 else call

        numbers = random.choice(len(self.clips), count, p=draw_chances(self.clips, _SHARES, _ACTED_BOOST))
        return code_calls(random, map(stage, numbers), surroundings, lossy_share=0.2)


def misread(random: Generator, call: Call) -> Call:
    """Speech whose encoding was declared wrongly, which is nobody's voice."""
    sent, declared = random.permutation(["mulaw", "alaw", "s16le"])[:2]
    if sent == "s16le":
        data = (np.clip(call.samples, -1, 1) * 32767).astype("<i2").tobytes()
    else:
        table, order = G711_TABLES[sent], np.argsort(G711_TABLES[sent])
        coded = through_soundfile("ULAW" if sent == "mulaw" else "ALAW", call.samples)
        data = order[np.searchsorted(table[order], coded).clip(max=255)].astype(np.uint8).tobytes()
    return Call(decode(data, declared), NOBODY, np.zeros(1, np.int8))


def natural_calls(
    random: Generator, clips: Sequence[Clip], numbers: Sequence[int], surroundings: Surroundings, seconds: float = 4.0
) -> list[Call]:
    """The numbered clips as they were spoken, from their first word, on random lines. A source is a clip's number."""

    def stage(number: int) -> Call:
        voice = change_speed(clips[number].samples, SPEEDS[NATURAL])
        start = max(0, find_onset(voice) - RATE_HZ // 10)
        return stage_call(random, voice[start : start + int(seconds * RATE_HZ)], number, surroundings)

    return list(code_calls(random, map(stage, numbers), surroundings, lossy_share=0.2))

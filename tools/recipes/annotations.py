"""What the teachers say of each clean training clip."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rtmeta.core.compiled import Floats
from tools.recipes import teachers
from tools.recipes.corpus import Clip, Corpus

SPEEDS = (0.87, 0.93, 1.0, 1.07, 1.15)
"""Each makes another speaker. They are exact, since a few per cent of vocal tract length tell real ones apart."""
NATURAL = SPEEDS.index(1.0)
HOP = teachers.WIDE_HZ // 100


@dataclass(frozen=True)
class Annotations:
    clips: list[Clip]
    is_speech: list[NDArray[np.bool_]]
    """Every 10 ms, like `pitch_hz`."""
    pitch_hz: list[Floats]


def _speaking(clip: Clip, probability: Floats) -> NDArray[np.bool_]:
    """Silero says where the speech is, late at both ends. The level says where it starts and stops."""
    power = np.square(clip.samples[: len(probability) * HOP]).reshape(-1, HOP).mean(axis=1)
    quiet, loud = np.quantile(power, (0.05, 0.95))
    is_audible = ndimage.binary_opening(power > min(max(loud / 1600, quiet * 3), loud / 30), iterations=1)
    is_near = ndimage.maximum_filter1d(probability > 0.4, 13, origin=-4) if probability.max() > 0.5 else True
    return ndimage.binary_closing(np.pad(is_audible & is_near, 9), iterations=9)[9:-9]


def annotate(corpus: Corpus) -> Annotations:
    clips = corpus.clips("train") + corpus.clips("train", "unlabelled")
    probabilities = corpus.cached("silero", lambda: teachers.silero([clip.samples for clip in clips]))
    is_speech = corpus.cached("speaking", lambda: list(map(_speaking, clips, probabilities, strict=True)))
    pitch_hz = corpus.cached("pitch", lambda: [teachers.praat_pitch_hz(clip.samples) for clip in clips])
    return Annotations(clips, is_speech, pitch_hz)


def teacher_embeddings(corpus: Corpus, notes: Annotations) -> list[Floats]:
    """Resemblyzer's and Whisper's, standardised: each is speeds by clips by numbers."""

    def spoken(clip: Clip, mask: NDArray[np.bool_]) -> Floats:
        wide = np.repeat(ndimage.binary_dilation(mask, iterations=4), HOP)
        return clip.samples[: len(wide)][wide] if mask.any() else clip.samples

    voices = list(map(spoken, notes.clips, notes.is_speech, strict=True))

    def described(teacher: Callable[[], teachers.Encoder]) -> Floats:
        make = partial(teachers.describe, teacher(), voices)
        found = np.stack([corpus.cached(f"{teacher.__name__}-{speed}", partial(make, speed)) for speed in SPEEDS])
        return (found - found[NATURAL].mean(0)) / (found[NATURAL].std(0) + 0.01)

    return [described(teachers.resemblyzer), described(teachers.whisper)]

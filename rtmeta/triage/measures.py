"""How good a recording is, with no reference to compare it with."""

from typing import NamedTuple

import numpy as np

from rtmeta.audio.files import Source, open_audio
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.triage.networks import embed, judge
from rtmeta.triage.sketch import GLANCE_PATCHES, sketch
from rtmeta.triage.windows import Window, windows

CAUSES = ("noise", "clipping", "tones", "dropouts", "robotic")
# In heavy noise the network hedges, so the worse the quality, the more speech it must find to be believed.
_LEAST_SHARE, _LEAST_SHARE_AT_WORST, _RELIEF_PER_QUALITY = 0.1, 0.6, 2.0

# A *glance* is a row that describes a window. From QUALITY on it holds the quality network's verdict, then, if asked
# for, the voice's embedding.
CHANNEL, DURATION_S, SNR_DB, QUALITY, SPEECH_SHARE, FIRST_CAUSE = range(6)
EMBEDDING = FIRST_CAUSE + len(CAUSES)


class Measures(NamedTuple):
    """Of the channel with most speech, as means over its windows, weighted by their speech."""

    duration_s: float
    speech_s: float
    snr_db: float
    """In the manner of NIST's STNR."""
    quality: float
    """From 1 (bad) to 5 (excellent). Each cause after it runs from 0 (absent) to 1 (severe, or certain)."""
    noise: float
    clipping: float
    tones: float
    dropouts: float
    robotic: float

    @property
    def usable_s(self) -> float:
        """Seconds of speech, counted in full at quality 5 and not at all at quality 1."""
        return self.speech_s * (self.quality - 1) / 4


def glance(window: Window, *, with_voice: bool) -> Floats:
    drawn = sketch(window.samples)
    patches = drawn.patches(GLANCE_PATCHES)
    parts = [np.array([window.channel, len(window.samples) / RATE_HZ, drawn.snr_db]), judge(drawn, patches)]
    row = np.concatenate([*parts, embed(drawn, patches)] if with_voice else parts, dtype=np.float32)
    if row[SPEECH_SHARE] < max(_LEAST_SHARE, _LEAST_SHARE_AT_WORST - _RELIEF_PER_QUALITY * row[QUALITY]):
        row[SPEECH_SHARE] = 0
    return row


def glances(recording: Recording, *, with_voice: bool) -> Floats:
    return np.array([glance(window, with_voice=with_voice) for window in windows(recording)])


def speech_seconds(rows: Floats) -> Floats:
    return rows[:, DURATION_S] * rows[:, SPEECH_SHARE]


def measured_channel(rows: Floats) -> int:
    """The one with most speech."""
    return int(np.bincount(rows[:, CHANNEL].astype(int), speech_seconds(rows)).argmax())


def summarise(rows: Floats) -> Measures:
    if len(rows) == 1:  # Most files in a large archive, and worth the short cut.
        _, duration_s, snr_db, quality, share, *causes = rows[0, :EMBEDDING].tolist()
        speech_s = duration_s * share
    else:
        rows = rows[rows[:, CHANNEL] == measured_channel(rows), :EMBEDDING]
        speech = speech_seconds(rows)
        _, _, snr_db, quality, _, *causes = np.average(rows, axis=0, weights=speech + 1e-9).tolist()
        duration_s, speech_s = float(rows[:, DURATION_S].sum(dtype=float)), float(speech.sum(dtype=float))
    return Measures(duration_s, speech_s, snr_db, 1 + 4 * quality, *causes)


def measure(source: Source, *, sample_rate: int | None = None, encoding: str | None = None) -> Measures:
    """Measure a path, a binary file object, or an array with its `sample_rate`.

    >>> measure("examples/clips/female.wav").quality > 3
    True
    """
    with open_audio(source, sample_rate=sample_rate, encoding=encoding) as recording:
        return summarise(glances(recording, with_voice=False))

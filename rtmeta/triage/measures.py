"""How good a recording is, with no reference to compare it with."""

from typing import NamedTuple

import numpy as np

from rtmeta.audio.files import Source, open_audio
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.speakers.features import TRIAGE_PATCHES, window_features
from rtmeta.speakers.networks import embed, has_speech, judge
from rtmeta.speakers.windows import Window, windows

CAUSES = ("noise", "clipping", "tones", "dropouts", "robotic")

# A row of measures describes a window. From QUALITY on it holds the quality network's verdict, then, if asked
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


def measure_window(window: Window, *, with_voice: bool) -> Floats:
    features = window_features(window.samples)
    patches = features.patches(TRIAGE_PATCHES)
    parts = [np.array([window.channel, len(window.samples) / RATE_HZ, features.snr_db]), judge(features, patches)]
    row = np.concatenate([*parts, embed(features, patches)] if with_voice else parts, dtype=np.float32)
    if not has_speech(parts[1]):
        row[SPEECH_SHARE] = 0
    return row


def measure_windows(recording: Recording, *, with_voice: bool) -> Floats:
    return np.array([measure_window(window, with_voice=with_voice) for window in windows(recording)])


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
        return summarise(measure_windows(recording, with_voice=False))

"""How good a recording is, with no reference to compare it with."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from rtmeta.audio.files import Source, open_audio
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Doubles, Floats
from rtmeta.core.resample import RATE_HZ
from rtmeta.speakers.background import background
from rtmeta.speakers.features import TRIAGE_PATCHES, window_features
from rtmeta.speakers.networks import embed, has_speech, judge
from rtmeta.speakers.voiceprints import frames_of
from rtmeta.speakers.windows import WINDOW_S, Window, joined, pieces
from rtmeta.tasks.levels import is_own_voice

CAUSES = ("noise", "clipping", "tones", "dropouts", "robotic")

# A row of measures describes a window. From QUALITY on it holds the quality network's verdict, then, if asked
# for, the voice's embedding.
CHANNEL, DURATION_S, SNR_DB, QUALITY, SPEECH_SHARE, FIRST_CAUSE = range(6)
EMBEDDING = FIRST_CAUSE + len(CAUSES)
_DOUBTFUL_POWER = 10**-1.6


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
    verdict = judge(features, patches)
    row = np.zeros(EMBEDDING + with_voice * background("embeddings").shape[1], np.float32)
    row[:QUALITY], row[QUALITY:EMBEDDING] = (window.channel, len(window.samples) / RATE_HZ, features.snr_db), verdict
    if not has_speech(verdict):
        row[SPEECH_SHARE] = 0
    elif with_voice:
        row[EMBEDDING:] = embed(features, patches)
    return row


def _own_shares(piece: list[Window]) -> Doubles:
    """Of each window's speech, the share that is not far under the channel's own voice."""
    frames = frames_of(joined(piece))
    is_own, kept = is_own_voice(frames, with_quieter_party=True), frames[frames.is_kept]
    numbers, speech = np.minimum(kept.time_s // WINDOW_S, len(piece) - 1).astype(int), kept.speech
    others, total = (np.bincount(numbers, weights, len(piece)) for weights in (speech * ~is_own, speech))
    return np.asarray(1 - (others / (total + 1e-9)).round(1))


def _measure_piece(piece: list[Window], *, with_voice: bool) -> Floats:
    rows = np.array([measure_window(window, with_voice=with_voice) for window in piece])
    if len(piece) > 1:
        # The default model costs as much as all the rest, so it runs only where a window's level leaves a doubt.
        powers = [window.samples @ window.samples for window in compress(piece, rows[:, SPEECH_SHARE])]
        if powers and min(powers) < _DOUBTFUL_POWER * max(powers):
            rows[:, SPEECH_SHARE] *= _own_shares(piece)
    return rows


def measure_windows(recording: Recording, *, with_voice: bool) -> Floats:
    """Voices far under a channel's own count as no speech."""
    found = [_measure_piece(piece, with_voice=with_voice) for channels in pieces(recording) for piece in channels]
    return found[0] if len(found) == 1 else np.concatenate(found)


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

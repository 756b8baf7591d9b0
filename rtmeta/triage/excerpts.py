"""A few seconds of a listed file to play in a page, since browsers cannot play every archive."""

import io
from typing import NamedTuple

import numpy as np
import soundfile

from rtmeta.audio.files import open_audio
from rtmeta.core.errors import AudioError
from rtmeta.core.resample import RATE_HZ
from rtmeta.speakers.windows import Window, windows
from rtmeta.triage.measures import SPEECH_SHARE, Measures, measure_window, summarise
from rtmeta.triage.remote import Opener
from rtmeta.triage.results import Choice, Hit
from rtmeta.triage.running import Run

_PEAK = 0.7


class Excerpt(NamedTuple):
    wav: bytes
    start_s: float
    measures: Measures | None
    """Of the whole of the channel that it comes from."""


def _is_wanted(entry: Hit | Choice, window: Window) -> bool:
    if isinstance(entry, Hit):
        return window.start_s + len(window.samples) / RATE_HZ > (entry.time_s or 0)
    return bool(measure_window(window, with_voice=False)[SPEECH_SHARE])


def excerpt(entry: Hit | Choice, run: Run, opener: Opener) -> Excerpt:
    """On the entry's channel: the window that matched, or the first with speech."""
    chosen, rows = list[Window](), []
    with (
        opener.reach(entry.address or entry.path) as source,
        open_audio(source, sample_rate=run.sample_rate, encoding=run.encoding) as recording,
    ):
        # A match need not be on the channel with most speech, which the entry's own measures describe.
        needs_measuring = isinstance(entry, Hit) and recording.channels > 1
        for window in (window for window in windows(recording) if window.channel == entry.channel):
            if len(chosen) == 1 or (not chosen and _is_wanted(entry, window)):
                chosen.append(window)
            if needs_measuring:
                rows.append(measure_window(window, with_voice=False))
            elif len(chosen) == 2:
                break
    if not chosen:
        raise AudioError("the file has changed since it was measured")
    start_s = (entry.time_s or 0) if isinstance(entry, Hit) else chosen[0].start_s
    samples = np.concatenate([window.samples for window in chosen])[round((start_s - chosen[0].start_s) * RATE_HZ) :]
    samples = samples[: len(chosen[0].samples)]
    sound = io.BytesIO()
    soundfile.write(sound, samples * _PEAK / (np.abs(samples).max() + 1e-6), RATE_HZ, format="WAV")
    return Excerpt(sound.getvalue(), start_s, summarise(np.array(rows)) if rows else entry.measures)

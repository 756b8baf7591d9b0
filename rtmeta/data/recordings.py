"""Load a manifest's recordings as the engine hears them: one channel at 8 kHz."""

import os
from collections.abc import Sequence

import numpy as np

from rtmeta.audio.channels import ChannelSimilarity
from rtmeta.audio.files import find_audio, read_audio
from rtmeta.audio.mislabelling import check_level
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.frontend import FrontEnd
from rtmeta.core.grid import HOP_SAMPLES
from rtmeta.core.resample import RATE_HZ, Resampler
from rtmeta.core.sampling import Sampling
from rtmeta.data.manifest import Entry
from rtmeta.data.signals import find_onset
from rtmeta.engine import default_engine
from rtmeta.output import printable
from rtmeta.tasks.levels import is_own_voice
from rtmeta.tasks.votes import Trace

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
MAX_RECORDING_S = 60.0
_MAX_NOISES = 500
_SILENT_CHANNEL_POWER = 1e-4  # of the loudest channel's
_EVERY_SOUND = Sampling()


def _read(path: str) -> tuple[Floats, int]:
    """Checked here, where the error can still name the file."""
    samples, sample_rate = read_audio(path, max_s=MAX_RECORDING_S)
    check_level(samples)
    return samples, sample_rate


def _narrow(samples: Floats, sample_rate: int) -> Floats:
    samples = np.ascontiguousarray(samples)
    return samples if sample_rate == RATE_HZ else Resampler(sample_rate).process(samples)


def _only_voice(samples: Floats, sample_rate: int) -> int:
    """The label is one voice's, so a call's two parties must be neither blended nor guessed between."""
    if samples.shape[1] == 1 or not len(samples):
        return 0
    powers, similarity = samples.var(axis=0), ChannelSimilarity(samples.shape[1], sample_rate)
    similarity.add(samples)
    loudest = int(powers.argmax())
    audible = np.flatnonzero(powers > powers[loudest] * _SILENT_CHANNEL_POWER)
    if not all(similarity.are_alike(loudest, other) for other in audible.tolist()):
        raise AudioError("its channels differ: say which one is labelled, in a column called channel or with --channel")
    return loudest


def _own_voice(samples: Floats) -> Floats:
    """Silent where only a voice far under the channel's own speaks, with a fade over each pause between the two."""
    frames = default_engine().frames(samples, sample_rate=RATE_HZ)
    is_speech = Trace(frames).speech_s > 0
    is_own = is_own_voice(frames, with_quieter_party=False)[is_speech]
    if is_own.all():
        return samples
    centres = frames.time_s[frames.is_kept][is_speech] * RATE_HZ
    return samples * np.interp(np.arange(len(samples)), centres, is_own).astype(np.float32)


def load_voice(entry: Entry, channel: int | None = None) -> Floats:
    """The first `MAX_RECORDING_S` of the row's own channel, else of `channel`, else of the only one with sound."""
    try:
        samples, sample_rate = _read(entry.path)
        asked = entry.cells.get("channel") or str(_only_voice(samples, sample_rate) if channel is None else channel)
        if (number := asked.removesuffix(".0")) not in map(str, range(samples.shape[1])):
            raise AudioError(f"no channel {asked}: the audio has {samples.shape[1]}, counted from 0")
        return _own_voice(_narrow(samples[:, int(number)], sample_rate))
    except (AudioError, OptionError) as error:
        raise AudioError(printable(f"{entry.place}: {entry.path}: {error}")) from error


def load_noises(paths: Paths) -> list[Floats]:
    """Recordings in which nobody speaks, from files and folders. Of very many, an even selection."""
    paths = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    found, noises = list(find_audio(paths)), []
    for path in found[:: len(found) // _MAX_NOISES + 1]:
        try:
            samples, sample_rate = _read(path)
            noises.append(np.trim_zeros(_narrow(samples[:, 0], sample_rate)))
        except (AudioError, OptionError) as error:
            raise AudioError(printable(f"{path}: {error}")) from error
    noises = [noise for noise in noises if len(noise)]
    if paths and not noises:
        raise AudioError(printable(f"no sound in {', '.join(map(str, paths))}"))
    return noises


def voice_onset(samples: Floats) -> int | None:
    """The sample at which speech starts, passing over tones such as ringback; None if there is nothing else.

    No model has a say, so that all models are timed from the same moment.
    """
    frames = np.flatnonzero(FrontEnd("spectrum", _EVERY_SOUND).process(samples)[1]["is_kept"])
    is_heard = np.zeros(len(samples) // HOP_SAMPLES + 2, np.bool_)
    is_heard[frames + 1] = True  # The hop in the middle of each frame.
    return find_onset(samples * np.repeat(is_heard, HOP_SAMPLES)[: len(samples)]) if len(frames) else None

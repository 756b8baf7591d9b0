"""Make speakers' models from their recordings."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from rtmeta.audio.channels import ChannelSimilarity
from rtmeta.audio.files import find_audio, open_audio
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, Error, ModelError, OptionError
from rtmeta.core.resample import RATE_HZ
from rtmeta.overwriting import Place
from rtmeta.speakers.enrolled import Speakers
from rtmeta.speakers.recognizers import BUILT_IN, SHARED_ARRAY, Arrays, GmmUbm, Recognizer, blaming, find_recognizer
from rtmeta.speakers.voiceprints import frames_of
from rtmeta.speakers.windows import WINDOW_S, Window, joined, own_voice, pieces

MOST_S_PER_SPEAKER = 600
_MOST_WINDOWS = MOST_S_PER_SPEAKER // WINDOW_S
_LEAST_S_PER_SPEAKER, _LEAST_S_PER_WINDOW = 1, 0.3


def speaker_folders(folder: Place, on_skipped: Callable[[str], object] = lambda _: None) -> dict[str, list[str]]:
    """Each speaker's recordings, by name."""
    if not Path(folder).is_dir():
        raise OptionError(f"{folder} is not a folder: enrolment needs one with a sub-folder per speaker")
    found: dict[str, list[str]] = {
        entry.name: [] for entry in sorted(Path(folder).iterdir()) if entry.is_dir() and not entry.name.startswith(".")
    }
    for path in find_audio([folder], on_skipped):
        if (name := Path(path).relative_to(folder).parts[0]) not in found:
            raise OptionError(f"{path} is in no speaker's folder: give each speaker a sub-folder of {folder}")
        found[name].append(path)
    return found


def _watched(blocks: Iterator[Floats], similarity: ChannelSimilarity) -> Iterator[Floats]:
    for block in blocks:
        similarity.add(block)
        yield block


def _is_spoken(window: Window) -> bool:
    frames = frames_of(window.samples)
    return bool(np.count_nonzero(frames.speech >= 0.5) * frames.hop_s >= _LEAST_S_PER_WINDOW)


def _own_speech(piece: list[Window]) -> list[Floats]:
    own = own_voice(piece, frames_of(joined(piece)), with_quieter_party=False)
    return [window.samples for window in own if _is_spoken(window)]


def _spoken_windows(recording: Recording, channel: int | None) -> list[Floats]:
    spoken: dict[int, list[Floats]] = {c: [] for c in recording.select(channel if recording.channels > 1 else None)}
    similarity = ChannelSimilarity(recording.channels, recording.sample_rate)
    recording.blocks = _watched(recording.blocks, similarity)
    for channels in pieces(recording):
        for number, found in spoken.items():
            found += _own_speech(channels[number])
        if max(map(len, spoken.values())) >= _MOST_WINDOWS:
            break
    voices = similarity.distinct([c for c in spoken if spoken[c]], lambda *_: True)
    if len(voices) > 1:
        raise AudioError("its channels hold different speech: say with --channel which one is the speaker's")
    return spoken[voices[0]] if voices else []


def _voice(name: str, paths: Sequence[str], read: Callable[[str], list[Floats]]) -> list[Floats]:
    voice = list(islice(chain.from_iterable(map(read, paths)), _MOST_WINDOWS))
    if sum(map(len, voice)) < _LEAST_S_PER_SPEAKER * RATE_HZ:
        raise AudioError(f"speaker {name}: " + ("under a second of speech" if paths else "no audio files"))
    return voice


def _read(path: str, sample_rate: int | None, encoding: str | None, channel: int | None) -> list[Floats]:
    try:
        with open_audio(path, sample_rate=sample_rate, encoding=encoding) as recording:
            return _spoken_windows(recording, channel)
    except Error as error:
        raise type(error)(f"{path}: {error}") from error


def _storable(recognizer: Recognizer, models: Arrays) -> Arrays:
    arrays = {key: np.asarray(value) for key, value in models.items()}
    if not arrays or any("/" in key or array.dtype.kind not in "biuf" for key, array in arrays.items()):
        raise ModelError(f"{recognizer.name}: enroll() must return arrays of numbers, under keys with no slash")
    return arrays


def _check_additive(earlier: Speakers, recognizers: Mapping[str, Recognizer]) -> None:
    if odd := sorted(earlier.models.keys() ^ recognizers.keys()):
        raise OptionError(f"to add speakers, give the recognisers that the others have: {odd[0]} is not common to both")
    if fixed := [name for name, recognizer in recognizers.items() if not getattr(recognizer, "additive", False)]:
        raise OptionError(f"the recogniser {fixed[0]} is not additive: enrol all of the speakers together")


def _joined(earlier: Speakers, later: Speakers) -> Speakers:
    rows = [row for row, name in enumerate(earlier.names) if name not in later.names]
    models = {}
    for name, arrays in later.models.items():
        with blaming(name):
            models[name] = {
                key: array if key == SHARED_ARRAY else np.concatenate([earlier.models[name][key][rows], array])
                for key, array in arrays.items()
            }
    return Speakers((*(earlier.names[row] for row in rows), *later.names), models)


def enroll(
    speakers: Place | Mapping[str, Sequence[Place]],
    *,
    add_to: Speakers | None = None,
    recognizers: Sequence[str | Recognizer] = (),
    channel: int | None = None,
    sample_rate: int | None = None,
    encoding: str | None = None,
) -> Speakers:
    """Enrol a folder with a sub-folder per speaker, or a mapping from names to paths.

    The built-in recognisers are always enrolled, and `recognizers` besides. `channel` applies to files with several.
    The speakers of `add_to` are in the result too, apart from those whose names are enrolled anew.

    >>> enroll({"Speaker A": ["examples/clips/female.wav"]}).names
    ('Speaker A',)
    """
    everyone = BUILT_IN | {found.name: found for found in map(find_recognizer, recognizers)}
    if add_to:
        _check_additive(add_to, everyone)
    if isinstance(speakers, Mapping):
        paths = {
            str(name): list(find_audio([places] if isinstance(places, (str, os.PathLike)) else places))
            for name, places in speakers.items()
        }
    else:
        paths = speaker_folders(speakers)
    if not paths or "" in paths:
        raise OptionError("no speakers to enrol: each needs a name, as a sub-folder of recordings has")
    read, models = partial(_read, sample_rate=sample_rate, encoding=encoding, channel=channel), {}
    with threadpool_limits(1):
        for key, recognizer in everyone.items():  # Reading again keeps one speaker's audio in memory, not everyone's.
            voices = (_voice(name, paths[name], read) for name in paths)
            with blaming(key):
                if add_to and isinstance(recognizer, GmmUbm):
                    models[key] = recognizer.enroll(voices, add_to.models[key])
                else:
                    models[key] = _storable(recognizer, recognizer.enroll(voices))
    enrolled = Speakers(tuple(paths), models)
    return _joined(add_to, enrolled) if add_to else enrolled

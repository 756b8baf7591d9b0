"""Find audio files, and read paths and file objects block by block, in constant memory."""

import inspect
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from io import BufferedReader, FileIO, TextIOBase
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio import decoders, headerless, pipes
from rtmeta.audio.leaks import without_leaks
from rtmeta.audio.recording import Recording, from_array
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, AudioWarning, OptionError

Source = str | os.PathLike[str] | IO[bytes] | NDArray[Any]

_CONTAINER_SUFFIXES = {
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".sph", ".nist"),
    *(".flac", ".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".aac", ".m4a", ".m4b", ".amr", ".awb", ".wma"),
    *(".ac3", ".ape", ".wv", ".wv1", ".wv2", ".mka", ".weba", ".webm", ".mkv", ".mp4", ".mov", ".3gp", ".3ga", ".avi"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".mpga", ".vob", ".m4v", ".m4r", ".3g2", ".3gpp", ".wmv", ".asf"),
    *(".flv", ".f4v", ".ogv", ".mxf", ".nut", ".rm", ".ra", ".voc", ".wav49", ".dss", ".qcp", ".eac3", ".dts"),
    *(".adts", ".tta", ".tak", ".shn", ".mpc", ".sox"),
}
_HEADERLESS_SUFFIXES = {*headerless.FORMAT_BY_SUFFIX, *headerless.UNDESCRIBED_SUFFIXES}
AUDIO_SUFFIXES = frozenset(_CONTAINER_SUFFIXES | _HEADERLESS_SUFFIXES)
# The decoders cannot be asked whether headerless audio has a header after all: they take much µ-law for MP3.
_UNMISTAKABLE_HEADERS = (b"RIFF", b"RIFX", b"RF64", b"FORM", b".snd", b"NIST", b"fLaC", b"OggS")
# Names that other files have too, such as TypeScript's.
_AMBIGUOUS_SUFFIXES = {".ts", ".mts"}
_SURE_SUFFIXES = AUDIO_SUFFIXES - _AMBIGUOUS_SUFFIXES
_TEXT_BYTES, _CONTROL_BYTE = 4096, re.compile(rb"[\0-\x08\x0e-\x1a]")
_MOST_KINDS_NAMED = 5
_OWN_FILES = (f"{Path(__file__).parents[1]}{os.sep}", inspect.getfile(ExitStack))  # A warning points at our caller.


def find_audio(
    paths: Iterable[str | os.PathLike[str]], on_skipped: Callable[[str], object] = lambda _: None
) -> Iterator[str]:
    """Each path that is not a folder, and the audio files anywhere under each folder, sorted by name.

    A file is audio if it is named so or can be decoded; `on_skipped` is called with the others. Hidden entries are
    passed over, and links are followed but never in a circle. What is missing or cannot be listed is yielded too, so
    that opening it reports the cause.
    """
    for path in (os.fspath(given) for given in paths):
        yield from _walk(path, frozenset(), on_skipped) if os.path.isdir(path) else [path]  # noqa: PTH112


def describe_skipped(paths: Sequence[str]) -> str:
    """
    >>> describe_skipped(["a.txt", "b.TXT", "README"])
    'skipped 3 files that hold no audio: 2 .txt, 1 with no extension'
    """
    kinds = Counter(_suffix(path) or "with no extension" for path in paths).most_common()
    named = [f"{count} {kind}" for kind, count in kinds[:_MOST_KINDS_NAMED]]
    files = "1 file that holds" if len(paths) == 1 else f"{len(paths)} files that hold"
    return f"skipped {files} no audio: {', '.join(named)}{', and others' * (len(kinds) > len(named))}"


def _walk(folder: str, ancestors: frozenset[str], on_skipped: Callable[[str], object]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in ancestors:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry for entry in listing if not entry.name.startswith(".")), key=lambda e: e.name)
    except OSError:
        yield folder
        return
    for entry in entries:
        if _is_folder(entry):
            yield from _walk(entry.path, ancestors | {real}, on_skipped)
        elif _is_audio(entry):
            yield entry.path
        else:
            on_skipped(entry.path)


def _is_audio(entry: os.DirEntry[str]) -> bool:
    is_named_so = _suffix(entry.name) in _SURE_SUFFIXES
    if os.path.isfile(entry) if entry.is_symlink() else entry.is_file():  # noqa: PTH113
        return is_named_so or _can_be_decoded(entry.path)
    # A broken link is reported. Opening a named pipe or a device could wait for ever.
    return is_named_so and not os.path.exists(entry)  # noqa: PTH110


def _can_be_decoded(path: str) -> bool:
    try:
        with FileIO(path) as file:
            if not _CONTROL_BYTE.search(head := file.read(_TEXT_BYTES)) and not head.startswith(_UNMISTAKABLE_HEADERS):
                return False  # A transcript beside each recording should not cost a decoder's time.
            with open_audio(file, on_omission=lambda _: None):
                return True
    except AudioError, OSError:
        return False


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` raises on a link that is a loop or leads somewhere forbidden, which must not hide the entries by it."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def _suffix(name: object) -> str:
    return os.path.splitext(name)[1].lower() if isinstance(name, str) else ""  # noqa: PTH122  pathlib is slow


@contextmanager
def open_audio(
    source: Source,
    *,
    sample_rate: int | None = None,
    encoding: str | None = None,
    live: bool = False,
    downmix: bool = False,
    on_omission: Callable[[str], object] | None = None,
) -> Iterator[Recording]:
    """Open a path, a binary file object (read from its start, and left open) or an array.

    `sample_rate` and `encoding` describe audio with no header; a header overrules them. Errors name the cause and
    leave it to the caller to name the file. `live` is for a pipe whose sender waits for an answer.

    Each channel is silenced where it holds only a leak from another, unless `downmix` makes them one. A sound track
    that cannot be decoded is left out, and named at the end to `on_omission` or else in an `AudioWarning`.

    >>> with open_audio("examples/clips/male.wav") as recording:
    ...     recording.sample_rate, next(recording.blocks).shape[1]
    (16000, 1)
    """
    with ExitStack() as cleanup:
        if isinstance(source, np.ndarray):
            recording = from_array(source, sample_rate)
        else:
            try:
                recording = _decode(source, cleanup, sample_rate, encoding, live)
            except OSError as error:
                raise AudioError(error.strerror or str(error)) from error
            recording.blocks = _with_read_errors(recording.blocks)
        yield recording.downmixed() if downmix else without_leaks(recording, live=live)
        for omission in recording.omissions:
            (on_omission or partial(_warn, source))(omission)


def _warn(source: Source, omission: str) -> None:
    name = source if isinstance(source, (str, os.PathLike)) else getattr(source, "name", None)
    prefix = f"{os.fspath(name)}: " if isinstance(name, (str, os.PathLike)) else ""
    warnings.warn(prefix + omission, AudioWarning, skip_file_prefixes=_OWN_FILES)


def read_audio(
    source: Source, *, sample_rate: int | None = None, encoding: str | None = None, max_s: float | None = None
) -> tuple[Floats, int]:
    """All of the audio, or its first `max_s`, as float32 frames by channels; and its rate."""
    with open_audio(source, sample_rate=sample_rate, encoding=encoding) as recording:
        limit = None if max_s is None else round(max_s * recording.sample_rate)
        blocks, frames = [np.empty((0, recording.channels), np.float32)], 0
        for block in recording.blocks:
            blocks.append(block)
            frames += len(block)
            if limit is not None and frames >= limit:
                break
        return np.concatenate(blocks)[:limit], recording.sample_rate


def _binary_file(source: object, cleanup: ExitStack) -> IO[bytes]:
    if isinstance(source, (str, os.PathLike)):
        try:
            return cleanup.enter_context(FileIO(os.fspath(source)))
        except ValueError as error:
            raise AudioError(f"not a valid path: {error}") from error
    if not hasattr(source, "read") or isinstance(source, TextIOBase):
        raise OptionError(f"audio is a path, a binary file object or a NumPy array, not {type(source).__name__}")
    if getattr(source, "closed", False):
        raise AudioError("the file object is closed")
    if type(source) is BufferedReader and type(raw := source.raw) is FileIO and raw.seekable():
        # Its descriptor is faster, and Ctrl-C would be lost in a decoder's calls back into Python.
        cleanup.callback(raw.seek, raw.tell())  # The buffer counts on finding it there.
        return raw
    return cast(IO[bytes], source)


def _decode(source: object, cleanup: ExitStack, sample_rate: int | None, encoding: str | None, live: bool) -> Recording:
    file = _binary_file(source, cleanup)
    suffix = _suffix(getattr(file, "name", None))
    if not (hasattr(file, "seekable") and file.seekable()):
        file = cast(IO[bytes], pipes.Pipe(b"", file))
    elif hasattr(source, "read"):
        file.seek(0)
    if not (head := pipes.peek(file, decoders.HEAD_BYTES)):
        raise AudioError("the file is empty")
    is_described = encoding is not None and suffix not in _CONTAINER_SUFFIXES
    if (is_described or suffix in _HEADERLESS_SUFFIXES) and not head.startswith(_UNMISTAKABLE_HEADERS):
        return decoders.decode_headerless(file, head, cleanup, *headerless.choose_format(suffix, sample_rate, encoding))
    return decoders.decode(file, head, cleanup, live=live and isinstance(file, pipes.Pipe))


def _with_read_errors(blocks: Iterator[Floats]) -> Iterator[Floats]:
    try:
        yield from blocks
    except OSError as error:
        raise AudioError(error.strerror or str(error)) from error

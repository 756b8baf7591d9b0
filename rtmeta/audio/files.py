"""Find audio files, and read paths and file objects block by block, in constant memory."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader, FileIO, TextIOBase
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from rtmeta.audio import headerless, pipes, sndfile, wav
from rtmeta.audio.recording import Recording, from_array
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError, OptionError
from rtmeta.core.pcm import BYTES_PER_SAMPLE

Source = str | os.PathLike[str] | IO[bytes] | NDArray[Any]

_CONTAINER_SUFFIXES = {
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".snd", ".caf", ".sph", ".nist"),
    *(".flac", ".ogg", ".oga", ".opus", ".spx", ".mp3", ".mp2", ".aac", ".m4a", ".m4b", ".amr", ".awb", ".wma"),
    *(".ac3", ".ape", ".wv", ".wv1", ".wv2", ".mka", ".weba", ".webm", ".mkv", ".mp4", ".mov", ".3gp", ".3ga", ".avi"),
}
_HEADERLESS_SUFFIXES = {*headerless.FORMAT_BY_SUFFIX, *headerless.UNDESCRIBED_SUFFIXES}
AUDIO_SUFFIXES = frozenset(_CONTAINER_SUFFIXES | _HEADERLESS_SUFFIXES)
# The decoders cannot be asked whether headerless audio has a header after all: they take much µ-law for MP3.
_UNMISTAKABLE_HEADERS = (b"RIFF", b"RIFX", b"RF64", b"FORM", b".snd", b"NIST", b"fLaC", b"OggS")
_HEAD_BYTES = 1024
_SNDFILE_CODECS = {"gsm": "GSM610", "vox": "VOX_ADPCM"}


def find_audio(paths: Iterable[str | os.PathLike[str]]) -> Iterator[str]:
    """Each path that is not a folder, and the audio files anywhere under each folder, sorted by name.

    Hidden entries are skipped, and links are followed but never in a circle. What is missing or cannot be listed
    is yielded too, so that opening it reports the cause.
    """
    for path in (os.fspath(given) for given in paths):
        yield from _walk(path, frozenset()) if os.path.isdir(path) else [path]  # noqa: PTH112


def _walk(folder: str, ancestors: frozenset[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in ancestors:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry.path, _is_folder(entry)) for entry in listing if not entry.name.startswith("."))
    except OSError:
        yield folder
        return
    for path, is_folder in entries:
        if is_folder:
            yield from _walk(path, ancestors | {real})
        elif _suffix(path) in AUDIO_SUFFIXES:
            yield path


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` raises on a link that is a loop or leads somewhere forbidden, which must not hide the entries by it."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # noqa: PTH112


def _suffix(name: object) -> str:
    return os.path.splitext(name)[1].lower() if isinstance(name, str) else ""  # noqa: PTH122  pathlib is slow


@contextmanager
def open_audio(source: Source, *, sample_rate: int | None = None, encoding: str | None = None) -> Iterator[Recording]:
    """Open a path, a binary file object (read from its start, and left open) or an array.

    `sample_rate` and `encoding` describe audio with no header; a header overrules them. Errors name the cause and
    leave it to the caller to name the file.

    >>> with open_audio("examples/clips/male.wav") as recording:
    ...     recording.sample_rate, next(recording.blocks).shape[1]
    (16000, 1)
    """
    if isinstance(source, np.ndarray):
        yield from_array(source, sample_rate)
        return
    with ExitStack() as cleanup:
        try:
            recording = _decode(source, cleanup, sample_rate, encoding)
        except OSError as error:
            raise AudioError(error.strerror or str(error)) from error
        recording.blocks = _with_read_errors(recording.blocks)
        yield recording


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


def _decode(source: object, cleanup: ExitStack, sample_rate: int | None, encoding: str | None) -> Recording:
    file = _binary_file(source, cleanup)
    is_seekable = hasattr(file, "seekable") and file.seekable()
    if is_seekable and hasattr(source, "read"):
        file.seek(0)
    head = pipes.read_fully(file, _HEAD_BYTES)
    if not head:
        raise AudioError("the file is empty")
    header, name = wav.read_header(head), getattr(file, "name", None)
    start = header.size_bytes if header else 0
    if is_seekable:
        file.seek(start)
    else:
        file = cast(IO[bytes], pipes.Pipe(head[start:], file))
    if header:
        blocks = headerless.read_blocks(file, header.encoding, header.channels, header.max_frames)
        return Recording(header.sample_rate, header.channels, blocks)

    suffix = _suffix(name)
    is_described = encoding is not None and suffix not in _CONTAINER_SUFFIXES
    if (is_described or suffix in _HEADERLESS_SUFFIXES) and not head.startswith(_UNMISTAKABLE_HEADERS):
        return _headerless(file, head, cleanup, *headerless.choose_format(suffix, sample_rate, encoding))
    return _ffmpeg(file, cleanup) if isinstance(file, pipes.Pipe) else _sndfile(file, cleanup)


def _headerless(file: IO[bytes], head: bytes, cleanup: ExitStack, encoding: str, sample_rate: int) -> Recording:
    if encoding in BYTES_PER_SAMPLE:
        return Recording(sample_rate, 1, headerless.read_blocks(file, encoding))
    if encoding == "gsm":
        headerless.check_gsm(head)
    if encoding in _SNDFILE_CODECS and not isinstance(file, pipes.Pipe):
        codec = _SNDFILE_CODECS[encoding]
        return _sndfile(file, cleanup, format="RAW", subtype=codec, samplerate=sample_rate, channels=1)
    if encoding == "vox":
        raise AudioError("VOX audio cannot be read from a pipe: save it to a file")
    return _ffmpeg(file, cleanup, container_format=encoding)


def _sndfile(file: IO[bytes], cleanup: ExitStack, **raw_format: Any) -> Recording:
    try:
        recording = sndfile.decode(file, cleanup, **raw_format)
    except sndfile.UndecodedError:
        return _ffmpeg(file, cleanup)
    recording.blocks = _finished_by_ffmpeg(recording.blocks, recording.sample_rate, recording.channels, file, cleanup)
    return recording


def _ffmpeg(file: IO[bytes], cleanup: ExitStack, **options: Any) -> Recording:
    from rtmeta.audio import ffmpeg  # Loading FFmpeg takes a tenth of a second, and most files never need it.

    live = isinstance(file, pipes.Pipe)
    if not live:
        file.seek(0)
    return ffmpeg.decode(file, cleanup, live=live, **options)


def _finished_by_ffmpeg(
    blocks: Iterator[Floats], sample_rate: int, channels: int, file: IO[bytes], cleanup: ExitStack
) -> Iterator[Floats]:
    """libsndfile's blocks, and FFmpeg's from where it gives up."""
    frames_done = 0
    try:
        for block in blocks:
            frames_done += len(block)
            yield block
    except sndfile.UndecodedError:
        rest = _ffmpeg(file, cleanup, sample_rate=sample_rate)
        if rest.channels != channels:
            raise AudioError("the file is damaged: its count of channels is in doubt") from None
        for block in rest.blocks:
            if frames_done < len(block):
                yield block[max(0, frames_done) :]
            frames_done -= len(block)


def _with_read_errors(blocks: Iterator[Floats]) -> Iterator[Floats]:
    try:
        yield from blocks
    except OSError as error:
        raise AudioError(error.strerror or str(error)) from error

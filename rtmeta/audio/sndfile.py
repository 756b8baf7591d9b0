"""Decode with libsndfile, which opens a small file twenty times as fast as FFmpeg."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from io import FileIO
from typing import IO, Any

import numpy as np
import soundfile

from rtmeta.audio import wav
from rtmeta.audio.mislabelling import checked_pcm
from rtmeta.audio.pipes import peek, read_fully
from rtmeta.audio.recording import BLOCK_FRAMES, Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.pcm import to_float

# These may end before the file does: an MP3's length can be an estimate, and damage can end an Ogg file.
_MAY_STOP_SHORT = ("MP3", "OGG")
_WAV_FORMATS = ("WAV", "WAVEX", "RF64")
_LENGTH_IN_HEADER = (*_WAV_FORMATS, "AU", "AIFF")
_TAG_BYTES = 512


class UndecodedError(Exception):
    """libsndfile cannot read this file, or the rest of it."""


class ShortHeaderError(UndecodedError):
    """The audio goes on past the length in its header."""

    def __init__(self, bytes_left: int, is_wav: bool) -> None:
        self.bytes_left, self.is_wav = bytes_left, is_wav


class _ForwardFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Or soundfile would seek after every read, which is slow in MP3 and Opus and fails in a streamed FLAC."""
        return False


def decode(file: IO[bytes], cleanup: ExitStack, **raw_format: Any) -> Recording:
    callbacks = _Callbacks(file)
    # A descriptor spares libsndfile its calls back into Python, but Windows does not share them between libraries.
    handle = os.dup(file.fileno()) if type(file) is FileIO and sys.platform != "win32" else callbacks
    with callbacks:
        sound = cleanup.enter_context(_ForwardFile(handle, "r", **raw_format))
    if sound.frames <= 0:  # As in a WAV whose writer never came back to fill in the length.
        raise UndecodedError
    omissions: list[str] = []
    return Recording(sound.samplerate, sound.channels, _blocks(sound, file, callbacks, omissions), omissions)


class _Callbacks:
    """A file object for libsndfile, without the name that soundfile would let overrule its contents.

    An error in a callback would be printed, and taken for the end of the file. So it is kept, and raised at the end
    of the `with` block that each call of the library stands in.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.tell = file, file.tell
        self._error: BaseException | None = None

    def read(self, size: int) -> bytes:
        try:
            return b"" if self._error else read_fully(self._file, size)  # It takes a short read for the end.
        except BaseException as error:
            self._error = error
            return b""

    def seek(self, offset: int, whence: int) -> None:
        with suppress(OSError, OverflowError, ValueError):  # A damaged header can point anywhere.
            self._file.seek(offset, whence)

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._error:
            raise self._error
        if isinstance(error, soundfile.SoundFileError):
            raise UndecodedError from error


def _blocks(sound: _ForwardFile, file: IO[bytes], callbacks: _Callbacks, omissions: list[str]) -> Iterator[Floats]:
    dtype, frames_left = "int16" if sound.subtype == "PCM_16" else "float32", sound.frames
    while frames_left > 0:
        block = np.empty((min(frames_left, BLOCK_FRAMES), sound.channels), dtype)
        with callbacks:
            frames = sound.buffer_read_into(block, dtype)
        if not frames:
            break
        frames_left -= frames
        yield checked_pcm(to_float(block[:frames])) if dtype == "int16" else block[:frames]
    if sound.format in _MAY_STOP_SHORT and file.tell() + _TAG_BYTES < file.seek(0, os.SEEK_END):
        raise UndecodedError
    if sound.format == "FLAC" and (left := -file.tell() + file.seek(0, os.SEEK_END)) > _TAG_BYTES:
        omissions.append(f"at least {left:,} bytes after the end of the FLAC audio were left out")
    if sound.format in _LENGTH_IN_HEADER and wav.is_more_audio(peek(file, wav.TRAILER_HEAD_BYTES)):
        reached = file.tell()
        raise ShortHeaderError(file.seek(0, os.SEEK_END) - reached, sound.format in _WAV_FORMATS)

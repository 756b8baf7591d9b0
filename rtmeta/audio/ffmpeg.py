"""Decode with FFmpeg, through PyAV: M4A, WebM, AMR, G.722, video, pipes, and whatever libsndfile gives up on."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO, FileIO
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer

from rtmeta.audio.headerless import NEEDS_DESCRIBING
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError

# Before 19, which needs Python 3.12, PyAV fails on a tag that is not UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
# Where it has this option, a converter left to itself starts a thread per core for each file.
_NO_THREADS: dict[str, Any] = {"threads": 1} if hasattr(av.AudioResampler, "threads") else {}
# A playlist could otherwise make FFmpeg open other files and network addresses.
_THIS_FILE_ONLY = {"protocol_whitelist": "none"}
# Left to guess, FFmpeg takes quiet A-law for GSM, and gives raw samples a rate of its own choosing by their name.
_FORMATS_WITH_HEADERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,eac3,flac,flv,ircam,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,"
    "nistsphere,nut,ogg,qcp,rm,shn,sox,tak,tta,voc,w64,wav,wv"
)
_NO_READING_AHEAD = {"probesize": "2048", "analyzeduration": "1", "max_probe_packets": "1"}
_GATHERED_FRAMES = 1 << 15


def decode(
    file: IO[bytes],
    cleanup: ExitStack,
    *,
    container_format: str | None = None,
    live: bool = False,
    sample_rate: int | None = None,
) -> Recording:
    """`live` trades speed for blocks that come as soon as their bytes do. `sample_rate` is a rate to convert to."""
    options = _THIS_FILE_ONLY | (_NO_READING_AHEAD if live else {})
    options["format_whitelist"] = container_format or _FORMATS_WITH_HEADERS
    try:
        with _passing_on_ctrl_c():
            source = file if type(file) in (FileIO, BytesIO) else _Interruptible(file)
            container = av.open(source, "r", container_format, container_options=options, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        advice = f"; {NEEDS_DESCRIBING}" if live else ""
        raise AudioError(f"not audio in a known format, or its header is damaged{advice}") from error
    cleanup.enter_context(container)
    if not container.streams.audio:
        raise AudioError("holds no audio")
    if container.streams.audio[0].codec_context is None:  # Decoding it would crash PyAV 16.
        raise AudioError("holds no audio that can be decoded: its codec is unknown")
    frames = _frames(container)
    first = next(frames, None)
    if first is None:
        if live and "mp4" in container.format.name:
            raise AudioError("MP4 or M4A with its index at the end cannot be read from a pipe: save it to a file")
        raise AudioError("holds no audio that can be decoded")
    sample_rate = sample_rate or first.sample_rate
    blocks = _blocks(itertools.chain([first], frames), first.layout, sample_rate, None if live else _GATHERED_FRAMES)
    return Recording(sample_rate, first.layout.nb_channels, blocks)


class _CtrlCError(Exception):
    pass


class _Interruptible:
    """PyAV carries an `Exception` out of a read, but drops a KeyboardInterrupt, and reads on or ends the file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._is_interrupted = file, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int) -> bytes:
        try:
            return b"" if self._is_interrupted else self._file.read(size)
        except KeyboardInterrupt:
            self._is_interrupted = True
            raise _CtrlCError from None


@contextmanager
def _passing_on_ctrl_c() -> Iterator[None]:
    try:
        yield
    except _CtrlCError:
        raise KeyboardInterrupt from None


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Like a player, skip damaged packets and stop where the container breaks off."""
    # PyAV raises IndexError if a stream appears that the header did not list.
    with suppress(av.FFmpegError, IndexError), _passing_on_ctrl_c():
        for packet in container.demux(container.streams.audio[0]):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                continue


def _blocks(
    frames: Iterator[av.AudioFrame], layout: av.AudioLayout, sample_rate: int, block_frames: int | None
) -> Iterator[Floats]:
    """In one rate and layout, although joined files may change theirs midway."""
    channels = layout.nb_channels
    try:
        for _, alike in itertools.groupby(frames, lambda f: (f.sample_rate, f.layout.name, f.format.name)):
            converter = av.AudioResampler("flt", layout, sample_rate, block_frames, **_NO_THREADS)
            for frame in itertools.chain(alike, [None]):
                for block in converter.resample(frame):
                    yield block.to_ndarray().astype(np.float32, copy=False).reshape(-1, channels)
    except (av.FFmpegError, ValueError) as error:
        raise AudioError("the audio is damaged: its format changes in a way that cannot be followed") from error

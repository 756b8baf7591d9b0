"""Decode with FFmpeg, through PyAV: M4A, WebM, AMR, G.722, video, pipes, and whatever libsndfile gives up on."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO, FileIO
from typing import IO, Any

import av
from av.container import InputContainer

from rtmeta.audio import tracks
from rtmeta.audio.headerless import NEEDS_DESCRIBING
from rtmeta.audio.recording import Recording
from rtmeta.core.errors import AudioError

# A playlist could otherwise make FFmpeg open other files and network addresses.
_THIS_FILE_ONLY = {"protocol_whitelist": "none"}
# Left to guess, FFmpeg takes quiet A-law for GSM, and gives raw samples a rate of its own choosing by their name.
_FORMATS_WITH_HEADERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dts,eac3,flac,flv,ircam,loas,matroska,mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,"
    "nistsphere,nut,ogg,qcp,rm,shn,sox,tak,tta,voc,w64,wav,wv"
)
_NO_READING_AHEAD = {"probesize": "2048", "analyzeduration": "1", "max_probe_packets": "1"}


def decode(
    file: IO[bytes],
    cleanup: ExitStack,
    *,
    container_format: str | None = None,
    live: bool = False,
    sample_rate: int | None = None,
    ignore_length: bool = False,
) -> Recording:
    """Every sound track, each as further channels.

    `live` trades speed for blocks that come as soon as their bytes do. `sample_rate` is a rate to convert to.
    `ignore_length` reads a WAV to the end of the file.
    """
    options = _THIS_FILE_ONLY | (_NO_READING_AHEAD if live else {}) | ({"ignore_length": "1"} if ignore_length else {})
    options["format_whitelist"] = container_format or _FORMATS_WITH_HEADERS
    try:
        with _passing_on_ctrl_c():
            source = file if type(file) in (FileIO, BytesIO) else _Interruptible(file)
            container = av.open(source, "r", container_format, container_options=options)
    except av.FFmpegError as error:
        advice = f"; {NEEDS_DESCRIBING}" if live else ""
        raise AudioError(f"not audio in a known format, or its header is damaged{advice}") from error
    cleanup.enter_context(container)
    if not container.streams.audio:
        raise AudioError("holds no audio")
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not streams:
        raise AudioError("holds no audio that can be decoded: its codec is unknown")
    origin_s = None if container.start_time is None else container.start_time / av.time_base
    omissions = [
        f"sound track {number} was left out: its codec is unknown"
        for number, stream in enumerate(container.streams.audio, 1)
        if stream.codec_context is None
    ]
    recording = tracks.side_by_side(streams, _frames(container, streams, omissions), origin_s, sample_rate, live=live)
    if recording is None:
        if live and "mp4" in container.format.name:
            raise AudioError("MP4 or M4A with its index at the end cannot be read from a pipe: save it to a file")
        raise AudioError("holds no audio that can be decoded")
    recording.omissions = omissions
    return recording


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


def _frames(
    container: InputContainer, streams: Sequence[av.AudioStream], omissions: list[str]
) -> Iterator[tracks.TrackFrame]:
    """Like a player, skip damaged packets and stop where the container breaks off."""
    failed, decoded = set[int](), set[int]()
    # PyAV raises IndexError if a stream appears that the header did not list.
    with suppress(av.FFmpegError, IndexError), _passing_on_ctrl_c():
        for packet in container.demux(tuple(streams)):
            try:
                frames = packet.decode()
            except av.FFmpegError:
                failed.add(packet.stream_index)
                continue
            for frame in frames:
                decoded.add(packet.stream_index)
                yield packet.stream_index, frame
    omissions += (
        f"sound track {number} was left out: none of it can be decoded"
        for number, stream in enumerate(container.streams.audio, 1)
        if stream.index in failed - decoded
    )

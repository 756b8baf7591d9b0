"""Choose the decoder for each part of a file, and join what they give."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import soxr

from rtmeta.audio import headerless, ogg, parts, pipes, sndfile, wav
from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError
from rtmeta.core.pcm import BYTES_PER_SAMPLE

HEAD_BYTES = 1024
_SNDFILE_CODECS = {"gsm": "GSM610", "vox": "VOX_ADPCM"}


def decode(file: IO[bytes], head: bytes, cleanup: ExitStack, *, live: bool) -> Recording:
    """Audio with a header. Of joined files, the first gives the rate and the channels."""
    if live and (header := wav.read_header(head)) and header.max_frames < sys.maxsize:
        pipes.read_fully(file, header.size_bytes)  # Its sender may wait for an answer, and so not close the pipe.
        blocks = headerless.read_blocks(file, header.encoding, header.channels, header.max_frames)
        return Recording(header.sample_rate, header.channels, blocks)
    files = parts.split(file, head)
    first = _part(part := next(files), head if part is file else pipes.peek(part, HEAD_BYTES), cleanup)
    if part is not file:
        first.blocks = _joined(first.blocks, files, first.sample_rate, first.channels, first.omissions, cleanup)
    return first


def _part(file: IO[bytes], head: bytes, cleanup: ExitStack) -> Recording:
    if header := wav.read_header(head):
        return Recording(header.sample_rate, header.channels, _wav_blocks(file, header))
    if isinstance(file, pipes.Pipe) or ogg.has_several_tracks(head) or ogg.has_gaps(file, head):
        return _ffmpeg(file, cleanup)
    return _sndfile(file, cleanup)


def _wav_blocks(file: IO[bytes], header: wav.Header) -> Iterator[Floats]:
    pipes.read_fully(file, header.size_bytes)
    yield from headerless.read_blocks(file, header.encoding, header.channels, header.max_frames)
    if wav.is_more_audio(pipes.peek(file, wav.TRAILER_HEAD_BYTES)):
        yield from headerless.read_blocks(file, header.encoding, header.channels)


def _joined(
    first: Iterator[Floats],
    later: Iterator[IO[bytes]],
    sample_rate: int,
    channels: int,
    omissions: list[str],
    cleanup: ExitStack,
) -> Iterator[Floats]:
    yield from first
    part_cleanup = cleanup.enter_context(ExitStack())
    for number, file in enumerate(later, 2):
        if len(head := pipes.peek(file, HEAD_BYTES)) < parts.SMALLEST_PART_BYTES:
            continue  # A header that was cut off.
        try:
            with part_cleanup:
                part = _part(file, head, part_cleanup)
                yield from _converted(part, sample_rate, channels)
                omissions += (f"part {number} of this joined file: {omission}" for omission in part.omissions)
        except AudioError as error:
            raise AudioError(f"part {number} of this joined file: {error}") from error


def _converted(recording: Recording, sample_rate: int, channels: int) -> Iterator[Floats]:
    """A part with another count of channels is mixed, and heard on them all."""
    blocks = recording.blocks
    if recording.channels != channels:
        blocks = (np.repeat(block, channels, axis=1) for block in recording.downmixed().blocks)
    if recording.sample_rate == sample_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(recording.sample_rate, sample_rate, channels)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.empty((0, channels), np.float32), last=True)


def decode_headerless(file: IO[bytes], head: bytes, cleanup: ExitStack, encoding: str, sample_rate: int) -> Recording:
    if encoding in BYTES_PER_SAMPLE:
        return Recording(sample_rate, 1, headerless.read_blocks(file, encoding))
    headerless.check_codec(encoding, head)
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
    except sndfile.UndecodedError as error:
        is_short_wav = isinstance(error, sndfile.ShortHeaderError) and error.is_wav
        rest = _ffmpeg(file, cleanup, sample_rate=sample_rate, ignore_length=is_short_wav)
        if rest.channels != channels:
            raise AudioError("the file is damaged: its count of channels is in doubt") from None
        for block in rest.blocks:
            if frames_done < len(block):
                yield block[max(0, frames_done) :]
            frames_done -= len(block)
        if isinstance(error, sndfile.ShortHeaderError) and frames_done >= 0:
            raise AudioError(f"the header's length leaves out the last {error.bytes_left} bytes") from None

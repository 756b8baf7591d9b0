"""Lay a container's sound tracks side by side, each frame at the time at which a player would play it."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence

import av
import numpy as np

from rtmeta.audio.recording import BLOCK_FRAMES, Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.errors import AudioError

TrackFrame = tuple[int, av.AudioFrame]
"""The stream's index, and the frame."""

_GATHERED_FRAMES = 1 << 15
_SHORTEST_GAP_S = 0.1  # Timestamps are rounded, and jitter.
# A clock that jumps further was set anew, as where recordings were joined.
_LONGEST_GAP_S, _LONGEST_OVERLAP_S = 3600, 1
_MAX_TOTAL_GAP_S = 24 * 3600
_MAX_INTERLEAVING_S = 20  # A track that is further behind another has a gap, or has ended.
_MAX_FRAMES_AHEAD = 200  # to find each track's first


class _Track:
    """Converts to one rate and layout, although joined files may change theirs midway."""

    def __init__(self, layout: av.AudioLayout, sample_rate: int, origin_s: float, block_frames: int | None) -> None:
        self.channels = layout.nb_channels
        self.ready_frames = 0
        self._layout, self._sample_rate, self._block_frames = layout, sample_rate, block_frames
        self._origin_s, self._end_s, self._gaps_s = origin_s, 0.0, 0.0
        self._format: tuple[int, str, str] | None = None
        self._converter: av.AudioResampler | None = None
        self._ready: deque[Floats] = deque()

    def add(self, frame: av.AudioFrame) -> None:
        gap_s = 0.0 if (time_s := frame.time) is None else time_s - self._origin_s - self._end_s
        if not -_LONGEST_OVERLAP_S <= gap_s <= _LONGEST_GAP_S:
            self._origin_s += gap_s
        elif gap_s >= _SHORTEST_GAP_S:
            self._gaps_s += gap_s
            if self._gaps_s > _MAX_TOTAL_GAP_S:
                raise AudioError("the timestamps are damaged: their gaps add up to more than a day")
            self.add_silence(round(gap_s * self._sample_rate))
        if (frame_format := (frame.sample_rate, frame.layout.name, frame.format.name)) != self._format:
            self.flush()
            self._format = frame_format
            # Left to itself, it starts a thread per core for each file.
            self._converter = av.AudioResampler("flt", self._layout, self._sample_rate, self._block_frames, threads=1)
        self._end_s += frame.samples / frame.sample_rate
        frame.pts = None
        self._convert(frame)

    def flush(self) -> None:
        self._convert(None)
        self._format = self._converter = None

    def add_silence(self, frames: int) -> None:
        self.flush()
        self._end_s += frames / self._sample_rate
        self._append(np.broadcast_to(np.float32(0), (frames, self.channels)))  # It takes no memory.

    def take(self, frames: int) -> Floats:
        pieces = []
        self.ready_frames -= frames
        while frames:
            piece = self._ready.popleft()
            if len(piece) > frames:
                self._ready.appendleft(piece[frames:])
            pieces.append(piece[:frames])
            frames -= len(pieces[-1])
        return np.ascontiguousarray(np.concatenate(pieces))

    def _convert(self, frame: av.AudioFrame | None) -> None:
        for block in self._converter.resample(frame) if self._converter else ():
            self._append(block.to_ndarray().astype(np.float32, copy=False).reshape(-1, self.channels))

    def _append(self, samples: Floats) -> None:
        self._ready.append(samples)
        self.ready_frames += len(samples)


def side_by_side(
    streams: Sequence[av.AudioStream],
    frames: Iterator[TrackFrame],
    origin_s: float | None,
    sample_rate: int | None,
    *,
    live: bool,
) -> Recording | None:
    """None if there is no frame. `origin_s` is the timestamp that a player shows as 0:00, if that is known."""
    ahead: list[TrackFrame] = []
    firsts: dict[int, av.AudioFrame] = {}
    for index, frame in itertools.islice(frames, _MAX_FRAMES_AHEAD):
        ahead.append((index, frame))
        firsts.setdefault(index, frame)
        if len(firsts) == len(streams):
            break
    if not firsts:
        return None
    if origin_s is None:
        origin_s = min((frame.time for frame in firsts.values() if frame.time is not None), default=0.0)
    sample_rate = sample_rate or firsts[min(firsts)].sample_rate
    # What a header says is the last resort: some codecs show their true layout only when decoded.
    layouts = {stream.index: firsts.get(stream.index, stream.codec_context).layout for stream in streams}
    tracks = {
        index: _Track(layout, sample_rate, origin_s, None if live else _GATHERED_FRAMES)
        for index, layout in layouts.items()
        if layout.nb_channels
    }
    blocks = _blocks(itertools.chain(ahead, frames), tracks, sample_rate)
    return Recording(sample_rate, sum(track.channels for track in tracks.values()), blocks)


def _blocks(frames: Iterator[TrackFrame], tracks: dict[int, _Track], sample_rate: int) -> Iterator[Floats]:
    every = list(tracks.values())
    try:
        for index, frame in frames:
            if index not in tracks:
                raise AudioError("a sound track starts too late to be found: take it out into a file of its own")
            track = tracks[index]
            was_ready = track.ready_frames
            track.add(frame)
            if track.ready_frames > was_ready:
                yield from _ready_blocks(every, track.ready_frames - _MAX_INTERLEAVING_S * sample_rate)
        for track in every:
            track.flush()
        yield from _ready_blocks(every, max(track.ready_frames for track in every))
    except AudioError:
        raise
    except (av.FFmpegError, ValueError) as error:
        raise AudioError("the audio is damaged: its format changes in a way that cannot be followed") from error


def _ready_blocks(tracks: Sequence[_Track], due_frames: int) -> Iterator[Floats]:
    """What all of the tracks have, after making each up to `due_frames` with silence."""
    for track in tracks:
        if track.ready_frames < due_frames:
            track.flush()
            track.add_silence(max(0, due_frames - track.ready_frames))
    while frames := min(BLOCK_FRAMES, *(track.ready_frames for track in tracks)):
        yield np.hstack([track.take(frames) for track in tracks]) if len(tracks) > 1 else tracks[0].take(frames)

"""An upload's timeline: each channel's segments and events, and few enough of its frames to draw."""

from dataclasses import asdict
from typing import Any

from rtmeta.audio.recording import Recording
from rtmeta.core.compiled import Floats
from rtmeta.core.event import Event
from rtmeta.core.frames import Frames
from rtmeta.engine import Engine
from rtmeta.tasks.segments import Segment
from rtmeta.telephony.frame_rows import FrameRows, Row
from rtmeta.telephony.options import CallOptions
from rtmeta.telephony.results import event_fields

MAX_ROWS = 1200


class Timelines:
    def __init__(self, engine: Engine, recording: Recording, options: CallOptions) -> None:
        self._channels = [_Channel(engine, recording.sample_rate, options) for _ in range(recording.channels)]

    def hear(self, block: Floats) -> None:
        for number, channel in enumerate(self._channels):
            channel.hear(block[:, number])

    def finish(self, segments: list[Segment]) -> list[dict[str, Any]]:
        own = [[each for each in segments if each.channel == number] for number in range(len(self._channels))]
        return list(map(_Channel.finish, self._channels, own, strict=True))


class _Channel:
    """Hears a channel as a live call would be heard, however quiet it is."""

    def __init__(self, engine: Engine, sample_rate: int, options: CallOptions) -> None:
        self._monitor = engine.monitor(
            sample_rate,
            outbound=options.outbound,
            min_confidence=options.min_confidence,
            min_level_db=None,
            on_frames=self._add_frames,
        )
        self._events: list[Event] = []
        self._reader = FrameRows()
        self._rows: list[Row] = []
        self._seen, self._stride = 0, 1

    def hear(self, samples: Floats) -> None:
        self._events += self._monitor.push(samples)

    def _add_frames(self, frames: Frames) -> None:
        """Each row that is kept stands for `_stride` of them, and is their loudest speech."""
        for row in self._reader.read(frames):
            if self._seen % self._stride:
                row = _most_telling(self._rows.pop(), row)
            elif len(self._rows) == MAX_ROWS:
                self._rows = list(map(_most_telling, self._rows[::2], self._rows[1::2], strict=True))
                self._stride *= 2
            self._rows.append(row)
            self._seen += 1

    def finish(self, segments: list[Segment]) -> dict[str, Any]:
        events = sorted(self._events + self._monitor.finish(), key=lambda event: event.time_s)
        return {
            "answered_by": self._monitor.answered_by,
            "segments": [asdict(segment) for segment in segments],
            "events": [event_fields(event) for event in events],
            "frames": self._rows,
        }


def _most_telling(first: Row, second: Row) -> Row:
    return {**max(first, second, key=lambda row: (row["is_speech"], row["level_db"])), "time_s": first["time_s"]}

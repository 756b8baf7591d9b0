"""The work of `rtmeta segment` on one file."""

import sys
from dataclasses import dataclass
from functools import cached_property

from rtmeta import Engine, Segment
from rtmeta.cli.options import STDIN, pipe_encoding
from rtmeta.workers import LoadsLazily


@dataclass
class TimelineMaker(LoadsLazily):
    model: str
    sample_rate: int | None = None
    encoding: str | None = None
    channel: int | None = None
    downmix: bool = False
    min_confidence: float | None = None
    diarize: bool = False
    max_speakers: int | None = None

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model)

    def timeline(self, path: str) -> tuple[str, list[Segment]]:
        is_pipe = path == STDIN
        return path, self.engine.segment(
            sys.stdin.buffer if is_pipe else path,
            sample_rate=self.sample_rate,
            encoding=pipe_encoding(self.sample_rate, self.encoding) if is_pipe else self.encoding,
            channel=self.channel,
            downmix=self.downmix,
            min_confidence=self.min_confidence,
            diarize=self.diarize,
            max_speakers=self.max_speakers,
        )

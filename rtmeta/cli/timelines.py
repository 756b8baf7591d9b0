"""The work of `rtmeta segment` on one file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from rtmeta import Engine, Segment
from rtmeta.cli.options import source_arguments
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
    speakers: Path | None = None

    @cached_property
    def engine(self) -> Engine:
        return Engine(self.model)

    @cached_property
    def segment(self) -> Callable[..., list[Segment]]:
        if self.speakers is None:
            return partial(self.engine.segment, diarize=self.diarize)
        from rtmeta.speakers import Speakers, segment

        return partial(segment, speakers=Speakers.load(self.speakers), engine=self.engine)

    def timeline(self, path: str) -> tuple[str, list[Segment]]:
        return path, self.segment(
            **source_arguments(path, self.sample_rate, self.encoding),
            channel=self.channel,
            downmix=self.downmix,
            min_confidence=self.min_confidence,
            max_speakers=self.max_speakers,
        )

"""The work of `rtmeta analyze`: each file is decoded once, for every model and channel."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from rtmeta import Engine, Error
from rtmeta.audio.channels import Likeness, same_answer
from rtmeta.audio.files import open_audio
from rtmeta.audio.recording import Recording
from rtmeta.cli.options import STDIN, pipe_encoding
from rtmeta.cli.rows import Row, RowFormat
from rtmeta.engine import decide_channels, share_passes
from rtmeta.tasks.caller import SideHead
from rtmeta.tasks.stream import Stream
from rtmeta.workers import LoadsLazily


@dataclass
class Analyzer(LoadsLazily):
    models: Sequence[str]
    sample_rate: int | None = None
    encoding: str | None = None
    channel: int | None = None
    downmix: bool = False
    min_confidence: float | None = None
    sampling_rate: float | None = None
    exclude: Path | None = None

    @cached_property
    def engines(self) -> list[Engine]:
        return [Engine(model, sampling_rate=self.sampling_rate) for model in self.models]

    @cached_property
    def leave_out(self) -> Callable[[Recording], Recording]:
        if self.exclude is None:
            return lambda recording: recording
        from rtmeta.speakers import Speakers
        from rtmeta.speakers.calls import without
        from rtmeta.speakers.scoring import PartyScorer

        return partial(without, excluded=PartyScorer(Speakers.load(self.exclude)), channel=self.channel)

    @contextmanager
    def opened(self, path: str) -> Iterator[Recording]:
        """With the path in any error."""
        is_pipe = path == STDIN
        try:
            with open_audio(
                sys.stdin.buffer if is_pipe else path,
                sample_rate=self.sample_rate,
                encoding=pipe_encoding(self.sample_rate, self.encoding) if is_pipe else self.encoding,
                live=is_pipe,
                downmix=self.downmix,
            ) as recording:
                yield self.leave_out(recording)
        except Error as error:
            raise Error(f"{'standard input' if is_pipe else path}: {error}") from error

    def lines(self, row_format: RowFormat, path: str) -> str:
        return row_format.lines(self.whole_file(path))

    def whole_file(self, path: str) -> list[Row]:
        with self.opened(path) as recording:
            channels, likeness = recording.select(self.channel), Likeness(recording.channels, recording.sample_rate)
            judges = [(engine, engine.min_confidence(self.min_confidence)) for engine in self.engines]
            decisions = dict(zip(channels, decide_channels(recording, channels, judges, likeness.add), strict=True))
        return [
            Row(path, channel, model, decision)
            for channel in likeness.distinct(
                channels, lambda a, b: all(map(same_answer, decisions[a], decisions[b], strict=True))
            )
            for model, decision in zip(self.models, decisions[channel], strict=True)
        ]

    def pipe(self) -> Iterator[Row]:
        """Each answer as soon as it is known. Reading stops with the last."""
        with self.opened(STDIN) as recording:
            likeness, told = Likeness(recording.channels, recording.sample_rate), list[Row]()
            heads: dict[tuple[int, str], tuple[Stream, SideHead]] = {}
            for channel, (lead, places) in product(recording.select(self.channel), share_passes(self.engines).items()):
                # The stream only drives the pass, and goes on until the last of its heads has decided.
                endless: dict[str, Any] = {"min_confidence": 1, "max_speech_s": None, "no_speech_timeout_s": None}
                stream = lead.stream(recording.sample_rate, "f32le", **endless)
                for place in places:
                    side = self.engines[place].side_head(stream.caller, min_confidence=self.min_confidence)
                    heads[channel, self.models[place]] = stream, side
            while heads:
                if (block := next(recording.blocks, None)) is not None:
                    likeness.add(block)
                streams = {stream: channel for (channel, _), (stream, _) in heads.items()}
                has_ended = {s: s.finish() if block is None else s.push(block[:, c]) for s, c in streams.items()}
                for (channel, model), (stream, side) in list(heads.items()):
                    if decision := side.finish(stream.caller) if has_ended[stream] else side.decision:
                        del heads[channel, model]
                        twins = [row for row in told if row.model == model and row.decision.label == decision.label]
                        if not any(likeness.are_alike(twin.channel, channel) for twin in twins):
                            told.append(Row(STDIN, channel, model, decision))
                            yield told[-1]
